"""MPI: a hostfile for the launcher, and an SSH key with which it reaches the nodes."""

from collections.abc import Iterator
from functools import lru_cache, partial

from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.trainer.constants import LAUNCHER, NODE, NODES_PATH, PROCESSES_PATH, REF_PATH
from trainstack.trainer.join import Joined, Launch, PodSet, RenderError
from trainstack.trainer.pods import env, set_env, set_mounts, set_volumes
from trainstack.trainer.rendezvous import refuse_together
from trainstack.trainer.resources import counted_resources, gpu_count
from trainstack.trainer.versions import Behaviour, TrainerVersion

_CONFIG_MAP_BYTES = 2**20
_NEEDS_A_NUMBER = "MPI needs a number here, without quotes."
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
    launcher, node = joined.named(LAUNCHER), joined.named(NODE)
    slots = _slots(joined)
    secret, config_map = f"{joined.job.name}-mpi-ssh-auth", f"{joined.job.name}-mpi-hostfile"
    keys = _ssh_volume(secret, joined.version)
    for pod_set in filter(None, (launcher, node)):
        _mount(pod_set, keys, joined.runtime.settings["sshAuthMountPath"])
    if launcher:
        _equip_launcher(joined, launcher, config_map, slots)
    joined.apply_job_env()

    sizes = [(pod_set, *_size(joined, pod_set)) for pod_set in hosts(joined)]
    count = sum(replicas * pods for _, replicas, pods in sizes)
    if count * len(f"{joined.job.name}-node-0-0.{joined.subdomain} slots={slots}\n") > _CONFIG_MAP_BYTES:
        message = (
            f"A hostfile of {count} nodes doesn't fit in a ConfigMap. Use fewer nodes or a shorter name."
        )
        raise RenderError(NODES_PATH, message)
    joined.add_config_map(config_map, partial(_hostfile, joined, slots))
    joined.add_secret(secret, _ssh_keys, type="kubernetes.io/ssh-auth", immutable=True)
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


def launcher_env(version: TrainerVersion, slots: int = 1) -> dict[str, object]:
    """What the launcher's `mpirun` is told. Open MPI 5 reads the `PRTE_` names."""
    hostfile, ssh_options = "/etc/mpi/hostfile", "-o ConnectionAttempts=10"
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


def _equip_launcher(joined: Joined, launcher: PodSet, config_map: str, slots: int) -> None:
    items = [{"key": "hostfile", "path": "hostfile", "mode": 0o444}]
    _mount(launcher, {"name": "mpi-hostfile", "configMap": {"name": config_map, "items": items}}, "/etc/mpi")
    if container := launcher.container():
        if not joined.runtime.settings["mpiImplementation"]:
            raise RenderError(
                REF_PATH,
                f"The runtime '{joined.runtime.name}' has an empty mpiImplementation, "
                "so Trainer makes no JobSet. Set it to OpenMPI, or leave it out.",
            )
        set_env(container, *_launcher_variables(joined.version, slots))


@lru_cache(maxsize=64)
def _launcher_variables(version: TrainerVersion, slots: int) -> list[Object]:
    return [env(*pair) for pair in launcher_env(version, slots).items()]


def _mount(pod_set: PodSet, volume: Object, path: str) -> None:
    set_volumes(pod_set.pod, volume)
    if container := pod_set.container():
        set_mounts(container, {"name": volume["name"], "mountPath": path})


def _ssh_volume(secret: str, version: TrainerVersion) -> Object:
    layout = _KEYS_WITH_MODES if version.has(Behaviour.MPI_SETS_KEY_MODES) else _KEYS
    return {"name": "mpi-ssh-auth", "secret": {"secretName": secret, **layout}}


def _size(joined: Joined, pod_set: PodSet) -> tuple[int, int]:
    """The replicas that the hostfile lists, and the pods of each."""
    replicas = max(pod_set.replicas, 0) if joined.version.has(Behaviour.MPI_LISTS_REPLICAS) else 1
    return replicas, max(pod_set.count, 0)


def _hostfile(joined: Joined, slots: int) -> dict[str, str]:
    lines = []
    for pod_set in hosts(joined) if joined.runtime.settings["mpiImplementation"] else ():
        replicas, pods = _size(joined, pod_set)
        for index in range(replicas * pods):
            lines.append(f"{joined.host(pod_set, index % pods, index // pods)} slots={slots}\n")
    return {"hostfile": "".join(lines)}


def _ssh_keys() -> dict[str, str]:
    """A new ECDSA P-521 pair, in the formats that Trainer writes."""
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import (
        Encoding,
        NoEncryption,
        PrivateFormat,
        PublicFormat,
    )

    key = ec.generate_private_key(ec.SECP521R1())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return {"ssh-privatekey": private.decode(), "ssh-publickey": public.decode() + "\n"}
