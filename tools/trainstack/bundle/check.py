"""Runs the lint rules that need no helm on a planned bundle, and points findings at the catalog's files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from trainstack.bundle.manifests import is_jinja, source_line
from trainstack.bundle.model import Bundle
from trainstack.documents import data_root
from trainstack.helm.chart import Chart
from trainstack.lint.in_memory import PlannedRelease, lint_planned, lint_values
from trainstack.lint.model import Finding, Target
from trainstack.lint.settings import closest_trainer_version
from trainstack.recipe.model import Recipe


def check_objects(bundle: Bundle) -> Iterator[Finding | str]:
    """Findings on the bundle's own objects, and remarks on how they were checked."""
    releases = [
        PlannedRelease(
            each.name,
            each.namespace,
            Chart(bundle.below(each.path), each.path) if each.path else each.chart_name,
            each.needs,
        )
        for each in bundle.index.releases
    ]
    examples = {f"examples/{name}": text.decode() for name, text in bundle.below("examples").items()}
    pinned = bundle.index.trainer_version
    version = closest_trainer_version(pinned)
    if pinned and not f"{pinned.removeprefix('v')}.".startswith(f"{version}."):
        yield f"trainstack doesn't know Trainer {pinned}, so it checks this bundle by the rules of {version}."
    report = lint_planned(releases, Target(version, machine=bundle.index.machine or None), examples)
    yield from dict.fromkeys(_at_source(bundle, finding) for finding in report.findings)


def _at_source(bundle: Bundle, finding: Finding) -> Finding:
    if not (source := bundle.sources.get(finding.file)):
        return finding
    written = bundle.files[finding.file].decode()
    line = finding.line
    if is_jinja(source) or written != source.text:
        line = source_line(source, "".join(written.splitlines()[line - 1 : line])) or 1
    return replace(finding, file=str(source.path), line=line)


def check_values(recipe: Recipe, charts: Path) -> Iterator[Finding | str]:
    """Findings on each component's values, given a folder of charts, and remarks on those that it lacks."""
    from trainstack.helm.loading import find_chart, list_charts, load_chart

    entries = list_charts(charts)
    for component in (each for each in recipe.components if each.source):
        if path := find_chart(entries, component.chart, component.version):
            report = lint_values(load_chart(path), component.values, component.locate)
            yield from map(_milder_if_ours, report.findings)
        else:
            yield f"{charts} has no {component.chart} {component.version}, so its values were not checked."


def _milder_if_ours(finding: Finding) -> Finding:
    """A key of the built-in catalog that a fork of the chart lacks is not the user's to fix."""
    ours = any(Path(finding.file).is_relative_to(data_root() / each) for each in ("overlays", "recipes"))
    return replace(finding, severity="warning") if ours else finding
