"""`logs --follow`: new lines as they come, attempt after attempt, until the job has ended."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread

from trainstack.cluster.jobs.reading import Entry, Key, Reading
from trainstack.resident.recorder.streams import Line, Source

_ASK_SECONDS = 10
_LAST_WORDS_SECONDS = 10
"""How long the stream of a pod that has gone may stay silent. That of a lost node never ends."""


def follow(
    reading: Reading, attempt: int, explain: Callable[[], str], progress: Callable[[str], None]
) -> Iterator[tuple[int, Entry]]:
    holdup = _Holdup(explain, progress)
    while True:
        yield from ((attempt, each) for each in _until_its_end(reading, attempt, holdup))
        yield from ((attempt, each) for each in reading.so_far(attempt))  # A pod may go between two looks.
        if not (last := reading.job.record.last) or last.number <= attempt:
            return
        attempt += 1
        progress(f"Attempt {attempt} begins.")


class _Holdup:
    """Says why a job doesn't run, each time that it is for another reason."""

    def __init__(self, explain: Callable[[], str], progress: Callable[[str], None]) -> None:
        self._explain, self._progress = explain, progress
        self._state, self._said, self._next_look = "", "", 0.0

    def tell(self, state: str) -> None:
        if state != "running" and (state != self._state or time.monotonic() >= self._next_look):
            reason = self._explain()
            if reason and (gist := re.sub(r"[0-9]+", "", reason)) != self._said:  # Its times go on.
                self._progress(reason)
                self._said = gist
            self._next_look = time.monotonic() + _ASK_SECONDS
        self._state = state


def _until_its_end(reading: Reading, attempt: int, holdup: _Holdup) -> Iterator[Entry]:
    streams, heard = _Streams(reading), time.monotonic()
    try:
        while True:
            containers, record = reading.containers(attempt), reading.job.record
            streams.keep_up_with(containers)
            pods = [pod for each in record.attempts if each.number == attempt for pod in each.pods.values()]
            is_over = record.outcome or (record.last and record.last.number > attempt)
            runs = not all(containers.values()) or any(not (pod.ended or pod.lost) for pod in pods)
            if not is_over or runs:
                heard = time.monotonic()
            elif streams.have_ended() or time.monotonic() > heard + _LAST_WORDS_SECONDS:
                return
            if not record.outcome:
                holdup.tell(record.state)
            for entry in streams.lines(seconds=1 + len(pods) / 20):
                yield entry
                heard = time.monotonic()
            reading.look_again()
    finally:
        streams.close()


class _Streams:
    """A thread for each container."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._closed = reading, Event()
        self._arrived: Queue[Entry] = Queue(10_000)
        self._sources: dict[Key, tuple[Source, Thread]] = {}

    def keep_up_with(self, containers: dict[Key, bool]) -> None:
        for key in containers.keys() - self._sources.keys() - self._reading.finished:
            source = Source(self._reading.job.record.namespace, *key, containers[key])
            self._sources[key] = source, Thread(target=self._read, args=(key, source), daemon=True)
            self._sources[key][1].start()
        for key, (source, _) in self._sources.items():
            source.has_ended, source.is_gone = containers.get(key, True), key not in containers

    def _read(self, key: Key, source: Source) -> None:
        def take(line: Line) -> None:
            while not self._closed.is_set():
                with suppress(Full):
                    return self._arrived.put((line[0], key, line[1]), timeout=1)
            raise SystemExit  # This ends only the thread.

        reading = self._reading
        if source.follow(reading.history.live, reading.read_up_to.get(key, 0), take):
            reading.finished.add(key)

    def lines(self, seconds: float) -> Iterator[Entry]:
        until, read_up_to = time.monotonic() + seconds, self._reading.read_up_to
        while (left := until - time.monotonic()) > 0:
            with suppress(Empty):
                at, key, text = self._arrived.get(timeout=left)
                read_up_to[key] = max(at, read_up_to.get(key, 0))
                yield at, key, text

    def have_ended(self) -> bool:
        return not any(thread.is_alive() for _, thread in self._sources.values()) and self._arrived.empty()

    def close(self) -> None:
        self._closed.set()
        for source, _ in self._sources.values():
            source.is_gone = True
