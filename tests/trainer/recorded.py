"""Comparing our objects with those that Trainer's controller made."""

import json

from support import CASES

RENDER = CASES / "render"
NAMES = sorted(folder.name for folder in RENDER.iterdir() if folder.is_dir())


def recorded(name, file):
    """That file of a case, or None."""
    path = RENDER / name / file
    return json.loads(path.read_text()) if path.exists() else None


def comparable(objects):
    """In one order, without the runtime snapshot, and with Secrets by the names of their keys."""
    kept = [dict(each) for each in objects if not each["metadata"]["name"].endswith("-runtime-snapshot")]
    for each in kept:
        if each["kind"] == "Secret" and "data" in each:
            each["dataKeys"] = sorted(each.pop("data"))
    return sorted(kept, key=lambda each: (each["kind"], each["apiVersion"], each["metadata"]["name"]))
