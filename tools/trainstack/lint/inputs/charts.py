"""Reading a chart and its values as a release: rendered by helm, or as far as that is possible without it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from trainstack.documents import Document, Location, TrainstackError, YamlError, scan
from trainstack.documents.trees import grouped
from trainstack.helm.chart import Chart
from trainstack.helm.constants import NEARLY_FULL, SECRET_BYTES
from trainstack.helm.hooks import HOOK_KEYS
from trainstack.helm.kinds import api_versions
from trainstack.helm.render import TemplateArguments, TemplateOutput, error_location, source_of
from trainstack.helm.size import stored_bytes
from trainstack.helm.static import crd_files
from trainstack.helm.templates.mask import static_text
from trainstack.helm.templates.outline import Outline
from trainstack.helm.values import enabled_scopes, schema_violations
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.hiding import excerpt
from trainstack.lint.inputs.files import fault, items_in, sentence, static_items, unrendered_items
from trainstack.lint.model import Installation, ValuesLayer
from trainstack.lint.reading import Item, Reading

Renderer = Callable[[Chart, TemplateArguments], TemplateOutput]
_Traits = Callable[[Chart, str], dict[str, Any]]
"""Gives the fields of a `Manifest` that follow from its chart and its file."""

_WORTH_A_NOTE = 0.75


def read_chart(
    release: Installation,
    request: TemplateArguments,
    renderer: Renderer | None,
    *,
    editable: bool = False,
    try_values: bool = False,
) -> Reading:
    """`release`, with the objects of its chart. Without a renderer, templates with actions are masked.

    With `try_values`, a rule may run helm again to see what each value does.
    """
    chart, values = release.chart, release.merged_values
    assert chart

    def traits(part: Chart, name: str) -> dict[str, Any]:
        own = {"preinstalled": name.startswith("crds/"), "editable": editable and not part.packed}
        return {"default_namespace": request.namespace, **own}

    charts = [scope.chart for scope in enabled_scopes(chart, values)]
    crds = [(part, name) for part in charts for name in crd_files(part)]
    items = [each for part, name in crds for each in _static(part, name, part.text(name), traits)]
    if renderer:
        # Helm installs crds/ before it asks the server what it has.
        gained = api_versions(each for each in items if isinstance(each, Manifest))
        request = replace(request, api_versions=(*request.api_versions, *gained))
        rendering = _render(chart, values, request, renderer)
        items += _rendered(chart, rendering, traits)
        if rendering.error and not _is_explained(rendering.error, items):
            items.append(_failure(release, chart, rendering.error))
        if try_values and release.values and not rendering.error:
            release = replace(release, rendered=(request, rendering))
        outputs = [text for _, text in rendering.outputs]
    else:
        items += (each for part in charts for each in _unrendered(part, traits))
        outputs = [part.text(name) for part in charts for name in part.object_templates()]
    size = stored_bytes(chart, values, outputs, least=_WORTH_A_NOTE * SECRET_BYTES)
    release = replace(release, stored_bytes=size)
    all_values = (*(layer.values for layer in release.values), chart.defaults)
    return Reading.of(
        release,
        items,
        notes=(release.describe_size(),) if _WORTH_A_NOTE <= size / SECRET_BYTES < NEARLY_FULL else (),
        texts={part.file(name): content for part in charts for name, content in part.files.items()},
        chart_values=all_values,
    )


def read_values(file: str, text: str) -> tuple[list[ValuesLayer], Reading]:
    """A layer for each document of a values file, and its text with a warning for each duplicate key."""
    layers, violations = [], []
    for item in scan(text, file):
        if isinstance(item, Document):
            if not isinstance(item.data, dict):
                raise TrainstackError("a values file must hold a map", item.locate())
            layers.append(ValuesLayer(item.data, item.locate))
        elif item.kind == "duplicate-key":
            violations.append(fault(item, by_helm=True))
        else:
            raise item
    return layers, Reading(results=tuple(violations), texts={file: text})


def _static(chart: Chart, name: str, text: str, traits: _Traits) -> Iterator[Item]:
    return static_items(text, chart.file(name), **traits(chart, name))


def _unrendered(chart: Chart, traits: _Traits) -> Iterator[Item]:
    for name in chart.object_templates():
        yield from unrendered_items(chart.text(name), chart.file(name), **traits(chart, name))


def _render(
    chart: Chart, values: dict[str, Any], request: TemplateArguments, renderer: Renderer
) -> TemplateOutput:
    """What the chart's schema refuses is left to the `values/` rules, which know its line."""
    rendering = renderer(chart, request)
    if "specifications of the schema" in (rendering.error or "") and any(schema_violations(chart, values)):
        return renderer(chart, replace(request, flags=(*request.flags, "--skip-schema-validation")))
    return rendering


def _rendered(chart: Chart, rendering: TemplateOutput, traits: _Traits) -> Iterator[Item]:
    for source, texts in grouped(rendering.outputs).items():
        owner, name = source_of(chart, source) or (chart, source)
        yield from _output(owner, name, "\n---\n".join(texts), traits)


def _output(chart: Chart, name: str, output: str, traits: _Traits) -> Iterator[Item]:
    source = chart.text(name) if name in chart.files else ""
    if source and (text := static_text(source)) is not None:
        yield from _static(chart, name, text, traits)
        return
    outline = Outline(source, chart.file(name))
    duplicates: list[YamlError] = []
    for each in scan(output, chart.file(name)):
        if isinstance(each, Document):
            locate = partial(outline.locate, each.data)
            yield from items_in(each.data, locate, each.file, **traits(chart, name))
            yield from (fault(error, locate(error.path), by_helm=True) for error in duplicates)
            duplicates.clear()
        elif each.kind == "duplicate-key":
            duplicates.append(each)
        else:
            yield _output_fault(each, output, outline)


def _output_fault(error: YamlError, output: str, outline: Outline) -> Violation:
    number = (error.location or Location("")).line or 1
    lines = output.split("\n")
    violation = fault(error, outline.locate_text("".join(lines[number - 1 : number])))
    shown = excerpt(lines, number, rule="yaml/syntax").strip()[:200]
    return replace(violation, message=f"{violation.message} The template printed: {shown}")


def _is_explained(error: str, items: Sequence[Item]) -> bool:
    """Whether Helm failed on YAML that already has a finding at its line."""
    if "cannot unmarshal" in error and "annotations" in error:
        annotations = [each.annotations for each in items if isinstance(each, Manifest)]
        return any(isinstance(each.get(key), list | dict) for each in annotations for key in HOOK_KEYS)
    has_errors = any(isinstance(each, Violation) and each.severity == "error" for each in items)
    return has_errors and "error converting YAML to JSON" in error


def _failure(release: Installation, chart: Chart, error: str) -> Violation:
    message = sentence(f"Helm can't render the chart: {error}")
    if ".Values." in error and not release.values:
        message += " If it needs values, give them with --values, or under `charts` in the settings."
    message += f" Found {release.variant}." if release.variant else ""
    return Violation("release/render-failed", (), message, subject=error_location(chart, error))
