"""Whether a job fits a runtime of the bundle, and the patches that put it there."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kueue.runtimes import drops_grace_period
from trainstack.trainer.constants import NODE, POD_PATH
from trainstack.trainer.model import Runtime
from trainstack.trainer.pods import find
from trainstack.trainer.versions import Behaviour
from trainstack.workloads import kubeflow
from trainstack.workloads.convert.roles import ReplicaRole
from trainstack.workloads.convert.source import OldJob
from trainstack.workloads.convert.target import BACKOFF_PATH, Destination, Plan, Shortfall, pod_of, union

_GRACE = "terminationGracePeriodSeconds"
_PATCHABLE_IN_POD = frozenset(
    {"affinity", "imagePullSecrets", "nodeSelector", "schedulingGates", "securityContext"}
    | {"serviceAccountName", "tolerations", "volumes"}
)
_PATCHABLE_IN_CONTAINER = ("securityContext", "volumeMounts")
_SETTINGS = frozenset(
    {"automountServiceAccountToken", "dnsConfig", "dnsPolicy", "envFrom", "hostAliases", "hostIPC"}
    | {"imagePullPolicy", "priorityClassName", "runtimeClassName", "topologySpreadConstraints"}
    | {"workingDir", _GRACE}
)
"""The keys of a runtime's `pod` in a recipe that a patch lacks, and whose values may be shown."""
_DEFAULTS: Object = {
    **dict.fromkeys(("hostIPC", "hostNetwork", "hostPID", "stdin", "tty"), False),
    "dnsPolicy": "ClusterFirst",
    "schedulerName": "default-scheduler",
    _GRACE: 30,
}
_FOLLOWS_GRACE = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
_MANAGER = "trainstack.io/convert"


@dataclass(frozen=True)
class Candidate:
    """A job that looks for a runtime."""

    policy: str
    trainer: Object
    roles: Mapping[str, ReplicaRole]
    """By the name of their replicated job, and less what `trainer` has. The trainer's comes first."""
    own_gaps: Callable[[Runtime], Iterable[str]]
    """What else of the job a runtime lacks."""


def on_shared_runtime(source: OldJob, job: Candidate, target: Destination) -> Plan | tuple[Shortfall, ...]:
    """The job on the usual runtime, or on one that adds just what it needs. Else what the usual lacks."""
    runtimes = target.shared(job.policy, source.manifest.namespace)
    if target.own_runtimes or not runtimes:
        return ()
    usual = runtimes[0]
    lacking = tuple(_gaps(source, job, usual, target))
    for runtime in runtimes:
        is_related = _differences(usual, runtime) <= {gap.what for gap in lacking}
        if is_related and not any(_gaps(source, job, runtime, target)):
            return _plan(source, job, runtime, target)
    fields = ", ".join(dict.fromkeys(gap.what for gap in lacking))
    source.note(("spec",), f"It gets a runtime of its own, as a job on {usual.name} can't set: {fields}.")
    return lacking


def _gaps(source: OldJob, job: Candidate, runtime: Runtime, target: Destination) -> Iterator[Shortfall]:
    yield from map(Shortfall, (*job.own_gaps(runtime), *target.refused))
    is_team = target.team(source.manifest.namespace) is not None
    patchable, image = _patchable(source, target), job.trainer.get("image", "")
    per_role = []
    for name, role in job.roles.items():
        base = pod_of(runtime, name)
        if not target.version.has(Behaviour.HAS_RUNTIME_PATCHES) and _templates(role, base, patchable):
            yield Shortfall(f"its pod in Trainer {target.version}")
        per_role.append(list(_gaps_of_pod(role, base, patchable, image)))
        if not is_team:
            yield from map(Shortfall, _imposed(job, base))
    for gap in (each for gaps in per_role for each in gaps):
        # A runtime's settings reach all its pods.
        yield gap if all(gap in gaps for gaps in per_role) else Shortfall(gap.what)
    limit, restarts = source.count(*BACKOFF_PATH), _restarts(runtime)
    if is_team and limit is not None:
        is_once = source.manifest.kind == kubeflow.PYTORCH_JOB and _first(job).restart_policy == "Never"
        if (wanted := 0 if is_once else limit) != restarts:
            yield Shortfall("backoffLimit", {"restarts": wanted})
    elif limit or limit == 0 < restarts:
        yield Shortfall("backoffLimit")


