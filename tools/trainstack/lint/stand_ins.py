"""Checking objects that have placeholders, so that these hide no fault in the other fields.

The checks get a copy, with a value of the right type in each such field. What they say at that field is
dropped. So is what they stop saying when the copy has other numbers, such as "8 processes on 1 GPU".
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from string import ascii_lowercase
from typing import Any

from trainstack.documents import ABSENT, FieldPath, dig
from trainstack.kube.builtin.kubernetes import TYPES
from trainstack.kube.manifest import Manifest, as_map
from trainstack.kube.openapi.node import Node
from trainstack.kube.violations import SchemaRule, Violation, field_name
from trainstack.lint.model import Unchecked, needs_whole_object
from trainstack.lint.placeholders import (
    PLACEHOLDER,
    OpenField,
    find_blanks,
    find_fields,
    holder_of,
    names_of,
    variables_in,
)
from trainstack.lint.rules.checks import Checker, Result
from trainstack.lint.run import Run
from trainstack.trainer import unexpanded
from trainstack.trainer.kubelet import UNKNOWN
from trainstack.workloads.model import Stands
from trainstack.workloads.programs import likely_variables

_BETWEEN_FIELDS = (SchemaRule.INCONSISTENT_FIELDS, SchemaRule.VALIDATION_RULE, SchemaRule.INVALID_VALUE)
_COMPARE_OBJECTS = (
    *("job/inactive-queue", "job/queue-namespace", "job/no-flavor"),
    *("job/unknown-topology-level", "job/uncovered-resource", "job/exceeds-quota"),
)
"""Their messages quote what they compare, and a placeholder in any of the objects may stand for a match."""
_EQUAL_FIELDS = (
    (("requests",), ("limits",)),
    (("limits",), ("requests",)),
    (("selector", "matchLabels"), ("template", "metadata", "labels")),
    (("template", "metadata", "labels"), ("selector", "matchLabels")),
)
"""A key of the first map must agree with the same key of the second."""
_COUNT = re.compile(r"(?:^|[a-z])(?:[Rr]eplicas|Limit|Seconds|Restarts|PerWorker|Hosts)$|^size$")
"""The keys that hold a number in the job kinds for which we have no schema."""


def with_stand_ins(results_of: Checker, manifests: Iterable[Manifest]) -> Checker:
    """The same checks, for runs in which these objects may have placeholders."""
    return partial(_results, results_of, manifests=tuple(manifests))


def _results(
    results_of: Checker, run: Run, stands: Stands, manifests: Iterable[Manifest]
) -> Iterator[Result]:
    fields = {each: found for each in manifests if (found := _open_fields(each, run))}
    if not fields:
        yield from results_of(run, stands)
        return
    words = _Words()
    first, second = (_Attempt(run, fields, words, number) for number in (1, 2))
    results = first.results(results_of, stands)
    again = set(second.results(results_of, stands) if first.has_numbers else results)
    yield from (each for each in results if each in again or isinstance(each, Unchecked))
    for manifest in filter(fields.get, run.objects):
        names = {field: names_of(field.text) for field in fields[manifest]}
        if run.target.complete:
            remedy = "Lint what envsubst prints, or leave out --complete."
            for field in names:
                message = f"{names[field]} is not filled in. {remedy}"
                yield Violation("yaml/placeholder", field.path, message, subject=manifest)
        else:
            listed = dict.fromkeys(f"{field_name(field.path)} ({names[field]})" for field in names)
            yield Unchecked(manifest, f"fields with placeholders: {', '.join(listed)}")


def _open_fields(manifest: Manifest, run: Run) -> list[OpenField]:
    """A blank may be real text, so with `--complete` it is left to the schema."""
    fields = _left_to_a_template(manifest, list(find_fields(manifest.data)), run)
    blanks = find_blanks(manifest.data, lambda path: _wants_number(_schema(run, manifest, path), path))
    return fields if run.target.complete else [*fields, *blanks]


def _left_to_a_template(manifest: Manifest, fields: list[OpenField], run: Run) -> list[OpenField]:
    """Less those that name only their pod's variables. A name that is a placeholder once is one always."""
    filled_in: set[str] = set()
    for field in fields:
        names, path = variables_in(field.text), holder_of(field)
        container = as_map(dig(manifest.data, *path)) if path else {}
        known = likely_variables(manifest, container, run.scope) if path else None
        own_name = dig(manifest.data, *field.path[:-1], "name")  # As in `{name: TOKEN, value: ${TOKEN}}`.
        pods_own = set() if known is None else (known | unexpanded.PER_POD) - {str(own_name)}
        filled_in |= names - pods_own
    return [field for field in fields if variables_in(field.text) & filled_in]


