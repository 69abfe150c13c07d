"""The TrainJob that tests a pair of nodes, on the bundle's torch runtime."""

import secrets
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from trainstack.bundlefile.machine import NVLINK_SWITCH
from trainstack.cluster.accept.rounds import Pair
from trainstack.cluster.nodes import offered
from trainstack.cluster.wanted import Wanted, wants_gpus
from trainstack.documents import Location, TrainstackError, did_you_mean, dig
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Manifest, Object, maps_in
from trainstack.kueue.constants import PRIORITY_LABEL, QUEUE_LABEL
from trainstack.trainer import constants as trainer
from trainstack.trainer.agent import gets_fabric_settings
from trainstack.trainer.model import trainer_job
from trainstack.trainer.resources import Amounts, scheduled_requests
from trainstack.trainer.versions import Behaviour, closest

RUN_LABEL = "trainstack.io/accept"
"""It is on each TrainJob, JobSet and pod, with the id of the run."""
_FRAMEWORK = "trainer.kubeflow.org/framework"
_GKE_INTERFACES = "networking.gke.io/interfaces"


class Jobs:
    """Makes the jobs of one run. None lasts longer than `deadline` seconds."""

    def __init__(self, wanted: Wanted, namespace: str | None, runtime: str | None, deadline: int) -> None:
        self._wanted, self._deadline = wanted, deadline
        self._version = closest(wanted.index.trainer_version)
        self.id = secrets.token_hex(3)
        self.namespace = namespace or _default_namespace(wanted)
        self.runtime = _torch_runtime(wanted, self.namespace, runtime)
        self._group = trainer_job(self.runtime.data)
        self.pod: Object = dig(self._group, *trainer.POD_PATH)
        self.requests: Amounts = scheduled_requests(self.pod)
        container = next(each for each in self.pod["containers"] if each["name"] == trainer.NODE)
        self._env = {each.get("name"): each.get("value") for each in maps_in(container.get("env"))}
        has_settings = gets_fabric_settings(self.pod, container)
        self._must_source = trainer.FABRIC_SCRIPT in self._env and not has_settings
        self._source = Path(__file__).with_name("all_reduce.py").read_text()
        self._count = 0

    @property
    def has_fabric(self) -> bool:
        """False if the machine has a fabric that a pod must ask for, and the runtime's doesn't."""
        fabric = self._wanted.index.machine.fabric
        if fabric.resource:
            return fabric.resource in self.requests
        annotations = dig(self._group, *trainer.POD_PATH[:-1], "metadata", "annotations", default={})
        return not fabric.interfaces or _GKE_INTERFACES in annotations

    @property
    def has_nvlink(self) -> bool:
        """Whether the runtime's jobs use NVLink between nodes."""
        return self._wanted.index.machine.has_multi_node_nvlink and self._env.get(NVLINK_SWITCH) != "0"

    def for_pair(self, pair: Pair, nodes: Mapping[str, Object], *, over_nvlink: bool) -> Object:
        self._count += 1
        name = f"accept-{self.id}-{self._count}"
        spec = {
            "runtimeRef": {"name": self.runtime.name, "kind": self.runtime.kind},
            "trainer": {"numNodes": len(pair), **self._size(pair, nodes), **self._program(over_nvlink)},
            **self._placement(name, pair),
        }
        if self._version.has(Behaviour.HAS_DEADLINE):  # It frees the nodes even if trainstack is killed.
            spec["activeDeadlineSeconds"] = self._deadline
        labels = {RUN_LABEL: self.id, **self._queue_labels}
        metadata = {"name": name, "namespace": self.namespace, "labels": labels}
        head = {"apiVersion": trainer.TRAINER_API, "kind": trainer.TRAIN_JOB}
        return {**head, "metadata": metadata, "spec": spec}

    def _size(self, pair: Pair, nodes: Mapping[str, Object]) -> Object:
        """A process for each GPU. A runtime that takes none is given all that the nodes have."""
        index = self._wanted.index
        resource = index.machine.gpu_resource
        if resource in self.requests:
            return {"numProcPerNode": self.requests[resource].value}
        if not wants_gpus(index):
            return {"numProcPerNode": 1}
        gpus = min(offered(nodes[name], resource) for name in pair)
        return {"numProcPerNode": gpus, "resourcesPerNode": {"limits": {resource: gpus}}}

    def _program(self, over_nvlink: bool) -> Object:
        command = ["torchrun", "--no-python", "python", "-c", self._source]
        if self._must_source:
            command = ["bash", "-c", f'source "${trainer.FABRIC_SCRIPT}"; exec "$@"', "bash", *command]
        env = [
            {"name": "ACCEPT_NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "ACCEPT_SECONDS", "value": str(self._deadline)},
        ]
        # Where NVLink joins the nodes, NCCL leaves the network untried unless it is told to use it.
        if self._wanted.index.machine.has_multi_node_nvlink and not over_nvlink:
            env.append({"name": NVLINK_SWITCH, "value": "0"})
        return {"command": command, "env": env}

    def _placement(self, name: str, pair: Pair) -> Object:
        """One pod on each node of the pair."""
        required = "requiredDuringSchedulingIgnoredDuringExecution"
        names = [{"key": "metadata.name", "operator": "In", "values": [each]} for each in pair]
        on_pair = {"nodeSelectorTerms": [{"matchFields": [each]} for each in names]}
        own_pods = {"matchLabels": {trainer.JOBSET_NAME_LABEL: name}}
        apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": own_pods}
        affinity = {"nodeAffinity": {required: on_pair}, "podAntiAffinity": {required: [apart]}}
        marked = {"labels": {RUN_LABEL: self.id}}
        pod = {"metadata": marked, "spec": {"affinity": affinity}}
        group = {"name": self._group["name"]}
        if not self._version.has(Behaviour.HAS_RUNTIME_PATCHES):
            return {**marked, "podTemplateOverrides": [{"targetJobs": [group], **pod}]}
        jobs = [{**group, "template": {"spec": {"template": pod}}}]
        template = {"metadata": marked, "spec": {"replicatedJobs": jobs}}
        return {"runtimePatches": [{"manager": RUN_LABEL, "trainingRuntimeSpec": {"template": template}}]}

    @cached_property
    def _queue_labels(self) -> Object:
        """The namespace's queue, and the lowest priority, so that no one's job is preempted."""
        by_kind = grouped((each.kind, each) for _, each in self._wanted.objects)
        queues = [each.name for each in by_kind["LocalQueue"] if each.namespace == self.namespace]
        classes = sorted((each.data["value"], each.name) for each in by_kind["WorkloadPriorityClass"])
        if not queues:
            return {}
        return {QUEUE_LABEL: queues[0]} | ({PRIORITY_LABEL: classes[0][1]} if classes else {})


def _default_namespace(wanted: Wanted) -> str:
    """One that is no team's if there is one, as a team's quota holds back the pairs."""
    teams = {team.name for team in wanted.index.teams}
    return min(wanted.index.workload_namespaces, key=teams.__contains__, default="default")


def _torch_runtime(wanted: Wanted, namespace: str, name: str | None) -> Manifest:
    """By default, the first whose pods take the most: the GPUs and the fabric."""
    shared = [each for each in wanted.runtimes if each.kind == trainer.CLUSTER_RUNTIME]
    usable = wanted.runtimes_by_namespace().get(namespace, shared)
    runtimes = {each.name: each for each in usable if _is_torch(each)}
    if not runtimes:
        raise TrainstackError("the bundle has no torch runtime", remedy="Make it with torch-distributed.")
    if name and name not in runtimes:
        remedy = did_you_mean(name, runtimes, listing="Torch runtimes")
        raise TrainstackError(f"the bundle has no torch runtime '{name}'", Location("--runtime"), remedy)

    def rank(runtime: Manifest) -> tuple[int, bool]:
        requests = scheduled_requests(dig(trainer_job(runtime.data), *trainer.POD_PATH))
        devices = sum("/" in resource for resource in requests)
        return -devices, not runtime.name.startswith("torch-distributed")

    return runtimes[name] if name else min(runtimes.values(), key=rank)


def _is_torch(runtime: Manifest) -> bool:
    """Flux's and TorchTune's runtimes have the torch policy too, and a launcher of their own."""
    containers = maps_in(dig(trainer_job(runtime.data), *trainer.POD_PATH, "containers"))
    return (
        dig(runtime.data, "spec", "mlPolicy", "torch") is not None
        and dig(runtime.metadata, "labels", _FRAMEWORK, default="torch") == "torch"
        and any(each.get("name") == trainer.NODE and not each.get("command") for each in containers)
    )
