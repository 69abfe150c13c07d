"""An MPIJob. Its launcher and its workers stay as they are, under Trainer's hostfile and keys.

Trainer mounts the private key as root's, with the mode 0640. ssh refuses that if it runs as root, and
can't read it otherwise. So the pods get what they need to use it.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import PurePosixPath

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.trainer import constants
from trainstack.trainer.constants import NODE
from trainstack.trainer.model import Runtime
from trainstack.trainer.pods import command_line, env, find
from trainstack.trainer.policies.mpi import launcher_env
from trainstack.trainer.versions import Behaviour
from trainstack.workloads import kubeflow
from trainstack.workloads.convert import fitting
from trainstack.workloads.convert.addresses import Addresses
from trainstack.workloads.convert.fitting import BACKOFF_PATH, Plan, Shortfall
from trainstack.workloads.convert.roles import ReplicaRole, read_roles, set_variables
from trainstack.workloads.convert.source import OldJob, pod_of
from trainstack.workloads.kubeflow import HOSTFILE_FOLDER, LAUNCHER, ROOT_SSH_FOLDER, WORKER

_GONE_FILES = ("/etc/mpi/discover_hosts.sh", "/etc/mpi/kubexec.sh", "/opt/kube/kubectl")
_OF_NODES = ("image", "env", "resourcesPerNode")
"""The fields of `spec.trainer` that reach the launcher and the nodes alike."""
_JOB_BACKOFF = 6
"""Kubernetes' default, which the MPI Operator left to its launcher's Job."""
_TRAINERS_VOLUME, _TRAINERS_FOLDER = "mpi-ssh-auth", "/etc/mpi-ssh"
_VOLUME = "root-ssh"
_ADDED_VOLUMES = (_VOLUME, _TRAINERS_VOLUME, "mpi-hostfile")
# These hold no `$`, so that a converted file can go through envsubst.
_COPY = f"cp -L {_TRAINERS_FOLDER}/* /keys && chmod 600 /keys/*"
_TRUST = "echo StrictHostKeyChecking no > /keys/config"
_SSHD = (
    f"env > {ROOT_SSH_FOLDER}/environment && mkdir -p /run/sshd && ssh-keygen -A && "
    "exec /usr/sbin/sshd -De -o StrictModes=no -o PermitUserEnvironment=yes"
)


@dataclass(frozen=True)
class _MpiShape:
    launcher: ReplicaRole
    worker: ReplicaRole | None
    launcher_is_node: bool
    ssh_folder: str
    trainer: Object
    """The counts of `spec.trainer`."""


def convert(source: OldJob) -> tuple[Plan, list[ReplicaRole]]:
    shape = _shape(source)
    roles = deepcopy([each for each in (shape.launcher, shape.worker) if each])
    found = _on_shared_runtime(source, deepcopy(shape))
    return found if isinstance(found, Plan) else _on_own_runtime(source, shape, found), roles


def _shape(source: OldJob) -> _MpiShape:
    uses_ssh = kubeflow.uses_ssh(source.manifest)
    if (kind := source.text("spec", "mpiImplementation")) not in (None, "OpenMPI"):
        cause = f"Trainer writes a hostfile for Open MPI alone, which {kind} can't read"
        raise source.refusal(("spec", "mpiImplementation"), cause, "Build the image with Open MPI.")
    main_container = None if uses_ssh else source.text("spec", "mainContainer")
    roles = read_roles(source, {LAUNCHER: None, WORKER: main_container})
    launcher, worker = roles.get(LAUNCHER), roles.get(WORKER)
    if launcher is None or launcher.replicas != 1:
        raise source.refusal((*kubeflow.ROLES_PATH[kubeflow.MPI_JOB], LAUNCHER), "a job has one launcher")
    for file in _GONE_FILES:
        if file in " ".join(command_line(launcher.main)):
            cause = f"the command uses {file}, which Trainer lacks"
            remedy = "The job's nodes are fixed, and are listed in /etc/mpi/hostfile."
            raise source.refusal(launcher.main_path(), cause, remedy)
    folder = (source.text("spec", "sshAuthMountPath") if uses_ssh else None) or ROOT_SSH_FOLDER
    addresses = Addresses(source, lambda name, index: _host(source.manifest.name, roles.get(name), index))
    addresses.doubt_other_objects()
    for role in roles.values():
        _require_room(source, role, folder)
        addresses.follow(role)
        role.define_namespace()
        role.drop_refused_variables(source)
    source.text("spec", "launcherCreationPolicy")  # The launcher always waits for the nodes.
    has_gpus = any("gpu" in name for name in dig(launcher.main, "resources", "limits", default=()))
    is_node = source.flag("spec", "runLauncherAsWorker") if uses_ssh else has_gpus
    nodes = worker.replicas if worker else 1
    if worker and is_node:
        nodes = 1 + source.number(nodes, (*worker.path, "replicas"), "numNodes is one more, for the launcher")
    trainer = {"numNodes": nodes, "numProcPerNode": source.count("spec", "slotsPerWorker") or 1}
    return _MpiShape(launcher, worker, is_node, folder, trainer)


def _host(job: str, role: ReplicaRole | None, index: int) -> str | None:
    if role is None or not role.has_pod(index):
        return None
    return f"{job}-{constants.LAUNCHER if role.name == LAUNCHER else NODE}-0-{index}.{job}"


def _on_shared_runtime(source: OldJob, shape: _MpiShape) -> Plan | tuple[Shortfall, ...]:
    """The bundle's runtime starts its own sshd on the nodes, and its launcher is one of them."""
    launcher, worker, fields = shape.launcher, shape.worker, ("image", "command", "args", "env", "resources")
    trainer = fitting.take_trainer_fields(launcher.main, *fields)
    of_worker = fitting.take_trainer_fields(worker.main, *fields) if worker else {}
    sshd = command_line(of_worker)

    def own_gaps(runtime: Runtime) -> Iterator[str]:
        node = find(pod_of(runtime)["containers"], NODE) or {}
        settings, gets_image = runtime.settings, source.version.has(Behaviour.MPI_NODES_GET_IMAGE)
        reserved = {each["name"] for each in trainer.get("env", ())} & launcher_env(source.version).keys()
        fits = {
            "a launcher that runs no rank": shape.launcher_is_node == bool(settings.get("runLauncherAsNode")),
            "the nodes' image": gets_image or trainer.get("image") == node.get("image"),
            "sshAuthMountPath": shape.ssh_folder == settings.get("sshAuthMountPath"),
            "the nodes' command": bool(sshd) and command_line(node)[-len(sshd) :] == sshd,
            "Trainer's own variables": not reserved,
            "nodes that differ from the launcher": all(trainer.get(x) == of_worker.get(x) for x in _OF_NODES),
        }
        return (what for what, is_met in fits.items() if not is_met)

    roles = {constants.LAUNCHER: launcher, **({NODE: worker} if worker else {})}
    job = fitting.Candidate("mpi", {**shape.trainer, **trainer}, roles, own_gaps)
    return fitting.on_shared_runtime(source, job)


