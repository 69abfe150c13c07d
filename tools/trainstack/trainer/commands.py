"""A container's command as the kubelet, a shell and a launcher read it, one after the other."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from trainstack.kube.manifest import Object
from trainstack.trainer import options, shell, starters
from trainstack.trainer.kubelet import OWN_ADDRESS, UNKNOWN, Environment
from trainstack.trainer.options import Options
from trainstack.trainer.pods import command_line
from trainstack.trainer.shell import is_known
from trainstack.trainer.starters import Start
from trainstack.trainer.starters import Starter as Starter

SUBMIT_TOOLS = "/etc/trainstack-job"
"""Where a pod of `trainstack submit` has start.sh and the archive's parts."""
SUBMIT_START = ("bash", f"{SUBMIT_TOOLS}/start.sh")
"""Given a folder and then a command, it runs that command as it is."""

_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_WITH_DEFAULT = re.compile(r"\$\{(\w++):?-([^{}]*+)\}")
_OF_A_SCHEDULER = re.compile(
    r"(?:NODE_)?RANK|WORLD_SIZE|MASTER_(?:ADDR|PORT)|JOB_COMPLETION_INDEX|(?:PET|SLURM)_\w+"
    r"|LWS_(?:LEADER_ADDRESS|GROUP_SIZE|WORKER_INDEX)"
)
"""Some controllers and schedulers set these, and images don't."""
_HOSTNAME = re.compile(r"(?:\$\(|`)hostname(?: -[ifs])?[)`]")


@dataclass(frozen=True, eq=False, repr=False)
class Fault:
    """A way in which a command doesn't start as it is meant to."""

    rule: str
    message: str
    source: str
    """The variable at fault, or else a piece of the command's word."""
    is_fatal: bool = False
    """Whether no training process starts."""


