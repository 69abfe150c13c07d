"""The function behind `submit`. A team member's rights will do."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from trainstack.api.arguments import PathLike, checked
from trainstack.api.job_life import check_namespace, on_cluster
from trainstack.cluster.submit import run
from trainstack.cluster.submit.model import Order, Submission
from trainstack.cluster.submit.script import Script, around_srun, read_script, seconds_in
from trainstack.documents import Location, TrainstackError

__all__ = ["Submission", "submit"]

_MOST_NODES = 10_000


@checked
def submit(
    *words: str,
    script: PathLike | None = None,
    namespace: str | None = None,
    name: str | None = None,
    nodes: int | None = None,
    gpus: int | None = None,
    runtime: str | None = None,
    image: str | None = None,
    env: Mapping[str, str] | None = None,
    priority: str | None = None,
    time: str | None = None,
    dir: PathLike = ".",
    include: Iterable[PathLike] = (),
    volume: str | None = None,
    dry_run: bool = False,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
) -> Submission:
    """Run the command `words` in a snapshot of `dir`. With a Slurm `script`, they are its arguments.

    `time` is written as for the flag. To follow the job, give the result's `job` to `logs`.
    """
    check_namespace(namespace)
    for flag, count, least in (("--nodes", nodes, 1), ("--gpus", gpus, 0)):
        if count is not None and not least <= count <= _MOST_NODES:
            raise TrainstackError(f"must be from {least} to {_MOST_NODES:,}", Location(flag))
    variables = _variables(env or {})
    for text in (*words, *variables.values(), name or "", image or ""):
        if re.search("[\0\ud800-\udfff]", text):
            raise TrainstackError("an argument is not valid UTF-8", remedy="Check the arguments' encoding.")
    seconds = None if time is None else seconds_in(time, Location("--time"))
    order = Order(words, name, nodes, gpus, seconds, runtime, image, priority, volume, variables)
    batch = read_script(Path(script), Path(dir)) if script is not None else _script_for(words)
    with on_cluster(kubeconfig, context) as (connection, live):
        place, included = namespace or live.namespace, [Path(each) for each in include]
        return run.submit(connection, live, place, order, batch, Path(dir), included, is_trial=dry_run)


def _variables(env: Mapping[str, str]) -> dict[str, str]:
    for key, value in env.items():
        if not (isinstance(key, str) and isinstance(value, str) and re.fullmatch(r"[A-Za-z_.-][\w.-]*", key)):
            remedy = "Write NAME=VALUE, with letters, digits and _ in the name."
            raise TrainstackError("a variable's name or value can't be used", Location("--env"), remedy)
    return dict(env)


def _script_for(command: tuple[str, ...]) -> Script | None:
    """`srun` works only in a Slurm script, and such a script is no command."""
    if not (command and command[0]):
        remedy = "Write `trainstack submit -- COMMAND...`, or `trainstack submit SCRIPT` for a Slurm script."
        raise TrainstackError("there is nothing to run", remedy=remedy)
    first = command[1] if command[0] in ("bash", "sh", "sbatch") and command[1:] else command[0]
    if first.endswith((".sbatch", ".slurm")) or command[0] == "sbatch":
        remedy = f"Leave `--` out: `trainstack submit {first}`."
        raise TrainstackError("as a command, a Slurm script would have no srun", Location(first), remedy)
    return around_srun(command) if command[0] == "srun" else None
