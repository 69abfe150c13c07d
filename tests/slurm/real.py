"""Debian's Slurm on the pods' MPI image, started for one command in namespaces that reach nothing.

Slurm's packages go into a layer of that image, so no service starts on the machine. Python, torch and MPI
come with the image.
The nodes are ref-node-0-0, ref-node-0-1 and so on, each with 16 CPUs and 8 GPUs that are copies of /dev/null.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from pods.images.catalog import mpi
from pods.images.layers import debian, layer
from support.commands import Result, run

_NAMESPACES = ("unshare", "--pid", "--mount", "--uts", "--net", "--ipc", "--kill-child")
_END_WITH_PARENT = ("setpriv", "--pdeathsig=KILL")

# `sbatch --wait` would notice the end seconds later.
_SUBMIT = """
    id=$(sbatch --parsable "$@") || exit
    while [[ $(squeue --noheader) ]]; do sleep 0.1; done
    scontrol show job "$id"
"""


def in_cluster(folder, *command, nodes=2, timeout=120):
    """Run a command beside a new controller. `folder` is the current folder, /job, there and on the nodes."""
    if os.geteuid() != 0 or not shutil.which("ip") or run(*_NAMESPACES, "true").code:
        pytest.skip("a real Slurm needs root, ip and permission to make namespaces")
    slurm = layer(debian, "openmpi-bin", "slurmctld", "slurmd", "slurm-client")
    layers = f"{mpi().layers[-1]}:{slurm}"
    start = (*_END_WITH_PARENT, *_NAMESPACES, Path(__file__).with_name("cluster.sh"))
    with tempfile.TemporaryDirectory() as scratch:
        return run(*start, scratch, layers, nodes, *command, cwd=folder, timeout=timeout)


def sbatch(folder, *arguments, **options):
    """Run a job to its end. Gives its exit code, its output file and, if that is another, its error file."""
    submitted = in_cluster(folder, "bash", "-c", _SUBMIT, "-", *arguments, **options)
    if submitted.code:
        return submitted
    job = dict(re.findall(r"\b(ExitCode|StdOut|StdErr)=(.*)", submitted.out))
    code, signal = map(int, job["ExitCode"].split(":"))

    def read(name):
        path = Path(folder, job[name].removeprefix("/job/"))
        return path.read_text() if job[name].startswith("/job/") and path.exists() else ""

    errors = "" if job["StdErr"] == job["StdOut"] else read("StdErr")
    return Result(128 + signal if signal else code, read("StdOut"), submitted.err + errors)
