"""The changes between two bundles that a reviewer must not miss."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from trainstack.bundle.model import Bundle
from trainstack.bundlefile.deployers import Deployer
from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import Role
from trainstack.documents import FieldPath, dig, format_path
from trainstack.kube.immutable import fixed_field
from trainstack.kube.manifest import Object, as_map
from trainstack.kueue.runtimes import COMPARED_IN_POD
from trainstack.trainer.constants import JOBS_PATH, POD_PATH, RUNTIME_KINDS
from trainstack.trainer.immutable import refused_changes
from trainstack.trainer.upgrades import HANDOVER, Hazard, TrainerChart, hazards

# The values of GPU Operator that go into its driver's pods, and those among them that only say how to roll.
_DRIVER_VALUES = ("driver", "daemonsets", "hostPaths", "gds", "gdrcopy")
_ROLLOUT_VALUES = ("upgradePolicy", "updateStrategy", "rollingUpdate")


@dataclass(frozen=True)
class Mark:
    """`kind` is for programs, and `reason` for people."""

    kind: Literal["refused", "refused-while-queued", "restarts-drivers"]
    reason: str


_RESTARTS = Mark("restarts-drivers", "This can restart each node's GPU driver, which ends the jobs on it.")
WHILE_QUEUED = Mark(
    "refused-while-queued",
    "The install is refused while unfinished queued jobs use a runtime that is removed, or whose pods change."
    " `trainstack preflight` names them.",
)


class Marks:
    """What going from one bundle to another brings about."""

    def __init__(self, old: Bundle, new: Bundle) -> None:
        self._refusals = dict(_trainer_refusals(old, new))
        self._drivers = _driver_releases(old, new)
        self._deployer = new.index.traits
        self._releases = {each.name for each in new.index.releases}

    def of_release(self, release: str, path: FieldPath) -> Mark | None:
        """The mark of a change to one field of a release or, with no path, to all of it."""
        for (name, field), reason in self._refusals.items():
            if name == release and field[: len(path)] == path[: len(field)]:
                return Mark("refused", reason)
        return _RESTARTS if release in self._drivers and _reaches_driver(path) else None

    def of_object(
        self, old: Object, new: Object, path: FieldPath, old_release: str, new_release: str
    ) -> Mark | None:
        """The mark of a change to one field of an object that both bundles hold."""
        # An object that moves is made anew, if its old release is still upgraded or is pruned.
        if old_release != new_release and (old_release in self._releases or self._deployer.is_gitops):
            return None
        if old.get("kind") in RUNTIME_KINDS:
            return None if self._deployer.remakes_runtimes else _of_runtime(old, new, path)
        if not (field := fixed_field(old, path)):
            return None
        cause = f"Kubernetes refuses this: a {old['kind']}'s {format_path(field)} can't be changed."
        return Mark("refused", f"{cause} Use a new name, or delete the old one first.")


def reaches_pods(path: FieldPath) -> bool:
    """Whether a change to this field of a runtime, or to all of it, changes what Kueue has admitted."""
    in_job = path[len(JOBS_PATH) + 1 :]
    field = in_job[len(POD_PATH) :]
    is_on_the_way = all(
        a == b for a, b in (*zip(path, JOBS_PATH, strict=False), *zip(in_job, POD_PATH, strict=False))
    )
    return is_on_the_way and (not field or field[0] in COMPARED_IN_POD)


def _of_runtime(old: Object, new: Object, path: FieldPath) -> Mark | None:
    for field in refused_changes(old, new):
        if field[: len(path)] == path[: len(field)]:
            cause = f"a runtime's {field[-1]} can't be changed"
            return Mark("refused", f"Trainer refuses this: {cause}. Delete the runtime, which ends no job.")
    return None


def _trainer_refusals(old: Bundle, new: Bundle) -> Iterator[tuple[tuple[str, FieldPath], str]]:
    """Each field of Trainer's release whose change can't be installed, and why."""
    before, after = (side.index.release_for(Role.TRAINER) for side in (old, new))
    if not (before and after):
        return
    was, becomes = _chart(old, before), _chart(new, after)
    deployer = new.index.traits
    if was.owns_crds and becomes.owns_crds and not deployer.is_gitops:
        reason = f"Helm refuses this: Trainer's CRDs belong to the release {before.namespace}/{before.name}."
        if before.name != after.name:
            yield (after.name, ()), reason
        elif before.namespace != after.namespace:
            yield (after.name, ("namespace",)), reason
    reasons = filter(None, (_reason(hazard, deployer) for hazard in hazards(was, becomes)))
    if first := next(reasons, None):
        nested = (after.chart_name,) if after.path else ()
        yield (after.name, ("version",)), first
        yield (after.name, ("values", *nested, "crds", "enabled")), first


def _reason(hazard: Hazard, deployer: Deployer) -> str | None:
    refuser = "install.sh refuses this" if deployer.hands_over_crds else "Don't install this"
    match hazard:
        case Hazard.DELETES_CRDS:
            return (
                f"{refuser}: it drops Trainer's CRDs, and deleting them deletes every TrainJob and runtime."
            )
        case Hazard.SKIPS_HANDOVER:
            return f"{refuser}: it skips Trainer {HANDOVER}, which must come first."
        case Hazard.NEEDS_OWNERSHIP if not (deployer.hands_over_crds or deployer.is_gitops):
            return "Helm refuses this unless it is given --take-ownership once, for Trainer's CRDs."
    return None


def _chart(bundle: Bundle, trainer: Release) -> TrainerChart:
    """A single chart keeps Trainer's values under that subchart's name."""
    values = bundle.values(trainer)
    return TrainerChart.of(
        trainer.version or "", as_map(values.get(trainer.chart_name)) if trainer.path else values
    )


def _driver_releases(old: Bundle, new: Bundle) -> set[str]:
    """The releases whose change can restart a GPU driver."""
    before, after = (side.index.release_for(Role.GPU_DRIVER) for side in (old, new))
    # install.sh leaves a release that is no longer in the bundle, where a controller removes it.
    if not before or not (after or new.index.traits.is_gitops):
        return set()
    releases = [(old, before), (new, after)] if after else [(old, before)]
    # It runs none where the node's image has one.
    runs_one = any(dig(side.values(each), "driver", "enabled") is not False for side, each in releases)
    return {each.name for _, each in releases} if runs_one else set()


def _reaches_driver(path: FieldPath) -> bool:
    match path:
        case ("values", key, *below):
            return key in _DRIVER_VALUES and not (below and below[0] in _ROLLOUT_VALUES)
        case () | ("version",) | ("namespace",):
            return True
    return False
