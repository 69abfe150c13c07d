"""The syntax of Kubernetes names.

Each function returns None for a valid text, or else a phrase that starts with "must".
"""

import re
from collections.abc import Callable

NameRule = Callable[[str], str | None]

MAX_LABEL = 63
MAX_SUBDOMAIN = 253

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(_LABEL)
_DNS_SUBDOMAIN = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?")
_CONFIG_KEY = re.compile(r"[-._a-zA-Z0-9]+")
_ENDS = "and start and end with a letter or digit"


def dns_label(text: str) -> str | None:
    """An RFC 1123 label: namespaces, containers, volumes."""
    if not _DNS_LABEL.fullmatch(text):
        return f"must consist of lower-case letters, digits and '-', {_ENDS}"
    return _too_long(text, MAX_LABEL)


def rfc1035_label(text: str) -> str | None:
    """A DNS label that starts with a letter: Services, TrainJobs."""
    return dns_label(text) or (None if text[0].isalpha() else "must start with a letter")


def dns_subdomain(text: str) -> str | None:
    """An RFC 1123 subdomain: the name of most objects."""
    if not _DNS_SUBDOMAIN.fullmatch(text):
        return f"must consist of lower-case letters, digits, '-' and '.', {_ENDS}"
    return _too_long(text, MAX_SUBDOMAIN)


def qualified_name(text: str) -> str | None:
    """`name` or `example.com/name`: label keys, resource names, taint keys."""
    prefix, slash, name = text.rpartition("/")
    if slash and dns_subdomain(prefix):
        return "must have a lower-case DNS name before its only '/'"
    return _word(name)


def annotation_key(text: str) -> str | None:
    """A qualified name in any letter case."""
    return qualified_name(text.lower())


def label_value(text: str) -> str | None:
    return _word(text) if text else None


def kind(text: str) -> str | None:
    return rfc1035_label(text.lower())


def api_version(text: str) -> str | None:
    return "must have at most one '/'" if text.count("/") > 1 else None


def path_segment(text: str) -> str | None:
    """Anything that fits in a URL path: the names of roles and bindings."""
    if text in (".", "..") or "/" in text or "%" in text:
        return "must not be '.' or '..', or contain '/' or '%'"
    return None


def config_key(text: str) -> str | None:
    """A key of a ConfigMap or Secret."""
    if not _CONFIG_KEY.fullmatch(text):
        return "must consist of letters, digits, '-', '_' and '.'"
    if text == "." or text.startswith(".."):
        return "must not be '.' or start with '..'"
    return _too_long(text, MAX_SUBDOMAIN)


def env_name(text: str) -> str | None:
    if text and text.isascii() and text.isprintable() and "=" not in text:
        return None
    return "must consist of printable ASCII characters other than '='"


def port_name(text: str) -> str | None:
    """An IANA service name: the name of a container's port."""
    if "--" in text or not any(char.isalpha() for char in text):
        return "must contain a letter, and no '--'"
    return _too_long(text, 15) or dns_label(text)


def driver_name(text: str) -> str | None:
    """The name of a CSI driver."""
    return _too_long(text, MAX_LABEL) or dns_subdomain(text.lower())


def controller_name(text: str) -> str | None:
    """The value of `managedBy`."""
    domain, _, path = text.partition("/")
    if dns_subdomain(domain) or not re.fullmatch("[-A-Za-z0-9/._~%!$&'()*+,;=:]+", path):
        return "must look like example.com/controller"
    return _too_long(text, MAX_LABEL)


def prefix_of(rule: NameRule) -> NameRule:
    """The rule for the start of such a name, which may end with a dash."""
    return lambda text: rule(f"{text[:-1]}a" if len(text) > 1 and text[-1] == "-" else text)


def _word(text: str) -> str | None:
    if not _WORD.fullmatch(text):
        return f"must consist of letters, digits, '-', '_' and '.', {_ENDS}"
    return _too_long(text, MAX_LABEL)


def _too_long(text: str, most: int) -> str | None:
    return f"must be at most {most} characters long, not {len(text)}" if len(text) > most else None
