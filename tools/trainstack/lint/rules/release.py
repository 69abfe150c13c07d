"""`release/`: releases that Helm refuses or mishandles, alone or as the parts of a bundle."""

from collections.abc import Iterator
from typing import Any

from trainstack.documents import FieldPath, did_you_mean, dig, scalars_in
from trainstack.helm.constants import NEARLY_FULL, SECRET_BYTES
from trainstack.helm.hooks import DEPLOY_EVENTS, RESOURCE_POLICY, annotation, as_written
from trainstack.helm.kinds import cluster_scoped, identity
from trainstack.helm.lifecycle import Lifecycle, is_comparable
from trainstack.helm.templates import is_masked
from trainstack.kube.kinds import CRD, GroupKind, defined_kind, group_kind, is_custom
from trainstack.kube.manifest import Manifest, as_list, as_map, maps_in
from trainstack.kube.native.metadata import selects
from trainstack.kube.violations import Fix, Severity, Violation, field_name
from trainstack.lint.model import Installation
from trainstack.lint.rules.checks import check, installations, whole_run
from trainstack.lint.run import Run

# The estimate of a size has been seen to run about 1% high.
_SURELY_OVER = 1.02
_WEBHOOK_KINDS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
# For a chart that is not at hand, the API group that it is known to define.
_KNOWN_GROUPS = {"kubeflow-trainer": "trainer.kubeflow.org"}


@check(installations)
def one_release(release: Installation) -> Iterator[Violation]:
    lifecycle = release.lifecycle
    for manifest in lifecycle.installed:
        yield from _duplicate(release, lifecycle, manifest)
        if manifest not in lifecycle.hooks:
            yield from _resource_policy(manifest)
    if release.by_helm:
        custom = list(filter(is_custom, lifecycle.plain))
        yield from _own_crds(lifecycle, custom)
        yield from _own_webhooks(lifecycle, custom)
        yield from () if lifecycle.plain else _only_hooks(lifecycle)
        yield from _size(release)


def _duplicate(release: Installation, lifecycle: Lifecycle, manifest: Manifest) -> Iterator[Violation]:
    for twin in lifecycle.twins(manifest):
        if twin is manifest or (not release.by_helm and twin.data == manifest.data):
            return
        first, second = lifecycle.hooks.get(twin), lifecycle.hooks.get(manifest)
        at_one_event = first and second and not set(first.events).isdisjoint(second.events)
        if at_one_event or not (first or second):
            effect = "Helm 3 fails on the second, and Helm 4" if release.by_helm else "Applying the file"
            message = (
                f"{manifest.title} is also defined at {twin.locate(())}. {effect} silently keeps one copy."
                " Rename or remove one."
            )
            yield Violation("release/duplicate-object", ("metadata", "name"), message, subject=manifest)
            return


def _resource_policy(manifest: Manifest) -> Iterator[Violation]:
    rule = "release/resource-policy"
    if RESOURCE_POLICY in manifest.annotations:
        policy = as_written(manifest.annotations[RESOURCE_POLICY])
        if policy != "keep" and policy.strip() and not is_masked(policy):
            message = (
                f"'{policy}' keeps {manifest.title} on uninstall, but an upgrade that no longer has it"
                " deletes it: only exactly 'keep' prevents that. Write 'keep', or remove the annotation."
            )
            fix = Fix("keep") if policy.strip().lower() in ("keep", "retain") else None
            yield Violation(rule, annotation(RESOURCE_POLICY), message, fix=fix, subject=manifest)
    elif RESOURCE_POLICY in as_map(manifest.metadata.get("labels")):
        message = f"As a label this does nothing, so uninstall deletes {manifest.title}."
        path = ("metadata", "labels", RESOURCE_POLICY)
        yield Violation(rule, path, f"{message} Make it an annotation.", subject=manifest)


