"""A container's log as lines with their times, through any number of broken connections."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Protocol

from ..client import ApiError, Object
from ..facts import AGENT, VERDICT, stamp, statuses_of

Line = tuple[int, bytes]
"""Nanoseconds since 1970, and the text without its newline."""

SECOND = 10**9
LONGEST_LINE = 2**14
"""A longer one comes in pieces, as a progress bar may never end its line."""
_SILENT_SECONDS = 120


class NoLog(Exception):
    """The kubelet has answered with words of its own, as it does once the container is removed."""


def containers_of(pod: Object) -> dict[str, bool]:
    """Those with a log of the job's, and whether each has ended. An init container's counts if it failed."""
    own, found = {each["name"] for each in pod["spec"]["containers"]}, {}
    for status in statuses_of(pod.get("status", {})):
        name, state = status["name"], status.get("state", {})
        has_run = "running" in state or "terminated" in state
        if name not in (AGENT, VERDICT) and (has_run if name in own else _has_failed(state)):
            found[name] = "terminated" in state
    return found


def _has_failed(state: Object) -> bool:
    return state.get("terminated", {}).get("exitCode", 0) not in (0, 75, 143)


def log_path(namespace: str, pod: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods/{pod}/log"


def query_for(container: str, after: int = 0) -> dict[str, str]:
    return {"container": container, "timestamps": "true"} | (
        {"sinceTime": stamp(after // SECOND)} if after else {}
    )


def lines_of(chunks: Iterable[bytes], after: int = 0) -> Iterator[Line]:
    """Of the answer to `query_for`, whose `sinceTime` has whole seconds only."""
    at, rest, goes_on = 0, b"", False
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        pieces = [(each, False) for each in whole]
        if len(rest) >= LONGEST_LINE:
            pieces, rest = [*pieces, (rest, True)], b""
        for text, is_unended in pieces:
            if not goes_on:
                at, text = _stamped(text)
            if at > after and (text or not goes_on):
                after = 0  # Those of stdout and stderr may be a little out of order.
                yield at, text
            goes_on = is_unended
    if rest:
        at, rest = (at, rest) if goes_on else _stamped(rest)
        if at > after:
            yield at, rest


def _stamped(line: bytes) -> Line:
    """As in `2027-01-01T10:00:00.123456789Z text`."""
    moment, _, text = line.partition(b" ")
    try:
        if moment[19:20] != b".":
            return _second(moment), text
        zone = moment[20:].lstrip(b"0123456789")
        return _second(moment[:19] + zone) + int(moment[20 : -len(zone)].ljust(9, b"0")), text
    except ValueError:
        raise NoLog(line[:200].decode(errors="replace")) from None


@lru_cache(maxsize=64)
def _second(moment: bytes) -> int:
    return int(datetime.fromisoformat(moment.decode()).timestamp()) * SECOND


class Reader(Protocol):
    def chunks(self, path: str, query: dict[str, str], seconds: int = ...) -> Iterator[bytes]:
        """Raises ApiError for a refusal, and TimeoutError after `seconds` of silence."""


def last_lines(api: Reader, namespace: str, pod: str, container: str, count: int) -> list[Line]:
    query = {**query_for(container), "tailLines": str(count)}
    return list(deque(lines_of(api.chunks(log_path(namespace, pod), query)), count))


@dataclass
class Source:
    """Whoever watches the pod sets `has_ended` and `is_gone`."""

    namespace: str
    pod: str
    container: str
    has_ended: bool = False
    is_gone: bool = False

    def follow(self, api: Reader, after: int, take: Callable[[Line], object]) -> bool:
        """Returns once nothing more can come, and says whether the log's end was reached."""
        failures, is_whole = 0, False
        while True:
            had_ended, was_gone = self.has_ended, self.is_gone
            query = {**query_for(self.container, after), "follow": "true"}
            try:
                for line in lines_of(
                    api.chunks(log_path(self.namespace, self.pod), query, _SILENT_SECONDS), after
                ):
                    after, is_whole = max(after, line[0]), False
                    take(line)
                failures, is_whole = 0, True
                if had_ended:
                    return True
            except TimeoutError:
                is_whole = False
            except Exception as error:
                failures += 1
                is_gone = isinstance(error, ApiError) and error.args[0] == 404
                if is_gone or (had_ended and (failures >= 5 or isinstance(error, NoLog))):
                    return is_whole
                if failures == 5:
                    logging.warning("Could not read the log of %s/%s: %r", self.namespace, self.pod, error)
            if was_gone:
                return is_whole
            time.sleep(min(0.25 * 2 ** min(failures, 6), 1 if self.has_ended else 10))
