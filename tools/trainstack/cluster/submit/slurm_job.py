"""The job that a Slurm script asks for: its size, Slurm's variables, and the files that run it."""

import json
import os
import re
import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from trainstack.cluster.submit.checks import RUNS_ONCE
from trainstack.cluster.submit.model import Order
from trainstack.cluster.submit.objects import Program
from trainstack.cluster.submit.script import Script, placed, seconds_in
from trainstack.cluster.submit.script_image import image_of
from trainstack.documents import TrainstackError, data_root
from trainstack.resident import slurm
from trainstack.resident.slurm import options
from trainstack.resident.slurm.pod import Job
from trainstack.resident.slurm.words import per_node, spread
from trainstack.trainer.commands import SUBMIT_TOOLS

_ECHOED = (
    *("ntasks-per-node", "ntasks-per-gpu", "ntasks-per-core", "cpus-per-task", "distribution"),
    *("gpus", "gpus-per-node", "gpus-per-task", "gpu-bind"),
)
"""The options that a script finds again as variables."""
_RENAMED = {"account": "JOB_ACCOUNT", "partition": "JOB_PARTITION", "qos": "JOB_QOS"}
_CORES_FOR_FLUX = 1024
"""srun itself keeps steps apart. With this many on each node, Flux never holds one back."""


@dataclass(frozen=True)
class _Size:
    nodes: int
    tasks: list[int]
    """Of each node."""
    states_tasks: bool
    gpus: int | None
    """Of each node. None for all that it has."""


def order_of(script: Script, flags: Order, gpus_of_a_node: int) -> Order:
    """The flags, and the script's options where no flag is given."""
    given, size = script.given, _size(script, flags, gpus_of_a_node)
    if not re.fullmatch(r"(?:B:)?(?:(?:SIG)?TERM|15)(?:@\d+)?", given.get("signal", "TERM")):
        remedy = "Save on SIGTERM, which comes at the limit with time to save, and remove the option."
        raise TrainstackError("--signal can't be honoured here", script.place("signal"), remedy)
    env = {**dict(_exported(script)), **flags.env}
    seconds = (
        seconds_in(given.get("time", "0"), script.place("time")) if flags.seconds is None else flags.seconds
    )
    cpus = size.tasks[0] * (_count(script, "cpus-per-task") or 1)
    shares = {"mem": 1, "mem-per-cpu": cpus, "mem-per-gpu": size.gpus or 0}
    memory = max(_bytes(script, name) * times for name, times in shares.items())
    return replace(
        flags,
        name=flags.name or given.get("job-name") or Path(script.file).name,
        nodes=size.nodes,
        gpus=size.gpus,
        seconds=seconds,
        image=flags.image or image_of(script, env),
        env=env,
        requests={"cpu": cpus, **({"memory": memory} if memory else {})},
    )


def program_of(script: Script, order: Order, gpus: int) -> Program:
    """`order` is what `order_of` gave, and `gpus` what each node gets."""
    size = _size(script, replace(order, gpus=gpus), gpus)
    cpus = 0 if "exclusive" in script.given else order.requests["cpu"]
    job = Job(size.nodes, gpus, cpus, _variables(script, order, size), dict(script.given))
    starter = (data_root() / "manifests/submit/slurm.sh").read_bytes()
    files = {
        **{
            f"slurm/{each.name}": each.read_bytes()
            for each in sorted(Path(slurm.__file__).parent.glob("*.py"))
        },
        **dict.fromkeys(("batch", "task", "srun", "scontrol"), starter),
        "job.json": json.dumps(asdict(job)).encode(),
        "slurm_script": script.content,
    }
    # AWS's scripts name the second folder.
    commands = {
        f"{folder}/{each}": each for folder in ("/usr/bin", "/opt/slurm/bin") for each in ("srun", "scontrol")
    }
    env = {RUNS_ONCE: "true", "FLUX_PROCS_PER_NODE": "1", "FLUX_CPUS_PER_NODE": str(_CORES_FOR_FLUX)}
    return Program((f"{SUBMIT_TOOLS}/batch", *order.words), files, commands, env)