def _own_crds(lifecycle: Lifecycle, custom: list[Manifest]) -> Iterator[Violation]:
    for manifest in custom:
        crds = lifecycle.definitions(manifest)
        if crds and not any(crd.preinstalled for crd in crds):
            message = (
                f"The install fails with 'no matches for kind': Helm resolves {manifest.kind} before it"
                f" creates anything, and its CRD is a template of this release ({crds[0].locate(())}). Put"
                f" {manifest.title} in a later release, or the CRD in crds/."
            )
            yield Violation("release/crd-in-same-release", ("kind",), message, subject=manifest)


def _own_webhooks(lifecycle: Lifecycle, custom: list[Manifest]) -> Iterator[Violation]:
    webhooks = [
        webhook
        for each in (lifecycle.installed if custom else ())
        if each.kind in _WEBHOOK_KINDS and not each.masked and each not in lifecycle.hooks
        for webhook in maps_in(each.data.get("webhooks"))
        if _is_served_here(lifecycle, each, webhook)
    ]
    for manifest in custom:
        blocking = (webhook for webhook in webhooks if _intercepts(lifecycle, webhook, manifest))
        if first := next(blocking, None):
            message = (
                f"Helm 4 creates the webhook {first.get('name')} before {manifest.title}, and the first"
                " install fails because the webhook's pod is not serving yet."
                " Put the object in a later release."
            )
            yield Violation("release/webhook-in-same-release", ("kind",), message, subject=manifest)


def _is_served_here(lifecycle: Lifecycle, configuration: Manifest, webhook: dict[str, Any]) -> bool:
    service = as_map(dig(webhook, "clientConfig", "service"))
    name, namespace = str(service.get("name")), str(service.get("namespace", ""))
    found = lifecycle.find("Service", name, configuration, namespace)
    return bool(found) and webhook.get("failurePolicy", "Fail") == "Fail"


def _intercepts(lifecycle: Lifecycle, webhook: dict[str, Any], manifest: Manifest) -> bool:
    """Whether the webhook is sure to be called when the object is created."""
    if webhook.get("namespaceSelector") or webhook.get("matchConditions"):
        return False
    if not selects(as_map(webhook.get("objectSelector")), as_map(manifest.metadata.get("labels"))):
        return False
    plurals = [dig(crd.data, "spec", "names", "plural") for crd in lifecycle.definitions(manifest)]
    wanted = {"apiGroups": [manifest.group], "resources": plurals, "operations": ["CREATE"]}
    return any(
        all(any(each in as_list(rule.get(key)) for each in ("*", *values)) for key, values in wanted.items())
        for rule in maps_in(webhook.get("rules"))
    )


def _only_hooks(lifecycle: Lifecycle) -> Iterator[Violation]:
    for manifest in lifecycle.installed:
        hook = lifecycle.hooks.get(manifest)
        if hook and not DEPLOY_EVENTS.isdisjoint(hook.events) and lifecycle.is_lasting(manifest):
            message = (
                "This release has only hooks, so Argo CD finds nothing to sync, reports it as Synced, and"
                f" never applies {manifest.title}. Make it a plain object."
            )
            yield Violation("release/only-hooks", ("kind",), message, subject=manifest)
            return


def _size(release: Installation) -> Iterator[Violation]:
    if release.stored_bytes >= NEARLY_FULL * SECRET_BYTES:
        over = release.stored_bytes > _SURELY_OVER * SECRET_BYTES
        message = (
            f"{release.describe_size()}"
            f" {'The install fails' if over else 'Past that, installs and upgrades fail'}."
            " Move CRDs or large files to another release, or list unused files in .helmignore."
        )
        severity: Severity = "error" if over else "warning"
        yield Violation("release/too-large", (), message, severity=severity, subject=release.location)


@check(whole_run)
def between_releases(run: Run) -> Iterator[Violation]:
    releases = [each for each in run.installations if each.by_helm and run.bundle]
    yield from _needs(releases)
    yield from _crd_order(releases)
    yield from _shared_objects(releases)


