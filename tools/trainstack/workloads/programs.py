"""What each container of a job runs, with the variables that the job's controller adds.

The kubelet expands a value from the variables above it. LeaderWorkerSet puts its own first, and the other
controllers put theirs last, where they also win over the template's.
"""

import re
from collections.abc import Mapping

from trainstack.documents import dig
from trainstack.kube.manifest import Manifest, Object, as_map, maps_in
from trainstack.trainer.agent import without_agents
from trainstack.trainer.commands import Command
from trainstack.trainer.constants import NODE, POD_PATH, RUNTIME_KINDS, SUBMIT_LABEL, TRAIN_JOB
from trainstack.trainer.kubelet import UNKNOWN
from trainstack.trainer.pods import env, find
from trainstack.trainer.policies.torch import RESERVED_ENV
from trainstack.trainer.rendezvous import INDEX, with_index
from trainstack.workloads.kubeflow import MASTER, MPI_JOB, PYTORCH_JOB
from trainstack.workloads.model import Job, Pods, Program, whole_number
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_LEADER_WORKER_SET = "LeaderWorkerSet"
_OF_A_GROUP = ("LWS_LEADER_ADDRESS", "LWS_GROUP_SIZE", "LWS_WORKER_INDEX")
_OF_A_MASTER = ("MASTER_ADDR", "MASTER_PORT", "PET_MASTER_ADDR", "PET_MASTER_PORT")
_OF_ELASTIC = {"rdzvId": "RDZV_ID", "rdzvConf": "RDZV_CONF", "maxRestarts": "MAX_RESTARTS"}
_OF_MPI = ("K_MPI_JOB_ROLE", "OMPI_MCA_orte_set_default_slots", "HYDRA_HOST_FILE")
_OF_INTEL_MPI = ("I_MPI_PERHOST", "I_MPI_HYDRA_HOST_FILE")
_OF_TRAINER = (*RESERVED_ENV, "JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS")
_NAMES = {
    "Job": (INDEX,),
    "JobSet": (INDEX,),
    _LEADER_WORKER_SET: _OF_A_GROUP,
    PYTORCH_JOB: (*_OF_A_MASTER, *RESERVED_ENV, "WORLD_SIZE", "PET_RDZV_ENDPOINT"),
    MPI_JOB: (),
    **dict.fromkeys((TRAIN_JOB, *RUNTIME_KINDS), _OF_TRAINER),
}
"""The kinds whose commands we can read, each with the variables that its controller is known for.

KubeRay is missing, as it pastes a container's command into a script of its own.
"""


def programs_of(job: Job) -> list[Program]:
    """Every container but the agent's. For a TrainJob without its runtime, the trainer's."""
    return [
        Program(pods, container, _command(job, pods, container))
        for pods in (job.sized_pods if job.manifest.kind in _NAMES else ())
        for container in without_agents(pods.containers)
    ]


def is_submitted(job: Job) -> bool:
    return SUBMIT_LABEL in as_map(dig(job.manifest.data, "metadata", "labels"))


def likely_variables(manifest: Manifest, container: Object, scope: Scope) -> set[str] | None:
    """The names that a container will have, from an object that may fail its schema. None if it is no job."""
    if manifest.kind not in _NAMES:
        return None
    containers = [container]
    named = dig(manifest.data, "spec", "runtimeRef", "name")
    for runtime in (each for kind in RUNTIME_KINDS for each in scope.existing(kind) if each.name == named):
        for entry in maps_in(dig(runtime.data, "spec", "template", "spec", "replicatedJobs")):
            containers.append(find(maps_in(dig(entry, *POD_PATH, "containers")), NODE) or {})
    own = {str(each.get("name")) for one in containers for each in maps_in(one.get("env"))}
    return own.union(_NAMES[manifest.kind])


