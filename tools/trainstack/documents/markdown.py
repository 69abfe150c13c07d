"""Putting users' text into Markdown so that it stays text."""

import re


def escape(text: str) -> str:
    """Text that shows as it is, on one line, in a paragraph or a table cell."""
    return "<br>".join(re.sub(r"[\\`*_\[\]<>|&~$#@]", r"\\\g<0>", text).splitlines())


def code(text: str) -> str:
    """One line of text as a code span for a table cell."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return fence + padding + " ".join(text.replace("|", "\\|").splitlines()) + padding + fence
