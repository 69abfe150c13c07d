"""What torchrun does with its options: the values that it refuses, and where and as whom each pod meets.

| Backend | Meets at | A node's rank |
|---|---|---|
| `static`, the default | `--rdzv-endpoint`, else `--master-addr`, else 127.0.0.1 | `--node-rank`, else 0 |
| `c10d` | `--rdzv-endpoint`, else localhost | is given out at the meeting |
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainstack.documents import did_you_mean, dig
from trainstack.kube.manifest import Object
from trainstack.kube.violations import shown
from trainstack.trainer.commands import Command, Fault
from trainstack.trainer.constants import SIDES
from trainstack.trainer.kubelet import OWN_ADDRESS
from trainstack.trainer.options import TORCHRUN_OPTIONS
from trainstack.trainer.pods import find
from trainstack.trainer.shell import is_known

OPTION = "job/torchrun-option"
RENDEZVOUS = "job/rendezvous"
PROCESSES_AND_GPUS = "job/processes-and-gpus"
STATIC, C10D = "static", "c10d"

_DEVICES = "auto|cpu|gpu|xpu|npu|hpu|tpu|mlu|musa|mtia|neuron"
"""Those after xpu come with a vendor's plugin."""
_VALUES = {
    "nnodes": (r"0*[1-9]\d*(?::0*[1-9]\d*)?", "a number from 1, or MIN:MAX"),
    "nproc-per-node": (rf"0*[1-9]\d*|{_DEVICES}", "a number from 1, auto, gpu or cpu"),
    "node-rank": (r"-?\d+", "a number"),
    "master-port": (r"\d+", "a number"),
    "max-restarts": (r"\d+", "a number from 0"),
}
"""What each option takes, as a pattern and in words."""
_AS_MEANT = re.compile(r"[a-z0-9.,:/ -]{1,80}|[Aa][Uu][Tt][Oo]|[GC]PU")
"""Any other value, such as `NUM_NODES` or `<gpus>`, is likely to be replaced by a script."""
_ONLY_TORCHRUNS = re.compile(r"--(?:nnodes|nproc.per.node|standalone|rdzv.(?:backend|endpoint))(?==|$)")
_BY_CHANCE = re.compile(r"\bRANDOM\b|\b(?:uuidgen|shuf)\b")
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[?::1?\]?")


def option_faults(command: Command) -> Iterator[Fault]:
    """The options at which it exits, or that it never sees."""
    yield from _unknown_options(command)
    for name, (pattern, expected) in _VALUES.items():
        value, source = command.setting(name).strip(), command.source_of(name)
        if _AS_MEANT.fullmatch(value) and not re.fullmatch(pattern, value):
            message = f"torchrun exits at once, as {source} is {shown(value)}. Give it {expected}."
            yield Fault(OPTION, message, source, is_fatal=True)
    if (nodes := command.nodes()) and nodes[0] > nodes[1] > 0:
        source = command.source_of("nnodes")
        message = f"torchrun exits at once, as {source} is MIN:MAX and its first number is larger. Swap them."
        yield Fault(OPTION, message, source, is_fatal=True)
    yield from _endpoint_faults(command)
    yield from _after_the_script(command)


def _unknown_options(command: Command) -> Iterator[Fault]:
    """Only a slip is reported: a later torchrun may have more options."""
    for name, spelling in command.options.written.items():
        if name in TORCHRUN_OPTIONS or not re.fullmatch(r"--[a-z_-]{3,40}", spelling):
            continue
        if hint := did_you_mean(f"--{name}", [f"--{each}" for each in TORCHRUN_OPTIONS]):
            message = f"torchrun exits at once, as it has no option {spelling}. {hint}"
            yield Fault(OPTION, message, spelling, is_fatal=True)


