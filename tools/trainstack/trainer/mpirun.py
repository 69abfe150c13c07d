"""Where mpirun puts its ranks, and when Open MPI refuses to start them."""

import re
from dataclasses import dataclass, replace
from math import ceil

from trainstack.trainer.commands import Command, Fault
from trainstack.trainer.shell import is_known

SLOTS = "job/mpi-slots"
HOSTFILE = "/etc/mpi/hostfile"
"""Where Trainer and both MPI operators put theirs."""

_MCA_PREFIXES = ("OMPI_MCA_", "PRTE_MCA_")
_HYDRA = re.compile(r"hydra|mpich|intel|oneapi")
_OFF = ("0", "false", "no", "")
_FILLS_A_NODE = ("", "slot", "core", "socket", "package", "numa", "hwthread")
_MAPPINGS = (*_FILLS_A_NODE, "node", "ppr")


@dataclass(frozen=True, eq=False, repr=False)
class Hosts:
    """The nodes that mpirun is given."""

    nodes: int
    slots: int | None
    """Of each. None if only the node knows."""
    field: str = ""
    """The job's field that sets the slots."""
    is_open_mpi: bool = True
    """Intel MPI and MPICH start any number of ranks."""


@dataclass(frozen=True, eq=False, repr=False)
class Placement:
    """The ranks that mpirun is asked for."""

    ranks: int
    nodes: int
    """Those that get any."""
    per_node: int
    """On the fullest."""
    source: str
    """The flag that decides it. Empty if the slots do."""
    refusal: Fault | None = None


def place(command: Command, given: Hosts | None) -> Placement | None:
    """`given` is the controller's hostfile, if any. None if the text doesn't settle it."""
    settings = _settings(command)
    hosts = _hosts(command, settings, given)
    mapping = _mapping(command, settings)
    if hosts is None or hosts.nodes < 1 or mapping is None:
        return None
    ranks, (each, each_source) = command.count("np"), _each_node(command, mapping)
    flags = command.options.flags
    if ("np" in flags and not ranks) or ("npernode" in flags and not each):
        return None
    # Without a number it fills the slots, unless the cores or the sockets decide.
    if not (ranks or each) and (each_source or "pe=" in mapping or not hosts.slots):
        return None
    source = command.source_of("np") or each_source
    ranks = ranks or hosts.nodes * (each or hosts.slots or 0)
    fills = mapping.partition(":")[0] in _FILLS_A_NODE and not re.search("span|pe=", mapping)
    room = each or (fills and hosts.is_open_mpi and hosts.slots) or 0
    per_node = max(min(ranks, room), ceil(ranks / hosts.nodes))
    nodes = ceil(ranks / room) if ranks <= room * hosts.nodes else min(ranks, hosts.nodes)

    refusal = None
    if hosts.is_open_mpi and each and ranks > each * hosts.nodes:
        message = (
            f"{source} asks for {ranks} ranks, and {each_source} allows {each * hosts.nodes} "
            f"({hosts.nodes} x {each}), so mpirun starts none. Make the two agree."
        )
        refusal = Fault(SLOTS, message, source, is_fatal=True)
    elif hosts.slots and per_node > hosts.slots and _keeps_to_slots(command, settings, hosts, mapping):
        refusal = _too_few_slots(hosts, hosts.slots, ranks, per_node, source)
    return Placement(ranks, nodes, per_node, source, refusal)


def _too_few_slots(hosts: Hosts, slots: int, ranks: int, per_node: int, source: str) -> Fault:
    total = hosts.nodes * slots
    asked = f"{ranks} ranks" if ranks > total else f"{per_node} ranks on one node"
    message = (
        f"{source} asks for {asked}, and there are not enough slots: {total} ({hosts.nodes} x {slots}). "
        f"So mpirun starts none. Ask for fewer, or raise {hosts.field} to {per_node}."
    )
    return Fault(SLOTS, message, source, is_fatal=True)


def _settings(command: Command) -> dict[str, str]:
    """The MCA parameters, from variables and from flags."""
    variables, flags = command.variables.items(), command.options.flags.items()
    found = {name.split("_", 2)[2]: value for name, value in variables if name.startswith(_MCA_PREFIXES)}
    found |= {name.removeprefix("mca "): value for name, value in flags if name.startswith("mca ")}
    return {name: command.resolve(value) for name, value in found.items()}


def _hosts(command: Command, settings: dict[str, str], given: Hosts | None) -> Hosts | None:
    flags = command.options.flags
    files = [value for name, value in settings.items() if name.endswith("hostfile")]
    files += [command.resolve(flags["hostfile"])] if "hostfile" in flags else []
    if command.options.is_partial or "rmaps" in settings:
        return None
    hosts = given
    if "host" in flags:
        hosts = _listed(command.resolve(flags["host"]))
    elif files and (set(files) != {HOSTFILE} or not (given and given.slots)):
        return None
    is_hydra = command.options.is_hydra or _HYDRA.search(command.start.path)
    if hosts and (is_hydra or (given and not given.is_open_mpi) or _has_intel_settings(command)):
        return replace(hosts, is_open_mpi=False)
    return hosts


def _has_intel_settings(command: Command) -> bool:
    return any(name.startswith("I_MPI_") for name in command.variables)


def _listed(text: str) -> Hosts | None:
    """`a:8,b:8`, if each host is given the same slots."""
    entries = [each.partition(":") for each in text.split(",")]
    names, slots = {each[0] for each in entries}, {each[2] for each in entries}
    count = slots.pop()
    if slots or len(names) < len(entries) or not (is_known(text) and re.fullmatch(r"[1-9]\d{0,8}", count)):
        return None
    return Hosts(len(names), int(count), "the slots in --host")


def _mapping(command: Command, settings: dict[str, str]) -> str | None:
    """The value of --map-by, if it is one that we know."""
    flags = command.options.flags
    default = next((value for name, value in settings.items() if name.endswith("mapping_policy")), "")
    mapping = command.resolve(flags.get("map-by", "node" if "bynode" in flags else default)).lower()
    return mapping if is_known(mapping) and mapping.partition(":")[0] in _MAPPINGS else None


def _each_node(command: Command, mapping: str) -> tuple[int | None, str]:
    """The ranks that it is told to put on each node, and the flag that says so."""
    if "npernode" in command.options.flags:
        return command.count("npernode"), command.source_of("npernode")
    if "pernode" in command.options.flags:
        return 1, command.source_of("pernode")
    if not mapping.startswith("ppr"):
        return None, ""
    match = re.match(r"ppr:(\d{1,9}):node", mapping)
    return int(match[1]) if match else None, "--map-by"


def _keeps_to_slots(command: Command, settings: dict[str, str], hosts: Hosts, mapping: str) -> bool:
    allowed = (value for name, value in settings.items() if name.endswith("base_oversubscribe"))
    is_allowed = "oversubscribe" in command.options.flags or ":over" in mapping
    may_be_allowed = command.may_have_more_variables or any(each.lower() not in _OFF for each in allowed)
    return hosts.is_open_mpi and not (is_allowed or may_be_allowed)
