"""What an install would do to the Trainer and the runtimes that a cluster has.

`trainer.upgrades` decides the hazards.
"""

from collections.abc import Iterator

from trainstack.bundlefile.deployers import Deployer
from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import TRAINER_CHART
from trainstack.cluster.checks import Judgement, some
from trainstack.cluster.controllers import controllers, find_crd, tag_of
from trainstack.cluster.live import Live, annotation, holds, name_of, place_of
from trainstack.cluster.records import base_record, helm_owner, is_owned
from trainstack.cluster.wanted import Wanted
from trainstack.documents import dig
from trainstack.documents.trees import grouped
from trainstack.helm.constants import REPLACE_RUNTIMES
from trainstack.kube.manifest import Object
from trainstack.kueue.constants import QUEUE_LABEL
from trainstack.kueue.runtimes import ALLOW_CHANGE, KEEP_CLUSTER_RUNTIMES, as_queued
from trainstack.trainer.constants import CLUSTER_RUNTIME, GROUP, RUNTIME_KINDS, TRAIN_JOB, TRAINER_API
from trainstack.trainer.model import RuntimeKey
from trainstack.trainer.upgrades import (
    CRD_NAMES,
    HANDOVER,
    Hazard,
    TrainerChart,
    hazards,
    leftover_hazards,
    refused_changes,
)

_UNKNOWN = "of an unknown version"


def trainer_upgrade(live: Live, wanted: Wanted, release: Release) -> Judgement:
    deployer, new = wanted.index.traits, TrainerChart.of(release.version or "", wanted.trainer_values)
    crds = [crd for name in CRD_NAMES if (crd := find_crd(live, name))]
    old = _installed(live, release, crds)
    if new.templates_crds and not new.owns_crds and len(crds) < len(CRD_NAMES):
        remedy = "Leave crds.enabled on."
        return "fail", f"The bundle leaves Trainer's CRDs out, and the cluster lacks them. {remedy}"
    others = [helm_owner(crd) for crd in crds if helm_owner(crd) and not is_owned(crd, release)]
    if others and new.owns_crds:
        remedy = f"To use that Trainer, make the bundle with --external {release.component}."
        return "fail", f"Trainer's CRDs belong to the release {others[0]}. {remedy}"
    if old is None:
        return _first_install(live, wanted, release, new, crds)
    for hazard in hazards(old, new):
        if outcome := _outcome(hazard, deployer, old, new, crds):
            return outcome
    if not old.series:
        danger = f"Going back from {HANDOVER} or later deletes its CRDs."
        return "warn", f"Trainer {old.version} is installed. {danger}"
    change = "stays" if old.version == new.version else f"becomes {new.version}"
    return "pass", f"Trainer {old.version} {change}."


def _installed(live: Live, release: Release, crds: list[Object]) -> TrainerChart | None:
    """From Helm's record or, as Argo CD keeps none, from the controller's image."""
    if record := base_record(live, release):
        version = record.version_of(release.chart_name) or record.version_of(TRAINER_CHART)
        return TrainerChart(version or _UNKNOWN, record.has_object(CRD_NAMES[0]))
    running = [each for each in controllers(live, "Trainer", release.namespace) if is_owned(each, release)]
    if not running:
        return None
    chart = TrainerChart.of(tag_of(running[0]).removeprefix("v") or _UNKNOWN, {})
    return TrainerChart(chart.version, chart.owns_crds and any(is_owned(crd, release) for crd in crds))


def _first_install(
    live: Live, wanted: Wanted, release: Release, new: TrainerChart, crds: list[Object]
) -> Judgement:
    deployer, unowned = wanted.index.traits, [crd for crd in crds if not helm_owner(crd)]
    if unowned and Hazard.NEEDS_OWNERSHIP in leftover_hazards(new) and not deployer.is_gitops:
        if any(not is_owned(each, release) for each in controllers(live, "Trainer")):
            return "fail", "Trainer's CRDs are those of the other Trainer."
        if deployer.hands_over_crds:
            cause = "Trainer's CRDs are left from an earlier install. install.sh takes them over"
            return "warn", f"{cause}, with their objects. Helm by itself needs --take-ownership once."
        remedy = f"Install the release {release.name} once with --take-ownership, which keeps their objects."
        return "fail", f"Trainer's CRDs exist and no release owns them, so Helm refuses to install. {remedy}"
    if crds and not new.templates_crds and not deployer.is_gitops:
        return "warn", f"Trainer's CRDs exist, and Helm won't replace them with those of {new.version}."
    return "pass", f"A first install of Trainer {new.version}."


