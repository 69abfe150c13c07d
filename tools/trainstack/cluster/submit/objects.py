"""The TrainJob, and the ConfigMaps that carry its snapshot."""

import base64
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from trainstack.cluster.submit.model import Order
from trainstack.cluster.submit.runtimes import Runtime, Runtimes
from trainstack.documents import data_root, dig
from trainstack.kube import quantity
from trainstack.kube.manifest import Object
from trainstack.resident.names import GROUP
from trainstack.trainer import constants as trainer
from trainstack.trainer.commands import SUBMIT_START, SUBMIT_TOOLS
from trainstack.trainer.pods import field_env

SIZE_ANNOTATION = f"{GROUP}/bytes"
LOCAL_FOLDER = "/trainstack/code"
PART_BYTES = 1_000_000
"""A ConfigMap holds 1 MiB."""
PRINTED_PART_BYTES = 180_000
"""`kubectl apply` copies an object into an annotation, which holds 256 KiB."""
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # These spell no word.
_LONGEST_STEM = 36
_RESTARTS = f"metadata.labels['{trainer.ATTEMPT_LABEL}']"


@dataclass(frozen=True)
class Run:
    """One submit. `stem` is what its objects' names begin with."""

    namespace: str
    stem: str
    id: str = field(default_factory=lambda: "".join(secrets.choice(_LETTERS) for _ in range(6)))

    @property
    def unique_name(self) -> str:
        return f"{self.stem}-{self.id}"

    def metadata(self, name: str) -> Object:
        return {"name": name, "namespace": self.namespace, "labels": {trainer.SUBMIT_LABEL: self.id}}


