"""Commands that don't start as they are meant to. The `trainer` package has the model of each reader."""

from collections.abc import Iterator

from trainstack.documents import dig
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.rules.checks import check, jobs
from trainstack.lint.rules.job import count_of, world_size
from trainstack.lint.rules.job.alike import by_command
from trainstack.trainer import collectives, mpirun, shell_syntax, torchrun, unexpanded
from trainstack.trainer.commands import Fault, Starter
from trainstack.trainer.constants import LAUNCHER, NODE
from trainstack.trainer.mpirun import Hosts
from trainstack.trainer.policies.mpi import hostfile_of
from trainstack.trainer.policies.torch import RESERVED_ENV
from trainstack.trainer.torchrun import Meeting, Member
from trainstack.workloads import kubeflow
from trainstack.workloads.model import Job, Place, Program, whole_number
from trainstack.workloads.programs import programs_of
from trainstack.workloads.trainjob import TrainerJob

_PROCESSES = "PET_NPROC_PER_NODE"


@check(jobs, alike=by_command)
def start(job: Job) -> Iterator[Violation]:
    programs = programs_of(job)
    for program in programs:
        settings = collectives.faults(program.command, spans_pods=_spans_pods(job, program))
        for fault in (*_text(job, program), *settings):
            yield _violation(job, program, fault)
        if program.command.start.starter == Starter.TORCHRUN:
            yield from _torchrun(job, program, programs)
        elif program.command.start.starter == Starter.MPIRUN and not job.is_runtime:
            yield from _mpirun(job, program)


def _spans_pods(job: Job, program: Program) -> bool:
    """Whether the container is surely one of a group of pods."""
    if not (size := world_size.size_of(job, program)):
        return False
    nodes = program.command.nodes()
    return size.pods > 1 if size.is_stated else bool(nodes and nodes[0] > 1)


def _violation(job: Job, program: Program, fault: Fault, *, is_sure: bool = True) -> Violation:
    severity: Severity = "error" if fault.is_fatal and is_sure else "warning"
    return _place(job, program, fault).violation(fault.rule, fault.message, severity)


def _place(job: Job, program: Program, fault: Fault) -> Place:
    source = fault.source
    if source == _PROCESSES and job.manifest.kind == kubeflow.PYTORCH_JOB:
        is_elastic = dig(job.spec, "elasticPolicy", "nProcPerNode")
        return job.place_in_spec(*(("elasticPolicy", "nProcPerNode") if is_elastic else ("nprocPerNode",)))
    is_set_anew = any(name == source for name, _ in program.command.set_variables)
    return program.place_of_command(source) if is_set_anew else program.place_of_variable(source)


def _text(job: Job, program: Program) -> Iterator[Fault]:
    command = program.command
    trains = job.has_peers or bool(program.gpus) or command.start.starter != Starter.OTHER
    yield from unexpanded.faults(command, trains=trains, is_final=job.scope.complete or command.is_as_typed)
    # A job's command leaves its runtime's args behind, which nobody misses.
    trainer = job.given.trainer if isinstance(job, TrainerJob) else {}
    has_stale_args = "command" in trainer and "args" not in trainer and "args" in program.container
    yield from (each for each in shell_syntax.faults(command) if each.is_fatal or not has_stale_args)


def _torchrun(job: Job, program: Program, programs: list[Program]) -> Iterator[Violation]:
    command = program.command
    # Trainer's own variables come from fields, which have their own rules.
    of_trainer = RESERVED_ENV if isinstance(job, TrainerJob) else ()
    for fault in torchrun.option_faults(command):
        if fault.source not in of_trainer:
            yield _violation(job, program, fault)
    if job.is_runtime:
        return
    source, processes = command.source_of("nproc-per-node"), torchrun.processes(command)
    if processes and source not in of_trainer and processes > program.gpus > 0:
        yield from _shared_gpus(job, program, program, f"{_field(job, source)} starts", processes, source)
    for fault in () if program.pods.lacks_runtime else torchrun.missing_gpus(command):
        yield _violation(job, program, fault, is_sure=False)  # Some nodes show their GPUs to any container.
    yield from _rendezvous(job, program, programs)


