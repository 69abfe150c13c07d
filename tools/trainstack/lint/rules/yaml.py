"""`yaml/`: input that can't be read as Kubernetes objects. The readers report most: see `inputs.files`."""

from collections.abc import Iterator

from trainstack.helm.hooks import annotation, as_written
from trainstack.helm.templates import is_masked
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.model import Installation, Unchecked
from trainstack.lint.registry import select, unknown_rule
from trainstack.lint.rules.checks import check, installations

IGNORE_ANNOTATION = "trainstack/ignore"


def suppressions(manifest: Manifest) -> list[str]:
    """The rules and families that the object's annotation names."""
    return as_written(manifest.annotations.get(IGNORE_ANNOTATION)).replace(",", " ").split()


@check(installations)
def unknown_suppressions(installation: Installation) -> Iterator[Violation]:
    for manifest in installation.manifests:
        written = manifest.annotations.get(IGNORE_ANNOTATION)
        if written is None or is_masked(written):
            continue
        for pattern in suppressions(manifest):
            if not select(pattern):
                path = annotation(IGNORE_ANNOTATION)
                yield Violation("yaml/unknown-suppression", path, unknown_rule(pattern), subject=manifest)


@check(installations)
def unrendered_templates(installation: Installation) -> Iterator[Unchecked]:
    for manifest in installation.manifests:
        if manifest.masked:
            yield Unchecked(manifest, "a Go template that was not rendered: only its hooks were checked")
