"""How a container starts its training processes: by torchrun, by mpirun, or as one plain Python.

Whatever could arrange more than we see, such as `./run.sh` or `accelerate launch`, gives no answer.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from trainstack.trainer import shell

_CHORES = frozenset(
    """
    : [ [[ test true false for break continue cd pushd popd pwd set unset ulimit umask trap wait exit
    echo printf cat tee head grep sed awk cut tr sort wc ls df du mkdir rm cp mv ln touch chmod chown
    tar unzip date hostname env printenv which sleep ldconfig nvidia-smi pip pip3 apt apt-get git curl wget
    aws gsutil gcloud hf huggingface-cli wandb
    """.split()  # noqa: SIM905
)
"""Programs that start no training."""
_PYTHON = re.compile(r"python[\d.]*")
_TORCHRUN_MODULES = ("torch.distributed.run", "torch.distributed.launch")
_OTHER_LAUNCHERS = re.compile(
    r"launch|accelerate|deepspeed(?!\w)|torchtune|torchx|torchrun|horovod|composer|(?:^|/)(?:tune|ray)(?:\.|$)"
)
"""Found in the name of a Python module or script that may start others."""
_STARTS_TRAINING = re.compile(r"run|train|start|launch|entry")
"""Found in the name of a sourced file that may do more than set variables."""
_IDLE_LOOP = re.compile(r"\bwhile\s+(?:true|:)\s*(?:;\s*)?do\s+sleep\s+\w+\s*(?:;\s*)?done[\s;]*\Z")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_WEEK = 7 * _SECONDS["d"]
_MPIRUN = re.compile(r"(?:mpirun|mpiexec|orterun|prterun)(?:\.\w+)?")


class Starter(Enum):
    PYTHON = auto()
    TORCHRUN = auto()
    MPIRUN = auto()
    CHORE = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Start:
    """A program, and its arguments."""

    starter: Starter
    arguments: Sequence[str] = ()
    path: str = ""
    """For mpirun, the program as it is written."""


def start_of(script: shell.ShellScript) -> Start:
    commands = (each for each in script.commands if script.branches or not _only_sets_up(each))
    starts = [each for each in map(_classify, commands) if each.starter != Starter.CHORE]
    launchers = [each for each in starts if each.starter != Starter.PYTHON]
    if not launchers:
        return starts[-1] if starts else Start(Starter.OTHER)
    # An unknown program before the launcher prepares something. After it, or in its stead, it may train.
    rivals = launchers if script.branches else [x for x in launchers if x.starter != Starter.OTHER]
    return launchers[-1] if all(each == launchers[-1] for each in rivals) else Start(Starter.OTHER)


def sources_a_file(script: shell.ShellScript) -> bool:
    """Also by `export $(cat FILE)`."""
    sourcing = (x for x in script.commands if x[0] in ("source", ".", "eval") or x[0].startswith(("$(", "`")))
    return any(_classify(each).starter != Starter.CHORE for each in sourcing)


def _only_sets_up(words: Sequence[str]) -> bool:
    """As `source env.sh` does."""
    return words[0] in ("source", ".") and not _STARTS_TRAINING.search(shell.program("".join(words[1:2])))


def runs_for_ever(script: shell.ShellScript, words: Sequence[str]) -> bool:
    if not script.commands or script.has_timeout or words[-1].rstrip().endswith("&"):
        return False
    *earlier, last = script.commands
    if list(last) == ["wait"]:
        return any(map(_is_endless, earlier)) and not any("kill" in each[0] for each in earlier)
    return _is_endless(last) or (last[0] == "sleep" and bool(_IDLE_LOOP.search(words[-1])))


def _is_endless(words: Sequence[str]) -> bool:
    name, rest = shell.program(words[0]), words[1:]
    if name == "sshd":
        return any(re.fullmatch(r"-[a-z]*D[a-z]*", word) for word in rest)
    if name == "tail":
        return len(rest) == 2 and rest[0] in ("-f", "-F")
    if name != "sleep" or len(rest) != 1:
        return False
    time = re.fullmatch(r"(\d{1,20})([smhd]?)", rest[0])
    return int(time[1]) * _SECONDS[time[2]] >= _WEEK if time else rest[0] in ("inf", "infinity")


def _classify(words: Sequence[str]) -> Start:
    name, rest = shell.program(words[0]), words[1:]
    if name == "torchrun":
        return Start(Starter.TORCHRUN, rest)
    if _MPIRUN.fullmatch(name):
        return Start(Starter.MPIRUN, rest, words[0])
    if _PYTHON.fullmatch(name):
        return _classify_python(rest)
    if name.endswith(".py"):
        return _classify_python(words)
    activates = (name in ("source", ".", "conda") and "activate" in " ".join(rest)) or name in _CHORES
    return Start(Starter.CHORE if activates else Starter.OTHER)


def _classify_python(arguments: Sequence[str]) -> Start:
    at = 0
    while at < len(arguments) and arguments[at].startswith("-") and arguments[at] not in ("-c", "-"):
        at += 2 if arguments[at] in ("-W", "-X") else 1
    target, rest = "".join(arguments[at : at + 1]), arguments[at + 1 :]
    if target in _TORCHRUN_MODULES or shell.program(target) == "torchrun":
        return Start(Starter.TORCHRUN, [word for word in rest if word not in ("--use-env", "--use_env")])
    if target in ("pip", "venv", "ensurepip"):
        return Start(Starter.CHORE)
    if _OTHER_LAUNCHERS.search(shell.program(target)) or not shell.is_known(shell.program(target)):
        return Start(Starter.OTHER)
    return Start(Starter.PYTHON, arguments[at:] or ("-",))
