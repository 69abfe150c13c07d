"""`values/`: values that a chart ignores or refuses.

Every `lint` and `bundle` loads these rules, and few have values to check. So what interprets templates,
and what runs helm, is imported when it is needed.
"""

from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

from trainstack.documents import ABSENT, Document, FieldPath, Location, dig, format_path, leaves, scan
from trainstack.helm.chart import Chart
from trainstack.helm.values import ANCHOR_HOLDERS, schema_violations, unusable_schemas
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.model import Installation, Unchecked, ValuesLayer
from trainstack.lint.rules.checks import Result, check, whole_run
from trainstack.lint.run import Run


@check(whole_run)
def chart_values(run: Run) -> Iterator[Result]:
    for release in run.installations:
        if not (chart := release.chart):
            continue
        if release.values:
            yield from _check_given(release, chart)
        elif any(name.endswith(".schema.json") for name in chart.files):
            yield from _check_schema(release, chart, set())
        if chart.dependencies and not release.upstream:
            yield from _check_wrapper(chart, generated=run.bundle)


def first_leaf(values: Mapping[str, Any], path: FieldPath) -> FieldPath:
    """The path of the leaf that holds `path`, or of the first one below it."""
    keys = tuple(takewhile(lambda step: isinstance(step, str), path))
    return next(leaves(dig(values, *keys), keys), (keys, None))[0]


def _check_given(release: Installation, chart: Chart) -> Iterator[Result]:
    from trainstack.helm.known_values import KnownValues

    known, reported = KnownValues(chart, [layer.values for layer in release.values]), set()
    for layer in release.values:
        for fault in known.check(layer.values):
            reported.add(fault.path)
            rule = "values/unknown-key" if fault.is_unknown else "values/wrong-type"
            yield _at(rule, layer, fault.path, fault.message)
    for each in chart.dependencies:
        for layer in release.values if each.chart is None else ():
            if each.key in layer.values:
                yield Unchecked(layer.locate((each.key,)), f"the subchart {each.key} is not in charts/")
    refusals = list(_check_schema(release, chart, reported))
    yield from refusals
    reported.update(each.path for each in refusals if isinstance(each, Violation))
    yield from _check_effect(release, chart, reported)


def _check_effect(release: Installation, chart: Chart, reported: set[FieldPath]) -> Iterator[Result]:
    if not release.rendered:
        return
    values = release.merged_values
    setters = {path: layer for layer in release.values for path, _ in leaves(dict(layer.values))}
    paths = [
        path
        for path, _ in leaves(values)
        if setters[path].is_users(path)
        and not str(path[0]).startswith(ANCHOR_HOLDERS)
        and not any(path[: len(each)] == each[: len(path)] for each in reported)
    ]
    if not paths:
        return
    from trainstack.helm.idle_values import MOST_RUNS, find_idle

    idle, untried = find_idle(chart, *release.rendered, values, paths)
    for path in idle:
        message = (
            f"'{format_path(path)}' changes nothing in what the chart {chart.name} {chart.version} renders."
            " Switch on the part of the chart that reads it, or remove it."
        )
        yield _at("values/no-effect", setters[path], path, message)
    for path in untried:
        reason = f"the effect of a value of {chart.name}, which {MOST_RUNS} runs of helm did not settle"
        yield Unchecked(setters[path].locate(path), reason)


def _check_wrapper(chart: Chart, *, generated: bool) -> Iterator[Violation]:
    """What a chart's own values.yaml gives its subcharts.

    Published charts keep keys for other versions of a subchart, so only plain slips count there.
    """
    given = {each.key: chart.defaults[each.key] for each in chart.dependencies if each.key in chart.defaults}
    if given:
        from trainstack.helm.known_values import KnownValues

        scanned = scan(chart.text("values.yaml"), chart.file("values.yaml"))
        layer = next(ValuesLayer(given, each.locate) for each in scanned if isinstance(each, Document))
        for fault in KnownValues(chart, [given], own_defaults=False).check(given):
            if fault.is_unknown and (generated or fault.is_slip):
                severity: Severity = "error" if generated else "warning"
                yield _at("values/unknown-key", layer, fault.path, fault.message, severity)


def _check_schema(release: Installation, chart: Chart, reported: set[FieldPath]) -> Iterator[Result]:
    for file, reason in unusable_schemas(chart):
        yield Unchecked(Location(file), f"this schema can't be used: {reason}")
    defaults = ValuesLayer({}, lambda path: Location(chart.file("values.yaml")))
    for path, complaint in schema_violations(chart, release.merged_values):
        if path not in reported:
            setters = [each for each in release.values if dig(each.values, *path, default=ABSENT) != ABSENT]
            what = repr(format_path(path)) if path else "the values"
            message = f"Helm refuses {what} by the chart's schema: {complaint}."
            yield _at("values/schema", setters[-1] if setters else defaults, path, message)


def _at(
    rule: str, layer: ValuesLayer, path: FieldPath, message: str, severity: Severity | None = None
) -> Violation:
    origin = layer.origin(first_leaf(layer.values, path))
    message += f" Set at {origin}." if origin else ""
    return Violation(rule, path, message, severity=severity, subject=layer.locate(path))
