"""Commands that start other processes than the job has pods and GPUs for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from trainstack.documents import dig
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.rules.checks import check, jobs
from trainstack.lint.rules.job import count_of
from trainstack.lint.rules.job.alike import by_command
from trainstack.trainer.commands import Command, Starter
from trainstack.trainer.constants import NODE, PLAIN
from trainstack.trainer.kubelet import UNKNOWN
from trainstack.trainer.pods import find
from trainstack.trainer.rendezvous import is_configured
from trainstack.workloads.model import Job, Program, whole_number
from trainstack.workloads.programs import programs_of
from trainstack.workloads.trainjob import TrainerJob

WORLD_SIZE = "job/world-size"

_ARRANGES_ITSELF = re.compile(
    r"PET_|(?:RANK|WORLD_SIZE)=|--(?:node.)?rank|world.size[ =]|spawn|subprocess|torchrun"
)
_JOINS_A_GROUP = re.compile(r"init_process_group|init_distributed|init_device_mesh|MPI")


@dataclass(frozen=True, eq=False, repr=False)
class Size:
    """How many pods may be meant to train together, and how many processes in each."""

    pods: int
    least: int
    most: int
    processes: int
    is_stated: bool = False
    """Whether the kind of job says that its pods are one group, and gives torchrun their number."""


@check(jobs, alike=by_command)
def commands(job: Job) -> Iterator[Violation]:
    for program in programs_of(job):
        if program.command.start.starter == Starter.TORCHRUN and (size := size_of(job, program)):
            yield from _torchrun(job, program, size)
    # The variables that a controller adds are no sign that a plain Python finds its peers.
    for program in job.programs:
        if isinstance(job, TrainerJob):
            yield from _in_train_job(job, program)
        elif job.manifest.kind == "PyTorchJob" and program.container["name"] == "pytorch":
            yield from _python_in_pytorch_job(job, program)
        elif job.manifest.kind == "MPIJob" and program.pods.name == "Launcher":
            nodes = sum(pods.count for pods in job.pod_sets if pods.name == "Worker")
            if program.container is program.pods.spec["containers"][0]:
                yield from _under_mpi(program, nodes, nodes + 1)


def size_of(job: Job, program: Program) -> Size | None:
    """The group that a torchrun in this container is meant for. None if that is not known."""
    if program.container not in program.pods.spec["containers"] or job.manifest.kind == "MPIJob":
        return None
    if not isinstance(job, TrainerJob):
        return _size(job, program)
    joined, nodes = job.joined, job.joined.nodes
    if not _is_trainer(job, program):
        return None
    if job.lacks_runtime:
        return Size(nodes, nodes, nodes, 1, is_stated=True) if "numNodes" in job.given.trainer else None
    if joined.runtime.policy == PLAIN:
        return Size(nodes, nodes, sum(pods.count for pods in job.pod_sets), program.gpus)
    if joined.runtime.policy != "torch" or not is_configured(joined):
        return None
    # Without GPUs Trainer offers a process for each CPU, which nobody asked for.
    is_asked = "numProcPerNode" in joined.job.trainer or program.gpus
    return Size(nodes, nodes, nodes, joined.launch.processes if is_asked else 1, is_stated=True)


def _is_trainer(job: TrainerJob, program: Program) -> bool:
    trainer = job.joined.trainer
    if job.is_runtime or trainer is None or job.joined.runtime.is_flux_launch:
        return False
    return program.pods.name == trainer.name and program.container["name"] == NODE


def _in_train_job(job: TrainerJob, program: Program) -> Iterator[Violation]:
    joined = job.joined
    if joined.runtime.policy == "mpi" and program.pods.name != NODE and _is_trainer(job, program):
        nodes = joined.launch.nodes or joined.nodes
        yield from _under_mpi(program, nodes, nodes * joined.launch.processes)
    size = size_of(job, program) if joined.runtime.policy == "torch" else None
    if size and size.pods * size.processes > 1 and _is_lone_python(program.command, size.processes):
        yield _not_torchrun(program, size)


def _size(job: Job, program: Program) -> Size:
    """For the kinds that Trainer doesn't make."""
    kind, spec, gpus = job.manifest.kind, job.spec, program.gpus
    total = sum(pods.count for pods in job.pod_sets)
    if kind == "PyTorchJob":
        least = whole_number(dig(spec, "elasticPolicy", "minReplicas"), total)
        most = max(whole_number(dig(spec, "elasticPolicy", "maxReplicas"), total), total)
        return Size(total, least, most, gpus, is_stated=True)
    if kind == "JobSet":
        replicas = (find(spec["replicatedJobs"], program.pods.name) or {})["replicas"]
        running = {each.pods for each in job.programs if each.command.start.starter == Starter.TORCHRUN}
        # Jobs that follow each other, as training and then evaluation, are no peers.
        is_staged = any(each.get("dependsOn") for each in spec["replicatedJobs"])
        pods = program.pods.count if is_staged else sum(each.count for each in running)
        return Size(pods, program.pods.count // max(replicas, 1), total, gpus)
    if kind == "LeaderWorkerSet":
        size = whole_number(dig(spec, "leaderWorkerTemplate", "size"), 1)
        return Size(size, size - 1, size, gpus)
    if not job.has_peers:
        return Size(1, 1, 2**31, gpus)
    return Size(program.pods.count, program.pods.count, total, gpus)


def _torchrun(job: Job, program: Program, size: Size) -> Iterator[Violation]:
    command = program.command
    severity: Severity | None = "error" if size.is_stated else None
    if fault := node_fault(command, size):
        word, message = fault
        yield program.place_of_command(word).violation(WORLD_SIZE, message, severity)
    elif (processes := command.processes) and processes < min(size.processes, program.gpus or size.processes):
        has = count_of(program.gpus, "GPU") if program.gpus else f"room for {size.processes}"
        or_omit = ", or leave it out" if isinstance(job, TrainerJob) else ""
        message = (
            f"torchrun starts {count_of(processes, 'process')} in each pod, which has {has}. "
            f"Set --nproc-per-node={size.processes}{or_omit}."
        )
        yield program.place_of_command("nproc").violation(WORLD_SIZE, message)


def node_fault(command: Command, size: Size) -> tuple[str, str] | None:
    """The word at fault, and the message."""
    pods = count_of(size.pods, "pod")
    remedy = (
        "Leave --nnodes out: torchrun reads PET_NNODES." if size.is_stated else f"Set --nnodes={size.pods}."
    )
    if command.is_standalone and size.pods > 1:
        return "--standalone", _standalone(size.pods)
    nodes = command.nodes(default=UNKNOWN if size.is_stated else "1")
    if nodes is None or not 0 < nodes[0] <= nodes[1]:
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


def _python_in_pytorch_job(job: Job, program: Program) -> Iterator[Violation]:
    """Given a Master, the operator's RANK and WORLD_SIZE do connect one plain process in each pod."""
    size, asked = _size(job, program), str(job.spec.get("nprocPerNode", ""))
    size = replace(size, processes=int(asked) if re.fullmatch(r"\d{1,9}", asked) else max(size.processes, 1))
    has_ranks = any(pods.name == "Master" for pods in job.pod_sets)
    is_many = size.processes > 1 or (size.pods > 1 and not has_ranks)
    if is_many and _is_lone_python(program.command, size.processes):
        yield _not_torchrun(program, size)


def _not_torchrun(program: Program, size: Size) -> Violation:
    message = (
        f"python starts one process in each pod, and the job is sized for {size.pods * size.processes} "
        f"({size.pods} x {size.processes}) that train together. Start the script with torchrun, which alone "
        "reads the PET_ variables."
    )
    return program.place_of_command("python").violation(WORLD_SIZE, message)


def _is_lone_python(command: Command, processes: int) -> bool:
    """Whether it is a plain Python that shows no sign of finding its peers. `processes` is for one pod."""
    if command.sources_a_file and processes == 1:
        return False  # The file may set RANK.
    starter, arguments = command.start.starter, command.start.arguments
    if starter != Starter.PYTHON or command.is_from_sdk or command.mentions(_ARRANGES_ITSELF):
        return False
    if arguments[0] in ("-c", "-") and not command.mentions(_JOINS_A_GROUP):
        return False  # We see the whole program, and it needs no peers.
    return command.variables.keys().isdisjoint(("RANK", "NODE_RANK", "WORLD_SIZE"))


def _under_mpi(program: Program, nodes: int, ranks: int) -> Iterator[Violation]:
    command = program.command
    starter, count = command.start.starter, command.processes
    if ranks > 1 and (_is_lone_python(command, ranks) or (starter == Starter.TORCHRUN and nodes > 1)):
        message = "Only the launcher runs this command, and without mpirun no rank starts. Put mpirun first."
        yield program.place_of_command().violation(WORLD_SIZE, message)
    elif starter == Starter.MPIRUN and count and count < nodes:
        message = (
            f"mpirun starts {count_of(count, 'rank')}, and the job has {nodes} nodes, so some stay idle. "
            "Leave the number out: mpirun then fills the hostfile."
        )
        yield program.place_of_command(str(count)).violation(WORLD_SIZE, message)
