"""Whether each release is installed as the bundle has it and is ready, and what an install would meet."""

from collections.abc import Iterator
from functools import partial

from trainstack.bundlefile.deployers import APPLICATION
from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import WATCHDOG, Role
from trainstack.cluster.checks import Judgement, Result, attempt, some
from trainstack.cluster.controllers import WORKLOAD_KINDS, controllers, workloads_of
from trainstack.cluster.live import Live, condition, holds, name_of, place_of
from trainstack.cluster.records import HelmRecord, base_record, is_owned, last_record, own_tracker
from trainstack.cluster.wanted import Wanted
from trainstack.documents import ABSENT, differences, dig, format_path, leaves
from trainstack.documents.version import same_release
from trainstack.kube.manifest import Manifest, Object
from trainstack.resident.names import KEEPER, RECORDER

_differences = partial(differences, by_item=lambda old, new: False)
"""Helm replaces a list as a whole."""


def release_state(live: Live, wanted: Wanted, release: Release) -> Judgement:
    tracker = wanted.index.traits.tracker
    if not (tracker and live.serves(tracker.api_version, tracker.kind)):
        if tracker == APPLICATION:
            return "skip", "Argo CD makes no Helm release, and doesn't run on this cluster."
        return _helm_record(live, wanted, release)
    namespace = wanted.index.options.get("namespace", tracker.namespace)
    if not (found := live.get(tracker.api_version, tracker.kind, release.name, namespace)):
        return "fail", f"There is no {tracker.kind} of this name in {namespace}."
    if tracker == APPLICATION:
        return _application(found, release)
    if not holds(found, "Ready"):
        said = condition(found, "Ready").get("message", "")
        return "fail", f"Its HelmRelease is not ready. {said[:300]}".strip()
    if dig(found, "spec", "suspend"):
        return "warn", "Its HelmRelease is suspended."
    return _helm_record(live, wanted, release)


def unfinished_release(live: Live, wanted: Wanted, release: Release) -> Judgement | None:
    record = last_record(live, release)
    if not (record and record.is_unfinished):
        return None
    cause = f"Revision {record.revision} is {record.status}, so Helm refuses an upgrade."
    return "fail", f"{cause} {_recovery(wanted, release, record)}"


def _recovery(wanted: Wanted, release: Release, record: HelmRecord) -> str:
    """Dropping the record touches no object. With the status in its selector, it spares one that finished."""
    selector = f"owner=helm,name={release.name},version={record.revision},status={record.status}"
    drop = f"`kubectl delete secret --namespace {release.namespace} --selector {selector}`"
    if wanted.index.traits.has_script and record.status == "uninstalling":
        return "Run install.sh again. It repairs a release whose uninstall was refused or cut short."
    if wanted.index.traits.has_script and record.by_script:
        return "Run install.sh again. It recovers, or stops if the earlier run is still going."
    return f"Wait for that operation or, if it was cut short, run {drop} and install again."


def _helm_record(live: Live, wanted: Wanted, release: Release) -> Judgement:
    if not (record := last_record(live, release)):
        return "fail", f"It is not installed in {release.namespace}."
    if record.is_unfinished and not wanted.index.traits.is_gitops:
        return "fail", f"Revision {record.revision} is {record.status}. {_recovery(wanted, release, record)}"
    if record.status != "deployed":
        return "fail", f"Revision {record.revision} is {record.status}: {record.description[:300]}"
    version = record.version_of(release.chart_name) if release.chart else None
    if release.chart and not same_release(version, release.version):
        return "fail", f"It has the chart {version or record.chart.get('name')}, not {release.version}."
    found = f"Revision {record.revision} is deployed{f', with the chart {version}' if version else ''}"
    if changed := _changed_values(wanted.values.get(release, {}), record.values):
        return "warn", f"{found}, but its values differ from the bundle's at {some(changed)}."
    return "pass", f"{found}."


def _changed_values(ours: Object, stored: Object) -> list[str]:
    """The paths of the values that differ. Helm may or may not store a null."""
    paths = (
        leaf
        for change in _differences(ours, stored)
        for side in (change.old, change.new)
        for leaf, value in leaves(side, change.path)
        if value not in (None, ABSENT)
    )
    return list(dict.fromkeys(map(format_path, paths)))


