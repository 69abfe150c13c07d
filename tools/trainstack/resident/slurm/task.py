"""What srun tells a step's tasks, and how each of them starts."""

from __future__ import annotations

import base64
import fcntl
import json
import os
import shutil
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

from .options import Refusal
from .pod import FLUX_STATE, SCRATCH, become, say

PARCEL = "TRAINSTACK_STEP_"
"""The variables that carry it. Flux would rewrite `{{id}}` in a plain argument."""
WIRE_UP = ("PMI_", "PMIX_", "FLUX_JOB_", "FLUX_TASK_", "FLUX_PMI_", "FLUX_KVS_", "FLUX_URI")
"""How the variables begin by which an MPI program finds its peers through Flux."""
FOR_PMI = FLUX_STATE / "for-pmi"
"""The libraries that Flux's PMI needs and the image lacks, if there are any. task.sh gathers them."""
_LONGEST_VARIABLE = 100_000


@dataclass(frozen=True)
class Parcel:
    command: list[str]
    folder: str
    umask: int
    changed: dict[str, str]
    removed: list[str]
    """How the script's variables differ from its pod's. The rest are those of each task's own pod."""
    places: list[tuple[int, int]]
    hosts: list[str]
    gpus: list[list[int]] | None
    """Those that each task sees."""
    mounts: list[tuple[str, str]]
    has_mpi: bool

    def as_variables(self) -> dict[str, str]:
        text = base64.b64encode(zlib.compress(json.dumps(asdict(self)).encode())).decode()
        starts = range(0, len(text), _LONGEST_VARIABLE)
        return {f"{PARCEL}{at:09}": text[at : at + _LONGEST_VARIABLE] for at in starts}

    @staticmethod
    def of(env: Mapping[str, str]) -> Parcel:
        text = "".join(env[name] for name in sorted(env) if name.startswith(PARCEL))
        return Parcel(**json.loads(zlib.decompress(base64.b64decode(text))))

    def variables_of(self, task: int) -> dict[str, str]:
        node, local = self.places[task]
        peers = [str(each) for each, place in enumerate(self.places) if place[0] == node]
        own = {"PROCID": task, "NODEID": node, "LOCALID": local, "GTIDS": ",".join(peers)}
        return {"SLURMD_NODENAME": self.hosts[node], **{f"SLURM_{name}": str(own[name]) for name in own}}


def main(arguments: Sequence[str], pods: dict[str, str]) -> NoReturn:
    parcel, task = Parcel.of(pods), int(pods["FLUX_TASK_RANK"])
    dropped = (PARCEL, "PET_", *(() if parcel.has_mpi else WIRE_UP))
    env = {name: pods[name] for name in pods.keys() - set(parcel.removed) if not name.startswith(dropped)}
    env.update({**parcel.changed, **parcel.variables_of(task)})
    if parcel.gpus is not None:
        named = pods.get("CUDA_VISIBLE_DEVICES", "").split(",")
        ids = [named[each] if named[0] and each < len(named) else str(each) for each in parcel.gpus[task]]
        env["CUDA_VISIBLE_DEVICES"] = ",".join(ids)
    if parcel.has_mpi and FOR_PMI.is_dir():
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), str(FOR_PMI)]))
    os.umask(parcel.umask)
    for source, target in parcel.mounts:
        _show_at(source, target)
    try:
        os.chdir(parcel.folder)
    except OSError as error:
        say(
            f"slurmstepd: error: couldn't chdir to `{parcel.folder}': {error.strerror}: going to /tmp instead"
        )
        os.chdir("/tmp")
    become(parcel.command, {**env, "PWD": os.getcwd()})


def _show_at(source: str, target: str) -> None:
    """For --container-mounts. A pod can't mount, so the target becomes a link."""
    with (SCRATCH / "mounts").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.path.realpath(source) == os.path.realpath(target):
            return
        problem = f"--container-mounts can't show {source} at {target}"
        if not os.path.exists(source):
            raise Refusal(f"{problem}: the job has no {source}")
        place = Path(target).parent.resolve() / Path(target).name
        points = [Path(line.split()[1]) for line in Path("/proc/mounts").read_text().splitlines()]
        if any(place in (each, *each.parents) or each in list(place.parents)[:-1] for each in points):
            raise Refusal(f"{problem}, as a volume is there. Use the first path.")
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            if place.is_symlink():
                place.unlink()
            elif place.exists():  # It is the image's, and goes with the pod anyway.
                shutil.move(str(place), f"{place}.hidden")
            place.symlink_to(source)
        except OSError as error:
            raise Refusal(f"{problem}: {error.strerror}") from None
