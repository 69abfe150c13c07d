"""Gang scheduling: a PodGroup for the coscheduling plugin or for Volcano, and the mark on its pods."""

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import NODE, TRAINER
from trainstack.trainer.join import Joined, PodSet
from trainstack.trainer.resources import Amounts, combine, pod_requests
from trainstack.trainer.versions import Behaviour

VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"
_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
_GROUP_ANNOTATION = "scheduling.k8s.io/group-name"


def pod_metadata(joined: Joined) -> Object:
    """The label or annotation that makes a pod a member of the group."""
    metadata = {}
    if "coscheduling" in joined.runtime.schedulers:
        metadata["labels"] = {_GROUP_LABEL: joined.job.name}
    if "volcano" in joined.runtime.schedulers:
        metadata["annotations"] = {_GROUP_ANNOTATION: joined.job.name}
    return metadata


def group_of(template: Object) -> str:
    """The PodGroup that a pod template names, if any."""
    label = dig(template, "metadata", "labels", _GROUP_LABEL)
    return str(label or dig(template, "metadata", "annotations", _GROUP_ANNOTATION, default=""))


def min_member(joined: Joined) -> int:
    """How many pods must exist before any is scheduled."""
    return sum(_members(pod_set) for pod_set in joined.pod_sets)


def pod_groups(joined: Joined) -> dict[str, Object]:
    """The spec of each PodGroup, by its `apiVersion`."""
    schedulers, groups = joined.runtime.schedulers, {}
    if "coscheduling" in schedulers:
        groups["scheduling.x-k8s.io/v1alpha1"] = {**_minimum(joined), **schedulers["coscheduling"]}
    waits = joined.version.has(Behaviour.DROPS_SUSPENDED_VOLCANO_GROUP) and joined.job.spec.get("suspend")
    if "volcano" in schedulers and not waits:
        groups["scheduling.volcano.sh/v1beta1"] = {**_minimum(joined), **_volcano(joined)}
    return groups


def _minimum(joined: Joined) -> Object:
    """The number of members, and the requests of them all together."""
    total: Amounts = {}
    for pod_set in joined.pod_sets:
        requests, members = pod_requests(_counted_pod(joined, pod_set)), _members(pod_set)
        total = combine(total, {name: amount * members for name, amount in requests.items()})
    return {"minMember": min_member(joined), "minResources": {name: str(x) for name, x in total.items()}}


def _members(pod_set: PodSet) -> int:
    return pod_set.count * (pod_set.replicas if pod_set.ancestor == TRAINER else 1)


def _counted_pod(joined: Joined, pod_set: PodSet) -> Object:
    """Where `resourcesPerNode` replaces, it counts only in the trainer job, and only under an `mlPolicy`."""
    if joined.version.has(Behaviour.MERGES_RESOURCES) or joined.job.resources is None:
        return pod_set.pod
    replaced = pod_set.ancestor == TRAINER and "mlPolicy" in joined.runtime.spec
    node = {"resources": joined.job.resources} if replaced else pod_set.original()
    containers = [node if each["name"] == NODE else each for each in pod_set.pod.get("containers", ())]
    return {**pod_set.pod, "containers": containers}


def _volcano(joined: Joined) -> Object:
    spec = {"queue": joined.metadata.get("annotations", {}).get(VOLCANO_QUEUE, "default")}
    for pod_set in joined.pod_sets:
        if "priorityClassName" in pod_set.pod:
            spec["priorityClassName"] = pod_set.pod["priorityClassName"]
    return {**spec, **joined.runtime.schedulers["volcano"]}
