"""Reads the logs of one attempt's pods: from their kubelets while they exist, and else from the record."""

import heapq
import pickle
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile

from trainstack.cluster.jobs.hiding import Hider
from trainstack.cluster.jobs.history import History, Job
from trainstack.cluster.live import Unreadable, name_of, place_of
from trainstack.documents import TrainstackError, dig
from trainstack.resident import names
from trainstack.resident.client import ApiError
from trainstack.resident.recorder import streams
from trainstack.resident.recorder.excerpts import Excerpt, lines_in, restored, secrets_of, variables_of
from trainstack.resident.recorder.records import Record

Key = tuple[str, str]
"""A pod and its container."""
Entry = tuple[int, Key, bytes | str]
"""A line after its time in nanoseconds. Text, unlike bytes, is a remark of ours."""

_UNFINISHED = "the rest of this log may be missing: the pod went before the recorder had read its end"
_ROTATED = "lines may be missing here, as the node has rotated this log"


@dataclass(frozen=True)
class StoredLog:
    excerpt: Excerpt
    is_whole: bool
    """Whether the recorder read it to its end."""
    variables: Mapping[str, str]
    secrets: Mapping[str, list[str]]


def stored_logs(history: History, record: Record, attempt: int) -> dict[Key, StoredLog]:
    found = {}
    for item in history.stored(names.LOG, f"{names.UID}={record.uid},{names.ATTEMPT}={attempt}"):
        try:
            spec = item["spec"]
            excerpt, variables = restored(spec)
            found[spec["pod"], spec["container"]] = StoredLog(
                excerpt, spec["is_whole"], variables, spec["secrets"]
            )
        except (KeyError, TypeError, ValueError, zlib.error):
            history.notes[f"The JobLog {place_of(item)} is damaged, and was left out."] = None
    return found


class Reading:
    """It gives no line twice. Only pods with `pod` in their names count."""

    def __init__(self, history: History, job: Job, pod: str, tail: int | None) -> None:
        self.history, self.job, self.pod, self._tail = history, job, pod, tail
        self.hider = Hider(history.live, job.record.namespace)
        self.read_up_to: dict[Key, int] = {}
        self.finished: set[Key] = set()

    def look_again(self) -> None:
        record = self.job.record
        self.history = History(self.history.live.afresh(), record.namespace)
        self.job = self.history.job(record.job, record) or self.job

    def containers(self, attempt: int) -> dict[Key, bool]:
        """Those that still exist, and whether each has ended."""
        pods = [each for each in self.job.pods.get(attempt, ()) if self.pod in name_of(each)]
        for each in pods:
            self.hider.learn(variables_of(each["spec"]), secrets_of(each["spec"]))
        return {(name_of(pod), name): end for pod in pods for name, end in streams.containers_of(pod).items()}

    def so_far(self, attempt: int) -> Iterator[Entry]:
        """In the order of their times."""
        stored = stored_logs(self.history, self.job.record, attempt) if self.job.is_stored else {}
        stored = {key: each for key, each in stored.items() if self.pod in key[0]}
        for each in stored.values():
            self.hider.learn(each.variables, each.secrets)
        live = self.containers(attempt)
        is_over = any(each.number == attempt and each.ending for each in self.job.record.attempts)

        def read(key: Key) -> Iterator[Entry]:
            entries = self._from_kubelet(key, live[key], stored.get(key)) if key in live else None
            return entries or (self._from_record(key, stored[key], is_over) if key in stored else iter(()))

        with ThreadPoolExecutor(8) as pool:
            logs = list(pool.map(read, sorted((stored.keys() | live.keys()) - self.finished)))
        return heapq.merge(*logs, key=lambda each: each[0])

    def _from_kubelet(self, key: Key, has_ended: bool, stored: StoredLog | None) -> Iterator[Entry] | None:
        """A job's logs can be larger than memory, so they wait in a file."""
        after = self.read_up_to.get(key, 0)
        tail = None if after else self._tail
        query = streams.query_for(key[1], after) | ({} if tail is None else {"tailLines": str(tail or 1)})
        chunks = self.history.live.chunks(streams.log_path(self.job.record.namespace, key[0]), query)
        spool, first, last = SpooledTemporaryFile(2**18), 0, after  # noqa: SIM115
        try:
            for line in streams.lines_of(chunks, after):
                first, last = first or line[0], max(last, line[0])
                if tail != 0:
                    pickle.dump(line, spool)
        except (ApiError, streams.NoLog, TimeoutError, TrainstackError) as error:
            spool.close()
            if not stored and isinstance(error, ApiError) and error.args[0] == 403:
                raise TrainstackError(f"can't read the log of {key[0]}: {error.args[1]}") from None
            instead = " What the recorder has of it is shown." if stored else ""
            self.history.notes[f"The log of {key[0]} can't be read from its node.{instead}"] = None
            return None
        self.read_up_to[key] = last
        self.finished |= {key} if has_ended else set()
        kept = self._kept(key, stored) if stored and tail is None and not after else ()
        earlier = [each for each in kept if each[0] < first or not first]
        if first and earlier and isinstance(earlier[-1][2], bytes):
            earlier.append((earlier[-1][0], key, _ROTATED))

        def entries() -> Iterator[Entry]:
            yield from earlier
            with spool, suppress(EOFError):
                spool.seek(0)
                while True:
                    at, text = pickle.load(spool)
                    yield at, key, text

        return entries()

    def _from_record(self, key: Key, stored: StoredLog, is_over: bool) -> Iterator[Entry]:
        after = self.read_up_to.get(key, 0)
        entries = deque((each for each in self._kept(key, stored) if each[0] > after), self._tail)
        self.read_up_to[key] = max(after, stored.excerpt.last)
        self.finished |= {key} if is_over else set()
        unfinished = [(self.read_up_to[key], key, _UNFINISHED)] if is_over and not stored.is_whole else []
        return iter((*entries, *unfinished))

    def _kept(self, key: Key, stored: StoredLog) -> Iterator[Entry]:
        excerpt = stored.excerpt
        head, tail = (
            [(at, key, text) for at, text in lines_in(part)] for part in (excerpt.head, excerpt.tail)
        )
        yield from head
        if excerpt.cut:
            yield tail[0][0] - 1, key, f"{excerpt.cut:,} lines were cut here{self._whole_log(key)}"
        yield from tail

    def _whole_log(self, key: Key) -> str:
        record, keeper = self.job.record, None
        with suppress(Unreadable):
            keeper = self.history.live.get("apps/v1", "Deployment", names.KEEPER, record.namespace)
        if not (folder := dig(keeper, "metadata", "annotations", names.LOGS_FOLDER)):
            return ""
        return f". Whole logs are on the team's volume: {folder}/{record.job}/{'.'.join(key)}.log"
