"""Kinds of which we know the pod templates, and have no schema. A reader says where the templates are."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Manifest, Object
from trainstack.kube.names import NameRule
from trainstack.kube.schemas import check_pod_template
from trainstack.kube.violations import Violation, shown
from trainstack.workloads import refusals
from trainstack.workloads.model import INVALID_POD, Job, Place, Pods
from trainstack.workloads.scope import Scope

_NAME_PATH = ("metadata", "name")


class Holder(Enum):
    """What a controller makes of a template. Each holds its pods to rules of its own."""

    POD = "pod"
    JOB = "Job"
    STATEFUL_SET = "StatefulSet"


@dataclass(frozen=True, eq=False, repr=False)
class PodRole:
    """One template, and what the controller does to it."""

    name: str
    path: FieldPath
    count: int = 1
    holder: Holder = Holder.POD
    sets: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the pod's spec that it overwrites. None stands for a value that is always valid."""
    set_from: Mapping[str, FieldPath] = field(default_factory=dict)
    """Where the object gives the values of those."""
    volumes: frozenset[str] = frozenset()
    """The volumes that it adds."""
    mounts: frozenset[str] = frozenset()
    """The paths at which it mounts them, in the first container."""
    gives_way: bool = False
    """Whether it adds only the volumes and mounts that the template lacks."""


@dataclass(frozen=True, eq=False, repr=False)
class MadeName:
    """A name or a label that a controller derives from a field."""

    what: str
    text: str
    rule: NameRule
    path: FieldPath = _NAME_PATH


def job_of(
    manifest: Manifest,
    scope: Scope,
    roles: Iterable[PodRole],
    names: Iterable[MadeName],
    size: FieldPath | None,
) -> Job | None:
    """`size` is the field that sets the number of nodes, if the pods talk to each other."""
    verdict = scope.verdict(manifest)
    if verdict.violations:
        return None
    pod_sets: list[Pods] = []
    # Under `generateName`, we don't know the names that are made from the object's.
    faults = list(_name_faults(each for each in names if manifest.name or each.path != _NAME_PATH))
    unreadable: list[Violation] = []
    for role in roles:
        # A CRD among the inputs knows better than we do which fields there are.
        read = check_pod_template(dig(manifest.data, *role.path), role.path, strict=not verdict.has_schema)
        if not read.is_readable:
            unreadable += read.violations
            continue
        pods = _pods(manifest, scope, role, read.data)
        pod_sets.append(pods)
        faults += (*read.violations, *_refusals(role, pods.template), *_clashes(role, pods))
    return Job(
        manifest,
        scope,
        tuple(pod_sets),
        Place(manifest, size) if size else None,
        faults=tuple(each.about(manifest) for each in (*unreadable, *faults)),
        obstacles=tuple(unreadable),
        unchecked="its pods were checked, but not what its operator requires of its other fields",
    )


def _pods(manifest: Manifest, scope: Scope, role: PodRole, template: Object) -> Pods:
    spec = {
        key: value for key, value in {**template.get("spec", {}), **role.sets}.items() if value is not None
    }
    return Pods(
        name=role.name,
        template={**template, "spec": spec},
        count=role.count,
        source=manifest,
        path=role.path,
        scope=scope,
        added_volumes=role.volumes,
        added_mounts=role.mounts,
        holder=role.holder.value,
    )


def _name_faults(names: Iterable[MadeName]) -> Iterator[Violation]:
    for name in names:
        if complaint := name.rule(name.text):
            message = f"No pod starts, as {name.what} would be {shown(name.text)}, which {complaint}."
            yield Violation(INVALID_POD, name.path, message)


def _refusals(role: PodRole, template: Object) -> Iterator[Violation]:
    for each in refusals.of_object(_held(role.holder, template)):
        inner = each.path[each.path.index("template") + 1 :]
        origin = role.set_from.get(str(inner[-1])) if len(inner) == 2 else None
        message = f"The API server refuses the {role.holder.value} of '{role.name}': {each.message}"
        yield Violation(INVALID_POD, origin or (*role.path, *inner), message)


def _held(holder: Holder, template: Object) -> Object:
    """The smallest object of that kind that has the template."""
    head = {"metadata": {"name": "x"}}
    if holder is Holder.POD:
        return {"apiVersion": "v1", "kind": "PodTemplate", **head, "template": template}
    if holder is Holder.JOB:
        return {"apiVersion": "batch/v1", "kind": "Job", **head, "spec": {"template": template}}
    any_pod = {"matchExpressions": [{"key": "x", "operator": "NotIn", "values": ["x"]}]}
    spec = {"selector": any_pod, "template": template}
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", **head, "spec": spec}


def _clashes(role: PodRole, pods: Pods) -> Iterator[Violation]:
    """Volumes and mounts that the pod would have twice."""
    if role.gives_way:
        return
    for what, path, key, added in (
        ("volume", ("volumes",), "name", role.volumes),
        ("mount at", ("containers", 0, "volumeMounts"), "mountPath", role.mounts),
    ):
        for index, item in enumerate(dig(pods.spec, *path, default=())):
            if item[key] in added:
                message = (
                    f"The operator adds a {what} '{item[key]}' of its own, and the API server refuses a pod "
                    "that has two. Change or remove this one."
                )
                yield Violation(INVALID_POD, (*role.path, "spec", *path, index, key), message)
