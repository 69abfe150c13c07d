"""Model-written batch scripts, with what Debian's Slurm 22.05 made of each.

NAME.expected holds the job's output after `normalise`, and then a line with its exit code.
A script runs in a copy of SCRIPTS, as it reads the files beside it and writes others.
"""

import re
from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")

_ARGUMENTS = {
    "arguments": ("two words", "it's", '"quoted"', "$(X)", "$$(X)", "{{id}}", "", "*", "--nodes=1", "a\\b"),
}


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    arguments: tuple[str, ...]
    expected: str
    code: int


def normalise(output):
    """The output with each host called node-N."""
    return re.sub(r"[a-z0-9-]+-node-0-(\d+)", r"node-\1", output)


def _case(path):
    expected, _, code = path.with_suffix(".expected").read_text().rpartition("exit code: ")
    return Case(path.stem, path, _ARGUMENTS.get(path.stem, ()), expected, int(code))


CASES = [_case(path) for path in sorted(SCRIPTS.glob("*.sbatch"))]
