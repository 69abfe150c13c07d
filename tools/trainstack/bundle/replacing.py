"""Lets Helm replace a runtime that can't be changed in place. docs/upgrades.md describes it."""

from trainstack.bundle.model import Bundle
from trainstack.bundlefile.index import Release
from trainstack.documents import data_root, read_text
from trainstack.documents.writer import dump_json
from trainstack.helm.constants import REPLACE_RUNTIMES
from trainstack.trainer.constants import RUNTIME_KINDS


def with_replacing(bundle: Bundle) -> Bundle:
    """Each chart that has runtimes gets the template, and a list of their files, which Helm can't make."""
    if not bundle.index.traits.runs_helm:
        return bundle
    template = read_text(data_root() / "charts" / "manifests" / REPLACE_RUNTIMES)
    files = {}
    for release in (each for each in bundle.index.releases if each.path):
        paths = _runtime_templates(bundle, release)
        for chart in bundle.chart(release).own_parts():
            folder = chart.file("templates/")
            if names := [path.removeprefix(folder) for path in paths if path.startswith(folder)]:
                quoted = " ".join(dump_json(name).strip() for name in names)
                text = f"{{{{- $files := list {quoted} }}}}\n{template}"
                files[chart.file(REPLACE_RUNTIMES)] = text.encode()
    return bundle.with_files(files)


def _runtime_templates(bundle: Bundle, release: Release) -> list[str]:
    """The paths of a release's plain templates that hold runtimes."""
    return [
        path
        for path, held in bundle.templates(release).items()
        if not isinstance(held, str) and any(each.data.get("kind") in RUNTIME_KINDS for each in held)
    ]
