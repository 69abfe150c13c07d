"""Whether each release is installed as the bundle has it, and what a new install would meet there."""

from functools import partial

from trainstack.bundlefile.deployers import APPLICATION
from trainstack.bundlefile.index import Release
from trainstack.cluster.checks import Judgement, some
from trainstack.cluster.live import Live, condition
from trainstack.cluster.records import HelmRecord, base_record, last_record, own_tracker
from trainstack.cluster.wanted import Wanted
from trainstack.documents import ABSENT, differences, dig, format_path, leaves
from trainstack.documents.version import same_release
from trainstack.kube.manifest import Object

_MOST_SHOWN = 10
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
    return _helm_release(found) or _helm_record(live, wanted, release)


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
    source = dig(application, "spec", "source")
    if dig(source, "chart") and not same_release(source.get("targetRevision"), release.version):
        return "fail", f"Its Application has the chart {source.get('targetRevision')}, not {release.version}."
    sync, health = (
        dig(application, "status", key, "status", default="Unknown") for key in ("sync", "health")
    )
    found = f"Its Application is {sync} and {health}."
    if (sync, health) == ("Synced", "Healthy"):
        return "pass", found
    return "fail", f"{found} {_argo_cause(application)[:300]}".strip()


def _argo_cause(application: Object) -> str:
    status = application.get("status")
    return str(dig(status, "conditions", 0, "message") or dig(status, "operationState", "message") or "")


def _helm_release(found: Object) -> Judgement | None:
    """None if Flux CD has nothing to add to Helm's own record."""
    ready = condition(found, "Ready")
    if ready.get("status") != "True":
        return "fail", f"Its HelmRelease is not ready. {ready.get('message', '')[:300]}".strip()
    return ("warn", "Its HelmRelease is suspended.") if dig(found, "spec", "suspend") else None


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
    remedy = (
        f"To keep them, put them into the recipe, or make the bundle with --external {release.component}."
    )
    cause = f"The install would reset {some(paths, _MOST_SHOWN)}, set by hand or by an earlier bundle"
    return "warn", f"{cause}: {look}. {remedy}"
