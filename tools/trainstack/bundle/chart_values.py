"""`--charts`: checks the values that a bundle gives to upstream charts against those charts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainstack.bundlefile.deployers import deployer_named
from trainstack.bundlefile.roles import Role
from trainstack.documents import FieldPath, Location, is_built_in
from trainstack.helm.chart import Chart
from trainstack.helm.loading import find_chart, list_charts, load_chart
from trainstack.lint.engine import evaluate
from trainstack.lint.model import Finding, Installation, Report, Target, ValuesLayer
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.rules.values import first_leaf
from trainstack.lint.settings import LintSettings
from trainstack.recipe.model import Component, Recipe
from trainstack.recipe.values import SetBy


def check_values(recipe: Recipe, charts: Path) -> Iterator[Finding | str]:
    """Findings on each component's values, given a folder of charts, and remarks on those that it lacks."""
    entries, is_single = list_charts(charts), deployer_named(recipe.options.deployer).wraps_trainer
    for component in recipe.installed:
        if not component.source or (is_single and component.role is not Role.TRAINER):
            continue
        if path := find_chart(entries, component.chart, component.version):
            for each in lint_values(load_chart(path), component.values, component.locate).findings:
                yield replace(each, severity="warning") if _not_the_users(recipe, component, each) else each
        else:
            yield f"{charts} has no {component.chart} {component.version}, so its values were not checked."


def lint_values(chart: Chart, values: Mapping[str, Any], locate: Callable[[FieldPath], Location]) -> Report:
    """The `values/` findings. `locate` is asked for the path of a scalar, a list or an empty map."""
    layer = ValuesLayer(values, lambda path: locate(first_leaf(values, path)))
    release = Installation(chart.name, Location(chart.label), chart=chart, values=(layer,), upstream=True)
    return evaluate([Batch(Reading((release,)), Target())], LintSettings())[0]


def _not_the_users(recipe: Recipe, component: Component, finding: Finding) -> bool:
    """Whether a catalog that the user doesn't keep chose the key. A fork of the chart may lack it."""
    # For a single chart, --charts is the chart's source, and not a request to check AICR's values.
    is_aicrs = recipe.catalog.dialect.lenient and deployer_named(recipe.options.deployer).wraps_trainer
    if is_aicrs and Path(finding.file).is_relative_to(recipe.catalog.folders[0].root):
        return True
    placed = [each.entry.at() for each in component.settings if each.source is SetBy.PLACED]
    is_placed = any((each.file, each.line or 1) == (finding.file, finding.line) for each in placed)
    return is_placed or is_built_in(finding.file)
