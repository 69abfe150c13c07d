"""Which files of a folder are a fleet's recipes. `bundle`, `diff` and `lint` all ask here."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from trainstack.documents import TrainstackError, read_file, read_text
from trainstack.documents.files import read_bytes
from trainstack.recipe.request import RECIPE_ENDINGS


def entries(folder: Path) -> list[Path]:
    """Everything at the folder's top, but Git's own data."""
    return sorted(each for each in folder.iterdir() if each.name != ".git")


def recipes_in(folder: Path) -> list[Path]:
    """The files that are built. A broken one is among them, as is a link to nothing, so that it fails."""
    return [each for each in entries(folder) if not why_unread(each) and not _is_plain_data(each)]


def why_unread(path: Path) -> str | None:
    """Why an entry of a fleet's folder is not read, whatever it holds."""
    if path.is_dir():
        return "it is a folder"
    if path.name.startswith("."):
        return "its name starts with a dot"
    if path.suffix.lower() not in RECIPE_ENDINGS:
        return "its name doesn't end in .yaml, .yml or .json"
    return "it is not a regular file" if path.exists() and not path.is_file() else None


def looks_like_recipe(path: Path) -> bool:
    """Whether a file seems to be meant as a recipe, under whatever name and however broken."""
    if not path.is_file():
        return not path.exists() and path.suffix.lower() in RECIPE_ENDINGS
    try:
        text = "" if path.suffix.lower() == ".md" else read_text(path)
    except TrainstackError:
        return False
    is_layer = "RecipeMetadata" in text or "RecipeMixin" in text
    has_kind = re.search(r"(?i)\bkind\W+(Resolved)?Recipe(Criteria|Result)?\b", text)
    has_fields = re.search(r"(?m)^spec:", text) and re.search(r"\b(criteria|extends)[\"']?:", text)
    return bool(has_kind or (has_fields and not is_layer))


def recipes_below(folder: Path) -> Iterator[Path]:
    """What looks like a recipe at any depth of a subfolder. Hidden folders in it are not searched."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        for path in (Path(parent, name) for name in sorted(files)):
            if path.suffix.lower() in RECIPE_ENDINGS and looks_like_recipe(path):
                yield path


def _is_plain_data(path: Path) -> bool:
    """Whether a file is something else, such as Helm values."""
    try:
        if b"\nkind: Recipe" in b"\n" + read_bytes(path)[:4096]:
            return False
        documents = read_file(path)
    except (TrainstackError, OSError):
        return False
    first = documents[0].data if documents else None
    return isinstance(first, dict) and not {"kind", "spec", "apiVersion", "criteria"} & first.keys()
