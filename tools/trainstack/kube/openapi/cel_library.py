"""The CEL engine, with the functions that Kubernetes adds: quantities, URLs, addresses, lists and sets.

The engine takes no opaque values, so a quantity, a URL, an address or a range is a map with one key.
"""

import ipaddress
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, urlsplit

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_encoders, ext_lists, ext_math, ext_optional, ext_strings

from trainstack.kube import quantity
from trainstack.kube.openapi import formats

ERROR = cel.Type.ERROR
REFUSED = "refused: "
"""Starts the error of a call that fails on the server too, where that breaks the rule."""

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Range = ipaddress.IPv4Interface | ipaddress.IPv6Interface
_Tagged = dict[str, str]


def _refuse(cause: str) -> ValueError:
    return ValueError(f"{REFUSED}{cause}")


def _succeeds(read: Callable[[str], object]) -> Callable[[str], bool]:
    def test(text: str) -> bool:
        try:
            read(text)
        except ValueError:
            return False
        return True

    return test


def _quantity(text: str) -> _Tagged:
    amount = quantity.try_parse(text)
    if amount is None or text != text.strip():
        raise _refuse(f"{text!r} is not a quantity")
    return {"nanos": str(amount.nanos)}


def _nanos(amount: _Tagged | int) -> int:
    return amount * 10**9 if isinstance(amount, int) else int(amount["nanos"])


def _compare(one: _Tagged, other: _Tagged | int) -> int:
    return (_nanos(one) > _nanos(other)) - (_nanos(one) < _nanos(other))


def _is_integer(amount: _Tagged) -> bool:
    return _nanos(amount) % 10**9 == 0 and abs(_nanos(amount)) < 2**63 * 10**9


def _as_integer(amount: _Tagged) -> int:
    if not _is_integer(amount):
        raise _refuse("the quantity is not an integer")
    return _nanos(amount) // 10**9


def _url(text: str) -> _Tagged:
    if formats.complaint("uri", text):
        raise _refuse(f"{text!r} is not a URL")
    return {"url": text}


def _host(url: _Tagged) -> str:
    return urlsplit(url["url"]).netloc.rpartition("@")[2]


def _address(value: str | _Tagged) -> _Address:
    if not isinstance(value, str):
        return ipaddress.ip_address(value["ip"])
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        raise _refuse(f"{value!r} is not an IP address") from None
    if address.version == 6 and (address.ipv4_mapped or address.scope_id):
        raise _refuse(f"{value!r} has a zone, or is an IPv4 address written as IPv6")
    return address


def _range(value: str | _Tagged) -> _Range:
    if not isinstance(value, str):
        return ipaddress.ip_interface(value["cidr"])
    if not formats.is_cidr(value) or re.search("/0[0-9]", value):
        raise _refuse(f"{value!r} is not an address range")
    _address(value.partition("/")[0])
    return ipaddress.ip_interface(value)


def _contains_range(outer: _Tagged, inner: str | _Tagged) -> bool:
    one, other = _range(outer).network, _range(inner).network
    return one.prefixlen <= other.prefixlen and other.network_address in one


def _filled(items: list[Any], wanted: str) -> list[Any]:
    if not items:
        raise _refuse(f"an empty list has no {wanted}")
    return items


def _positions(items: list[Any], wanted: Any) -> list[int]:
    return [index for index, item in enumerate(items) if item == wanted] or [-1]


def _contains(items: list[Any], wanted: list[Any]) -> bool:
    return all(each in items for each in wanted)


_Overloads = tuple[tuple[str, str, Callable[..., Any]], ...]
"""For each, its name, the engine's names for the types of its parameters, and the code."""