def _application(application: Object, release: Release) -> Judgement:
    source, status = dig(application, "spec", "source"), application.get("status")
    if dig(source, "chart") and not same_release(source.get("targetRevision"), release.version):
        return "fail", f"Its Application has the chart {source.get('targetRevision')}, not {release.version}."
    sync, health = (dig(status, key, "status", default="Unknown") for key in ("sync", "health"))
    found = f"Its Application is {sync} and {health}."
    if (sync, health) == ("Synced", "Healthy"):
        return "pass", found
    cause = dig(status, "conditions", 0, "message") or dig(status, "operationState", "message") or ""
    return "fail", f"{found} {str(cause)[:300]}".strip()


def reset_values(live: Live, wanted: Wanted, release: Release) -> Judgement | None:
    """The values that the install would reset. Only their paths are ever shown.

    None if the release is not installed, or if a bundle is known to have set its values.
    """
    record = base_record(live, release)
    if not record or record.by_script or own_tracker(live, wanted.index, release):
        return None
    ours = wanted.charts[release].defaults if release in wanted.charts else wanted.values.get(release, {})
    paths = [
        format_path(leaf)
        for change in _differences(record.values, ours)
        if change.old is not ABSENT
        for leaf, value in leaves(change.old, change.path)
        if value != {} or dig(ours, *leaf) is not None
    ]
    if not paths:
        return "pass", "The install resets none."
    look = f"`helm get values {release.name} --namespace {release.namespace}` shows them"
    remedy = f"put them into the recipe, or make the bundle with --external {release.component}"
    cause = f"The install would reset {some(paths, 10)}, set by hand or by an earlier bundle"
    return "warn", f"{cause}: {look}. To keep them, {remedy}."


def check_controllers(live: Live, wanted: Wanted, release: Release) -> Iterator[Result]:
    if wanted.index.traits.runs_helm and (record := last_record(live, release)):
        for each in record.objects(*WORKLOAD_KINDS):
            if each.api_version == "apps/v1":
                subject = f"{each.kind} {each.namespace}/{each.name}"
                yield from attempt("controller", subject, _recorded, live, each)
    else:
        yield from _unrecorded(live, wanted, release)
    if release == wanted.trainer and not wanted.installs_jobset:
        yield from map(_result, found := controllers(live, "JobSet"))
        if not found:
            yield Result("controller", "JobSet", "warn", "The bundle leaves it out, and no other was found.")


def check_external_controllers(live: Live, component: Release) -> Iterator[Result]:
    if component.chart:
        yield from map(_result, workloads_of(live, component))
    if component.role is Role.TRAINER:
        yield from map(_result, controllers(live, "JobSet"))


def _recorded(live: Live, workload: Manifest) -> Judgement:
    found = live.get("apps/v1", workload.kind, workload.name, workload.namespace)
    return _readiness(found) if found else ("fail", "It is missing. Install the bundle again.")


def _unrecorded(live: Live, wanted: Wanted, release: Release) -> Iterator[Result]:
    """With no record to list them, a release's workloads are those that are marked as its own."""
    workloads = (each for kind in WORKLOAD_KINDS for each in live.list("apps/v1", kind, release.namespace))
    yield from (_result(each) for each in workloads if is_owned(each, release))
    if release == wanted.trainer:
        for title in ("Trainer", "JobSet") if wanted.installs_jobset else ("Trainer",):
            if not any(is_owned(each, release) for each in controllers(live, title, release.namespace)):
                message = f"The release has no such Deployment in {release.namespace}."
                yield Result("controller", title, "fail", message)


def _result(workload: Object) -> Result:
    return Result("controller", f"{workload['kind']} {place_of(workload)}", *_readiness(workload))


def _readiness(workload: Object) -> Judgement:
    status, message = _pods_ready(workload)
    if status == "fail" and name_of(workload) in (WATCHDOG, RECORDER, KEEPER):
        return "warn", f"{message} Jobs start and end without it."
    return status, message


def _pods_ready(workload: Object) -> Judgement:
    kind, status = workload["kind"], workload.get("status", {})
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
