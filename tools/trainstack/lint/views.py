"""Dividing a batch into the sets of objects that are checked together.

Say `jobs/` goes to two bundles, and `overlays/dev` and `overlays/prod` build the same base. Each of the
three is checked against each bundle, which makes six views. In a view, the other objects that go to its
bundle are there to be looked up.
"""

from collections.abc import Iterator
from typing import NamedTuple

from trainstack.kube.manifest import Manifest
from trainstack.lint.model import Installation, Target
from trainstack.lint.reading import Batch


class View(NamedTuple):
    """Objects to check, and the cluster that they meet."""

    target: Target
    installations: tuple[Installation, ...]
    manifests: tuple[Manifest, ...]
    neighbours: tuple[Manifest, ...]
    variant: str


def views(batch: Batch) -> Iterator[View]:
    """Each object is in one view for each of its bundles."""
    targets: dict[str, Target] = {}
    bundles_of: dict[Manifest, tuple[str, ...]] = {}
    groups: dict[tuple[str, str], dict[Installation, list[Manifest]]] = {}
    for installation in batch.reading.installations:
        for file, manifests in _by_file(installation).items():
            own = {each.bundle: each for each in batch.targets_of(file) or (batch.target,)}
            targets |= own
            bundles_of |= dict.fromkeys(manifests, tuple(own))
            for bundle in own:
                group = groups.setdefault((bundle, installation.variant), {})
                group.setdefault(installation, []).extend(manifests)
    for (bundle, variant), group in groups.items():
        checked = dict.fromkeys(each for manifests in group.values() for each in manifests)
        others = [
            each
            for each, bundles in bundles_of.items()
            if each not in checked and not each.masked and (not bundle or bundle in bundles or "" in bundles)
        ]
        yield View(targets[bundle], tuple(group), tuple(checked), tuple(others), variant)


def _by_file(installation: Installation) -> dict[str, list[Manifest]]:
    """A chart or a kustomization goes to a cluster whole, wherever its sources lie."""
    if installation.chart or installation.variant or not installation.manifests:
        return {installation.location.file: list(installation.manifests)}
    files: dict[str, list[Manifest]] = {}
    for manifest in installation.manifests:
        files.setdefault(manifest.file, []).append(manifest)
    return files
