"""The charts among the inputs: which values and which release name each is rendered with."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from trainstack.documents import Location, YamlError, dig, dump, merge, read_text
from trainstack.documents.assignments import Typing, assign, parse_assignments
from trainstack.documents.files import read_bytes
from trainstack.helm.chart import Chart
from trainstack.helm.constants import LONGEST_RELEASE
from trainstack.helm.kinds import api_versions
from trainstack.helm.loading import load_chart
from trainstack.helm.render import DEFAULT_RELEASE, TemplateArguments, render
from trainstack.kube.kinds import CRD
from trainstack.kube.manifest import Locator, below
from trainstack.kube.names import dns_label
from trainstack.kube.violations import Violation
from trainstack.lint.engine import evaluate
from trainstack.lint.inputs.charts import read_chart, read_values
from trainstack.lint.inputs.files import fault
from trainstack.lint.model import Installation, Target, Unchecked, ValuesLayer
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.settings import ChartUse, LintSettings

_CI_VALUES = re.compile(r"ci/[^/]*values[^/]*\.ya?ml")
_OF_NAMES = re.compile(rf"invalid-name|invalid-label|too-long|characters|{DEFAULT_RELEASE}")
_SHORTEST_NAME = "r"
_NO_USE = ChartUse(Path())
_SET_FLAGS: dict[str, Typing] = {
    "--set-json": "json",
    "--set": "auto",
    "--set-string": "string",
    "--set-file": "string",
}
"""In the order in which Helm applies them."""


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
    tests = [] if given.files or given.flags else _ci_values(chart)
    # A chart that has values for its tests need not render without them.
    if not (tests and _has_failed(plain)):
        yield plain
    for file, text in tests:
        test = replace(given, files=[(file, text)], variant=f"with {file}", try_values=False)
        yield _with_fitting_name(chart, test)


def _ci_values(chart: Chart) -> list[tuple[str, str]]:
    """They are read from the folder, as .helmignore often names ci/."""
    if chart.packed:
        return [(chart.file(x), chart.text(x)) for x in filter(_CI_VALUES.fullmatch, chart.names("ci"))]
    files = {f"ci/{file.name}": file for file in sorted(Path(chart.label).glob("ci/*")) if file.is_file()}
    return [(chart.file(name), read_text(files[name])) for name in filter(_CI_VALUES.fullmatch, files)]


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
        if not _has_failed(other) and (fewer := _name_faults(other, how.target)) < faults:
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
    errors = evaluate([Batch(alone, target)], LintSettings())[0].errors
    return sum(bool(_OF_NAMES.search(f"{each.rule} {each.message}")) for each in errors)


def _rendered(chart: Chart, how: Given, release: str) -> Reading:
    use, target = how.use, how.target
    texts = [(str(path), read_text(path)) for path in use.values]
    files = [read_values(file, text) for file, text in (*texts, *how.files)]
    if use.overrides:  # They lie over the entry's files, and under those of the flags.
        overrides = ValuesLayer(use.overrides, below(use.locate, ("overrides",)))
        files.insert(len(texts), ([overrides], Reading()))
        texts.append(("", dump(use.overrides)))
    escaped = {key: re.sub(r"[\\,{]", r"\\\g<0>", str(path)) for key, path in use.set_files.items()}
    flags = [*(("--set-file", f"{key}={path}") for key, path in escaped.items()), *how.flags]
    request = TemplateArguments(
        release,
        how.namespace or use.namespace or "default",
        target.kube_version,
        (*target.api_versions, *api_versions(target.crds)),
        values=tuple(text for _, text in (*texts, *how.files)),
        flags=tuple(f"{flag}={text}" for flag, text in flags),
    )
    where = Location(chart.file("Chart.yaml"))
    values = _with_flags([layer for layers, _ in files for layer in layers], flags)
    installation = Installation(chart.name, where, chart=chart, values=values, variant=how.variant)
    reading = read_chart(installation, request, render, editable=True, try_values=how.try_values)
    return Reading.join([*(file for _, file in files), reading])


def _has_failed(reading: Reading) -> bool:
    return "release/render-failed" in (each.rule for each in reading.results if isinstance(each, Violation))


def _with_flags(layers: Sequence[ValuesLayer], flags: Sequence[tuple[str, str]]) -> tuple[ValuesLayer, ...]:
    """The layers, then one for each assignment of the `--set` flags."""
    result = list(layers)
    for flag, text in sorted(flags, key=lambda pair: list(_SET_FLAGS).index(pair[0])):
        for path, value in parse_assignments(text, _SET_FLAGS[flag], Location(flag)):
            # An index changes one item of the list that is already there.
            keys = tuple(takewhile(lambda step: isinstance(step, str), path))
            before = dig(merge(*(layer.values for layer in result)), *keys) if keys != path else None
            after = assign(before, path[len(keys) :], _content(value) if flag == "--set-file" else value)
            result.append(ValuesLayer(assign({}, keys, after), _everything_at(flag)))
    return tuple(result)


def _everything_at(flag: str) -> Locator:
    return lambda path: Location(flag)


def _content(name: Any) -> Any:
    """Reading it here also keeps Helm from being given an address to download."""
    if isinstance(name, list):
        return list(map(_content, name))
    return read_bytes(Path(name)).decode(errors="replace")
