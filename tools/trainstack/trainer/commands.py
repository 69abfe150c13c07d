"""How a container starts its training processes: by torchrun, by mpirun, or as one plain Python.

Whatever could arrange more than we see, such as `./run.sh` or `accelerate launch`, gives no answer.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache

from trainstack.kube.manifest import Object
from trainstack.trainer import shell
from trainstack.trainer.pods import command_line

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
    r"launch|accelerate|deepspeed(?!\w)|torchtune|torchx|torchrun|horovod|composer|(?:^|/)(?:tune|ray)(?:\.|$)|\$"
)
"""Found in the name of a Python module or script that may start others."""
_STARTS_TRAINING = re.compile(r"run|train|start|launch|entry")
"""Found in the name of a sourced file that may do more than set variables."""
_IDLE_LOOP = re.compile(r"\bwhile\s+(?:true|:)\s*(?:;\s*)?do\s+sleep\s+\w+\s*(?:;\s*)?done[\s;]*\Z")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_WEEK = 7 * _SECONDS["d"]
_MPIRUN = re.compile(r"(?:mpirun|mpiexec|orterun|prterun)(?:\.\w+)?")
_MPIRUN_VALUES = frozenset(
    f"{dashes}{name}"
    for name in ("x", "N", "H", "host", "hostfile", "npernode", "bind-to", "map-by", "wdir", "mca")
    for dashes in ("-", "--")
)
"""The common options of mpirun that take a value."""
_SWITCHES = ("standalone", "m", "module", "no-python", "run-path", "virtual-local-rank")
"""The options of torchrun that take no value."""
_READ_OPTIONS = ("nnodes", "nproc-per-node", "master-addr", "rdzv-endpoint")
_VARIABLE = re.compile(r"\$+(?:\((\w+)\)|\{(\w+)\}|(\w+))")
_UNKNOWN = "$?"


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


class Command:
    """A container's command with its variables. A value that is known only in the pod has a `$` in it."""

    start: Start
    """What starts the training. `Starter.OTHER` if we can't tell."""
    flags: Mapping[str, str]
    """The options on torchrun's command line. The key `$` stands for some that a variable may hold."""
    runs_for_ever: bool
    """Whether it ends in a program that never exits, as `sshd -D` and `sleep infinity`."""
    sources_a_file: bool
    """Whether a file that we don't see may set any variable."""

    def __init__(self, container: Object) -> None:
        self._container, self._words = container, tuple(command_line(container))
        self._script, self.start, self.flags, self.runs_for_ever, self.sources_a_file = _read(self._words)

    @property
    def is_from_sdk(self) -> bool:
        """Whether it is the script in which the Kubeflow SDK sends a function."""
        return any("SCRIPT << EOM" in word for word in self._words)

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Whether the pattern is found in its text, inline programs included."""
        return any(map(pattern.search, self._words))

    @cached_property
    def variables(self) -> dict[str, str]:
        """The container's and the script's. One that the script sets anew is not known."""
        return self.variables_ending("")

    def variables_ending(self, suffixes: str | tuple[str, ...]) -> dict[str, str]:
        """Some of `variables`, without the cost of the others."""
        found = {}
        for each in self._container.get("env", ()):
            if "name" in each and each["name"].endswith(suffixes):
                found[each["name"]] = _UNKNOWN if each.get("valueFrom") else str(each.get("value") or "")
        for name, value in self._script.assignments:
            if name.endswith(suffixes):
                found[name] = value if found.get(name, value) == value else _UNKNOWN
        return found

    def expand(self, text: str) -> str | None:
        """The text with the variables put in, or None if one is not known."""
        for _ in range(3 if "$" in text and not self.sources_a_file else 0):
            if len(text) < 1000:
                text = _VARIABLE.sub(lambda it: self.variables.get(it[1] or it[2] or it[3], _UNKNOWN), text)
        return None if "$" in text or "`" in text else text

    def option(self, name: str, default: str | None = None) -> str | None:
        """What torchrun gets for an option: the flag, else its `PET_` variable, else `default`."""
        variable = f"PET_{name.upper().replace('-', '_')}"
        if name in self.flags:
            return self.expand(self.flags[name])
        if "$" in self.flags or self.sources_a_file:
            return None
        if variable in self.variables:
            return self.expand(self.variables[variable])
        return None if "envFrom" in self._container else default

    def nodes(self, default: str | None = None) -> tuple[int, int] | None:
        """The least and the most nodes that torchrun runs with."""
        match = re.fullmatch(r"(\d{1,9})(?::(\d{1,9}))?", self.option("nnodes", default) or "")
        return (int(match[1]), int(match[2] or match[1])) if match else None

    @property
    def processes(self) -> int | None:
        """How many the command itself fixes: on each node or, for mpirun, in all."""
        starter, arguments = self.start.starter, self.start.arguments
        if starter == Starter.PYTHON:
            return 1
        text = self.flags.get("nproc-per-node")
        if starter == Starter.MPIRUN and ":" not in arguments:
            text = _mpirun_count(arguments)
        count = self.expand(text) if text else None
        return int(count) if count and re.fullmatch(r"[1-9]\d{0,8}", count) else None


@lru_cache(maxsize=256)
def _read(words: tuple[str, ...]) -> tuple[shell.ShellScript, Start, Mapping[str, str], bool, bool]:
    """What follows from the words alone. Many jobs have the same, so it is worked out once."""
    script = shell.read(words)
    start = _start(script)
    flags = _flags(start.arguments) if start.starter == Starter.TORCHRUN else {}
    sourcing = (each for each in script.commands if each[0] in ("source", "."))
    sources_a_file = any(_classify(each).starter != Starter.CHORE for each in sourcing)
    return script, start, flags, _runs_for_ever(script, words), sources_a_file


def _start(script: shell.ShellScript) -> Start:
    commands = (each for each in script.commands if script.branches or not _only_sets_up(each))
    starts = [each for each in map(_classify, commands) if each.starter != Starter.CHORE]
    launchers = [each for each in starts if each.starter != Starter.PYTHON]
    if not launchers:
        return starts[-1] if starts else Start(Starter.OTHER)
    # An unknown program before the launcher prepares something. After it, or in its stead, it may train.
    rivals = launchers if script.branches else [x for x in launchers if x.starter != Starter.OTHER]
    return launchers[-1] if all(each == launchers[-1] for each in rivals) else Start(Starter.OTHER)


def _only_sets_up(words: Sequence[str]) -> bool:
    """As `source env.sh` does."""
    return words[0] in ("source", ".") and not _STARTS_TRAINING.search(shell.program("".join(words[1:2])))


def _runs_for_ever(script: shell.ShellScript, words: Sequence[str]) -> bool:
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


def _flags(arguments: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            return found | ({"$": word} if word.startswith("$") else {})
        name, equals, value = word.lstrip("-").partition("=")
        name = name.replace("_", "-")
        if word.startswith("--"):  # It takes any abbreviation.
            name = next((each for each in (*_READ_OPTIONS, *_SWITCHES) if each.startswith(name)), name)
        found[name] = value if equals or name in _SWITCHES else next(words, _UNKNOWN)
    return found


def _classify(words: Sequence[str]) -> Start:
    name, rest = shell.program(words[0]), words[1:]
    if name == "torchrun":
        return Start(Starter.TORCHRUN, rest)
    if _MPIRUN.fullmatch(name):
        return Start(Starter.MPIRUN, rest)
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
    if _OTHER_LAUNCHERS.search(shell.program(target)):
        return Start(Starter.OTHER)
    return Start(Starter.PYTHON, arguments[at:] or ("-",))


def _mpirun_count(arguments: Sequence[str]) -> str | None:
    """A later `-n` may be the program's own, so it counts only before any word that could be a program."""
    for at, word in enumerate(arguments[:-1]):
        if word in ("-np", "--np", "-n", "--n"):
            return arguments[at + 1]
        earlier = arguments[max(at - 2, 0) : at]
        is_value = earlier and (earlier[-1] in _MPIRUN_VALUES or earlier[0].endswith("-mca"))
        if not (word.startswith("-") or is_value):
            break
    return None
