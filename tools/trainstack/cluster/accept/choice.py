"""The nodes that can be tested now, and the verdict on those that can't."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from trainstack.cluster.accept.jobs import Jobs
from trainstack.cluster.checks import Judgement
from trainstack.cluster.live import Live, label, name_of, place_of
from trainstack.cluster.node_health import faults, set_aside, withdrawn
from trainstack.cluster.nodes import allocatable, offered, untolerated, wants_gpus
from trainstack.cluster.wanted import Wanted
from trainstack.documents import Location, TrainstackError, did_you_mean
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer.constants import JOBSET_NAME_LABEL
from trainstack.trainer.resources import scheduled_requests

NOT_READY: Judgement = ("fail", "It is broken: its kubelet is not ready, or can't be reached.")
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


@dataclass
class _Load:
    """What a node's pods request. `user` is one that trains there."""

    nanos: Counter[str] = field(default_factory=Counter)
    user: str = ""


def named(nodes: Sequence[Object], names: Sequence[str]) -> list[Object]:
    """The training nodes with these names, or all of them."""
    known = {name_of(node): node for node in nodes}
    for name in names:
        if name not in known:
            cause = f"'{name}' is not one of the bundle's training nodes"
            raise TrainstackError(cause, Location("--node"), did_you_mean(name, known))
    return [known[name] for name in sorted(set(names) or known)]


def open_to(jobs: Jobs, nodes: Sequence[Object]) -> list[Object]:
    """Without GPUs, only a taint tells a node that is not for training, such as the control plane's."""
    tolerations = maps_in(jobs.pod.get("tolerations"))
    return [node for node in nodes if not untolerated(node, tolerations)] or list(nodes)


def left_out(live: Live, wanted: Wanted, jobs: Jobs, nodes: Sequence[Object]) -> dict[str, Judgement]:
    loads = _loads(live, wanted)
    found = {name_of(node): _obstacle(node, wanted, jobs, loads[name_of(node)]) for node in nodes}
    return {name: outcome for name, outcome in found.items() if outcome}


def _loads(live: Live, wanted: Wanted) -> dict[str, _Load]:
    """A pod trains if it holds a GPU or the fabric, or on CPUs if it is a JobSet's."""
    loads: dict[str, _Load] = defaultdict(_Load)
    machine, has_gpus = wanted.index.machine, wants_gpus(wanted.index)
    for pod in live.stream("v1", "Pod", fields=UNFINISHED):
        load, requests = loads[pod["spec"].get("nodeName", "")], scheduled_requests(pod["spec"])
        load.nanos.update({resource: amount.nanos for resource, amount in requests.items()})
        has_device = requests.get(machine.gpu_resource) or requests.get(machine.fabric.resource)
        if has_device if has_gpus else label(pod, JOBSET_NAME_LABEL):
            load.user = place_of(pod)
    return loads


def _obstacle(node: Object, wanted: Wanted, jobs: Jobs, load: _Load) -> Judgement | None:
    if reason := withdrawn(node):
        return "skip", f"Not tested. {reason}."
    if set_aside(node):
        return NOT_READY
    if broken := [each.text for each in faults(node) if each.breaks_jobs]:
        return "fail", f"It is broken: it reports {', '.join(broken)}."
    if taints := untolerated(node, maps_in(jobs.pod.get("tolerations"))):
        return "skip", f"Not tested. The runtime doesn't tolerate {', '.join(taints)}."
    if load.user:
        return "skip", f"Not tested. It is busy with the pod {load.user}."
    for resource, amount in jobs.requests.items():
        if (has := allocatable(node, resource)) < amount:
            return "fail", f"It offers {has} {resource}, and the runtime's pod needs {amount}."
    for resource, amount in jobs.requests.items():  # With a priority class, our pod would preempt them.
        if amount and load.nanos[resource] + amount.nanos > allocatable(node, resource).nanos:
            return "skip", f"Not tested. Its pods leave less than the {amount} {resource} that ours needs."
    resource = wanted.index.machine.gpu_resource
    if wants_gpus(wanted.index) and not offered(node, resource):
        return "fail", f"It offers no {resource}. Check its driver and its device plugin."
    return None
