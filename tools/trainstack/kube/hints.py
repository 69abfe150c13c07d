"""What the author of an unknown field or kind probably meant."""

import re
from collections.abc import Collection, Mapping

from trainstack.documents import FieldPath, did_you_mean, format_path, nearest
from trainstack.kube.builtin import kubernetes
from trainstack.kube.openapi.node import Node
from trainstack.kube.violations import SchemaRule, Violation, shown

Known = Mapping[str, Collection[str]]
"""Kinds by API version."""

_VERSION = r"v(\d{1,9})(?:(alpha|beta)(\d{1,9}))?"
_STAGES = ("alpha", "beta", None)
_STABLE = _STAGES.index(None)
_WITHDRAWN = (
    "ClusterCIDR",
    "PodSchedulingContext",
    "ResourceClaimParameters",
    "ResourceClass",
    "ResourceClassParameters",
)


def for_field(root: Node, path: FieldPath) -> str:
    """A remedy for the unknown field at `path`: its spelling, its place, or its removal."""
    if remedy := for_slip(root, path):
        return remedy
    if root.at((*path[:-1], "containers", 0, path[-1])):
        return "It belongs in a container, under 'containers'."
    match = nearest(str(path[-1]), _siblings(root, path))
    return f"Did you mean '{match}'?" if match else "Remove it."


def for_slip(root: Node, path: FieldPath) -> str | None:
    """A remedy if the unknown field is plainly a known one, misspelt or one level off."""
    if remedy := for_typo(root, path):
        return remedy
    key = str(path[-1])
    for name, child in _siblings(root, path).items():
        if key in child.fields and not (name == "status" and len(path) == 1):
            return f"It belongs under '{name}'."
    outer = path[:-3] if isinstance(path[-2:][0], int) else path[:-2]
    if len(path) > 1 and (above := root.at(outer)) and key in above.fields:
        return f"It belongs one level up, {f'under {format_path(outer)!r}' if outer else 'at the top'}."
    return None


def for_typo(root: Node, path: FieldPath) -> str | None:
    """A remedy if the unknown field is plainly a misspelling of one beside it."""
    return for_word(str(path[-1]), _siblings(root, path))


def for_word(word: str, known: Collection[str]) -> str | None:
    """A remedy if the word is plainly a misspelling of a known one."""
    match = nearest(word, known)
    return f"Did you mean '{match}'?" if match and _is_typo(word, match) else None


def _siblings(root: Node, path: FieldPath) -> Mapping[str, Node]:
    parent = root.at(path[:-1])
    return parent.fields if parent else {}


def unknown_kind(api_version: str, kind: str, known: Known, keywords: Mapping[str, str]) -> Violation | None:
    """The violation if no cluster that has the `known` kinds can have this one, else None.

    `keywords` is that of an `Operator`.
    """
    group = _group(api_version)
    # New kinds come in new alpha and beta versions, and move on from one of those to the next.
    has_home = any(kind in kinds for kinds in kubernetes.kinds().values())
    is_new_place = has_home or api_version not in kubernetes.kinds()
    if is_new_place and _maturity(api_version)[1] < _STABLE and may_be_newer(api_version, kind):
        return None
    in_group = {name for each, kinds in known.items() if _group(each) == group for name in kinds}
    # Other CRDs may add kinds to a group that only a user's CRD has, but not to these.
    closed = group in ("extensions", *keywords, *map(_group, kubernetes.kinds()))
    right = [each for each, kinds in known.items() if kind in kinds]
    if not closed and "." in group:
        right = [each for each in right if _is_same_group(group, _group(each), keywords)]
    if right and api_version == f"{group}/v1" and all(_is_preview(each, kind, group) for each in right):
        return None  # A later Kubernetes may have made it stable.
    if right:
        right.sort(key=lambda x: (_group(x) != group, "alpha" in x, "beta" in x, -_maturity(x)[0]))
        message = f"There is no {kind} in {shown(api_version)}. Use apiVersion '{right[0]}'."
        return Violation(SchemaRule.UNKNOWN_KIND, ("apiVersion",), message)
    if closed or any(_is_typo(kind, name) for name in in_group):
        remedy = did_you_mean(kind, in_group or {name for kinds in known.values() for name in kinds})
        message = f"There is no kind {shown(kind)} in {shown(api_version)}. {remedy}"
        return Violation(SchemaRule.UNKNOWN_KIND, ("kind",), message.strip())
    return None


def may_be_newer(api_version: str, kind: str) -> bool:
    """Whether a Kubernetes later than our schemas may have this kind, which they lack.

    `PodGroup` in `scheduling.k8s.io/v1alpha2` may be. A slip, a withdrawn kind or an old version is not.
    """
    group, maturity, built_in = _group(api_version), _maturity(api_version), kubernetes.kinds()
    if "." not in group or group not in map(_group, built_in) or not maturity[0]:
        return False
    if homes := [each for each, kinds in built_in.items() if kind in kinds]:
        return all(_is_preview(each, kind, group) and _maturity(each) < maturity for each in homes)
    is_slip = any(_is_typo(kind, name) for kinds in built_in.values() for name in kinds)
    return kind not in _WITHDRAWN and not is_slip


def _maturity(api_version: str) -> tuple[int, int, int]:
    """A key that orders v1alpha2, v1beta1, v1 and v2alpha1. It starts with 0 for what is no version."""
    match = re.fullmatch(_VERSION, api_version.rpartition("/")[2])
    return (int(match[1]), _STAGES.index(match[2]), int(match[3] or 0)) if match else (0, 0, 0)


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _is_preview(api_version: str, kind: str, group: str) -> bool:
    entry = kubernetes.kinds().get(api_version, {}).get(kind)
    return entry is not None and "type" not in entry and _group(api_version) == group


def _is_same_group(given: str, real: str, keywords: Mapping[str, str]) -> bool:
    """Allowing for a slip, such as `example.org` or `jobs.example.io` for `jobs.example.org`."""
    return _is_typo(given, real) or (real in keywords and keywords[real] in given)


def _is_typo(given: str, real: str) -> bool:
    """Whether two words differ at most by letter case and one added, lost, changed or swapped letter."""
    from rapidfuzz.distance import OSA

    return OSA.distance(given.lower(), real.lower(), score_cutoff=1) <= 1
