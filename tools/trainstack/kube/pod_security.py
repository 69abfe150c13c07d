"""The Pod Security Standards: the strictest level that admits some pods, and why no stricter does."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from trainstack.documents import dig
from trainstack.kube.manifest import as_list, as_map, maps_in

POD_SECURITY_LABEL = "pod-security.kubernetes.io/"
"""How a namespace's labels start. They end in `enforce`, `audit` or `warn`."""
LEVELS = ("privileged", "baseline", "restricted")
"""From the loosest to the strictest."""
BASELINE_CAPABILITIES = frozenset(
    (
        *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
        *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
    )
)

_HOST_NAMESPACES = ("hostNetwork", "hostPID", "hostIPC")
_RESTRICTED_VOLUMES = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral"),
    *("persistentVolumeClaim", "projected", "secret"),
}
_SAFE_SYSCTLS = {
    *("kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports"),
    *("net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range", "net.ipv4.tcp_syncookies"),
    *("net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes"),
    "net.ipv4.tcp_keepalive_time",
}
_SAFE_SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")

PodSpec = Mapping[str, Any]


@dataclass(frozen=True)
class SecurityNeeds:
    """The strictest level that admits some pods, and what they use beyond `baseline`."""

    level: str
    capabilities: list[str]
    host_paths: list[str]
    fields: list[str]
    """Such as `hostIPC` or `privileged`."""

    @property
    def beyond_baseline(self) -> list[str]:
        return [*self.capabilities, *(["hostPath"] if self.host_paths else []), *self.fields]


def needs_of(pods: Iterable[PodSpec]) -> SecurityNeeds:
    """>>> needs_of([{"containers": [{"securityContext": {"capabilities": {"add": ["IPC_LOCK"]}}}]}])
    Needs(level='privileged', capabilities=['IPC_LOCK'], host_paths=[], fields=[])
    """
    pods = list(pods)
    added = {name for pod in pods for each in _containers(pod) for name in _capabilities(each, "add")}
    paths = {dig(each, "hostPath", "path") for pod in pods for each in maps_in(pod.get("volumes"))} - {None}
    fields = {name for pod in pods for name in _fields_beyond_baseline(pod)}
    needs = SecurityNeeds("baseline", sorted(added - BASELINE_CAPABILITIES), sorted(paths), sorted(fields))
    if needs.beyond_baseline:
        return replace(needs, level="privileged")
    return replace(needs, level="restricted") if pods and all(map(_is_restricted, pods)) else needs


def _containers(pod: PodSpec) -> list[dict[str, Any]]:
    return [*maps_in(pod.get("initContainers")), *maps_in(pod.get("containers"))]


def _capabilities(container: Mapping[str, Any], side: str) -> list[str]:
    return [str(each) for each in as_list(dig(container, "securityContext", "capabilities", side))]


def _fields_beyond_baseline(pod: PodSpec) -> Iterator[str]:
    yield from (name for name in _HOST_NAMESPACES if pod.get(name))
    if any(port.get("hostPort") for each in _containers(pod) for port in maps_in(each.get("ports"))):
        yield "hostPort"
    for context in (as_map(each.get("securityContext")) for each in (pod, *_containers(pod))):
        linux = as_map(context.get("seLinuxOptions"))
        unsafe = {
            "privileged": context.get("privileged"),
            "procMount": context.get("procMount") == "Unmasked",
            "seccompProfile": dig(context, "seccompProfile", "type") == "Unconfined",
            "appArmorProfile": dig(context, "appArmorProfile", "type") == "Unconfined",
            "seLinuxOptions": linux.keys() & {"user", "role"}
            or linux.get("type", "") not in _SAFE_SELINUX_TYPES,
            "sysctls": {each.get("name") for each in maps_in(context.get("sysctls"))} - _SAFE_SYSCTLS,
        }
        yield from (name for name, used in unsafe.items() if used)


def _is_restricted(pod: PodSpec) -> bool:
    for container in _containers(pod):
        context = as_map(pod.get("securityContext")) | as_map(container.get("securityContext"))
        if not (
            context.get("runAsNonRoot")
            and context.get("runAsUser") != 0
            and context.get("allowPrivilegeEscalation") is False
            and dig(context, "seccompProfile", "type")
            and "ALL" in _capabilities(container, "drop")
            and set(_capabilities(container, "add")) <= {"NET_BIND_SERVICE"}
        ):
            return False
    return all(each.keys() <= _RESTRICTED_VOLUMES for each in maps_in(pod.get("volumes")))
