"""`hook/`: annotations that Helm does not read as their author meant."""

import re
from collections.abc import Iterable, Iterator

from trainstack.documents import FieldPath, did_you_mean, dig, format_path, nearest
from trainstack.helm import hooks
from trainstack.helm.hooks import DELETE_POLICY, HOOK, RESOURCE_POLICY, WEIGHT, Hook, annotation
from trainstack.helm.lifecycle import Lifecycle
from trainstack.helm.templates import is_masked
from trainstack.kube.kinds import is_custom
from trainstack.kube.manifest import Manifest, as_map
from trainstack.kube.violations import Fix, Violation
from trainstack.lint.rules.checks import check, lifecycles
from trainstack.lint.run import Run

SKIP_VALIDATION = "aicr/skip-hook-validation"

_HELM_KEYS = (*hooks.HOOK_KEYS, RESOURCE_POLICY)
_OTHER_HELM_KEYS = ("helm.sh/chart", "helm.sh/hook-delete-timeout")
_WRONG_PLACES: tuple[FieldPath, ...] = (
    ("metadata", "labels"),
    ("metadata", "annotation"),
    ("metadata",),
    ("annotations",),
)
_IN_TEMPLATES: tuple[FieldPath, ...] = (
    ("spec", "template", "metadata", "annotations"),
    ("spec", "template", "metadata", "labels"),
    ("spec", "jobTemplate", "metadata", "annotations"),
    ("spec", "jobTemplate", "spec", "template", "metadata", "annotations"),
)
_CRD_INSTALL = "It went with Helm 2: move the CRD to the chart's crds/ folder and remove the annotation."


@check(lifecycles)
def spellings(lifecycle: Lifecycle) -> Iterator[Violation]:
    for manifest in lifecycle.manifests:
        yield from _misplaced(manifest)
        if manifest.annotations:
            yield from _misspelt_keys(manifest)
    for manifest, hook in lifecycle.hooks.items():
        yield from _types(manifest)
        yield from _events(manifest, hook)
        yield from _policies(manifest, hook)
        yield from _weight(manifest)
        yield from _case(manifest)


def _where_required(run: Run) -> Iterable[Lifecycle]:
    """This rule is opt-in, and would find fault with nearly every job."""
    return lifecycles(run) if run.is_on("hook/required") else ()


@check(_where_required)
def required(lifecycle: Lifecycle) -> Iterator[Violation]:
    for manifest in lifecycle.manifests:
        excused = hooks.entries(manifest.annotations.get(SKIP_VALIDATION)) == ["true"]
        if is_custom(manifest) and manifest not in lifecycle.hooks and not excused:
            message = (
                f"{manifest.title} is a custom resource without a hook."
                f" Add '{HOOK}: post-install,post-upgrade',"
                f" or '{SKIP_VALIDATION}: \"true\"' if its CRD comes from an earlier release."
            )
            yield Violation("hook/required", ("metadata", "annotations"), message, subject=manifest)


def _misplaced(manifest: Manifest) -> Iterator[Violation]:
    annotations = manifest.annotations
    wanted = (WEIGHT, DELETE_POLICY) if HOOK in annotations else (HOOK,)
    has_template = not as_map(manifest.data.get("spec")).keys().isdisjoint(("template", "jobTemplate"))
    for place in (*_WRONG_PLACES, *_IN_TEMPLATES) if has_template else _WRONG_PLACES:
        fields = dig(manifest.data, *place)
        for key in wanted if isinstance(fields, dict) else ():
            if key in fields and key not in annotations:
                message = (
                    f"Helm does not read '{key}' under {format_path(place)}, so {_without(manifest, key)}."
                    " Move it to the object's own metadata.annotations."
                )
                yield Violation("hook/misplaced", (*place, key), message, subject=manifest)


def _misspelt_keys(manifest: Manifest) -> Iterator[Violation]:
    annotations = manifest.annotations
    for key in annotations:
        meant = _meant_key(key)
        if meant and meant not in annotations and (meant in (HOOK, RESOURCE_POLICY) or HOOK in annotations):
            message = f"Helm does not know '{key}', so {_without(manifest, meant)}. Did you mean '{meant}'?"
            yield Violation("hook/misspelt-key", annotation(key), message, subject=manifest)


