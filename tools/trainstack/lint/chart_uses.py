"""The charts among the inputs: which values and which release name each is rendered with."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trainstack.documents import Location, YamlError, dump, read_text
from trainstack.helm.chart import Chart
from trainstack.helm.constants import LONGEST_RELEASE
from trainstack.helm.kinds import api_versions
from trainstack.helm.loading import load_chart
from trainstack.helm.render import DEFAULT_RELEASE, Request, render
from trainstack.kube.kinds import CRD
from trainstack.kube.manifest import below
from trainstack.kube.names import dns_label
from trainstack.kube.violations import Violation
from trainstack.lint.engine import evaluate
from trainstack.lint.inputs.charts import RENDER_FAILED, read_chart
from trainstack.lint.inputs.files import fault
from trainstack.lint.inputs.values import read_values, with_flags
from trainstack.lint.model import Installation, Target, Unchecked, ValuesLayer
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.settings import ChartUse, Settings

_CI_VALUES = re.compile(r"ci/[^/]*values[^/]*\.ya?ml")
_OF_NAMES = re.compile(rf"invalid-name|invalid-label|too-long|characters|{DEFAULT_RELEASE}")
_SHORTEST_NAME = "r"
_NO_USE = ChartUse(Path())


@dataclass(frozen=True)
class Given:
    """How to render a chart: what the flags say, or that together with the settings or a file of ci/."""

    target: Target
    files: Sequence[tuple[str, str]]
    """The name and text of each values file."""
    flags: Sequence[tuple[str, str]]
    release: str | None
    namespace: str | None
    try_values: bool
    use: ChartUse = _NO_USE
    variant: str = ""


def read_uses(path: Path, given: Given, uses: Sequence[ChartUse]) -> Iterator[Reading]:
    """The chart, once for each set of values. `uses` are its entries in the settings."""
    try:
        chart = load_chart(path)
        if chart.metadata.get("type") == "library":
            where = Location(chart.file("Chart.yaml"))
            yield Reading(results=(Unchecked(where, "a library chart has no objects"),))
        elif not uses:
            yield from _alone_and_with_tests(chart, given)
        else:
            for use in uses:
                variant = f"with the values of {use.locate(())}" if len(uses) > 1 else ""
                yield _with_fitting_name(chart, replace(given, use=use, variant=variant))
    except YamlError as error:
        yield Reading(results=(fault(error),))


def _alone_and_with_tests(chart: Chart, given: Given) -> Iterator[Reading]:
    plain = _with_fitting_name(chart, given)
    tests = [] if given.files or given.flags else list(_ci_values(chart))
    # A chart that has values for its tests need not render without them.
    if not (tests and any(map(_is_failure, plain.results))):
        yield plain
    for file, text in tests:
        test = replace(given, files=[(file, text)], variant=f"with {file}", try_values=False)
        yield _with_fitting_name(chart, test)


def _ci_values(chart: Chart) -> Iterator[tuple[str, str]]:
    """They are read from the folder, as .helmignore often names ci/."""
    if chart.packed:
        for name in filter(_CI_VALUES.fullmatch, chart.names("ci")):
            yield chart.file(name), chart.text(name)
        return
    for file in sorted(Path(chart.label).glob("ci/*")):
        if _CI_VALUES.fullmatch(name := f"ci/{file.name}") and file.is_file():
            yield chart.file(name), read_text(file)


def _with_fitting_name(chart: Chart, how: Given) -> Reading:
    """Lint makes the release name up, so a name that is too long only with it is no fault of the chart."""
    chosen = how.release or how.use.release_name
    best = _rendered(chart, how, chosen or DEFAULT_RELEASE)
    faults = 0 if chosen else _name_faults(best, how.target)
    own = [chart.name] if len(chart.name) <= LONGEST_RELEASE and not dns_label(chart.name) else []
    for name in (*own, _SHORTEST_NAME):
        if not faults:
            break
        other = _rendered(chart, how, name)
        if not any(map(_is_failure, other.results)) and (fewer := _name_faults(other, how.target)) < faults:
            note = (
                f"{chart.label} was rendered as the release '{name}', as '{DEFAULT_RELEASE}' makes a name"
                " too long. To check the name that you use, give --release-name."
            )
            best, faults = replace(other, notes=(*other.notes, note)), fewer
    return best


def _name_faults(reading: Reading, target: Target) -> int:
    """How many errors speak of a name or a label."""
    manifests = tuple(each for each in reading.manifests if each.kind != CRD)
    alone = Reading((Installation("", Location(""), manifests),), reading.results)
    errors = evaluate([Batch(alone, target)], Settings())[0].errors
    return sum(bool(_OF_NAMES.search(f"{each.rule} {each.message}")) for each in errors)


def _rendered(chart: Chart, how: Given, release: str) -> Reading:
    use, target = how.use, how.target
    texts = [(str(path), read_text(path)) for path in use.values]
    files = [read_values(file, text) for file, text in (*texts, *how.files)]
    if use.overrides:  # They lie over the entry's files, and under those of the flags.
        overrides = ValuesLayer(use.overrides, below(use.locate, ("overrides",)))
        files.insert(len(texts), ([overrides], Reading()))
        texts.append(("", dump(use.overrides)))
    flags = [*(("--set-file", f"{key}={_escaped(path)}") for key, path in use.set_files.items()), *how.flags]
    request = Request(
        release,
        how.namespace or use.namespace or "default",
        target.kube_version,
        (*target.api_versions, *api_versions(target.crds)),
        values=tuple(text for _, text in (*texts, *how.files)),
        flags=tuple(f"{flag}={text}" for flag, text in flags),
    )
    where = Location(chart.file("Chart.yaml"))
    values = with_flags([layer for layers, _ in files for layer in layers], flags)
    installation = Installation(chart.name, where, chart=chart, values=values, variant=how.variant)
    reading = read_chart(installation, request, render, editable=True, try_values=how.try_values)
    reading = replace(reading, results=tuple(_in_variant(each, how.variant) for each in reading.results))
    return Reading.join([*(file for _, file in files), reading])


def _escaped(path: Path) -> str:
    return re.sub(r"[\\,{]", r"\\\g<0>", str(path))


def _is_failure(result: Violation | Unchecked) -> bool:
    return isinstance(result, Violation) and result.rule == RENDER_FAILED


def _in_variant(result: Violation | Unchecked, variant: str) -> Violation | Unchecked:
    if variant and isinstance(result, Violation) and _is_failure(result):
        return result._replace(message=f"{result.message} Found {variant}.")
    return result
