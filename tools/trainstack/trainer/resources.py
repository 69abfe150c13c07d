"""Counting GPUs, CPUs and requests."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import add

from trainstack.kube.manifest import Object
from trainstack.kube.quantity import Quantity, parse
from trainstack.trainer.constants import CONTAINER_LISTS, NODE, TRAINER
from trainstack.trainer.join import Joined

Amounts = dict[str, Quantity]


def gpu_name(amounts: Iterable[str]) -> str | None:
    """The resource that Trainer takes for GPUs: any with "gpu" in its name. Of several, a `VENDOR/gpu`."""
    return _gpu_name(tuple(amounts))


@lru_cache(maxsize=1024)
def _gpu_name(resources: tuple[str, ...]) -> str | None:
    names = [name for name in resources if "gpu" in name.lower()]
    return min(names, key=lambda name: (not name.endswith("/gpu"), name), default=None)


def gpu_count(resources: Object) -> int:
    """The GPUs in a container's `resources`: the request, or else the limit."""
    for side in ("requests", "limits"):
        amounts = resources.get(side)
        if amounts and (name := gpu_name(amounts)) and (count := parse(amounts[name]).value):
            return count
    return 0


def is_mig_slice(resource: str) -> bool:
    """Whether it is a part of a GPU, such as `nvidia.com/mig-1g.5gb`."""
    return "/mig-" in resource


def devices(resources: Object, gpu_resource: str = "") -> int:
    """The GPUs that a container really gets: MIG slices too, and a `gpu_resource` of any name."""
    if gpus := gpu_count(resources):
        return gpus
    amounts = {**resources.get("requests", {}), **resources.get("limits", {})}
    return sum(
        parse(each).value for name, each in amounts.items() if name == gpu_resource or is_mig_slice(name)
    )


def cpu_count(resources: Object) -> int:
    """The CPU request, or else the limit, rounded up."""
    request, limit = (parse(resources.get(side, {}).get("cpu", 0)) for side in ("requests", "limits"))
    return (request or limit).value


def counted_resources(joined: Joined) -> Object:
    """What Trainer counts processes from: the job's `resourcesPerNode` alone, or else the runtime's.

    The pod may have more: its real resources are `joined.trainer_container["resources"]`.
    """
    if joined.job.resources is not None:
        return joined.job.resources
    for pod_set in joined.pod_sets:
        if (pod_set.name == NODE or pod_set.ancestor == TRAINER) and (container := pod_set.original()):
            return dict(container["resources"])
    return {}


def combine(first: Amounts, second: Amounts, how: Callable[[Quantity, Quantity], Quantity] = add) -> Amounts:
    """Two sets of amounts as one, added up unless `how` says otherwise."""
    both = {name: how(first[name], amount) if name in first else amount for name, amount in second.items()}
    return first | both


def scheduled_requests(pod: Object) -> Amounts:
    """What the scheduler must find room for. A container requests each limit that it has no request for."""
    lists = {kind: list(map(_defaulted, pod.get(kind, ()))) for kind in CONTAINER_LISTS}
    return pod_requests(pod | lists)


def _defaulted(container: Object) -> Object:
    given = container.get("resources", {})
    return container | {"resources": {"requests": given.get("limits", {}) | given.get("requests", {})}}


def pod_requests(pod: Object) -> Amounts:
    """The requests that are written in a pod's spec, added up as the scheduler does."""
    running: Amounts = {}
    for container in pod.get("containers", ()):
        running = combine(running, _requests(container))
    sidecars: Amounts = {}
    starting: Amounts = {}
    for container in pod.get("initContainers", ()):
        needed = combine(_requests(container), sidecars)
        if container.get("restartPolicy") == "Always":
            running = combine(running, _requests(container))
            needed = sidecars = combine(sidecars, _requests(container))
        starting = combine(starting, needed, max)
    pod_level = {
        name: amount
        for name, amount in _requests(pod).items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }
    return combine(combine(running, starting, max) | pod_level, _amounts(pod.get("overhead", {})))


def _requests(owner: Object) -> Amounts:
    return _amounts(owner.get("resources", {}).get("requests", {}))


def _amounts(written: Object) -> Amounts:
    return {name: parse(amount) for name, amount in written.items()}
