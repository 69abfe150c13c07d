"""KubeRay's kinds. Each holds the spec of one Ray cluster."""

from trainstack.documents import FieldPath, dig
from trainstack.kube import names
from trainstack.kube.manifest import Manifest, Object, as_list, as_map, maps_in
from trainstack.workloads.model import SHARED_MEMORY, Job, whole_number
from trainstack.workloads.scope import Scope
from trainstack.workloads.templates import Holder, MadeName, PodRole, job_of

CLUSTER_PATHS: dict[str, FieldPath] = {
    "RayCluster": ("spec",),
    "RayJob": ("spec", "rayClusterSpec"),
    "RayCronJob": ("spec", "jobTemplate", "rayClusterSpec"),
    "RayService": ("spec", "rayClusterConfig"),
}
_VOLUME_OF_OPTION = {
    "enableInTreeAutoscaling": "ray-logs",
    "historyServerOptions": "ray-logs",
    "authOptions": "ray-token",
    "tlsOptions": "ray-tls",
    "gcsFaultToleranceOptions": "gcs-storage",
}
"""A cluster that has the option may get the volume."""


def read(manifest: Manifest, scope: Scope) -> Job | None:
    path = CLUSTER_PATHS[manifest.kind]
    cluster = as_map(dig(manifest.data, *path))
    roles, labels = [], []
    if "headGroupSpec" in cluster:
        roles.append(_role("head", (*path, "headGroupSpec"), 1, as_map(cluster["headGroupSpec"]), cluster))
    for index, group in enumerate(map(as_map, as_list(cluster.get("workerGroupSpecs")))):
        group_path, name = (*path, "workerGroupSpecs", index), str(group.get("groupName", ""))
        replicas = max(whole_number(group.get(key), 0) for key in ("replicas", "minReplicas"))
        count = replicas * whole_number(group.get("numOfHosts"), 1)
        roles.append(_role(name, group_path, count, group, cluster))
        where = (*group_path, "groupName")
        labels.append(MadeName("a label of the group's pods", name, names.label_value, where))
    submitter = (*path[:-1], "submitterPodTemplate")
    if dig(manifest.data, *submitter):
        roles.append(PodRole("submitter", submitter, holder=Holder.JOB))
    return job_of(manifest, scope, roles, labels, (*path, "workerGroupSpecs"))


def _role(name: str, path: FieldPath, count: int, group: Object, cluster: Object) -> PodRole:
    volumes = {volume for option, volume in _VOLUME_OF_OPTION.items() if cluster.get(option)}
    own_mounts = maps_in(dig(group, "template", "spec", "containers", 0, "volumeMounts"))
    has_own = any(mount.get("mountPath") == SHARED_MEMORY for mount in own_mounts)
    gets_shared_memory = not has_own and "plasma-directory" not in as_map(group.get("rayStartParams"))
    return PodRole(
        name,
        (*path, "template"),
        count,
        volumes=frozenset({*volumes, "shared-mem"} if gets_shared_memory else volumes),
        mounts=frozenset({SHARED_MEMORY} if gets_shared_memory else ()),
        gives_way=True,
    )
