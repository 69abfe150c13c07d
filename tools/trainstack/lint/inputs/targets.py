"""Reading a bundle as what a cluster already has."""

from collections.abc import Iterable
from pathlib import Path

from trainstack.bundlefile.marker import bundles_in, is_bundle
from trainstack.lint.model import Target
from trainstack.trainer.versions import TrainerVersion


def bundle_target(
    folder: Path, version: TrainerVersion | None = None, *, with_objects: bool = True
) -> Target:
    """The cluster that a bundle makes. `version` overrides the bundle's Trainer version."""
    # As in `runner`, what reads a bundle is imported only if there is one.
    from trainstack.bundlefile.charts import bundle_objects
    from trainstack.bundlefile.index import read_index

    index = read_index(folder)
    objects = bundle_objects(folder, index).values() if with_objects else ()
    context = tuple(each for release in objects for each in release)
    return Target.of_bundle(index, version)._replace(context=context, bundle=str(folder))


class Targets:
    """The clusters that bundles make. `bare` has what the flags say of every cluster."""

    def __init__(self, bare: Target, version: TrainerVersion | None) -> None:
        self.bare = bare
        self._version = version
        self._read: dict[Path, Target] = {}

    def before(self, bundle: Path) -> Target:
        """The cluster that a bundle is installed on."""
        return self._of(bundle, with_objects=False)._replace(bundle="")

    def after(self, folders: Iterable[Path]) -> list[Target]:
        """One for each bundle. A folder is a bundle, or holds those of a fleet side by side."""
        targets = []
        for folder in folders:
            for bundle in [folder] if is_bundle(folder) else bundles_in(folder) or [folder]:
                if (real := bundle.resolve()) not in self._read:
                    self._read[real] = self._of(bundle, with_objects=True)
                targets.append(self._read[real])
        return targets

    def _of(self, bundle: Path, *, with_objects: bool) -> Target:
        bare = self.bare
        return bundle_target(bundle, self._version, with_objects=with_objects)._replace(
            complete=bare.complete,
            crds=bare.crds,
            kube_version=bare.kube_version,
            api_versions=bare.api_versions,
        )
