"""Running another program, such as helm, for its output."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainstack.documents import limits
from trainstack.documents.errors import Location, TrainstackError, YamlError


@dataclass(frozen=True)
class ProgramResult:
    code: int
    stdout: str
    stderr: str


def run_program(
    program: str,
    arguments: Sequence[str | Path],
    timeout: float = limits.PROGRAM_SECONDS,
    env: Mapping[str, str] | None = None,
    *,
    about: Location | None = None,
) -> ProgramResult:
    """Run a program to its end. A non-zero exit is the caller's to judge.

    `env` adds to the environment. `about` is the input that a limit is blamed on.
    """
    command = f"{Path(program).name} {arguments[0]}"
    # The output goes to files, so that too much of it is never read.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            done = subprocess.run(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                timeout=timeout,
                env={**os.environ, **(env or {})},
            )
        except subprocess.TimeoutExpired:
            raise TrainstackError(f"{command} did not finish in {timeout:.0f} seconds", about) from None
        except OSError as error:
            raise TrainstackError(f"can't run it: {error.strerror}", Location(program)) from None
        if max(os.fstat(each.fileno()).st_size for each in (stdout, stderr)) > limits.FILE_BYTES:
            limit = limits.FILE_BYTES // limits.MIB
            cause = f"the output of {command} is larger than the limit of {limit} MiB"
            raise YamlError("limit", cause, about or Location(program), "Split it into smaller parts.")
        stdout.seek(0)
        stderr.seek(0)
        output, errors = stdout.read(), stderr.read(limits.MIB)
    return ProgramResult(done.returncode, output.decode(errors="replace"), errors.decode(errors="replace"))