class _Words:
    """A word for each placeholder. Four small letters are a valid name, a valid label and base64."""

    def __init__(self) -> None:
        self._words: dict[str, str] = {}

    def put_in(self, text: str, mark: str = "") -> str:
        return PLACEHOLDER.sub(lambda match: mark + self._word(names_of(match[0])), text)

    def take_out(self, message: str) -> str:
        for placeholder, word in self._words.items():
            message = message.replace(word, placeholder)
        return message.replace(UNKNOWN, "")

    def _word(self, placeholder: str) -> str:
        name = placeholder.strip("${}")
        high, low = divmod(len(self._words), len(ascii_lowercase))
        word = f"zq{ascii_lowercase[high % len(ascii_lowercase)]}{ascii_lowercase[low]}"
        return self._words.setdefault(f"${{{name}}}", word)


class _Attempt:
    """The run, with `number` in each field that wants one."""

    def __init__(
        self, run: Run, fields: Mapping[Manifest, list[OpenField]], words: _Words, number: int
    ) -> None:
        self.has_numbers = False
        self._run = run
        self._fields = fields
        self._words = words
        self._number = number
        self._originals: dict[object, Manifest] = {}
        self._open: set[Manifest] = set()
        """Objects in which a placeholder stands for a whole map or list."""

    def results(self, results_of: Checker, stands: Stands) -> list[Result]:
        def still_stands(violation: Violation) -> bool:
            return self._holds(own := self._restored(violation)) and stands(own)

        objects = tuple(map(self._copy, self._run.objects))
        filled = replace(self._run, objects=objects, neighbours=tuple(map(self._copy, self._run.neighbours)))
        results: list[Result] = []
        for result in results_of(filled, still_stands):
            if isinstance(result, Unchecked):
                subject = self._originals.get(result.subject, result.subject)
                results.append(Unchecked(subject, self._words.take_out(result.reason)))
            elif self._holds(violation := self._restored(result)):
                results.append(violation)
        return results

    def _copy(self, manifest: Manifest) -> Manifest:
        if manifest not in self._fields:
            return manifest
        fields = (each for each in self._fields[manifest] if not each.is_key)
        values = {each.path: self._value(manifest, each) for each in fields}
        copy = replace(manifest, data=self._filled(manifest.data, (), values))
        self._originals[copy] = manifest
        return copy

    def _filled(self, value: Any, path: FieldPath, values: Mapping[FieldPath, Any]) -> Any:
        if isinstance(value, dict):
            return {self._key(key, path): self._filled(value[key], (*path, key), values) for key in value}
        if isinstance(value, list):
            return [self._filled(each, (*path, at), values) for at, each in enumerate(value)]
        return values.get(path, value)

    def _key(self, key: str, path: FieldPath) -> str:
        is_resource = path[-1:] in (("limits",), ("requests",)) and PLACEHOLDER.fullmatch(key)
        return self._words.put_in(key) + ("/device" if is_resource else "")

    def _value(self, manifest: Manifest, field: OpenField) -> Any:
        path, text = field.path, field.text
        other_path, other = _counterpart(manifest.data, path)
        if other is not ABSENT and not PLACEHOLDER.search(str(other)):
            return other
        if other is not ABSENT and other_path < path:
            text = other
        node = _schema(self._run, manifest, path)
        if _wants_number(node, path):
            self.has_numbers = True
            return self._as_number(node, path)
        if node and node.type in ("object", "array"):
            self._open.add(manifest)
            return {} if node.type == "object" else []
        if node and node.type == "boolean":
            self.has_numbers = True
            return self._number == 1
        if path[-2:-1] == ("accessModes",):
            return "ReadWriteMany"  # It holds back no job that mounts the claim.
        if node and node.schema.get("enum"):
            return node.schema["enum"][-1]
        word = self._words.put_in(text, UNKNOWN if holder_of(field) else "")
        return f"s3://{word}/{word}" if path[-1] == "storageUri" and "://" not in word else word

    def _as_number(self, node: Node | None, path: FieldPath) -> int | str:
        is_quantity = node is not None and _is_quantity(node)
        if is_quantity and re.search("memory|storage|size|hugepages", str(path[-1])):
            return f"{self._number}Gi"
        if is_quantity and "/" in str(path[-1]):
            return self._number % 2  # One device, then none: `nvidia.com/gpu: ${GPUS}` may be 0.
        return self._number

    def _restored(self, violation: Violation) -> Violation:
        restore = self._words.take_out
        return replace(
            violation,
            subject=self._originals.get(violation.subject, violation.subject),
            path=tuple(restore(step) if isinstance(step, str) else step for step in violation.path),
            message=restore(violation.message),
        )

    def _holds(self, violation: Violation) -> bool:
        """Whether the violation is there whatever the placeholders stand for."""
        subject = violation.subject
        if not isinstance(subject, Manifest):
            return True
        if violation.rule == unexpanded.RULE:
            filled_in = {name for each in self._fields.get(subject, ()) for name in variables_in(each.text)}
            if filled_in and violation.severity == "warning":
                filled_in |= unexpanded.PER_JOB
            if not filled_in.isdisjoint(variables_in(violation.message)):
                return False
        if violation.rule in _COMPARE_OBJECTS and PLACEHOLDER.search(violation.message):
            return False
        if subject in self._open and needs_whole_object(violation):
            return False
        return not any(_may_cause(field, violation) for field in self._fields.get(subject, ()))