def _gaps_of_pod(
    role: ReplicaRole, base: Object, patchable: frozenset[str], image: str
) -> Iterator[Shortfall]:
    """The fields that a patch can't set, and that the runtime's pod `base` doesn't already have."""
    node = {"imagePullPolicy": _default_pull_policy(image), **_node_of(base)}
    for wanted, given, can_patch in (
        (role.pod, base, (*patchable, "containers")),
        (role.main, node, _PATCHABLE_IN_CONTAINER),
    ):
        for field, value in wanted.items():
            if field not in can_patch and not _holds(value, given.get(field, _DEFAULTS.get(field))):
                is_setting = field in _SETTINGS and (field, value) != (_GRACE, 0)  # A recipe's least is 1.
                yield Shortfall(field, {"pod": {field: value}} if is_setting else None)
    if len(role.pod["containers"]) > 1:
        yield Shortfall("a second container")
    for mount in role.main.get("volumeMounts", ()):
        if any(_disturbs(theirs, mount) for theirs in node.get("volumeMounts", ())):
            yield Shortfall(f"its mount at {mount['mountPath']}")
    # A container's context outranks its pod's.
    theirs = {**node.get("securityContext", {}), **role.main.get("securityContext", {})}
    for field, value in role.pod.get("securityContext", {}).items():
        if theirs.get(field, value) != value and field not in role.main.get("securityContext", {}):
            yield Shortfall(f"the pod's {field}")


