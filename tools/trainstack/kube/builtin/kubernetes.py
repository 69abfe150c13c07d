"""Kubernetes' own types, read from the files that `tools/generate_kube_types.py` writes."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from trainstack.kube.openapi.node import Schema, Types


@cache
def _file(name: str) -> dict[str, Any]:
    entries: dict[str, Any] = json.loads((Path(__file__).parent / "types" / f"{name}.json").read_bytes())
    return entries


def version() -> str:
    """The minor release that the types come from."""
    return str(_file("version")["kubernetes"])


def kinds() -> dict[str, dict[str, Schema]]:
    """By API version and kind: `namespaced` and, for stable versions, `type` and `status`."""
    return _file("kinds")


def definition(name: str) -> Schema:
    """The schema of a type such as `core.v1.Pod`. Only its group's file is read."""
    schema: Schema = _file(name.partition(".")[0])[name]
    return schema


TYPES = Types(definition)
