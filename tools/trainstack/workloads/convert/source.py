"""A job that is being converted. It knows which of its fields were used, so that none is dropped unnamed."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trainstack.documents import FieldPath, Location, TrainstackError, dig, format_path
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import shown

Count = int | str
"""A number, or the placeholder that stands for one."""

FILL_IN = "Fill it in first: envsubst < FILE | trainstack convert -"
_PLACEHOLDER = re.compile(r"\$\{?[A-Za-z_]")


def has_placeholder(value: object) -> bool:
    """Whether it is text with `$NAME` or `${NAME}` in it."""
    return isinstance(value, str) and bool(_PLACEHOLDER.search(value))


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with every text changed, keys included."""
    if isinstance(value, dict):
        return {change(key): each_text(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class Difference:
    """A way in which a TrainJob is not the job that it came from."""

    location: Location
    object: str
    path: str
    message: str
    is_loss: bool
    """Whether the field has no equal, or may mean something else now. Otherwise it has a new form."""


class OldJob:
    def __init__(self, manifest: Manifest, others: Sequence[Manifest]) -> None:
        self.manifest = manifest
        self._others = others
        self.differences: list[Difference] = []
        self._taken: set[FieldPath] = set()

    def neighbours(self, kind: str) -> list[Manifest]:
        """The inputs of that kind that may go to the job's namespace."""
        own = self.manifest.namespace
        return [
            each for each in self._others if each.kind == kind and (not own or each.namespace in ("", own))
        ]

    def peek(self, *path: str | int) -> Any:
        return dig(self.manifest.data, *path)

    def take(self, *path: str | int) -> Any:
        """The value of a field, for which the caller now answers. None if it is absent."""
        self._taken.add(path)
        return self.peek(*path)

    def text(self, *path: str | int) -> str | None:
        value = self.take(*path)
        if value is not None and not isinstance(value, str):
            raise self.refusal(path, "it must be text", "Put it in quotes.")
        return value

    def flag(self, *path: str | int) -> bool:
        value = self.take(*path)
        if value is not None and not isinstance(value, bool):
            raise self.refusal(path, "it must be true or false")
        return bool(value)

    def count(self, *path: str | int) -> Count | None:
        value = self.take(*path)
        is_count = isinstance(value, int) and not isinstance(value, bool) and value >= 0
        if not (value is None or is_count or has_placeholder(value)):
            raise self.refusal(path, f"it must be a whole number, not {shown(value)}")
        return value  # type: ignore[no-any-return]

    def number(self, count: Count, path: FieldPath, use: str) -> int:
        """A count to calculate with. `use` says what for."""
        if isinstance(count, str):
            raise self.refusal(path, f"{count} is a placeholder, and {use}", FILL_IN)
        return count

    def lose(self, path: FieldPath, message: str) -> None:
        self._differ(path, message, is_loss=True)

    def note(self, path: FieldPath, message: str) -> None:
        self._differ(path, message, is_loss=False)

    def refusal(self, path: FieldPath, cause: str, remedy: str | None = None) -> TrainstackError:
        cause = f"{self.manifest.title} can't be converted: {format_path(path)}: {cause}"
        return TrainstackError(cause, self.manifest.locate(path), remedy)

    def untaken(self, path: FieldPath = ()) -> Iterator[FieldPath]:
        """The fields that say something, and that nobody has answered for."""
        value = self.peek(*path)
        if path in self._taken or value in (None, {}, []):
            return
        if isinstance(value, dict) and any(each[: len(path)] == path for each in self._taken):
            for key in value:
                yield from self.untaken((*path, key))
        else:
            yield path

    def _differ(self, path: FieldPath, message: str, *, is_loss: bool) -> None:
        where, title = self.manifest.locate(path), self.manifest.title
        self.differences.append(Difference(where, title, format_path(path), message, is_loss))