def _count(script: Script, name: str, least: int = 1) -> int | None:
    with placed(script.place(name)):
        return options.count(script.given, name, least)


def _size(script: Script, flags: Order, gpus_of_a_node: int) -> _Size:
    tasks, on_a_node = _count(script, "ntasks"), _count(script, "ntasks-per-node")
    per_task, total = _count(script, "gpus-per-task", 0), _count(script, "gpus", 0)
    nodes = flags.nodes or _count(script, "nodes")
    if not nodes:
        by_tasks = -(-tasks // on_a_node) if tasks and on_a_node else 1
        each = _count(script, "gpus-per-node", 0) or gpus_of_a_node
        wanted = total or (tasks or 1) * (per_task or 0)
        nodes = max(by_tasks, -(-wanted // each) if each else 1)
    if tasks and tasks < nodes and not flags.nodes:
        nodes = tasks
    with placed(script.place("gres" if "gres" in script.given else "gpus-per-node")):
        gpus = options.gpus_per_node(script.given, nodes)
    if not tasks and on_a_node:
        tasks = nodes * on_a_node
    elif not tasks and gpus and (per_gpu := _count(script, "ntasks-per-gpu")):
        tasks = nodes * gpus * per_gpu
    elif not tasks and total and per_task:
        tasks = total // per_task
    counts = spread(max(tasks or nodes, nodes), nodes)
    if gpus is None and per_task is not None:
        gpus = counts[0] * per_task
    if gpus is None and "exclusive" not in script.given:
        gpus = 0
    return _Size(nodes, counts, bool(tasks or per_task), gpus if flags.gpus is None else flags.gpus)


def _bytes(script: Script, name: str) -> int:
    """0 asks for all that a node has."""
    if not (found := re.fullmatch(r"(\d{1,9})(?:([KMGT])B?)?", script.given.get(name, "0").upper())):
        raise TrainstackError(f"--{name} needs a size such as 64G", script.place(name))
    return int(found[1]) << 10 * "_KMGT".index(found[2] or "M")


def _exported(script: Script) -> Iterator[tuple[str, str]]:
    """Of the submitter's variables, the job gets only those that --export names."""
    for entry in script.given.get("export", "").split(","):
        name, is_given, value = entry.partition("=")
        if is_given or (name in os.environ and name not in ("PATH", "HOME", "LD_LIBRARY_PATH")):
            yield name, value if is_given else os.environ[name]


def _variables(script: Script, order: Order, size: _Size) -> dict[str, str]:
    given = script.given
    values = {
        "JOB_ID JOBID": 10**8 + secrets.randbelow(2**31 - 10**8),
        "JOB_NAME": order.name,
        "CLUSTER_NAME": "trainstack",
        "NNODES JOB_NUM_NODES": size.nodes,
        "TASKS_PER_NODE": per_node(size.tasks),
        "NTASKS NPROCS": sum(size.tasks) if size.states_tasks else None,
        "GPUS_ON_NODE": size.gpus,
        "JOB_GPUS": ",".join(map(str, range(size.gpus or 0))),
        "MEM_PER_NODE": _bytes(script, "mem") // 2**20,
        **{name.upper().replace("-", "_"): given.get(name) for name in _ECHOED},
        **{variable: given.get(name) for name, variable in _RENAMED.items()},
    }
    # --gpus may have overridden the script's counts.
    if "gpus-per-node" in given and _count(script, "gpus-per-node", 0) != size.gpus:
        values["GPUS_PER_NODE"] = str(size.gpus)
    if (_count(script, "gpus-per-task", 0) or 0) * size.tasks[0] > (size.gpus or 0):
        values["GPUS_PER_TASK"] = (size.gpus or 0) // size.tasks[0]
    return {f"SLURM_{name}": str(value) for names, value in values.items() for name in names.split() if value}
