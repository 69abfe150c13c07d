"""Kinds that a CustomResourceDefinition defines, and the check of their objects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import filterfalse
from typing import Any

from trainstack.documents import dig
from trainstack.kube import names
from trainstack.kube.builtin.kubernetes import TYPES
from trainstack.kube.native.decoding import decode
from trainstack.kube.native.field import Field
from trainstack.kube.native.metadata import (
    check_embedded_metadata,
    check_metadata,
    decode_metadata,
    final_name,
)
from trainstack.kube.openapi.node import Node, Types
from trainstack.kube.openapi.structural import Walk
from trainstack.kube.violations import SchemaRule, Verdict, Violation


@dataclass(frozen=True, eq=False)
class CustomKind:
    """One served version of a custom resource. `load` gives its schema, or why there is none."""

    load: Callable[[], Node | str]
    namespaced: bool
    has_status: bool = False

    @cached_property
    def node(self) -> Node | str:
        return self.load()

    def check(self, data: dict[str, Any], *, decoded: bool = False, rewritten: bool = False) -> Verdict:
        """See `Walk` for the two effects of webhooks."""
        if isinstance(self.node, str):
            return Verdict(data, unchecked=(self.node,), has_schema=False)
        walk = Walk(check_embedded_metadata, decoded=decoded, rewritten=rewritten)
        metadata = decode_metadata(data.get("metadata"), ("metadata",), walk.violations)
        check_metadata(
            Field(metadata, ("metadata",), walk.violations), names.dns_subdomain, namespaced=self.namespaced
        )
        name = final_name(metadata)
        created = {**data, "metadata": {**metadata, "name": name} if name else metadata}
        if self.has_status and "status" in created:
            walk.violations += _unknown_in_status(self.node, created)
            del created["status"]
        result = walk.root(self.node, created)
        if self.has_status:
            result.pop("status", None)
        violations = filterfalse(self._is_moot, walk.violations)
        result["metadata"] = metadata
        return Verdict(result, tuple(violations), tuple(dict.fromkeys(walk.unchecked)))

    def _is_moot(self, violation: Violation) -> bool:
        """Whether it concerns a default inside a status, which the server drops before it validates."""
        return (
            self.has_status
            and violation.path[:1] == ("status",)
            and violation.rule != SchemaRule.UNKNOWN_FIELD
        )


def _unknown_in_status(node: Node, data: dict[str, Any]) -> list[Violation]:
    """The server drops the status of a new object, but only after it has looked for unknown fields."""
    walk = Walk(check_embedded_metadata)
    walk.root(node, {"metadata": data["metadata"], "status": data["status"]})
    return [each for each in walk.violations if each.rule == SchemaRule.UNKNOWN_FIELD]


def kinds_of(crd: dict[str, Any]) -> Iterator[tuple[str, str, CustomKind]]:
    """The API version, the kind and the schema of each version that a CRD serves."""
    group, kind = dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind")
    versions = dig(crd, "spec", "versions")
    if not (isinstance(group, str) and isinstance(kind, str) and isinstance(versions, list)):
        return
    for version in versions:
        if dig(version, "served") is True and isinstance(version.get("name"), str):
            load = partial(_schema_of, dig(version, "schema", "openAPIV3Schema"))
            namespaced = dig(crd, "spec", "scope") != "Cluster"
            has_status = dig(version, "subresources", "status") is not None
            yield f"{group}/{version['name']}", kind, CustomKind(load, namespaced, has_status)


def _schema_of(schema: Any) -> Node | str:
    violations: list[Violation] = []
    decoded = decode(TYPES.named("apiextensions.v1.JSONSchemaProps"), schema, (), violations, strict=False)
    if violations:
        return f"the schema of its CRD is invalid: {violations[0].message}"
    return Types().node(decoded) if decoded else "its CRD has no schema"
