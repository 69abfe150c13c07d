"""Our own code, as a bundle carries it. Helm stores a release in 1 MiB."""

import re


def without_comments(source: str) -> str:
    """It keeps the numbers of the lines. Tests show that it changes the code of none of our files.

    >>> without_comments('x = 1  # one')
    'x = 1'
    """
    return re.sub(r'(?m)^( *)""".*"""$', r"\1...", re.sub(r"(?m)  # .*$", "", source))


def without_comment_lines(script: str) -> str:
    """The same for a shell script, in which only a whole line is sure to be a comment."""
    return re.sub(r"(?m)^ *#(?!!).*$", "", script)
