"""A whole runtime around its pods: the Jobs of each framework, and what restarts or fails them."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from trainstack.bundle.origins import as_text
from trainstack.bundle.runtimes import agent
from trainstack.bundle.runtimes.agent import SCRIPTS, Part, ReadFile
from trainstack.bundle.runtimes.fabric import fabric_pod
from trainstack.bundle.runtimes.pods import carried_files, side_pod, training_pod
from trainstack.bundle.runtimes.settings import RuntimeSetup, env_list
from trainstack.documents import dig, merge, without_nulls
from trainstack.documents.own_code import without_comment_lines
from trainstack.kube.manifest import Object
from trainstack.kube.merge import combine
from trainstack.kueue import groups
from trainstack.trainer import constants as trainer
from trainstack.trainer.constants import FLUX_SCRIPTS, INITIALIZERS, LAUNCHER, LAUNCHER_LABEL, NODE, TRAINER

_NEVER_RESTART = {"restartPolicy": "Never"}
# Kubernetes gives the first to a pod that it takes. Kueue gives the second to one on a bad node.
_TAKEN = ("DisruptionTarget", "TerminatedByKueue")

_FLUX_MOUNT = {"name": FLUX_SCRIPTS, "mountPath": "/etc/flux-config", "readOnly": True}
_FLUX_FILES = (
    *("attach.sh", "common.sh", "curve.py", "entrypoint.sh", "init.sh", "lead.sh"),
    *("locate.sh", "sdk.sh", "settings.sh", "supervise.sh", "task.sh"),
)
_FLUX_INSTALL = {"name": "flux-install", "mountPath": "/mnt/flux"}
# Flux ends the peers of a pod that was killed (137) or stopped (143). So the lead, whose log is the job's
# output, needn't be deleted.
_STOPPED_UNDER_FLUX = {
    "action": "Count",
    "onExitCodes": {"containerName": NODE, "operator": "In", "values": [137, 143]},
}

_MPI_RANK = "/etc/trainstack/rank.sh"

# Trainer before 2.4 sets these under Open MPI 4's names alone, and version 5 then runs every rank here.
_OPEN_MPI_5 = [
    {"name": "PRTE_MCA_prte_default_hostfile", "value": "/etc/mpi/hostfile"},
    {"name": "PRTE_MCA_prte_keep_fqdn_hostnames", "value": "false"},  # else it doesn't know its own name
    {"name": "PRTE_MCA_plm_ssh_args", "value": "-o ConnectionAttempts=10"},
]
# KAI would otherwise hold the nodes for a launcher that waits for them.
_FOR_KAI = {"metadata": {"annotations": {"kai.scheduler/batch-min-member": "1"}}}

# Trainer insists on this name, and its initializers on this path.
_WORKSPACE = {"name": "initializer", "mountPath": "/workspace"}
_TUNE_PATHS = (
    "dataset=torchtune.datasets.instruct_dataset",
    "dataset.source=parquet",
    "dataset.data_dir=/workspace/dataset/data",
    "dataset.column_map={input: instruction, output: output}",
    "output_dir=/workspace/output",
    "checkpointer.checkpoint_dir=/workspace/model",
)


def header(
    name: str, framework: str, labels: Object | None = None, annotations: Object | None = None
) -> Object:
    """The top of a ClusterTrainingRuntime, down to its spec."""
    metadata = {"name": name, "labels": {f"{trainer.GROUP}/framework": framework, **(labels or {})}}
    metadata |= {"annotations": annotations} if annotations else {}
    return {"apiVersion": trainer.TRAINER_API, "kind": trainer.CLUSTER_RUNTIME, "metadata": metadata}


def fail_at_once(*rules: Object) -> Object:
    """A Job fails with its first pod, so that the failed pod and its log stay. Its pods must never restart.

    The first rule marks a pod that the cluster took: by an eviction, a drain, a preemption or a lost node.
    """
    taken = {"action": "FailJob", "onPodConditions": [{"type": each, "status": "True"} for each in _TAKEN]}
    return {"backoffLimit": 0, "podFailurePolicy": {"rules": [taken, *rules]}}


def _fail_when_told(patient: Sequence[Object]) -> Object:
    """A Job waits for all its pods, which keeps their logs, unless an agent's exit code says otherwise."""
    rules = fail_at_once(agent.GATE_RULE, agent.VERDICT_RULE, *patient, agent.ALONE_RULE)["podFailurePolicy"]
    return {"completionMode": "Indexed", "backoffLimitPerIndex": 0, "podFailurePolicy": rules}


