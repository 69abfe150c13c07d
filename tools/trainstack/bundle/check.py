"""Runs the lint rules that need no helm on a planned bundle, and points each finding at what caused it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from trainstack.bundle.model import Bundle, Objects, OwnObject, memo
from trainstack.bundle.origins import Origin, origin_at, users_origin_near
from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import Role
from trainstack.documents import FieldPath, Location, dig, is_built_in
from trainstack.helm.constants import NEARLY_FULL, SECRET_BYTES
from trainstack.helm.size import stored_bytes
from trainstack.kube.manifest import Object
from trainstack.kube.violations import SchemaRule
from trainstack.lint.engine import evaluate
from trainstack.lint.inputs.files import items_in, unrendered_items
from trainstack.lint.model import Finding, Installation, Target
from trainstack.lint.reading import Batch, Item, Reading
from trainstack.lint.settings import LintSettings
from trainstack.recipe.model import Recipe
from trainstack.trainer.constants import REF_PATH, RUNTIME_KINDS

# The fields that lint has asked for the place of, each with its number: the object's position, and the path.
_Fields = dict[tuple[int, FieldPath], int]

# What rules compare a pod's amounts with, by the last step of a finding's path. Any other is its GPUs.
_MACHINE_KEYS = {"cpu": "cpus", "memory": "memory"}
_EXCEEDS_MACHINE = "job/exceeds-machine"


def check_objects(bundle: Bundle, recipe: Recipe) -> list[Finding]:
    """Findings on the bundle's own objects. Those that one value causes become one for each rule."""
    findings, fields = _lint_once(bundle)
    traced: dict[tuple[str, str, Origin], Finding] = {}
    others = []
    for finding in findings:
        if finding.file not in bundle.objects:
            others.append(_in_manifest(bundle, finding))
            continue
        at, path = fields[finding.column - 1]
        subject = bundle.objects[finding.file][at]
        origin = _origin(finding, subject, path, _runtime_of(subject, bundle), recipe)
        if origin and (given := origin.in_users_input(recipe)):
            message = f"{finding.message} It comes from {origin}."
            moved = replace(_moved(finding, given), message=message)
            traced.setdefault((finding.rule, finding.severity, origin), moved)
        else:
            others.append(_moved(finding, subject.locate(path)))
    # What is left of a rule in our own templates follows from the same value, as an example's fault does.
    explained = {(rule, severity) for rule, severity, _ in traced}
    others = [x for x in others if (x.rule, x.severity) not in explained or not is_built_in(x.file)]
    return list(dict.fromkeys([*traced.values(), *others]))


def _origin(
    finding: Finding, subject: OwnObject, path: FieldPath, runtime: Object, recipe: Recipe
) -> Origin | None:
    """Our templates pass with our values, so a fault in one is the user's even if the field is ours."""
    fields = subject.traced()
    exact = origin_at(fields, path, of_key=finding.rule == SchemaRule.UNKNOWN_FIELD)
    if exact and exact.in_users_input(recipe):
        return exact
    runtimes = recipe.component_for(Role.RUNTIMES)
    # A team's runtime is mostly ours too, as our macros build its pods.
    is_ours = subject.data.get("kind") in RUNTIME_KINDS or is_built_in(subject.locate(path).file)
    near = users_origin_near(fields, path, runtime, finding.message, recipe) if is_ours else None
    if near or not runtimes or finding.rule != _EXCEEDS_MACHINE:
        return near
    return Origin(runtimes.name, ("machine", _MACHINE_KEYS.get(str(path[-1]), "gpus")))


def _runtime_of(subject: OwnObject, bundle: Bundle) -> Object:
    """The traced fields of the runtime that an object is, or that it names."""
    if subject.data.get("kind") in RUNTIME_KINDS:
        return subject.traced()
    name = dig(subject.data, *REF_PATH, "name")
    runtimes = (x for held in bundle.objects.values() for x in held if x.data.get("kind") in RUNTIME_KINDS)
    return next((each.traced() for each in runtimes if dig(each.data, "metadata", "name") == name), {})


def _moved(finding: Finding, where: Location) -> Finding:
    return replace(finding, file=where.file, line=where.line or 0, column=where.column or 0, source="")


def _in_manifest(bundle: Bundle, finding: Finding) -> Finding:
    """A finding in a manifest that goes to Helm, at its line in the catalog. AICR's were edited."""
    if not (source := bundle.sources.get(finding.file)):
        return finding
    import difflib

    written = bundle.files[finding.file].decode().splitlines()
    changes = difflib.SequenceMatcher(None, written, source.text.splitlines(), autojunk=False).get_opcodes()
    shift = next((to - start for _, start, end, to, _ in changes if start < finding.line <= end), 0)
    return replace(finding, file=str(source.path), line=finding.line + shift)


def _lint_once(bundle: Bundle) -> tuple[tuple[Finding, ...], list[tuple[int, FieldPath]]]:
    """A fleet's bundles mostly differ in charts' values and in options, which lint doesn't read."""
    texts = [(name, bundle.content(name)) for name in (*bundle.files, *bundle.objects)]
    values = [bundle.content(f"{each.path}/values.yaml") for each in bundle.index.releases if each.path]
    # Without helm, the values of our own charts count only towards the size of a release.
    may_be_full = sum(map(len, values)) + sum(len(text) for _, text in texts) > SECRET_BYTES // 4
    known = memo(repr(replace(bundle.index, options={})), *texts, *(values if may_be_full else ()))
    if not known:
        fields: _Fields = {}
        parts = [_release(bundle, each, fields, may_be_full) for each in bundle.index.releases]
        for file, held in bundle.examples.items():
            whole = Installation(file, Location(file), by_helm=False)
            parts.append(Reading.of(whole, list(_items(file, held, fields))))
        batch = Batch(Reading.join(parts), Target.of_bundle(bundle.index), bundle=True, lists_gaps=False)
        report = evaluate([batch], LintSettings())[0]
        known.update(findings=report.findings, fields=list(fields))
    return known["findings"], known["fields"]


def _release(bundle: Bundle, release: Release, fields: _Fields, may_be_full: bool) -> Reading:
    """Templates with Go actions get the hook and release rules, from their masked source."""
    whole = Installation(release.name, Location(release.path or release.name), needs=release.needs)
    if not release.path:
        return Reading((replace(whole, absent_chart=release.chart_name),))
    chart, objects = bundle.chart(release, with_objects=True), bundle.below(release.path, bundle.objects)
    texts = {name: chart.text(name) for name in chart.object_templates()}
    items: list[Item] = []
    for name, text in texts.items():
        if name in objects:
            items += _items(chart.file(name), objects[name], fields, default_namespace=release.namespace)
        else:
            items += unrendered_items(text, chart.file(name), default_namespace=release.namespace)
    size = stored_bytes(chart, {}, texts.values(), least=NEARLY_FULL * SECRET_BYTES) if may_be_full else 0
    quotable = {chart.file(name): text for name, text in texts.items() if name not in objects}
    whole = replace(whole, chart=chart, stored_bytes=size)
    return Reading.of(whole, items, texts=quotable, chart_values=(chart.defaults,))


def _items(file: str, held: Objects, fields: _Fields, **traits: Any) -> Iterator[Item]:
    """An object has no text yet, so the column that a finding gets is the number of its field."""

    def locate(at: int, path: FieldPath) -> Location:
        return Location(file, 1, fields.setdefault((at, path), len(fields) + 1))

    for at, each in enumerate(held):
        yield from items_in(each.data, partial(locate, at), file, **traits)
