"""The variables of Gloo and NCCL that are written in a syntax which their library doesn't read."""

import re
from collections.abc import Iterator

from trainstack.kube.violations import shown
from trainstack.trainer.commands import Command, Fault
from trainstack.trainer.shell import literal

RULE = "job/collective-setting"
PREFIXES = ("NCCL_", "GLOO_", "TORCH_DISTRIBUTED_")
"""Those of the variables that are checked."""

_ON_LOOPBACK = (
    "No other pod can reach that interface. Name the pods' own, such as eth0, or remove the variable."
)
_LISTS = ("NCCL_SOCKET_IFNAME", "NCCL_IB_HCA")
_SWITCH = re.compile(
    r"NCCL_(?:(?:IB|P2P|P2P_DIRECT|SHM|PXN|NVB)_DISABLE|(?:NVLS|MNNVL|CUMEM|CUMEM_HOST|DMABUF)_ENABLE"
    r"|CROSS_NIC|NET_GDR_READ|IB_PCI_RELAXED_ORDERING|IGNORE_CPU_AFFINITY)"
)
_SIZES = ("NCCL_BUFFSIZE", "NCCL_P2P_NET_CHUNKSIZE")
_LEVELS = ("VERSION", "WARN", "INFO", "ABORT", "TRACE")
_QUIET = ("", "0", "NONE", "OFF", "FALSE", "NO")
"""These are no levels either, but they give the silence that is meant."""
_INTERFACE_PREFIXES = ("eth", "en", "ens", "enp", "eno", "ib", "bond")
_NO_PART_OF_A_NAME = re.compile(r"""[\s;|*?\[^!='"]""")
_TO_BE_FILLED_IN = re.compile(r"[<{%@]|[A-Z]_[A-Z]|__")


def faults(command: Command, *, spans_pods: bool) -> Iterator[Fault]:
    """In `env`, in the script and in `mpirun -x`. A value that a later one replaces does no harm."""
    own = {name: literal(text) for name, text in command.environment.values.items()}
    for name, text in (own | dict(command.set_variables)).items():
        value = command.expand(text) if name.startswith(PREFIXES) else None
        if not value or _TO_BE_FILLED_IN.search(value):
            continue
        is_loopback = spans_pods and name.endswith("_SOCKET_IFNAME") and value in ("lo", "=lo")
        if misreading := _misreading(name, value) or (is_loopback and _ON_LOOPBACK):
            yield Fault(RULE, f"{name} is {shown(value)}. {misreading}", name)


def _misreading(name: str, value: str) -> str | None:
    if name == "GLOO_SOCKET_IFNAME":
        if _NO_PART_OF_A_NAME.search(value) or any(each in _INTERFACE_PREFIXES for each in value.split(",")):
            return (
                "Gloo takes only whole names with commas between them, and none of NCCL's ^, = and prefixes. "
                "So no Gloo group starts. Name the interface, such as eth0, or remove the variable."
            )
    elif name in _LISTS:
        if sign := _NO_PART_OF_A_NAME.search(value.removeprefix("^").removeprefix("=")):
            return (
                f"NCCL takes {sign[0]!r} there for a part of a name, which then matches nothing. "
                "Write prefixes with only commas between them. One ^, = or ^= may start the whole list."
            )
    elif name == "NCCL_DEBUG":
        if value.strip().upper() not in (*_LEVELS, *_QUIET):
            return "NCCL has no such level, and logs nothing. Use one of VERSION, WARN, INFO and TRACE."
    elif name == "TORCH_DISTRIBUTED_DEBUG":
        if value.upper() not in ("OFF", "INFO", "DETAIL"):
            return "PyTorch has no such level, and can't be imported. Use OFF, INFO or DETAIL."
    elif _SWITCH.fullmatch(name) and value.lower() in ("true", "yes", "on", "y"):
        return "NCCL reads a number, and takes a word for 0, which is the opposite. Write 1."
    elif name in _SIZES and re.fullmatch(r"\d+ ?[KMG]i?B?", value, re.IGNORECASE):
        return "NCCL reads a number of bytes, and ignores the unit. Write the whole number."
    return None
