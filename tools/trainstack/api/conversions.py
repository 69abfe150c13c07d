"""The function behind `convert`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from trainstack.api.arguments import PathLike, checked
from trainstack.bundlefile.index import read_index
from trainstack.documents import Location, TrainstackError, YamlError, decode, read_text
from trainstack.kube.manifest import Manifest, manifests_of
from trainstack.kueue.constants import GROUP as KUEUE_GROUP
from trainstack.lint import model
from trainstack.lint.engine import evaluate
from trainstack.lint.inputs.discovery import Found, discover
from trainstack.lint.inputs.plain import STDIN_NAME, read_stdin, starts_like_manifest
from trainstack.lint.placeholders import scan_unfilled
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.run import Run
from trainstack.lint.runner import bundle_target
from trainstack.lint.settings import LintSettings
from trainstack.workloads.convert import run
from trainstack.workloads.convert.run import Conversion, LintError
from trainstack.workloads.convert.source import FILL_IN, Destination, Difference

__all__ = ["Conversion", "Difference", "convert"]

_PIPE = "Pipe `helm template` into `trainstack convert -`."


@checked
def convert(*paths: PathLike, bundle: PathLike | None = None, own_runtime: bool = False) -> Conversion:
    """The TrainJobs for the PyTorchJobs and MPIJobs in `paths`. Without `bundle`, each has a runtime."""
    names = [os.fspath(path) for path in paths]
    cluster = model.Target() if bundle is None else bundle_target(Path(bundle))
    notes = cluster.notes
    found = discover(names)
    for chart in found.charts:
        if not any(Path(name) in chart.parents for name in names):
            raise TrainstackError("this is a Helm chart", Location(str(chart)), _PIPE)
    manifests, unreadable = _read(found)
    queues = tuple(each for each in manifests if each.group == KUEUE_GROUP)
    # A CRD would refuse a job's placeholders, so the jobs are read without any.
    scope = replace(Run(tuple(manifests), cluster).scope, crds=())
    teams = read_index(Path(cluster.bundle)).teams if cluster.bundle else ()
    conversion = run.convert(Destination(scope, teams, own_runtime), partial(_lint, cluster, queues))
    if not (conversion.objects or conversion.refusals or unreadable):
        remedy = f"Charts are not read. {_PIPE}" if found.charts else "Name a file that holds one."
        raise TrainstackError(f"no PyTorchJob or MPIJob in {', '.join(names)}", remedy=remedy)
    if found.charts:
        notes += (f"Charts are not read: {', '.join(map(str, found.charts))}. {_PIPE}",)
    if conversion.left_out:
        notes += (f"Other objects are not printed: {', '.join(conversion.left_out)}.",)
    return replace(conversion, refusals=(*unreadable, *conversion.refusals), notes=notes)


def _lint(cluster: model.Target, queues: Sequence[Manifest], objects: Sequence[Manifest]) -> list[LintError]:
    """Lint's errors in the objects. `queues` are Kueue's objects among the inputs, which the job may name."""
    together = model.Installation("", Location(objects[0].file), (*queues, *objects), by_helm=False)
    batch = Batch(Reading((together,), templated=tuple(objects)), cluster)
    titles = {each.title for each in objects}

    def errors(settings: LintSettings) -> list[model.Finding]:
        return [each for each in evaluate([batch], settings)[0].errors if each.object in titles]

    # To hide values, lint reads the whole bundle. Most jobs have no message to hide them in.
    hidden = errors(LintSettings(show_secrets=True)) and errors(LintSettings())
    return [LintError(each.rule, each.message, Location(each.file, each.line)) for each in hidden]


def _read(found: Found) -> tuple[list[Manifest], list[TrainstackError]]:
    """The objects, and an error for each file of a folder that may hold a job and can't be read."""
    manifests: list[Manifest] = []
    unreadable = []
    for path, is_named in found.files.items():
        try:
            if is_named or _may_hold_a_job(path):
                manifests += list(_objects(read_text(path), str(path)))
        except TrainstackError as error:
            if is_named:
                raise
            unreadable.append(error)
    if found.stdin:
        manifests += _objects(decode(read_stdin(), STDIN_NAME), STDIN_NAME)
    return manifests, unreadable


def _may_hold_a_job(path: Path) -> bool:
    """A folder's other files needn't even be text."""
    try:
        text = read_text(path)
    except YamlError:
        return starts_like_manifest(path)
    return "PyTorchJob" in text or "MPIJob" in text


def _objects(text: str, file: str) -> Iterator[Manifest]:
    items, whole_lines = scan_unfilled(text, file)
    if whole_lines:
        raise TrainstackError("a placeholder stands for whole lines", whole_lines[0], FILL_IN)
    for item in items:
        if isinstance(item, YamlError):
            remedy = f"If it is a template, fill it in first. {_PIPE}" if "{{" in text else item.remedy
            raise TrainstackError(item.cause, item.location, remedy)
        yield from manifests_of(item, file)
