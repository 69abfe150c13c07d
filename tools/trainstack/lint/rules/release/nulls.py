"""Nulls in custom resources, which `kubectl create` and Helm 3 drop, and Helm 4 fails on."""

from collections.abc import Iterator

from trainstack.documents import FieldPath, scalars_in
from trainstack.kube.kinds import is_custom
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation, field_name
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import check, whole_run
from trainstack.lint.run import Run
from trainstack.lint.schemas import Schemas

NULL_FIELD = Rule("release/null-field")


@check(whole_run)
def applied_nulls(run: Run) -> Iterator[Violation]:
    objects = set(run.objects)
    for release in run.installations:
        for manifest in release.manifests if release.by_helm else ():
            if manifest in objects and is_custom(manifest):
                for path in _refused(manifest, run):
                    message = (
                        f"{field_name(path)} is null. Helm 4 applies objects on the server, which refuses"
                        " that, so the install fails. Give it a value, or leave the key out."
                    )
                    yield NULL_FIELD.at(manifest, path, message)


def _refused(manifest: Manifest, run: Run) -> Iterator[FieldPath]:
    nulls = (path for path, value in scalars_in(manifest.data) if value is None)
    # A null item of a list is refused however it is sent.
    paths = [path for path in nulls if path[0] != "metadata" and isinstance(path[-1], str)]
    if not paths:
        return
    schemas = run.scope.shared(Schemas)
    kind, root = schemas.custom_kind(manifest), schemas.root(manifest)
    reported = {each.path for each in run.scope.verdict(manifest).violations}
    for path in paths:
        field = root.at(path) if root else None
        if not kind or not field or path in reported or (kind.has_status and path[0] == "status"):
            continue
        if (field.type or field.int_or_string) and not field.nullable and "default" not in field.schema:
            yield path
