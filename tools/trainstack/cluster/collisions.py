"""What is on the cluster already, and would collide with the bundle."""

import re
from collections.abc import Mapping, Sequence

from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import Role
from trainstack.cluster.checks import BASIC_KINDS, Judgement, some
from trainstack.cluster.controllers import JOBSET_CONTROLLER, JOBSET_CRD, find_crd, named, workloads_of
from trainstack.cluster.live import Forbidden, Live
from trainstack.cluster.records import helm_owner, is_owned, last_record
from trainstack.cluster.wanted import Wanted
from trainstack.kube.manifest import Manifest, Object
from trainstack.trainer.constants import RUNTIME_KINDS

# A chart's crds/ outlive its release. These field managers install charts.
_CHART_INSTALLERS = {"helm", "helm-controller", "argocd-controller"}
# The release that `--with kueue` has for a namespace, as `helm_owner` gives it.
_SHARED_QUEUE = re.compile("/kueue-local-queue-")
# Deleting one of these takes no job and no data with it, unlike a claim or a queue.
_SAFE_TO_DELETE = {
    *RUNTIME_KINDS,
    "ConfigMap",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
}


def other_trainer(live: Live, wanted: Wanted, release: Release) -> Judgement:
    found = workloads_of(live, release)
    if foreign := [each for each in found if not _is_ours(each, wanted, release)]:
        cause = f"Another Trainer runs as {named(foreign)}, and both would act on every job."
        return "fail", f"{cause} {_use_it(release)}"
    return "pass", "The only Trainer is this bundle's." if found else "No Trainer runs here yet."


def other_copy(live: Live, wanted: Wanted, release: Release) -> Judgement:
    """For any other upstream chart. A workload that another of the bundle's releases owns is no copy."""
    found, releases = workloads_of(live, release), wanted.index.releases
    if foreign := [each for each in found if not any(_is_ours(each, wanted, own) for own in releases)]:
        cause = f"It runs already as {named(foreign)}, which the install would duplicate or fail on."
        return "fail", f"{cause} {_use_it(release)}"
    return "pass", "The only copy is this bundle's." if found else "No other copy runs here."


def other_jobset(live: Live, wanted: Wanted, release: Release) -> Judgement:
    found, crd = JOBSET_CONTROLLER.deployments(live), find_crd(live, JOBSET_CRD)
    foreign = [each for each in found if not _is_ours(each, wanted, release)]
    if not wanted.installs_jobset:
        return _jobset_is_provided(found, foreign, crd)
    use_existing = f"To use that one, make the bundle with --set {release.component}:jobset.install=false."
    if foreign:
        return "fail", f"Another JobSet controller runs as {named(foreign)}. {use_existing}"
    if found or not crd or last_record(live, release):
        return (
            "pass",
            "The only JobSet controller is this bundle's." if found else "No JobSet controller runs here.",
        )
    managers = {each.get("manager") for each in crd["metadata"].get("managedFields", ())}
    if (helm_owner(crd) and not is_owned(crd, release)) or managers.isdisjoint(_CHART_INSTALLERS):
        owner = f"the release {helm_owner(crd)}" if helm_owner(crd) else "something else"
        left_over = f"If `kubectl get jobsets -A` finds none, run `kubectl delete crd {JOBSET_CRD}`."
        return "fail", f"JobSet's CRD was installed by {owner}, and no controller was found. {left_over}"
    return (
        "warn",
        "JobSet's CRD is left from an earlier release. Helm will use it as it is, even if it is older.",
    )


def _jobset_is_provided(found: Sequence[Object], foreign: Sequence[Object], crd: Object | None) -> Judgement:
    remedy = "Install JobSet, or leave jobset.install on."
    if not crd:
        return "fail", f"The bundle leaves JobSet out, and the cluster has none. {remedy}"
    if foreign:
        return "pass", f"Trainer will use the JobSet controller {named(foreign)}."
    if found:
        return "fail", f"The upgrade would remove the only JobSet controller, {named(found)}. {remedy}"
    return "warn", "The bundle leaves JobSet out. Its CRD is here, but no controller was found."


def foreign_objects(live: Live, wanted: Wanted, release: Release) -> Judgement | None:
    """Objects of one of the bundle's own charts that exist, and are not that release's."""
    manifests = [manifest for owner, manifest in wanted.objects if owner == release]
    owners: dict[Manifest, str] = {}
    unseen: Forbidden | None = None
    for manifest in manifests:
        try:
            found = live.get(manifest.api_version, manifest.kind, manifest.name, manifest.namespace)
        except Forbidden as error:
            if manifest.kind in BASIC_KINDS:
                raise
            found, unseen = None, error
        if found and not _is_ours(found, wanted, release) and not _is_handed_over(found, wanted):
            owners[manifest] = helm_owner(found)
    if owners:
        return _taken(wanted, release, owners)
    if unseen:
        return "skip", str(unseen)
    return ("pass", "Nothing else has the name of one of its objects.") if manifests else None


def _is_handed_over(item: Object, wanted: Wanted) -> bool:
    """Whether it is a namespace's queue that another of the bundle's releases gives up first."""
    givers = (each for each in wanted.index.releases if each.role in (Role.TEAMS, Role.SHARED_QUEUE))
    return item["kind"] == "LocalQueue" and any(is_owned(item, each) for each in givers)


def _taken(wanted: Wanted, release: Release, owners: Mapping[Manifest, str]) -> Judgement:
    """--take-ownership is no remedy, as Helm doesn't overwrite a custom resource that it adopts."""
    taken = some(
        [each.title + (f" (of the release {owner})" if owner else "") for each, owner in owners.items()]
    )
    if release.takes_over:
        return "pass", f"It will add its labels to {taken}, and never delete them."
    if wanted.index.traits.is_gitops:
        return "warn", f"It will take over and overwrite {taken}."
    kinds = {each.kind for each in owners}
    if (
        kinds == {"LocalQueue"}
        and release.role is Role.TEAMS
        and all(map(_SHARED_QUEUE.search, owners.values()))
    ):
        return "warn", f"It replaces {taken}. install.sh removes that release. With helm, uninstall it first."
    keep = "--drop-runtime NAME" if kinds <= set(RUNTIME_KINDS) else f"--external {release.component}"
    remedy = f"To keep them, make the bundle with {keep}."
    if kinds <= _SAFE_TO_DELETE:
        remedy += " To replace them, save a copy and delete them."
    return "fail", f"Helm won't take over {taken}. {remedy}"


def _is_ours(item: Object, wanted: Wanted, release: Release) -> bool:
    """Helm goes by its annotations alone, so it refuses even what was applied from `helm template`."""
    return is_owned(item, release) and bool(wanted.index.traits.is_gitops or helm_owner(item))


def _use_it(release: Release) -> str:
    """We never advise removing it: that can delete its CRDs, and all their objects."""
    return f"To use that one, make the bundle with --external {release.component or release.name}."