_FUNCTIONS: _Overloads = (
    ("quantity", "STRING", _quantity),
    ("isQuantity", "STRING", _succeeds(_quantity)),
    ("sign", "MAP", lambda amount: _compare(amount, 0)),
    ("url", "STRING", _url),
    ("isURL", "STRING", _succeeds(_url)),
    ("ip", "STRING", lambda text: {"ip": str(_address(text))}),
    ("isIP", "STRING", _succeeds(_address)),
    ("ip.isCanonical", "STRING", lambda text: str(_address(text)) == text),
    ("cidr", "STRING", lambda text: {"cidr": str(_range(text))}),
    ("isCIDR", "STRING", _succeeds(_range)),
    ("sets.contains", "LIST LIST", _contains),
    ("sets.equivalent", "LIST LIST", lambda a, b: _contains(a, b) and _contains(b, a)),
    ("sets.intersects", "LIST LIST", lambda a, b: any(each in a for each in b)),
)
_METHODS: _Overloads = (
    ("compareTo", "MAP MAP", _compare),
    ("isGreaterThan", "MAP MAP", lambda one, other: _compare(one, other) > 0),
    ("isLessThan", "MAP MAP", lambda one, other: _compare(one, other) < 0),
    ("add", "MAP DYN", lambda one, other: {"nanos": str(_nanos(one) + _nanos(other))}),
    ("sub", "MAP DYN", lambda one, other: {"nanos": str(_nanos(one) - _nanos(other))}),
    ("isInteger", "MAP", _is_integer),
    ("asInteger", "MAP", _as_integer),
    ("asApproximateFloat", "MAP", lambda amount: _nanos(amount) / 10**9),
    ("getScheme", "MAP", lambda url: urlsplit(url["url"]).scheme),
    ("getHost", "MAP", _host),
    ("getHostname", "MAP", lambda url: re.sub(r":[0-9]*$", "", _host(url)).strip("[]")),
    ("getPort", "MAP", lambda url: "".join(re.findall(r":([0-9]+)$", _host(url)))),
    ("getQuery", "MAP", lambda url: parse_qs(urlsplit(url["url"]).query, keep_blank_values=True)),
    ("family", "MAP", lambda address: _address(address).version),
    ("isLoopback", "MAP", lambda address: _address(address).is_loopback),
    ("isUnspecified", "MAP", lambda address: _address(address).is_unspecified),
    ("ip", "MAP", lambda block: {"ip": str(_range(block).ip)}),
    ("masked", "MAP", lambda block: {"cidr": str(_range(block).network)}),
    ("prefixLength", "MAP", lambda block: _range(block).network.prefixlen),
    ("containsIP", "MAP DYN", lambda block, address: _address(address) in _range(block).network),
    ("containsCIDR", "MAP DYN", _contains_range),
    ("isSorted", "LIST", lambda items: items == sorted(items)),
    ("sum", "LIST", sum),
    ("min", "LIST", lambda items: min(_filled(items, "min"))),
    ("max", "LIST", lambda items: max(_filled(items, "max"))),
    ("indexOf", "LIST DYN", lambda items, wanted: _positions(items, wanted)[0]),
    ("lastIndexOf", "LIST DYN", lambda items, wanted: _positions(items, wanted)[-1]),
)


def _declarations() -> list[Any]:
    overloads: dict[str, list[Any]] = {}
    for is_member, table in ((False, _FUNCTIONS), (True, _METHODS)):
        for name, parameters, call in table:
            types, key = [getattr(cel.Type, each) for each in parameters.split()], f"{name}({parameters})"
            overload = cel.Overload(key, parameters=types, is_member=is_member, impl=call)
            overloads.setdefault(name, []).append(overload)
    return [cel.FunctionDecl(name, each) for name, each in overloads.items()]


_EXTENSIONS = [
    *(ext_strings.ExtStrings(), ext_lists.ExtLists(), ext_math.ExtMath(), ext_optional.ExtOptional()),
    *(ext_bindings.ExtBindings(), ext_encoders.ExtEncoders()),
    cel.CelExtension("kubernetes", _declarations()),
]
ENVIRONMENT = cel.NewEnv(variables={"self": cel.Type.DYN}, extensions=_EXTENSIONS)
