"""What `usage` answers: GPU hours by team and user, the nodes that jobs fail on, and the gaps in both."""

import csv
import io
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainstack.cluster.jobs.history import History
from trainstack.cluster.jobs.words import as_keys
from trainstack.documents import dump_json
from trainstack.documents.secrets import scrub
from trainstack.documents.tables import printable, table
from trainstack.documents.trees import grouped
from trainstack.resident.facts import stamp
from trainstack.resident.recorder.hours import added, spans_of, within
from trainstack.resident.recorder.records import Gap, Record, Span

_LEAST_JOBS = 2
_MOST_SHOWN = 5
_AMOUNTS = ("gpu", "own_gpu", "borrowed_gpu", "lost_gpu", "failed_gpu", "hung_gpu")


@dataclass(frozen=True)
class Hours:
    """Of a team, or of one of its `users`. A user who is not known has no name."""

    name: str | None
    gpu_hours: float
    own_gpu_hours: float
    borrowed_gpu_hours: float
    lost_gpu_hours: float
    """The sum of the next two."""
    failed_gpu_hours: float
    hung_gpu_hours: float
    users: tuple["Hours", ...] = ()

    @property
    def amounts(self) -> dict[str, float]:
        return {f"{each}_hours": getattr(self, f"{each}_hours") for each in _AMOUNTS}


@dataclass(frozen=True)
class Failure:
    job: str
    id: str
    attempt: int
    time: str
    cause: str
    message: str


@dataclass(frozen=True)
class SuspectNode:
    name: str
    failed_jobs: int
    """How many different jobs failed there first."""
    jobs: int
    """How many different jobs ran there."""
    completed_since: int
    """How many attempts there have completed since the last of those failures."""
    cordon: str
    evidence: tuple[Failure, ...]


@dataclass(frozen=True)
class DataGap:
    start: str
    end: str
    affects_hours: bool
    message: str


@dataclass(frozen=True)
class Usage:
    since: str
    until: str
    teams: tuple[Hours, ...]
    nodes: tuple[SuspectNode, ...]
    gaps: tuple[DataGap, ...]
    notes: tuple[str, ...] = ()

    def as_json(self) -> str:
        teams = [{**_keys(team), "users": list(map(_keys, team.users))} for team in self.teams]
        nodes = [as_keys({**vars(each), "evidence": list(map(vars, each.evidence))}) for each in self.nodes]
        gaps = [as_keys(vars(each)) for each in self.gaps]
        return dump_json({**vars(self), "teams": teams, "nodes": nodes, "gaps": gaps})

    def as_csv(self) -> str:
        """A row for each user of each team, so that a column adds up to the whole."""
        text = io.StringIO()
        rows = csv.writer(text, lineterminator="\n")
        rows.writerow(["team", "user", *as_keys({f"{each}_hours": 0 for each in _AMOUNTS})])
        for team in self.teams:
            for user in team.users:
                rows.writerow(
                    [_cell(team.name), _cell(user.name), *(f"{each:f}" for each in user.amounts.values())]
                )
        return text.getvalue()

    def as_text(self) -> str:
        rows = [
            [team.name or "", name, *(f"{amount:.2f}" for amount in each.amounts.values())]
            for team in self.teams
            for name, each in (("(all)", team), *((printable(x.name or "(unknown)"), x) for x in team.users))
        ]
        header = ("TEAM", "USER", "GPU HOURS", "OWN", "BORROWED", "LOST", "FAILED", "HUNG")
        lines = [line for each in self.nodes for line in _node_lines(each)]
        lines += (
            ["", "Gaps:", *(f"  {x.start} to {x.end}: {x.message}" for x in self.gaps)] if self.gaps else []
        )
        return f"From {self.since} to {self.until}\n{table(header, rows)}" + "".join(
            f"{printable(x)}\n" for x in lines
        )


def _keys(hours: Hours) -> dict[str, object]:
    return {"name": hours.name, **as_keys(hours.amounts)}


def _cell(text: str | None) -> str:
    """A spreadsheet would run text that starts as a formula does."""
    shown = printable(text or "")
    return f"'{shown}" if shown.startswith("\t") or shown.lstrip().startswith(("=", "+", "-", "@")) else shown


def _node_lines(node: SuspectNode) -> list[str]:
    said = f"{node.failed_jobs} of the {node.jobs} jobs that ran on {node.name} failed there first."
    latest = node.evidence[-_MOST_SHOWN:]
    evidence = (f"  {each.time} {each.job}, attempt {each.attempt}: {each.message}" for each in latest)
    since = f"Attempts that have completed there since: {node.completed_since}."
    return ["", f"{said} {since}", *evidence, f"  To keep new pods off it: {node.cordon}"]