def _on_own_runtime(source: OldJob, shape: _MpiShape, gaps: tuple[Shortfall, ...]) -> Plan:
    launcher, worker, uses_ssh = shape.launcher, shape.worker, kubeflow.uses_ssh(source.manifest)
    if worker and not uses_ssh:
        _replace_kubectl(source, launcher, worker)
    elif worker and not command_line(worker.main):
        worker.main["command"] = ["/usr/sbin/sshd", "-De"]
    for role in filter(None, (launcher, worker)):
        role.keep_ports_apart(source, gets_trainers=False)
        _give_keys(role, shape.ssh_folder, trusts_any_host=not uses_ssh)
        if uses_ssh:
            set_variables(role.main, [env("K_MPI_JOB_ROLE", role.name.lower())])
        if role.pod.get("hostNetwork"):
            role.pod["dnsPolicy"] = "ClusterFirstWithHostNet"
    if not shape.launcher_is_node:  # Else a CUDA image would see every GPU of the node.
        hidden = [env("NVIDIA_VISIBLE_DEVICES", ""), env("NVIDIA_DRIVER_CAPABILITIES", "")]
        set_variables(launcher.main, hidden)
    trainer = {**shape.trainer, **fitting.take_trainer_fields(launcher.main, "command", "args")}
    backoff = source.count(*BACKOFF_PATH)
    if uses_ssh and backoff is None:
        backoff = _JOB_BACKOFF
    elif not uses_ssh and launcher.restart_policy == "Never":
        backoff = None
    trains = shape.launcher_is_node or not worker
    first = fitting.replicated_job(
        source, constants.LAUNCHER, launcher, backoff=backoff, is_trainer=True, trains=trains
    )
    jobs = [first]
    if worker:
        waits = {"name": constants.LAUNCHER, "dependsOn": [{"name": NODE, "status": "Ready"}]}
        jobs = [fitting.replicated_job(source, NODE, worker, backoff=None), waits | first]
    policy = {
        "mpiImplementation": "OpenMPI",
        "runLauncherAsNode": shape.launcher_is_node,
        "sshAuthMountPath": _mount_path(shape.ssh_folder),
    }
    success = {"operator": "All", "targetReplicatedJobs": [constants.LAUNCHER]}
    template = fitting.with_jobs(jobs, successPolicy=success)
    return Plan(trainer, {"mlPolicy": {"numNodes": 1, "mpi": policy}, **template}, gaps=gaps)


