"""PyTorchJob and MPIJob, of Training Operator v1 (1.9) and of the MPI Operator (`v2beta1`, 0.8)."""

from collections.abc import Iterator
from dataclasses import replace

from trainstack.documents import FieldPath, dig, format_path
from trainstack.kube import hints, names
from trainstack.kube.manifest import Manifest, as_map
from trainstack.kube.violations import Violation, shown
from trainstack.workloads.kubeflow_fields import Layout, is_newer_pod_field, layout_of
from trainstack.workloads.model import INVALID_POD, Job, whole_number
from trainstack.workloads.scope import Scope
from trainstack.workloads.templates import Holder, MadeName, PodRole, job_of

GROUP = "kubeflow.org"
PYTORCH_JOB, MPI_JOB = "PyTorchJob", "MPIJob"
MASTER, WORKER, LAUNCHER = "Master", "Worker", "Launcher"
ROLES_PATH: dict[str, FieldPath] = {
    PYTORCH_JOB: ("spec", "pytorchReplicaSpecs"),
    MPI_JOB: ("spec", "mpiReplicaSpecs"),
}
PYTORCH_PORT = "pytorchjob-port"
"""The operator gives the container `pytorch` a port of this name, if it has none."""
HOSTFILE_FOLDER = "/etc/mpi"
ROOT_SSH_FOLDER = "/root/.ssh"
_CONFIG_VOLUME = "mpi-job-config"


def uses_ssh(manifest: Manifest) -> bool:
    """Whether an MPIJob is the MPI Operator's. Training Operator's reaches its workers by `kubectl exec`."""
    return manifest.api_version.startswith(f"{GROUP}/v2")


def restart_policy(manifest: Manifest, role: str) -> str:
    """That of a role, with its default. It replaces the template's."""
    written = dig(manifest.data, *ROLES_PATH[manifest.kind], role, "restartPolicy")
    if isinstance(written, str) and written:
        return written
    restarts = manifest.kind == PYTORCH_JOB or (role == LAUNCHER and uses_ssh(manifest))
    return "OnFailure" if restarts else "Never"


def default_replicas(manifest: Manifest, role: str) -> int:
    return 0 if manifest.kind == MPI_JOB and role == WORKER else 1


def read_pytorch_job(manifest: Manifest, scope: Scope) -> Job | None:
    roles = _roles(manifest)
    services = [
        MadeName("the name of a pod's Service", _last_pod(manifest, role), names.rfc1035_label)
        for role in roles[-1:]
    ]
    return _job(manifest, scope, roles, services)


def read_mpi_job(manifest: Manifest, scope: Scope) -> Job | None:
    if not uses_ssh(manifest):
        label = MadeName("a label of its pods", manifest.name, names.label_value)
        return _job(manifest, scope, list(map(_with_kubectl, _roles(manifest))), [label])
    roles = [_with_ssh(manifest, role) for role in _roles(manifest)]
    hosts = [
        f"{manifest.name}-launcher",
        *(_last_pod(manifest, role) for role in roles if role.name == WORKER),
    ]
    return _job(manifest, scope, roles, [MadeName("a host name", max(hosts, key=len), names.rfc1035_label)])


def _job(manifest: Manifest, scope: Scope, roles: list[PodRole], made: list[MadeName]) -> Job | None:
    size = (*ROLES_PATH[manifest.kind], WORKER, "replicas")
    job, layout = job_of(manifest, scope, roles, made, size), layout_of(manifest)
    if not (job and layout):
        return job
    # A CRD among the inputs knows better than we do which fields there are.
    strays = () if scope.verdict(manifest).has_schema else layout.strays(manifest)
    judged = {path: layout.fault(path) for path in strays}
    in_pods = layout.explained(each for each in job.faults if not is_newer_pod_field(each))
    faults = (*filter(None, judged.values()), *_misspelt_roles(manifest, layout), *in_pods)
    unknown = ", ".join(format_path(path) for path, fault in judged.items() if not fault)
    return replace(
        job,
        faults=tuple(each.about(manifest) for each in faults),
        unchecked=f"{job.unchecked}, such as {unknown}" if unknown else job.unchecked,
    )


def _misspelt_roles(manifest: Manifest, layout: Layout) -> Iterator[Violation]:
    """The operators correct the case of a role's name themselves."""
    path = ROLES_PATH[manifest.kind]
    for name in as_map(dig(manifest.data, *path)):
        if name.capitalize() not in layout.roles and (remedy := hints.for_word(name, layout.roles)):
            message = f"The operator has no role {shown(name)}, and makes no pods of it. {remedy}"
            yield Violation(INVALID_POD, (*path, name), message)


def _roles(manifest: Manifest) -> list[PodRole]:
    """The one with the most pods comes last."""
    roles, layout = [], layout_of(manifest)
    for name, given in as_map(dig(manifest.data, *ROLES_PATH[manifest.kind])).items():
        if layout and layout.is_no_role(name):
            continue
        path, policy = (*ROLES_PATH[manifest.kind], name), restart_policy(manifest, name)
        role = PodRole(
            name,
            (*path, "template"),
            whole_number(dig(given, "replicas"), default_replicas(manifest, name)),
            sets={"restartPolicy": "Never" if policy == "ExitCode" else policy},
            set_from={"restartPolicy": (*path, "restartPolicy")},
        )
        roles.append(role)
    return sorted(roles, key=lambda role: role.count)


def _last_pod(manifest: Manifest, role: PodRole) -> str:
    return f"{manifest.name}-{role.name.lower()}-{max(role.count, 1) - 1}"


def _with_kubectl(role: PodRole) -> PodRole:
    added = {_CONFIG_VOLUME: HOSTFILE_FOLDER}
    if role.name == LAUNCHER:
        added["mpi-job-kubectl"] = "/opt/kube"
    return replace(role, volumes=frozenset(added), mounts=frozenset(added.values()))


def _with_ssh(manifest: Manifest, role: PodRole) -> PodRole:
    added = {"ssh-auth": str(dig(manifest.data, "spec", "sshAuthMountPath") or ROOT_SSH_FOLDER)}
    if role.name == LAUNCHER:
        added[_CONFIG_VOLUME] = HOSTFILE_FOLDER
    sets = {**role.sets, "hostname": None, "subdomain": None}
    if dig(manifest.data, *role.path, "spec", "hostNetwork") is True:
        sets["dnsPolicy"] = "ClusterFirstWithHostNet"
    holder = Holder.JOB if role.name == LAUNCHER else Holder.POD
    return replace(role, holder=holder, sets=sets, volumes=frozenset(added), mounts=frozenset(added.values()))
