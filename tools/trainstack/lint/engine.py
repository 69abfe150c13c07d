"""Runs the checks over what was read, once for each cluster that an object goes to."""

from collections.abc import Iterable, Iterator
from functools import partial

from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint import registry
from trainstack.lint.judge import Judge
from trainstack.lint.model import Finding, Installation, Report, Target
from trainstack.lint.reading import Batch
from trainstack.lint.rules import FAMILIES
from trainstack.lint.rules.checks import Checker, Result, claims_of
from trainstack.lint.run import Run
from trainstack.lint.settings import LintSettings
from trainstack.workloads.model import Stands


def evaluate(batches: Iterable[Batch], settings: LintSettings) -> tuple[Report, dict[Finding, Violation]]:
    """The report on these batches, and the violation behind each finding that has a fix."""
    judge = Judge(settings)
    on = [name for name in FAMILIES if any(map(settings.is_on, registry.select(f"{name}/*")))]
    # What a chart makes of its values is the same on every cluster, and costs runs of helm.
    once = [name for name in on if name == "values"]
    each_view = [name for name in on if name != "values"]
    for batch in batches:
        whole = Run((), batch.target, batch.reading.installations, batch.bundle)
        has_charts = any(each.chart for each in whole.installations)
        judge.add(batch, results_of(once if has_charts else (), whole, judge.stands))
        results: Checker = partial(results_of, each_view)
        if batch.reading.templated:
            from trainstack.lint.stand_ins import with_stand_ins  # Few inputs may have placeholders.

            results = with_stand_ins(results, batch.reading.templated)
        for run, manifests, variant in _views(batch, settings):
            judge.add_view(run.target, set(manifests), variant, results(run, judge.stands))
    return judge.report(), judge.fixable


def results_of(families: Iterable[str], run: Run, stands: Stands) -> Iterator[Result]:
    """What the rules of these families say, less what is beside the point given the refusals that stand."""
    claims = claims_of((module for name in families for module in FAMILIES[name]), run)
    return (each.result for each in claims if each.premise.holds(stands))


def _views(batch: Batch, settings: LintSettings) -> Iterator[tuple[Run, Iterable[Manifest], str]]:
    """Each view's run, its objects with the masked ones, and its variant. An object has one for each bundle.

    Say `jobs/` goes to two bundles, and `overlays/dev` and `overlays/prod` build the same base. Each of the
    three is checked against each bundle, which makes six views. In a view, the other objects that go to its
    bundle are there to be looked up.
    """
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
        objects = tuple(each for each in checked if not each.masked)
        run = Run(objects, targets[bundle], tuple(group), batch.bundle, tuple(others), settings.is_on)
        yield run, checked, variant


def _by_file(installation: Installation) -> dict[str, list[Manifest]]:
    """A chart or a kustomization goes to a cluster whole, wherever its sources lie."""
    if installation.chart or installation.variant or not installation.manifests:
        return {installation.location.file: list(installation.manifests)}
    return grouped((manifest.file, manifest) for manifest in installation.manifests)
