"""Reading plain files as releases: one for each folder, and one for each saved output of Helm.

What reads a chart is imported only if there is one, as it would slow every run on plain files.
"""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from trainstack.documents import Location, TrainstackError, YamlError, decode, limits, read_text
from trainstack.documents.files import detect_encoding
from trainstack.helm.archives import is_chart
from trainstack.helm.hooks import HOOK
from trainstack.kube.kinds import CRD
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.inputs.discovery import discover
from trainstack.lint.inputs.files import fault, is_recipe, looks_like_manifest, read_plain
from trainstack.lint.model import Installation
from trainstack.lint.reading import Reading

STDIN_NAME = "<stdin>"


def read_stdin() -> bytes:
    return sys.stdin.buffer.read(limits.FILE_BYTES + 1)


def read_files(files: Mapping[Path, bool], *, editable: bool = False, placeholders: bool = False) -> Reading:
    """These files, each marked as named or found."""
    whole = Reading.join(_read_file(path, named, editable, placeholders) for path, named in files.items())
    releases = []
    folders: dict[str, list[Manifest]] = {}
    for each in whole.installations:
        if each.manifests and each.by_helm:
            releases.append(each)
        elif each.manifests:
            folders.setdefault(str(Path(each.name).parent), []).extend(each.manifests)
    for folder, own in folders.items():
        beside = _beside(own)
        releases.append(Installation(folder, Location(folder), tuple(own), by_helm=False, beside=beside))
    return replace(whole, installations=tuple(releases))


def read_piped(content: bytes, *, placeholders: bool = False) -> Reading:
    """What came from stdin."""
    try:
        return read_plain(decode(content, STDIN_NAME), STDIN_NAME, named=True, placeholders=placeholders)
    except YamlError as error:
        return Reading(results=(fault(error),))


def read_crds(paths: Iterable[Path]) -> tuple[Manifest, ...]:
    """The CRDs in files, in folders, and in the crds/ of charts. A path that has none is an error."""
    crds: list[Manifest] = []
    for path in paths:
        found = discover([path])
        reading = Reading.join([read_files(dict.fromkeys(found.files, False)), *map(_crds_of, found.charts)])
        for violation in reading.results:
            if isinstance(violation, Violation) and isinstance(violation.subject, Location):
                raise TrainstackError(violation.message, violation.subject)
        usable = [each for each in reading.manifests if each.kind == CRD and not each.masked]
        if not usable:
            remedy = "Name CRD files or their folder."
            remedy += " If a chart has them as templates, save `helm template`'s output."
            raise TrainstackError(f"no {CRD} here", Location(str(path)), remedy)
        crds += usable
    return tuple(crds)


def starts_like_manifest(path: Path) -> bool:
    """For a file that is too large or is not text."""
    with path.open("rb") as stream:
        start = stream.read(limits.MIB)
    mark, encoding = detect_encoding(start)
    return looks_like_manifest(start[len(mark) :].decode(encoding, "replace"))


def _read_file(path: Path, named: bool, editable: bool, placeholders: bool) -> Reading:
    file, skipped = str(path), Reading(skipped=(path,))
    try:
        text = read_text(path)
    except TrainstackError as error:
        matters = named or not isinstance(error, YamlError) or starts_like_manifest(path)
        return Reading(results=(fault(error),)) if matters else skipped
    if is_recipe(text):
        return Reading(texts={file: text}, recipes=(file,))
    editable = editable and path.is_file()
    reading = read_plain(text, file, named=named, editable=editable, placeholders=placeholders)
    return reading if reading.manifests or reading.results or reading.left_out else skipped


def _crds_of(path: Path) -> Reading:
    from trainstack.helm.loading import load_chart
    from trainstack.helm.static import crd_files
    from trainstack.helm.values import enabled_scopes

    charts = [scope.chart for scope in enabled_scopes(load_chart(path), {})]
    crds = [(chart, name) for chart in charts for name in crd_files(chart)]
    return Reading.join(read_plain(chart.text(name), chart.file(name), named=False) for chart, name in crds)


def _beside(manifests: list[Manifest]) -> tuple[Manifest, ...]:
    """If these are hooks from some of a chart's templates, the objects of the others, which may use them."""
    hooked = next((each for each in manifests if HOOK in each.annotations), None)
    above = Path(hooked.file).resolve().parents if hooked else ()
    folder = next((each.parent for each in above if each.name == "templates" and is_chart(each.parent)), None)
    if not folder:
        return ()
    from trainstack.helm.loading import load_chart
    from trainstack.helm.templates.mask import masked_objects

    chart, own = load_chart(folder), {Path(each.file).resolve() for each in manifests}
    others = [name for name in chart.object_templates() if (folder / name).resolve() not in own]
    return tuple(each for name in others for each in masked_objects(chart.text(name), chart.file(name))[0])