def _field(job: Job, source: str) -> str:
    return "nprocPerNode" if source == _PROCESSES and job.manifest.kind == kubeflow.PYTORCH_JOB else source


def _rendezvous(job: Job, program: Program, programs: list[Program]) -> Iterator[Violation]:
    size, command = world_size.size_of(job, program), program.command
    if size is None or world_size.node_fault(command, size) or program.pods.count < 1:
        return
    nodes = command.nodes()
    if not nodes and not (size.is_stated and size.pods > 1):
        return
    # The containers of one pod share its address, and may each be a node.
    running = [each for each in programs if each.command.start.starter == Starter.TORCHRUN]
    if len({each.pods for each in running}) < len(running):
        return
    # One that is given another number of nodes, such as an evaluation, is no peer.
    running = [each for each in running if each.command.nodes() == nodes]
    members = [Member(each.command, each.pods.count) for each in running]
    total = sum(pods.count for pods in job.pod_sets)
    groups = max(total // max(nodes[1], 1), 1) if nodes and not size.is_stated else 1
    meeting = Meeting(members, groups)
    for fault in meeting.faults(members[running.index(program)]):
        yield _violation(job, program, fault, is_sure=size.is_stated and not program.pods.lacks_runtime)


def _mpirun(job: Job, program: Program) -> Iterator[Violation]:
    hosts, worker = _nodes_of(job, program)
    placement = mpirun.place(program.command, hosts)
    if placement is None:
        return
    if placement.refusal:
        yield _violation(job, program, placement.refusal, is_sure=not program.pods.lacks_runtime)
    # For a TrainJob's own count, see `resources.processes_and_gpus`.
    is_ours = placement.source or not isinstance(job, TrainerJob)
    if is_ours and not placement.refusal and worker and placement.per_node > worker.gpus > 0:
        cause = f"With {placement.source or 'slotsPerWorker'}, mpirun starts"
        yield from _shared_gpus(job, program, worker, cause, placement.per_node, placement.source)


def _nodes_of(job: Job, launcher: Program) -> tuple[Hosts | None, Program | None]:
    """The hostfile that the launcher is given, and the container that runs the ranks."""
    if isinstance(job, TrainerJob):
        return _of_train_job(job, launcher)
    if job.manifest.kind != kubeflow.MPI_JOB:
        is_alone = sum(pods.count for pods in job.pod_sets) == 1 and not job.has_peers
        return (Hosts(1, None), launcher) if is_alone else (None, None)
    workers = [each for each in job.programs if each.pods.name == kubeflow.WORKER]
    if launcher.pods.name != kubeflow.LAUNCHER or not workers:
        return None, None
    # Training Operator lists a launcher that has GPUs.
    runs_ranks = job.spec.get("runLauncherAsWorker") if kubeflow.uses_ssh(job.manifest) else launcher.gpus
    hosts = Hosts(
        nodes=workers[0].pods.count + bool(runs_ranks),
        slots=max(whole_number(job.spec.get("slotsPerWorker", 1), 0), 0) or None,
        field="slotsPerWorker",
        is_open_mpi=job.spec.get("mpiImplementation") in (None, "OpenMPI"),
    )
    return hosts, max(workers, key=lambda each: each.gpus)


def _of_train_job(job: TrainerJob, launcher: Program) -> tuple[Hosts | None, Program | None]:
    trainer = job.given.trainer
    if job.lacks_runtime and trainer.get("numNodes", 0) > 1:
        return Hosts(trainer["numNodes"], trainer.get("numProcPerNode"), "numProcPerNode"), launcher
    if job.joined.runtime.policy != "mpi" or launcher.pods.name != LAUNCHER:
        return None, None
    nodes = (each for each in job.programs if each.pods.name == NODE and each.container["name"] == NODE)
    return hostfile_of(job.joined), next(nodes, None)


def _shared_gpus(
    job: Job, program: Program, worker: Program, cause: str, processes: int, source: str
) -> Iterator[Violation]:
    if not torchrun.may_see_all_gpus(worker.container):
        message = (
            f"{cause} {processes} processes in a pod that has {count_of(worker.gpus, 'GPU')}. "
            "NCCL refuses two ranks on one GPU. Start one process for each."
        )
        yield _violation(job, program, Fault(torchrun.PROCESSES_AND_GPUS, message, source))
