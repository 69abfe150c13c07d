"""Commands that start other processes than the job has pods and GPUs for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from trainstack.documents import dig
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import check, jobs_alone, traced
from trainstack.lint.rules.job.wording import count_of
from trainstack.trainer.commands import Command, Starter
from trainstack.trainer.constants import NODE, TRAINER_PATH
from trainstack.trainer.rendezvous import is_configured
from trainstack.trainer.resources import devices
from trainstack.workloads.cases import Case
from trainstack.workloads.model import whole_number
from trainstack.workloads.submissions import Submission
from trainstack.workloads.traced import Step, Traced

WORLD_SIZE = Rule("job/world-size")

_ARRANGES_ITSELF = re.compile(
    r"PET_|(?:RANK|WORLD_SIZE)=|--(?:node.)?rank|world.size[ =]|spawn|subprocess|torchrun"
)
_JOINS_A_GROUP = re.compile(r"init_process_group|init_distributed|init_device_mesh|MPI")


class Size(NamedTuple):
    """How many pods may be meant to train together, and how many processes in each."""

    pods: int
    least: int
    most: int
    processes: int
    is_stated: bool = False
    """Whether the kind of job says that its pods are one group, and gives torchrun their number."""


@check(traced)
def commands(job: Traced) -> Iterator[Violation]:
    if job.case:
        yield from _train_job(job, job.case)
    elif job.manifest.kind == "MPIJob":
        nodes = sum(pods.count for pods in job.pod_sets if pods.name == "Worker")
        for step in job.steps:
            if step.pods.name == "Launcher" and step.container is step.pods.spec["containers"][0]:
                yield from _under_mpi(job, step, nodes, nodes + 1)
    else:
        for step in job.steps:
            if step.command.start.starter == Starter.TORCHRUN:
                yield from _torchrun(job, step, _size(job, step))
            elif job.manifest.kind == "PyTorchJob" and step.container["name"] == "pytorch":
                yield from _python_in_pytorch_job(job, step)


def _train_job(job: Traced, case: Case) -> Iterator[Violation]:
    draft = case.draft
    trainer, runtime, launch = draft.trainer, draft.runtime, draft.launch
    if case.is_probe or trainer is None or runtime.is_flux_launch or runtime.policy not in ("torch", "mpi"):
        return
    nodes = launch.nodes or trainer.count * trainer.replicas
    for step in job.steps:
        if step.pods.name != trainer.name or step.container["name"] != NODE:
            continue
        if runtime.policy == "mpi" and trainer.name != NODE:
            yield from _under_mpi(job, step, nodes, nodes * launch.processes)
        elif runtime.policy == "torch" and is_configured(draft):
            # Without GPUs Trainer offers a process for each CPU, which nobody asked for.
            is_asked = "numProcPerNode" in draft.job.trainer or _gpus(step)
            size = Size(nodes, nodes, nodes, launch.processes if is_asked else 1, is_stated=True)
            yield from _torchrun(job, step, size)
            if nodes * size.processes > 1 and _is_lone_python(step.command, size.processes):
                yield _not_torchrun(job, step, size)


def _size(job: Traced, step: Step) -> Size:
    """For the kinds that Trainer doesn't make."""
    kind, spec, gpus = job.manifest.kind, job.spec, _gpus(step)
    total = sum(pods.count for pods in job.pod_sets)
    if kind == "PyTorchJob":
        least = whole_number(dig(spec, "elasticPolicy", "minReplicas"), total)
        most = max(whole_number(dig(spec, "elasticPolicy", "maxReplicas"), total), total)
        return Size(total, least, most, gpus, is_stated=True)
    if kind == "JobSet":
        replicas = next(each["replicas"] for each in spec["replicatedJobs"] if each["name"] == step.pods.name)
        running = {each.pods for each in job.steps if each.command.start.starter == Starter.TORCHRUN}
        # Jobs that follow each other, as training and then evaluation, are no peers.
        is_staged = any(each.get("dependsOn") for each in spec["replicatedJobs"])
        pods = step.pods.count if is_staged else sum(each.count for each in running)
        return Size(pods, step.pods.count // max(replicas, 1), total, gpus)
    if kind == "LeaderWorkerSet":
        size = whole_number(dig(spec, "leaderWorkerTemplate", "size"), 1)
        return Size(size, size - 1, size, gpus)
    return Size(step.pods.count, step.pods.count, total, gpus) if job.has_peers else Size(1, 1, 2**31, gpus)


def _torchrun(job: Traced, step: Step, size: Size) -> Iterator[Violation]:
    command = step.command
    if command.start.starter != Starter.TORCHRUN:
        return
    severity: Severity | None = "error" if size.is_stated else None
    if fault := _node_fault(command, size):
        word, message = fault
        yield job.place_of_command(step, word).violation(WORLD_SIZE, message, severity)
    elif (processes := command.processes) and processes < min(size.processes, _gpus(step) or size.processes):
        has = count_of(_gpus(step), "GPU") if _gpus(step) else f"room for {size.processes}"
        message = (
            f"torchrun starts {count_of(processes, 'process')} in each pod, which has {has}. "
            f"Set --nproc-per-node={size.processes}{', or leave it out' if job.case else ''}."
        )
        yield job.place_of_command(step, "nproc").violation(WORLD_SIZE, message)


def _node_fault(command: Command, size: Size) -> tuple[str, str] | None:
    """The word at fault, and the message."""
    pods = count_of(size.pods, "pod")
    remedy = (
        "Leave --nnodes out: torchrun reads PET_NNODES." if size.is_stated else f"Set --nnodes={size.pods}."
    )
    if "standalone" in command.flags and size.pods > 1:
        return "--standalone", _standalone(size.pods)
    nodes = command.nodes(default=None if size.is_stated else "1")
    if nodes is None:
        return None
    least, most = nodes
    if least > size.most:
        return "nnodes", f"torchrun waits for {least} nodes, and the job has {pods}. {remedy}"
    if most < size.least or most == 1 < size.pods:
        fact = f"torchrun runs on {count_of(most, 'node')}, and the job has {pods}"
        return "nnodes" if "nnodes" in command.flags else "torch", f"{fact}, so they form no group. {remedy}"
    return None


def _standalone(pods: int) -> str:
    return (
        f"With --standalone, torchrun looks for its peers in its own pod, so the {pods} pods never form a "
        "group. Remove it."
    )


@check(jobs_alone)
def standalone_alone(submission: Submission) -> Iterator[Violation]:
    """No runtime can put this right."""
    trainer = submission.job.trainer
    if (nodes := trainer.get("numNodes", 1)) > 1 and "standalone" in Command(trainer).flags:
        path = (*TRAINER_PATH, "args" if "--standalone" in " ".join(trainer.get("args", ())) else "command")
        yield WORLD_SIZE.at(submission.manifest, path, _standalone(nodes), severity="error")


def _python_in_pytorch_job(job: Traced, step: Step) -> Iterator[Violation]:
    """Given a Master, the operator's RANK and WORLD_SIZE do connect one plain process in each pod."""
    size, asked = _size(job, step), str(job.spec.get("nprocPerNode", ""))
    size = size._replace(processes=int(asked) if re.fullmatch(r"\d{1,9}", asked) else max(size.processes, 1))
    has_ranks = any(pods.name == "Master" for pods in job.pod_sets)
    is_many = size.processes > 1 or (size.pods > 1 and not has_ranks)
    if is_many and _is_lone_python(step.command, size.processes):
        yield _not_torchrun(job, step, size)


def _not_torchrun(job: Traced, step: Step, size: Size) -> Violation:
    message = (
        f"python starts one process in each pod, and the job is sized for {size.pods * size.processes} "
        f"({size.pods} x {size.processes}) that train together. Start the script with torchrun, which alone "
        "reads the PET_ variables."
    )
    return job.place_of_command(step, "python").violation(WORLD_SIZE, message)


def _is_lone_python(command: Command, processes: int) -> bool:
    """Whether it is a plain Python that shows no sign of finding its peers. `processes` is for one pod."""
    if command.sources_a_file and processes == 1:
        return False  # The file may set RANK.
    starter, arguments = command.start
    if starter != Starter.PYTHON or command.is_from_sdk or command.mentions(_ARRANGES_ITSELF):
        return False
    if arguments[0] in ("-c", "-") and not command.mentions(_JOINS_A_GROUP):
        return False  # We see the whole program, and it needs no peers.
    return command.variables.keys().isdisjoint(("RANK", "NODE_RANK", "WORLD_SIZE"))


def _under_mpi(job: Traced, step: Step, nodes: int, ranks: int) -> Iterator[Violation]:
    command = step.command
    starter, count = command.start.starter, command.processes
    if ranks > 1 and (_is_lone_python(command, ranks) or (starter == Starter.TORCHRUN and nodes > 1)):
        message = "Only the launcher runs this command, and without mpirun no rank starts. Put mpirun first."
        yield job.place_of_command(step).violation(WORLD_SIZE, message)
    elif starter == Starter.MPIRUN and count and count < nodes:
        message = (
            f"mpirun starts {count_of(count, 'rank')}, and the job has {nodes} nodes, so some stay idle. "
            "Leave the number out: mpirun then fills the hostfile."
        )
        yield job.place_of_command(step, str(count)).violation(WORLD_SIZE, message)


def _gpus(step: Step) -> int:
    return devices(step.container.get("resources", {}), step.pods.gpu_resource)
