"""Starts the batch script, on the first node."""

from __future__ import annotations

import getpass
import os
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from . import sharing
from .options import Refusal
from .pod import OWN_ENV, TOOLS, Job, become, flux, say
from .words import file_name, host_list, per_node

_DNS_SECONDS = 65  # It may remember an earlier attempt's address for 30 s, and then a miss for as long.


def main(arguments: Sequence[str], pods: dict[str, str]) -> NoReturn:
    job = Job.read()
    domains = _domains()
    env = {**_variables(job, pods), "LOCALDOMAIN": " ".join(domains)}
    _await_names(job, domains[0])
    sharing.note_start()
    if folder := job.options.get("chdir"):
        if not os.path.isdir(folder):
            raise Refusal(f"--chdir names {folder}, and the job has no such folder")
        os.chdir(folder)
    output = file_name(job.options.get("output", "slurm-%j.out"), env)
    error = file_name(job.options["error"], env) if "error" in job.options else output
    _copy_to(output, 1)
    if error == output:
        os.dup2(1, 2)
    else:
        _copy_to(error, 2)
    become([str(TOOLS / "slurm_script"), *arguments], {**env, "PWD": os.getcwd()})


def _variables(job: Job, pods: dict[str, str]) -> dict[str, str]:
    # torchrun would take Trainer's PET_ variables for its defaults.
    env = {name: value for name, value in pods.items() if not name.startswith("PET_") and name != "FLUX_URI"}
    if env.get("SLURM_RESTART_COUNT") in ("", "0"):
        del env["SLURM_RESTART_COUNT"]
    user = str(os.getuid())
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    # On Slurm, a script doesn't run as root, and mpirun has no reason to refuse.
    defaults = {
        "USER": user,
        "TMPDIR": "/tmp",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    if job.gpus:
        defaults["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(job.gpus)))
    of_slurm = {
        **dict.fromkeys(("JOB_NODELIST", "NODELIST"), host_list(job.hosts)),
        **dict.fromkeys(("PROCID", "LOCALID", "NODEID", "GTIDS"), "0"),
        "JOB_USER": user,
        "JOB_UID": str(os.getuid()),
        "JOB_GID": str(os.getgid()),
        "SUBMIT_DIR": os.getcwd(),
        "SUBMIT_HOST": job.hosts[0],
        "CPUS_ON_NODE": str(job.slots),
        "JOB_CPUS_PER_NODE": per_node([job.slots] * job.nodes),
    }
    if "SLURM_NTASKS" not in job.variables:  # mpirun takes it for its slots.
        room = job.slots // int(job.options.get("cpus-per-task", 1))
        of_slurm["TASKS_PER_NODE"] = per_node([max(room, 1)] * job.nodes)
    named = {f"SLURM_{name}": value for name, value in of_slurm.items()}
    return {**defaults, **env, **job.variables, **named, "SLURMD_NODENAME": job.hosts[0]}


def _domains() -> list[str]:
    """With the job's own domain first, a pod's bare name resolves. glibc reads them from LOCALDOMAIN."""
    host = socket.gethostname()
    own = [each for each in Path("/etc/hosts").read_text().split() if each.startswith(f"{host}.")]
    lines = (line.split() for line in Path("/etc/resolv.conf").read_text().splitlines())
    usual = [each for words in lines if words[:1] == ["search"] for each in words[1:]]
    return [own[0].partition(".")[2] if own else host.rsplit("-", 3)[0], *usual]


def _await_names(job: Job, domain: str) -> None:
    """Until DNS gives each pod's present address."""
    listed = flux("exec", "--noinput", "cat", "/etc/hosts").communicate()[0].decode()
    addresses = {words[1]: words[0] for words in map(str.split, listed.splitlines()) if words[1:]}
    deadline = time.monotonic() + _DNS_SECONDS
    for name, address in addresses.items():
        while name.endswith(f".{domain}") and not all(address in _resolved(name) for _ in range(5)):
            if time.monotonic() > deadline:
                say(f"trainstack: warning: DNS doesn't give the address of {name} yet")
                return
            time.sleep(0.5)


def _resolved(name: str) -> set[object]:
    with suppress(OSError):
        return {each[4][0] for each in socket.getaddrinfo(f"{name}.", None)}
    return set()


def _copy_to(file: str, stream: int) -> None:
    """The stream goes on to the pod's log. A restart adds to the file."""
    if file.startswith("/dev/"):
        return
    try:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).touch()
    except OSError as error:
        say(f"trainstack: warning: can't write {file} ({error.strerror}), so the output goes only to the log")
        return
    sharing.leave_out(file)
    command = ["tee", "-a", "--", file]
    tee = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stream, env=OWN_ENV, start_new_session=True)
    assert tee.stdin
    os.dup2(tee.stdin.fileno(), stream)
