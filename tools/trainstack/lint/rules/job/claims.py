"""Claims that only one node, or only one pod, can mount."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from trainstack.documents import FieldPath, dig
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Manifest, Object, as_list, as_map
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Result, by_shape, check, jobs
from trainstack.trainer.constants import NODE, TRAINER
from trainstack.trainer.jobset.children import claim_templates
from trainstack.trainer.patches import job_patches
from trainstack.workloads.model import Job, Place, Pods
from trainstack.workloads.scope import Scope
from trainstack.workloads.together import are_on_one_node, at_once, why_apart
from trainstack.workloads.trainjob import TrainerJob

_RULE = "job/single-node-claim"
_ONE_NODE, _ONE_POD = "ReadWriteOnce", "ReadWriteOncePod"
_MANY_WRITERS, _MANY_READERS = "ReadWriteMany", "ReadOnlyMany"
_FILE_SYSTEM = r"nfs|efs\.|lustre|^fsx\.|filestore|^file\.csi\.azure|cephfs|gcsfuse|^s3\."
"""The drivers that attach nothing to a node, and so don't enforce ReadWriteOnce."""


@dataclass(frozen=True, eq=False, repr=False)
class _Use:
    """One set of pods that has a claim among its volumes."""

    pods: Pods
    place: Place
    is_mounted: bool
    writes: bool


class _Storage:
    """The claims at hand, and what is known of the volumes behind them."""

    def __init__(self, scope: Scope) -> None:
        claims = scope.existing("PersistentVolumeClaim")
        self.files = {each.file for each in claims}
        self._claims = grouped((each.name, each) for each in claims)
        self._volumes, self._classes = scope.existing("PersistentVolume"), scope.existing("StorageClass")

    def specs(self, name: str, job: Manifest) -> list[Object]:
        """Those of the claims that the job may mean. An object with no namespace may land in any."""
        claims = self._claims.get(name, [])
        reached = [x for x in claims if not job.namespace or x.namespace in ("", job.namespace)]
        # A folder may have one name for several clusters.
        meant = [each for each in reached if each.file == job.file] or reached
        return [as_map(each.data.get("spec")) for each in meant]

    def is_shared(self, spec: Object) -> bool:
        """Whether the volume or the class at hand lets several nodes mount it, whatever the claim asks."""
        name, kind = spec.get("volumeName"), spec.get("storageClassName")
        drivers = [each.data.get("provisioner") for each in self._classes if each.name == kind]
        for volume in self._volumes:
            own = as_map(volume.data.get("spec"))
            is_of_class = kind is not None and own.get("storageClassName", "") == kind
            if volume.name == name or (is_of_class and not name):
                if "nfs" in own or "hostPath" in own or _MANY_WRITERS in as_list(own.get("accessModes")):
                    return True
                drivers.append(dig(own, "csi", "driver"))
        return any(re.search(_FILE_SYSTEM, str(each)) for each in drivers)


def _alike(job: Job) -> Hashable:
    file = job.manifest.file
    has_claims = file in job.scope.shared(_Storage).files
    return by_shape(job), job.manifest.namespace, has_claims and file, *[x.count for x in job.sized_pods]


@check(jobs, alike=_alike)
def shared_claims(job: Job) -> Iterator[Result]:
    for name, uses in grouped(_named_claims(job)).items():
        yield from _judged(job, name, job.scope.shared(_Storage).specs(name, job.manifest), uses)
    for path, name, template in claim_templates(job.spec) if job.is_job_set else ():
        place = _place(job, job.place_in_spec(*path[1:], "spec", "accessModes"))
        every = (_use(pods, place, name) for pods in job.pod_sets if pods.count > 0)
        # JobSet gives the volume only to the pods that mount it.
        yield from _judged(job, name, [as_map(template.get("spec"))], [x for x in every if x.is_mounted])


