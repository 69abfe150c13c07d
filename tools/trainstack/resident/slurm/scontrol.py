"""scontrol, as far as it turns lists of hosts."""

from __future__ import annotations

from collections.abc import Sequence

from .options import Refusal
from .words import host_list, hosts_in


def main(arguments: Sequence[str], env: dict[str, str]) -> int:
    verb, noun, *rest = [*arguments, "", ""][: max(len(arguments), 2)]
    what, sign, value = noun.partition("=")
    what = what.lower() if len(verb) > 1 and "show".startswith(verb.lower()) else ""
    hosts = hosts_in(value if sign else rest[0] if rest else env.get("SLURM_JOB_NODELIST", ""))
    if len(what) > 4 and "hostnames".startswith(what):
        print(*hosts, sep="\n")
    elif len(what) > 4 and "hostlistsorted".startswith(what):
        print(
            host_list(hosts if "hostlist".startswith(what) else sorted(hosts, key=lambda it: (len(it), it)))
        )
    else:
        raise Refusal("there is no Slurm here: only `scontrol show hostnames` and `show hostlist` work")
    return 0
