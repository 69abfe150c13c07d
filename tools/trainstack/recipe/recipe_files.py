"""Reads a recipe into a request: a file, a named one or stdin, with the shared files that it extends."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from trainstack.documents import TrainstackError, did_you_mean, limits, read_text
from trainstack.documents.files import similar_file
from trainstack.documents.reader import Bare
from trainstack.documents.scalars import resolve
from trainstack.documents.trees import ABSENT, FieldPath, dig, format_path, without_field
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.dialect import AICR, OURS
from trainstack.recipe.entry import SCHEMA, Entry, Mention, only_document
from trainstack.recipe.folders import File, Folder
from trainstack.recipe.request import RECIPE_ENDINGS, Catalogs, Part, Request

_KINDS = ("Recipe", "ResolvedRecipe", "RecipeCriteria", "RecipeResult")


def read_request(recipe: str | None, flags: Part, load: Catalogs, stdin: str | None = None) -> Request:
    """`recipe` is a file, the name of one of the catalog's recipes, or "-" for the text `stdin`."""
    if recipe is None:
        return _extended(Request((flags,)))
    path = Path(recipe)
    looks_like_file = path.suffix in RECIPE_ENDINGS or os.sep in recipe
    if stdin is not None:
        own = _parse(stdin, None)
    elif looks_like_file or (os.path.exists(path) and not path.is_dir()):
        own = _parse(read_text(path), recipe)
    else:
        own = _named(recipe, _extended(Request((flags,))).catalog(load))
    return _extended(replace(own, parts=(*own.parts, flags)))


def named_criteria(catalog: Catalog) -> dict[str, dict[str, str]]:
    """The criteria of each named recipe."""
    overlays = catalog.overlays if catalog.dialect.overlays_are_recipes else {}
    named = {name: dict(each.criteria) for name, each in overlays.items() if "accelerator" in each.criteria}
    for name, file in catalog.recipes().items():
        request = _extended(_in_catalog(file, catalog))
        named[name] = {key: mention.text for key, mention in request.criteria.items()}
    return dict(sorted(named.items()))


def extended_by(files: Iterable[str]) -> set[str]:
    """The real paths of the files that some one of these recipes extends, however indirectly.

    Only a recipe that none extends counts, so that files that merely extend each other excuse no fault.
    """
    given = {os.path.realpath(each): Path(each) for each in files}
    waiting = list(given.values())
    named: dict[str, list[str]] = {}
    while waiting:
        file = waiting.pop()
        if (real := os.path.realpath(file)) not in named:
            paths = _extends_of(file)
            named[real] = [os.path.realpath(each) for each in paths]
            waiting += paths
    tops = given.keys() - {each for paths in named.values() for each in paths}
    found: set[str] = set()
    while more := {each for file in (*tops, *found) for each in named[file]} - found:
        found |= more
    return found


def _extends_of(file: Path) -> list[Path]:
    """What a file names under `extends`, whatever else is wrong with it."""
    try:
        text = read_text(file) if os.path.isfile(file) else ""
        documents = OURS.parse(text, str(file)) if "extends" in text else []
    except TrainstackError:
        return []
    named = dig(documents[0].data, "spec", "extends") if documents else None
    names = named if isinstance(named, list) else [named]
    return [file.parent / each for each in names if isinstance(each, str) and "\0" not in each]


def _named(name: str, catalog: Catalog) -> Request:
    files = catalog.recipes()
    if file := files.get(name.lower()) or files.get(name):
        request = _in_catalog(file, catalog)
        _confine(request.parts[0], request.parts[0].paths)
        return request
    known = named_criteria(catalog)
    if name not in known:
        remedy = did_you_mean(name, known, listing="Named recipes") or "Give criteria, such as --service."
        raise TrainstackError(f"'{name}' is neither a named recipe nor a file", remedy=remedy)
    return Request((Part(catalog.overlays[name].spec.holding({"criteria": known[name]})),))


def _in_catalog(file: File, catalog: Catalog) -> Request:
    home = catalog.folders[file.level]
    if not home.is_tested:
        return _parse(file.text, str(file.path), home)
    spec = Entry.of(file.documents[0], file.path.name).child("spec")
    return Request((Part(spec, file.path, home=home),))


def _confine(part: Part, paths: Iterable[Mention]) -> None:
    """No path in a catalog's recipe leads out of that catalog."""
    if home := part.home:
        for path in paths:
            home.confine(os.path.join(os.path.relpath(part.folder, home.root), path.text), path)


def _extended(request: Request) -> Request:
    """The request with the files that its parts extend beneath them all."""
    shared: dict[str, Part] = {}  # By real path, lowest first.
    remarks = []

    def add_those_of(part: Part, via: tuple[Path, ...]) -> None:
        """`via` holds the files that led here, with the part's own."""
        listed = []
        for named in part.spec.one_or_more("extends"):
            path = _shared_path(part, named, via)
            if (real := os.path.realpath(path)) not in shared:
                below = _read_shared(path, named, part.home)
                add_those_of(below, (*via, path))
                shared[real] = below
            listed.append((list(shared).index(real), named))
        for (first_place, first), (second_place, second) in pairwise(listed):
            if second_place < first_place:
                remarks.append(
                    f"{second.location}: {first.text} outranks {second.text}, though it is listed first."
                    " A file that is reached twice applies once, at its lowest place."
                )

    for part in request.parts:
        add_those_of(part, (part.file,) if part.file else ())
    parts = _with_nulls_applied((*shared.values(), *request.parts))
    return replace(request, parts=parts, remarks=tuple(remarks))


