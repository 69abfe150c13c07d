"""Taking known secrets out of text that may quote them: a log, or another program's error."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from urllib.parse import quote

from trainstack.documents import credentials
from trainstack.documents.credentials import Span, without

_SHORTEST = 4
"""Anything shorter turns up by chance."""
_WORDLIKE = 8
"""Fewer small letters or digits than this are also found inside other words and numbers."""
_PIECE = 12
"""So many characters of a longer secret are hidden even without the rest, which may be cut off or wrapped."""
_MOST_PIECES = 500_000

_QUOTED = re.compile(r"(?<=(?<!\w)')(?:[^'\n]|'(?=\w))++")
_SEPARATORS = re.compile(r"""[\s:=,;@&"'{}\[\]]+""")
_ENDS_IN_ESCAPE = re.compile(r"(?:\[[\d;]*[a-z]|\\[a-z]|\\x\w\w|\\u\w{4}|%\w\w)$")


class Scrubber:
    """Hides secrets whatever stands next to them, in time that grows with the text alone.

    >>> Scrubber(["hf_a1b2c3d4"]).log("GET /?next=%3Dhf_a1b2c3d4")
    'GET /?next=%3D***'
    """

    def __init__(self, secrets: Iterable[str], *, lacks_some: bool = False) -> None:
        """With `lacks_some`, there are more secrets than these. A log then loses each random-looking word."""
        forms = {form for each in set(secrets) for form in _forms(each) if len(form) >= _SHORTEST}
        step = 1 if sum(map(len, forms)) < _MOST_PIECES else _PIECE
        self._pieces = {
            form[at : at + _PIECE]
            for form in forms
            for at in (*range(0, len(form) - _PIECE, step), max(len(form) - _PIECE, 0))
        }
        self._starts = {piece[:_SHORTEST] for piece in self._pieces}
        self._lacks_some = lacks_some

    def log(self, text: str) -> str:
        """For what a user's program printed."""
        guessed = credentials.random_words(text) if self._lacks_some else ()
        return without(text, chain(self._found(text), credentials.in_log(text), guessed))

    def message(self, text: str) -> str:
        """For another program's error."""
        return without(text, chain(self._found(text), credentials.in_message(text)))

    def sentence(self, text: str, names: str = "") -> str:
        """For a sentence of ours, which may quote a value.

        A variable may be set to "worker", or to the job's name. So a short word is hidden only where it is
        quoted, and nothing is hidden that is part of `names`, which the report shows anyway.
        """
        found = (
            (start, end)
            for start, end in self._found(text)
            if text[start:end] not in names and not _is_prose(text, start, end)
        )
        return without(text, chain(found, credentials.in_message(text)))

    def _found(self, text: str) -> Iterator[Span]:
        for start in range(len(text) if self._starts else 0):
            if text[start : start + _SHORTEST] in self._starts:
                for end in range(start + _SHORTEST, min(start + _PIECE, len(text)) + 1):
                    if text[start:end] in self._pieces and not _is_inside_a_word(text, start, end):
                        yield start, end


def without_quoted_secrets(message: str) -> str:
    """A message may quote a flag or an address that it can't use.

    >>> without_quoted_secrets("'env.ANY=hush' and 'me:hush@example.com' are wrong")
    "'env.ANY=***' and '***@example.com' are wrong"
    """
    return _QUOTED.sub(lambda quoted: masked_flag(quoted[0]), Scrubber(()).message(message))


def masked_flag(text: str) -> str:
    """A flag as the user typed it, such as `--set trainer:env.X=a`, cut where a secret may start."""
    return without(text, credentials.in_setting(text))


def _forms(secret: str) -> Iterator[str]:
    """As it is, as programs escape it, and those of its parts that may be printed alone."""
    secret = secret.strip()
    yield from (secret, " ".join(secret.split()), json.dumps(secret)[1:-1], repr(secret)[1:-1])
    if len(secret) >= _WORDLIKE:
        written = secret.encode(errors="replace")
        yield from (quote(written, safe=""), base64.b64encode(written).decode().rstrip("="))
    yield from (line.strip() for line in secret.splitlines() if len(line.strip()) >= _WORDLIKE)
    yield from (secret[start:end].rpartition(":")[2] for start, end in credentials.in_message(secret))
    *parts, last = _SEPARATORS.split(secret)
    if ":" in secret:
        yield last
    yield from (part for part in (*parts, last) if len(part) >= _WORDLIKE and not _is_word(part[1:]))


def _is_word(text: str) -> bool:
    return text.isalpha() and text.islower()


def _is_inside_a_word(text: str, start: int, end: int) -> bool:
    """As "train" is in "trainer". The letter that ends a colour code or an escape is no part of a word."""
    found = text[start:end]
    is_alike = str.isdigit if found.isdigit() else _is_word
    if len(found) >= _WORDLIKE or not is_alike(found):
        return False
    before = text[max(start - 2 * _PIECE, 0) : start]
    return is_alike(text[end : end + 1]) or (is_alike(before[-1:]) and not _ENDS_IN_ESCAPE.search(before))


def _is_prose(text: str, start: int, end: int) -> bool:
    is_quoted = text[max(start - 2, 0) : start].endswith(("'", '"', "`", "=", ": "))
    return end - start < _WORDLIKE and _is_word(text[start:end]) and not is_quoted
