"""Rendered objects as text, in one file, or in a folder. One object at a time is held as text."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from trainstack.bundlefile.marker import INDEX_FILE
from trainstack.documents import Location, TrainstackError, dump, dump_json, replace_file
from trainstack.documents.precious import Inputs
from trainstack.documents.tables import printable
from trainstack.kube.manifest import Object
from trainstack.lint.formats import describe, gaps
from trainstack.lint.preview import Rendering
from trainstack.trainer.render import objects
from trainstack.trainer.summary import table

Format = Literal["yaml", "json"]

_SUFFIXES = (".yaml", ".yml", ".json")
_OWNER_ONLY = 0o600


def text_of(items: Iterable[Object], form: Format) -> Iterator[str]:
    """In pieces: a stream of YAML documents, or a JSON `List`."""
    if form == "yaml":
        yield from (f"---\n{dump(item)}" for item in items)
        return
    yield '{\n  "apiVersion": "v1",\n  "kind": "List",\n  "items": ['
    for index, item in enumerate(items):
        yield ("," if index else "") + f"\n{dump_json(item).rstrip()}".replace("\n", "\n    ")
    yield "\n  ]\n}\n"


def is_folder(path: Path) -> bool:
    """Whether `-o` means a folder: one that exists, or a new name without a manifest's suffix."""
    return path.is_dir() or not (path.exists() or path.suffix.lower() in _SUFFIXES)


def inputs_of(rendering: Rendering, bundle: Path | None, config: Path | None) -> Inputs:
    """The files that were read, or that belong to the bundle."""
    from trainstack.bundle.checksums import CHECKSUMS_FILE, read_checksums

    files = [*rendering.sources, Path("/dev/stdin"), *([config] if config else [])]
    if bundle:
        listed = read_checksums(bundle) if (bundle / CHECKSUMS_FILE).is_file() else [INDEX_FILE]
        files += (bundle / name for name in (CHECKSUMS_FILE, *listed))
    return Inputs(files)


def write(
    rendering: Rendering, path: Path, form: Format, inputs: Inputs, *, secrets: bool = True
) -> list[Path]:
    """Write one file, or into a folder a file for each job and another for its Secret. Returns the files."""
    if not is_folder(path):
        has_key = secrets and any(each.kind == "Secret" for job in rendering.jobs for each in job.attachments)
        write_text(path, text_of(rendering.objects(secrets=secrets), form), inputs, private=has_key)
        return [path]
    inputs.refuse_file(path)
    path.mkdir(parents=True, exist_ok=True)
    written = []
    for draft in rendering.jobs:
        parts: dict[str, list[Object]] = {}
        for item in objects(draft, secrets=secrets):
            parts.setdefault("secret" if item["kind"] == "Secret" else "jobset", []).append(item)
        for part, items in parts.items():
            file = path / ".".join(filter(None, (draft.job.namespace, draft.job.name, part, form)))
            write_text(file, text_of(items, form), inputs, private=part == "secret")
            written.append(file)
    return written


def write_text(file: Path, pieces: Iterable[str], inputs: Inputs, *, private: bool = False) -> None:
    """Replace a file whole, unless it is one of the inputs."""
    if file.exists() and not file.is_file():
        raise TrainstackError("not a regular file", Location(str(file)), "Leave out -o to print the objects.")
    inputs.refuse_file(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, (piece.encode() for piece in pieces), _OWNER_ONLY if private else None)


def summary_of(rendering: Rendering, form: Format, *, show_secrets: bool) -> str:
    """A table of the jobs' figures or, as JSON, a list."""
    summaries = [each if show_secrets else each.without_secrets() for each in rendering.summaries()]
    return dump_json([each.as_data() for each in summaries]) if form == "json" else table(summaries)


def messages(rendering: Rendering) -> list[str]:
    """The lines for stderr: findings, what was not checked, notes, and why nothing is rendered."""
    report, failures = rendering.report, rendering.failures
    lines = [line for finding in report.findings for line in describe(finding)]
    lines += [f"not checked: {line}" for line in gaps(report)]
    lines += [f"note: {note}" for note in report.notes]
    if failures:
        more = f" and {len(failures) - 1} more" if len(failures) > 1 else ""
        hidden = " A suppression hides some findings." if report.suppressed else ""
        lines.append(f"error: {failures[0]}{more} can't be rendered, so nothing is.{hidden}")
    return list(map(printable, lines))