def _named_claims(job: Job) -> Iterator[tuple[str, _Use]]:
    for pods in _patched_trainer(job) if isinstance(job, TrainerJob) and job.lacks_runtime else job.pod_sets:
        for at, volume in enumerate(pods.spec.get("volumes", ()) if pods.count > 0 else ()):
            source, path = volume.get("persistentVolumeClaim"), ("spec", "volumes", at)
            if source and volume["name"] not in pods.added_volumes:
                use = _use(pods, _place_of_volume(job, pods, path), volume["name"])
                yield source["claimName"], replace(use, writes=False) if source.get("readOnly") else use


def _patched_trainer(job: TrainerJob) -> Iterator[Pods]:
    """Without its runtime, what a TrainJob's own fields and patches say of the pods that train."""
    for pods in (each for each in job.assumed_pods if each.pod_set.ancestor == TRAINER):
        spec = pods.spec
        for patch in (each.pod for each in job_patches(job.given) if each.name == NODE):
            lists = {key: [*spec.get(key, ()), *x] for key, x in patch.items() if isinstance(x, list)}
            spec = spec | patch | lists
        yield replace(pods, name=NODE, template={"spec": spec})


def _use(pods: Pods, place: Place, volume: str) -> _Use:
    mounts = [
        mount
        for container in pods.containers
        for mount in (*container.get("volumeMounts", ()), *container.get("volumeDevices", ()))
        if mount["name"] == volume
    ]
    return _Use(pods, place, bool(mounts), any(not each.get("readOnly") for each in mounts))


def _place_of_volume(job: Job, pods: Pods, path: FieldPath) -> Place:
    if isinstance(job, TrainerJob) and job.lacks_runtime:
        return job.size or job.place_in_spec()
    return pods.in_job(*path) or _place(job, pods.in_source(*path))


def _place(job: Job, written: Place) -> Place:
    """A runtime's claim suits a job of one node, so it is the TrainJob's size that is at fault."""
    return job.size if job.size and isinstance(job, TrainerJob) and not job.is_runtime else written


def _judged(job: Job, name: str, specs: list[Object], uses: list[_Use]) -> Iterator[Result]:
    modes = [as_list(each.get("accessModes")) for each in specs]
    if not modes or not all(_ONE_NODE in each or _ONE_POD in each for each in modes):
        return
    if all(each == [_ONE_POD] for each in modes):
        # The scheduler counts a volume that no container mounts too.
        for group, place in _groups(job, uses)[:1]:
            message = (
                f"The claim '{name}' is {_ONE_POD}, so only one pod can have it, but {_pods(group)} run at "
                f"once. The others stay Pending. Make it {_MANY_WRITERS}, or give each pod an ephemeral "
                "volume."
            )
            yield place.violation(_RULE, message, "error")
        return
    mounted = [each for each in uses if each.is_mounted]
    groups = [
        (group, place)
        for group, place in _groups(job, mounted)
        if not are_on_one_node(group) and not any(_allows(each, group, mounted) for each in modes)
    ]
    if not groups or any(map(job.scope.shared(_Storage).is_shared, specs)):
        return
    for group, place in groups:
        if reason := why_apart(group):
            message = (
                f"The claim '{name}' is {_ONE_NODE}, so only one node can mount it, but {_pods(group)} run "
                f"at once, and {reason}. Those on other nodes stay in ContainerCreating. Use a "
                f"{_MANY_WRITERS} claim on a shared file system, or give each pod an ephemeral volume."
            )
            yield place.violation(_RULE, message)
            return
    reason = f"whether {_pods(groups[0][0])} land on one node, as the {_ONE_NODE} claim '{name}' needs"
    yield Unchecked(job.manifest, reason)


def _allows(modes: list[str], group: list[Pods], uses: list[_Use]) -> bool:
    writes = any(each.writes for each in uses if each.pods in group)
    return _MANY_WRITERS in modes or (_MANY_READERS in modes and not writes)


def _groups(job: Job, uses: list[_Use]) -> list[tuple[list[Pods], Place]]:
    """The pods that have the claim at once, with the place where the most of them get it."""
    places = {each.pods: each.place for each in uses}
    return [(group, places[max(group, key=lambda x: x.count)]) for group in at_once(job, list(places))]


def _pods(group: list[Pods]) -> str:
    return "the pods of " + " and ".join(f"'{each.name}'" for each in group)
