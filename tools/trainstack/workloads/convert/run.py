"""Converts each job among some objects, and puts the TrainJob and its runtime together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trainstack.documents import FieldPath, Location, Quoted, TrainstackError, dump_all
from trainstack.kube import names
from trainstack.kube.manifest import Manifest, Object, as_map
from trainstack.kube.openapi.node import Node
from trainstack.kube.violations import SchemaRule
from trainstack.trainer.constants import MAX_NAME, NAMESPACED_RUNTIME, TRAIN_JOB, TRAINER_API
from trainstack.trainer.model import Runtime
from trainstack.trainer.schemas import kinds
from trainstack.trainer.versions import DEFAULT, Behaviour
from trainstack.workloads import kubeflow
from trainstack.workloads.convert import mpi, pytorch, teams
from trainstack.workloads.convert.fitting import Plan, filled
from trainstack.workloads.convert.source import Destination, Difference, OldJob, has_placeholder
from trainstack.workloads.kinds import READERS

_CONVERTERS = {kubeflow.PYTORCH_JOB: pytorch.convert, kubeflow.MPI_JOB: mpi.convert}
_RUN_POLICY = ("spec", "runPolicy")
_MULTI_KUEUE = "kueue.x-k8s.io/multikueue"
_SERVER_SET = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_REMEDIES = {
    "ttlSecondsAfterFinished": "A finished TrainJob stays until it is deleted.",
    "cleanPodPolicy": "When a TrainJob ends, its running pods are deleted, and its finished ones stay.",
    "metrics": "Nothing scales a TrainJob.",
    "schedulingPolicy": "Queue the job with Kueue, or give its runtime a podGroupPolicy.",
    "priorityClass": "Set priorityClassName in the pods.",
}

_Owners = dict[tuple[str, str, str], tuple[Manifest, Object]]
"""Each object that was made, after its job, by kind, namespace and name."""


@dataclass(frozen=True)
class LintError:
    """An error of lint's."""

    rule: str
    message: str
    location: Location


Lint = Callable[[Sequence[Manifest]], list[LintError]]
"""Checks objects that go to the target together."""


