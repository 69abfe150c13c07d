"""Check an object as the API server does when the object is created.

verdict = schema_set("2.3").check(document.data)
verdict.data, verdict.violations, verdict.unchecked
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

from trainstack.documents import TrainstackError, did_you_mean
from trainstack.kube import custom, hints
from trainstack.kube.builtin import kubernetes, trainer
from trainstack.kube.builtin.trainer import DEFAULT_VERSION, VERSIONS
from trainstack.kube.openapi.node import Node
from trainstack.kube.violations import Problem, Verdict, Violation, missing_field, wrong_type

__all__ = ["DEFAULT_VERSION", "VERSIONS", "Problem", "SchemaSet", "Verdict", "Violation", "schema_set"]


class SchemaSet:
    """Kubernetes' kinds, those of one Trainer release, and those of `crds`.

    A later CRD replaces an earlier or built-in one of the same kind. With `webhooks`, what
    Trainer's webhooks do by merely decoding an object counts too: an integer must fit its Go type,
    and a TrainJob with `runtimePatches` gets canonical quantities before it is validated.
    """

    def __init__(
        self,
        trainer_version: str = DEFAULT_VERSION,
        crds: Iterable[dict[str, Any]] = (),
        *,
        webhooks: bool = True,
    ) -> None:
        if trainer_version not in VERSIONS:
            remedy = did_you_mean("", VERSIONS, listing="Known versions")
            raise TrainstackError(f"no schemas for Trainer {trainer_version}", remedy=remedy)
        self.trainer_version = trainer_version
        self._webhooks = webhooks
        self._custom = {api: dict(kinds) for api, kinds in trainer.kinds(trainer_version).items()}
        for crd in crds:
            for api_version, kind, schema in custom.kinds_of(crd):
                self._custom.setdefault(api_version, {})[kind] = schema

    def check(self, data: dict[str, Any]) -> Verdict:
        """Never raises for bad input, and never changes `data`."""
        api_version, kind = data.get("apiVersion"), data.get("kind")
        if not (api_version and kind and isinstance(api_version, str) and isinstance(kind, str)):
            return Verdict(data, _identity_violations(data))
        if (known := self._custom.get(api_version, {}).get(kind)) is not None:
            hooked = self._webhooks and api_version in (trainer.TRAINER_API, trainer.JOBSET_API)
            decoded = hooked and trainer.is_decoded(data, self.trainer_version)
            verdict = known.check(data, decoded=decoded, rewritten=hooked and trainer.is_rewritten(data))
            return self._with_hints(verdict, known.node, api_version, kind)
        if (entry := kubernetes.kinds().get(api_version, {}).get(kind)) is None:
            return self._unknown(data, api_version, kind)
        if "type" not in entry:
            return Verdict(data, unchecked=(f"no schema for {api_version} is built in",), has_schema=False)
        from trainstack.kube.native.objects import check_object

        return self._with_hints(
            check_object(entry, data), kubernetes.TYPES.named(entry["type"]), api_version, kind
        )

    def _unknown(self, data: dict[str, Any], api_version: str, kind: str) -> Verdict:
        if violation := hints.unknown_kind(api_version, kind, {**kubernetes.kinds(), **self._custom}):
            return Verdict(data, (violation,))
        reason = f"no schema for {kind} in {api_version}; name its CRD with --crds"
        return Verdict(data, unchecked=(reason,), has_schema=False)

    def _with_hints(self, verdict: Verdict, root: Node | str, api_version: str, kind: str) -> Verdict:
        if not verdict.violations or isinstance(root, str):
            return verdict

        def hinted(violation: Violation) -> Violation:
            if violation.kind != Problem.UNKNOWN_FIELD:
                return violation
            path, hint = violation.path, None
            if path[0] == "metadata" and len(path) > 1:
                hint = hints.for_field(kubernetes.TYPES.named("meta.v1.ObjectMeta"), path[1:])
            elif root.types.built_in and api_version in (trainer.TRAINER_API, trainer.JOBSET_API):
                hint = hints.for_trainer_field(api_version, kind, path, self.trainer_version)
            return violation._replace(message=f"{violation.message} {hint or hints.for_field(root, path)}")

        return verdict._replace(violations=tuple(map(hinted, _one_per_field(verdict.violations))))


@cache
def schema_set(trainer_version: str = DEFAULT_VERSION) -> SchemaSet:
    """The shared set for a Trainer version, with no CRD of the user's."""
    return SchemaSet(trainer_version)


def _identity_violations(data: dict[str, Any]) -> tuple[Violation, ...]:
    return tuple(
        wrong_type((key,), data[key], "string") if data.get(key) else missing_field((key,))
        for key in ("apiVersion", "kind")
        if not (data.get(key) and isinstance(data[key], str))
    )


def _one_per_field(violations: tuple[Violation, ...]) -> list[Violation]:
    """The first violation at each path, without those that follow from a value of the wrong type."""
    first: dict[object, Violation] = {}
    ill_typed = {each.path for each in violations if each.kind == Problem.WRONG_TYPE}
    for each in violations:
        if not any(each.path[:depth] in ill_typed for depth in range(len(each.path))):
            first.setdefault((each.path, each.message if each.kind == Problem.VALIDATION_RULE else ""), each)
    return list(first.values())
