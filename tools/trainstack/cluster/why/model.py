"""What `why` answers."""

from dataclasses import dataclass
from enum import StrEnum

from trainstack.documents import dump_json
from trainstack.documents.tables import printable

MORE_TIME = "Submit it again with a longer --time, or a larger activeDeadlineSeconds."


class State(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    WAITING = "waiting"
    """It may start with no one's help."""
    STUCK = "stuck"
    """Someone has to act."""
    HUNG = "hung"
    FAILED = "failed"
    CANCELLED = "cancelled"
    ENDED = "ended"
    """Of an attempt that the cluster or a user stopped."""


@dataclass(frozen=True)
class Cause:
    """`id` is stable. `message` goes on from "The job is stuck:", and `log` has a container's last lines."""

    id: str
    state: State
    message: str
    remedy: str = ""
    details: tuple[str, ...] = ()
    log: tuple[str, ...] = ()


def stuck(id: str, message: str, remedy: str, *details: str) -> Cause:
    """Empty details are left out."""
    return Cause(id, State.STUCK, message, remedy, tuple(filter(None, details)))


def waiting(id: str, message: str, remedy: str = "", *details: str) -> Cause:
    return Cause(id, State.WAITING, message, remedy, tuple(filter(None, details)))


@dataclass(frozen=True)
class Diagnosis:
    """The root cause comes first. `unseen` says what the caller could not read."""

    job: str
    kind: str
    state: State
    causes: tuple[Cause, ...]
    unseen: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Every command's result has them. `why` gives none so far."""
    attempt: int | None = None
    """If the answer is about an earlier one."""

    @property
    def ok(self) -> bool:
        return self.state in (State.RUNNING, State.SUCCEEDED)

    def as_json(self) -> str:
        head: dict[str, object] = {
            "job": self.job,
            "kind": self.kind,
            "state": self.state.value,
            "ok": self.ok,
        }
        head |= {} if self.attempt is None else {"attempt": self.attempt}
        causes = [{key: value for key, value in vars(each).items() if key != "state"} for each in self.causes]
        return dump_json({**head, "causes": causes, "unseen": list(self.unseen)})

    def as_text(self) -> str:
        root, *others = self.causes
        verb = "has" if self.state in (State.SUCCEEDED, State.FAILED, State.ENDED) else "is"
        subject = self.job if self.attempt is None else f"Attempt {self.attempt} of {self.job}"
        lines = _lines(f"{subject} {verb} {self.state}", root)
        for cause in others:
            lines += ["", *_lines("Also", cause)]
        if self.unseen:
            lines += ["", "Not seen:", *(f"  {each}" for each in self.unseen)]
        return "".join(f"{printable(line)}\n" for line in lines)


def _lines(lead: str, cause: Cause) -> list[str]:
    lines = [f"{lead}: {cause.message}", *(f"  {each}" for each in cause.details)]
    if cause.log:
        lines += ["  Its last lines:", *(f"  | {each}" for each in cause.log)]
    return [*lines, f"Remedy: {cause.remedy}"] if cause.remedy else lines


def sentence(text: object) -> str:
    """A controller's message, on one line and with a full stop."""
    return " ".join(str(text).split()).rstrip(".") + "."


def completed(restarts: int, *details: str) -> Cause:
    after = f", after {restarts} restart{'s' * (restarts > 1)}" if restarts else ""
    return Cause("complete", State.SUCCEEDED, f"it completed{after}.", details=details)