def _mount_path(folder: str) -> str:
    """Where Trainer is to mount the keys, for a job that looks for them in `folder`."""
    return _TRAINERS_FOLDER if folder == ROOT_SSH_FOLDER else folder


def _require_room(source: OldJob, role: ReplicaRole, folder: str) -> None:
    """Trainer puts its mounts and volumes in place of any that the pod has at that path or of that name."""
    paths = [folder, _mount_path(folder), *([HOSTFILE_FOLDER] if role.name == LAUNCHER else [])]
    for at, mount in enumerate(role.main.get("volumeMounts", ())):
        if PurePosixPath(mount["mountPath"]) in map(PurePosixPath, paths):
            cause = f"the job's ssh keys and its hostfile need the folder {mount['mountPath']}"
            remedy = "Mount the volume elsewhere, or remove this mount if it only brings those."
            raise source.refusal(role.main_path("volumeMounts", at), cause, remedy)
    for at, volume in enumerate(role.pod.get("volumes", ())):
        if volume["name"] in _ADDED_VOLUMES:
            cause = f"the pod gets another volume called {volume['name']}"
            raise source.refusal((*role.path, "template", "spec", "volumes", at), cause, "Rename this one.")


def _give_keys(role: ReplicaRole, folder: str, *, trusts_any_host: bool) -> None:
    """Root gets a copy with the right mode. Another user joins the key's group."""
    if folder != ROOT_SSH_FOLDER:
        context = role.pod.setdefault("securityContext", {})
        if "fsGroup" not in context:  # Adding one would change the files of every volume.
            context["supplementalGroups"] = list(dict.fromkeys([*context.get("supplementalGroups", ()), 0]))
        return
    inherited = ("image", "imagePullPolicy", "securityContext")
    copier: Object = {
        "name": "copy-ssh-keys",
        **{key: role.main[key] for key in inherited if key in role.main},
        "command": ["sh", "-c", f"{_TRUST} && {_COPY}" if trusts_any_host else _COPY],
        **_same_resources(role.main),
        "volumeMounts": [
            {"name": _TRAINERS_VOLUME, "mountPath": _TRAINERS_FOLDER},
            {"name": _VOLUME, "mountPath": "/keys"},
        ],
    }
    role.pod["initContainers"] = [copier, *role.pod.get("initContainers", ())]
    role.pod.setdefault("volumes", []).append({"name": _VOLUME, "emptyDir": {"medium": "Memory"}})
    role.main.setdefault("volumeMounts", []).append({"name": _VOLUME, "mountPath": ROOT_SSH_FOLDER})


def _same_resources(main: Object) -> Object:
    """With these an init container adds nothing to the pod's requests, and passes the same ResourceQuota."""
    sides = {
        side: {name: amount for name, amount in amounts.items() if name in ("cpu", "memory")}
        for side, amounts in main.get("resources", {}).items()
        if side != "claims"
    }
    return fitting.filled(resources=fitting.filled(**sides))


def _replace_kubectl(source: OldJob, launcher: ReplicaRole, worker: ReplicaRole) -> None:
    """Start sshd on the workers. As under `kubectl exec`, a rank has its container's variables."""
    for role in (launcher, worker):
        users = (dig(owner, "securityContext", "runAsUser") for owner in (role.main, role.pod))
        if next((user for user in users if user is not None), 0):
            cause = "Trainer reaches the workers by ssh, and we can start sshd only for root"
            remedy = "Make it a kubeflow.org/v2beta1 MPIJob with an sshd of its own, and convert that."
            raise source.refusal((*role.path, "template"), cause, remedy)
    words = command_line(worker.main)
    if words and words[0] != "sleep":
        source.lose(worker.main_path("command"), "sshd takes the place of the workers' command.")
    message = "ssh takes the place of kubectl exec: the images need ssh and sshd."
    source.note(worker.main_path("image"), message)
    worker.main.pop("args", None)
    worker.main["command"] = ["sh", "-c", _SSHD]