def _shared_path(part: Part, named: Mention, via: tuple[Path, ...]) -> Path:
    _refuse_nul(named)
    _confine(part, [named])
    path = part.folder / named.text
    real, reached = os.path.realpath(path), [os.path.realpath(each) for each in via]
    # `clusters/../company.yaml` is `company.yaml`, unless `clusters` is a link.
    if os.path.realpath(short := os.path.normpath(path)) == real:
        path = Path(short)
    if real in reached:
        circle = " -> ".join(map(str, (*via[reached.index(real) :], path)))
        raise named.error(f"`extends` forms a cycle: {circle}", "Remove one of them.")
    if len(via) > limits.NESTING:
        raise named.error(f"`extends` is deeper than the limit of {limits.NESTING} files")
    return path


def _read_shared(path: Path, named: Mention, home: Folder | None) -> Part:
    if not os.path.isfile(path):
        rule = "`extends` takes files, each relative to the file that names it."
        remedy = f"{similar_file(path)} {rule}".strip()
        raise named.error(f"can't extend '{named.text}': there is no file {path}", remedy)
    request = _parse(read_text(path), str(path), home, shared=True)
    if request.fixed:
        cause = f"can't extend '{named.text}': it is already resolved"
        raise named.error(cause, "Extend the recipe that it was resolved from.")
    (part,) = request.parts
    _confine(part, part.paths)
    return part


def _parse(text: str, file: str | None, home: Folder | None = None, *, shared: bool = False) -> Request:
    """A request of one part. Without a `file`, the text came from stdin."""
    name = file or "<stdin>"
    entry = Entry.of(only_document(OURS.parse(text, name), name), os.path.basename(name))
    written = entry.text("kind")
    kind = next((each for each in _KINDS if each.lower() == written.lower()), None)
    fixed = None
    unused: tuple[FieldPath, ...] = ()
    if kind == "Recipe":
        entry.holding({"spec": {}, **entry.data} if shared else entry.data).check("recipe")
        spec = entry.child("spec")
    elif kind == "ResolvedRecipe":
        entry.check("resolved")
        spec, fixed = entry.child("options"), entry
    elif kind == "RecipeCriteria":
        entry.check("aicrCriteria")
        spec = Entry({"criteria": entry.get("spec")}, lambda path: entry.at("spec", *path[1:]), entry.label)
    elif kind == "RecipeResult":
        entry = Entry.of(AICR.parse(text, name)[0], entry.label)
        unused = entry.check("aicrResult", lenient=True)
        spec, fixed = entry.holding({}), entry
    else:
        cause = f"'{written}' is not a kind of recipe" if written else "the file has no kind"
        remedy = did_you_mean(written, _KINDS, listing="Kinds of recipe")
        if written == "RecipeMetadata":
            remedy = "It is an overlay: put it into DIR/overlays/ and pass --data DIR."
        raise entry.error(cause, "kind", remedy=remedy)
    part = Part(spec, Path(file) if file else None, shared, home)
    for path in part.paths:
        _refuse_nul(path)
    return Request((part,), fixed, unused)


def _refuse_nul(path: Mention) -> None:
    if "\0" in path.text:
        raise path.error(f"{path.text!r} is not a path", "Remove the NUL character.")


def _with_nulls_applied(parts: Sequence[Part]) -> tuple[Part, ...]:
    """`registry: null` in a recipe drops the registry that its shared files give, and so for any field."""
    kept: list[Part] = []
    for at, part in enumerate(parts):
        for path in _written_nulls(part.spec.written, ()):
            _refuse_unknown(part, path, parts[:at])
            kept = [replace(low, spec=low.spec.holding(without_field(low.spec.data, path))) for low in kept]
        kept.append(part)
    return tuple(kept)


def _written_nulls(written: Any, path: FieldPath) -> Iterator[FieldPath]:
    """A field that is merely left empty, as when its lines are commented out, drops nothing."""
    if isinstance(written, Bare) and written and resolve(written) is None and path:
        yield path
    elif isinstance(written, dict) and path != ("teams",):  # There, the merge of values sees to null.
        for key, child in written.items():
            yield from _written_nulls(child, (*path, key))


def _refuse_unknown(part: Part, path: FieldPath, below: Sequence[Part]) -> None:
    """A misspelt field, or a label that no lower file has, would leave what was meant to go."""
    if any(dig(each.spec.data, *path, default=ABSENT) is not ABSENT for each in below):
        return
    names = SCHEMA.keys_at("request", path[:-1])
    if path[-1] not in names:
        names.update(key for each in below for key in dig(each.spec.data, *path[:-1]) or ())
        cause = f"no file that this one extends has '{format_path(path)}' to remove"
        raise part.spec.error(cause, *path, remedy=did_you_mean(str(path[-1]), names) or "Leave it out.")
