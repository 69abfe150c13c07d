"""Running kustomize, so that its output names the file that each object came from."""

import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from trainstack.documents import Document, Location, dig, dump, scan
from trainstack.documents.programs import find_program, run_program
from trainstack.kube.manifest import Object, as_map
from trainstack.lint.inputs.discovery import Permission

_ORIGIN = "config.kubernetes.io/origin"
_FLAGS = {
    Permission.HELM: ("--enable-helm",),
    Permission.PLUGINS: ("--enable-alpha-plugins", "--enable-exec"),
    Permission.OUTSIDE_FILES: ("--load-restrictor=LoadRestrictionsNone",),
}

Built = tuple[Object, Path | None]
"""An object of the output, and the local file that it came from, if any."""


class BuildError(Exception):
    """Why kustomize can't build a folder."""


def find_kustomize() -> tuple[str, str] | None:
    """The program and its subcommand."""
    for name, subcommand in (("kustomize", "build"), ("kubectl", "kustomize")):
        if program := find_program(name):
            return program, subcommand
    return None


def build(
    command: tuple[str, str], folder: Path, allowed: Collection[Permission], about: Location
) -> list[Built]:
    """Build the folder as the base of a kustomization that asks for origins. Nothing is written to it."""
    program, subcommand = command
    flags = [flag for each in sorted(allowed) for flag in _FLAGS.get(each, ())]
    if subcommand == "kustomize" and "--enable-exec" in flags:
        flags.remove("--enable-exec")  # kubectl lacks it.
    # The caller has looked for addresses. This stops a clone that it did not foresee.
    env = {} if Permission.REMOTE in allowed else {"GIT_ALLOW_PROTOCOL": "none"}
    with tempfile.TemporaryDirectory(prefix="trainstack-") as name:
        scratch = Path(name).resolve()
        base = os.path.relpath(folder, scratch)
        wrapper = {"resources": [base], "buildMetadata": ["originAnnotations"]}
        (scratch / "kustomization.yaml").write_text(dump(wrapper), encoding="utf-8")
        outcome = run_program(program, [subcommand, scratch, *flags], env=env, about=about)
    if outcome.code:
        raise BuildError(_cause(outcome.stderr) or f"it exited with status {outcome.code}")
    objects = []
    for item in scan(outcome.stdout, about.file):
        if not isinstance(item, Document):
            raise BuildError(f"its output can't be read: {item.cause}")
        objects.append((item.data, _take_origin(item.data, scratch)))
    return objects


def _take_origin(data: Any, scratch: Path) -> Path | None:
    annotations = as_map(dig(data, "metadata", "annotations"))
    if _ORIGIN not in annotations:
        return None
    document = next(scan(str(annotations.pop(_ORIGIN)), ""), None)
    if not annotations:
        del data["metadata"]["annotations"]
    origin = as_map(document.data) if isinstance(document, Document) else {}
    name = origin.get("path") or origin.get("configuredIn")
    path = Path(os.path.realpath(scratch / str(name)))
    return path if name and "repo" not in origin and os.path.isfile(path) else None


def _cause(stderr: str) -> str:
    """The innermost error, without the chain of folders that led to it, or an object that it prints."""
    text = " ".join(re.split(r"(?im)^error: ", stderr, maxsplit=1)[-1].split())
    text = re.split(r"(?:recursed accumulation of path|couldn't make target for path) '[^']*': ", text)[-1]
    text = re.sub(r"^accumulating resources: (?:accumulation err=')?", "", text)
    return re.sub(r"""\{\\?".*|map\[.*|(?<=literal source).*""", " ...", text)[:600]