class Command:
    """A container's command with its variables, after the kubelet and as far as a shell shows them."""

    start: Start
    """What starts the training. `Starter.OTHER` if we can't tell."""
    options: Options
    """Those of torchrun or mpirun."""
    runs_for_ever: bool
    """Whether it ends in a program that never exits, as `sshd -D` and `sleep infinity`."""
    sources_a_file: bool
    """Whether a file that we don't see may set any variable."""

    def __init__(
        self, container: Object, *, is_partial: bool = False, is_as_typed: bool = False, has_all: bool = False
    ) -> None:
        """With `is_partial`, the container lacks what the other half of its TrainJob adds.

        With `has_all`, it has each variable that its controller adds, and no Flux adds more.
        """
        self.container, self._is_partial, self._has_all = container, is_partial, has_all
        self.is_as_typed = is_as_typed
        """Whether `submit` wrote it, which keeps the kubelet from expanding anything."""
        written = tuple(command_line(container))
        self.written = written[3:] if written[:2] == SUBMIT_START else written
        self.words = self.written
        """As the kubelet hands them on."""
        if "$" in "".join(self.written):
            self.words = tuple(map(self.environment.expand, self.written))
        self.script, self.start, self.options, self.runs_for_ever, self.sources_a_file = _read(self.words)

    @cached_property
    def environment(self) -> Environment:
        return Environment(self.container, is_partial=self._is_partial)

    @property
    def flags(self) -> Mapping[str, str]:
        """The options on torchrun's command line."""
        return self.options.flags if self.start.starter == Starter.TORCHRUN else {}

    @property
    def replaces_entrypoint(self) -> bool:
        """If not, the words are arguments of a program that only the image names."""
        return bool(self.container.get("command"))

    @property
    def set_variables(self) -> list[tuple[str, str]]:
        """What the command itself sets, in its order: by the shell, by `env` and by `mpirun -x`."""
        return [*self.script.assignments, *self.options.exported]

    @property
    def may_have_more_variables(self) -> bool:
        return self.sources_a_file or bool(self.container.get("envFrom"))

    @property
    def is_from_sdk(self) -> bool:
        """Whether it is the script in which the Kubeflow SDK sends a function."""
        return any("SCRIPT << EOM" in word for word in self.written)

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Whether the pattern is found in its text, inline programs included."""
        return any(map(pattern.search, self.written))

    @cached_property
    def variables(self) -> dict[str, str]:
        """The container's and the script's. One that the script sets anew is not known."""
        found = {name: shell.literal(value) for name, value in self.environment.values.items()}
        for name, written in self.script.assignments:
            value = self._with_defaults(written, found)
            found[name] = value if found.get(name, value) == value else UNKNOWN
        return found

    def lacks(self, name: str) -> bool:
        """Whether it is a scheduler's variable, such as RANK, that nothing gives to this container."""
        return name not in self.variables and self._can_only_set_itself(name)

    def _can_only_set_itself(self, name: str) -> bool:
        sees_all = self._has_all and self.replaces_entrypoint and not self.may_have_more_variables
        return sees_all and bool(_OF_A_SCHEDULER.fullmatch(name))

    def _with_defaults(self, text: str, defined: Mapping[str, str]) -> str:
        """`${RANK:-0}` is 0 in a container that lacks RANK."""

        def value(match: re.Match[str]) -> str:
            return match[2] if match[1] not in defined and self._can_only_set_itself(match[1]) else match[0]

        return _WITH_DEFAULT.sub(value, text)

    def variables_ending(self, suffixes: tuple[str, ...]) -> dict[str, str]:
        """Some of `variables`. If those are plain, it is without the cost of the others."""
        entries = (each for each in self.container.get("env", ()) if each.get("name", "").endswith(suffixes))
        found = {each["name"]: each.get("value") or "$" for each in entries}
        found |= {name: "$" for name, _ in self.script.assignments if name.endswith(suffixes)}
        return {name: self.variables[name] if "$" in value else value for name, value in found.items()}

    def _variable(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name]
        if name == "RANDOM" or self.lacks(name):
            return f"${{{name}}}"
        return OWN_ADDRESS if name == "HOSTNAME" else UNKNOWN

    def resolve(self, text: str) -> str:
        """The text with what the shell puts in, as far as that is known.

        `${RANDOM}`, and a variable that the container `lacks`, stay in it.
        """
        for _ in range(0 if is_known(text) or self.sources_a_file else 3):
            if len(text) < 1000:
                text = self._with_defaults(text, self.variables)
                text = _VARIABLE.sub(lambda it: self._variable(it[1] or it[2]), text)
                text = _HOSTNAME.sub(OWN_ADDRESS, text)
        return text

    def expand(self, text: str) -> str | None:
        """The same, or None unless all of it is known."""
        resolved = self.resolve(text)
        return resolved if is_known(resolved) else None

    def setting(self, name: str, default: str = UNKNOWN) -> str:
        """What torchrun gets for an option, resolved: the flag, else its `PET_` variable, else `default`."""
        if name in self.flags:
            return self.resolve(self.flags[name])
        if self.options.is_partial or self.sources_a_file:
            return UNKNOWN
        if variable_of(name) in self.variables:
            return self.resolve(self.variables[variable_of(name)])
        return UNKNOWN if self.may_have_more_variables else default

    def source_of(self, name: str) -> str:
        """The flag as it is spelt, or the variable, that gives a launcher's option. Empty if none does."""
        variable = variable_of(name)
        return self.options.written.get(name) or (variable if variable in self.variables else "")

    @property
    def is_standalone(self) -> bool:
        """Whether it is a torchrun that looks for its peers in its own pod."""
        if self.start.starter != Starter.TORCHRUN:
            return False
        return "standalone" in self.flags or self.setting("standalone") == "1"

    def nodes(self, default: str = UNKNOWN) -> tuple[int, int] | None:
        """The least and the most nodes that torchrun runs with."""
        match = re.fullmatch(r"(\d{1,9})(?::(\d{1,9}))?", self.setting("nnodes", default))
        return (int(match[1]), int(match[2] or match[1])) if match else None

    def count(self, flag: str) -> int | None:
        """The number that one of the launcher's flags gives."""
        text = self.resolve(self.options.flags.get(flag, ""))
        return int(text) if re.fullmatch(r"[1-9]\d{0,8}", text) else None

    @property
    def processes(self) -> int | None:
        """How many the command itself fixes: on each node or, for mpirun, in all."""
        if self.start.starter == Starter.PYTHON:
            return 1
        return self.count("np" if self.start.starter == Starter.MPIRUN else "nproc-per-node")


def variable_of(option: str) -> str:
    """The variable from which torchrun reads an option."""
    return f"PET_{option.upper().replace('-', '_')}"


@lru_cache(maxsize=256)
def _read(words: tuple[str, ...]) -> tuple[shell.ShellScript, Start, Options, bool, bool]:
    """What follows from the words alone. Many jobs have the same, so it is worked out once."""
    script = shell.read(words)
    start = starters.start_of(script)
    split = {Starter.TORCHRUN: options.of_torchrun, Starter.MPIRUN: options.of_mpirun}.get(start.starter)
    given = split(start.arguments) if split else Options()
    return script, start, given, starters.runs_for_ever(script, words), starters.sources_a_file(script)