def _outcome(
    hazard: Hazard, deployer: Deployer, old: TrainerChart, new: TrainerChart, crds: list[Object]
) -> Judgement | None:
    """None if the deployer, or the state of the CRDs, makes the hazard harmless."""
    step = f"Going from Trainer {old.version} to {new.version}"
    kept = all(annotation(crd, "helm.sh/resource-policy") == "keep" for crd in crds)
    match hazard:
        case Hazard.DELETES_CRDS if not deployer.runs_helm or (deployer.is_gitops and kept):
            remedy = "Never prune them: every TrainJob would go too."
            return "warn", f"{step} drops its CRDs from the release. {remedy}"
        case Hazard.DELETES_CRDS:
            remedy = f"Stay on {HANDOVER} or later, with crds.enabled."
            return "fail", f"{step} would delete its CRDs, and with them every TrainJob and runtime. {remedy}"
        case Hazard.SKIPS_HANDOVER:
            remedy = f"Use --trainer-version {HANDOVER}."
            return "fail", f"{step} skips {HANDOVER}, which must come first. {remedy}"
        case Hazard.NEEDS_OWNERSHIP if crds and not deployer.is_gitops:
            script = " install.sh needs no flag." if deployer.hands_over_crds else ""
            return "warn", f"{step} needs ownership of its CRDs. Give Helm --take-ownership once.{script}"
        case Hazard.GOES_BACK:
            danger = "Objects may hold fields that it lacks."
            return "warn", f"Trainer {old.version} goes back to {new.version}. {danger}"
        case Hazard.STALE_CRDS if not new.templates_crds and not deployer.is_gitops:
            remedy = "install.sh applies the new ones."
            return "warn", f"Helm doesn't upgrade the CRDs of Trainer {old.version}. {remedy}"
    return None


def fixed_runtimes(live: Live, wanted: Wanted) -> Judgement | None:
    """The runtimes whose change Trainer refuses, such as a new `restarts`, and that no chart replaces."""
    stale: list[Object] = []
    fields: set[str] = set()
    leaves: list[str] = []
    is_guarded = wanted.makes("ValidatingAdmissionPolicy", KEEP_CLUSTER_RUNTIMES)
    for release, runtime in (pair for pair in wanted.objects if pair[1].kind in RUNTIME_KINDS):
        if not (found := live.get(runtime.api_version, runtime.kind, runtime.name, runtime.namespace)):
            continue
        replaces = any(REPLACE_RUNTIMES in each.files for each in wanted.charts[release].own_parts())
        if replaces and not found["metadata"].get("finalizers"):
            continue
        old, new = _stored(wanted, found), _stored(wanted, runtime.data)
        if changes := refused_changes(old, new):
            stale.append(found)
            fields.update(str(path[-1]) for path in changes)
            if is_guarded and as_queued(old) == as_queued(new):
                leaves.append(_allowing(found))
    if not stale:
        return None
    names = some([place_of(each) for each in stale])
    cause = f"The {' and '.join(sorted(fields))} of {names} can't be changed in place."
    by_resource = grouped((_resource(each), name_of(each)) for each in stale)
    deletions = (f"kubectl delete {resource} {' '.join(each)}" for resource, each in by_resource.items())
    deletion = "; ".join([*leaves, *deletions])
    remedy = f"Once the install or sync is refused, run `{deletion}`, and repeat it. That ends no job."
    if any(each["metadata"].get("finalizers") for each in stale):
        remedy = "First delete the TrainJobs that name them, for which a finalizer holds them."
    if wanted.index.traits.has_script:
        return "pass", f"{cause} install.sh makes them anew. With helm or helmfile: {remedy}"
    return "fail", f"{cause} {remedy}"


def queued_jobs(live: Live, wanted: Wanted) -> Judgement | None:
    """The runtimes whose change or removal would make Kueue restart a job, or never free its quota."""
    new = {RuntimeKey.of(each.kind, each.namespace, each.name): each.data for each in wanted.runtimes}
    harms: dict[str, str] = {}
    for key, jobs in grouped(_queued(live)).items():
        runtime = live.get(TRAINER_API, key.kind, key.name, key.namespace)
        if not runtime or annotation(runtime, ALLOW_CHANGE) == str(runtime["metadata"]["generation"]):
            continue
        title, names = f"The {key.kind} {key.name}", some(jobs, 20)
        if key in new:
            if as_queued(_stored(wanted, new[key])) != as_queued(_stored(wanted, runtime)):
                harms[_allowing(runtime)] = f"{title} changes, so Kueue would restart {names}."
        elif any(is_owned(runtime, release) for release in wanted.index.releases):
            harms[_allowing(runtime)] = f"{title} goes, so Kueue would never free the quota of {names}."
    if not harms:
        return None
    remedy = "Wait for their end, or keep those runtimes and add some of new names."
    return "fail", f"{' '.join(harms.values())} {remedy} To go ahead, run `{'; '.join(harms)}`."


def _queued(live: Live) -> Iterator[tuple[RuntimeKey, str]]:
    """Each unfinished queued job, after the runtime that it names."""
    for job in live.list(TRAINER_API, TRAIN_JOB, labels=QUEUE_LABEL):
        kind = dig(job, "spec", "runtimeRef", "kind", default=CLUSTER_RUNTIME)
        has_ended = holds(job, "Complete") or holds(job, "Failed") or "deletionTimestamp" in job["metadata"]
        if kind in RUNTIME_KINDS and not has_ended:
            key = RuntimeKey.of(kind, job["metadata"]["namespace"], job["spec"]["runtimeRef"]["name"])
            yield key, place_of(job)


def _stored(wanted: Wanted, runtime: Object) -> Object:
    """With its defaults."""
    return wanted.schemas.check(runtime).data


def _allowing(runtime: Object) -> str:
    leave = f"{ALLOW_CHANGE}={runtime['metadata']['generation']}"
    return f"kubectl annotate {_resource(runtime)} {name_of(runtime)} --overwrite {leave}"


def _resource(runtime: Object) -> str:
    namespace = runtime["metadata"].get("namespace")
    return f"{runtime['kind'].lower()}s.{GROUP}" + (f" -n {namespace}" if namespace else "")
