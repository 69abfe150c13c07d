"""Regenerate trainstack's Kubernetes types from a real kube-apiserver's OpenAPI.

    python tools/generate_kube_types.py KUBECONFIG

Start the server without CRDs, and with
`--runtime-config api/all=true --feature-gates AllAlpha=true,AllBeta=true`, so that alpha and
beta kinds are known by name. Only stable versions get schemas.
"""

import argparse
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Schema = dict[str, Any]
Fetch = Callable[[str], Any]

OUTPUT = Path(__file__).parent / "trainstack" / "kube" / "builtin" / "types"
KEPT = ("type", "enum", "required", "x-kubernetes-list-map-keys")
CHECKED_FORMATS = ("int32", "int64", "byte", "date-time")
TIME = {"type": "string", "format": "date-time"}
# Types with their own JSON decoder, which the OpenAPI describes only loosely.
INLINED: dict[str, Schema] = {
    "Quantity": {"format": "quantity"},
    "IntOrString": {"x-kubernetes-int-or-string": True},
    "Time": TIME,
    "MicroTime": TIME,
    "RawExtension": {},
    "FieldsV1": {},
    "JSON": {},
    "JSONSchemaPropsOrArray": {"$ref": "apiextensions.v1.JSONSchemaProps", "lenient": True},
    "JSONSchemaPropsOrBool": {"$ref": "apiextensions.v1.JSONSchemaProps", "lenient": True},
    "JSONSchemaPropsOrStringArray": {},
}


def short_name(reference: str) -> str:
    """`#/components/schemas/io.k8s.api.core.v1.Pod` gives `core.v1.Pod`."""
    return ".".join(reference.split(".")[-3:])


def compact(schema: Schema, used: set[str], *, required: bool = False) -> Schema:
    """Keep what validation needs, and add the types referred to to `used`."""
    if reference := schema.get("allOf", [schema])[0].get("$ref"):
        name = short_name(reference)
        result = INLINED.get(name.rpartition(".")[2], {"$ref": name})
        if "$ref" in result:
            used.add(result["$ref"])
        return result
    result = {key: schema[key] for key in KEPT if key in schema}
    if schema.get("format") in CHECKED_FORMATS:
        result["format"] = schema["format"]
    if schema.get("x-kubernetes-list-type") in ("map", "set"):
        result["x-kubernetes-list-type"] = schema["x-kubernetes-list-type"]
    # The OpenAPI gives Go's zero value as the default of every field that is always written.
    if "default" in schema and not required:
        result["default"] = schema["default"]
    for key in ("items", "additionalProperties"):
        if key in schema:
            result[key] = compact(schema[key], used, required=True)
    if "properties" in schema:
        result["properties"] = {
            name: compact(child, used, required=name in schema.get("required", ()))
            for name, child in schema["properties"].items()
        }
    return result


def creatable_kinds(fetch: Fetch, path: str) -> Iterator[tuple[str, bool, bool]]:
    """Each kind of one API version, whether it is namespaced, and whether it has a status."""
    resources = {resource["name"]: resource for resource in fetch(f"/{path}")["resources"]}
    for name, resource in resources.items():
        if "/" not in name and "create" in resource["verbs"]:
            yield resource["kind"], resource["namespaced"], f"{name}/status" in resources


def read_server(fetch: Fetch) -> tuple[dict[str, Schema], dict[str, Schema]]:
    """The kinds by API version, and the raw schemas by short name."""
    kinds: dict[str, Schema] = defaultdict(dict)
    schemas: dict[str, Schema] = {}
    for path in fetch("/openapi/v3")["paths"]:
        if not re.fullmatch(r"api/v1|apis/[^/]+/[^/]+", path):
            continue
        api_version = path.partition("/")[2]
        found = fetch(f"/openapi/v3/{path}")["components"]["schemas"]
        schemas |= {short_name(name): schema for name, schema in found.items()}
        group, _, version = api_version.rpartition("/")
        for kind, namespaced, status in creatable_kinds(fetch, path):
            entry: Schema = {"namespaced": namespaced}
            if re.fullmatch(r"v\d+", version):
                identity = {"group": group, "version": version, "kind": kind}
                entry["status"] = status
                entry["type"] = next(
                    short_name(name)
                    for name, schema in found.items()
                    if identity in schema.get("x-kubernetes-group-version-kind", ())
                )
            kinds[api_version][kind] = entry
    return kinds, schemas


def reachable_types(kinds: dict[str, Schema], schemas: dict[str, Schema]) -> dict[str, Schema]:
    used = {kind["type"] for group in kinds.values() for kind in group.values() if "type" in kind}
    types: dict[str, Schema] = {}
    while pending := used - types.keys():
        for name in pending:
            types[name] = compact(schemas[name], used)
    return types


def write(name: str, entries: dict[str, Any]) -> None:
    """One entry a line, so that a new Kubernetes version gives a readable diff."""
    lines = [
        f"{json.dumps(key)}:{json.dumps(entries[key], sort_keys=True, separators=(',', ':'))}"
        for key in sorted(entries)
    ]
    (OUTPUT / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kubeconfig", help="the kubeconfig of the server to read")
    kubeconfig = parser.parse_args().kubeconfig

    def fetch(path: str) -> Any:
        command = ["kubectl", "--kubeconfig", kubeconfig, "get", "--raw", path]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    kinds, schemas = read_server(fetch)
    groups: dict[str, dict[str, Schema]] = defaultdict(dict)
    for name, schema in reachable_types(kinds, schemas).items():
        groups[name.partition(".")[0]][name] = schema
    version = fetch("/version")
    OUTPUT.mkdir(parents=True, exist_ok=True)
    for stale in OUTPUT.glob("*.json"):
        stale.unlink()
    write("kinds", kinds)
    write("version", {"kubernetes": f"{version['major']}.{version['minor']}"})
    for group, types in groups.items():
        write(group, types)


if __name__ == "__main__":
    main()
