"""The sidecars that tell a program's failure from the loss of a pod, as layers of a pod.

Their scripts are in manifests/runtimes/. mpi/common.sh says how those for MPI work together.
"""

from collections.abc import Callable

from trainstack.bundle.origins import as_text
from trainstack.bundle.runtimes.settings import RuntimeSetup, env_list
from trainstack.documents import merge
from trainstack.kube.manifest import Object
from trainstack.kube.merge import combine

ReadFile = Callable[[str], str]
"""Gives the text of one of the catalog's files."""

MPI_WATCHER = "mpi-watch"
LOST = 75
"""The exit code by which a script says that the cluster took a pod. It is LOST in mpi/common.sh."""

_STATE = {"name": "trainstack-state", "mountPath": "/run/trainstack"}
_SCRIPTS = {"name": "trainstack-scripts", "mountPath": "/etc/trainstack", "readOnly": True}


def hold(read: ReadFile, this: RuntimeSetup) -> Object:
    """With holdFailureSeconds, keeps a pod from ending until a peer's eviction has been reported."""
    if not (seconds := this.settings["holdFailureSeconds"]):
        return {}
    sidecar = {
        "name": "hold-failure",
        "image": this.image,
        "restartPolicy": "Always",
        "command": ["sh", "-c", read("manifests/runtimes/hold.sh"), "hold", as_text(seconds)],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": this.sidecar_security,
        "volumeMounts": [_STATE],
    }
    return {
        "container": {**_before_stop("sh", "-c", ": > /run/trainstack/deleted"), "volumeMounts": [_STATE]},
        "spec": {"volumes": [{"name": _STATE["name"], "emptyDir": {}}], "initContainers": [sidecar]},
    }


def mpi_node(read: ReadFile) -> Object:
    """Runs the container's arguments, which start sshd, under our script."""
    scripts = _mpi_scripts(read, "common.sh", "node.sh", "session.sh", "report.sh", "rank.sh")
    return combine(scripts, {"container": {"command": ["/etc/trainstack/node.sh"]}})


def mpi_launcher(read: ReadFile, this: RuntimeSetup) -> Object:
    """Watches the nodes from beside mpirun."""
    ssh = this.values["ssh"]
    is_ready = ["sh", "-c", "until test -e /run/trainstack/ready; do sleep 0.5; done"]
    sidecar = {
        "name": MPI_WATCHER,
        "image": this.image,
        "restartPolicy": "Always",
        "command": ["/etc/trainstack/watch.sh"],
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        # The job's command starts once this passes.
        "startupProbe": {"exec": {"command": is_ready}, "periodSeconds": 1, "timeoutSeconds": 600},
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
        "securityContext": merge({"runAsUser": ssh["user"]}, this.sidecar_security),
        "volumeMounts": [
            _SCRIPTS,
            _STATE,
            # Trainer adds these two volumes to the pod.
            {"name": "mpi-ssh-auth", "mountPath": f"{ssh['home']}/.ssh"},
            {"name": "mpi-hostfile", "mountPath": "/etc/mpi"},
        ],
    }
    # Open MPI 4 and 5 start each rank through this script.
    agents = ("OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent")
    env = env_list(dict.fromkeys(agents, "/etc/trainstack/rank.sh"))
    own = {
        "container": {"env": env, **_before_stop("/etc/trainstack/leave.sh")},
        "spec": {"initContainers": [sidecar]},
    }
    return combine(_mpi_scripts(read, "common.sh", "watch.sh", "leave.sh", "rank.sh"), own)


def _mpi_scripts(read: ReadFile, *names: str) -> Object:
    """A runtime serves every namespace, so it can't mount a ConfigMap.

    The scripts are the pod's annotations, which a volume turns into files.
    """
    keys = {name: f"scripts.trainstack.io/{name}" for name in names}
    items = [
        {"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['{keys[name]}']"}} for name in names
    ]
    volumes = [
        {"name": _STATE["name"], "emptyDir": {"medium": "Memory"}},
        {"name": _SCRIPTS["name"], "downwardAPI": {"defaultMode": 0o555, "items": items}},
    ]
    return {
        "metadata": {"annotations": {keys[name]: read(f"manifests/runtimes/mpi/{name}") for name in names}},
        "spec": {"volumes": volumes},
        "container": {"volumeMounts": [_SCRIPTS, _STATE]},
    }


def _before_stop(*command: str) -> Object:
    return {"lifecycle": {"preStop": {"exec": {"command": list(command)}}}}
