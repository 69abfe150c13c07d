"""Kueue's chart takes its configuration as one text, so its `timeouts` and metrics are written into that.

The text is then the only place that has the timeouts. `explain` and `query` read them back from there.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from trainstack.documents import (
    FieldPath,
    TrainstackError,
    did_you_mean,
    dig,
    dump,
    format_path,
    nearest,
    parse,
    spelling,
)
from trainstack.documents.assignments import assign
from trainstack.documents.durations import LONGEST, fault_of_duration, format_duration, parse_duration
from trainstack.documents.trees import without_field
from trainstack.kube.manifest import as_map
from trainstack.recipe.draft import Draft
from trainstack.recipe.entry import Entry
from trainstack.recipe.model import Component
from trainstack.recipe.values import SetBy, Setting

CHART = "kueue"
_KEY = "timeouts"
TEXT = ("managerConfig", "controllerManagerConfigYaml")
_QUOTA_METRICS = ("metrics", "enableClusterQueueResources")
_SECTION = "waitForPodsReady"
_FIELDS: dict[str, FieldPath] = {
    "podsReady": (_SECTION, "timeout"),
    "recovery": (_SECTION, "recoveryTimeout"),
    "requeueBackoff": (_SECTION, "requeuingStrategy", "backoffBaseSeconds"),
    "requeueBackoffMax": (_SECTION, "requeuingStrategy", "backoffMaxSeconds"),
    "requeueLimit": (_SECTION, "requeuingStrategy", "backoffLimitCount"),
}
_IN_SECONDS = ("requeueBackoff", "requeueBackoffMax")
_KUEUES_OWN = {"podsReady": "30m", "requeueBackoff": "1m", "requeueBackoffMax": "1h"}


def turn_on_quota_metrics(draft: Draft) -> None:
    """An alert and the dashboards read them, and a user's own text may not mention them."""
    config = _parsed(dig(draft.values, *TEXT))
    if config and isinstance(config.get("metrics", {}), dict) and dig(config, *_QUOTA_METRICS) is None:
        draft.values = assign(draft.values, TEXT, dump(assign(config, _QUOTA_METRICS, True)))


def write_timeouts(draft: Draft) -> list[str]:
    """Move the settings into the text. Returns a remark on each value of a user's text that they replace."""
    _refuse_misplaced(draft)
    given = {name: _checked(draft, name, value) for name, value in _given(draft)}
    draft.values = {key: value for key, value in draft.values.items() if key != _KEY}
    if not given:
        return []
    config, remarks = _configuration(draft, next(iter(given))), []
    is_users = draft.setter(*TEXT).source not in (SetBy.DEFAULTS, SetBy.STORED)
    for name, value in given.items():
        path = _FIELDS[name]
        if is_users and (old := dig(config, *path)) not in (None, value):
            where, text = draft.origin(_KEY, name).location, draft.origin(*TEXT).location
            lost = f"{format_path(path)}: {spelling(old)} in the configuration from {text}"
            remarks.append(f"{where}: {draft.name}:{_KEY}.{name} wins over {lost}.")
        config = without_field(config, path) if value is None else assign(config, path, value)
    draft.values = assign(draft.values, TEXT, dump(config))
    _refuse_idle_backoff(draft, given, _in_force(config))
    return remarks


def with_timeouts(component: Component) -> Component:
    """Kueue's component with the `timeouts` that hold, to be shown. Any other is left as it is."""
    config = _parsed(dig(component.values, *TEXT)) if component.chart == CHART else None
    if config is None or not (text := component.setting_of(TEXT)):
        return component
    in_force, settings = _in_force(config), list(component.settings)
    for name, path in _FIELDS.items():
        if dig(config, *path) is not None and not component.setting_of((_KEY, name)):
            entry = Entry({_KEY: {name: in_force[name]}}, lambda _: text.entry.locate(TEXT), text.entry.label)
            settings.append(Setting(text.layer, entry, text.source))
    return replace(component, values={**component.values, _KEY: in_force}, settings=tuple(settings))


