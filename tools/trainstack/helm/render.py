"""Running the real helm, to render a chart with the objects that `helm template` leaves out."""

import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trainstack.documents import Location, TrainstackError
from trainstack.documents.programs import ProgramResult, run_program
from trainstack.helm.archives import unpack
from trainstack.helm.chart import Chart
from trainstack.helm.constants import DEFAULT_KUBE_VERSION
from trainstack.kube.builtin import kubernetes

_KEPT = 700
"""So many characters of each end of a long error are kept."""

DEFAULT_RELEASE = "release-name"

_SOURCE_COMMENT = re.compile(r"^---\n# Source: (.+)\n", re.MULTILINE)
# When one template's output does not parse, `--debug` prints every template's output as it is.
_UNPARSABLE = "templates/trainstack-unparsable.yaml"
_ERROR_PLACE = re.compile(r"(?<![^\s(\"])([^\s(:\"]++)(?::(\d{1,9}))?")
_ASKS_FOR_PREVIEW = re.compile(rb'(APIVersions\.Has\s+["`])(([a-z0-9.]+)/v\d+(?:alpha|beta)\d+)(?=["`])')


@dataclass(frozen=True)
class TemplateArguments:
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
class TemplateOutput:
    """The output of each template, by Helm's name for it, and Helm's error if it failed."""

    outputs: list[tuple[str, str]]
    error: str | None = None


def render(chart: Chart, request: TemplateArguments) -> TemplateOutput:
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
    parts = _SOURCE_COMMENT.split(outcome.stdout.replace("\r\n", "\n"))
    outputs = zip(parts[1::2], parts[2::2], strict=True)
    return TemplateOutput(
        [(source, text) for source, text in outputs if not source.endswith(_UNPARSABLE)], error
    )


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


def _prepare(scratch: Path, chart: Chart, request: TemplateArguments) -> list[str]:
    """Write the chart and the values to `scratch`, and return helm's arguments."""
    values = {f"values-{number}.yaml": text.encode() for number, text in enumerate(request.values)}
    _write(scratch, values)
    files = {name: data for name, data in chart.files.items() if name != ".helmignore"}
    _write(scratch / "chart", _without_previews(files, request.api_versions))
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


@cache
def served() -> tuple[str, ...]:
    """What a server has by default: each stable version, alone and with each of its kinds.

    Left alone, `.Capabilities.APIVersions` lacks `apiregistration.k8s.io/v1` and every `GROUP/VERSION/KIND`.
    """
    stable = {api: kinds for api, kinds in kubernetes.kinds().items() if re.search(r"\bv\d+$", api)}
    return (*stable, *(f"{api}/{kind}" for api, kinds in stable.items() for kind in kinds))


def _without_previews(files: Mapping[str, bytes], given: Collection[str]) -> dict[str, bytes]:
    """A chart's files, changed so that asking for a built-in alpha or beta version by name gives false.

    `helm template` knows versions that are long gone, such as `policy/v1beta1`, and no flag takes those away.
    The `given` versions are left alone. Every line keeps its number.
    """
    groups = {"extensions", *(api.partition("/")[0] for api in kubernetes.kinds())}

    def deny(match: re.Match[bytes]) -> bytes:
        is_absent = match[3].decode() in groups and match[2].decode() not in given
        return match[1] + b"absent." + match[2] if is_absent else match[0]

    result: dict[str, bytes] = {}
    for name, content in files.items():
        folder, _, base = name.rpartition("/")
        if folder.rpartition("/")[2] == "charts" and base.endswith(".tgz"):
            inner = unpack(content, Location(name))
            if (changed := _without_previews(inner, given)) != inner:
                result.update((f"{name}.d/{path}", data) for path, data in changed.items())
                continue
        result[name] = _ASKS_FOR_PREVIEW.sub(deny, content) if "templates/" in name else content
    return result


def find_helm() -> str | None:
    return shutil.which("helm")


def require_helm(purpose: str, where: Location | None = None) -> str:
    """The path of helm. `purpose` completes "helm is needed to"."""
    if not (helm := find_helm()):
        remedy = "Install Helm 3 or 4: https://helm.sh/docs/intro/install/"
        raise TrainstackError(f"helm is needed to {purpose}, and it is not on PATH", where, remedy)
    return helm


def helm_error(outcome: ProgramResult) -> str:
    """Helm's own account of a failure, on one line, cut short and without its logging."""
    _, found, text = outcome.stderr.partition("Error: ")
    text = (text if found else outcome.stderr).partition("Use --debug flag")[0]
    if len(text) > 2 * _KEPT:  # Its end names the innermost template.
        text = f"{text[:_KEPT]} ... {text[-_KEPT:]}"
    return " ".join(text.split()) or f"helm exited with status {outcome.code}"
