"""Check an object as the API server does when the object is created.

verdict = SchemaSet().check(document.data)
verdict.data, verdict.violations, verdict.unchecked
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace

from trainstack.documents import FieldPath, dig, format_path
from trainstack.kube import custom, hints
from trainstack.kube.builtin import kubernetes
from trainstack.kube.custom import Operator
from trainstack.kube.manifest import Object
from trainstack.kube.native.decoding import absent_fields, decode
from trainstack.kube.native.objects import check_object
from trainstack.kube.openapi.node import Node
from trainstack.kube.violations import SchemaRule, Verdict, Violation, missing_field, wrong_type


class SchemaSet:
    """Kubernetes' kinds, those of an `operator`, and those of `crds`.

    A later CRD replaces an earlier one of the same kind, or the operator's.
    """

    def __init__(self, crds: Iterable[Object] = (), operator: Operator | None = None) -> None:
        self._operator = operator or Operator()
        self._custom = {api: dict(kinds) for api, kinds in self._operator.kinds.items()}
        for crd in crds:
            for api_version, kind, schema in custom.kinds_of(crd):
                self._custom.setdefault(api_version, {})[kind] = schema

    def check(self, data: Object) -> Verdict:
        """Never raises for bad input, and never changes `data`."""
        api_version, kind = data.get("apiVersion"), data.get("kind")
        if not (api_version and kind and isinstance(api_version, str) and isinstance(kind, str)):
            return Verdict(data, _identity_violations(data))
        if known := self.custom_kind(api_version, kind):
            return self._check_custom(known, data)
        if (entry := kubernetes.kinds().get(api_version, {}).get(kind)) is None:
            return self._unknown(data, api_version, kind)
        if "type" not in entry:
            return Verdict(data, unchecked=(f"no schema for {api_version} is built in",), has_schema=False)
        return _with_hints(check_object(entry, data), kubernetes.TYPES.named(entry["type"]), {})

    def custom_kind(self, api_version: str, kind: str) -> custom.CustomKind | None:
        return self._custom.get(api_version, {}).get(kind)

    def root(self, api_version: str, kind: str) -> Node | None:
        """The schema of a whole object, if there is one."""
        if known := self.custom_kind(api_version, kind):
            return None if isinstance(known.node, str) else known.node
        entry = kubernetes.kinds().get(api_version, {}).get(kind, {})
        return kubernetes.TYPES.named(entry["type"]) if "type" in entry else None

    def _check_custom(self, known: custom.CustomKind, data: Object) -> Verdict:
        operator = self._operator
        own = operator.kinds.get(data["apiVersion"], {})
        decoded, rewritten = (operator.decodes(data), operator.rewrites(data)) if own else (False, False)
        data = operator.defaults(data) if own else data
        verdict = known.check(data, decoded=decoded, rewritten=rewritten)
        if not verdict.violations or isinstance(known.node, str):
            return verdict
        unknown = [each.path for each in verdict.violations if each.rule == SchemaRule.UNKNOWN_FIELD]
        is_operators = known is own.get(data["kind"])
        remedies = {path: operator.hint(data, path) for path in unknown if is_operators}
        if operator.undescribed:
            new = [path for path, remedy in remedies.items() if not remedy and _may_be_new(known.node, path)]
            # An unknown field keeps the schema's rules from being applied, so check again without these.
            verdict = known.check(_without(data, new), decoded=decoded, rewritten=rewritten)
            reasons = (f"{format_path(path)}: {operator.undescribed}" for path in new)
            verdict = replace(verdict, unchecked=(*verdict.unchecked, *reasons))
        return _with_hints(verdict, known.node, remedies)

    def _unknown(self, data: Object, api_version: str, kind: str) -> Verdict:
        known: hints.Known = {**kubernetes.kinds(), **self._custom}
        if violation := hints.unknown_kind(api_version, kind, known, self._operator.keywords):
            if remedy := self._operator.hint(data, ("kind",)):
                message = f"There is no kind '{kind}' in '{api_version}'. {remedy}"
                violation = replace(violation, message=message)
            return Verdict(data, (violation,))
        reason = f"no schema for {kind} in {api_version}; name its CRD with --crds"
        return Verdict(data, unchecked=(reason,), has_schema=False)


def check_pod_template(template: object, path: FieldPath, *, strict: bool) -> Verdict:
    """The types and the required fields of a pod template at `path`, as any CRD that holds one has them.

    Unless `strict`, an unknown field is dropped without a word.
    """
    node = kubernetes.TYPES.named("core.v1.PodTemplateSpec")
    violations: list[Violation] = []
    decoded = decode(node, template, (), violations, strict) or {}
    violations += map(missing_field, absent_fields(node, decoded, ()))
    found = _with_hints(Verdict(decoded, tuple(violations)), node, {}).violations
    return Verdict(decoded, tuple(replace(each, path=(*path, *each.path)) for each in found))


def _may_be_new(root: Node, path: FieldPath) -> bool:
    return len(path) > 1 and "metadata" not in path and not hints.for_slip(root, path)


def _without(data: Object, paths: Iterable[FieldPath]) -> Object:
    copy = deepcopy(data)
    for path in paths:
        dig(copy, *path[:-1]).pop(path[-1], None)  # Through a YAML alias, it may be gone already.
    return copy


def _with_hints(verdict: Verdict, root: Node, remedies: dict[FieldPath, str | None]) -> Verdict:
    def hinted(violation: Violation) -> Violation:
        path = violation.path
        if violation.rule != SchemaRule.UNKNOWN_FIELD:
            return violation
        if path[0] == "metadata" and len(path) > 1:
            hint = hints.for_field(kubernetes.TYPES.named("meta.v1.ObjectMeta"), path[1:])
        else:
            hint = remedies.get(path) or hints.for_field(root, path)
        return replace(violation, message=f"{violation.message} {hint}")

    return replace(verdict, violations=tuple(map(hinted, _one_per_field(verdict.violations))))


def _identity_violations(data: Object) -> tuple[Violation, ...]:
    return tuple(
        wrong_type((key,), data[key], "string") if data.get(key) else missing_field((key,))
        for key in ("apiVersion", "kind")
        if not (data.get(key) and isinstance(data[key], str))
    )


def _one_per_field(violations: tuple[Violation, ...]) -> list[Violation]:
    """The first violation at each path, without those that follow from a value of the wrong type."""
    first: dict[object, Violation] = {}
    ill_typed = {each.path for each in violations if each.rule == SchemaRule.WRONG_TYPE}
    for each in violations:
        if not any(each.path[:depth] in ill_typed for depth in range(len(each.path))):
            is_rule = each.rule == SchemaRule.VALIDATION_RULE  # A field may break several.
            first.setdefault((each.path, each.message if is_rule else ""), each)
    return list(first.values())