def _refuse_misplaced(draft: Draft) -> None:
    """The chart would ignore such a key."""
    for owner in ((), TEXT[:1]):
        for key in as_map(dig(draft.values, *owner)):
            if (*owner, key) != (_KEY,) and nearest(key, (_KEY, _SECTION), likeness=0.75):
                remedy = f"Did you mean {draft.name}:{_KEY}? It has {', '.join(_FIELDS)}."
                path = (*owner, key)
                raise draft.origin(*path).error(f"unknown key {draft.name}:{format_path(path)}", remedy)


def _given(draft: Draft) -> Iterator[tuple[str, Any]]:
    if (given := draft.values.get(_KEY)) is not None and not isinstance(given, dict):
        raise draft.origin(_KEY).error(f"{draft.name}:{_KEY} must be a map", "Write {podsReady: 4h}.")
    for name, value in as_map(given).items():
        if name not in _FIELDS:
            remedy = did_you_mean(name, _FIELDS, listing="Valid keys")
            raise draft.origin(_KEY, name).error(f"unknown key {draft.name}:{_KEY}.{name}", remedy)
        yield name, value


def _checked(draft: Draft, name: str, value: Any) -> str | int | None:
    """The value as Kueue's field takes it. A null leaves the field to Kueue."""
    if value is None:
        return None
    if name == "requeueLimit":
        if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= LONGEST:
            raise _error(
                draft, name, "this is not a count", "Give a whole number of 0 or more, with no quotes."
            )
        return int(value)
    # Kueue reads 0 as no timeout of a recovery, but as its own default for the start.
    if fault := fault_of_duration(value, least=0 if name == "recovery" else 1):
        raise _error(draft, name, *fault)
    seconds = parse_duration(value) or 0
    return seconds if name in _IN_SECONDS else format_duration(seconds)


def _refuse_idle_backoff(draft: Draft, given: Mapping[str, Any], in_force: Mapping[str, Any]) -> None:
    first, longest = (parse_duration(spelling(in_force[name])) or 0 for name in _IN_SECONDS)
    if given.get("requeueBackoff") and first > longest:
        cause = f"Kueue would cut it to requeueBackoffMax, which is {format_duration(longest)}"
        raise _error(draft, "requeueBackoff", cause, "Raise that too.")


def _configuration(draft: Draft, name: str) -> dict[str, Any]:
    """`name` is a setting that needs it."""
    if (text := dig(draft.values, *TEXT)) is None:
        cause = f"it goes into {format_path(TEXT)}, which this recipe lacks"
        raise _error(draft, name, cause, "Set that text too, or don't remove it.")
    config = _parsed(text)
    sections = (dig(config, *_FIELDS["requeueLimit"][:length]) for length in (1, 2))
    if config is None or not all(each is None or isinstance(each, dict) for each in sections):
        cause = f"this is no configuration of Kueue's, so {_KEY}.{name} can't be written into it"
        remedy = f"Give one YAML map as text, in which {_SECTION} is a map too."
        raise draft.origin(*TEXT).error(f"{draft.name}:{format_path(TEXT)}: {cause}", remedy)
    return config


def _parsed(text: Any) -> dict[str, Any] | None:
    try:
        documents = parse(text, TEXT[-1]) if isinstance(text, str) else []
    except TrainstackError:
        return None
    return documents[0].data if len(documents) == 1 and isinstance(documents[0].data, dict) else None


def _in_force(config: Mapping[str, Any]) -> dict[str, Any]:
    """Each setting as a configuration has it, or else as Kueue's default."""
    found = {name: dig(config, *path) for name, path in _FIELDS.items()}
    found |= {name: format_duration(found[name]) for name in _IN_SECONDS if isinstance(found[name], int)}
    found |= {name: own for name, own in _KUEUES_OWN.items() if found[name] is None}
    return found if found["recovery"] is not None else {**found, "recovery": found["podsReady"]}


def _error(draft: Draft, name: str, cause: str, remedy: str) -> TrainstackError:
    return draft.origin(_KEY, name).error(f"{draft.name}:{_KEY}.{name}: {cause}", remedy)
