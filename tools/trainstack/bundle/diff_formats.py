"""The ways to print the changes between two bundles."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from trainstack.bundle.diff import Change, Mark
from trainstack.documents import dump_json, format_path, markdown
from trainstack.documents.secrets import HIDDEN
from trainstack.documents.writer import dump_flow
from trainstack.trainer.constants import JOBS_PATH, RUNTIME_KINDS

_SIGNS = {"added": "+", "removed": "-", "changed": "~", "kept": "="}
_STAYS = "leaves the bundle, and stays on the cluster"
_JOBS = format_path(JOBS_PATH)


def as_text(changes: Sequence[Change]) -> str:
    lines = []
    for each, subjects, field, marks in _rows(changes):
        what = _STAYS if each.change == "kept" else " -> ".join(filter(None, _sides(each)))
        text = ": ".join(filter(None, (each.bundle, subjects, field, what)))
        lines.append(f"{_SIGNS[each.change]} {text}")
        lines += (f"  ! {mark.kind}: {mark.reason}" for mark in marks)
    return "".join(f"{line}\n" for line in lines)


def as_markdown(changes: Sequence[Change]) -> str:
    if not changes:
        return "No differences.\n"
    rows = [_cells(*row) for row in _rows(changes)]
    unused = [name for name in ("Bundle", "Warning") if not any(row[name] for row in rows)]
    columns = [name for name in rows[0] if name not in unused]
    table = [columns, ["---"] * len(columns), *([row[name] for name in columns] for row in rows)]
    return "".join(f"| {' | '.join(row)} |\n" for row in table)


def _cells(change: Change, subjects: str, field: str, marks: list[Mark]) -> dict[str, str]:
    field, old, new = (text and markdown.code(text) for text in (field, *_sides(change)))
    return {
        "Bundle": markdown.escape(change.bundle or ""),
        "Change": change.change,
        "Of": markdown.escape(subjects),
        "Field": field,
        "Old": old,
        "New": _STAYS if change.change == "kept" else new,
        "Warning": " ".join(f"**{mark.kind}**: {markdown.escape(mark.reason)}" for mark in marks),
    }


def as_json(changes: Sequence[Change]) -> str:
    return dump_json({"changes": list(map(_as_data, changes))})


def _as_data(change: Change) -> dict[str, Any]:
    data = {"change": change.change, "subject": change.subject, "path": format_path(change.path)}
    bundle = {"bundle": change.bundle} if change.bundle else {}
    mark = {"mark": asdict(change.mark)} if change.mark else {}
    return {**bundle, **data, "old": change.old, "new": change.new, **mark}


FORMATS = {"text": as_text, "markdown": as_markdown, "json": as_json}


def _sides(change: Change) -> tuple[str, str]:
    """The old and the new value on one line each. Of two long texts, only the lines that differ."""
    if not change.path:
        return "", ""
    old: Any = change.old
    new: Any = change.new
    if isinstance(old, str) and isinstance(new, str) and min(old.count("\n"), new.count("\n")) > 3:
        before, after = old.splitlines(), new.splitlines()
        if old == new:  # They differ in a secret alone.
            old = new = HIDDEN
        elif set(before) != set(after):
            old, new = [x for x in before if x not in after], [x for x in after if x not in before]
    shown_old = "" if change.change == "added" else dump_flow(old)
    shown_new = "" if change.change == "removed" else dump_flow(new)
    return shown_old, shown_new


def _rows(changes: Sequence[Change]) -> Iterator[tuple[Change, str, str, list[Mark]]]:
    """One setting changes every runtime, and each team's copy of it. For people, that is one row.

    A row is the first of its changes, their subjects, their field and their marks.
    """
    alike: dict[object, list[Change]] = {}
    for at, each in enumerate(changes):
        is_runtimes = each.path and each.subject.partition("/")[0] in RUNTIME_KINDS
        key = (each.bundle, each.change, _in_any_job(each), repr((each.old, each.new))) if is_runtimes else at
        alike.setdefault(key, []).append(each)
    for group in alike.values():
        first, paths = group[0], {each.path for each in group}
        subjects = _together(list(dict.fromkeys(each.subject for each in group)))
        marks = list(dict.fromkeys(each.mark for each in group if each.mark))
        yield first, subjects, format_path(first.path) if len(paths) == 1 else _in_any_job(first), marks


def _in_any_job(change: Change) -> str:
    """Its path, with * for the replicated job's index."""
    written = format_path(change.path)
    return f"{_JOBS}[*]{written.partition(']')[2]}" if written.startswith(f"{_JOBS}[") else written


def _together(subjects: list[str]) -> str:
    """Objects in few words.

    >>> _together(["A/x", "A/y", "B/x in llm", "B/x in vision"])
    'A/{x, y} and B/x in llm, vision'
    """
    if len(subjects) == 1:
        return subjects[0]
    namespaces: dict[str, list[str]] = {}
    for subject in subjects:
        title, _, namespace = subject.partition(" in ")
        namespaces.setdefault(title, []).append(namespace)
    names: dict[tuple[str, str], list[str]] = {}
    for title, places in namespaces.items():
        kind, _, name = title.partition("/")
        names.setdefault((kind, ", ".join(places)), []).append(name)
    return " and ".join(
        f"{kind}/{each[0] if len(each) == 1 else '{' + ', '.join(each) + '}'}{places and f' in {places}'}"
        for (kind, places), each in names.items()
    )
