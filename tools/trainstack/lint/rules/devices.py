"""`admission/`: the ways to a GPU that no quota sees, which a bundle's policies refuse."""

from collections.abc import Iterator

from trainstack.documents import dig
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.kube.violations import Violation
from trainstack.kueue.policies import DEVICES, VISIBLE_DEVICES, shows_gpus
from trainstack.lint.rules.checks import check, jobs, whole_run
from trainstack.lint.run import Run
from trainstack.trainer.commands import Command
from trainstack.trainer.constants import CLUSTER_RUNTIME, JOBS_PATH, POD_PATH
from trainstack.trainer.pods import find
from trainstack.workloads.model import Job, Pods, Program

UNCHARGED_GPUS = "admission/uncharged-gpus"

_REFUSED = "can give a container GPUs that Kueue hasn't charged, so this namespace refuses it."
_REMEDY = "Remove it, and ask for GPUs by resources.limits."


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
    jobs = (each for runtime in runtimes for each in maps_in(dig(runtime, *JOBS_PATH)))
    return {dig(each, *POD_PATH, "runtimeClassName") for each in jobs}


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
