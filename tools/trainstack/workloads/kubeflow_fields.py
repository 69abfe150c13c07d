"""Which level of a PyTorchJob or an MPIJob has which field, and so where a stray one belongs.

The names are those of Training Operator 1.9 and the MPI Operator 0.8. Their values are not checked.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import takewhile

from trainstack.documents import FieldPath, dig, format_path
from trainstack.kube import hints
from trainstack.kube.builtin.kubernetes import TYPES
from trainstack.kube.manifest import Manifest, as_map
from trainstack.kube.openapi.node import Node, Schema
from trainstack.kube.violations import SchemaRule, Violation, unknown_field
from trainstack.trainer.schemas.dsl import METADATA, record, ref

_RUN_POLICY = "activeDeadlineSeconds backoffLimit cleanPodPolicy managedBy suspend ttlSecondsAfterFinished"
_SCHEDULING_POLICY = "minAvailable minResources priorityClass queue scheduleTimeoutSeconds"
_ELASTIC_POLICY = (
    "maxReplicas maxRestarts metrics minReplicas nProcPerNode rdzvBackend rdzvConf rdzvHost rdzvId rdzvPort "
    "standalone"
)
_NEWER_POD_FIELDS = ("schedulingGroup", "workloadRef")
"""The CRDs have these from a later Kubernetes than our schemas."""
_ANY_ROLE = "ROLE"


@dataclass(frozen=True)
class Layout:
    """The fields of one kind in one API version."""

    roles_key: str
    roles: tuple[str, ...]
    own: str
    """The plain fields of its `spec`, separated by spaces."""
    is_elastic: bool = False

    @property
    def root(self) -> Node:
        return _root(self)

    def strays(self, manifest: Manifest) -> Iterator[FieldPath]:
        """The fields that the kind lacks, outside its pod templates. A misspelt role is none."""
        for level in self._levels(manifest):
            node, given = self.root.at(level), as_map(dig(manifest.data, *level))
            if level == ("spec", self.roles_key):
                yield from ((*level, key) for key in given if self.is_no_role(key))
            elif node:
                yield from ((*level, key) for key in given if node.children[key] is None)

    def is_no_role(self, key: str) -> bool:
        """Whether a key in the map of roles is a field of another level."""
        return key not in self.roles and any(key in names for names in _homes(self, _ANY_ROLE).values())

    def remedy(self, path: FieldPath) -> str | None:
        """What to do about an unknown field, if it is plainly a known one, misspelt or misplaced."""
        role = path[2] if path[:2] == ("spec", self.roles_key) and len(path) > 3 else _ANY_ROLE
        homes, key = _homes(self, role), str(path[-1])
        level = tuple(0 if isinstance(step, int) else step for step in path[:-1])
        near = hints.for_typo(self.root, path) if level in homes else hints.for_slip(self.root, path)
        others = [home for home, names in homes.items() if key in names and home != level]
        if near or not others or "env" in path[:-1]:
            return near or hints.for_slip(self.root, path)
        home = min(others, key=lambda each: _distance(each, level))
        return f"Move it {_described(home)}."

    def explained(self, violations: Iterable[Violation]) -> Iterator[Violation]:
        """The same violations of a schema, each unknown field with its place if it has one."""
        for each in violations:
            path = each.path
            # A CRD takes any key of the map for a role, and finds fault with what is under it.
            is_among_roles = path[:2] == ("spec", self.roles_key) and len(path) > 2
            if is_among_roles and self.is_no_role(str(path[2])):
                yield self.fault(path[:3]) or each
            # An older CRD may lack a field that is in its right place.
            elif each.rule == SchemaRule.UNKNOWN_FIELD and self.root.at(path) is None:
                yield replace(each, message=(self.fault(path) or each).message)
            else:
                yield each

    def fault(self, path: FieldPath) -> Violation | None:
        """That of an unknown field. None if a later operator may have the field."""
        violation, remedy = unknown_field(path), self.remedy(path)
        return replace(violation, message=f"{violation.message} {remedy}") if remedy else None

    def _levels(self, manifest: Manifest) -> Iterator[FieldPath]:
        yield from (level for level in _homes(self, _ANY_ROLE) if _ANY_ROLE not in level)
        for role in as_map(dig(manifest.data, "spec", self.roles_key)):
            if not self.is_no_role(role):
                yield ("spec", self.roles_key, role)


_MPI_V2 = "launcherCreationPolicy mpiImplementation runLauncherAsWorker slotsPerWorker sshAuthMountPath"
_MPI_ROLES = "mpiReplicaSpecs", ("Launcher", "Worker")
_LAYOUTS = {
    ("kubeflow.org/v1", "PyTorchJob"): Layout(
        "pytorchReplicaSpecs", ("Master", "Worker"), "nprocPerNode", is_elastic=True
    ),
    ("kubeflow.org/v1", "MPIJob"): Layout(*_MPI_ROLES, "cleanPodPolicy mainContainer slotsPerWorker"),
    ("kubeflow.org/v2beta1", "MPIJob"): Layout(*_MPI_ROLES, _MPI_V2),
}


def layout_of(manifest: Manifest) -> Layout | None:
    """None for any other kind or version."""
    return _LAYOUTS.get((manifest.api_version, manifest.kind))


def is_newer_pod_field(violation: Violation) -> bool:
    is_in_pod = violation.path[-3:-1] == ("template", "spec")
    return (
        violation.rule == SchemaRule.UNKNOWN_FIELD and is_in_pod and violation.path[-1] in _NEWER_POD_FIELDS
    )


def _named(plain: str, **others: Schema | None) -> Schema:
    return record(**{name: {} for name in plain.split()}, **others)


@cache
def _root(layout: Layout) -> Node:
    role = _named("replicas restartPolicy", template=ref("PodTemplateSpec"))
    roles = {**record(**dict.fromkeys(layout.roles, role)), "additionalProperties": role}
    spec = _named(
        layout.own,
        runPolicy=_named(_RUN_POLICY, schedulingPolicy=_named(_SCHEDULING_POLICY)),
        elasticPolicy=_named(_ELASTIC_POLICY) if layout.is_elastic else None,
        **{layout.roles_key: roles},
    )
    return TYPES.node(_named("apiVersion kind status", metadata=METADATA, spec=spec))


@lru_cache(maxsize=64)
def _homes(layout: Layout, role: str | int) -> dict[FieldPath, frozenset[str]]:
    """Each level, with the fields that a stray of their name was meant as. Of two as near, the first wins."""
    roles, policy = ("spec", layout.roles_key), ("spec", "runPolicy")
    template = (*roles, role, "template")
    pod = (*template, "spec")
    levels: list[FieldPath] = [("spec",), policy, (*policy, "schedulingPolicy"), ("spec", "elasticPolicy")]
    levels += [roles, (*roles, role), template, pod, (*pod, "containers", 0)]
    homes = {level: frozenset(node.fields) for level in levels if (node := layout.root.at(level))}
    # A pod's own resources can't hold GPUs, and the operator overwrites its restart policy.
    homes[pod] -= {"resources", "restartPolicy"}
    marks = frozenset({"labels", "annotations"})
    return {**homes, (*template, "metadata"): marks, ("metadata",): marks | {"namespace"}, (): frozenset()}


def _distance(one: FieldPath, other: FieldPath) -> int:
    shared = list(takewhile(lambda steps: steps[0] == steps[1], zip(one, other, strict=False)))
    return len(one) + len(other) - 2 * len(shared)


def _described(home: FieldPath) -> str:
    if home[-1] == _ANY_ROLE:
        return "into each role, beside 'template'"
    owner, path = ("each role's ", home[3:]) if _ANY_ROLE in home else ("", home)
    if path[-1] == 0:
        return f"into a container, under {owner}'{format_path(path[:-1])}'"
    return f"to {owner}'{format_path(path)}'"
