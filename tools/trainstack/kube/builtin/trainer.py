"""The kinds that come with a release of Kubeflow Trainer."""

from __future__ import annotations

from functools import cache, partial
from importlib import import_module
from typing import Any

from trainstack.documents import dig
from trainstack.kube.custom import CustomKind
from trainstack.kube.openapi.node import Node

VERSIONS = ("2.1", "2.2", "2.3", "2.4")
DEFAULT_VERSION = "2.3"
TRAINER_API = "trainer.kubeflow.org/v1alpha1"
JOBSET_API = "jobset.x-k8s.io/v1alpha2"


@cache
def kinds(version: str) -> dict[str, dict[str, CustomKind]]:
    """By API version and kind. No schema is built before an object needs it."""
    runtime = partial(_schema, "runtime", version)
    trainer = {
        "TrainJob": CustomKind(partial(_schema, "trainjob", version), namespaced=True, has_status=True),
        "TrainingRuntime": CustomKind(runtime, namespaced=True),
        "ClusterTrainingRuntime": CustomKind(runtime, namespaced=False),
    }
    if _release(version) >= (2, 4):
        reason = "no schema for OptimizationJob is built in; name its CRD with --crds"
        trainer["OptimizationJob"] = CustomKind(lambda: reason, namespaced=True)
    jobset = CustomKind(partial(_schema, "jobset", version), namespaced=True, has_status=True)
    return {TRAINER_API: trainer, JOBSET_API: {"JobSet": jobset}}


def is_decoded(data: dict[str, Any], version: str) -> bool:
    """Whether a webhook reads this object of Trainer's or JobSet's into Go types."""
    opts_out = dig(data, "metadata", "labels", "trainer.kubeflow.org/webhook-validation") == "disabled"
    return not (opts_out and data["kind"].endswith("Runtime") and _release(version) >= (2, 3))


def is_rewritten(data: dict[str, Any]) -> bool:
    """Whether Trainer's webhook stamps a time on a patch, and so writes the whole TrainJob anew."""
    patches = dig(data, "spec", "runtimePatches")
    return isinstance(patches, list) and any(dig(patch, "time") is None for patch in patches)


def _release(version: str) -> tuple[int, int]:
    major, minor = version.split(".")
    return int(major), int(minor)


@cache
def _schema(module: str, version: str) -> Node:
    from trainstack.kube.builtin import embedded

    release = _release(version)
    return embedded.types(release).node(import_module(f"{__package__}.{module}").schema(release))