def failure_policy(this: RuntimeSetup, free: Sequence[str] = (*_TAKEN, agent.LOST_PATTERN)) -> Object:
    """A Job's failure by a rule restarts the whole job uncounted, if its message matches one of `free`."""
    rule = {
        "name": "pod_lost_to_the_cluster",
        "action": "RestartJobSetAndIgnoreMaxRestarts",
        "onJobFailureReasons": ["PodFailurePolicy"],
        "onJobFailureMessagePatterns": list(free),
    }
    return {"maxRestarts": this.settings["restarts"], "rules": [rule]}


def _job_template(fields: Object, pod: Object, ancestor: str | None = None) -> Object:
    """The template of a replicated job. `ancestor` says which part of a TrainJob Trainer applies to it."""
    spec = {**{key: value for key, value in fields.items() if value is not None}, "template": pod}
    metadata = {"metadata": {"labels": {trainer.ANCESTOR_LABEL: ancestor}}} if ancestor else {}
    return {**metadata, "spec": spec}


def one_job(
    read: ReadFile,
    this: RuntimeSetup,
    top: Object,
    policy: Object,
    layer: Object | None = None,
    *,
    job: Object | None = None,
    replicated: Object | None = None,
    jobset: Object | None = None,
    before: Sequence[Object] = (),
    injects_env: bool = False,
    rank_script: str = "",
    patient: Sequence[Object] = (),
) -> Object:
    """A runtime whose trainer job is `node`, below the `header` that `top` is.

    `layer` lies over its pod, and `job` over the Job's spec, where a null removes a field. `replicated` lies
    over its entry in replicatedJobs, and `jobset` over the JobSet's spec. `before` lists earlier jobs.
    `injects_env` says whether Trainer's torch policy has envInjection. The agent needs the `rank_script`.
    `patient` lists the rules for a failed pod whose Job should still wait for the others.
    """
    own = combine({"spec": _NEVER_RESTART}, layer or {})
    pod = training_pod(this, own)
    failure = fail_at_once() if own["spec"]["restartPolicy"] == "Never" else {}
    if failure and agent.can_serve(pod, policy):
        policy, size_variable = agent.told_size(policy, injects_env)
        pod = agent.beside(read, this, pod, Part(rank_script=rank_script, size_variable=size_variable))
        failure = _fail_when_told(patient)
    template = _job_template(merge(failure, job or {}), pod, TRAINER)
    node = {"name": NODE, **(replicated or {}), "template": template}
    spec = {"failurePolicy": failure_policy(this), **(jobset or {}), "replicatedJobs": [*before, node]}
    return {**top, "spec": {"mlPolicy": merge({"numNodes": 1}, policy), "template": {"spec": spec}}}


def torch(read: ReadFile, this: RuntimeSetup, injects_env: bool) -> Object:
    layer = _for_torchrun(read, this)
    return one_job(read, this, header(this.name, "torch"), {"torch": {}}, layer, injects_env=injects_env)


def _for_torchrun(read: ReadFile, this: RuntimeSetup) -> Object:
    """Gives workers their time to save. The timeout serves those that are no Python script."""
    env = {
        "PYTHON_EXEC": f"{SCRIPTS['mountPath']}/worker.py",
        "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": this.grace_seconds or None,
    }
    return combine(_scripts(read, "worker.py"), {"container": {"env": env_list(env)}})


def _scripts(read: ReadFile, *paths: str) -> Object:
    """A layer that gives the program's container these files of manifests/runtimes/."""
    texts = {path.rpartition("/")[2]: read(f"manifests/runtimes/{path}") for path in paths}
    files = carried_files(SCRIPTS["name"], "scripts.trainstack.io", texts)
    return {**files, "container": {"volumeMounts": [SCRIPTS]}}


def jax(read: ReadFile, this: RuntimeSetup) -> Object:
    return one_job(read, this, header(this.name, "jax"), {"jax": {}})


