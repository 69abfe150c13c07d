"""Rendering a chart with the real helm, including the objects that `helm template` leaves out."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from trainstack.documents import Location
from trainstack.documents.programs import run_program
from trainstack.helm.binary import helm_error, require_helm
from trainstack.helm.capabilities import served, without_previews
from trainstack.helm.chart import Chart
from trainstack.helm.constants import DEFAULT_KUBE_VERSION

DEFAULT_RELEASE = "release-name"

SOURCE_COMMENT = re.compile(r"^---\n# Source: (.+)\n", re.MULTILINE)

# When one template's output does not parse, `--debug` prints every template's output as it is.
_UNPARSABLE = "templates/trainstack-unparsable.yaml"
_ERROR_PLACE = re.compile(r"(?<![^\s(\"])([^\s(:\"]++)(?::(\d{1,9}))?")


@dataclass(frozen=True)
class Request:
    """The arguments of `helm template`."""

    release: str = DEFAULT_RELEASE
    namespace: str = "default"
    kube_version: str = DEFAULT_KUBE_VERSION
    api_versions: tuple[str, ...] = ()
    """What the cluster has beyond Kubernetes' stable kinds."""
    values: tuple[str, ...] = ()
    """The texts of the values files."""
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rendering:
    """The output of each template, by Helm's name for it, and Helm's error if it failed."""

    outputs: list[tuple[str, str]]
    error: str | None = None


def render(chart: Chart, request: Request) -> Rendering:
    """Everything that the templates print: also what has an unknown hook event or does not parse."""
    helm = require_helm("render a chart", Location(chart.label))
    whole = Location(chart.file("Chart.yaml"))
    with tempfile.TemporaryDirectory(prefix="trainstack-") as scratch:
        arguments = _prepare(Path(scratch), chart, request)
        outcome = run_program(helm, arguments, about=whole)
        error = helm_error(outcome).replace(f"{scratch}/chart", chart.label) if outcome.code else None
        if "skipping unknown hook" in outcome.stderr or (error and "YAML parse error" in error):
            _write(Path(scratch, "chart"), {_UNPARSABLE: b"a: ["})
            outcome = run_program(helm, [*arguments, "--debug"], about=whole)
    outputs = [each for each in split_sources(outcome.stdout) if not each[0].endswith(_UNPARSABLE)]
    return Rendering(outputs, error)


def split_sources(output: str) -> list[tuple[str, str]]:
    """The parts of Helm's output, each with the template that it names as its source."""
    parts = SOURCE_COMMENT.split(output.replace("\r\n", "\n"))
    return list(zip(parts[1::2], parts[2::2], strict=True))


def source_of(chart: Chart, source: str) -> tuple[Chart, str] | None:
    """The chart or subchart, and the file in it, that Helm calls `source`."""
    name = source.partition("/")[2]
    for dependency in chart.dependencies:
        if dependency.chart and name.startswith(f"charts/{dependency.key}/"):
            return source_of(dependency.chart, name.removeprefix("charts/"))
    return (chart, name) if name in chart.files else None


def error_location(chart: Chart, error: str) -> Location:
    """The innermost template line that Helm's error names, else the chart."""
    for match in reversed(list(_ERROR_PLACE.finditer(error))):
        if "/templates/" in match[1] and (found := source_of(chart, match[1])):
            return Location(found[0].file(found[1]), int(match[2]) if match[2] else None)
    return Location(chart.file("Chart.yaml"))


def _prepare(scratch: Path, chart: Chart, request: Request) -> list[str]:
    """Write the chart and the values to `scratch`, and return helm's arguments."""
    values = {f"values-{number}.yaml": text.encode() for number, text in enumerate(request.values)}
    _write(scratch, values)
    files = {name: data for name, data in chart.files.items() if name != ".helmignore"}
    _write(scratch / "chart", without_previews(files, request.api_versions))
    return [
        "template",
        f"--name-template={request.release}",
        str(scratch / "chart"),
        f"--namespace={request.namespace}",
        f"--kube-version={request.kube_version}",
        *(f"--api-versions={version}" for version in (*served(), *request.api_versions)),
        *(f"--values={scratch / name}" for name in values),
        *request.flags,
    ]


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