def _schema(run: Run, manifest: Manifest, path: FieldPath) -> Node | None:
    """The field's schema. In a kind that has none, a pod is still known by its containers."""
    root = run.scope.schema_of(manifest)
    if root and (node := root.at(path)):
        return node
    for depth in range(len(path)):
        if "containers" in as_map(dig(manifest.data, *path[:depth])):
            return TYPES.named("core.v1.PodSpec").at(path[depth:])
    return None


def _wants_number(node: Node | None, path: FieldPath) -> bool:
    if node is None:
        return bool(_COUNT.search(str(path[-1])))
    return _is_quantity(node) or node.int_or_string or node.type in ("integer", "number")


def _is_quantity(node: Node) -> bool:
    return node.is_quantity or node.format == "quantity"


def _counterpart(data: Any, path: FieldPath) -> tuple[FieldPath, Any]:
    for own, other in _EQUAL_FIELDS:
        if path[-len(own) - 1 : -1] == own:
            found = (*path[: -len(own) - 1], *other, path[-1])
            return found, dig(data, *found, default=ABSENT)
    return (), ABSENT


def _may_cause(field: OpenField, violation: Violation) -> bool:
    own, path = field.path, violation.path
    if field.is_key:
        return path[: len(own) - 1] == own[:-1] and bool(PLACEHOLDER.search(str(path[len(own) - 1 :])))
    if violation.rule == SchemaRule.UNKNOWN_FIELD:
        return False
    if violation.rule == SchemaRule.UNKNOWN_KIND:
        return own in (("apiVersion",), ("kind",))
    if own in (path[: len(own)], violation.anchor):
        return True
    if own[:-1] == path:  # As `runtimeRef: {name: ${RUNTIME}}` makes a runtime seem missing.
        return violation.rule in _BETWEEN_FIELDS or any(str(key).endswith("Ref") for key in path[-1:])
    names_volume = own[-3:-2] == ("volumes",) and own[-1] == "name"
    return names_volume and "volumeMounts" in path and path[-1] == "name"
