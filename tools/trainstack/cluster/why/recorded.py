"""What only a job's record can tell: how an attempt ended whose pods are gone, and that a job hangs."""

from dataclasses import replace
from functools import partial, reduce

from trainstack.cluster.jobs.hiding import values_of
from trainstack.cluster.jobs.history import History, Job
from trainstack.cluster.jobs.reading import StoredLog, stored_logs
from trainstack.cluster.jobs.words import duration
from trainstack.cluster.live import name_of
from trainstack.cluster.why import watchdog
from trainstack.cluster.why.crashes import AGAIN, Quote, crash, with_log
from trainstack.cluster.why.model import MORE_TIME, Cause, State, completed, sentence
from trainstack.documents import TrainstackError
from trainstack.documents.secrets import Scrubber, scrub, secrets_in
from trainstack.resident.client import ApiError
from trainstack.resident.facts import PROGRAM, stamp
from trainstack.resident.recorder import hangs, streams
from trainstack.resident.recorder.observing import UNSEEN
from trainstack.resident.recorder.records import Attempt, Hang
from trainstack.resident.recorder.tracebacks import programs_lines

_FAILURES = ("crash", "out-of-memory", "bad-command", "hung", "deadline", "failed")
_REMEDIES = {
    "hung": "Read that pod's log, and check its node.",
    "deadline": MORE_TIME,
}
_LINES_OF_A_RHYTHM = 300


def of_job(history: History, job: Job, show_secrets: bool) -> Cause:
    """Of one that has ended."""
    record, last = job.record, job.record.last
    if record.outcome == "complete":
        return completed(last.number if last else 0, f"That was at {stamp(record.ended)}.")
    if record.reason == UNSEEN:
        message = "it was deleted while no recorder ran, and may have ended before."
        return Cause("unseen", State.CANCELLED, message, details=earlier_attempts(job))
    if record.outcome == "cancelled":
        is_ending = last and not last.ending
        details = (*["Its pods are still ending."] * bool(is_ending), *earlier_attempts(job))
        return Cause(
            "cancelled", State.CANCELLED, f"it was deleted at {stamp(record.ended)}.", details=details
        )
    cause = watchdog.ending({"reason": record.reason, "message": record.message})
    if not cause and last and last.ending:
        cause = of_attempt(history, job, last, show_secrets)
    cause = cause or Cause("failed", State.FAILED, sentence(scrub(record.message or record.reason, ())))
    return replace(cause, state=State.FAILED, details=(*cause.details, *earlier_attempts(job)))


def earlier_attempts(job: Job) -> tuple[str, ...]:
    """The latest few."""
    ended = [(each.number, each.ending) for each in job.record.attempts[:-1] if each.ending]
    return tuple(f"Attempt {number} had ended: {scrub(ending.message, ())}" for number, ending in ended[-3:])


def of_attempt(history: History, job: Job, attempt: Attempt, show_secrets: bool) -> Cause:
    """Of one that has its ending."""
    ending, title = attempt.ending, f"{job.record.namespace}/{job.record.name}"
    assert ending
    state = (
        State.SUCCEEDED
        if ending.id == "complete"
        else State.FAILED
        if ending.id in _FAILURES
        else State.ENDED
    )
    cause = Cause(ending.id, state, scrub(ending.message, ()), _REMEDIES.get(ending.id, ""))
    container = ending.exit.container if ending.exit else PROGRAM
    logs = stored_logs(history, job.record, attempt.number) if state is State.FAILED else {}
    if log := logs.get((ending.pod, container)):
        lines, quote = programs_lines(log.excerpt.last_lines()), _quote(history, job, log, show_secrets)
        if ending.exit:
            read = f"`trainstack logs {title} --attempt {attempt.number}`"
            cause = crash(f"the pod {ending.pod} on {ending.node}", ending.exit, lines, quote, read)
        cause = with_log(cause, lines, quote)
    if attempt is not job.record.last:
        cause = replace(cause, remedy=cause.remedy.removesuffix(AGAIN))
    ran = [f"The attempt held its nodes from {stamp(attempt.start)} to {stamp(attempt.end)}."] * bool(
        attempt.nodes
    )
    cut = ["A program was killed before it had saved."] * ending.is_cut
    return replace(cause, state=state, details=(*cause.details, *ran, *cut))


def _quote(history: History, job: Job, log: StoredLog, show_secrets: bool) -> Quote:
    """The job's command is not kept, so random-looking words are hidden too."""
    if show_secrets:
        return str
    names = [name for each in log.secrets.values() for name in each]
    values, _ = values_of(history.live, job.record.namespace, names)
    return Scrubber([*values, *secrets_in({"env": dict(log.variables)})], lacks_some=True).log


def hung(history: History, job: Job) -> Cause | None:
    """Of a job that runs."""
    record, last = job.record, job.record.last
    if record.state not in ("running", "hung") or not last:
        return None
    is_watched = history.is_recorded and job.is_stored
    hang = (last.hang if record.state == "hung" else None) if is_watched else _examined(history, job, last)
    if not hang:
        return None
    silent = f"it has printed nothing for {duration(history.now - hang.since)}."
    limit = f"A silence of {duration(hang.limit)} counts as a hang of this job."
    look = f"Read `trainstack logs {job.title}{f' --pod {hang.pod}' * bool(hang.pod)}`."
    remedy = (
        "Wait: it is being restarted."
        if hang.is_restarted
        else f"{look} To restart the job, delete one of its pods."
    )
    return Cause("hung", State.HUNG, f"{silent} {hang.finding}", remedy, (limit,))


def _examined(history: History, job: Job, attempt: Attempt) -> Hang | None:
    """With no recorder, the rhythm is that of the last lines of the first and the last pod."""
    seen = ((item, attempt.pods.get(name_of(item))) for item in job.pods.get(attempt.number, ()))
    pods = [hangs.watched(item, pod.started) for item, pod in seen if pod and not pod.finished]
    if not pods or not pods[0].has_agent:
        return None
    read = partial(streams.last_lines, history.live, job.record.namespace)
    try:
        logs = (read(pod.name, pod.container, _LINES_OF_A_RHYTHM) for pod in {pods[0], pods[-1]})
        beats = ([at // streams.SECOND for at, _ in lines] for lines in logs)
        rhythms = [reduce(hangs.Rhythm.after, each, hangs.Rhythm()) for each in beats]
        if history.now - max(each.last for each in rhythms) < (pods[0].seconds or hangs.LEAST_SECONDS):
            return None
        return hangs.examine(pods, rhythms, read, history.now)
    except (ApiError, streams.NoLog, TimeoutError, TrainstackError):
        history.notes["Whether it hangs: a log of its pods can't be read."] = None
        return None
