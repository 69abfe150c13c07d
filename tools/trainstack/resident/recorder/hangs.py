"""Tells a hung job from a quiet one, and names the pod that stopped. docs/hangs.md has the rules."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..client import Object
from ..facts import VERDICT, program_of
from ..names import HANG_SECONDS, ON_HANG
from .records import Hang
from .streams import SECOND, Line

LastLines = Callable[[str, str, int], list[Line]]
"""Gives so many of a pod's container."""

LEAST_SECONDS = 120
_STARTING_BEATS, _ENOUGH_BEATS = 5, 10
_SPINNING_FACTOR = 5
_TWO_LOOKS_SECONDS = 20
"""Only then has each agent looked at a whole stretch of the silence."""
# What a rank does that may hold the others up, the likeliest first. The last two are also ways to wait.
_SUSPECTS = {
    "disk": "waits for a disk or a file system",
    "sleeps": "sleeps outside a collective",
    "idle": "is idle outside a collective, as one that waits for input is",
    "waits": "waits for a lock or a thread, and uses no CPU",
    "spins": "keeps a CPU busy",
}


@dataclass(frozen=True)
class Rhythm:
    """A beat is a second in which a pod printed. The first few, of its start, set no `longest` pause."""

    first: int = 0
    last: int = 0
    beats: int = 0
    longest: int = 0

    def after(self, second: int) -> "Rhythm":
        if second <= self.last:
            return self
        pause = second - self.last if self.beats > _STARTING_BEATS else 0
        first = self.first if self.beats > _STARTING_BEATS else second
        return Rhythm(first, second, self.beats + 1, max(self.longest, pause))

    @property
    def limit(self) -> float | None:
        """The silence that is far longer than its own. None if it has no rhythm."""
        if self.beats < _ENOUGH_BEATS:
            return None
        mean = (self.last - self.first) / (self.beats - _STARTING_BEATS - 1)
        return max(LEAST_SECONDS, round(10 * mean), 3 * self.longest)


@dataclass(frozen=True)
class Watched:
    """A pod whose program runs."""

    name: str
    node: str
    started: float
    container: str
    has_agent: bool
    seconds: int | None
    """Its runtime's `hangSeconds`."""
    restarts: bool


def watched(pod: Object, started: float) -> Watched:
    marks, spec = pod["metadata"].get("annotations", {}), pod["spec"]
    has_agent = any(each["name"] == VERDICT for each in spec["containers"])
    seconds = int(given) if (given := marks.get(HANG_SECONDS, "")).isdecimal() else None
    name, restarts = pod["metadata"]["name"], marks.get(ON_HANG) == "restart"
    return Watched(name, spec.get("nodeName", ""), started, program_of(spec), has_agent, seconds, restarts)


@dataclass(frozen=True)
class _Rank:
    pod: Watched
    rank: str
    does: str
    stirs: bool = False


def examine(
    pods: Sequence[Watched], rhythms: Iterable[Rhythm], last_lines: LastLines, now: float
) -> Hang | None:
    """It reads each log's last line anew, so that a broken stream can't pass for silence."""
    rhythm = max(rhythms, key=lambda each: each.beats, default=Rhythm())
    given = pods[0].seconds
    printed = max(
        (at // SECOND for pod in pods for at, _ in last_lines(pod.name, pod.container, 1)), default=0
    )
    since, limit = max(printed, *(pod.started for pod in pods)), given or rhythm.limit or LEAST_SECONDS
    if now - since < max(limit, _TWO_LOOKS_SECONDS):
        return None
    pictures = {pod: _picture(last_lines(pod.name, VERDICT, 1)) if pod.has_agent else {} for pod in pods}
    if stopped := [
        _Rank(pod, rank, "") for pod, seen in pictures.items() for rank in seen.get("stopped", ())
    ]:
        return _named(Hang(since, limit, ""), stopped, "is stopped by a signal, such as SIGSTOP")
    if any(seen.get("working") for seen in pictures.values()):
        return None
    since = max(since, *(seen.get("worked", 0) for seen in pictures.values()))
    ranks = [_Rank(pod, **each) for pod, seen in pictures.items() for each in seen.get("ranks", ())]
    hang = _with_culprit(Hang(since, limit, ""), ranks)
    # Ranks that all keep going may be computing: a GPU's host spins then, as it does in a collective.
    is_lively = ranks and (all(each.stirs for each in ranks) or all(each.does == "spins" for each in ranks))
    if not rhythm.limit and (is_lively or not given or not (printed or hang.pod)):
        return None
    may_compute = all(each.does in ("spins", "waits") for each in ranks) and not given
    if may_compute and (not ranks or any(each.does == "spins" for each in ranks)):
        hang = replace(hang, limit=limit * _SPINNING_FACTOR)
    return hang if now - since >= hang.limit else None


def _picture(lines: list[Line]) -> Object:
    """What the pod's agent last said of its processes."""
    with suppress(ValueError):
        if lines and isinstance(said := json.loads(lines[0][1]), dict):
            return said
    return {}


def _with_culprit(hang: Hang, ranks: Sequence[_Rank]) -> Hang:
    for doing, words in _SUSPECTS.items():
        odd = [each for each in ranks if each.does == doing]
        most = (len(ranks) - (doing in ("waits", "spins"))) // 2
        if 0 < len(odd) <= most:
            return _named(hang, odd, f"{words}, while the other ranks wait")
    why = "its ranks all look alike, or differ in no telling way" if ranks else "its processes can't be seen"
    if len(ranks) == 1:
        return _named(hang, ranks, _SUSPECTS.get(ranks[0].does, "does nothing"))
    return replace(hang, finding=f"Can't tell which pod stopped: {why}.")


def _named(hang: Hang, ranks: Sequence[_Rank], words: str) -> Hang:
    first, others = ranks[0], sorted({each.pod.name for each in ranks} - {ranks[0].pod.name})
    who = f"rank {first.rank}" if first.rank else "a process"
    finding = f"The pod {first.pod.name} on {first.pod.node} stopped: {who} {words}."
    if others:
        more = f" and {len(others) - 3} more" if len(others) > 3 else ""
        finding += f" So did {', '.join(others[:3])}{more}."
    return replace(hang, finding=finding, pod=first.pod.name, node=first.pod.node)
