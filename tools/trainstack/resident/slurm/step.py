"""What one call of srun asks for: how many tasks, on which nodes, with which GPUs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .options import Refusal, count, gpus_per_node
from .pod import Job, say
from .words import hosts_in, spread

_FROM_VARIABLES = {
    "SLURM_NNODES": "nodes",
    "SLURM_NTASKS": "ntasks",
    "SLURM_NTASKS_PER_NODE": "ntasks-per-node",
    "SLURM_GPUS_PER_TASK": "gpus-per-task",
    "SLURM_GPU_BIND": "gpu-bind",
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
    "SLURM_DISTRIBUTION": "distribution",
    "SLURM_EXPORT_ENV": "export",
    "SLURM_MPI_TYPE": "mpi",
    "SLURM_LABELIO": "label",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_WAIT": "wait",
    "SLURM_OVERLAP": "overlap",
    "SLURM_EXACT": "exact",
    "SLURM_STEP_ID": "overlap",  # A task's own srun would wait for that task.
}


@dataclass(frozen=True)
class Step:
    counts: list[int]
    """The tasks of each of its nodes."""
    required: list[int]
    allowed: list[int]
    """The job's nodes that it must take, and those that it may."""
    is_cyclic: bool
    cpus: int | None
    """That each task holds. None if the step holds whole nodes, and 0 if it shares them with any other."""
    gpus: int | None
    """Of each node, if it chooses some."""
    gpus_per_task: int
    tasks_per_gpu: int

    def places(self) -> list[tuple[int, int]]:
        """For each task, the number of its node within the step, and its own number on that node."""
        places = [(node, local) for node, tasks in enumerate(self.counts) for local in range(tasks)]
        return sorted(places, key=lambda each: each[::-1]) if self.is_cyclic else places


def with_defaults(typed: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: env[variable] for variable, name in _FROM_VARIABLES.items() if variable in env}
    if "ntasks-per-node" in typed:
        inherited.pop("ntasks", None)
    if typed.keys() & {"gres", "gpus", "gpus-per-node"}:
        inherited.pop("gpus-per-task", None)
    return {**inherited, **typed}


def plan(given: Mapping[str, str], job: Job) -> Step:
    required, excluded = (_nodes_in(given, name, job) for name in ("nodelist", "exclude"))
    allowed = [each for each in range(count(given, "relative", 0) or 0, job.nodes) if each not in excluded]
    nodes, tasks = max(count(given, "nodes") or job.nodes, len(required)), count(given, "ntasks")
    if tasks and tasks < nodes:
        say(f"srun: Warning: can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}")
        nodes = tasks
    if nodes > len(allowed) or not set(required) <= set(allowed):
        raise Refusal(f"Only allocated {len(allowed)} nodes asked for {nodes}")
    counts = spread(tasks or nodes * (count(given, "ntasks-per-node") or 1), nodes)
    order = re.split("[:,]", given.get("distribution", "block"))[0]
    if order not in ("block", "cyclic", "*", "pack", "nopack"):
        raise Refusal(f"--distribution={order} can't be honoured here. Use block or cyclic.")
    cpus = count(given, "cpus-per-task") or (1 if given.keys() & {"exact", "exclusive"} else None)
    per_task, per_gpu = _binding(given)
    gpus = gpus_per_node(given, nodes)
    if gpus is None and "gpus-per-task" in given:
        gpus = max(counts) * (count(given, "gpus-per-task", 0) or 0)
    if (gpus or 0) > job.gpus:
        raise Refusal(f"the step asks for {gpus} GPUs on a node, and the job has {job.gpus} there")
    held = 0 if "overlap" in given else None if "whole" in given else cpus
    return Step(counts, required[:nodes], allowed, order == "cyclic", held, gpus, per_task, per_gpu)


def _nodes_in(given: Mapping[str, str], name: str, job: Job) -> list[int]:
    text = given.get(name, "")
    if "/" in text:
        with open(text) as file:
            text = file.read()
    hosts = list(dict.fromkeys(each.partition(".")[0] for each in hosts_in(text)))
    if name == "nodelist" and (unknown := [each for each in hosts if each not in job.hosts]):
        raise Refusal(f"{unknown[0]} is none of the job's nodes. $SLURM_JOB_NODELIST has them.")
    return [job.hosts.index(each) for each in hosts if each in job.hosts]


def _binding(given: Mapping[str, str]) -> tuple[int, int]:
    """The GPUs that each task sees, or 0 for all of the step's, and how many tasks share them."""
    binding = given.get("gpu-bind", "").replace("verbose", "").strip(",")
    if not binding:
        per_gpu = count(given, "ntasks-per-gpu")
        return (1, per_gpu) if per_gpu else (count(given, "gpus-per-task", 0) or 0, 1)
    if found := re.fullmatch(r"(per_task|single):([1-9]\d{0,3})", binding):
        return (int(found[2]), 1) if found[1] == "per_task" else (1, int(found[2]))
    if binding not in ("none", "closest"):
        raise Refusal(f"--gpu-bind={binding} can't be honoured here. Use per_task:N, single:N or none.")
    return 0, 1
