"""Kueue's labels and annotations: whether each stands where Kueue reads it, and is one that it takes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from trainstack.documents import FieldPath, nearest
from trainstack.kube.manifest import Manifest, Object, as_map
from trainstack.kube.violations import Violation
from trainstack.kueue import topology
from trainstack.kueue.constants import PRIORITY_LABEL, QUEUE_LABEL
from trainstack.lint.rules.checks import by_settings, by_shape, check, jobs, pod_sets
from trainstack.workloads.model import Job, Place, Pods
from trainstack.workloads.trainjob import TrainerJob

_IGNORED = "job/ignored-by-kueue"
_OF_PODS = (*topology.REQUESTS, topology.GROUP_NAME)
_OF_JOBS = (QUEUE_LABEL, PRIORITY_LABEL)
_MAPS = ("labels", "annotations")
_WITHOUT_METADATA = ("containers", "initContainers", "volumes", "trainer", "affinity")
_ONLY_AS_A_WHOLE = ("Job", "JobSet", "TrainJob")
"""The pods of another kind may be queued one by one, if Kueue doesn't manage the kind."""


@check(jobs)
def own_metadata(job: Job) -> Iterator[Violation]:
    for name in _MAPS:
        if keys := job.manifest.metadata.get(name):
            yield from _unread(job, job.manifest, ("metadata", name), as_map(keys))


@check(jobs, alike=by_shape)
def inner_metadata(job: Job) -> Iterator[Violation]:
    owners = [job.manifest]
    if isinstance(job, TrainerJob) and job.runtime.is_input and not job.is_runtime:
        owners.append(job.runtime.manifest)
    for owner in owners if job.pod_sets else ():
        for path, keys in _maps_below(owner.data.get("spec"), ("spec",)):
            yield from _unread(job, owner, path, keys)


def _maps_below(data: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Object]]:
    """Each map of labels or annotations."""
    steps = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for step, value in steps:
        if step in _MAPS:
            yield (*path, step), as_map(value)
        elif step not in _WITHOUT_METADATA:
            yield from _maps_below(value, (*path, step))


def _unread(job: Job, owner: Manifest, path: FieldPath, keys: Object) -> Iterator[Violation]:
    for key in keys:
        if "kueue" in key and (message := _why_unread(job, owner, path, key)):
            yield Place(owner, (*path, key)).violation(_IGNORED, message)


def _why_unread(job: Job, owner: Manifest, path: FieldPath, key: str) -> str:
    """Empty if the key is read here, or has a twin where it is."""
    if key in _OF_PODS:
        below = [x for x in job.pod_sets if x.source is owner and x.path[: len(path) - 2] == path[:-2]]
        if any(key in pods.annotations for pods in below or job.pod_sets):
            return ""
        home = "a patch's pod template" if owner.kind == "TrainJob" else "the pod template"
        return (
            f"Kueue reads {key} only among a pod template's annotations, so the pods may land anywhere. "
            f"Move it to metadata.annotations of {home}."
        )
    if key in _OF_JOBS:
        is_own = job.is_runtime or key in as_map(job.manifest.metadata.get("labels"))
        may_queue_pods = path[0] == "spec" and (
            job.manifest.kind not in _ONLY_AS_A_WHOLE or owner is not job.manifest
        )
        message = f"Kueue reads {key} only among the job's own labels. Move it to metadata.labels."
        return "" if is_own or may_queue_pods else message
    return _misspelling(key)


@lru_cache(maxsize=256)
def _misspelling(key: str) -> str:
    """Kueue has keys that differ by only a word, so the likeness must be great."""
    meant = nearest(key, (*_OF_PODS, *_OF_JOBS), likeness=0.94)
    return f"Kueue doesn't know {key}, and ignores it. Did you mean '{meant}'?" if meant else ""


@check(pod_sets, alike=by_settings)
def topology_requests(pods: Pods) -> Iterator[Violation]:
    count = 2**31 - 1 if pods.provisional else pods.count
    for key, message in topology.faults_in(pods.annotations, count):
        yield pods.place("metadata", "annotations", key).violation("job/topology-request", message)
