"""Changing one entry of a YAML map in its text, so that comments and layout stay as they are."""

import re
from dataclasses import dataclass

from trainstack.documents.errors import Location

_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:''|[^'])*'"""
_KEY = rf"""(?:{_QUOTED})[ \t]*:[ \t]*|[^\s"'{{\[#]\S*?[ \t]*:(?:[ \t]+|(?=[\r\n])|$)"""
_BLOCK_VALUE = rf"""(?m){_QUOTED}|\[[^\]#]*\]|[^\s"'\[#&*!|>{{][^\r\n]*?(?<![ \t])(?=[ \t]+#|[ \t]*\r?$)"""
_FLOW_VALUE = (
    rf"""(?m){_QUOTED}|\[[^\]#]*\]|[^\s"'\[#&*!|>{{][^,}}\]\r\n]*?(?<![ \t])(?=[ \t]*(?:[,}}\]]|\s#|\r?$))"""
)
_LIST_ITEMS = r"(?m)(?:[ \t]*\r?\n[ \t]*- [^\r\n#{]*(?=\r?$))+"
_PLAIN_TEXT = r"[a-z]+(?:-[a-z]+)+(?:,[a-z-]+)*|keep|test"


@dataclass(frozen=True, order=True)
class Edit:
    """The text from offset `start` to `end` becomes `text`."""

    start: int
    end: int
    text: str


def apply_edits(text: str, edits: list[Edit]) -> str:
    """The text after edits that don't overlap."""
    parts, at = [], 0
    for edit in sorted(set(edits)):
        parts += [text[at : edit.start], edit.text]
        at = edit.end
    return "".join((*parts, text[at:]))


def line_starts(text: str) -> list[int]:
    """The offset of each line, and that of the end."""
    return [0, *(match.end() for match in re.finditer("\n", text)), len(text)]


def find_key(text: str, starts: list[int], where: Location, key: str) -> int | None:
    """The offset of a key at `where`, or elsewhere on its line: a template's columns are not exact."""
    line = min((where.line or 1) - 1, len(starts) - 2)
    pattern = re.compile(rf"""(?<![\w./-])["']?{re.escape(key)}["']?[ \t]*:""")
    exact = pattern.match(text, starts[line] + (where.column or 1) - 1)
    found = exact or pattern.search(text, starts[line], starts[line + 1])
    return found.start() if found else None


def set_value(text: str, at: int, value: str | None) -> Edit | None:
    """The edit that makes the string `value` the value of the entry that starts at offset `at`.

    Without `value`, the scalar is quoted as it stands. None if the entry is not written in a way
    that is safe to edit: as an alias, as a block scalar, or with a template action.
    """
    if not (entry := re.compile(_KEY).match(text, at)):
        return None
    start = entry.end()
    if value is not None and (items := re.compile(_LIST_ITEMS).match(text, start)):
        return Edit(len(text[:start].rstrip(" \t")), items.end(), f' "{value}"')
    return _set_scalar(text, start, value, _in_flow(text, at))


def set_item(text: str, at: int, value: str | None) -> Edit | None:
    """The same, for the list item that starts at offset `at`."""
    return _set_scalar(text, at, value, _in_flow(text, at))


def _set_scalar(text: str, start: int, value: str | None, in_flow: bool) -> Edit | None:
    old = re.compile(_FLOW_VALUE if in_flow else _BLOCK_VALUE).match(text, start)
    if not old or "{{" in old[0]:
        return None
    if value is None:
        return None if re.search(r"""["'\\\[]""", old[0]) else Edit(start, old.end(), f'"{old[0]}"')
    quote = old[0][0] if old[0][0] in "\"'" else '"'
    is_plain = old[0][0].isalpha() and not in_flow and re.fullmatch(_PLAIN_TEXT, value)
    return Edit(start, old.end(), value if is_plain else f"{quote}{value}{quote}")


def remove_entry(text: str, at: int) -> Edit | None:
    """The edit that removes the entry that starts at offset `at`. None if that is not safe."""
    if not (entry := re.compile(_KEY).match(text, at)):
        return None
    if _in_flow(text, at):
        old = re.compile(_FLOW_VALUE).match(text, entry.end())
        rest = old and re.compile(r"[ \t]*,?[ \t]*").match(text, old.end())
        return Edit(at, rest.end(), "") if rest else None
    start = text.rfind("\n", 0, at) + 1
    indent = at - start
    entry_lines = rf"[^\n]*(?:\n(?: {{{indent + 1},}}(?![ #]|\{{\{{)| {{{indent}}}- )[^\n]*)*\n?"
    lines = re.compile(entry_lines).match(text, at)
    return Edit(start, lines.end(), "") if lines and not text[start:at].strip() else None


def _in_flow(text: str, at: int) -> bool:
    """Whether the key at `at` follows a bracket or a comma, as in `{a: 1, b: 2}`."""
    start = text.rfind("\n", 0, at) + 1
    before = text[start:at].rstrip()
    if before:
        return before.endswith(("{", "[", ","))
    previous = text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start].rstrip()
    return previous.endswith(("{", "[", ",")) and "#" not in previous and not previous.endswith("{{")