def flux_scripts(read: ReadFile, namespace: str) -> Object:
    """The ConfigMap that flux-launch's pods mount."""
    metadata = {"name": FLUX_SCRIPTS, "namespace": namespace}
    data = {name: without_comment_lines(read(f"manifests/flux/{name}")) for name in _FLUX_FILES}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def flux_distributed(read: ReadFile, this: RuntimeSetup) -> Object:
    """Trainer's own Flux policy. Its controller adds the installer, the volumes and its entrypoint.

    One pod can't rejoin a running instance of Flux, so its pods never restart, nor do those of flux-launch.
    """
    # Its /dev/shm serves Trainer 2.2 and `trainstack render`. Lint still warns in each job that needs one.
    top = header(this.name, "flux", annotations={"trainstack/ignore": "job/flux-shared-memory"})
    env = [{"name": "FLUX_VIEW_IMAGE", "value": _flux_view(this)}]
    return one_job(read, this, top, {"flux": {}}, {"container": {"env": env}})


def flux_launch(read: ReadFile, this: RuntimeSetup, script_values: Object, injects_env: bool) -> Object:
    """Flux under our own entrypoint. A TrainJob gives its command as `args`.

    The torch policy is here only for its PET_ variables, which tell each pod the job's size and its lead.
    """
    env = {"BASH_ENV": "/etc/flux-config/sdk.sh", "FLUX_INSTALLED_VIEW": _flux_view(this)}
    if this.fullnode:
        env["FLUX_GPUS_PER_NODE"] = as_text(this.values["machine"]["gpus"])
    container = {
        "command": ["/bin/bash", "/etc/flux-config/entrypoint.sh"],
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "volumeMounts": [
            _FLUX_MOUNT,
            _FLUX_INSTALL,
            {"name": "spack-install", "mountPath": "/opt/software"},
            {"name": "flux-seed", "mountPath": "/curve", "readOnly": True},
        ],
    }
    installer = {
        "name": "flux-installer",
        "image": _flux_view(this),
        "command": ["/bin/bash", "/etc/flux-config/init.sh"],
        "securityContext": this.sidecar_security,
        "volumeMounts": [
            _FLUX_MOUNT,
            _FLUX_INSTALL,
            {"name": "spack-install", "mountPath": "/mnt/flux-software"},
        ],
    }
    seed = dig(script_values, "seed", "existingSecret") or "flux-seed"
    volumes = [
        {"name": FLUX_SCRIPTS, "configMap": {"name": FLUX_SCRIPTS}},
        {"name": "flux-install", "emptyDir": {}},
        {"name": "spack-install", "emptyDir": {}},
        {"name": "flux-seed", "secret": {"secretName": seed, "defaultMode": 0o444}},
    ]
    layer = {"container": container, "spec": {"initContainers": [installer], "volumes": volumes}}
    return one_job(
        read,
        this,
        header(this.name, "flux", {LAUNCHER_LABEL: "flux"}),
        {"torch": {}},
        layer,
        injects_env=injects_env,
        rank_script="/etc/flux-config/task.sh",
        patient=[_STOPPED_UNDER_FLUX],
    )


def _flux_view(this: RuntimeSetup) -> Any:
    """The image that a runtime copies Flux from."""
    tag = "arm-jammy" if this.values["machine"]["arch"] == "arm64" else "tag-jammy"
    return this.settings.get("viewImage") or f"ghcr.io/converged-computing/flux-view-ubuntu:{tag}"


