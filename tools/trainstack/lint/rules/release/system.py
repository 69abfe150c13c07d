"""Faults between the releases of a bundle."""

from collections.abc import Iterator

from trainstack.documents import did_you_mean
from trainstack.helm.kinds import cluster_scoped, identity
from trainstack.helm.lifecycle import is_comparable
from trainstack.kube.kinds import CRD, GroupKind, defined_kind, group_kind, is_custom
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.model import Installation
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import check, whole_run
from trainstack.lint.run import Run

CRD_ORDER = Rule("release/crd-order")
SHARED_OBJECT = Rule("release/shared-object")
BAD_NEEDS = Rule("release/needs")

# For a chart that is not at hand, the API group that it is known to define.
_KNOWN_GROUPS = {"kubeflow-trainer": "trainer.kubeflow.org"}


@check(whole_run)
def between_releases(run: Run) -> Iterator[Violation]:
    releases = [each for each in run.installations if each.by_helm and run.bundle]
    yield from _needs(releases)
    yield from _crd_order(releases)
    yield from _shared_objects(releases)


def _needs(releases: list[Installation]) -> Iterator[Violation]:
    names = [release.name for release in releases]
    for position, release in enumerate(releases):
        for name in release.needs:
            if name not in names:
                advice = did_you_mean(name, names) or "Add that release, or remove it from `needs`."
                message = f"Release {release.name} needs '{name}', which is not in the bundle. {advice}"
                yield BAD_NEEDS.at(release.location, (), message)
            elif name not in names[:position]:
                start = f"Release {release.name} needs {name}"
                message = f"{start}, which is not installed before it. Reorder them."
                yield BAD_NEEDS.at(release.location, (), message)


def _crd_order(releases: list[Installation]) -> Iterator[Violation]:
    providers: dict[GroupKind, list[Installation]] = {}
    for release in releases:
        for crd in (each for each in release.lifecycle.installed if each.kind == CRD):
            providers.setdefault(defined_kind(crd), []).append(release)
    for release in releases:
        firsts = {group_kind(each): each for each in reversed(release.lifecycle.installed) if is_custom(each)}
        for kind, manifest in firsts.items():
            known = [each for each in releases if _KNOWN_GROUPS.get(each.absent_chart) == manifest.group]
            sources = providers.get(kind, known)
            if sources and release not in sources:
                yield from _ordered(manifest, release, sources, releases)


def _ordered(
    manifest: Manifest, user: Installation, sources: list[Installation], order: list[Installation]
) -> Iterator[Violation]:
    start = f"The CRD of {manifest.kind} comes from release {sources[0].name}"
    remedy = f"Make {user.name} depend on {sources[0].name}."
    if order.index(sources[0]) > order.index(user):
        message = f"{start}, which is installed after {user.name}, so the install fails. {remedy}"
        yield CRD_ORDER.at(manifest, ("kind",), message)
    elif _all_needs(user, order).isdisjoint(source.name for source in sources):
        message = f"{start}, which {user.name} does not wait for, so a parallel install can fail. {remedy}"
        yield CRD_ORDER.at(manifest, ("kind",), message, severity="warning")


def _all_needs(release: Installation, order: list[Installation]) -> set[str]:
    needed = set(release.needs)
    for earlier in reversed(order):
        if earlier.name in needed:
            needed.update(earlier.needs)
    return needed


def _shared_objects(releases: list[Installation]) -> Iterator[Violation]:
    cluster_kinds = cluster_scoped(each for release in releases for each in release.lifecycle.installed)
    owners: dict[tuple[str, ...], tuple[Installation, Manifest]] = {}
    for release in releases:
        for manifest in filter(is_comparable, release.lifecycle.plain):
            owner, first = owners.setdefault(identity(manifest, cluster_kinds), (release, manifest))
            if owner is not release:
                message = (
                    f"{manifest.title} belongs to both release {owner.name} ({first.locate(())}) and release"
                    f" {release.name}, whose install fails with 'invalid ownership metadata'."
                    " Switch it off in one of them, or rename it."
                )
                yield SHARED_OBJECT.at(manifest, ("metadata", "name"), message)
