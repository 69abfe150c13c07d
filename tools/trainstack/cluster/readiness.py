"""Whether the pods of a release's controllers are ready."""

from collections.abc import Iterator
from functools import partial

from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import Role
from trainstack.cluster.checks import Judgement, Result, attempt
from trainstack.cluster.controllers import JOBSET_CONTROLLER, TRAINER_CONTROLLER, WORKLOAD_KINDS, workloads_of
from trainstack.cluster.live import Live, condition, place_of
from trainstack.cluster.records import is_owned, last_record
from trainstack.cluster.wanted import Wanted
from trainstack.documents import dig
from trainstack.kube.manifest import Object

_API = "apps/v1"


def check_controllers(live: Live, wanted: Wanted, release: Release) -> Iterator[Result]:
    record = last_record(live, release) if wanted.index.traits.runs_helm else None
    if record:
        for each in record.objects(*WORKLOAD_KINDS):
            if each.api_version == _API:
                judge = partial(_recorded, live, each.kind, each.name, each.namespace)
                yield from attempt("controller", f"{each.kind} {each.namespace}/{each.name}", judge)
    else:
        yield from _unrecorded(live, wanted, release)
    if release == wanted.trainer and not wanted.installs_jobset:
        found = JOBSET_CONTROLLER.deployments(live)
        yield from (_result("Deployment", each) for each in found)
        if not found:
            yield Result("controller", "JobSet", "warn", "The bundle leaves it out, and no other was found.")


def check_external_controllers(live: Live, component: Release) -> Iterator[Result]:
    found = workloads_of(live, component) if component.chart else []
    yield from (_result(each["kind"], each) for each in found)
    if component.role is Role.TRAINER:
        yield from (_result("Deployment", each) for each in JOBSET_CONTROLLER.deployments(live))


def _recorded(live: Live, kind: str, name: str, namespace: str) -> Judgement:
    found = live.get(_API, kind, name, namespace)
    return _readiness(kind, found) if found else ("fail", "It is missing. Install the bundle again.")


def _unrecorded(live: Live, wanted: Wanted, release: Release) -> Iterator[Result]:
    """With no record to list them, a release's workloads are those that are marked as its own."""
    for kind in WORKLOAD_KINDS:
        yield from (
            _result(kind, each)
            for each in live.list(_API, kind, release.namespace)
            if is_owned(each, release)
        )
    if release == wanted.trainer:
        jobset = [JOBSET_CONTROLLER] if wanted.installs_jobset else []
        for controller in (TRAINER_CONTROLLER, *jobset):
            if not any(is_owned(each, release) for each in controller.deployments(live, release.namespace)):
                message = f"The release has no such Deployment in {release.namespace}."
                yield Result("controller", controller.title, "fail", message)


def _result(kind: str, workload: Object) -> Result:
    return Result("controller", f"{kind} {place_of(workload)}", *_readiness(kind, workload))


def _readiness(kind: str, workload: Object) -> Judgement:
    status = workload.get("status", {})
    if kind == "DaemonSet":
        wanted, ready = status.get("desiredNumberScheduled", 0), status.get("numberReady", 0)
        updated = status.get("updatedNumberScheduled", wanted)
    else:
        wanted, ready = dig(workload, "spec", "replicas", default=1), status.get("readyReplicas", 0)
        updated = status.get("updatedReplicas", wanted)
    count = f"{ready} of {wanted} pods are ready"
    if not wanted:
        return ("pass", "No node matches it.") if kind == "DaemonSet" else ("fail", "It is scaled to 0.")
    if ready < wanted:
        causes = (condition(workload, each).get("message") for each in ("ReplicaFailure", "Available"))
        return "fail", f"{count}. {next(filter(None, causes), '')[:300]}".strip()
    if (progress := condition(workload, "Progressing")).get("status") == "False":
        return "fail", f"{count}, but its rollout is stuck. {progress.get('message', '')[:300]}".strip()
    generation = workload["metadata"].get("generation", 0)
    if updated < wanted or status.get("observedGeneration", generation) < generation:
        return "warn", f"{count}, but its rollout has not finished."
    return "pass", f"{count}."
