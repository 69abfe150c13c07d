"""Linting what `bundle` is about to write: no files, and no helm."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from trainstack.documents import FieldPath, Location
from trainstack.helm.chart import Chart
from trainstack.helm.render import Request
from trainstack.lint.engine import evaluate
from trainstack.lint.inputs.charts import read_chart
from trainstack.lint.inputs.files import read_plain
from trainstack.lint.model import Installation, Report, Target, ValuesLayer
from trainstack.lint.reading import Reading, batch_of
from trainstack.lint.settings import Settings


class PlannedRelease(NamedTuple):
    """A release with a chart of ours, or with an upstream one, of which only the name is known.

    Findings name a chart's files as `chart.label/templates/NAME`.
    """

    name: str
    namespace: str
    chart: Chart | str
    needs: tuple[str, ...] = ()


def lint_planned(
    releases: Iterable[PlannedRelease], target: Target, examples: Mapping[str, str] | None = None
) -> Report:
    """Check releases, in install order, as one bundle. `examples` holds the text of plain files by name.

    Templates with Go actions get the hook and release rules, from their masked source.
    """
    parts = []
    for name, namespace, chart, needs in releases:
        if isinstance(chart, Chart):
            release = Installation(name, Location(chart.label), needs=needs, chart=chart)
            parts.append(read_chart(release, Request(name, namespace), None))
        else:
            parts.append(Reading((Installation(name, Location(name), needs=needs, absent_chart=chart),)))
    parts += (read_plain(text, file, named=True) for file, text in (examples or {}).items())
    return evaluate([batch_of(Reading.join(parts), target, bundle=True)], Settings())[0]


def lint_values(chart: Chart, values: Mapping[str, Any], origin: Callable[[FieldPath], Location]) -> Report:
    """The `values/` findings for a chart from `helm.loading.load_chart`.

    `origin` is asked for the path of a leaf of `values`: a scalar, a list or an empty map.
    """
    from trainstack.lint.rules.values import first_leaf

    layer = ValuesLayer(values, lambda path: origin(first_leaf(values, path)))
    release = Installation(chart.name, Location(chart.label), chart=chart, values=(layer,), upstream=True)
    return evaluate([batch_of(Reading((release,)), Target())], Settings())[0]