def _holds(wanted: Any, given: Any) -> bool:
    """Whether `given` says all that `wanted` does."""
    if isinstance(wanted, dict):
        return all(_holds(value, dig(given, key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        return all(each in (given or ()) for each in wanted)
    return bool(wanted == given)


def _disturbs(theirs: Object, mount: Object) -> bool:
    """A patch merges into a mount of the same path, and can't clear its subPath or readOnly.

    A mount further down would hide a part of the job's. In a read-only one, no mount point can be made.
    """
    if theirs["mountPath"] == mount["mountPath"]:
        return any(value and not mount.get(field) for field, value in theirs.items())
    other, own = PurePosixPath(theirs["mountPath"]), PurePosixPath(mount["mountPath"])
    return other.is_relative_to(own) or (own.is_relative_to(other) and bool(theirs.get("readOnly")))


def _imposed(job: Candidate, base: Object) -> Iterator[str]:
    """What the runtime sets, where the job left it to its image or to its limits."""
    node = _node_of(base)
    if node.get("workingDir") and "workingDir" not in _first(job).main:
        yield "the image's working directory"
    own = dig(job.trainer, "resourcesPerNode", "requests", default=())
    for name in dig(node, "resources", "requests", default=()):
        if name not in own:
            yield f"its own request of {name}"


def _differences(usual: Runtime, other: Runtime) -> set[str]:
    """The fields in which two runtimes differ, by the names that their gaps have."""
    first, second = _fields(usual), _fields(other)
    return {field for job, field in first | second if first.get((job, field)) != second.get((job, field))}


def _fields(runtime: Runtime) -> dict[tuple[str, str], Any]:
    fields = {("", "backoffLimit"): _restarts(runtime), ("", "mlPolicy"): runtime.spec["mlPolicy"]}
    for job in runtime.jobs:
        pod = pod_of(runtime, job["name"])
        node = {**_node_of(pod), "image": None, "metadata": dig(job, *POD_PATH[:-1], "metadata")}
        node["env"] = [each for each in node.get("env", ()) if each["name"] != _FOLLOWS_GRACE]
        others = [each for each in pod.get("containers", ()) if each["name"] != NODE]
        fields |= {(job["name"], key): value for key, value in {**pod, **node, "containers": others}.items()}
        fields[job["name"], "the pod's securityContext"] = pod.get("securityContext")
    return fields


def _plan(source: OldJob, job: Candidate, runtime: Runtime, target: Destination) -> Plan:
    """Says what follows from the choice."""
    first, restarts = _first(job), _restarts(runtime)
    if restarts or not (source.peek(*BACKOFF_PATH) == 0 or first.restart_policy == "Never"):
        message = (
            f"The failure policy of {runtime.name} takes the place of {first.restart_policy}: it restarts "
            f"a failed job {restarts} times. With --own-runtime, the pods restart as they did."
        )
        source.note((*first.path, "restartPolicy"), message)
    patched: dict[int, list[Object]] = {}
    for name, role in job.roles.items():
        base = pod_of(runtime, name)
        for what in _imposed(job, base):
            source.lose(role.main_path(), f"A setting of {runtime.name} takes the place of {what}.")
        for old, new in _own_names(role, base).items():
            message = f"The volume {old} is now called {new}, as {runtime.name} has another of that name."
            source.note((*role.path, "template", "spec", "volumes"), message)
        for at, template in enumerate(_templates(role, base, _patchable(source, target))):
            patched.setdefault(at, []).append({"name": name, "template": {"spec": {"template": template}}})
    patches = tuple(
        {
            "manager": f"{_MANAGER}-{at + 1}" if at else _MANAGER,
            "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}},
        }
        for at, jobs in patched.items()
    )
    return Plan(job.trainer, runtime, patches)


def _patchable(source: OldJob, target: Destination) -> frozenset[str]:
    is_dropped = target.may_queue(source) and drops_grace_period(target.kueue_version)
    takes_grace = target.version.has(Behaviour.PATCHES_GRACE_PERIOD) and not is_dropped
    return _PATCHABLE_IN_POD | {_GRACE} if takes_grace else _PATCHABLE_IN_POD


def _templates(role: ReplicaRole, base: Object, patchable: frozenset[str]) -> list[Object]:
    """The role's pod as patches. One patch can mount a volume only once, so a further mount needs another."""
    pod = {field: value for field, value in role.pod.items() if field in patchable and value not in ([], {})}
    if "tolerations" in pod:  # A patch replaces these.
        pod["tolerations"] = union(base.get("tolerations", []), pod["tolerations"])
    names = _own_names(role, base)
    if names:
        pod["volumes"] = [{**each, "name": names.get(each["name"], each["name"])} for each in pod["volumes"]]
    rounds: list[list[Object]] = [[]]
    for mount in role.main.get("volumeMounts", ()):
        name = names.get(mount["name"], mount["name"])
        if all(find(each, name) for each in rounds):
            rounds.append([])
        next(each for each in rounds if not find(each, name)).append({**mount, "name": name})
    main = _filled(securityContext=role.main.get("securityContext"), volumeMounts=rounds[0])
    first = _filled(metadata=role.metadata, spec=pod | _filled(containers=main and [{"name": NODE, **main}]))
    further = [{"spec": {"containers": [{"name": NODE, "volumeMounts": each}]}} for each in rounds[1:]]
    return [first, *further] if first else []


def _own_names(role: ReplicaRole, base: Object) -> dict[str, str]:
    """A patch would merge two volumes of one name into one with two sources."""
    theirs = base.get("volumes", ())
    clashing = (
        each for each in role.pod.get("volumes", ()) if find(theirs, each["name"]) not in (None, each)
    )
    return {each["name"]: f"own-{each['name']}" for each in clashing}


def _filled(**fields: Any) -> Object:
    return {field: value for field, value in fields.items() if value}


def _first(job: Candidate) -> ReplicaRole:
    return next(iter(job.roles.values()))


def _node_of(pod: Object) -> Object:
    return find(pod.get("containers", ()), NODE) or {}


def _restarts(runtime: Runtime) -> int:
    return int(dig(runtime.template, "spec", "failurePolicy", "maxRestarts", default=0))


def _default_pull_policy(image: str) -> str:
    name, at, _ = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or at) else "IfNotPresent"
