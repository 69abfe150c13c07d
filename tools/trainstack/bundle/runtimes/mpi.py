"""An Open MPI runtime whose launcher is one of the nodes."""

from functools import reduce

from trainstack.bundle.runtimes import supervisors
from trainstack.bundle.runtimes.fabric import fabric_pod
from trainstack.bundle.runtimes.jobs import (
    DISRUPTED,
    NEVER_RESTART,
    fail_at_once,
    failure_policy,
    header,
    job_template,
)
from trainstack.bundle.runtimes.pods import training_pod
from trainstack.bundle.runtimes.settings import RuntimeSetup
from trainstack.bundle.runtimes.supervisors import LOST, MPI_WATCHER, ReadFile
from trainstack.documents import without_nulls
from trainstack.kube.manifest import Object
from trainstack.kube.merge import combine
from trainstack.kueue import groups
from trainstack.trainer.constants import LAUNCHER, LAUNCHER_LABEL, NODE, TRAINER

# Trainer before 2.4 sets these under Open MPI 4's names alone, and version 5 then runs every rank here.
_OPEN_MPI_5 = [
    {"name": "PRTE_MCA_prte_default_hostfile", "value": "/etc/mpi/hostfile"},
    {"name": "PRTE_MCA_prte_keep_fqdn_hostnames", "value": "false"},  # else it doesn't know its own name
    {"name": "PRTE_MCA_plm_ssh_args", "value": "-o ConnectionAttempts=10"},
]
# KAI would otherwise hold the nodes for a launcher that waits for them.
_FOR_KAI = {"metadata": {"annotations": {"kai.scheduler/batch-min-member": "1"}}}


def runtime(read: ReadFile, this: RuntimeSetup, framework: str) -> Object:
    ssh = this.values["ssh"]
    sshd = {
        "args": ["/usr/sbin/sshd", "-De", "-f", ssh["config"]],
        "readinessProbe": {"tcpSocket": {"port": ssh["port"]}, "periodSeconds": 5},
    }
    node = _pod(this, supervisors.mpi_node(read), sshd)
    launcher = _pod(this, supervisors.mpi_launcher(read, this), {"env": _OPEN_MPI_5})
    jobs = [
        # A node that was deleted by hand fails nothing. The launcher reports it, and restarts the job.
        {"name": NODE, "template": job_template(_when_lost(NODE, "Ignore"), node)},
        {
            "name": LAUNCHER,
            "dependsOn": [{"name": NODE, "status": "Ready"}],
            "template": job_template(_when_lost(MPI_WATCHER, "FailJob"), launcher, TRAINER),
        },
    ]
    jobset = {
        "network": {"publishNotReadyAddresses": True},
        "successPolicy": {"operator": "All", "targetReplicatedJobs": [LAUNCHER]},
        "failurePolicy": failure_policy(this, [DISRUPTED, f"^Container {MPI_WATCHER} "]),
        "replicatedJobs": jobs,
    }
    mpi = {
        "mpiImplementation": "OpenMPI",
        "numProcPerNode": 1,  # Trainer turns 1 into the GPU count.
        "runLauncherAsNode": True,  # Else the job's resources never reach the nodes.
        "sshAuthMountPath": f"{ssh['home']}/.ssh",
    }
    template = {**(_FOR_KAI if this.values["schedulerName"] == "kai-scheduler" else {}), "spec": jobset}
    spec = {"mlPolicy": {"numNodes": 1, "mpi": mpi}, "template": template}  # `numNodes` counts the launchers.
    return {**header(this.name, framework, {LAUNCHER_LABEL: "mpi"}), "spec": spec}


def _pod(this: RuntimeSetup, supervisor: Object, container: Object) -> Object:
    user = this.values["ssh"]["user"]
    as_user = {
        "spec": {**NEVER_RESTART, "securityContext": {"fsGroup": user}},
        "container": {"securityContext": {"runAsUser": user}},
    }
    own = {"metadata": {"annotations": _topology_group(this)}, "container": container}
    return training_pod(this, reduce(combine, [supervisor, own], as_user))


def _when_lost(container: str, action: str) -> Object:
    codes = {"containerName": container, "operator": "In", "values": [LOST]}
    return fail_at_once({"action": action, "onExitCodes": codes})


def _topology_group(this: RuntimeSetup) -> dict[str, str]:
    """The annotation by which Kueue keeps the launcher with its nodes, if the runtime asks for a level."""
    of_node = (this.values["fullnode"], fabric_pod(this.values)) if this.fullnode else ()
    annotations: Object = {}
    for each in (*of_node, this.settings["pod"]):
        annotations |= without_nulls(each.get("annotations") or {})
    return {groups.NAME: "mpi"} if groups.may_join(annotations) and groups.NAME not in annotations else {}
