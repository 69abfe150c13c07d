"""Which recipes a command names, and the folder that each one's bundle goes to."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trainstack.documents import Location, TrainstackError, read_file
from trainstack.recipe.request import RECIPE_ENDINGS


class Member(NamedTuple):
    """`recipe` is a file, a name, or None when the flags say everything."""

    recipe: str | None
    folder: Path


class Fleet(NamedTuple):
    members: tuple[Member, ...]
    several: bool
    skipped: tuple[Path, ...] = ()


def fleet(recipes: Sequence[str], output: Path, named: Sequence[str] = ()) -> Fleet:
    """One recipe goes to `output`. Several, or a folder of them, go to a subfolder each.

    A word in `named` is a named recipe, even if a folder has its name.
    """
    folders = [each for each in recipes if each not in named and each != "-" and Path(each).is_dir()]
    if len(recipes) <= 1 and not folders:
        return Fleet((Member(recipes[0] if recipes else None, output),), several=False)
    sources: list[str] = []
    skipped: list[Path] = []
    for recipe in dict.fromkeys(recipes):
        if recipe == "-":
            raise TrainstackError("a recipe on stdin has no name for its folder", remedy="Give it alone.")
        files = _yaml_files(Path(recipe)) if recipe in folders else []
        others = [each for each in files if _is_plain_data(each)]
        if recipe in folders and len(files) == len(others):
            raise TrainstackError(
                "this folder holds no recipe", Location(recipe), "Recipes are *.yaml files at its top."
            )
        sources += [str(each) for each in files if each not in others] if recipe in folders else [recipe]
        skipped += others
    by_name: dict[str, Member] = {}
    for source in dict.fromkeys(sources):
        path = Path(source)
        member = Member(source, output / (path.stem if path.suffix.lower() in RECIPE_ENDINGS else path.name))
        if other := by_name.get(member.folder.name.lower()):
            cause = f"{other.recipe} and {source} would both be written to {member.folder}"
            raise TrainstackError(cause, remedy="Rename one of them.")
        by_name[member.folder.name.lower()] = member
    return Fleet(tuple(by_name.values()), several=True, skipped=tuple(skipped))


def _yaml_files(folder: Path) -> list[Path]:
    return sorted(
        p for p in folder.iterdir() if p.suffix.lower() in RECIPE_ENDINGS and not p.name.startswith(".")
    )


def _is_plain_data(path: Path) -> bool:
    """Whether a file is something else, such as Helm values. A broken one counts as a recipe."""
    try:
        if b"\nkind: Recipe" in b"\n" + path.read_bytes()[:4096]:
            return False
        documents = read_file(path)
    except (TrainstackError, OSError):
        return False
    first = documents[0].data if documents else None
    return isinstance(first, dict) and not {"kind", "spec", "apiVersion", "criteria"} & first.keys()
