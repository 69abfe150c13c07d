"""Builds the training runtimes. The templates in manifests/runtimes/ say which, and call these as `helpers`.

settings.py   one runtime's settings, after `from`        fabric.py   what a whole node's pod needs
pods.py       a pod template, from layers                 jobs.py     a whole runtime, and an example job
mpi.py, flux.py and torchtune.py have what is particular to those. supervisors.py has the sidecars.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from trainstack.bundle.runtimes import fabric, flux, jobs, mpi, pods, settings, torchtune
from trainstack.bundle.runtimes.supervisors import ReadFile


def helpers(read: ReadFile) -> dict[str, Callable[..., Any]]:
    """A template calls each as `helpers.NAME(...)`."""
    return {
        "runtime": settings.runtime,
        "enabled_runtimes": settings.enabled_runtimes,
        "fabric_pod": fabric.fabric_pod,
        "is_roce": fabric.is_roce,
        "multus_networks": fabric.multus_networks,
        "node_limits": fabric.node_limits,
        "lacking_fabric": settings.lacking_fabric,
        "on_images": settings.on_images,
        "training_pod": pods.training_pod,
        "side_pod": pods.side_pod,
        "header": jobs.header,
        "fail_at_once": jobs.fail_at_once,
        "failure_policy": jobs.failure_policy,
        "example": jobs.example,
        "one_job": partial(jobs.one_job, read),
        "mpi": partial(mpi.runtime, read),
        "flux_launch": partial(flux.launch, read),
        "flux_distributed": partial(flux.distributed, read),
        "torchtune": partial(torchtune.runtime, read),
    }
