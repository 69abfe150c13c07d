"""srun: starts a step's tasks as one job of Flux."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from . import sharing
from .holding import hold
from .options import SRUN, Refusal, count, parse, seconds
from .pod import FLUX_STATE, TOOLS, Job, flux, say, variables_in
from .step import Step, plan, with_defaults
from .streams import Streams
from .task import PARCEL, WIRE_UP, Parcel
from .watching import Watcher
from .words import host_list, per_node

VERSION = "slurm 22.05.8"
"""The one that it was compared with. Open MPI asks."""
_MPI_TYPES = ("none", "pmi2", "pmix", "pmix_v2", "pmix_v3", "pmix_v4", "pmix_v5")
_FROM_SBATCH = ("container-mounts", "container-workdir")


def main(arguments: Sequence[str], env: dict[str, str]) -> int:
    try:
        typed, command = parse(arguments, SRUN)
    except Refusal as refusal:
        say(f"srun: error: {refusal}")
        return 255
    if "version" in typed or typed.get("mpi") == "list":
        print(VERSION if "version" in typed else "\n".join(_MPI_TYPES))
        return 0
    if not command:
        raise Refusal("No command given to execute.")
    job = Job.read()
    given = {
        **{name: job.options[name] for name in _FROM_SBATCH if name in job.options},
        **with_defaults(typed, env),
    }
    if given.get("mpi", "none") not in _MPI_TYPES:
        raise Refusal(f"--mpi needs one of {', '.join(_MPI_TYPES)}")
    patience, limit = count(given, "wait", 0) or 0, seconds(given.get("time", "0"))
    step = plan(given, job)
    number, held = hold(step, job)
    sharing.send_to([each for each in held if each])
    parcel = _parcel(command, given, env, step, number, {job.hosts[node]: held[node] for node in held})
    streams = Streams(given, parcel)
    source = _input(given)
    flux_job = _start(parcel, step, list(held), given.get("mpi", ""), has_input=source is not None)
    if source is not None:
        flux("job", "attach", flux_job, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ends_with_a_failure = given.get("kill-on-bad-exit", "0") != "0"
    return Watcher(flux_job, parcel, streams, ends_with_a_failure, patience, limit).watch()


def _parcel(
    command: list[str],
    given: Mapping[str, str],
    env: Mapping[str, str],
    step: Step,
    number: int,
    gpus: Mapping[str, list[int]],
) -> Parcel:
    pods = variables_in((FLUX_STATE / "environment").read_bytes())
    exported = _exported(given.get("export", "ALL"), env)
    changed = {name: value for name, value in exported.items() if pods.get(name) != value}
    changed = {name: value for name, value in changed.items() if not name.startswith(WIRE_UP)}
    hosts, places = list(gpus), step.places()
    mounts = [each.split(":") for each in given.get("container-mounts", "").split(",") if ":" in each]
    umask = os.umask(0)
    os.umask(umask)
    is_bound = step.gpus is not None or step.gpus_per_task
    return Parcel(
        command,
        folder=os.path.abspath(given.get("container-workdir") or given.get("chdir") or "."),
        umask=umask,
        changed={**changed, **_of_step(given, step, number, hosts)},
        removed=sorted(pods.keys() - env.keys()),
        places=places,
        hosts=hosts,
        gpus=[_share(gpus[hosts[node]], local, step) for node, local in places] if is_bound else None,
        mounts=[(os.path.abspath(each[0]), each[1]) for each in mounts if os.path.isabs(each[1])],
        has_mpi=given.get("mpi") != "none",
    )


def _exported(choice: str, env: Mapping[str, str]) -> dict[str, str]:
    entries = [each.partition("=") for each in choice.split(",")]
    names = {name for name, sign, _ in entries if not sign}
    always = ("SLURM", "LOCALDOMAIN", "CUDA_VISIBLE_DEVICES")
    kept = {name: env[name] for name in env if names & {"ALL", "all", name} or name.startswith(always)}
    return {**kept, **{name: value for name, sign, value in entries if sign}}


def _of_step(given: Mapping[str, str], step: Step, number: int, hosts: list[str]) -> dict[str, str]:
    values = {
        "NNODES STEP_NUM_NODES": len(hosts),
        "NTASKS NPROCS STEP_NUM_TASKS": sum(step.counts),
        "TASKS_PER_NODE STEP_TASKS_PER_NODE": per_node(step.counts),
        "STEP_ID STEPID": number,
        "STEP_NODELIST": host_list(hosts),
        "DISTRIBUTION": "cyclic" if step.is_cyclic else "block",
        "NTASKS_PER_NODE": given.get("ntasks-per-node"),
        "CPUS_PER_TASK": given.get("cpus-per-task"),
        "GPUS_PER_NODE": given.get("gpus-per-node"),
        "GPUS_PER_TASK": given.get("gpus-per-task"),
        "GPUS_ON_NODE": step.gpus,
        "JOB_NAME": given.get("job-name"),
    }
    pairs = ((name, value) for names, value in values.items() for name in names.split())
    return {f"SLURM_{name}": str(value) for name, value in pairs if value is not None}


def _share(gpus: list[int], local: int, step: Step) -> list[int]:
    if not (gpus and step.gpus_per_task):
        return gpus
    first = local // step.tasks_per_gpu * step.gpus_per_task
    return [gpus[each % len(gpus)] for each in range(first, first + step.gpus_per_task)]


def _input(given: Mapping[str, str]) -> int | None:
    """What every task reads. None if there is nothing."""
    name = given.get("input", "all")
    if name.isdecimal() or "%" in name:
        raise Refusal("--input can't choose a task here. Let the task open its file.")
    source = 0 if name == "all" else os.open(os.devnull if name == "none" else name, os.O_RDONLY)
    return None if os.path.samestat(os.fstat(source), os.stat(os.devnull)) else source


def _start(parcel: Parcel, step: Step, nodes: list[int], mpi: str, has_input: bool) -> str:
    """Flux is told of more cores than any step needs, so it starts each at once where `hold` put it."""
    settings = ["cpu-affinity=off", "gpu-affinity=off", "exit-timeout=none", "output.stderr.buffer.type=line"]
    options = [f"-N{len(nodes)}", f"-n{sum(step.counts)}", f"--requires=rank:{','.join(map(str, nodes))}"]
    options += ["--taskmap=cyclic"] * step.is_cyclic + [f"--input={os.devnull}"] * (not has_input)
    options += [f"-o{each}" for each in settings] + _for_mpi(mpi, parcel)
    task = ["/bin/bash", "/etc/flux-config/task.sh", str(FLUX_STATE), str(TOOLS / "task")]
    started = flux("submit", "--env=-*", f"--env={PARCEL}*", *options, *task, env=parcel.as_variables())
    flux_job = started.communicate()[0].decode().strip()
    if started.returncode:
        raise Refusal("Flux refused the step")
    return flux_job


def _for_mpi(mpi: str, parcel: Parcel) -> list[str]:
    """Flux's own PMI serves MPICH and Open MPI 4. Open MPI 5 speaks only PMIx, which needs a plugin."""
    if not parcel.has_mpi:
        return ["-opmi=off"]
    has_version_5 = shutil.which("prted", path=parcel.changed.get("PATH") or _pods_path())
    plugin = FLUX_STATE / "pmix.lua"
    if not (mpi.startswith("pmix") and has_version_5):
        return []
    if not plugin.exists():
        raise Refusal("Open MPI 5 needs PMIx, and this Flux has no plugin for it. Start it with mpirun.")
    return [f"-ouserrc={plugin}", "-opmi=pmix"]


def _pods_path() -> str:
    return variables_in((FLUX_STATE / "environment").read_bytes()).get("PATH", os.defpath)
