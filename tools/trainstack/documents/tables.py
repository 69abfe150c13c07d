"""Text for a terminal or for Markdown: tables, and users' text made safe to print."""

import re
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns padded to their widest cell, with a final newline."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def printable(text: str) -> str:
    """The text with its control characters escaped, so that input can't steer a terminal."""
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def escape(text: str) -> str:
    """Text that shows as it is, on one line, in a paragraph or a table cell."""
    return "<br>".join(re.sub(r"[\\`*_\[\]<>|&~$#@]", r"\\\g<0>", text).splitlines())


def code(text: str) -> str:
    """One line of text as a code span for a table cell."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return fence + padding + " ".join(text.replace("|", "\\|").splitlines()) + padding + fence
