"""The function behind `render`, and its result as text, in one file, or in a folder."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import yaml

from trainstack.api.arguments import PathLike, checked, path_of
from trainstack.bundle.checksums import CHECKSUMS_FILE, read_checksums
from trainstack.bundlefile.index import INDEX_FILE
from trainstack.documents import Location, TrainstackError, dump, dump_json, replace_file
from trainstack.documents.precious import ProtectedInputs
from trainstack.documents.secrets import masked
from trainstack.documents.tables import printable
from trainstack.kube.manifest import Object
from trainstack.lint.formats import describe, gaps
from trainstack.lint.model import RefusedError, Report
from trainstack.lint.preview import Preview, preview
from trainstack.lint.settings import settings_of
from trainstack.trainer.render import objects
from trainstack.trainer.summary import Summary, summarize, table

__all__ = ["NotRenderedError", "RenderedJobs", "Summary", "render"]

Format = Literal["yaml", "json"]

_SUFFIXES = (".yaml", ".yml", ".json")
_OWNER_ONLY = 0o600


class NotRenderedError(RefusedError):
    """A TrainJob can't be rendered, so none is. It has the same account of the run as `RenderedJobs`."""

    def __init__(self, failures: tuple[str, ...], report: Report) -> None:
        super().__init__(f"{', '.join(failures)} can't be rendered", report.findings)
        self.unchecked, self.notes = report.unchecked, report.notes
        more = f" and {len(failures) - 1} more" if len(failures) > 1 else ""
        hidden = " A suppression hides some findings." if report.suppressed else ""
        error = f"error: {failures[0]}{more} can't be rendered, so nothing is.{hidden}"
        self.warnings = (*_warnings(report), printable(error))


class RenderedJobs(list[Object]):
    """The objects that TrainJobs become, each job's in the order in which to apply them."""

    def __init__(
        self, made: Preview, config: Path | None, *, secrets: bool, show_secrets: bool, keep_objects: bool
    ) -> None:
        self._jobs, self._with_secrets = made.jobs, secrets
        self._kept: list[list[Object]] = []
        if keep_objects:
            self._kept = _own_copy([list(each) for each in self._by_job()])
        super().__init__(chain.from_iterable(self._kept))
        report, target = made.report, made.target
        self.findings, self.unchecked, self.notes = report.findings, report.unchecked, report.notes
        self.warnings = _warnings(report)
        """Those three, as the lines that the command prints on stderr."""
        self._figures = [summarize(job, target.machine.gpu_resource) for job in made.jobs]
        self._show_secrets = show_secrets
        self._bundle = Path(target.bundle) if target.bundle else None
        read = (*report.files, *(each.file for each in target.crds), "/dev/stdin")
        self._read = [each.absolute() for each in (*map(Path, read), config) if each]

    @cached_property
    def summaries(self) -> tuple[Summary, ...]:
        """Each job in figures."""
        if self._show_secrets:
            return tuple(self._figures)
        hidden = cache(partial(masked, path=("command",)))  # Many jobs have the same command.
        return tuple(replace(each, command=list(hidden(tuple(each.command)))) for each in self._figures)

    def __repr__(self) -> str:
        return f"RenderedJobs({super().__repr__()}, warnings={self.warnings!r})"

    def as_text(self, format: Format = "yaml", *, summary: bool = False) -> str:
        """YAML documents or a JSON `List`. With `summary`, a table of the figures or a JSON list of them."""
        return "".join(self.pieces(format, summary=summary))

    def pieces(self, format: Format = "yaml", *, summary: bool = False) -> Iterable[str]:
        """That text, an object at a time."""
        if not summary:
            return _text_of(chain.from_iterable(self._by_job()), format)
        rows = self.summaries
        return [dump_json([each.as_data() for each in rows]) if format == "json" else table(rows)]

    def write(self, path: PathLike, format: Format | None = None, *, summary: bool = False) -> list[Path]:
        """Write one file or, into a folder, a file for each job and another for its Secret. Returns them.

        A folder is one that exists, or a new name without a manifest's suffix. No input is overwritten.
        """
        path, inputs = Path(path), self._inputs()
        format = format or ("json" if path.suffix.lower() == ".json" else "yaml")
        is_folder = path.is_dir() or not (path.exists() or path.suffix.lower() in _SUFFIXES)
        if summary or not is_folder:
            kinds = (each.kind for job in self._jobs for each in job.attachments)
            has_key = not summary and self._with_secrets and "Secret" in kinds
            _write_text(path, self.pieces(format, summary=summary), inputs, private=has_key)
            return [path]
        inputs.refuse_file(path)
        path.mkdir(parents=True, exist_ok=True)
        written = []
        for job, of_job in zip(self._figures, self._by_job(), strict=True):
            parts: dict[str, list[Object]] = {}
            for item in of_job:
                parts.setdefault("secret" if item["kind"] == "Secret" else "jobset", []).append(item)
            for part, items in parts.items():
                file = path / ".".join(filter(None, (job.namespace, job.name, part, format)))
                _write_text(file, _text_of(items, format), inputs, private=part == "secret")
                written.append(file)
        return written

    def _by_job(self) -> Iterable[Iterable[Object]]:
        return self._kept or (objects(job, secrets=self._with_secrets) for job in self._jobs)

    def _inputs(self) -> ProtectedInputs:
        """The files that were read, or that belong to the bundle."""
        if (bundle := self._bundle) is None:
            return ProtectedInputs(self._read)
        listed = read_checksums(bundle) if (bundle / CHECKSUMS_FILE).is_file() else [INDEX_FILE]
        return ProtectedInputs([*self._read, *(bundle / name for name in (CHECKSUMS_FILE, *listed))])


