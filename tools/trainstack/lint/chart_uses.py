"""The charts among the inputs: which values and which release name each is rendered with."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trainstack.documents import Location, YamlError, dump, read_text
from trainstack.helm.chart import Chart
from trainstack.helm.constants import LONGEST_RELEASE
from trainstack.helm.kinds import api_versions
from trainstack.helm.loading import load_chart
from trainstack.helm.render import DEFAULT_RELEASE, Request
from trainstack.kube.kinds import CRD
from trainstack.kube.manifest import below
from trainstack.kube.names import dns_label
from trainstack.kube.violations import Violation
from trainstack.lint.engine import evaluate
from trainstack.lint.inputs.charts import RENDER_FAILED, add_chart
from trainstack.lint.inputs.faults import fault
from trainstack.lint.inputs.values import file_layers, with_flags
from trainstack.lint.model import Batch, Installation, Unchecked, ValuesLayer
from trainstack.lint.rules.values import NO_EFFECT
from trainstack.lint.settings import ChartUse, Settings

_CI_VALUES = re.compile(r"ci/[^/]*values[^/]*\.ya?ml")
_OF_NAMES = re.compile(rf"invalid-name|invalid-label|too-long|characters|{DEFAULT_RELEASE}")
_SHORTEST_NAME = "r"


class Given(NamedTuple):
    """How to render a chart: what the flags say, or that together with the settings or a file of ci/."""

    files: Sequence[tuple[str, str]] = ()
    """The name and text of each values file."""
    flags: Sequence[tuple[str, str]] = ()
    release: str | None = None
    namespace: str | None = None
    use: ChartUse | None = None
    variant: str = ""
    is_users: bool = True


def add_charts(batch: Batch, paths: Sequence[Path], given: Given, settings: Settings) -> None:
    """Add each chart, once for each set of values."""
    for path in paths:
        try:
            chart = load_chart(path)
            if chart.metadata.get("type") == "library":
                where = Location(chart.file("Chart.yaml"))
                batch.results.append(Unchecked(where, "a library chart has no objects"))
                continue
            for part in _renderings(batch, chart, given, settings):
                batch.installations += part.installations
                batch.results += part.results
                batch.notes += part.notes
                batch.secrets += part.secrets
                batch.texts.update(part.texts)
        except YamlError as error:
            batch.results.append(fault(error))


def _renderings(batch: Batch, chart: Chart, given: Given, settings: Settings) -> Iterator[Batch]:
    def rendered(how: Given) -> Batch:
        return _with_fitting_name(batch, chart, how, try_values=how.is_users and settings.is_on(NO_EFFECT))

    if uses := settings.uses_of(Path(chart.label)):
        for use in uses:
            variant = f"with the values of {use.locate(())}" if len(uses) > 1 else ""
            yield rendered(given._replace(use=use, variant=variant))
        return
    plain = rendered(given)
    tests = [] if given.files or given.flags else list(_ci_values(chart))
    # A chart that has values for its tests need not render without them.
    if not (tests and any(map(_is_failure, plain.results))):
        yield plain
    for file, text in tests:
        yield rendered(given._replace(files=[(file, text)], variant=f"with {file}", is_users=False))


def _ci_values(chart: Chart) -> Iterator[tuple[str, str]]:
    """They are read from the folder, as .helmignore often names ci/."""
    if chart.packed:
        yield from (
            (chart.file(name), chart.text(name)) for name in chart.names("ci") if _CI_VALUES.fullmatch(name)
        )
        return
    for file in sorted(Path(chart.label).glob("ci/*")):
        if _CI_VALUES.fullmatch(name := f"ci/{file.name}") and file.is_file():
            yield chart.file(name), read_text(file)


def _with_fitting_name(batch: Batch, chart: Chart, how: Given, *, try_values: bool) -> Batch:
    """Lint makes the release name up, so a name that is too long only with it is no fault of the chart."""
    chosen = how.release or (how.use.release_name if how.use else None)
    best = _rendered(batch, chart, how, chosen or DEFAULT_RELEASE, try_values=try_values)
    faults = 0 if chosen else _name_faults(best)
    own = [chart.name] if len(chart.name) <= LONGEST_RELEASE and not dns_label(chart.name) else []
    for name in (*own, _SHORTEST_NAME):
        if not faults:
            break
        other = _rendered(batch, chart, how, name, try_values=try_values)
        if not any(map(_is_failure, other.results)) and (fewer := _name_faults(other)) < faults:
            best, faults = other, fewer
            best.notes.append(
                f"{chart.label} was rendered as the release '{name}', as '{DEFAULT_RELEASE}' makes a name"
                " too long. To check the name that you use, give --release-name."
            )
    return best


def _name_faults(part: Batch) -> int:
    """How many errors speak of a name or a label."""
    manifests = tuple(each for each in part.manifests if each.kind != CRD)
    alone = Batch([Installation("", Location(""), manifests)], part.results, target=part.target)
    errors = evaluate([alone], Settings())[0].errors
    return sum(bool(_OF_NAMES.search(f"{each.rule} {each.message}")) for each in errors)


def _rendered(batch: Batch, chart: Chart, how: Given, release: str, *, try_values: bool) -> Batch:
    part, use, target = Batch(target=batch.target), how.use or ChartUse(Path()), batch.target
    texts: list[str] = []
    layers: list[ValuesLayer] = []

    def add_file(file: str, text: str) -> None:
        own, violations = file_layers(text, file)
        part.texts[file] = text
        part.results += violations
        texts.append(text)
        layers.extend(own)

    for path in use.values:
        add_file(str(path), read_text(path))
    if use.overrides:
        texts.append(dump(use.overrides))
        layers.append(ValuesLayer(use.overrides, below(use.locate, ("overrides",))))
    for file, text in how.files:
        add_file(file, text)
    flags = [*(("--set-file", f"{key}={_escaped(path)}") for key, path in use.set_files.items()), *how.flags]
    request = Request(
        release,
        how.namespace or use.namespace or "default",
        target.kube_version,
        (*target.api_versions, *api_versions(target.crds)),
        values=tuple(texts),
        flags=tuple(f"{flag}={text}" for flag, text in flags),
    )
    where, values = Location(chart.file("Chart.yaml")), with_flags(layers, flags)
    installation = Installation(chart.name, where, chart=chart, values=values, variant=how.variant)
    add_chart(part, installation, request, use_helm=True, editable=True, try_values=try_values)
    part.results = [_in_variant(each, how.variant) for each in part.results]
    return part


def _escaped(path: Path) -> str:
    return re.sub(r"[\\,{]", r"\\\g<0>", str(path))


def _is_failure(result: Violation | Unchecked) -> bool:
    return isinstance(result, Violation) and result.rule == RENDER_FAILED


def _in_variant(result: Violation | Unchecked, variant: str) -> Violation | Unchecked:
    if variant and isinstance(result, Violation) and _is_failure(result):
        return result._replace(message=f"{result.message} Found {variant}.")
    return result