def open_mpi(read: ReadFile, this: RuntimeSetup, framework: str) -> Object:
    """An Open MPI runtime whose launcher is one of the nodes."""
    ssh = this.values["ssh"]
    sshd = {
        "command": ["/etc/trainstack/node.sh"],
        "args": ["/usr/sbin/sshd", "-De", "-f", ssh["config"]],
        # sshd logs each probe. One that went on would fill the log, and hide a job's silence.
        "startupProbe": {"tcpSocket": {"port": ssh["port"]}, "periodSeconds": 2, "failureThreshold": 2**30},
    }
    # Open MPI 4 and 5 start each rank through our script.
    starters = env_list(
        dict.fromkeys(("OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"), _MPI_RANK)
    )
    node = _mpi_pod(read, this, NODE, sshd, "node.sh", "session.sh", "rank.sh")
    launcher = _mpi_pod(read, this, LAUNCHER, {"env": [*starters, *_OPEN_MPI_5]}, "rank.sh")
    jobs = [
        {"name": NODE, "template": _job_template(fail_at_once(agent.VERDICT_RULE), node)},
        {
            "name": LAUNCHER,
            "dependsOn": [{"name": NODE, "status": "Ready"}],
            "template": _job_template(fail_at_once(agent.GATE_RULE, agent.VERDICT_RULE), launcher, TRAINER),
        },
    ]
    jobset = {
        "network": {"publishNotReadyAddresses": True},
        "successPolicy": {"operator": "All", "targetReplicatedJobs": [LAUNCHER]},
        "failurePolicy": failure_policy(this),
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


def _mpi_pod(read: ReadFile, this: RuntimeSetup, job: str, container: Object, *scripts: str) -> Object:
    user = this.values["ssh"]["user"]
    as_user = {
        "spec": {**_NEVER_RESTART, "securityContext": {"fsGroup": user}},
        "container": {"securityContext": {"runAsUser": user}},
    }
    files = _scripts(read, *(f"mpi/{name}" for name in scripts))
    own = {"metadata": {"annotations": _topology_group(this)}, "container": container}
    pod = training_pod(this, reduce(combine, [files, own], as_user))
    return agent.beside(read, this, pod, Part(rank_script=_MPI_RANK, mpi_job=job))


def _topology_group(this: RuntimeSetup) -> dict[str, str]:
    """The annotation by which Kueue keeps the launcher with its nodes, if the runtime asks for a level."""
    of_node = (this.values["fullnode"], fabric_pod(this.values)) if this.fullnode else ()
    annotations: Object = {}
    for each in (*of_node, this.settings["pod"]):
        annotations |= without_nulls(each.get("annotations") or {})
    return {groups.NAME: "mpi"} if groups.may_join(annotations) and groups.NAME not in annotations else {}


def torchtune(read: ReadFile, this: RuntimeSetup, injects_env: bool = False) -> Object:
    """Two initializers download a dataset and a model to the job's own volume, and then the trainer starts.

    overlays/mixins/torchtune.yaml holds the runtimes' settings.
    """
    # For a job whose command is [tune, run], Trainer chooses the recipe and config, and keeps our paths.
    command = ["tune", "run", "full_finetune_distributed", "--config", this.need("config"), *_TUNE_PATHS]
    tokenizer = sorted(this.need("tokenizer").items(), key=lambda pair: pair[0].lower())
    command += [f"tokenizer.{key}=/workspace/model/{path}" for key, path in tokenizer if path]
    machine = this.values["machine"]
    gpu = {"resources": {"limits": {machine["gpuResource"]: 1}}} if machine["gpus"] != 0 else {}
    container = {"command": command, **gpu, "volumeMounts": [_WORKSPACE]}
    return one_job(
        read,
        this,
        header(this.name, "torchtune"),
        {"torch": {}},
        combine(_for_torchrun(read, this), {"container": container}),
        replicated={"dependsOn": [{"name": name, "status": "Complete"} for name in INITIALIZERS.values()]},
        jobset={"volumeClaimPolicies": [_claim_policy(this)]},
        before=[_initializer(this, part, name) for part, name in INITIALIZERS.items()],
        injects_env=injects_env,
    )


def _initializer(this: RuntimeSetup, part: str, name: str) -> Object:
    """The replicated job that downloads the "dataset" or the "model"."""
    env = [{"name": "STORAGE_URI", "value": this.need(part, "storageUri")}]
    container = {"name": name, "image": this.need(part, "image"), "env": env, "volumeMounts": [_WORKSPACE]}
    pod = side_pod(this, {"spec": _NEVER_RESTART, "container": container})
    return {"name": name, "template": _job_template(fail_at_once(), pod, name)}


def _claim_policy(this: RuntimeSetup) -> Object:
    spec: Object = {"accessModes": [this.need("workspace", "accessMode")]}
    if (storage_class := this.settings["workspace"].get("storageClassName")) is not None:
        spec["storageClassName"] = storage_class
    spec["resources"] = {"requests": {"storage": this.need("workspace", "size")}}
    return {
        "retentionPolicy": {"whenDeleted": "Retain" if this.need("workspace", "keep") else "Delete"},
        "templates": [{"metadata": {"name": _WORKSPACE["name"]}, "spec": spec}],
    }
