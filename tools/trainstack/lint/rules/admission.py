"""`admission/`: what the webhooks of Trainer and Kueue, and a bundle's policies, refuse or warn of.

`trainer` and `kueue` hold the webhooks' logic. The policies close the ways to a GPU that no quota sees.
"""

from collections.abc import Iterator

from trainstack.documents import dig
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.kube.violations import Violation
from trainstack.kueue import time_limits
from trainstack.kueue.constants import API, OLDER_API
from trainstack.kueue.policies import DEVICES, VISIBLE_DEVICES, shows_gpus
from trainstack.kueue.quotas import quota_refusals
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Claim, Result, check, jobs, whole_run
from trainstack.lint.run import Run
from trainstack.trainer import admission
from trainstack.trainer.commands import Command
from trainstack.trainer.constants import CLUSTER_RUNTIME, REF_PATH
from trainstack.trainer.model import pod_specs
from trainstack.trainer.pods import find
from trainstack.workloads.admission import Admission
from trainstack.workloads.model import Job, Pods, Premise, Program
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_DEPRECATED = "is deprecated, and a later release of Trainer will remove it. Move to another runtime."
UNCHARGED_GPUS = "admission/uncharged-gpus"

_REFUSED = "can give a container GPUs that Kueue hasn't charged, so this namespace refuses it."
_REMEDY = "Remove it, and ask for GPUs by resources.limits."


@check(whole_run)
def of_runtimes(run: Run) -> Iterator[Violation]:
    for runtime in run.scope.shared(Admission).users:
        yield from runtime.refusals
        if admission.is_deprecated(runtime.bare.runtime, run.target.trainer):
            path = ("metadata", "labels", admission.SUPPORT_LABEL)
            message = f"This runtime {_DEPRECATED}"
            yield Violation("admission/deprecated-runtime", path, message, subject=runtime.manifest)


@check(whole_run)
def of_jobs(run: Run) -> Iterator[Claim]:
    """The webhook looks at a job only once its runtime exists."""
    classes = {each.name for each in run.scope.existing("PriorityClass")}
    for job in run.scope.shared(Admission).jobs.values():
        for result in () if job.is_runtime else _of_job(job, classes):
            yield Claim(result, Premise(job.runtime.refusals))


def _of_job(job: TrainerJob, priority_classes: set[str]) -> Iterator[Result]:
    scope, runtime = job.scope, job.joined.runtime
    yield from job.refusals
    if scope.complete and (missing := scope.shared(Admission).missing_runtime(job)):
        yield missing
    if admission.is_deprecated(runtime, scope.trainer):
        yield job.at("admission/deprecated-runtime", REF_PATH, f"The runtime '{runtime.name}' {_DEPRECATED}")
    for name in admission.priority_classes(job.joined):
        if name not in priority_classes:
            message = f"Under Volcano the PriorityClass '{name}' must exist first. Add it to the inputs."
            path = ("spec", "templateSpec", "priorityClassName")
            violation = Violation("admission/priority-class", path, message, REF_PATH, subject=job.manifest)
            yield violation if scope.complete else Unchecked(job.manifest, message)


@check(whole_run)
def kueue_quotas(run: Run) -> Iterator[Violation]:
    for manifest in run.objects:
        has_quotas = manifest.kind in ("ClusterQueue", "Cohort") and manifest.api_version in (API, OLDER_API)
        if has_quotas and (data := run.scope.stored(manifest)):
            for path, message in quota_refusals(data):
                yield Violation("admission/kueue-quota", path, message, subject=manifest)


@check(whole_run)
def beyond_time_limits(run: Run) -> Iterator[Violation]:
    limits = run.scope.shared(_time_limits)
    for manifest in run.objects if limits else ():
        if manifest.kind in time_limits.KINDS and (limit := limits.get(manifest.namespace)):
            for path, message in time_limits.refusals(manifest.data, limit):
                yield Violation("admission/time-limit", path, message, subject=manifest)


def _time_limits(scope: Scope) -> dict[str, int]:
    return time_limits.limits_in((*scope.context, *scope.objects))


def _with_pods(run: Run) -> Iterator[Job]:
    """Each job, and each bare pod."""
    scope = run.scope
    yield from jobs(run)
    for manifest in run.objects:
        if manifest.kind == "Pod" and (data := scope.stored(manifest)):
            pods = Pods(manifest.title, data, 1, manifest, (), scope)
            yield Job(manifest, scope, (pods,), size=None)


@check(_with_pods)
def pods_with_unseen_gpus(job: Job) -> Iterator[Violation]:
    if job.scope.bindings.hold(DEVICES, job.manifest.namespace):
        yield from dict.fromkeys(each for pods in job.pod_sets for each in _of_pods(job, pods))


def _of_pods(job: Job, pods: Pods) -> Iterator[Violation]:
    for container in pods.containers:
        if any(map(shows_gpus, maps_in(container.get("env")))):
            place = Program(pods, container, Command(container)).place_of_variable(VISIBLE_DEVICES)
            yield place.violation(UNCHARGED_GPUS, f"{VISIBLE_DEVICES} {_REFUSED} {_REMEDY}")
        for source in maps_in(container.get("envFrom")):
            if source.get("prefix") and VISIBLE_DEVICES.startswith(source["prefix"]):
                message = f"With this prefix, envFrom {_REFUSED} Choose another prefix."
                yield pods.in_source(*pods.path_of(container, "envFrom")).violation(UNCHARGED_GPUS, message)
    for key in as_map(dig(pods.template, "metadata", "annotations")):
        if "cdi.k8s.io/" in key:
            place = pods.place("metadata", "annotations", key)
            yield place.violation(UNCHARGED_GPUS, f"A CDI annotation {_REFUSED} {_REMEDY}")
    name = str(pods.spec.get("runtimeClassName"))
    is_exposed = any(_follows_its_image(pods, each) for each in pods.containers)
    if name.startswith("nvidia") and is_exposed and name not in _runtime_classes(job):
        remedy = f"Remove it, or set {VISIBLE_DEVICES} to void in each container that asks for no GPU."
        place = pods.place("spec", "runtimeClassName")
        yield place.violation(UNCHARGED_GPUS, f"This runtime class {_REFUSED} {remedy}")


def _follows_its_image(pods: Pods, container: Object) -> bool:
    return not pods.gpus(container) and not find(maps_in(container.get("env")), VISIBLE_DEVICES)


def _runtime_classes(job: Job) -> set[str]:
    """Those of the bundle's own runtimes, which its policy lets pass."""
    runtimes = (each.data for each in job.scope.context if each.kind == CLUSTER_RUNTIME)
    return {dig(pod, "runtimeClassName") for runtime in runtimes for pod in pod_specs(runtime)}


@check(whole_run)
def sources_of_variables(run: Run) -> Iterator[Violation]:
    for manifest in run.objects:
        if manifest.kind in ("ConfigMap", "Secret") and run.scope.bindings.hold(DEVICES, manifest.namespace):
            for field in ("data", "stringData"):
                values = as_map(manifest.data.get(field))
                entry = {"name": VISIBLE_DEVICES, "value": values.get(VISIBLE_DEVICES)}
                if VISIBLE_DEVICES in values and (manifest.kind == "Secret" or shows_gpus(entry)):
                    message = f"Through envFrom, this key {_REFUSED} {_REMEDY}"
                    yield Violation(UNCHARGED_GPUS, (field, VISIBLE_DEVICES), message, subject=manifest)