@dataclass(frozen=True)
class Program:
    """What the job runs in its folder."""

    words: tuple[str, ...]
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Further files of SUBMIT_TOOLS, by their paths there."""
    commands: Mapping[str, str] = field(default_factory=dict)
    """Further paths in the container, each with the one of `files` that it shows."""
    env: Mapping[str, str] = field(default_factory=dict)
    processes: int | None = None


def stem_of(text: str) -> str:
    """`GPT_2 run` gives `gpt-2-run`."""
    words = "-".join(re.findall(r"[a-z0-9]+", text.lower()))
    return (words if words[:1].isalpha() else f"job-{words}")[:_LONGEST_STEM].rstrip("-")


def folder_of(run: Run, volume: str) -> str:
    return str(PurePosixPath(volume, "trainstack-runs", run.unique_name)) if volume else LOCAL_FOLDER


def config_maps(run: Run, program: Program, archive: bytes, part_bytes: int) -> list[Object]:
    """The first has the scripts, and each of the others a part of the archive."""
    scripts = {"start.sh": (data_root() / "manifests/submit/start.sh").read_bytes(), **program.files}
    starts = range(0, len(archive), part_bytes)
    parts = [{f"part-{number:04}": archive[at : at + part_bytes]} for number, at in enumerate(starts)]
    return [_config_map(run, number, files) for number, files in enumerate([scripts, *parts])]


def _config_map(run: Run, number: int, files: Mapping[str, bytes]) -> Object:
    size = {SIZE_ANNOTATION: str(sum(map(len, files.values())))}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": run.metadata(f"{run.unique_name}-code-{number}") | {"annotations": size},
        "immutable": True,
        "binaryData": {_key(path): base64.b64encode(content).decode() for path, content in files.items()},
    }


def _key(path: str) -> str:
    return path.replace("/", ".")


def train_job(
    run: Run, name: str, order: Order, program: Program, runtime: Runtime, resources: Object
) -> Object:
    """The job as one would write it for an image that has the code. Lint can read its command."""
    variables = {**program.env, **order.env}
    fields = {
        "image": order.image,
        "numNodes": order.nodes or 1,
        "numProcPerNode": program.processes,
        "resourcesPerNode": resources,
        "args" if runtime.is_flux else "command": list(map(_as_typed, program.words)),
        "env": [{"name": key, "value": _as_typed(value)} for key, value in variables.items()],
    }
    metadata = run.metadata(name)
    spec = {
        "runtimeRef": {"name": runtime.name, "kind": runtime.data["kind"]},
        "trainer": {key: value for key, value in fields.items() if value},
        **({"activeDeadlineSeconds": order.seconds} if order.seconds else {}),
    }
    return {"apiVersion": trainer.TRAINER_API, "kind": trainer.TRAIN_JOB, "metadata": metadata, "spec": spec}


def in_snapshot(
    job: Object, program: Program, runtime: Runtime, carriers: list[Object], folder: str
) -> Object:
    """The same job, started by start.sh in `folder`."""
    given = job["spec"]["trainer"]
    entrypoint = runtime.container["command"] if runtime.is_flux else []
    started = {
        **given,
        "command": [*SUBMIT_START, _as_typed(folder), *entrypoint],
        "args": given.get("command") or given["args"],
    }
    if program.commands:
        started["env"] = [*given.get("env", ()), field_env("SLURM_RESTART_COUNT", _RESTARTS)]
    pod = {"spec": _with_files(program, carriers)}
    jobs = [{"name": name, "template": {"spec": {"template": pod}}} for name in runtime.templates]
    patch = {
        "manager": trainer.SUBMIT_LABEL,
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}},
    }
    return {**job, "spec": {**job["spec"], "trainer": started, "runtimePatches": [patch]}}


def _with_files(program: Program, carriers: list[Object]) -> Object:
    sources: list[Object] = [{"name": each["metadata"]["name"]} for each in carriers]
    sources[0]["items"] = [{"key": _key(path), "path": path} for path in ("start.sh", *program.files)]
    projected = {"defaultMode": 0o555, "sources": [{"configMap": each} for each in sources]}
    tools: Object = {"name": "trainstack-job", "mountPath": SUBMIT_TOOLS, "readOnly": True}
    code: Object = {"name": "trainstack-code", "mountPath": str(PurePosixPath(LOCAL_FOLDER).parent)}
    volumes = [{"name": tools["name"], "projected": projected}, {"name": code["name"], "emptyDir": {}}]
    mounts = [tools, code]
    for number, (path, file) in enumerate(program.commands.items()):  # A patch mounts a volume only once.
        name, items = f"trainstack-command-{number}", [{"key": _key(file), "path": "command"}]
        volumes.append({"name": name, "configMap": {**sources[0], "items": items, "defaultMode": 0o555}})
        mounts.append({"name": name, "mountPath": path, "subPath": "command", "readOnly": True})
    return {"volumes": volumes, "containers": [{"name": trainer.NODE, "volumeMounts": mounts}]}


def _as_typed(text: str) -> str:
    """Kubernetes would expand `$(NAME)`, and turn `$$` into `$`."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def resources_for(order: Order, runtime: Runtime, gpus: int, runtimes: Runtimes) -> Object:
    """Empty if the runtime's own will do. Else they repeat those, as Kueue charges the job's alone."""
    own = {side: dict(runtime.resources.get(side, {})) for side in trainer.SIDES}
    wanted = {side: dict(amounts) for side, amounts in own.items()}
    if gpus != runtime.gpus:
        for side in ("limits", *(["requests"] if runtimes.gpu_resource in own["requests"] else [])):
            wanted[side][runtimes.gpu_resource] = gpus
    for name, amount in order.requests.items():
        # A script may be written for a larger machine.
        most = own["limits"].get(name) or dig(
            runtimes.whole_node and runtimes.whole_node.resources, "requests", name
        )
        asked = str(amount) if name == "cpu" else f"{amount // 2**20}Mi"
        wanted["requests"].setdefault(name, min(asked, most or asked, key=quantity.parse))
    return {} if wanted == own else {side: amounts for side, amounts in wanted.items() if amounts}
