"""`--pull-secret`: writes the Secrets' names into the values that each component's registry entry lists."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from trainstack.documents import dig, format_path
from trainstack.recipe.draft import Draft
from trainstack.recipe.entry import Mention
from trainstack.recipe.values import SetBy

FLAG = "--pull-secret"


def apply_pull_secrets(drafts: Iterable[Draft], secrets: list[Mention]) -> list[str]:
    """Returns a notice for each chart, or part of one, that they don't reach."""
    if not secrets:
        return []
    return [not_reached(f"{draft.name}: {each}") for draft in drafts for each in _give(draft, secrets)]


def not_reached(what: str) -> str:
    return f"Not reached by {FLAG}: {what}."


def with_secret(held: Any, name: str, *, as_object: bool) -> list[Any]:
    """The list with the Secret at its end, unless it has it already, in either form."""
    items = held if isinstance(held, list) else []
    has_it = name in items or {"name": name} in items
    return items if has_it else [*items, {"name": name} if as_object else name]


def _give(draft: Draft, secrets: list[Mention]) -> Iterator[str]:
    """Yields what is not reached. Of a component without a chart, the bundle knows that by its objects."""
    if draft.chart and "pullSecrets" not in draft.entry.data:
        yield f"the pods of the chart {draft.chart}, as the catalog has no `pullSecrets` list for it"
    for item in draft.entry.children("pullSecrets"):
        if "path" in item.data:
            yield from _write_names(draft, item.data, secrets)
        when = item.text("when")
        if "unreached" in item.data and (not when or dig(draft.values, *draft.path_of(when))):
            yield item.text("unreached")


def _write_names(draft: Draft, item: Mapping[str, str], secrets: list[Mention]) -> Iterator[str]:
    path = draft.path_of(item["path"])
    for secret in secrets:
        held = dig(draft.values, *path)
        if item["form"] != "name":
            value = with_secret(held, secret.text, as_object=item["form"] == "objects")
            if value != held:
                draft.set_value(FLAG, path, value, secret, SetBy.PLACED)
        elif not held:
            draft.set_value(FLAG, path, secret.text, secret, SetBy.PLACED)
        elif held != secret.text:
            yield f"{format_path(path)} takes one Secret, so it has {held} and not {secret.text}"
