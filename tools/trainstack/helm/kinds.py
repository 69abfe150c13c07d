"""What Helm's lifecycle needs to know about kinds."""

from collections.abc import Iterable

from trainstack.documents import dig, spelling
from trainstack.helm.manifest import Manifest, maps_in

GroupKind = tuple[str, str]

CRD = "CustomResourceDefinition"
RUN_TO_COMPLETION = frozenset((("batch", "Job"), ("", "Pod")))
"""The only hooks that Helm waits for. Any other has succeeded once it is created."""
WORKLOADS = RUN_TO_COMPLETION | {
    ("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
}

_INSTALL_ORDER = """
    PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy PodDisruptionBudget
    ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim
    CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod
    ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob
"""
_CLUSTER_SCOPED = """
    APIService CSIDriver CustomResourceDefinition DeviceClass FlowSchema IngressClass Namespace Node
    MutatingWebhookConfiguration PersistentVolume PodSecurityPolicy PriorityClass PriorityLevelConfiguration
    RuntimeClass StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
    ValidatingWebhookConfiguration VolumeAttributesClass ClusterRole ClusterRoleBinding ClusterTrainingRuntime
"""
_BUILT_IN_GROUPS = """
    admissionregistration apiextensions apiregistration authentication authorization certificates
    coordination discovery events flowcontrol.apiserver internal.apiserver networking node
    rbac.authorization resource scheduling storage storagemigration
"""
_RANKS = {kind: rank for rank, kind in enumerate(_INSTALL_ORDER.split())}
_BUILT_IN = {"", "apps", "autoscaling", "batch", "extensions", "policy"} | {
    f"{group}.k8s.io" for group in _BUILT_IN_GROUPS.split()
}


def install_rank(kind: str) -> tuple[int, str]:
    """The key by which Helm orders kinds."""
    return _RANKS.get(kind, len(_RANKS)), kind


def group_kind(manifest: Manifest) -> GroupKind:
    return manifest.group, manifest.kind


def is_custom(manifest: Manifest) -> bool:
    """Whether the object's kind needs a CRD."""
    return manifest.group not in _BUILT_IN


def defined_kind(crd: Manifest) -> GroupKind:
    """The kind that a CRD defines."""
    return spelling(dig(crd.data, "spec", "group")), spelling(dig(crd.data, "spec", "names", "kind"))


def cluster_scoped(manifests: Iterable[Manifest]) -> frozenset[str]:
    """The kinds that have no namespace: the well-known ones, and those that these objects define."""
    crds = [each for each in manifests if each.kind == CRD and dig(each.data, "spec", "scope") == "Cluster"]
    return frozenset((*_CLUSTER_SCOPED.split(), *(defined_kind(crd)[1] for crd in crds)))


def identity(manifest: Manifest, cluster_kinds: frozenset[str]) -> tuple[str, str, str, str]:
    """What makes two manifests one object: group, kind, namespace and name."""
    kind = manifest.kind
    return manifest.group, kind, "" if kind in cluster_kinds else manifest.namespace, manifest.name


def api_versions(installed: Iterable[Manifest]) -> tuple[str, ...]:
    """What `.Capabilities.APIVersions` gains from the CRDs of earlier releases."""
    names: list[str] = []
    for crd in (each for each in installed if each.kind == CRD and not each.masked):
        group, kind = defined_kind(crd)
        for version in maps_in(dig(crd.data, "spec", "versions")):
            names += (f"{group}/{version.get('name')}", f"{group}/{version.get('name')}/{kind}")
    return tuple(names)
