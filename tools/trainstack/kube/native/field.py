"""A cursor on a decoded object, with the small checks that Kubernetes' validation is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from math import inf
from typing import Any

from trainstack.documents import FieldPath
from trainstack.kube.names import NameRule
from trainstack.kube.openapi.constraints import not_one_of
from trainstack.kube.violations import SchemaRule, Violation, field_name, invalid_value, missing_field, shown


class Field:
    """A value, which is None if absent, and its path. Checks pass over an absent value."""

    __slots__ = ("_violations", "path", "value")

    def __init__(self, value: Any, path: FieldPath, violations: list[Violation]) -> None:
        self.value = value
        self.path = path
        self._violations = violations

    def __getitem__(self, key: str) -> Field:
        child = self.value.get(key) if self.value else None
        return Field(child, (*self.path, key), self._violations)

    def __iter__(self) -> Iterator[Field]:
        """The items of a list, or the values of a map."""
        pairs = self.value.items() if isinstance(self.value, dict) else enumerate(self.value or ())
        return (Field(child, (*self.path, key), self._violations) for key, child in pairs)

    def __bool__(self) -> bool:
        """Whether the value differs from Go's zero value."""
        return bool(self.value)

    @property
    def present(self) -> bool:
        return self.value is not None

    @property
    def key(self) -> str:
        return str(self.path[-1])

    @property
    def label(self) -> str:
        return field_name(self.path)

    def each(self, *keys: str) -> list[Field]:
        """Those of the named fields that are present."""
        return [self[key] for key in keys if self.value and key in self.value]

    def fail(self, kind: SchemaRule, message: str) -> None:
        self._violations.append(Violation(kind, self.path, message))

    def invalid(self, complaint: str) -> None:
        """`complaint` starts with "must"."""
        self._violations.append(invalid_value(self.path, complaint))

    def conflict(self, complaint: str) -> None:
        """The value doesn't agree with another field. `complaint` follows the field's name."""
        self.fail(SchemaRule.INCONSISTENT_FIELDS, f"{self.label} {complaint}")

    def missing(self, message: str) -> None:
        self.fail(SchemaRule.MISSING_FIELD, message)

    def require(self) -> Field:
        if self.value in (None, "", []):
            self._violations.append(missing_field(self.path))
        return self

    def forbid(self, circumstance: str) -> None:
        if self.value not in (None, "", []):
            self.conflict(f"can't be set {circumstance}. Remove it.")

    def between(self, least: int, most: float = inf) -> None:
        if isinstance(self.value, int | float) and not least <= self.value <= most:
            bounds = f"at least {least}" if most == inf else f"from {least} to {most}"
            self.invalid(f"must be {bounds}, not {shown(self.value)}.")

    def at_most(self, count: int) -> None:
        if len(self.value or ()) > count:
            self.invalid(f"must have at most {count} items, not {len(self.value)}.")

    def one_of(self, *options: str) -> None:
        if self.value and (complaint := not_one_of(self.value, options)):
            self.invalid(complaint)

    def named(self, rule: NameRule, kind: SchemaRule = SchemaRule.INVALID_NAME) -> None:
        """Hold a string to a rule of `names`, unless it is empty."""
        if self.value and isinstance(self.value, str) and (complaint := rule(self.value)):
            self.fail(kind, f"{self.label} is {shown(self.value)}, but {complaint}.")

    def key_named(self, rule: NameRule, kind: SchemaRule = SchemaRule.INVALID_NAME) -> None:
        """Hold the key of a map's entry to a rule of `names`."""
        if complaint := rule(self.key):
            self.fail(kind, f"The key {shown(self.key)} {complaint}.")

    def exactly_one(self, *keys: str) -> None:
        """An object that is present must have one of the fields, and no other of them."""
        found = [field for field in self.each(*keys) if field.value not in ("", [])]
        if self.present and not found:
            self.missing(f"{self.label} needs one of {', '.join(keys)}.")
        for extra in found[1:]:
            extra.conflict(f"can't be set beside {found[0].label}. Keep one.")


def unique(fields: Iterable[Field], what: str, identity: Callable[[Field], object] | None = None) -> None:
    """Report each field whose value, or `identity`, an earlier one has. Empty values don't count."""
    seen = set()
    for field in fields:
        value = identity(field) if identity else field.value
        if value and value in seen:
            message = f"The {what} {shown(value)} is used twice. Change or remove one."
            field.fail(SchemaRule.DUPLICATE_ITEM, message)
        seen.add(value)