def usage_of(history: History, seconds: int) -> Usage:
    now, records = history.now, history.records(with_jobs=False)
    start, totals = now - seconds, history.totals()
    through = {namespace: total.through for namespace, total in sorted(totals, key=lambda x: x[1].through)}
    spans = [(namespace, span) for namespace, total in totals for span in total.spans]
    for record in records:
        if not _is_in_a_total(history, record, through.get(record.namespace, 0)):
            spans += ((record.namespace, span) for span in spans_of(record, now))
    parts = ((namespace, within(span, start, now)) for namespace, span in spans if span.end >= start)
    teams = grouped((namespace, part) for namespace, part in parts if part.held)
    if history.namespace and not teams:
        teams = {history.namespace: []}
    hours = tuple(_of_team(name, teams[name]) for name in sorted(teams))
    gaps = tuple(sorted(_gaps(history, records, start), key=lambda each: each.start))
    missing = "so deleted pods, hangs and borrowing may be missing from the hours."
    notes = (*([f"{history.absence}, {missing}"] if history.absence else []), *history.notes)
    return Usage(stamp(start), stamp(now), hours, tuple(_suspects(records, start)), gaps, notes)


def _is_in_a_total(history: History, record: Record, through: float) -> bool:
    """A record may outlast its sweep for a moment, and a job its record for good."""
    if record.uid in history.stored_uids:
        return 0 < record.closed <= through
    return bool(record.outcome) and record.created <= through


def _of_team(name: str, spans: Sequence[Span]) -> Hours:
    users = [_hours(user or None, own) for user, own in grouped((each.user, each) for each in spans).items()]
    return _hours(name, spans, tuple(sorted(users, key=lambda each: (-each.gpu_hours, each.name or ""))))


def _hours(name: str | None, spans: Sequence[Span], users: tuple[Hours, ...] = ()) -> Hours:
    whole = added(spans or [Span("", 0, 0)])
    lost = whole.failed + whole.hung
    seconds = (whole.held, whole.held - whole.borrowed, whole.borrowed, lost, whole.failed, whole.hung)
    held, own, borrowed, lost, failed, hung = (round(each / 3600, 6) for each in seconds)
    return Hours(name, held, own, borrowed, lost, failed, hung, users)


def _suspects(records: Sequence[Record], start: float) -> list[SuspectNode]:
    """A job that is submitted again under its name is the same job, as its fault may be its own."""
    ended = [
        (one, each, each.ending)
        for one in records
        for each in one.attempts
        if each.ending and each.end >= start
    ]
    ran = grouped(
        (node, (one, each, ending)) for one, each, ending in ended for node in {*each.nodes, ending.node}
    )
    found = []
    for node, there in ran.items():
        failures = [
            Failure(
                f"{one.namespace}/{one.job}",
                one.name,
                each.number,
                stamp(each.end),
                end.id,
                scrub(end.message, ()),
            )
            for one, each, end in there
            if end.blames_node and end.node == node
        ]
        if node and (count := len({each.job for each in failures})) >= _LEAST_JOBS:
            failures.sort(key=lambda each: (each.time, each.job))
            jobs = len({(one.namespace, one.job) for one, _, _ in there})
            good = sum(
                end.id == "complete" and stamp(each.start) > failures[-1].time for _, each, end in there
            )
            found.append(
                SuspectNode(node, count, jobs, good, f"kubectl cordon {shlex.quote(node)}", tuple(failures))
            )
    return sorted(found, key=lambda each: (-each.failed_jobs, each.name))


def _gaps(history: History, records: Sequence[Record], start: float) -> Iterator[DataGap]:
    status, now = history.status, history.now
    if not status:
        yield DataGap(stamp(start), stamp(now), True, f"{history.absence}.")
        return
    if start < status.since:
        yield DataGap(stamp(start), stamp(status.since), True, "No recorder ran yet.")
    for gap in (*status.gaps, *([] if history.is_recorded else [Gap(status.seen, now)])):
        if gap.end >= start:
            lacks = "It caught up on the hours, but not on hangs, submitters or deleted pods' logs."
            said = lacks if gap.is_caught_up else "Pods that went in that time count only up to its start."
            yield DataGap(
                stamp(gap.start), stamp(gap.end), not gap.is_caught_up, f"The recorder was down. {said}"
            )
    for record in records:
        if numbers := [
            each.number for each in record.attempts if each.has_gap and (each.end or now) >= start
        ]:
            which = ", ".join(map(str, numbers))
            said = f"Pods of {record.namespace}/{record.job} went unseen, in attempt {which}."
            yield DataGap(stamp(record.created), stamp(record.ended or now), True, said)
