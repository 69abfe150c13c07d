"""The outcome of a check, and the report on a cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal, TypeVarTuple, get_args

from trainstack.cluster.live import Forbidden, Live, Unreadable
from trainstack.cluster.wanted import Wanted
from trainstack.documents import dump_json
from trainstack.documents.secrets import Scrubber
from trainstack.documents.tables import table

Ts = TypeVarTuple("Ts")

BASIC_KINDS = ("ClusterTrainingRuntime", "ConfigMap", "Secret")
"""The kinds of a bundle's objects that the caller must be able to read. Others are skipped if it can't."""

Status = Literal["pass", "warn", "fail", "skip"]
Judgement = tuple[Status, str]
"""A status, and a message that says what was found, then what to do."""


@dataclass(frozen=True)
class Result:
    """One row of a report. `check` is a stable id, and `subject` what it was applied to."""

    check: str
    subject: str
    status: Status
    message: str


@dataclass(frozen=True)
class ClusterReport:
    """With `strict`, a warning fails too."""

    server: str
    results: tuple[Result, ...]
    strict: bool = False
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        failing = ("fail", "warn") if self.strict else ("fail",)
        return not any(result.status in failing for result in self.results)

    def as_json(self) -> str:
        return dump_json({"server": self.server, "ok": self.ok, "checks": list(map(asdict, self.results))})

    def as_text(self) -> str:
        rows = [(each.status, each.check, each.subject, each.message) for each in self.results]
        counts = Counter(result.status for result in self.results)
        totals = ", ".join(f"{counts[status]} {status}" for status in get_args(Status) if counts[status])
        printable = [[_one_line(cell) for cell in row] for row in rows]
        return f"{table(('STATUS', 'CHECK', 'SUBJECT', 'MESSAGE'), printable)}\n{self.server}: {totals}\n"


def report_on(
    live: Live, wanted: Wanted, results: Iterable[Result], *, strict: bool, show_secrets: bool
) -> ClusterReport:
    """A server's or a controller's words may quote the bundle's secrets."""
    if show_secrets:
        return ClusterReport(live.server, tuple(results), strict, wanted.notes)
    scrubber = Scrubber(wanted.secrets())
    names = " ".join(dict.fromkeys(f"{each.namespace}/{each.name}" for _, each in wanted.objects))
    told = (replace(row, message=scrubber.sentence(row.message, f"{row.subject} {names}")) for row in results)
    return ClusterReport(scrubber.message(live.server), tuple(told), strict, wanted.notes)


def attempt(
    check: str, subject: str, judge: Callable[[*Ts], Judgement | None], *args: *Ts, optional: bool = False
) -> Iterator[Result]:
    """The result of `judge(*args)`, if any. What can't be read fails a check, as nothing was shown to hold.

    An `optional` check is skipped if the caller lacks a permission. A new check that needs a new permission
    must be one, so that a role which was enough stays enough.
    """
    try:
        if outcome := judge(*args):
            yield Result(check, subject, *outcome)
    except Unreadable as error:
        yield Result(check, subject, *unreadable(error, optional=optional))


def unreadable(error: Unreadable, *, optional: bool) -> Judgement:
    return "skip" if optional and isinstance(error, Forbidden) else "fail", str(error)


def guarded(check: str, subject: str, results: Iterable[Result]) -> Iterator[Result]:
    """Lazily made results, ended by a failure if something can't be read."""
    try:
        yield from results
    except Unreadable as error:
        yield Result(check, subject, "fail", str(error))


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
