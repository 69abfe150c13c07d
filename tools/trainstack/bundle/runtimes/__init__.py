"""Builds the training runtimes. The templates in manifests/runtimes/ say which, and call these as `helpers`.

settings.py   one runtime's settings, after `from`        fabric.py   what a whole node's pod needs
pods.py       a pod template, from layers                 jobs.py     a whole runtime
mpi.py, flux.py and torchtune.py have what is particular to those. supervisors.py has the sidecars.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from trainstack.bundle.runtimes import examples, flux, jobs, mpi, notices, pods, settings, torchtune
from trainstack.bundle.runtimes.supervisors import ReadFile


def helpers(read: ReadFile) -> dict[str, Callable[..., Any]]:
    """A template calls each as `helpers.NAME(...)`."""
    return {
        "runtime": settings.runtime,
        "enabled_runtimes": settings.enabled_runtimes,
        "on_machine": notices.on_machine,
        "training_pod": pods.training_pod,
        "side_pod": pods.side_pod,
        "header": jobs.header,
        "fail_at_once": jobs.fail_at_once,
        "failure_policy": jobs.failure_policy,
        "example": examples.example,
        "collectives": examples.collectives,
        "one_job": partial(jobs.one_job, read),
        "mpi": partial(mpi.runtime, read),
        "flux_launch": partial(flux.launch, read),
        "flux_distributed": partial(flux.distributed, read),
        "torchtune": partial(torchtune.runtime, read),
    }
