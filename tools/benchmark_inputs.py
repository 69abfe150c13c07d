"""The benchmark's inputs. Each function writes into the current folder, and returns what it wrote."""

import json
import random
from copy import deepcopy
from pathlib import Path
from typing import Any

from trainstack import api
from trainstack.bundlefile.charts import bundle_objects
from trainstack.documents import API_VERSION, dump, dump_all, read_file
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import CLUSTER_RUNTIME

CRITERIA = {
    "service": "eks",
    "accelerator": "h100",
    "os": "ubuntu",
    "intent": "training",
    "platform": "kubeflow",
}
POLICY_KINDS = "ValidatingAdmissionPolicy,ValidatingAdmissionPolicyBinding"
"""The objects beside the runtimes. kubeconform has no local schema for them."""


def fleet(count: int) -> Path:
    """Recipes that each differ in one value."""
    folder = Path("fleet")
    folder.mkdir(exist_ok=True)
    for number in range(count):
        _write_recipe(folder / f"c{number}.yaml", set=[f"gpu-operator:operator.labels.cluster=c{number}"])
    return folder


def jobs(count: int) -> Path:
    """The default bundle's runtimes, and its examples repeated, each with its own name and variable."""
    file = Path(f"jobs-{count}.yaml")
    if not file.exists():
        runtimes, examples = _default_bundle()
        file.write_text(dump_all([*runtimes, *_repeated(examples, count)]))
    return file


def jobs_without_runtime(count: int) -> Path:
    """As many runtimes as jobs. Each job misspells the name of another, so lint looks for what was meant."""
    runtimes, examples = _default_bundle()
    runtime = next(each for each in runtimes if each["metadata"]["name"] == "torch-distributed")
    example = next(each for each in examples if each["spec"]["runtimeRef"]["name"] == "torch-distributed")
    objects = []
    for number, job in enumerate(_repeated([example], count)):
        job["spec"]["runtimeRef"]["name"] = f"torch-distribted-{number}"
        objects += [
            {**runtime, "metadata": {**runtime["metadata"], "name": f"torch-distributed-{number}"}},
            job,
        ]
    file = Path(f"lost-{count}.yaml")
    file.write_text(dump_all(objects))
    return file


def bundle_of_namespaces(count: int) -> Path:
    """The default bundle, with the Flux scripts in each of that many namespaces."""
    names = [f"team-{number}" for number in range(count)]
    folder = Path(f"namespaces-{count}")
    api.bundle(_write_recipe(folder.with_suffix(".yaml"), workloadNamespaces=names), folder)
    return folder


def recipe_of_teams(count: int) -> Path:
    """Every tenth team has a volume, and so a copy of each runtime."""
    teams = {
        f"t{number}": {
            "gpus": 16,
            "groups": [f"t{number}"],
            "volumes": {} if number % 10 else {"data": {"claim": "data"}},
        }
        for number in range(count)
    }
    return _write_recipe(Path(f"teams-{count}.yaml"), teams=teams)


def json_schemas(crds: Path) -> Path:
    """The schema of each CRD, named as kubeconform looks for it."""
    folder = Path("schemas")
    folder.mkdir(exist_ok=True)
    for spec in (read_file(path)[0].data["spec"] for path in crds.iterdir()):
        schema = spec["versions"][0]["schema"]["openAPIV3Schema"]
        (folder / f"{spec['names']['kind'].lower()}.json").write_text(json.dumps(schema))
    return folder


def _write_recipe(file: Path, **spec: Any) -> Path:
    recipe = {"apiVersion": API_VERSION, "kind": "Recipe", "spec": {"criteria": CRITERIA, **spec}}
    file.write_text(dump(recipe))
    return file


def _default_bundle() -> tuple[list[Object], list[Object]]:
    """Its runtimes with their admission policy, and its example jobs."""
    folder = Path("bundle")
    index = api.bundle("h100-eks-training", folder)
    kinds = {CLUSTER_RUNTIME, *POLICY_KINDS.split(",")}
    release = [each.data for each in bundle_objects(folder, index)["training-runtimes"]]
    runtimes = [each for each in release if each["kind"] in kinds]
    return runtimes, [read_file(path)[0].data for path in sorted((folder / "examples").iterdir())]


def _repeated(examples: list[Object], count: int) -> list[Object]:
    copies = [deepcopy(examples[number % len(examples)]) for number in range(count)]
    for number, job in enumerate(copies):
        job["metadata"]["name"] = f"job-{number}"
        job["spec"]["trainer"].setdefault("env", []).append({"name": "OMPI_SEED", "value": str(number)})
    return copies


def project(mebibytes: int) -> Path:
    """A folder with 200 files for each MiB. They are random, so that packing makes them no smaller."""
    folder, noise = Path(f"project-{mebibytes}"), random.Random(0)
    folder.mkdir()
    for number in range(200 * mebibytes):
        file = folder / f"package-{number // 50}" / f"file-{number}"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(noise.randbytes(-(-(2**20) // 200)))
    return folder
