"""Reading a bundle as what a cluster already has."""

from pathlib import Path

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
