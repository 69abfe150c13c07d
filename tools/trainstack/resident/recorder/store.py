"""Writes the recorder's own kinds."""

import json

from ..client import ApiError, Client, Object
from ..names import API, PLURALS, SIZE


def path_of(kind: str, namespace: str = "", name: str = "") -> str:
    return "/".join(
        filter(None, (f"/apis/{API}", namespace and f"namespaces/{namespace}", PLURALS[kind], name))
    )


def job_label(job: str) -> str:
    return job[:63].rstrip("-.")


def save(api: Client, kind: str, metadata: Object, spec: Object, version: str) -> str:
    """Makes or replaces the object, and returns its new version. A stale `version` raises ApiError 409."""
    labels = {**metadata.get("labels", {}), SIZE: str(len(json.dumps(spec)))}
    body = {"apiVersion": API, "kind": kind, "metadata": {**metadata, "labels": labels}, "spec": spec}
    collection = path_of(kind, metadata.get("namespace", ""))
    if not version:
        return str(api.send("POST", collection, body)["metadata"]["resourceVersion"])
    try:
        changed = {**body, "metadata": {**metadata, "labels": labels, "resourceVersion": version}}
        return str(
            api.send("PUT", f"{collection}/{metadata['name']}", changed)["metadata"]["resourceVersion"]
        )
    except ApiError as error:
        if error.args[0] != 404:
            raise
        return save(api, kind, metadata, spec, "")


def overwrite(api: Client, kind: str, metadata: Object, spec: Object, version: str) -> str:
    """As `save`, for what is the same whoever writes it. An answer that got lost leaves `version` stale."""
    try:
        return save(api, kind, metadata, spec, version)
    except ApiError as error:
        if error.args[0] != 409:
            raise
        found = api.get(path_of(kind, metadata.get("namespace", ""), metadata["name"]))
        return save(api, kind, metadata, spec, found.get("metadata", {}).get("resourceVersion", ""))


def delete(api: Client, kind: str, namespace: str, name: str) -> None:
    try:
        api.send("DELETE", path_of(kind, namespace, name), {})
    except ApiError as error:
        if error.args[0] != 404:
            raise