def _needs(releases: list[Installation]) -> Iterator[Violation]:
    names = [release.name for release in releases]
    for position, release in enumerate(releases):
        for name in release.needs:
            what = f"{name}, which is not installed before it. Reorder them."
            if name not in names:
                advice = did_you_mean(name, names) or "Add that release, or remove it from `needs`."
                what = f"'{name}', which is not in the bundle. {advice}"
            if name not in names[:position]:
                message = f"Release {release.name} needs {what}"
                yield Violation("release/needs", (), message, subject=release.location)


def _crd_order(releases: list[Installation]) -> Iterator[Violation]:
    providers: dict[GroupKind, list[Installation]] = {}
    for release in releases:
        for crd in (each for each in release.lifecycle.installed if each.kind == CRD):
            providers.setdefault(defined_kind(crd), []).append(release)
    for release in releases:
        firsts = {group_kind(each): each for each in reversed(release.lifecycle.installed) if is_custom(each)}
        for kind, manifest in firsts.items():
            known = [each for each in releases if _KNOWN_GROUPS.get(each.absent_chart) == manifest.group]
            sources = providers.get(kind, known)
            if sources and release not in sources:
                yield from _ordered(manifest, release, sources, releases)


def _ordered(
    manifest: Manifest, user: Installation, sources: list[Installation], order: list[Installation]
) -> Iterator[Violation]:
    start = f"The CRD of {manifest.kind} comes from release {sources[0].name}"
    remedy = f"Make {user.name} depend on {sources[0].name}."
    awaited = set(user.needs)
    for earlier in reversed(order):
        if earlier.name in awaited:
            awaited.update(earlier.needs)
    if order.index(sources[0]) > order.index(user):
        message = f"{start}, which is installed after {user.name}, so the install fails. {remedy}"
        yield Violation("release/crd-order", ("kind",), message, subject=manifest)
    elif awaited.isdisjoint(source.name for source in sources):
        message = f"{start}, which {user.name} does not wait for, so a parallel install can fail. {remedy}"
        yield Violation("release/crd-order", ("kind",), message, severity="warning", subject=manifest)


def _shared_objects(releases: list[Installation]) -> Iterator[Violation]:
    cluster_kinds = cluster_scoped(each for release in releases for each in release.lifecycle.installed)
    owners: dict[tuple[str, ...], tuple[Installation, Manifest]] = {}
    for release in releases:
        for manifest in filter(is_comparable, release.lifecycle.plain):
            owner, first = owners.setdefault(identity(manifest, cluster_kinds), (release, manifest))
            if owner is not release:
                message = (
                    f"{manifest.title} belongs to both release {owner.name} ({first.locate(())}) and release"
                    f" {release.name}, whose install fails with 'invalid ownership metadata'."
                    " Switch it off in one of them, or rename it."
                )
                yield Violation("release/shared-object", ("metadata", "name"), message, subject=manifest)


@check(whole_run)
def applied_nulls(run: Run) -> Iterator[Violation]:
    """Nulls in custom resources, which `kubectl create` and Helm 3 drop, and Helm 4 fails on."""
    objects = set(run.objects)
    for release in run.installations:
        for manifest in release.manifests if release.by_helm else ():
            if manifest in objects and is_custom(manifest):
                for path in _refused(manifest, run):
                    message = (
                        f"{field_name(path)} is null. Helm 4 applies objects on the server, which refuses"
                        " that, so the install fails. Give it a value, or leave the key out."
                    )
                    yield Violation("release/null-field", path, message, subject=manifest)


def _refused(manifest: Manifest, run: Run) -> Iterator[FieldPath]:
    nulls = (path for path, value in scalars_in(manifest.data) if value is None)
    # A null item of a list is refused however it is sent.
    paths = [path for path in nulls if path[0] != "metadata" and isinstance(path[-1], str)]
    if not paths:
        return
    kind = run.scope.schemas_for(manifest).custom_kind(manifest.api_version, manifest.kind)
    root = run.scope.schema_of(manifest)
    reported = {each.path for each in run.scope.verdict(manifest).violations}
    for path in paths:
        field = root.at(path) if root else None
        if not kind or not field or path in reported or (kind.has_status and path[0] == "status"):
            continue
        if (field.type or field.int_or_string) and not field.nullable and "default" not in field.schema:
            yield path
