"""Kueue's own configuration, which its chart takes as one text, read as the controller reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from trainstack.documents import ABSENT, Document, YamlError, dig, format_path, scan
from trainstack.documents.reader import text_line
from trainstack.kube import hints
from trainstack.kube.manifest import Object, maps_in
from trainstack.kube.native.decoding import decode
from trainstack.kube.native.field import Field
from trainstack.kube.openapi.formats import is_go_duration
from trainstack.kube.violations import SchemaRule, Severity, Violation, invalid_value
from trainstack.kueue.configuration import feature_gates
from trainstack.kueue.configuration.fit import WONT_START, Surroundings, misfits
from trainstack.kueue.configuration.rules import FRAMEWORKS, check_configuration
from trainstack.kueue.configuration.schema import CURRENT, DURATIONS, OLDER, root
from trainstack.recipe.kueue_text import TEXT

KNOWN_VERSION = "0.19.2"
_FLAG = ("controllerManager", "featureGates")
_IMAGE_TAG = ("controllerManager", "manager", "image", "tag")
_NEVER_NULL = ("leaderElection", "admissionFairSharing")
"""The sections in which a duration can't be left empty. In v1beta2, nor can `waitForPodsReady.timeout`."""


@dataclass(frozen=True)
class Review:
    """What is wrong with the values of Kueue's chart."""

    violations: tuple[Violation, ...] = ()
    """Each `path` leads into the values. Within the text, the `anchor` names the line."""
    unchecked: tuple[str, ...] = ()


def review(values: Mapping[str, Any], version: str, around: Surroundings, as_given: object = None) -> Review:
    """For a `version` of the chart that we don't know, nothing is an error but text that is no YAML map.

    If the text has been rewritten, lines are counted in the text `as_given`.
    """
    if (text := dig(values, *TEXT, default=ABSENT)) is ABSENT:
        return Review()
    document = _read(text)
    if isinstance(document, Violation):
        return Review((document,))
    version = str(dig(values, *_IMAGE_TAG) or version).removeprefix("v")
    written, found = document.data if document else {}, list[Violation]()
    config = _decoded(written, found)
    is_readable = all(each.rule == SchemaRule.UNKNOWN_FIELD for each in found)
    gates = _gates(config, values, found) if is_readable else {}
    if is_readable:
        check_configuration(Field(config, (), found), gates, around.namespace)
    unchecked = []
    if version != KNOWN_VERSION:
        newer = [each for each in found if _may_be_newer(each, written)]
        found = [each for each in found if each not in newer]
        unchecked = [f"whether Kueue {version} has {_subject(each, written)}" for each in newer]
    said = [_as_exit(each) for each in found]
    if is_readable and not found:
        for each in misfits(config, gates, values, around):
            if isinstance(each, str):
                unchecked.append(each)
            else:
                said.append(each)
    severity: Severity | None = None if version == KNOWN_VERSION else "warning"
    source = _read(as_given) if as_given and said else document
    placed = (_placed(replace(each, severity=severity or each.severity), source) for each in said)
    return Review(tuple(placed), tuple(unchecked))


def _read(text: object) -> Document | Violation | None:
    """None for an empty text, which leaves all to Kueue's defaults."""
    lead = f"Kueue's configuration, {format_path(TEXT)},"
    if not isinstance(text, str):
        return Violation(WONT_START, TEXT, f"{lead} must be text. Put `|` after its key, and the YAML below.")
    items = list(scan(text, TEXT[-1]))
    if fault := next((each for each in items if isinstance(each, YamlError)), None):
        line = text_line((fault.location and fault.location.line) or 1)
        return Violation(WONT_START, TEXT, f"{lead} is faulty at its {line}: {fault.message}", (*TEXT, line))
    documents = [each for each in items if isinstance(each, Document)]
    if len(documents) > 1 or not all(isinstance(each.data, dict) for each in documents):
        return Violation(WONT_START, TEXT, f"{lead} must be one YAML map. Start from what `query` prints.")
    return documents[0] if documents else None


