"""Whether each release is installed as the bundle has it, by Helm, Argo CD or Flux CD."""

from trainstack.bundlefile.deployers import APPLICATION, HELM_RELEASE
from trainstack.bundlefile.index import Release
from trainstack.cluster.checks import Outcome, some
from trainstack.cluster.live import Live, condition
from trainstack.cluster.records import Record, last_record
from trainstack.cluster.wanted import Wanted
from trainstack.documents import ABSENT, differences, dig, format_path, leaves
from trainstack.documents.version import same_release
from trainstack.kube.manifest import Object


def release_state(live: Live, wanted: Wanted, release: Release) -> Outcome:
    tracker = wanted.index.traits.tracker
    if tracker == APPLICATION:
        return _application(live, wanted, release)
    if tracker == HELM_RELEASE and (trouble := _helm_release(live, wanted, release)):
        return trouble
    return _helm_record(live, wanted, release)


def unfinished_release(live: Live, wanted: Wanted, release: Release) -> Outcome | None:
    record = last_record(live, release)
    if not (record and record.is_unfinished):
        return None
    cause = f"Revision {record.revision} is {record.status}, so Helm refuses an upgrade."
    return "fail", f"{cause} {_recovery(wanted, release, record)}"


def _recovery(wanted: Wanted, release: Release, record: Record) -> str:
    """Dropping the record touches no object. With the status in its selector, it spares one that finished."""
    selector = f"owner=helm,name={release.name},version={record.revision},status={record.status}"
    drop = f"`kubectl delete secret --namespace {release.namespace} --selector {selector}`"
    if wanted.index.traits.hands_over_crds and record.status == "uninstalling":
        return "Run install.sh again. It repairs a release whose uninstall was refused or cut short."
    if wanted.index.traits.hands_over_crds and record.by_script:
        return "Run install.sh again. It recovers, or stops if the earlier run is still going."
    return f"Wait for that operation or, if it was cut short, run {drop} and install again."


def _helm_record(live: Live, wanted: Wanted, release: Release) -> Outcome:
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
    found = differences(ours, stored, by_item=lambda old, new: False)
    paths = (
        leaf
        for path, *sides in found
        for side in sides
        for leaf, value in leaves(side, path)
        if value not in (None, ABSENT)
    )
    return list(dict.fromkeys(map(format_path, paths)))


def _application(live: Live, wanted: Wanted, release: Release) -> Outcome:
    if not live.serves(APPLICATION.api_version, APPLICATION.kind):
        return "skip", "Argo CD makes no Helm release, and doesn't run on this cluster."
    namespace = wanted.index.options.get("namespace", APPLICATION.namespace)
    if not (application := live.get(APPLICATION.api_version, APPLICATION.kind, release.name, namespace)):
        return "fail", f"There is no Application of this name in {namespace}."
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


def _helm_release(live: Live, wanted: Wanted, release: Release) -> Outcome | None:
    """None if Flux CD has nothing to add to Helm's own record."""
    if not live.serves(HELM_RELEASE.api_version, HELM_RELEASE.kind):
        return None
    namespace = wanted.index.options.get("namespace", HELM_RELEASE.namespace)
    if not (found := live.get(HELM_RELEASE.api_version, HELM_RELEASE.kind, release.name, namespace)):
        return "fail", f"There is no HelmRelease of this name in {namespace}."
    ready = condition(found, "Ready")
    if ready.get("status") != "True":
        return "fail", f"Its HelmRelease is not ready. {ready.get('message', '')[:300]}".strip()
    return ("warn", "Its HelmRelease is suspended.") if dig(found, "spec", "suspend") else None
