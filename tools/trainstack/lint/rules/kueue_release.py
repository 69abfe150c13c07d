"""The configuration of a bundle's Kueue. `kueue.configuration.review` holds the logic."""

from collections.abc import Iterator
from dataclasses import replace

from trainstack.kueue.constants import KUEUE
from trainstack.lint.model import Installation, Unchecked
from trainstack.lint.rules.checks import Result, check, whole_run
from trainstack.lint.run import Run


@check(whole_run)
def configuration(run: Run) -> Iterator[Result]:
    kueue = next(filter(_is_kueue, run.installations), None) if run.bundle else None
    if kueue is None or not kueue.values:
        return
    from trainstack.kueue.configuration.fit import Surroundings
    from trainstack.kueue.configuration.review import review  # Most runs have no bundle with Kueue.

    namespace = next((each.default_namespace for each in kueue.manifests if each.default_namespace), None)
    others = [x for each in run.installations if each is not kueue for x in each.manifests if not x.masked]
    found = review(kueue.merged_values, run.target.kueue_version or "", Surroundings(namespace, others))
    layer = kueue.values[-1]
    for each in found.violations:
        yield replace(each, subject=layer.locate(each.anchor or each.path))
    yield from (Unchecked(layer.locate(()), reason) for reason in found.unchecked)


def _is_kueue(release: Installation) -> bool:
    return release.upstream and (release.chart.name if release.chart else release.absent_chart) == KUEUE
