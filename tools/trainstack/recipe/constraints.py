"""Constraints on a cluster, such as `K8s.server.version` with the value `>= 1.30`."""

import operator
import re
from collections.abc import Iterable, Mapping

from trainstack.documents import TrainstackError, Version
from trainstack.recipe.entry import Entry
from trainstack.recipe.layers import Applied

_ORDERINGS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def parse_expression(expression: str) -> tuple[str, str]:
    """The operator ("" for equal text) and the operand."""
    match = re.fullmatch(r"(?s)(>=|<=|==|!=|>|<)?\s*(.*)", expression.strip())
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


def merged_constraints(specs: Iterable[tuple[Entry, Applied | None]]) -> tuple[Mapping[str, str], ...]:
    """A higher layer's constraint replaces a lower one of its name. Those of equal rank all hold."""
    held: list[tuple[dict[str, str], Entry, Applied | None]] = []
    for spec, applied in specs:
        for entry in spec.children("constraints"):
            constraint = {key: entry.text(key) for key in entry.data}
            try:
                parse_expression(constraint["value"])
            except TrainstackError as error:
                raise entry.error(error.cause, "value", remedy=error.remedy) from None
            held = [
                (old, by, rank)
                for old, by, rank in held
                if old["name"] != constraint["name"]
                or (old != constraint and (by is spec or (rank and applied and rank.is_peer_of(applied))))
            ]
            held.append((constraint, spec, applied))
    return tuple(sorted((each for each, _, _ in held), key=lambda each: (each["name"], each["value"])))
