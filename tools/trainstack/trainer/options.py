"""The command lines of torchrun and mpirun, split as each program splits its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trainstack.trainer.kubelet import UNKNOWN
from trainstack.trainer.shell import LITERAL

_TORCHRUN_SWITCHES = ("standalone", "m", "module", "no-python", "run-path", "virtual-local-rank", "h", "help")
TORCHRUN_OPTIONS = (
    *("nnodes", "nproc-per-node", "node-rank", "master-addr", "master-port", "local-addr", "max-restarts"),
    *("rdzv-endpoint", "rdzv-backend", "rdzv-id", "rdzv-conf", "monitor-interval", "start-method", "role"),
    *("log-dir", "redirects", "tee", "local-ranks-filter", "logs-specs", "event-log-handler", "numa-binding"),
    *("duplicate-stdout-filters", "duplicate-stderr-filters", "signals-to-handle", "shutdown-timeout"),
    *_TORCHRUN_SWITCHES,
)
"""Those of PyTorch 2.13."""

_MPIRUN_ALIASES = {
    **dict.fromkeys(("n", "c"), "np"),
    **dict.fromkeys(("N", "ppn", "perhost"), "npernode"),
    **dict.fromkeys(("machinefile", "default-hostfile", "f"), "hostfile"),
    **dict.fromkeys(("H", "hosts"), "host"),
    **dict.fromkeys(("gmca", "prtemca", "pmixmca", "omca"), "mca"),
    **dict.fromkeys(("genv", "env"), "genv"),
}
_MPIRUN_VALUES = {
    **dict.fromkeys(("np", "npernode", "hostfile", "host", "x", "map-by", "bind-to", "rank-by"), 1),
    **dict.fromkeys(("wdir", "wd", "prefix", "path", "timeout", "output", "output-filename", "stdin"), 1),
    **dict.fromkeys(("mca", "genv"), 2),
    **dict.fromkeys(("allow-run-as-root", "oversubscribe", "nooversubscribe", "pernode", "bynode"), 0),
    **dict.fromkeys(("tag-output", "timestamp-output", "merge-stderr-to-stdout", "report-bindings"), 0),
    **dict.fromkeys(("display-map", "display-allocation", "use-hwthread-cpus", "byslot", "noprefix"), 0),
    **dict.fromkeys(("display-topo", "display-devel-map", "leave-session-attached", "bind-to-core"), 0),
    **dict.fromkeys(("get-stack-traces", "report-state-on-timeout", "enable-recovery", "xml"), 0),
    **dict.fromkeys(("q", "quiet", "v", "verbose", "d", "debug-daemons", ""), 0),
}
"""The options whose effect on the ranks we know, and how many values each takes."""
_HYDRA = ("ppn", "perhost", "f", "hosts", "genv", "env")
"""These belong to Intel MPI and MPICH."""
_VARIABLE_STARTS = ("$", "`", UNKNOWN, LITERAL)


@dataclass(frozen=True, eq=False, repr=False)
class Options:
    """What a launcher takes for itself."""

    flags: Mapping[str, str] = field(default_factory=dict)
    """By their full names. The last of a name wins."""
    written: Mapping[str, str] = field(default_factory=dict)
    """How each of those is spelt, as `--node_rank`."""
    rest: Sequence[str] = ()
    """The program, and its arguments."""
    is_partial: bool = False
    """Whether a variable, or an option that we don't know, may say more."""
    exported: Sequence[tuple[str, str]] = ()
    """The variables to which mpirun gives a value in each rank."""
    is_hydra: bool = False


def of_torchrun(arguments: Sequence[str]) -> Options:
    flags: dict[str, str] = {}
    written: dict[str, str] = {}
    words = iter(arguments)
    for word in words:
        if not word.startswith("-") or word == "--":
            return Options(flags, written, (word, *words), is_partial=word.startswith(_VARIABLE_STARTS))
        spelling, equals, value = word.partition("=")
        name = spelling.lstrip("-").replace("_", "-")
        if word.startswith("--"):  # It takes any abbreviation.
            name = next((each for each in TORCHRUN_OPTIONS if each.startswith(name)), name)
        elif re.fullmatch(r"-[rt].+", spelling):
            continue  # As `-t3`.
        flags[name] = value if equals or name in _TORCHRUN_SWITCHES else next(words, UNKNOWN)
        written[name] = spelling
    return Options(flags, written)


def of_mpirun(arguments: Sequence[str]) -> Options:
    """An MCA parameter becomes the flag `mca NAME`."""
    flags: dict[str, str] = {}
    written: dict[str, str] = {}
    exported: list[tuple[str, str]] = []
    rest: Sequence[str] = ()
    is_partial, is_hydra = False, False
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            rest = (word, *words)
            is_partial |= word.startswith(_VARIABLE_STARTS)
            break
        spelling, equals, attached = word.partition("=")
        name = _MPIRUN_ALIASES.get(spelling.lstrip("-"), spelling.lstrip("-"))
        is_partial |= name not in _MPIRUN_VALUES
        is_hydra |= spelling.lstrip("-") in _HYDRA
        values = [attached] if equals else [next(words, UNKNOWN) for _ in range(_MPIRUN_VALUES.get(name, 0))]
        if name in ("x", "genv"):
            variable, has_value, value = "=".join(values).partition("=")
            exported += [(variable, value)] if has_value else []
            continue
        if name == "mca":
            name = f"mca {values[0]}"
        is_partial |= name == "host" and name in flags  # Those add up.
        flags[name], written[name] = "".join(values[-1:]), spelling
    if ":" in rest:  # Several programs, each with its own options.
        return Options(rest=rest, is_partial=True, exported=exported)
    return Options(flags, written, rest, is_partial, exported, is_hydra)