@dataclass(frozen=True)
class Conversion:
    """The outcome of `convert`."""

    objects: tuple[Object, ...]
    """Each TrainJob, after its own runtime if it has one."""
    differences: tuple[Difference, ...]
    refusals: tuple[TrainstackError, ...]
    """One for each job that has no TrainJob among the objects, and each unreadable file of a folder."""
    left_out: tuple[str, ...]
    """The `Kind/name` of each object that is no such job."""
    notes: tuple[str, ...] = ()
    """On the bundle's version of Trainer, and on the charts and objects that were passed over."""

    @property
    def losses(self) -> tuple[Difference, ...]:
        """The fields that have no equal, or that may mean something else now."""
        return tuple(each for each in self.differences if each.is_loss)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The differences, the notes and the refusals, as the lines that the command prints on stderr."""
        differences = (
            f"{'warning' if x.is_loss else 'note'}: {x.location}: {x.object}: {x.path}: {x.message}"
            for x in self.differences
        )
        return (*differences, *(f"note: {x}" for x in self.notes), *(f"error: {x}" for x in self.refusals))

    def as_yaml(self) -> str:
        """A placeholder has quotes wherever its field is text, so that it stays text when it is filled in."""
        schemas = {kind: known.node for kind, known in kinds(DEFAULT)[TRAINER_API].items()}
        return dump_all(_quoted(each, schemas[each["kind"]]) for each in self.objects)


def is_convertible(data: object) -> bool:
    fields = as_map(data)
    is_kubeflows = str(fields.get("apiVersion")).startswith(f"{kubeflow.GROUP}/")
    return is_kubeflows and fields.get("kind") in tuple(_CONVERTERS)


def convert(target: Destination, lint: Lint) -> Conversion:
    left_out: list[str] = []
    objects: list[Object] = []
    differences: list[Difference] = []
    refusals: list[TrainstackError] = []
    owners: _Owners = {}
    for manifest in target.scope.objects:
        if not is_convertible(manifest.data):
            left_out.append(manifest.title)
            refusals += _embedded_jobs(manifest, manifest.data, ())
            continue
        job = READERS[kubeflow.GROUP, manifest.kind](manifest, target.scope)
        assert job is not None  # Only a CRD could refuse it, and the scope has none.
        try:
            source, made = _checked(OldJob(job, target), lint)
            _claim_names(source, made, owners)
        except TrainstackError as error:
            refusals.append(error)
        else:
            objects += made
            differences += sorted(dict.fromkeys(source.differences), key=lambda each: each.location.line or 0)
    return Conversion(tuple(objects), tuple(differences), tuple(refusals), tuple(left_out))


def _checked(source: OldJob, lint: Lint) -> tuple[OldJob, list[Object]]:
    """The objects to print. What lint refuses on a runtime of the bundle is tried on one of its own."""
    manifest = source.manifest
    plan, made = _objects(source)
    faults = lint([Manifest(each, manifest.file, lambda path: manifest.locate(("spec",))) for each in made])
    if faults and isinstance(plan.runtime, Runtime):
        refused = [f"what lint refuses there as {each.rule}" for each in faults]
        return _checked(OldJob(source.job, source.target, refused), lint)
    if faults:
        # The job may have had the fault before, and then we know its line.
        core = faults[0].message.rpartition(": ")[2]
        same = (each for each in lint([manifest]) if each.rule == faults[0].rule or core in each.message)
        fault = next(same, faults[0])
        cause = f"{manifest.title} can't be converted, as lint refuses it: [{fault.rule}] {fault.message}"
        raise TrainstackError(cause, fault.location)
    return source, teams.members_part(source, plan, made)


def _claim_names(source: OldJob, made: list[Object], owners: _Owners) -> None:
    """Jobs that could exist side by side must not become objects of one name."""
    job = source.manifest
    named = {(x["kind"], job.namespace, name): (job, x) for x in made if (name := x["metadata"].get("name"))}
    for key, (_, ours) in named.items():
        other, theirs = owners.get(key, (job, ours))
        if theirs != ours and not (job.name and other.title == job.title):
            where = other.locate(("metadata",))
            cause = f"its {key[0]} '{key[2]}' would replace that of the {other.kind} at {where}"
            raise source.refusal(("metadata",), cause, "Rename one of the jobs.")
    owners.update(named)


def _embedded_jobs(manifest: Manifest, value: Any, path: FieldPath) -> Iterator[TrainstackError]:
    if is_convertible(value) and "spec" in value:
        cause = f"a {value['kind']} inside {manifest.title} can't be converted"
        yield TrainstackError(cause, manifest.locate(path), "Put it in a file of its own, and convert that.")
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _embedded_jobs(manifest, child, (*path, key))


def _objects(source: OldJob) -> tuple[Plan, list[Object]]:
    metadata = _metadata(source)
    plan, roles = _CONVERTERS[source.manifest.kind](source)
    _require_room(source, plan)
    if source.team:
        teams.use_teams_queue(source, metadata)
        for role in roles:
            teams.require_pod_security(source, role, source.team)
    made = []
    if isinstance(plan.runtime, Runtime):
        kind, name = plan.runtime.data["kind"], plan.runtime.name
    else:
        kind, name = NAMESPACED_RUNTIME, metadata.get("name") or metadata["generateName"].rstrip("-")
        own = {"name": name, **filled(namespace=metadata.get("namespace"))}
        made.append({"apiVersion": TRAINER_API, "kind": kind, "metadata": own, "spec": plan.runtime})
    reference = {"kind": kind, "name": name} if kind == NAMESPACED_RUNTIME else {"name": name}
    spec: Object = {"runtimeRef": reference, **_run_policy(source)}
    spec |= filled(trainer=plan.trainer, runtimePatches=list(plan.patches))
    _name_strays(source)
    for path in list(source.untaken()):
        source.lose(path, f"A TrainJob has no equal of it. {_REMEDIES.get(str(path[-1]), '')}".rstrip())
    return plan, [*made, {"apiVersion": TRAINER_API, "kind": TRAIN_JOB, "metadata": metadata, "spec": spec}]


def _name_strays(source: OldJob) -> None:
    """The misspelt and misplaced fields outside the pod templates. A TrainJob may well have their equal."""
    for fault in source.job.faults:
        if fault.rule == SchemaRule.UNKNOWN_FIELD and "template" not in fault.path[:-1]:
            if any(source.untaken(fault.path)):
                source.lose(fault.path, f"{fault.message} Until then it is left out.")
            source.take(*fault.path)


def _metadata(source: OldJob) -> Object:
    for path in (("apiVersion",), ("kind",), ("status",), *(("metadata", key) for key in _SERVER_SET)):
        source.take(*path)
    metadata: Object = {key: source.text("metadata", key) for key in ("name", "generateName", "namespace")}
    if not (metadata["name"] or metadata["generateName"]):
        raise source.refusal(("metadata", "name"), "the job has no name")
    for key in ("labels", "annotations"):
        marks = source.take("metadata", key) or {}
        if not isinstance(marks, dict):
            raise source.refusal(("metadata", key), "it must be a map")
        metadata[key] = {name: value for name, value in marks.items() if name != _LAST_APPLIED}
    return filled(**metadata)


def _require_room(source: OldJob, plan: Plan) -> None:
    """JobSet's pods have longer names than the operator's."""
    name = source.manifest.name or f"{source.peek('metadata', 'generateName')}xxxxx"
    if has_placeholder(name):
        return
    workers = source.peek(*kubeflow.ROLES_PATH[source.manifest.kind], kubeflow.WORKER, "replicas")
    nodes = plan.trainer.get("numNodes", workers)
    last = max(nodes, 1) - 1 if isinstance(nodes, int) else 0
    suffixes = [f"-node-0-{last}" if plan.trainer else f"-worker-{last}-0"]
    suffixes += ["-launcher-0-0"] if source.manifest.kind == kubeflow.MPI_JOB else []
    room = MAX_NAME - max(map(len, suffixes)) - len("-xxxxx")
    complaint = f"must have at most {room} characters" if len(name) > room else names.rfc1035_label(name)
    if complaint:
        raise source.refusal(("metadata", "name"), f"this TrainJob's name {complaint}", "Rename the job.")


def _run_policy(source: OldJob) -> Object:
    spec: Object = {}
    if source.flag(*_RUN_POLICY, "suspend"):
        spec["suspend"] = True
    if source.text(*_RUN_POLICY, "managedBy") == _MULTI_KUEUE:
        spec["managedBy"] = _MULTI_KUEUE
    elif not str(source.peek(*_RUN_POLICY, "managedBy") or kubeflow.GROUP).startswith(kubeflow.GROUP):
        source.lose((*_RUN_POLICY, "managedBy"), "Only Trainer or MultiKueue can manage a TrainJob.")
    has_deadline = source.version.has(Behaviour.HAS_DEADLINE)
    if has_deadline and (seconds := source.count(*_RUN_POLICY, "activeDeadlineSeconds")):
        spec["activeDeadlineSeconds"] = seconds
    # A PyTorchJob's pods end with it, so keeping them all is the same as keeping the finished ones.
    same = ("Running", "None") if source.manifest.kind == kubeflow.PYTORCH_JOB else ("Running",)
    for owner in (_RUN_POLICY, ("spec",)):
        if source.peek(*owner, "cleanPodPolicy") in same:
            source.take(*owner, "cleanPodPolicy")
    return spec


def _quoted(value: Any, node: Node | str | None) -> Any:
    known = node if isinstance(node, Node) else None
    if isinstance(value, dict):
        return {key: _quoted(child, known and known.at((key,))) for key, child in value.items()}
    if isinstance(value, list):
        return [_quoted(item, known and known.items) for item in value]
    is_text = known is None or known.type == "string"
    return Quoted(value) if is_text and has_placeholder(value) else value