def _command(job: Job, pods: Pods, container: Object) -> Command:
    own = list(container.get("env", ()))
    if job.manifest.kind == _LEADER_WORKER_SET:
        first = _of_leader_worker_set(job, pods)
        variables = [*_entries(first), *(each for each in own if each.get("name") not in first)]
    else:
        variables = [*own, *_entries(_added_last(job, pods, container))]
    started = {**container, "env": variables}
    if job.is_job_set or pods.lacks_runtime or job.spec.get("completionMode") == "Indexed":
        started = with_index(started)
    is_partial = pods.provisional or pods.lacks_runtime
    has_all = not is_partial
    if isinstance(job, TrainerJob) and container["name"] == NODE:
        started, has_all = _under_flux(job, started), has_all and not job.joined.runtime.is_flux_launch
    return Command(started, is_partial=is_partial, is_as_typed=is_submitted(job), has_all=has_all)


def _entries(values: Mapping[str, object]) -> list[Object]:
    return [env(name, value) for name, value in values.items()]


def _under_flux(job: TrainerJob, container: Object) -> Object:
    """Our entrypoint runs its arguments as they are. Trainer's own pastes them into a script."""
    runtime = job.joined.runtime
    without_words = {key: value for key, value in container.items() if key not in ("command", "args")}
    if runtime.policy == "flux":
        return without_words
    if runtime.is_flux_launch and any("entrypoint" in word for word in container.get("command", ())):
        return {**without_words, "command": container.get("args", ())}
    return container


def _added_last(job: Job, pods: Pods, container: Object) -> dict[str, object]:
    kind = job.manifest.kind
    if kind == PYTORCH_JOB:
        return _of_pytorch_job(job, pods) if container in pods.spec["containers"] else {}
    if kind == MPI_JOB:
        is_intel = job.spec.get("mpiImplementation") == "Intel"
        return dict.fromkeys((*_OF_MPI, *(_OF_INTEL_MPI if is_intel else ())), UNKNOWN)
    if isinstance(job, TrainerJob) and job.lacks_runtime and pods.name == NODE:
        nodes = job.given.trainer.get("numNodes", UNKNOWN)
        return {**dict.fromkeys(_OF_TRAINER, UNKNOWN), "PET_NNODES": nodes}
    return {}


def _of_leader_worker_set(job: Job, pods: Pods) -> dict[str, object]:
    size = whole_number(dig(job.spec, "leaderWorkerTemplate", "size"), 1)
    return dict(zip(_OF_A_GROUP, (UNKNOWN, size, 0 if pods.name == "leader" else UNKNOWN), strict=True))


def _of_pytorch_job(job: Job, pods: Pods) -> dict[str, object]:
    """As Training Operator 1.9 sets them."""
    elastic = job.spec.get("elasticPolicy")
    nodes = sum(each.count for each in job.pod_sets)
    processes = str(job.spec.get("nprocPerNode") or "auto")
    added: dict[str, object] = {"PYTHONUNBUFFERED": 1, "PET_NNODES": nodes}
    added["PET_NPROC_PER_NODE"] = dig(elastic, "nProcPerNode") or processes
    if any(each.name == MASTER for each in job.pod_sets):
        rank = 0 if pods.name == MASTER else 1 if pods.count == 1 else UNKNOWN
        added |= dict.fromkeys(_OF_A_MASTER, UNKNOWN)
        added |= dict.fromkeys(("RANK", "PET_NODE_RANK"), rank)
        added["WORLD_SIZE"] = nodes * (int(processes) if re.fullmatch(r"\d{1,9}", processes) else 1)
    if isinstance(elastic, dict):
        added |= {f"PET_{name}": UNKNOWN for field, name in _OF_ELASTIC.items() if field in elastic}
        added["PET_NNODES"] = UNKNOWN
        added["PET_RDZV_ENDPOINT"] = f"{elastic.get('rdzvHost') or UNKNOWN}:{UNKNOWN}"
        added["PET_RDZV_BACKEND"] = elastic.get("rdzvBackend") or "c10d"
    return added
