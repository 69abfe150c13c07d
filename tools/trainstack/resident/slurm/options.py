"""The options of sbatch and srun, and how both read them.

In a table, `nodes/N=` has a long and a short name and needs a value. `exclusive?` may have one.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


class Refusal(Exception):
    """What can't be done as it is asked."""


@dataclass(frozen=True)
class Option:
    name: str
    letter: str
    value: str
    """`=`, `?` or empty."""
    is_idle: bool = False
    """Whether it means nothing here."""
    refusal: str = ""
    """If it would change the result, and can't be honoured: what to do instead."""


def _options(table: str, is_idle: bool = False, refusal: str = "") -> dict[str, Option]:
    found = re.findall(r"([a-z0-9-]+)(?:/(\w))?([=?]?)", table)
    return {name: Option(name, letter, value, is_idle, refusal) for name, letter, value in found}


def _refused(tables: Mapping[str, str]) -> dict[str, Option]:
    return {
        name: each for table, why in tables.items() for name, each in _options(table, refusal=why).items()
    }


_BOTH = {
    **_options(
        """nodes/N= ntasks/n= ntasks-per-node= tasks-per-node= ntasks-per-gpu= cpus-per-task/c= exclusive?
        gres= gpus/G= gpus-per-node= gpus-per-task= gpu-bind= job-name/J= output/o= error/e= chdir/D= export=
        distribution/m= time/t= container-image= container-mounts= container-workdir="""
    ),
    **_options(
        """account/A= acctg-freq= bb= bbf= cluster-constraint= clusters/M= comment= constraint/C= contiguous
        core-spec/S= cores-per-socket= cpu-freq= cpus-per-gpu= deadline= delay-boot= extra= extra-node-info/B=
        gid= gpu-freq= gres-flags= hint= licenses/L= mail-type= mail-user= mcs-label= mem-bind= mincpus=
        network= nice? no-kill/k? ntasks-per-core= ntasks-per-socket= oom-kill-step? overcommit/O
        oversubscribe/s partition/p= power= prefer= priority= profile= propagate? qos/q= quiet/Q reboot
        reservation= resv-ports? segment= sockets-per-node= spread-job switches= thread-spec=
        threads-per-core= time-min= tmp= uid= use-min-nodes verbose/v wckey= auto-resume=
        container-env= container-name= container-mount-home no-container-mount-home container-remap-root
        no-container-remap-root no-container-entrypoint container-writable container-readonly""",
        is_idle=True,
    ),
    **_refused(
        {
            "dependency/d= begin/b= hold/H": "Submit it later: `submit --follow` waits for a job.",
            "container= container-id= container-save= container-entrypoint": "Name an image, and a command.",
            "gpus-per-socket= tres-per-task= tres-bind=": "Use --gpus-per-node or --gpus-per-task.",
            "nodefile/F= test-only help/h usage": "Leave it out.",
        }
    ),
}
SBATCH = {
    **_BOTH,
    **_options("mem= mem-per-cpu= mem-per-gpu= signal= requeue"),
    **_options(
        """nodelist/w= exclude/x= batch= get-user-env? ignore-pbs kill-on-invalid-dep= open-mode= parsable
        wait/W wait-all-nodes=""",
        is_idle=True,
    ),
    **_refused(
        {
            "array/a=": "Submit one job for each index, with --env SLURM_ARRAY_TASK_ID=INDEX.",
            "no-requeue": "A job restarts when it loses its nodes. Make that safe, and remove the option.",
            "input/i= export-file= wrap=": "Do that in the script itself.",
        }
    ),
}
SRUN = {
    **_BOTH,
    **_options(
        """nodelist/w= exclude/x= relative/r= label/l mpi= wait/W= kill-on-bad-exit/K? overlap exact whole
        input/i= open-mode= version/V"""
    ),
    **_options(
        """jobid= cpu-bind= accel-bind= mem= mem-per-cpu= mem-per-gpu= unbuffered/u disable-status/X
        quit-on-interrupt preserve-env/E msg-timeout= slurmd-debug= threads/T= immediate/I? external-launcher
        signal= pty?""",
        is_idle=True,
    ),
    **_refused(
        {"multi-prog het-group= bcast? prolog= epilog= task-prolog= task-epilog=": "Do that in the task."}
    ),
}
_ALIASES = {"tasks-per-node": "ntasks-per-node"}