def _decoded(written: Object, found: list[Violation]) -> Object:
    """Kueue supplies a missing `apiVersion` or `kind` itself."""
    identity = Field({key: written.get(key) for key in ("apiVersion", "kind")}, (), found)
    identity["apiVersion"].one_of(CURRENT, OLDER)
    identity["kind"].one_of("Configuration")
    if found:
        return {}
    api_version = OLDER if written.get("apiVersion") == OLDER else CURRENT
    config: Object = decode(root(api_version), written, (), found)
    found[:] = [_with_remedy(each, api_version) for each in found]
    for path in DURATIONS:
        value = dig(written, *path, default=ABSENT)
        may_be_null = path[0] not in _NEVER_NULL and (path[-1] != "timeout" or api_version == OLDER)
        is_left_out = value is ABSENT or (value is None and may_be_null)
        if not (is_left_out or (isinstance(value, str) and is_go_duration(value))):
            found.append(invalid_value(path, "must be a duration in s, m or h, such as 90s or 1h30m."))
    return config


def _with_remedy(violation: Violation, api_version: str) -> Violation:
    path = violation.path
    if violation.rule != SchemaRule.UNKNOWN_FIELD:
        return violation
    if api_version == OLDER and root(CURRENT).at(path):
        remedy = f"Only {CURRENT} has it: change apiVersion."
    elif api_version == CURRENT and root(OLDER).at(path):
        is_switch = path[-1] == "enable"
        remedy = f"Only v1beta1 had it. Remove it{': the section is on if it is there' if is_switch else ''}."
    else:
        remedy = hints.for_field(root(api_version), path)
    return replace(violation, message=f"{violation.message} {remedy}")


def _gates(config: Object, values: Mapping[str, Any], found: list[Violation]) -> dict[str, bool]:
    """Those in force. The chart passes its own `featureGates` as a flag."""
    flagged = {str(each.get("name")): each.get("enabled") is True for each in maps_in(dig(values, *_FLAG))}
    given = Field(flagged, _FLAG, found) if flagged else Field(config, (), found)["featureGates"]
    if flagged and "featureGates" in config:
        given.conflict(f"can't be set both here and in {format_path(TEXT)}. Move these gates into that text.")
    gates = feature_gates.DEFAULTS | (given.value or {})
    feature_gates.check_gates(given, gates)
    return gates


def _may_be_newer(violation: Violation, written: Object) -> bool:
    """Whether it is about a name that we don't know, and that is no plain slip."""
    path = violation.path
    if path == ("apiVersion",):
        return str(written["apiVersion"]).startswith(CURRENT.partition("/")[0] + "/")
    if violation.rule != SchemaRule.UNKNOWN_FIELD:
        return False
    if "featureGates" in path[:-1]:
        return not hints.for_word(str(path[-1]), feature_gates.NAMES)
    if isinstance(path[-1], int):
        return not hints.for_word(str(dig(written, *path)), FRAMEWORKS)
    return not hints.for_slip(root(CURRENT), path) and not root(OLDER).at(path)


def _subject(violation: Violation, written: Object) -> str:
    path = violation.path
    is_about_value = path == ("apiVersion",) or isinstance(path[-1], int)
    return str(dig(written, *path)) if is_about_value else format_path(path)


def _as_exit(violation: Violation) -> Violation:
    message = f"Kueue {KNOWN_VERSION} exits at start on {format_path(violation.path)}: {violation.message}"
    return Violation(WONT_START, violation.path, message)


def _placed(violation: Violation, source: Document | Violation | None) -> Violation:
    if violation.path[: len(_FLAG)] == _FLAG:
        return replace(violation, path=_FLAG)
    line = source.locate(violation.path).line if isinstance(source, Document) else None
    return replace(violation, path=TEXT, anchor=(*TEXT, text_line(line or 1)))
