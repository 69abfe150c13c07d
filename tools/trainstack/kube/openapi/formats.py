"""String formats that the API server enforces. It ignores any that is not named here."""

import re
from collections.abc import Callable
from datetime import date
from ipaddress import ip_address

from trainstack.kube import names

_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.,][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_GO_SPAN = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)"
_GO_UNITS = {"ns": 1e-9, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
"""Each other unit is a spelling of the microsecond."""
_WORDY_SPAN = r"[0-9]\s*((ns|us|µs|ms|s|m|h|hr|d|w|wk)(?![a-zµ])|nano|micro|milli|sec|min|hour|day|week)"
_UNCHECKED = ("isbn", "isbn10", "isbn13", "creditcard", "ssn", "rgbcolor")


class CannotCheck(Exception):
    """A format, a pattern or a rule can't be evaluated here. The message says why."""


def is_number(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def is_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def is_time(text: str) -> bool:
    """RFC 3339, with upper-case T and Z."""
    day, _, time = text.partition("T")
    return is_date(day) and re.fullmatch(_TIME, time) is not None


def is_base64(text: str) -> bool:
    return re.fullmatch(_BASE64, text) is not None


def is_ip(text: str) -> bool:
    """An IPv4 or IPv6 address. Kubernetes tolerates leading zeros."""
    try:
        ip_address(text if ":" in text else re.sub(r"\b0+(?=[0-9])", "", text))
    except ValueError:
        return False
    return "%" not in text


def is_cidr(text: str) -> bool:
    address, _, bits = text.partition("/")
    fits = re.fullmatch("[0-9]{1,3}", bits) and int(bits) <= (128 if ":" in address else 32)
    return bool(fits) and is_ip(address)


def is_go_duration(text: str) -> bool:
    """A duration such as `1h30m`."""
    return re.fullmatch(rf"[+-]?(0|({_GO_SPAN})++)", text) is not None


def go_seconds(text: str) -> float:
    """The length of a duration that `is_go_duration` accepts."""
    seconds = sum(float(count) * _GO_UNITS.get(unit, 1e-6) for count, _, unit in re.findall(_GO_SPAN, text))
    return -seconds if text.startswith("-") else seconds


def _is_duration(text: str) -> bool:
    return is_go_duration(text) or re.search(_WORDY_SPAN, text.lower()) is not None


def _is_hostname(text: str) -> bool:
    labels = text.split(".")
    well_formed = all(re.fullmatch(r"(?!-)[^\s_/:@!?#,;*]{1,63}(?<!-)", label) for label in labels)
    return well_formed and len(text) <= 255 and (len(labels) == 1 or labels[-1].isalpha())


def _like(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text, re.IGNORECASE)


def _uuid(version: str, variant: str = "[0-9a-f]") -> Callable[[str], object]:
    return _like(
        rf"[0-9a-f]{{8}}-?[0-9a-f]{{4}}-?{version}[0-9a-f]{{3}}-?{variant}[0-9a-f]{{3}}-?[0-9a-f]{{12}}"
    )


_FORMATS: dict[str, tuple[Callable[[str], object], str]] = {
    "datetime": (lambda text: is_time(text.upper()), "a time such as 2030-01-31T12:00:00Z"),
    "date": (is_date, "a date such as 2030-01-31"),
    "duration": (_is_duration, "a duration such as 1h30m"),
    "byte": (lambda text: text and is_base64(text), "base64"),
    "ipv4": (lambda text: "." in text and is_ip(text), "an IPv4 address"),
    "ipv6": (lambda text: ":" in text and is_ip(text), "an IPv6 address"),
    "cidr": (is_cidr, "an address range such as 10.0.0.0/16"),
    "hostname": (_is_hostname, "a host name"),
    "uri": (_like(r"(/|[a-z][a-z0-9+.-]*:(?!//[^/?]* ))[^\x00-\x1f\x7f]*|\*"), "an absolute URI or path"),
    "email": (_like(r"[^@]+@[^@\s]+\s*"), "an e-mail address"),
    "mac": (_like(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5,19}|[0-9a-f]{4}(\.[0-9a-f]{4}){2,9}"), "a MAC address"),
    "uuid": (_uuid("[0-9a-f]"), "a UUID"),
    "uuid3": (_uuid("3"), "a UUID of version 3"),
    "uuid4": (_uuid("4", "[89ab]"), "a UUID of version 4"),
    "uuid5": (_uuid("5", "[89ab]"), "a UUID of version 5"),
    "bsonobjectid": (_like("[0-9a-f]{24}"), "24 hexadecimal digits"),
    "hexcolor": (_like("#?([0-9a-f]{3}){1,2}"), "a colour such as #ff8800"),
    "k8sshortname": (lambda text: not names.dns_label(text), "a DNS label"),
    "k8slongname": (lambda text: not names.dns_subdomain(text), "a DNS subdomain"),
}


def complaint(name: str, text: str) -> str | None:
    """None if `text` has the format, else a phrase that starts with "must"."""
    key = name.replace("-", "")
    if key in _UNCHECKED:
        raise CannotCheck(f"the format '{name}' is not implemented")
    if key not in _FORMATS or _FORMATS[key][0](text):
        return None
    return f"must be {_FORMATS[key][1]}."
