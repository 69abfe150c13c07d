"""MPI: a hostfile for the launcher, and an SSH key with which it reaches the nodes."""

from collections.abc import Iterator
from functools import partial

from trainstack.kube.violations import Violation
from trainstack.trainer.constants import LAUNCHER, NODE, NODES_PATH, PROCESSES_PATH, REF_PATH
from trainstack.trainer.join import Attachment, Joined, Launch, PodSet, RenderError
from trainstack.trainer.mpirun import HOSTFILE, Hosts
from trainstack.trainer.pods import env, mount, set_env
from trainstack.trainer.rendezvous import refuse_together
from trainstack.trainer.resources import counted_resources, gpu_count
from trainstack.trainer.versions import Behaviour, TrainerVersion

_CONFIG_MAP_BYTES = 2**20
_NEEDS_A_NUMBER = "MPI needs a number here, without quotes."
_HOSTFILE = {"items": [{"key": "hostfile", "path": "hostfile", "mode": 0o444}]}
_HOSTFILE_MOUNT = {"name": "mpi-hostfile", "mountPath": "/etc/mpi"}
_KEY_FILES = (
    ("ssh-privatekey", "id_rsa", 0o640),
    ("ssh-publickey", "id_rsa.pub", 0o644),
    ("ssh-publickey", "authorized_keys", 0o644),
)
_KEYS = {"items": [{"key": key, "path": path} for key, path, _ in _KEY_FILES]}
_KEYS_WITH_MODES = {
    "defaultMode": 0o400,
    "items": [{"key": key, "path": path, "mode": mode} for key, path, mode in _KEY_FILES],
}


def apply(joined: Joined) -> Launch:
    """Connect the `node` job with the `launcher` job."""
    settings, launcher, slots = joined.runtime.settings, joined.named(LAUNCHER), _slots(joined)
    secret, config_map = f"{joined.job.name}-mpi-ssh-auth", f"{joined.job.name}-mpi-hostfile"
    keys = _KEYS_WITH_MODES if joined.version.has(Behaviour.MPI_SETS_KEY_MODES) else _KEYS
    where = {"name": "mpi-ssh-auth", "mountPath": settings["sshAuthMountPath"]}
    for pod_set in filter(None, (launcher, joined.named(NODE))):
        mount(pod_set.pod, pod_set.container(), where, {"secret": {"secretName": secret, **keys}})
    if launcher:
        container = launcher.container()
        mount(launcher.pod, container, _HOSTFILE_MOUNT, {"configMap": {"name": config_map, **_HOSTFILE}})
        if container and not settings["mpiImplementation"]:
            cause = f"The runtime '{joined.runtime.name}' has an empty mpiImplementation"
            remedy = "Set it to OpenMPI, or leave it out."
            raise RenderError(REF_PATH, f"{cause}, so Trainer makes no JobSet. {remedy}")
        if container:
            set_env(container, *(env(*pair) for pair in launcher_env(joined.version, slots).items()))
    joined.apply_job_env()

    count = sum(_listed(joined, pod_set) for pod_set in hosts(joined))
    if count * len(f"{joined.job.name}-node-0-0.{joined.subdomain} slots={slots}\n") > _CONFIG_MAP_BYTES:
        cause = f"A hostfile of {count} nodes doesn't fit in a ConfigMap"
        raise RenderError(NODES_PATH, f"{cause}. Use fewer nodes or a shorter name.")
    joined.attachments.append(Attachment("ConfigMap", config_map, partial(_hostfile, joined, slots)))
    fields = {"type": "kubernetes.io/ssh-auth", "immutable": True}
    joined.attachments.append(Attachment("Secret", secret, _ssh_keys, fields))
    return Launch(slots, nodes=count)


def refusals(joined: Joined) -> Iterator[Violation]:
    if isinstance(joined.job.trainer.get("numProcPerNode"), str):
        yield Violation("admission/process-count", PROCESSES_PATH, _NEEDS_A_NUMBER)
    if joined.job.trainer.get("numNodes", 1) > 1 and joined.runtime.settings.get("runLauncherAsNode"):
        for name in (LAUNCHER, NODE):
            if not joined.named(name):
                message = f"Several nodes need a job '{name}' in the runtime. Add it, or set numNodes: 1."
                yield Violation("admission/mpi-nodes", NODES_PATH, message)
    if joined.version.has(Behaviour.RESERVES_MPI_VARIABLES):
        yield from refuse_together(joined.job, launcher_env(joined.version))


def hosts(joined: Joined) -> list[PodSet]:
    """The replicated jobs whose pods run ranks."""
    names = (LAUNCHER, NODE) if joined.runtime.settings.get("runLauncherAsNode") else (NODE,)
    return [pod_set for pod_set in joined.pod_sets if pod_set.name in names]


def hostfile_of(joined: Joined) -> Hosts:
    """What mpirun finds in the hostfile of a completed join."""
    is_open_mpi = joined.runtime.settings["mpiImplementation"] == "OpenMPI"
    return Hosts(joined.launch.nodes or 0, max(joined.launch.processes, 0), "numProcPerNode", is_open_mpi)


def launcher_env(version: TrainerVersion, slots: int = 1) -> dict[str, object]:
    """What the launcher's `mpirun` is told. Open MPI 5 reads the `PRTE_` names."""
    hostfile, ssh_options = HOSTFILE, "-o ConnectionAttempts=10"
    variables: dict[str, object] = {
        "OMPI_MCA_orte_default_hostfile": hostfile,
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_set_default_slots": slots,
        "OMPI_MCA_plm_rsh_args": ssh_options,
    }
    if version.has(Behaviour.MPI_SETS_PRTE_VARIABLES):
        variables["PRTE_MCA_prte_default_hostfile"] = hostfile
        variables["PRTE_MCA_prte_keep_fqdn_hostnames"] = "false"
        variables["PRTE_MCA_prte_set_default_slots"] = slots
        variables["PRTE_MCA_plm_ssh_args"] = ssh_options
    return variables


def _slots(joined: Joined) -> int:
    """The job's value, else the GPU count if the runtime leaves 1, else the runtime's value."""
    slots: int = joined.runtime.settings["numProcPerNode"]
    if slots == 1:
        slots = max(gpu_count(counted_resources(joined)), 1)
    asked: int | str = joined.job.trainer.get("numProcPerNode", slots)
    if isinstance(asked, str):
        raise RenderError(PROCESSES_PATH, _NEEDS_A_NUMBER)
    return asked


def _listed(joined: Joined, pod_set: PodSet) -> int:
    """How many of its pods the hostfile lists."""
    replicas = max(pod_set.replicas, 0) if joined.version.has(Behaviour.MPI_LISTS_REPLICAS) else 1
    return replicas * max(pod_set.count, 0)


def _hostfile(joined: Joined, slots: int) -> dict[str, str]:
    listed = hosts(joined) if joined.runtime.settings["mpiImplementation"] else ()
    names = (joined.host(x, at % x.count, at // x.count) for x in listed for at in range(_listed(joined, x)))
    return {"hostfile": "".join(f"{name} slots={slots}\n" for name in names)}


def _ssh_keys() -> dict[str, str]:
    """A new ECDSA P-521 pair, in the formats that Trainer writes."""
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP521R1())
    private = key.private_bytes(form.Encoding.PEM, form.PrivateFormat.TraditionalOpenSSL, form.NoEncryption())
    public = key.public_key().public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH)
    return {"ssh-privatekey": private.decode(), "ssh-publickey": public.decode() + "\n"}
