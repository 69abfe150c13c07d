"""The kinds of job: one row each, and the readers of the plainest."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from trainstack.documents import dig
from trainstack.kube import names
from trainstack.kube.kinds import GroupKind, group_kind
from trainstack.kube.manifest import Manifest, Object, as_map, maps_in
from trainstack.kube.native.metadata import final_name
from trainstack.trainer.constants import GROUP, JOBSET_GROUP, RUNTIME_KINDS, TRAIN_JOB
from trainstack.trainer.jobset import admission, children
from trainstack.trainer.schemas import schema_set
from trainstack.workloads import kubeflow, ray, refusals
from trainstack.workloads.admission import Admission
from trainstack.workloads.model import Job, Place, Pods, whole_number
from trainstack.workloads.scope import Scope
from trainstack.workloads.templates import Holder, MadeName, PodRole, job_of

_GROUP_PATH = ("spec", "leaderWorkerTemplate")


def read_jobs(scope: Scope) -> list[Job]:
    """The jobs among the objects, in their order. Get them as `scope.shared(read_jobs)`."""
    readers = ((manifest, READERS.get(group_kind(manifest))) for manifest in scope.objects)
    return [job for manifest, read in readers if read and (job := read(manifest, scope))]


def _train_job(manifest: Manifest, scope: Scope) -> Job | None:
    return scope.shared(Admission).jobs.get(manifest)


def _batch_job(manifest: Manifest, scope: Scope) -> Job | None:
    if not (data := scope.stored(manifest)) or "spec" not in data:
        return None
    spec = data["spec"]
    parallelism = spec.get("parallelism", 1)
    count = min(parallelism, spec.get("completions", parallelism))
    path = ("spec", "template")
    pods = Pods(manifest.title, spec["template"], count, manifest, path, scope)
    # Only indexed pods in a subdomain have names by which their peers can find them.
    has_peers = spec.get("completionMode") == "Indexed" and pods.spec.get("subdomain")
    return Job(manifest, scope, (pods,), Place(manifest, ("spec", "parallelism")) if has_peers else None)


def _job_set(manifest: Manifest, scope: Scope) -> Job | None:
    if not (data := scope.stored(manifest)):
        return None
    if scope.has_own_crds(JOBSET_GROUP):
        # That CRD may be of another version, and allow what this version's controller can't read.
        verdict = schema_set(scope.trainer).check(data)
        if not verdict.is_readable:
            reason = f"its CRD allows what the JobSet of Trainer {scope.trainer} can't read"
            return Job(manifest, scope, (), None, unchecked=f"{reason}, so only its schema was checked")
        data = verdict.data
    spec = data["spec"]
    refused = [
        replace(each, message=f"JobSet's webhook refuses it: {each.message}")
        for each in admission.refusals(final_name(data["metadata"]), spec, scope.trainer)
    ]
    faults = tuple(each.about(manifest) for each in (*refused, *refusals.of_children(spec)))
    pod_sets = tuple(_pod_sets(manifest, spec, scope))
    return Job(manifest, scope, pod_sets, Place(manifest, admission.JOBS), faults)


def _pod_sets(manifest: Manifest, spec: Object, scope: Scope) -> Iterator[Pods]:
    claims = frozenset(name for _, name, _ in children.claim_templates(spec))
    for index, job in enumerate(spec.get("replicatedJobs", ())):
        given = job["template"]["spec"]
        parallelism = given.get("parallelism", 1)
        yield Pods(
            name=job["name"],
            template=given["template"],
            count=job["replicas"] * min(parallelism, given.get("completions", parallelism)),
            source=manifest,
            path=(*admission.JOBS, index, "template", "spec", "template"),
            scope=scope,
            added_volumes=claims,
        )


def _leader_worker_set(manifest: Manifest, scope: Scope) -> Job | None:
    group = as_map(dig(manifest.data, *_GROUP_PATH))
    size, groups = whole_number(group.get("size"), 1), whole_number(dig(manifest.data, "spec", "replicas"), 1)
    templates = maps_in(group.get("volumeClaimTemplates"))
    claims = frozenset(str(dig(each, "metadata", "name")) for each in templates)
    # Without a template of its own, the leader is made from the workers'.
    counts = {"leader": 1, "worker": size - 1} if group.get("leaderTemplate") else {"worker": size}
    role = partial(PodRole, holder=Holder.STATEFUL_SET, volumes=claims, gives_way=True)
    roles = [role(name, (*_GROUP_PATH, f"{name}Template"), count * groups) for name, count in counts.items()]
    service = MadeName("the name of its Service", manifest.name, names.rfc1035_label)
    return job_of(manifest, scope, roles, [service], (*_GROUP_PATH, "size") if size > 1 else None)


READERS: dict[GroupKind, Callable[[Manifest, Scope], Job | None]] = {
    ("batch", "Job"): _batch_job,
    (JOBSET_GROUP, "JobSet"): _job_set,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker_set,
    (kubeflow.GROUP, kubeflow.PYTORCH_JOB): kubeflow.read_pytorch_job,
    (kubeflow.GROUP, kubeflow.MPI_JOB): kubeflow.read_mpi_job,
    **{(GROUP, kind): _train_job for kind in (TRAIN_JOB, *RUNTIME_KINDS)},
    **{("ray.io", kind): ray.read for kind in ray.CLUSTER_PATHS},
}
"""A reader gives None for an object that makes no pods, as one that fails its schema doesn't."""