def _endpoint_faults(command: Command) -> Iterator[Fault]:
    endpoint, source = command.setting("rdzv-endpoint"), command.source_of("rdzv-endpoint")
    used = backend(command)
    if used in (STATIC, C10D) and re.match(r"(?:tcp|https?)://", endpoint):
        message = f"torchrun exits at once, as {source} is a URL. Write HOST:PORT."
        yield Fault(OPTION, message, source, is_fatal=True)
    elif used in (STATIC, C10D) and re.fullmatch(r":\d*|[a-z0-9.-]+:", endpoint):
        message = f"torchrun exits at once, as {source} lacks its host or its port. Write HOST:PORT."
        yield Fault(OPTION, message, source, is_fatal=True)
    elif used == STATIC and re.fullmatch(r"[a-z0-9.-]+", endpoint):
        message = f"torchrun exits at once, as the static backend needs a port in {source}. Write HOST:PORT."
        yield Fault(OPTION, message, source, is_fatal=True)


def _after_the_script(command: Command) -> Iterator[Fault]:
    """A script may have options of the same names. But then torchrun is given its own too."""
    if command.flags.keys() - {"m", "module"} or command.options.is_partial:
        return
    if late := next(filter(None, map(_ONLY_TORCHRUNS.match, command.options.rest[1:])), None):
        message = f"{late[0]} comes after the script, so the script gets it and torchrun doesn't."
        yield Fault(OPTION, f"{message} Put it before the script.", late[0])


def backend(command: Command) -> str:
    """Empty under --standalone, which overrules the rendezvous options."""
    return "" if command.is_standalone else command.setting("rdzv-backend", STATIC)


def processes(command: Command) -> int | None:
    """How many it starts in each pod, if it is given a number."""
    text = command.setting("nproc-per-node")
    return int(text) if re.fullmatch(r"\d{1,9}", text) else None


def missing_gpus(command: Command) -> Iterator[Fault]:
    """`--nproc-per-node=gpu` in a container that has none."""
    resources = command.container.get("resources", {})
    has_device = resources.get("claims") or any(
        "/" in name for side in SIDES for name in resources.get(side, ())
    )
    if command.setting("nproc-per-node") == "gpu" and not (has_device or may_see_all_gpus(command.container)):
        source = command.source_of("nproc-per-node")
        message = f"torchrun exits at once, as {source} is gpu and the container has no GPU. Add a limit."
        yield Fault(PROCESSES_AND_GPUS, message, source, is_fatal=True)


def may_see_all_gpus(container: Object) -> bool:
    """Whether it may get the node's GPUs without asking for them."""
    is_privileged = dig(container, "securityContext", "privileged")
    return bool(is_privileged or find(container.get("env", ()), "NVIDIA_VISIBLE_DEVICES"))


