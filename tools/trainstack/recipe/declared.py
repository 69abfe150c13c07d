"""Checks a component's values, at the flag or line that gave each.

Without a chart, its values.yaml declares the keys, so any other is a typo. A settings.schema.json beside it
gives their types.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from trainstack.bundlefile.roles import Role
from trainstack.documents import (
    ABSENT,
    FieldPath,
    Location,
    TrainstackError,
    did_you_mean,
    dig,
    format_path,
    is_built_in,
    merge,
    scalars_in,
)
from trainstack.documents.schema import Mismatch, Schema
from trainstack.documents.secrets import masked, scrub, secrets_in
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.draft import Draft
from trainstack.recipe.entry import Entry
from trainstack.recipe.removals import check_removals
from trainstack.recipe.runtime_values import keep_spelling, runtimes_of
from trainstack.recipe.values import Source, values_of

# What `runtimes.NAME` takes, beside the keys of the runtime that it comes from.
_OF_ANY_RUNTIME = {
    "enabled": True,
    "from": "",
    "image": "",
    "restarts": 0,
    "holdFailureSeconds": 0,
    "env": {},
    "pod": {},
}
_HOLDS_NAMES = re.compile(r".*(selector|labels|annotations|pullsecrets|namespaces|env)|values", re.IGNORECASE)
_NAMES = ("name", "namespace", "key", "value")
# `createNamespace: yes` is a switch, so under these only a number is suspect.
_MAY_BE_NAME = re.compile(r".*(name|namespace|secret|account|claim|class)", re.IGNORECASE)


def check_declared(draft: Draft, catalog: Catalog) -> None:
    if catalog.dialect.lenient or draft.texts["source"]:
        return
    schema = catalog.settings_schema(draft.name)
    if schema:
        check_removals(draft, catalog, partial(schema.is_free_key, _shape(schema)))
    if declared := _declared(draft, catalog):
        if schema and draft.role is Role.RUNTIMES:
            declared["runtimes"] = _declared_runtimes(declared["runtimes"], draft)
        for setting in draft.settings:
            _check_keys(draft.name, setting.entry, setting.entry.data, {"enabled": True, **declared}, ())
    if schema and (mismatches := schema.mismatches(draft.values, _shape(schema))):
        raise _wrong_value(draft, mismatches[0])


def is_tested(draft: Draft, catalog: Catalog) -> bool:
    """Whether the built-in catalog alone gave its values. The tests check those."""
    from_catalog = all(each.applied or each.source is Source.DEFAULTS for each in draft.settings)
    return from_catalog and all(folder.is_tested for folder in catalog.folders)


def _shape(schema: Schema) -> str:
    """The values' schema is the whole file, or else its `$defs.settings`."""
    if "properties" not in schema.root and dig(schema.root, "$defs", "settings") is not None:
        return "settings"
    if "$defs" in schema.root and schema.root.keys() <= {"$schema", "$id", "$defs", "title", "description"}:
        remedy = "Give the values' schema at the top of the file, or at $defs.settings."
        raise TrainstackError("this schema has only definitions", Location(str(schema.file)), remedy)
    return ""


def _declared(draft: Draft, catalog: Catalog) -> dict[str, Any]:
    """Every key that the component's templates read. Empty if that isn't known, as one is a team's own."""
    listed = set(draft.entry.get("manifestFiles", ()))
    added = [
        each.file
        for name, each in draft.files["manifestFiles"].items()
        if name not in listed or each.file.level
    ]
    declared = merge(*(values_of(file).data for file in catalog.default_values(draft.name)))
    if not added:
        return declared
    # A built-in mixin that adds a template also gives that template's keys.
    ours = [each.entry.data for each in draft.settings if each.applied and is_built_in(each.entry.at().file)]
    if ours and all(is_built_in(file.path) for file in added):
        return {**declared, "runtimes": merge(*(each.get("runtimes", {}) for each in (*ours, declared)))}
    return {}


def _declared_runtimes(known: Mapping[str, Any], draft: Draft) -> dict[str, Any]:
    """The known runtimes, those that are `from` another, and those that were removed."""
    entries = runtimes_of(draft.values).items()
    derived = [name for name, entry in entries if dig(entry, "from") or (entry is None and name not in known)]
    any_key = merge(*(each or {} for each in known.values()), _OF_ANY_RUNTIME)
    return {
        **{name: {**(keys or {}), **_OF_ANY_RUNTIME} for name, keys in known.items()},
        **dict.fromkeys(derived, any_key),
    }


def _check_keys(
    name: str, entry: Entry, given: Mapping[str, Any], declared: Mapping[str, Any], path: tuple[str, ...]
) -> None:
    for key, value in given.items():
        here = (*path, key)
        if key not in declared:
            remedy = did_you_mean(key, declared, listing="Valid keys")
            if path == ("runtimes",):
                remedy += " A new runtime needs `from`."
            raise entry.error(f"unknown key {name}:{format_path(here)}", *here, remedy=remedy)
        model = declared[key]
        for kind, word in ((dict, "a map"), (list, "a list"), (bool, "true or false")):
            if isinstance(model, kind) and value is not None and not isinstance(value, kind):
                raise entry.error(f"{name}:{format_path(here)} must be {word}", *here)
        if isinstance(model, dict) and model and value:
            _check_keys(name, entry, value, model, here)


def _wrong_value(draft: Draft, mismatch: Mismatch) -> TrainstackError:
    path, shown, secrets = mismatch.path, masked(draft.values), secrets_in(draft.values)
    setters = [each for each in reversed(draft.settings) if each.value_at(path) is not ABSENT]
    # A section that lacks keys lost them where it was set to null, even if a later layer set some again.
    nulls = [each for each in setters if each.value_at(path) is None and each.source is not Source.DEFAULTS]
    emptiers = nulls if mismatch.keyword == "required" else []
    where = (emptiers + setters)[0].entry.locate(path) if setters else Location(draft.name)
    cause, remedy, field = mismatch.cause(shown), mismatch.remedy(), format_path(path)
    lead = draft.name if not path or f"'{field}'" in cause else f"{draft.name}:{field}"
    return TrainstackError(f"{lead}: {scrub(cause, secrets)}", where, remedy)


def refuse_retyped(draft: Draft) -> None:
    """Refuse a name that YAML would respell, as in `nodeSelector: {rack: 007}`, which is rack 7.

    No schema gives the types of a chart's values, so they are judged by Kubernetes' names for fields that
    hold text. `defaultMode: 0755` and `enabled: yes` mean what they do to Helm.
    """
    for entry in (each.entry for each in draft.settings if each.source is not Source.STORED):
        for path, value in scalars_in(entry.data):
            written = dig(entry.written, *path) if isinstance(value, int | float) else None
            is_respelt = isinstance(written, str) and keep_spelling(value, written) is not value
            if is_respelt and _is_name(path, value):
                kind = "true or false" if isinstance(value, bool) else "a number"
                cause = f"YAML reads this as {kind}, so it loses its spelling"
                raise entry.error(
                    f"{draft.name}:{format_path(path)}: {cause}", *path, remedy="Put it in quotes."
                )


def _is_name(path: FieldPath, value: float) -> bool:
    key = str(path[-1])
    if key in _NAMES or (len(path) > 1 and _HOLDS_NAMES.fullmatch(str(path[-2]))):
        return True
    return not isinstance(value, bool) and bool(_MAY_BE_NAME.fullmatch(key))
