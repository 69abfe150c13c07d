"""Resource quantities such as `500m` and `16Gi`, read and printed as Kubernetes does."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

Notation = Literal["decimal", "binary", "exponent"]

_NANO = 10**9
_MAX_BINARY = (2**63 - 1) * _NANO
_MAX_DIGITS = 1000
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIXES = {power: suffix for suffix, power in _POWERS_OF_TEN.items()}
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SYNTAX = re.compile(r"([+-]?)0*([0-9]*)(?:\.([0-9]*))?([KMGTPE]i|[eE][+-]?[0-9]+|[numkMGTPE]?)")


class QuantityError(ValueError):
    """The value is not a quantity. The message says how to write one."""


@dataclass(frozen=True, order=True, slots=True)
class Quantity:
    """An exact amount. Two quantities compare by amount alone; `str` is the canonical form."""

    nanos: int = 0
    notation: Notation = field(default="decimal", compare=False)
    spelling: str = field(default="", compare=False)
    """The text that was parsed, where Kubernetes prints it back unchanged."""

    @property
    def value(self) -> int:
        """The amount in whole units, rounded away from zero."""
        return _divide_up(self.nanos, _NANO)

    @property
    def milli(self) -> int:
        """The amount in thousandths, rounded away from zero."""
        return _divide_up(self.nanos, _NANO // 1000)

    @property
    def is_whole(self) -> bool:
        return self.nanos % _NANO == 0

    def __bool__(self) -> bool:
        return self.nanos != 0

    def __add__(self, other: Quantity) -> Quantity:
        """The sum, in the notation of the first operand that is not zero."""
        return Quantity(self.nanos + other.nanos, self.notation if self else other.notation)

    def __mul__(self, times: int) -> Quantity:
        return Quantity(self.nanos * times, self.notation)

    def __str__(self) -> str:
        if self.spelling or not self:
            return self.spelling or "0"
        if self.notation == "binary" and self.is_whole and abs(self.value) >= 1024:
            mantissa, steps = _factor(self.value, 1024, len(_BINARY_SUFFIXES) - 1)
            return f"{mantissa}{_BINARY_SUFFIXES[steps]}"
        mantissa, steps = _factor(self.nanos, 1000, _MAX_DIGITS)
        power = 3 * steps - 9
        if power and (self.notation == "exponent" or power not in _DECIMAL_SUFFIXES):
            return f"{mantissa}e{power}"
        return f"{mantissa}{_DECIMAL_SUFFIXES[power]}"


def parse(value: object) -> Quantity:
    """Read a quantity from a manifest's string or number, or raise `QuantityError`."""
    if isinstance(value, str):
        return _parse(value.strip())
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise QuantityError("A quantity is a number or a string, such as 2, 500m or 16Gi.")
    return _parse(_as_json(value) if isinstance(value, float) else str(value))


def try_parse(value: object) -> Quantity | None:
    """Like `parse`, with None for what is not a quantity."""
    try:
        return parse(value)
    except QuantityError:
        return None


def canonical(value: object) -> str:
    """The text that a Go program writes back after reading `value`: 0.5 gives `500m`."""
    return str(parse(value))


def advice(value: object) -> str:
    """How to write a quantity, with the likely spelling of `value` if there is one."""
    match = re.fullmatch(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([kmgtp])(i?)b?\s*", str(value), re.I)
    if not match:
        return "Write a number with an optional suffix, such as 2, 500m or 16Gi."
    unit = match[2].upper()
    return f"Did you mean '{match[1]}{unit}{'i' if match[3] or unit == 'K' else ''}'?"


@lru_cache(maxsize=1024)
def _parse(text: str) -> Quantity:
    match = _SYNTAX.fullmatch(text) if 0 < len(text) < _MAX_DIGITS else None
    if not match:
        raise QuantityError(f"{text[:60]!r} is not a quantity. {advice(text)}")
    sign, whole, fraction, suffix = match[1], match[2] or "0", match[3] or "", match[4]
    digits = whole + fraction
    notation: Notation
    if suffix.endswith("i"):
        notation, steps = "binary", _BINARY_SUFFIXES.index(suffix)
        nanos = min(_scale(int(digits) * 1024**steps, 9 - len(fraction)), _MAX_BINARY)
        kept = not fraction and len(whole) + 3 * steps <= 14 and int(digits) % 8 != 0
    else:
        notation = "decimal" if suffix in _POWERS_OF_TEN else "exponent"
        power = _POWERS_OF_TEN[suffix] if notation == "decimal" else int(suffix[1:])
        if abs(power) > _MAX_DIGITS:
            raise QuantityError(f"The exponent of {text[:60]!r} is out of range.")
        power -= len(fraction)
        nanos = _scale(int(digits), power + 9)
        tidy = power >= -9 and power % 3 == 0 and not digits.endswith("000")
        kept = tidy and len(digits) <= 18 and whole != "0"
    return Quantity(-nanos if sign == "-" else nanos, notation, text if kept else "")


def _as_json(number: float) -> str:
    """A float as Go's JSON encoder writes it, which is the text that the server parses."""
    from decimal import Decimal  # Slow to load, and few quantities are floats.

    if number == 0 or 1e-6 <= abs(number) < 1e21:
        return format(Decimal(repr(number)).normalize(), "f")
    return repr(number).replace("e-0", "e-")


def _scale(number: int, power: int) -> int:
    factor: int = 10 ** abs(power)
    return number * factor if power >= 0 else _divide_up(number, factor)


def _divide_up(number: int, divisor: int) -> int:
    return -(-number // divisor) if number > 0 else number // divisor


def _factor(number: int, base: int, most: int) -> tuple[int, int]:
    """Divide by `base` while that is exact; give the rest and the number of divisions."""
    steps = 0
    while steps < most and number % base == 0:
        number, steps = number // base, steps + 1
    return number, steps