def parse(words: Sequence[str], table: Mapping[str, Option]) -> tuple[dict[str, str], list[str]]:
    """The values by long name, and the words after the options. As getopt, it takes a name's beginning."""
    given: dict[str, str] = {}
    rest = list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        if (word := rest.pop(0)) == "--":
            break
        if word.startswith("--"):
            name, sign, value = word[2:].partition("=")
            option, has_value = _by_name(name, table), bool(sign)
            if has_value and not option.value:
                raise Refusal(f"--{option.name} takes no value")
        else:
            option, value = _by_letter(word[1], table), word[2:]
            if value and not option.value:  # As in -lK.
                rest.insert(0, f"-{value}")
                value = ""
            has_value = bool(value)
        if option.refusal:
            raise Refusal(f"--{option.name} can't be honoured here. {option.refusal}")
        if option.value == "=" and not has_value:
            if not rest:
                raise Refusal(f"--{option.name} needs a value")
            value = rest.pop(0)
        given[_ALIASES.get(option.name, option.name)] = value
    return given, rest


def _by_name(typed: str, table: Mapping[str, Option]) -> Option:
    name = "cpu-bind" if typed == "cpu_bind" else typed
    names = [name] if name in table else sorted(each for each in table if each.startswith(name))
    if len(names) > 1:
        raise Refusal(f"--{typed} is ambiguous. Write one of --{', --'.join(names[:8])}.")
    if not names:
        guesses = [f" Did you mean --{each}?" for each in difflib.get_close_matches(name, list(table), n=1)]
        raise Refusal(f"unrecognized option '--{typed}'.{''.join(guesses)}")
    return table[names[0]]


def _by_letter(letter: str, table: Mapping[str, Option]) -> Option:
    for each in table.values():
        if each.letter == letter:
            return each
    raise Refusal(f"unrecognized option '-{letter}'")


def count(given: Mapping[str, str], name: str, least: int = 1) -> int | None:
    """Of `2-4` nodes it is 2, and of `a100:8` GPUs it is 8."""
    if name not in given:
        return None
    form = r"(?:[\w.-]+:)?(\d{1,6})" if "gpus" in name else r"(\d{1,6})(?:-\d+)?"
    if not (found := re.fullmatch(form, given[name])) or int(found[1]) < least:
        hint = " Slurm expands no variable there." if "$" in given[name] else ""
        raise Refusal(f"--{name} needs a number of at least {least}, not '{given[name]}'.{hint}")
    return int(found[1])


def gpus_per_node(given: Mapping[str, str], nodes: int) -> int | None:
    """By the options that count those of a node or of the whole."""
    for entry in given.get("gres", "").split(","):
        if found := re.fullmatch(r"(?:gres[:/])?gpu(?::[\w.-]+?)??(?::(\d{1,6}))?", entry):
            return int(found[1] or 1)
        if entry == "none":
            return 0
        if "gpu" in entry.lower():
            raise Refusal(f"--gres needs gpu:COUNT or gpu:TYPE:COUNT, not '{entry}'")
    if (total := count(given, "gpus", 0)) is not None and "gpus-per-node" not in given:
        return -(-total // nodes)
    return count(given, "gpus-per-node", 0)


def seconds(time: str) -> int:
    """Of Slurm's MIN, MIN:SEC, HOUR:MIN:SEC and DAY-HOUR[:MIN[:SEC]]. 0 is no limit."""
    if time.lower() in ("infinite", "unlimited", "-1"):
        return 0
    if not (found := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,7}(?::\d{1,4}){0,2})", time)):
        raise Refusal(f"'{time}' is not a time. Write MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS.")
    parts = [int(each) for each in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return int(found[1] or 0) * 86400 + sum(each * units[at] for at, each in enumerate(parts))