def _meant_key(key: str) -> str | None:
    """The annotation of Helm's that `key` is a misspelling of."""
    if key in _HELM_KEYS or key in _OTHER_HELM_KEYS or is_masked(key):
        return None
    parts = re.fullmatch(
        r"(?:helm|hlem|hem|hel|heml|helms)(?:[./_-]?(?:sh|io|hs|s|h|com|ssh))?[/._:-](.+)", key.lower()
    )
    if not parts:
        return None
    name = re.sub(r"[_. ]", "-", re.sub(r"^hooks", "hook", parts[1]))
    meant = nearest(name, (each.partition("/")[2] for each in _HELM_KEYS))
    return f"helm.sh/{meant}" if meant else None


def _without(manifest: Manifest, key: str) -> str:
    if key == HOOK:
        upgrade = ", and an upgrade that changes its pod template fails" if manifest.kind == "Job" else ""
        return f"{manifest.title} is installed as an ordinary object{upgrade}"
    effects = {
        WEIGHT: "runs with weight 0",
        DELETE_POLICY: f"gets the default policy, {hooks.BEFORE_CREATION}",
        RESOURCE_POLICY: "is deleted on uninstall",
    }
    return f"{manifest.title} {effects.get(key, 'is not affected by it')}"


def _types(manifest: Manifest) -> Iterator[Violation]:
    for key in hooks.HOOK_KEYS:
        value = manifest.annotations.get(key)
        if value is not None and not isinstance(value, str):
            text = hooks.as_written(value)
            advice = "Write it as one string." if isinstance(value, dict) else f'Write "{text}".'
            found = {list: "a list", dict: "a map", bool: "a boolean"}.get(type(value), "a number")
            message = f"The install fails: '{key}' must be a string, and this is {found}. {advice}"
            fix = None if hooks.parse_weight(text) is None else Fix()
            if isinstance(value, list):
                fix = Fix(text)
            yield Violation("hook/not-a-string", annotation(key), message, fix=fix, subject=manifest)


def _events(manifest: Manifest, hook: Hook) -> Iterator[Violation]:
    dropped = f"so Helm drops {manifest.title} and still exits 0"
    for event in dict.fromkeys(hook.unknown_events):
        fix = None
        if event:
            advice = did_you_mean(event, hooks.EVENTS, listing="Events")
            if event == "crd-install":
                advice = _CRD_INSTALL
            message = f"'{event}' is not a hook event, {dropped}. {advice}"
        elif kept := [entry for entry in hooks.entries(manifest.annotations[HOOK]) if entry]:
            message = f"The list of events has an empty entry, {dropped}. Remove the stray comma."
            fix = Fix(",".join(kept))
        else:
            message = f"The list of events is empty, {dropped}. Name an event, or remove the annotation."
        yield Violation("hook/unknown-event", annotation(HOOK), message, fix=fix, subject=manifest)


def _policies(manifest: Manifest, hook: Hook) -> Iterator[Violation]:
    has_default = hooks.BEFORE_CREATION in hook.policies
    lost = "" if has_default else f", and the default, {hooks.BEFORE_CREATION}, no longer applies"
    for policy in dict.fromkeys(hook.unknown_policies):
        # A stray comma beside real policies changes nothing.
        if policy or (hook.certain and not hook.policies and not any(hook.unknown_policies)):
            advice = did_you_mean(policy, hooks.POLICIES, listing="Policies")
            message = f"'{policy}' is not a delete policy. Helm ignores it{lost}. {advice}"
            yield Violation("hook/unknown-policy", annotation(DELETE_POLICY), message, subject=manifest)


def _weight(manifest: Manifest) -> Iterator[Violation]:
    weight = manifest.annotations.get(WEIGHT)
    if isinstance(weight, str) and weight and not is_masked(weight) and hooks.parse_weight(weight) is None:
        message = (
            f"The weight '{weight}' is not an integer, so Helm silently runs {manifest.title} with weight 0."
            ' Write a whole number in quotes, such as "-5".'
        )
        fix = None if hooks.parse_weight(weight.strip()) is None else Fix(weight.strip())
        yield Violation("hook/weight-not-integer", annotation(WEIGHT), message, fix=fix, subject=manifest)


def _case(manifest: Manifest) -> Iterator[Violation]:
    annotations = manifest.annotations
    for key in (HOOK, DELETE_POLICY):
        value = annotations.get(key)
        if isinstance(value, str) and value != value.lower() and not is_masked(value):
            lower = ",".join(hooks.entries(value))
            message = f"Helm ignores case in '{key}', but Argo CD does not. Write '{lower}'."
            yield Violation("hook/upper-case", annotation(key), message, fix=Fix(lower), subject=manifest)