@dataclass(frozen=True, eq=False, repr=False)
class Member:
    """Pods that run the same torchrun."""

    command: Command
    count: int

    @property
    def rank(self) -> int | None:
        """The one that all of them have. None if it differs, or if the backend gives them out."""
        text = self.command.setting("node-rank", "0")
        return int(text) if backend(self.command) == STATIC and re.fullmatch(r"-?\d{1,9}", text) else None

    @property
    def address_option(self) -> str:
        """The option that says where they meet."""
        has_endpoint = self.command.setting("rdzv-endpoint", "") != ""
        return "rdzv-endpoint" if has_endpoint or backend(self.command) == C10D else "master-addr"

    @property
    def address_source(self) -> str:
        return self.command.source_of(self.address_option)

    @property
    def own_host(self) -> str | None:
        """Where they meet, in words, if for each pod that is the pod itself."""
        if backend(self.command) not in (STATIC, C10D):
            return None
        address = self.command.setting(self.address_option, "").strip() or "localhost"
        host = address if _LOOPBACK.fullmatch(address) else address.rpartition(":")[0] or address
        if host.partition(".")[0] == OWN_ADDRESS:
            return "each pod's own address"
        return host if _LOOPBACK.fullmatch(host) else None

    @property
    def differing_option(self) -> str | None:
        """An option that the group must share, and for which each pod works out a value of its own."""
        port = "rdzv-endpoint" if self.address_option == "rdzv-endpoint" else "master-port"
        for option in ("rdzv-id", port) if backend(self.command) in (STATIC, C10D) else ():
            value = self.command.setting(option)
            is_own_name = OWN_ADDRESS in value and is_known(value.replace(OWN_ADDRESS, ""))
            if ("$" in value and _BY_CHANCE.search(value)) or (option == "rdzv-id" and is_own_name):
                return option
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Meeting:
    """The pods of one job that run torchrun."""

    members: Sequence[Member]
    groups: int = 1
    """How many groups they may be meant to form. Each has one host, and one pod of each rank."""

    def faults(self, member: Member) -> Iterator[Fault]:
        """Why those pods never join their group."""
        nodes = member.command.nodes()
        if nodes and nodes[1] == 1:
            return
        # Each pod may go on alone, if it needs no other.
        is_fatal = not (nodes and nodes[0] == 1 and backend(member.command) == C10D)
        hosts = sum(each.count for each in self.members if each.own_host)
        is_alone = member.own_host and (hosts > self.groups or member.rank)
        if is_alone:
            yield self._alone(member, is_fatal)
        differing = sum(each.count for each in self.members if each.differing_option)
        if (option := member.differing_option) and differing > self.groups:
            source = member.command.source_of(option)
            message = (
                f"Each pod works out another value for {source}, so the rendezvous forms no group. "
                "Give all of them the same."
            )
            yield Fault(RENDEZVOUS, message, source, is_fatal)
        # Where neither is given, the remedy for the address names both.
        is_told = is_alone and not (member.command.source_of("node-rank") or member.address_source)
        if member.rank is not None and not is_told:
            yield from self._rank_faults(member, member.rank, nodes)

    def _alone(self, member: Member, is_fatal: bool) -> Fault:
        command, option = member.command, member.address_option
        remedy = f"Set --{option} to {_first_pod(command, option)}."
        if source := member.address_source:
            cause = f"{source} is {member.own_host}"
        elif option == "rdzv-endpoint":
            source = command.source_of("rdzv-backend")
            cause = f"With {source}=c10d and no --rdzv-endpoint, torchrun meets at localhost"
            remedy += " c10d doesn't read the master address."
        else:
            cause = "With no --master-addr or --rdzv-endpoint, torchrun meets at localhost"
            remedy += " torchrun doesn't read MASTER_ADDR." * ("MASTER_ADDR" in command.variables)
            remedy += " Give each pod its own --node-rank." * (not command.source_of("node-rank"))
        message = f"{cause}, where no peer can reach it, so the rendezvous forms no group. {remedy}"
        return Fault(RENDEZVOUS, message, source or "torch", is_fatal)

    def _rank_faults(self, member: Member, rank: int, nodes: tuple[int, int] | None) -> Iterator[Fault]:
        source = member.command.source_of("node-rank")
        alike = sum(each.count for each in self.members if each.rank == rank)
        if alike > self.groups and source:
            cause = f"{source} is {rank} in {alike} pods, and each needs a node rank of its own"
        elif alike > self.groups:
            cause = f"With the static backend and no --node-rank, {alike} pods take the node rank 0"
        elif nodes and not 0 <= rank < nodes[1]:
            cause = f"{source} is {rank}, and the node ranks go from 0 to {nodes[1] - 1}"
        else:
            return
        message = f"{cause}, so the rendezvous forms no group. {_rank_remedy(member.command)}"
        yield Fault(RENDEZVOUS, message, source or "torch", is_fatal=True)


def _first_pod(command: Command, option: str) -> str:
    if "PET_MASTER_ADDR" not in command.variables or command.source_of(option) == "PET_MASTER_ADDR":
        return "the first pod's name"
    names = ("PET_MASTER_ADDR", "PET_MASTER_PORT") if option == "rdzv-endpoint" else ("PET_MASTER_ADDR",)
    if command.is_as_typed:
        return ":".join(f"${name}" for name in names) + ", inside `bash -c`"
    return ":".join(f"$({name})" for name in names)


def _rank_remedy(command: Command) -> str:
    if "node-rank" in command.flags and "PET_NODE_RANK" in command.variables:
        return "Leave it out: torchrun reads PET_NODE_RANK."
    return "Set --node-rank to the pod's index, or use --rdzv-backend=c10d with --rdzv-endpoint."
