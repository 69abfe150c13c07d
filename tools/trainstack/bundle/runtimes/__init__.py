"""Builds the training runtimes. The templates in manifests/runtimes/ say which, and call these as `helpers`.

settings.py gives one runtime's settings, pods.py lays a pod out, and jobs.py puts a runtime around it.
supervisors.py has the sidecars that judge a pod's end, and nothing else knows their scripts.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from trainstack.bundle.runtimes import examples, jobs, notices, pods, settings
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
        "flux_examples": examples.on_flux,
        "one_job": partial(jobs.one_job, read),
        "mpi": partial(jobs.open_mpi, read),
        "flux_launch": partial(jobs.flux_launch, read),
        "flux_distributed": partial(jobs.flux_distributed, read),
        "torchtune": partial(jobs.torchtune, read),
    }
