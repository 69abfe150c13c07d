"""What installing the bundle's Trainer would do on this cluster. `trainer.upgrades` decides the hazards."""

from trainstack.bundlefile.deployers import Deployer
from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import TRAINER_CHART
from trainstack.cluster.checks import Judgement
from trainstack.cluster.controllers import TRAINER_CONTROLLER, find_crd, tag_of
from trainstack.cluster.live import Live, annotation
from trainstack.cluster.records import base_record, helm_owner, is_owned
from trainstack.cluster.wanted import Wanted
from trainstack.kube.manifest import Object
from trainstack.trainer.upgrades import CRD_NAMES, HANDOVER, Hazard, TrainerChart, hazards, leftover_hazards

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
        return (
            "warn",
            f"Trainer {old.version} is installed. Going back from {HANDOVER} or later deletes its CRDs.",
        )
    change = "stays" if old.version == new.version else f"becomes {new.version}"
    return "pass", f"Trainer {old.version} {change}."


def _installed(live: Live, release: Release, crds: list[Object]) -> TrainerChart | None:
    """From Helm's record or, as Argo CD keeps none, from the controller's image."""
    if record := base_record(live, release):
        version = record.version_of(release.chart_name) or record.version_of(TRAINER_CHART)
        return TrainerChart(version or _UNKNOWN, record.has_object(CRD_NAMES[0]))
    running = [
        each for each in TRAINER_CONTROLLER.deployments(live, release.namespace) if is_owned(each, release)
    ]
    if not running:
        return None
    chart = TrainerChart.of(tag_of(running[0]).removeprefix("v") or _UNKNOWN, {})
    return chart._replace(owns_crds=chart.owns_crds and any(is_owned(crd, release) for crd in crds))


def _first_install(
    live: Live, wanted: Wanted, release: Release, new: TrainerChart, crds: list[Object]
) -> Judgement:
    deployer, unowned = wanted.index.traits, [crd for crd in crds if not helm_owner(crd)]
    if unowned and Hazard.NEEDS_OWNERSHIP in leftover_hazards(new) and not deployer.is_gitops:
        if any(not is_owned(each, release) for each in TRAINER_CONTROLLER.deployments(live)):
            return "fail", "Trainer's CRDs are those of the other Trainer."
        if deployer.hands_over_crds:
            remedy = (
                "install.sh takes them over, with their objects. Helm by itself needs --take-ownership once."
            )
            return "warn", f"Trainer's CRDs are left from an earlier install. {remedy}"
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
            return (
                "warn",
                f"{step} drops its CRDs from the release. Never prune them: every TrainJob would go too.",
            )
        case Hazard.DELETES_CRDS:
            remedy = f"Stay on {HANDOVER} or later, with crds.enabled."
            return "fail", f"{step} would delete its CRDs, and with them every TrainJob and runtime. {remedy}"
        case Hazard.SKIPS_HANDOVER:
            return (
                "fail",
                f"{step} skips {HANDOVER}, which must come first. Use --trainer-version {HANDOVER}.",
            )
        case Hazard.NEEDS_OWNERSHIP if crds and not deployer.is_gitops:
            script = " install.sh needs no flag." if deployer.hands_over_crds else ""
            return "warn", f"{step} needs ownership of its CRDs. Give Helm --take-ownership once.{script}"
        case Hazard.GOES_BACK:
            return (
                "warn",
                f"Trainer {old.version} goes back to {new.version}. Objects may hold fields that it lacks.",
            )
        case Hazard.STALE_CRDS if not new.templates_crds and not deployer.is_gitops:
            return (
                "warn",
                f"Helm doesn't upgrade the CRDs of Trainer {old.version}. install.sh applies the new ones.",
            )
    return None
