"""Closes an attempt whose pods have ended, and says why they did."""

from collections.abc import Callable
from dataclasses import replace

from ..facts import Exit, Pod
from . import tracebacks
from .hours import added, end_of, span_of, summed
from .observing import UNSEEN, with_attempt
from .records import Attempt, Ending, Hang, Record

ReadLog = Callable[[str, str], list[str]]
"""Gives the last lines of a pod's container."""

MOST_ATTEMPTS, MOST_NODES = 30, 64
_OF_A_LOST_NODE = ("DeletionByTaintManager", "DeletionByPodGC")
_TIMING_OUT_SECONDS = 180
"""Ranks that give up on a hung peer print their errors, and end within this."""


def ended_at(record: Record, attempt: Attempt, now: float) -> float:
    """0 while a pod runs, or another may come, or the job's own state has yet to follow."""
    ends = [end_of(pod, now) for pod in attempt.pods.values()]
    if attempt.ending or not all(ends):
        return 0
    end, was_lost = max(ends), any(pod.lost for pod in attempt.pods.values())
    is_over = record.outcome or record.is_suspended or attempt.number < record.attempts[-1].number
    return end if is_over or (was_lost and now > end + 30) else 0


def closed(record: Record, attempt: Attempt, ending: Ending, now: float) -> Record:
    """The record, with that attempt's sums in place of its pods, and within its limits."""
    done = summed(attempt, now)
    hang = done.hang and replace(done.hang, until=done.hang.until or done.end)
    nodes = {"nodes": done.nodes[:MOST_NODES], "more_nodes": len(done.nodes[MOST_NODES:])}
    done = replace(done, ending=ending, hang=hang, pods={}, share=0, share_since=0, **nodes)  # type: ignore[arg-type]
    record = with_attempt(record, done)
    while len(record.attempts) > MOST_ATTEMPTS and record.attempts[0].ending:
        spans = [
            each for each in (record.earlier, span_of(record, record.attempts[0], now)) if each and each.held
        ]
        record = replace(record, attempts=record.attempts[1:], earlier=added(spans) if spans else None)
    return record


def ending_of(
    record: Record, attempt: Attempt, read_log: ReadLog, eviction: Callable[[], Ending | None]
) -> Ending:
    """`eviction` asks Kueue whether it suspended the job."""
    is_cut = any(pod.is_cut for pod in attempt.pods.values())
    if attempt.number == record.attempts[-1].number and record.outcome == "complete":
        return Ending("complete", "it completed.")
    if attempt.hang and attempt.hang.is_restarted:
        return _hung(attempt.hang, "it hung, and was restarted.")
    return replace(_trouble(attempt, read_log) or _stop(record, attempt, eviction), is_cut=is_cut)


def _trouble(attempt: Attempt, read_log: ReadLog) -> Ending | None:
    taken = min((pod for pod in attempt.pods.values() if pod.taken), key=lambda pod: pod.lost, default=None)
    if crash := _first_crash(attempt, read_log):
        pod, exit, lines = crash
        is_victim = _is_victim(exit, lines)
        if not taken or (exit.at < taken.lost and not is_victim):
            hang = attempt.hang
            was_hung = hang and (hang.until or exit.at) >= exit.at - _TIMING_OUT_SECONDS
            if hang and was_hung and not tracebacks.own_error(lines) and exit.reason != "OOMKilled":
                return _hung(hang, "it hung, and then failed.")
            return _crashed(attempt, pod, exit, lines)
    if not taken:
        return None
    is_lost = taken.taken in _OF_A_LOST_NODE
    message = f"the cluster took {_who(taken)}: {(taken.disruption or taken.taken).rstrip('.')}."
    return Ending("node-lost" if is_lost else "evicted", message, taken.name, taken.node, blames_node=is_lost)


def _first_crash(attempt: Attempt, read_log: ReadLog) -> tuple[Pod, Exit, list[str]] | None:
    """The first to end, unless its log says that it lost a peer, and that of one soon after it doesn't."""
    exits = [(pod, pod.exit) for pod in attempt.pods.values() if pod.exit and not pod.exit.was_stopped]
    exits.sort(key=lambda each: (each[1].order, each[1].at, each[1].code != 137))
    soon = (each for each in exits if each[1].at - exits[0][1].at <= tracebacks.OVERTAKING_SECONDS)
    first = None
    for pod, exit in soon:
        lines = tracebacks.programs_lines(read_log(pod.name, exit.container))
        if not _is_victim(exit, lines):
            return pod, exit, lines
        first = first or (pod, exit, lines)
    return first


def _is_victim(exit: Exit, lines: list[str]) -> bool:
    return exit.reason != "OOMKilled" and tracebacks.lost_a_peer(lines, exit.code)


def _crashed(attempt: Attempt, pod: Pod, exit: Exit, lines: list[str]) -> Ending:
    """The message quotes no line of the log, which may hold a secret."""
    fault, is_victim = tracebacks.fault_of(lines, exit.code, exit.reason), _is_victim(exit, lines)
    what = {"out-of-memory": "ran out of memory", "bad-command": "couldn't run its command"}.get(fault)
    what = what or ("lost a peer" if is_victim else "failed first")
    speaks_for_all = pod.has_launcher and len(attempt.pods) > 1
    blames_node = fault == "crash" and not is_victim and not speaks_for_all
    message = f"{_who(pod)} {what}: {tracebacks.how_it_ended(lines, exit.code)}."
    return Ending(fault, message, pod.name, pod.node, exit, blames_node)


def _hung(hang: Hang, what: str) -> Ending:
    return Ending("hung", f"{what} {hang.finding}", hang.pod, hang.node, blames_node=bool(hang.node))


def _stop(record: Record, attempt: Attempt, eviction: Callable[[], Ending | None]) -> Ending:
    """Its pods were deleted, or are gone."""
    lost = [pod for pod in attempt.pods.values() if pod.lost]
    first = min(lost, key=lambda pod: pod.lost, default=None)
    is_last = attempt.number == record.attempts[-1].number
    if is_last and record.reason == "DeadlineExceeded":
        return Ending("deadline", "it passed its deadline.")
    if first and record.suspended >= attempt.newest and abs(record.suspended - first.lost) <= 30:
        was_first_queued = record.suspended <= record.created + 5 and record.suspended < first.lost - 2
        if not was_first_queued:
            return eviction() or Ending("suspended", "it was suspended.")
    if is_last and record.outcome == "cancelled" and record.reason != UNSEEN:
        return Ending("cancelled", "it was cancelled.")
    if is_last and record.outcome == "failed":
        return Ending("failed", f"it failed: {(record.message or record.reason).rstrip('.')}.")
    if attempt.has_gap or not first:
        return Ending("unseen", "no recorder saw how it ended.")
    if said := next((pod.stopped for pod in lost if pod.stopped), ""):
        return Ending("restarting", f"its agents stopped it, as {said.rstrip('.')}.")
    return Ending("restarting", f"{_who(first)} was deleted.", first.name, first.node)


def _who(pod: Pod) -> str:
    return f"the pod {pod.name} on {pod.node or 'no node'}"
