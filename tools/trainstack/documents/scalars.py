"""What an unquoted YAML scalar means to Helm and Kubernetes.

Both read YAML 1.1 and pass it through JSON, so `y` is true, `0755` is 493, a date is text,
and a float without a fraction, such as `1e3`, is an integer.
"""

import math
import re
from collections.abc import Callable
from typing import Any


class SpeltInt(int):
    """An integer that was written another way, such as `1.0` or `0755`."""

    text: str


class SpeltFloat(float):
    """A float that was written another way, such as `1.10`."""

    text: str


Resolver = Callable[[str], Any]


def _forms(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.capitalize(), word.upper())]


_CORE_WORDS: dict[str, Any] = {
    **dict.fromkeys(_forms("true"), True),
    **dict.fromkeys(_forms("false"), False),
    **dict.fromkeys(["", "~", *_forms("null")]),
    **{sign + word: math.inf for sign in ("", "+") for word in (".inf", ".Inf", ".INF")},
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_WORDS: dict[str, Any] = {
    **_CORE_WORDS,
    **dict.fromkeys(_forms("y", "yes", "on"), True),
    **dict.fromkeys(_forms("n", "no", "off"), False),
}
_NUMBER_START = frozenset("+-.0123456789")
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_DOT_FLOAT = r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?"


def resolve(text: str) -> Any:
    """The value of an unquoted scalar, as Helm and Kubernetes read it."""
    if text in _WORDS:
        return _WORDS[text]
    return _number(text) if text[0] in _NUMBER_START else text


def resolve_core(text: str) -> Any:
    """The same, except that `yes`, `on` and their like are text, as in YAML 1.2 and in AICR's catalogs."""
    return text if text in _WORDS and text not in _CORE_WORDS else resolve(text)


def spelling(value: Any) -> str:
    """A scalar as its author wrote it: the version `1.10` is not `1.1`."""
    if type(value) is str:
        return value
    if isinstance(value, SpeltInt | SpeltFloat):
        return value.text
    if isinstance(value, bool):
        return "true" if value else "false"
    return "null" if value is None else str(value)


def _number(text: str) -> Any:
    if text[0] == "." and not re.fullmatch(_DOT_FLOAT, text):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match[1] else 0)
        if -(2**63) <= integer < (2**63 if text[0] == "+" else 2**64):
            return _spelt(integer, text)
    if re.fullmatch("0b[-+][01]{1,63}", digits):  # Helm's parser takes a sign after this prefix alone.
        return _spelt(int(digits[2:], 2), text)
    if _FLOAT.fullmatch(digits) and math.isfinite(real := float(digits)):
        return _spelt(int(real) if real.is_integer() and abs(real) < 2**63 else real, text)
    return text


def _spelt(number: float, text: str) -> float:
    if repr(number) == text:
        return number
    kept = SpeltInt(number) if isinstance(number, int) else SpeltFloat(number)
    kept.text = text
    return kept


def key_text(key: Any) -> str:
    """A map key after the trip through JSON: the key `on` becomes "true"."""
    if isinstance(key, bool) or key is None:
        return spelling(key)
    return repr(key + 0) if isinstance(key, int | float) else str(key)
