"""What rendered jobs amount to: pods, processes, GPUs and the command."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import Any

from trainstack.documents import tables
from trainstack.documents.tables import printable
from trainstack.trainer import mpirun, shell_syntax, torchrun, unexpanded
from trainstack.trainer.commands import Command, Starter
from trainstack.trainer.constants import LAUNCHER
from trainstack.trainer.join import Joined
from trainstack.trainer.pods import command_line
from trainstack.trainer.policies.mpi import hostfile_of
from trainstack.trainer.rendezvous import with_index
from trainstack.trainer.resources import devices

_HEADER = ("TRAINJOB", "RUNTIME", "PODS", "PROCESSES", "GPUS", "COMMAND")


@dataclass(frozen=True)
class Summary:
    """One TrainJob in figures."""

    name: str
    namespace: str
    runtime: str
    pods: dict[str, int]
    """By replicated job."""
    nodes: int
    """The pods that train."""
    processes_per_node: int
    """0 if the command starts none."""
    gpus: int
    """In all pods together."""
    command: list[str]
    """Empty if the image's own is used."""
    ranks: int | None = None
    """The number that the command gives to mpirun, which may leave the last node partly idle."""

    @property
    def processes(self) -> int:
        """On all nodes together."""
        return self.ranks or self.nodes * self.processes_per_node

    def as_data(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "namespace": self.namespace or None,
            "runtime": self.runtime,
            "pods": sum(self.pods.values()),
            "replicatedJobs": self.pods,
            "nodes": self.nodes,
            "processesPerNode": self.processes_per_node,
            "processes": self.processes,
            "gpus": self.gpus,
            "command": self.command,
        }


def summarize(joined: Joined, gpu_resource: str = "") -> Summary:
    """The figures of a completed join. `gpu_resource` is the machine's."""
    launch, main = joined.launch, joined.trainer or joined.named(LAUNCHER)
    pods = {pod_set.name: pod_set.count * pod_set.replicas for pod_set in joined.pod_sets}
    gpus = sum(
        pods[pod_set.name] * devices(container.get("resources", {}), gpu_resource)
        for pod_set in joined.pod_sets
        for container in pod_set.pod["containers"]
    )
    if (nodes := launch.nodes) is None:
        nodes = pods[main.name] if main else sum(pods.values())
    container = (main.container() if main else None) or {}
    command = list(launch.command or command_line(container))
    started = Command(with_index(container), has_all=True)
    if joined.runtime.policy != "flux" and _starts_nothing(joined, started, nodes):
        per_node, total = 0, None
    else:
        nodes, per_node, total = _started(joined, started, nodes)
    job = joined.job
    return Summary(job.name, job.namespace, joined.runtime.name, pods, nodes, per_node, gpus, command, total)


def _starts_nothing(joined: Joined, command: Command, nodes: int) -> bool:
    """Whether the command exits at once, or waits for peers that never come."""
    faults = [*shell_syntax.faults(command), *unexpanded.faults(command)]
    if command.start.starter == Starter.MPIRUN and joined.runtime.policy == "mpi":
        placement = mpirun.place(command, hostfile_of(joined))
        faults += [placement.refusal] if placement and placement.refusal else []
    elif command.start.starter == Starter.TORCHRUN:
        member = torchrun.Member(command, nodes)
        faults += torchrun.option_faults(command)
        faults += torchrun.missing_gpus(command)
        if wanted := command.nodes():
            faults += torchrun.Meeting([member]).faults(member)
            # Without the torch policy, another replicated job may have the other nodes.
            most = nodes if joined.runtime.policy == "torch" else wanted[0]
            if wanted[0] > (1 if command.is_standalone else most):
                return True
    return any(each.is_fatal for each in faults)


def _started(joined: Joined, command: Command, nodes: int) -> tuple[int, int, int | None]:
    """The nodes, the processes on each, and their total if not the product. The command overrules Trainer."""
    policy, offered = joined.runtime.policy, joined.launch.processes
    starter, count = command.start.starter, command.processes
    if policy == "mpi" and starter == Starter.MPIRUN:
        if placement := mpirun.place(command, hostfile_of(joined)):
            return placement.nodes, placement.per_node, placement.ranks
        if count and nodes > 0:  # Where they run is not known.
            return min(nodes, count), ceil(count / nodes), count
    if policy == "mpi" and starter in (Starter.PYTHON, Starter.TORCHRUN):
        return 1, count or 1, None
    if policy != "torch" or starter not in (Starter.PYTHON, Starter.TORCHRUN):
        return nodes, offered, None
    if "nnodes" in command.flags and not command.is_standalone and (fixed := command.nodes()):
        nodes = min(nodes, fixed[1])
    return nodes, count or offered, None


def table(summaries: Iterable[Summary]) -> str:
    """A header, and a line for each job."""
    return tables.table(_HEADER, map(_cells, summaries))


def _cells(job: Summary) -> tuple[str, ...]:
    parts = ", ".join(f"{count} {name}" for name, count in job.pods.items())
    return (
        f"{job.namespace}/{job.name}" if job.namespace else job.name,
        job.runtime,
        f"{sum(job.pods.values())}" + (f" ({parts})" if len(job.pods) > 1 else ""),
        f"{job.processes} ({job.nodes} x {job.processes_per_node})" if job.processes else "0 (none starts)",
        str(job.gpus),
        printable(shlex.join(map(_first_line, job.command))) or "(the image's own)",
    )


def _first_line(word: str) -> str:
    """An inline script is cut short."""
    line, _, rest = word.strip("\n").partition("\n")
    return f"{line} ..." if rest else word
