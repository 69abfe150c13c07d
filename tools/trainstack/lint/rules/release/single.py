"""Faults within one release."""

from collections.abc import Iterator
from typing import Any

from trainstack.documents import dig
from trainstack.helm.constants import NEARLY_FULL, SECRET_BYTES
from trainstack.helm.hooks import DEPLOY_EVENTS, RESOURCE_POLICY, annotation, as_written
from trainstack.helm.lifecycle import Lifecycle
from trainstack.helm.templates.mask import is_masked
from trainstack.kube.kinds import is_custom
from trainstack.kube.manifest import Manifest, as_list, as_map, maps_in
from trainstack.kube.violations import Fix, Violation
from trainstack.lint.model import Installation
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import check, installations

CRD_IN_RELEASE = Rule("release/crd-in-same-release")
WEBHOOK_IN_RELEASE = Rule("release/webhook-in-same-release")
DUPLICATE = Rule("release/duplicate-object")
ONLY_HOOKS = Rule("release/only-hooks")
KEEP = Rule("release/resource-policy")
TOO_LARGE = Rule("release/too-large")

# The estimate of a size has been seen to run about 1% high.
_SURELY_OVER = 1.02
_WEBHOOK_KINDS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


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
        if _applied_together(lifecycle, twin, manifest):
            effect = "Helm 3 fails on the second, and Helm 4" if release.by_helm else "Applying the file"
            message = (
                f"{manifest.title} is also defined at {twin.locate(())}. {effect} silently keeps one copy."
                " Rename or remove one."
            )
            yield DUPLICATE.at(manifest, ("metadata", "name"), message)
            return


def _applied_together(lifecycle: Lifecycle, one: Manifest, other: Manifest) -> bool:
    first, second = lifecycle.hooks.get(one), lifecycle.hooks.get(other)
    if first and second:
        return not set(first.events).isdisjoint(second.events)
    return not first and not second


def _resource_policy(manifest: Manifest) -> Iterator[Violation]:
    if RESOURCE_POLICY in manifest.annotations:
        policy = as_written(manifest.annotations[RESOURCE_POLICY])
        if policy != "keep" and policy.strip() and not is_masked(policy):
            message = (
                f"'{policy}' keeps {manifest.title} on uninstall, but an upgrade that no longer has it"
                " deletes it: only exactly 'keep' prevents that. Write 'keep', or remove the annotation."
            )
            fix = Fix("keep") if policy.strip().lower() in ("keep", "retain") else None
            yield KEEP.at(manifest, annotation(RESOURCE_POLICY), message, fix=fix)
    elif RESOURCE_POLICY in as_map(manifest.metadata.get("labels")):
        message = (
            f"As a label this does nothing, so uninstall deletes {manifest.title}. Make it an annotation."
        )
        yield KEEP.at(manifest, ("metadata", "labels", RESOURCE_POLICY), message)


def _own_crds(lifecycle: Lifecycle, custom: list[Manifest]) -> Iterator[Violation]:
    for manifest in custom:
        crds = lifecycle.definitions(manifest)
        if crds and not any(crd.preinstalled for crd in crds):
            message = (
                "The install fails with 'no matches for kind': Helm resolves"
                f" {manifest.kind} before it creates"
                f" anything, and its CRD is a template of this release ({crds[0].locate(())}). Put"
                f" {manifest.title} in a later release, or the CRD in crds/."
            )
            yield CRD_IN_RELEASE.at(manifest, ("kind",), message)


def _own_webhooks(lifecycle: Lifecycle, custom: list[Manifest]) -> Iterator[Violation]:
    webhooks = [
        webhook
        for each in (lifecycle.installed if custom else ())
        if each.kind in _WEBHOOK_KINDS and not each.masked and each not in lifecycle.hooks
        for webhook in maps_in(each.data.get("webhooks"))
        if _is_served_here(lifecycle, each, webhook)
    ]
    for manifest in custom if webhooks else ():
        blocking = (webhook for webhook in webhooks if _intercepts(lifecycle, webhook, manifest))
        if first := next(blocking, None):
            message = (
                f"Helm 4 creates the webhook {first.get('name')} before {manifest.title}, and the first"
                " install fails because the webhook's pod is not serving yet."
                " Put the object in a later release."
            )
            yield WEBHOOK_IN_RELEASE.at(manifest, ("kind",), message)


def _is_served_here(lifecycle: Lifecycle, configuration: Manifest, webhook: dict[str, Any]) -> bool:
    service = as_map(dig(webhook, "clientConfig", "service"))
    name, namespace = str(service.get("name")), str(service.get("namespace", ""))
    found = lifecycle.find("Service", name, configuration, namespace)
    return bool(found) and webhook.get("failurePolicy", "Fail") == "Fail"


def _intercepts(lifecycle: Lifecycle, webhook: dict[str, Any], manifest: Manifest) -> bool:
    """Whether the webhook is sure to be called when the object is created."""
    if webhook.get("namespaceSelector") or webhook.get("matchConditions"):
        return False
    plurals = [dig(crd.data, "spec", "names", "plural") for crd in lifecycle.definitions(manifest)]
    wanted = {"apiGroups": [manifest.group], "resources": plurals, "operations": ["CREATE"]}
    return _selected(as_map(webhook.get("objectSelector")), as_map(manifest.metadata.get("labels"))) and any(
        all(any(each in as_list(rule.get(key)) for each in ("*", *values)) for key, values in wanted.items())
        for rule in maps_in(webhook.get("rules"))
    )


def _selected(selector: dict[str, Any], labels: dict[str, Any]) -> bool:
    def holds(term: dict[str, Any]) -> bool:
        key, operator = str(term.get("key")), term.get("operator")
        if operator in ("Exists", "DoesNotExist"):
            return key in labels if operator == "Exists" else key not in labels
        return (labels.get(key) in as_list(term.get("values"))) == (operator == "In")

    exact = all(labels.get(key) == value for key, value in as_map(selector.get("matchLabels")).items())
    return exact and all(map(holds, maps_in(selector.get("matchExpressions"))))


def _only_hooks(lifecycle: Lifecycle) -> Iterator[Violation]:
    for manifest in lifecycle.installed:
        hook = lifecycle.hooks.get(manifest)
        if hook and not DEPLOY_EVENTS.isdisjoint(hook.events) and lifecycle.is_lasting(manifest):
            message = (
                "This release has only hooks, so Argo CD finds nothing to sync, reports it as Synced, and"
                f" never applies {manifest.title}. Make it a plain object."
            )
            yield ONLY_HOOKS.at(manifest, ("kind",), message)
            return


def _size(release: Installation) -> Iterator[Violation]:
    if release.stored_bytes >= NEARLY_FULL * SECRET_BYTES:
        over = release.stored_bytes > _SURELY_OVER * SECRET_BYTES
        message = (
            f"{release.describe_size()}"
            f" {'The install fails' if over else 'Past that, installs and upgrades fail'}."
            " Move CRDs or large files to another release, or list unused files in .helmignore."
        )
        yield TOO_LARGE.at(release.location, (), message, severity="error" if over else "warning")
