"""A TrainJob's changes to its runtime's template: `runtimePatches`, or the older `podTemplateOverrides`."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Object
from trainstack.kube.merge import strategic_merge
from trainstack.trainer.constants import CONTAINER_LISTS, POD_PATH
from trainstack.trainer.gotypes import round_trip
from trainstack.trainer.model import TrainJob
from trainstack.trainer.versions import Behaviour, TrainerVersion

_TEMPLATE = ("trainingRuntimeSpec", "template")


@dataclass(frozen=True, eq=False, repr=False)
class JobPatch:
    """A patch of one replicated job, and where its name and its pod spec stand in the TrainJob."""

    patch: Object
    name_path: FieldPath
    pod_path: FieldPath

    @property
    def name(self) -> str:
        return str(self.patch.get("name", ""))

    @property
    def pod(self) -> Object:
        return dict(dig(self.patch, *POD_PATH, default={}))

    def metadata(self) -> Iterator[tuple[FieldPath, Object]]:
        """The metadata that it gives the Job and the pods, each after its path in the TrainJob."""
        if of_job := dig(self.patch, "template", "metadata"):
            yield (*self.name_path[:-1], "template", "metadata"), of_job
        if of_pods := dig(self.patch, *POD_PATH[:-1], "metadata"):
            yield (*self.pod_path[:-1], "metadata"), of_pods

    def mounts(self) -> Iterator[tuple[FieldPath, Object]]:
        """The volume mounts that it sets, each with its path in the TrainJob."""
        for kind in CONTAINER_LISTS:
            for index, container in enumerate(self.pod.get(kind, ())):
                for at, mount in enumerate(container.get("volumeMounts", ())):
                    yield (*self.pod_path, kind, index, "volumeMounts", at), mount


def job_patches(job: TrainJob) -> list[JobPatch]:
    """Every patch of a replicated job, in the order in which they apply."""
    found = []
    path: FieldPath
    for index, patch in enumerate(job.spec.get("runtimePatches", ())):
        for at, entry in enumerate(dig(patch, *_TEMPLATE, "spec", "replicatedJobs", default=())):
            path = ("spec", "runtimePatches", index, *_TEMPLATE, "spec", "replicatedJobs", at)
            found.append(JobPatch(entry, (*path, "name"), (*path, *POD_PATH)))
    for index, override in enumerate(job.spec.get("podTemplateOverrides", ())):
        pod = {part: override[part] for part in ("metadata", "spec") if part in override}
        for at, target in enumerate(override.get("targetJobs", ())):
            path = ("spec", "podTemplateOverrides", index)
            entry = {"name": target["name"], "template": {"spec": {"template": pod}}}
            found.append(JobPatch(entry, (*path, "targetJobs", at, "name"), (*path, "spec")))
    return found


def metadata_patches(job: TrainJob) -> Iterator[tuple[FieldPath, Object]]:
    """What gives the JobSet labels and annotations, each after its path in the TrainJob."""
    # With `podTemplateOverrides`, the TrainJob's spec has `labels` and `annotations` of its own.
    if "labels" in job.spec or "annotations" in job.spec:
        yield ("spec",), job.spec
    for index, patch in enumerate(job.spec.get("runtimePatches", ())):
        if metadata := dig(patch, *_TEMPLATE, "metadata"):
            yield ("spec", "runtimePatches", index, *_TEMPLATE, "metadata"), metadata


def patched_metadata(job: TrainJob, template: Object) -> Object:
    """The JobSet's labels and annotations: the runtime's, then each patch's."""
    metadata: Object = {}
    for _, source in (((), template["metadata"]), *metadata_patches(job)):
        for part in ("labels", "annotations"):
            if source.get(part):
                metadata[part] = {**metadata.get(part, {}), **source[part]}
    return metadata


def patched_jobs(job: TrainJob, jobs: list[Object], version: TrainerVersion) -> list[Object]:
    """The runtime's replicated jobs after the patches."""
    patches = job_patches(job)
    if not patches:
        return jobs
    known = {entry["name"]: index for index, entry in enumerate(jobs)}
    spec = {"replicatedJobs": jobs}
    for patch in patches:
        if patch.name in known or version.has(Behaviour.PATCHES_ADD_JOBS):
            spec = strategic_merge(spec, {"replicatedJobs": [_as_sent(patch)]})
    touched = {patch.name for patch in patches}
    merged = [
        round_trip(entry, "replicatedJobs") if entry["name"] in touched else entry
        for entry in spec["replicatedJobs"]
    ]
    return sorted(merged, key=lambda entry: known.get(entry["name"], 0))


def _as_sent(patch: JobPatch) -> Object:
    """The patch without the empty fields that Go leaves out, and which so change nothing."""
    sent = round_trip(patch.patch)
    if "serviceAccountName" in patch.pod:  # A pointer here, so "" does clear the runtime's.
        dig(sent, *POD_PATH)["serviceAccountName"] = patch.pod["serviceAccountName"]
    return sent
