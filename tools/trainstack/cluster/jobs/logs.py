"""What `logs` answers."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from trainstack.cluster.jobs.following import follow
from trainstack.cluster.jobs.reading import Entry, Reading
from trainstack.cluster.jobs.words import as_keys
from trainstack.cluster.live import Unreadable
from trainstack.documents import TrainstackError
from trainstack.documents.tables import printable
from trainstack.resident.facts import PROGRAM
from trainstack.resident.recorder.records import Attempt

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mKA]")
_GUESSING = "A Secret of the job is gone or can't be read, so words that look random are hidden."


@dataclass(frozen=True)
class LogLine:
    time: datetime
    attempt: int
    pod: str
    container: str
    text: str
    is_remark: bool = False
    """Whether it says what is missing at this place, and is none of the program's."""

    def as_text(self, *, with_time: bool = False) -> str:
        label = self.pod if self.container == PROGRAM else f"{self.pod}/{self.container}"
        when = f"{self.time:%Y-%m-%dT%H:%M:%S.%f}Z " if with_time else ""
        return f"{when}[{label}] {'trainstack: ' * self.is_remark}{printable(self.text)}\n"

    def as_json(self) -> str:
        return json.dumps(as_keys({**vars(self), "time": self.time.isoformat()})) + "\n"


class JobLogs:
    """Iterate over it, once, for the lines. `notes` and `state` are final when that ends."""

    def __init__(
        self,
        reading: Reading,
        attempt: int | None,
        explain: Callable[[], str] | None,
        show_secrets: bool,
        progress: Callable[[str], None],
    ) -> None:
        """With `explain`, it follows the job, and asks that why the job doesn't run."""
        self._reading, self._explain = reading, explain
        self._show_secrets, self._progress = show_secrets, progress
        self.notes: tuple[str, ...] = ()
        attempts = reading.job.record.attempts
        last = attempts[-1].number if attempts else 0
        if attempt is None:
            attempt = max((each.number for each in attempts if _has_begun(each)), default=last)
            if last:
                self._note(f"This is attempt {attempt}. `--attempt N` shows another, from 0 to {last}.")
        elif not explain or reading.job.record.outcome:
            reading.job.require(attempt)
        self.attempt = attempt
        """The first that is shown."""

    @property
    def state(self) -> str:
        """The job's, as in `jobs`."""
        return self._reading.job.record.state

    def __iter__(self) -> Iterator[LogLine]:
        try:
            yield from self._lines()
        except Unreadable as error:
            raise TrainstackError(str(error).rstrip(".")) from None

    def _lines(self) -> Iterator[LogLine]:
        reading = self._reading
        yield from (self._line(self.attempt, each) for each in reading.so_far(self.attempt))
        self._note(*reading.history.notes)
        if self._explain:
            lines = follow(reading, self.attempt, self._explain, self._progress)
            yield from (self._line(*each) for each in lines)
        if not any(reading.read_up_to.values()):
            self._note(self._why_nothing())
        if reading.hider.lacks_some and not self._show_secrets:
            self._note(f"{_GUESSING} `--show-secrets` prints them.")

    def as_text(self) -> str:
        return "".join(each.as_text() for each in self)

    def as_json(self) -> str:
        """One object on each line."""
        return "".join(each.as_json() for each in self)

    def _note(self, *notes: str) -> None:
        for each in notes:
            if each not in self.notes:
                self.notes += (each,)
                self._progress(each)

    def _why_nothing(self) -> str:
        reading, job, absence = self._reading, self._reading.job, self._reading.history.absence
        if reading.pod and not reading.read_up_to:
            return f"No pod of attempt {self.attempt} with a log has '{reading.pod}' in its name."
        is_known = job.is_stored or not job.record.outcome
        if reading.read_up_to or job.pods.get(self.attempt) or (is_known and not job.record.attempts):
            return (
                f"{job.title} has printed nothing{'' if job.record.outcome else ' yet'}. It is {self.state}."
            )
        why = absence or "They never started, or their logs are past the recorder's limits of age and size"
        return f"The pods of attempt {self.attempt} are gone, and no log of theirs is kept. {why}."

    def _line(self, attempt: int, entry: Entry) -> LogLine:
        at, key, text = entry
        when = datetime.fromtimestamp(at // 1000 / 1e6, UTC)
        if isinstance(text, str):
            return LogLine(when, attempt, *key, text, is_remark=True)
        shown = _COLOURS.sub("", text.decode(errors="replace")).rstrip("\r").rpartition("\r")[2]
        return LogLine(when, attempt, *key, shown if self._show_secrets else self._reading.hider.hide(shown))


def _has_begun(attempt: Attempt) -> bool:
    return bool(attempt.nodes) or any(pod.started or pod.exit for pod in attempt.pods.values())
