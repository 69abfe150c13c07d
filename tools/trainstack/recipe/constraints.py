"""Constraints on a cluster, such as `K8s.server.version` with the value `>= 1.30`."""

import operator
import re
from collections.abc import Callable
from typing import Any

from trainstack.documents import TrainstackError, Version

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_EXPRESSION = re.compile(r"(>=|<=|==|!=|>|<)?\s*(.*)", re.DOTALL)


def parse_expression(expression: str) -> tuple[str, str]:
    """The operator ("" for equal text) and the operand."""
    match = _EXPRESSION.fullmatch(expression.strip())
    assert match
    sign, operand = match[1] or "", match[2]
    if not operand or operand[0] in "<>=!~^" or (sign in _ORDERINGS and not Version.parse(operand)):
        remedy = "Write one optional operator (>= <= > < == !=) and one operand, such as '>= 1.30'."
        raise TrainstackError(f"'{expression}' is not a constraint", remedy=remedy)
    return sign, operand


def satisfies(actual: str, expression: str) -> bool:
    """Whether a measured value meets a constraint. Ordering compares as many numbers as both sides have."""
    sign, operand = parse_expression(expression)
    have, want = Version.parse(actual), Version.parse(operand)
    if sign in _ORDERINGS:
        return bool(have and want and _ORDERINGS[sign](have[: len(want)], want[: len(have)]))
    if sign and have and want and "." in operand:
        equal = (*have, 0, 0)[:3] == (*want, 0, 0)[:3]
    else:
        equal = actual == operand
    return equal != (sign == "!=")
