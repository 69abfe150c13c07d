"""Reading the inputs of `render`, for which whatever can't be read is an error and not a finding."""

from collections.abc import Sequence
from pathlib import Path

from trainstack.documents import Location, TrainstackError
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.inputs.discovery import discover
from trainstack.lint.inputs.plain import read_files, read_piped, read_stdin
from trainstack.lint.reading import Reading
from trainstack.lint.settings import Settings
from trainstack.trainer.constants import GROUP, RUNTIME_KINDS, TRAIN_JOB

_PIPE = "Pipe `helm template` into `trainstack render -`."


def read_jobs(paths: Sequence[str | Path], settings: Settings, stdin: bytes | None) -> Reading:
    """The plain files among the paths. One that is named is read even if the settings exclude it."""
    named = {Path(path) for path in paths if Path(path).is_file()}
    found = discover(paths, lambda path: path not in named and settings.excludes(path))
    if found.bundles:
        raise TrainstackError("this is a bundle", Location(str(found.bundles[0])), "Name it with --bundle.")
    if found.charts:
        raise TrainstackError("this is a Helm chart", Location(str(found.charts[0])), _PIPE)
    reading = read_files(found.files)
    if found.stdin:
        reading = Reading.join([reading, read_piped(read_stdin() if stdin is None else stdin)])
    for result in reading.results:
        if isinstance(result, Violation) and result.severity == "error":
            subject = result.subject
            where = subject if isinstance(subject, Location) else subject.locate(result.path)
            raise TrainstackError(result.message, where)
    for manifest in reading.manifests:
        if manifest.masked and is_trainers(manifest):
            raise TrainstackError("this is a Go template", manifest.locate(()), _PIPE)
    if not any(map(is_job, reading.manifests)):
        remedy = "Name a file that holds one."
        if any(map(settings.excludes, found.skipped)):
            remedy = "The lint settings exclude some of these files. Name them one by one."
        raise TrainstackError(f"no {TRAIN_JOB} in {', '.join(map(str, paths))}", remedy=remedy)
    return reading


def is_trainers(manifest: Manifest) -> bool:
    """By group or by kind, so that a misspelling of either is reported and not passed over."""
    return manifest.group == GROUP or manifest.kind in (TRAIN_JOB, *RUNTIME_KINDS)


def is_job(manifest: Manifest) -> bool:
    """Whether the object is Trainer's, and not plainly a runtime."""
    return is_trainers(manifest) and not (manifest.group == GROUP and manifest.kind in RUNTIME_KINDS)
