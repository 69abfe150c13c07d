"""The error that bad input raises, and the spelling suggestions that go into it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from trainstack.documents.credentials import masked_flag, without_quoted_secrets

_FEW_NAMES = 30


@dataclass(frozen=True)
class Location:
    """A place in a file, or a flag. Lines and columns count from 1."""

    file: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class TrainstackError(Exception):
    """Input that can't be used: where it is, what is wrong, and what to do about it."""

    def __init__(self, cause: str, location: Location | None = None, remedy: str | None = None) -> None:
        cause, remedy = without_quoted_secrets(cause), remedy and without_quoted_secrets(remedy)
        # A flag's value that is typed in the wrong place is taken for a file's name.
        if location and any(sign in location.file for sign in "=@"):
            location = replace(location, file=masked_flag(location.file))
        super().__init__(cause, location, remedy)
        self.cause = cause
        self.location = location
        self.remedy = remedy

    def __reduce__(self) -> tuple[object, ...]:
        """An error passes between processes, whatever arguments its class takes."""
        return Exception.__new__, (type(self), *self.args), self.__dict__

    @staticmethod
    def of(error: OSError) -> "TrainstackError":
        """What the operating system refused, as an error of ours."""
        if error.filename and error.strerror:
            return TrainstackError(error.strerror, Location(str(error.filename)))
        return TrainstackError(str(error))

    @property
    def message(self) -> str:
        """The cause and the remedy, without the location."""
        if not self.remedy:
            return self.cause
        return f"{self.cause}{'' if self.cause.endswith(('.', '?')) else '.'} {self.remedy}"

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


YamlFault = Literal["syntax", "duplicate-key", "limit", "encoding"]


class YamlError(TrainstackError):
    """Text that isn't usable YAML. `kind` lets lint turn it into the right finding."""

    def __init__(
        self,
        kind: YamlFault,
        cause: str,
        location: Location,
        remedy: str | None = None,
        path: tuple[str | int, ...] = (),
    ) -> None:
        super().__init__(cause, location, remedy)
        self.args = (kind, *self.args, path)
        self.kind = kind
        self.path = path


def nearest(word: str, options: Iterable[str], likeness: float = 0.6) -> str | None:
    """The option that `word` is most likely a misspelling of, if any is close. Case doesn't count."""
    import difflib

    word, by_folded = word[:256].lower(), {option.lower(): option for option in sorted(options)}
    names = sorted(by_folded, reverse=True)
    if len(names) > _FEW_NAMES:
        # rapidfuzz is quick over thousands, but also likes names that merely share scattered letters.
        from rapidfuzz import fuzz, process

        names = [name for name, _, _ in process.extract(word, names, scorer=fuzz.ratio, limit=5)]
    match = difflib.get_close_matches(word, names, n=1, cutoff=likeness)
    return by_folded[match[0]] if match else None


def did_you_mean(word: str, options: Iterable[str], *, listing: str | None = None) -> str:
    """A remedy that suggests the nearest option, or "". With `listing` as its label, all options follow."""
    known = sorted(set(options))
    match = nearest(word, known)
    sentences = [f"Did you mean '{match}'?"] if match else []
    if listing and known:
        sentences.append(f"{listing}: {', '.join(known)}.")
    return " ".join(sentences)