# PyYAML goes by the exact type, and would not take this one for a list.
for _representer in (yaml.representer.SafeRepresenter, yaml.representer.Representer):
    _representer.add_representer(RenderedJobs, yaml.representer.SafeRepresenter.represent_list)


@checked
def render(
    *paths: PathLike,
    bundle: PathLike | None = None,
    trainer_version: str | None = None,
    secrets: bool = True,
    config: PathLike | None = None,
    show_secrets: bool = False,
    keep_objects: bool = True,
) -> RenderedJobs:
    """The objects that the TrainJobs in `paths` become. Raises `NotRenderedError` if one can't be rendered.

    The objects are whole. `show_secrets` is for the findings and the summaries.
    Without `keep_objects` the list is empty, and each object is made only as it is printed or written.
    """
    settings = replace(settings_of(config, trainer_version), show_secrets=show_secrets)
    made = preview([os.fspath(path) for path in paths], settings, path_of(bundle))
    if made.failures:
        raise NotRenderedError(made.failures, made.report)
    return RenderedJobs(
        made, path_of(config), secrets=secrets, show_secrets=show_secrets, keep_objects=keep_objects
    )


def _own_copy(value: Any) -> Any:
    """Jobs share parts with each other. The copy shares none, and has only the types of JSON."""
    if isinstance(value, dict):
        return {key: each if type(each) is str else _own_copy(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [each if type(each) is str else _own_copy(each) for each in value]
    return value if type(value) in (int, bool) else json.loads(json.dumps(value))


def _warnings(report: Report) -> tuple[str, ...]:
    lines = [line for finding in report.findings for line in describe(finding)]
    lines += [f"not checked: {line}" for line in gaps(report)]
    lines += [f"note: {note}" for note in report.notes]
    return tuple(map(printable, lines))


def _text_of(items: Iterable[Object], form: Format) -> Iterator[str]:
    """In pieces: a stream of YAML documents, or a JSON `List`."""
    if form == "yaml":
        yield from (f"---\n{dump(item)}" for item in items)
        return
    yield '{\n  "apiVersion": "v1",\n  "kind": "List",\n  "items": ['
    for index, item in enumerate(items):
        yield ("," if index else "") + f"\n{dump_json(item).rstrip()}".replace("\n", "\n    ")
    yield "\n  ]\n}\n"


def _write_text(file: Path, pieces: Iterable[str], inputs: ProtectedInputs, *, private: bool = False) -> None:
    """Replace a file whole, unless it is one of the inputs."""
    if file.exists() and not file.is_file():
        raise TrainstackError("not a regular file", Location(str(file)), "Leave out -o to print the objects.")
    inputs.refuse_file(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, (piece.encode() for piece in pieces), _OWNER_ONLY if private else None)
