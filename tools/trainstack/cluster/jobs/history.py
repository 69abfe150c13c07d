"""What is known of jobs: their stored records, brought up to date with what the cluster still has.

The recorder's own code reads the live objects, so a job looks the same with a recorder and without one.
"""

import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from trainstack.cluster.live import ONLY_METADATA, Forbidden, Live, Unreadable, name_of, place_of
from trainstack.documents import Location, TrainstackError, did_you_mean
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Object
from trainstack.resident import names
from trainstack.resident.facts import pod_of, stamp
from trainstack.resident.recorder import endings, observing
from trainstack.resident.recorder.records import Record, Status, Total, load
from trainstack.resident.recorder.store import job_label
from trainstack.resident.recorder.watching import Finding, with_finding
from trainstack.trainer.constants import JOBSET_API, JOBSET_NAME_LABEL, TRAIN_JOB, TRAINER_API

T = TypeVar("T")

_MOST_ASKED = 10
_DAMAGE = (AttributeError, KeyError, TypeError, ValueError, zlib.error)


@dataclass(frozen=True)
class Job:
    record: Record
    is_stored: bool
    pods: Mapping[int, Sequence[Object]] = field(default_factory=dict)
    """Those that still exist, by attempt."""

    @property
    def title(self) -> str:
        return f"{self.record.namespace}/{self.record.job}"

    def require(self, attempt: int) -> None:
        last = self.record.last.number if self.record.last else 0
        if attempt > last:
            remedy = f"Attempts count from 0, and its last is {last}."
            raise TrainstackError(f"{self.title} has no attempt {attempt}", Location("--attempt"), remedy)


class History:
    """Of one namespace, or of all if that is empty. `notes` say what could not be read."""

    def __init__(self, live: Live, namespace: str) -> None:
        self.live, self.namespace, self.now = live, namespace, time.time()
        self.notes: dict[str, None] = {}
        self.stored_uids: set[str] = set()
        """Of the records that the last call read."""
        self._is_refused = False

    @cached_property
    def status(self) -> Status | None:
        try:
            found = self.live.get(names.API, names.STATUS, names.RECORDER)
        except Unreadable:
            return None
        return next(iter(self._loaded(Status, [found] if found else [])), None)

    @property
    def is_recorded(self) -> bool:
        """Whether a recorder is known to run."""
        return bool(self.status and self.status.is_current(self.now))

    @property
    def absence(self) -> str:
        """A clause that says why the records may not be current. Empty if they are."""
        if self.status:
            return "" if self.is_recorded else f"The recorder has been down since {stamp(self.status.seen)}"
        if not self.live.serves(names.API, names.RECORD):
            return "The cluster has no recorder"
        return "The recorder has not run yet, or you may not read its status"

    def stored(self, kind: str, labels: str = "") -> list[Object]:
        try:
            return list(self.live.stream(names.API, kind, self.namespace, labelSelector=labels))
        except Forbidden as refusal:
            self.notes[f"{refusal} Only what the cluster still has is shown."] = None
            self._is_refused = True
            return []

    def totals(self) -> list[tuple[str, Total]]:
        """Each with its namespace. Read them after the records, so that none moves there unseen."""
        found = self.stored(names.TOTAL)
        return [(each["metadata"]["namespace"], one) for each in found for one in self._loaded(Total, [each])]

    def records(self, *, with_jobs: bool) -> list[Record]:
        """Every record. `with_jobs` adds what a running recorder has not written yet."""
        records = {each.uid: each for each in self._loaded(Record, self.stored(names.RECORD))}
        self.stored_uids, is_current = set(records), self.is_recorded and not self._is_refused
        if is_current and not with_jobs:
            return list(records.values())
        jobs = {
            each["metadata"]["uid"]: each for each in self.live.stream(TRAINER_API, TRAIN_JOB, self.namespace)
        }
        for uid in jobs.keys() | records.keys():
            records[uid] = self._with_job(records.get(uid), jobs.get(uid))
        unsized = [
            each for each in records.values() if each.gpus is None and not (each.closed or each.deleted)
        ]
        records |= {each.uid: each for each in self._with_sizes(unsized, is_current)}
        if not is_current:
            pods = self.live.stream("v1", "Pod", self.namespace, labelSelector=JOBSET_NAME_LABEL)
            return self._with_pods(records.values(), pods)[0]
        return list(records.values())

    def job(self, name: str, known: Record | None = None) -> Job | None:
        """The newest of that name, or the one with that id. `known` is what an earlier call gave."""
        own = self._loaded(Record, self.stored(names.RECORD, f"{names.JOB}={job_label(name)}"))
        stored = [each for each in own if each.job == name]
        self.stored_uids, top = {each.uid for each in stored}, self._top(name)
        if not (stored or top or known or self._is_refused):
            found = self.live.get(names.API, names.RECORD, name, self.namespace)
            return next(
                (self.job(each.job, each) for each in self._loaded(Record, [found] if found else [])), None
            )
        newest = max(stored, key=lambda each: (each.created, each.deleted or self.now), default=None)
        if not (uid := known.uid if known else top["metadata"]["uid"] if top else newest and newest.uid):
            return None
        record = next((each for each in stored if each.uid == uid), None)
        is_its_own = top and top["metadata"]["uid"] == uid
        current = self._with_job(record or known, top if is_its_own else None)
        (current,) = self._with_sizes([current], True) if current.gpus is None and is_its_own else [current]
        others = [each for each in stored if each.uid != uid]
        if top and not is_its_own and all(each.uid != top["metadata"]["uid"] for each in others):
            others.append(observing.new_record(top))
        pods = self.live.list("v1", "Pod", self.namespace, labels=f"{JOBSET_NAME_LABEL}={name}")
        (current, *_), placed = self._with_pods([current, *others], pods)
        return Job(current, bool(record), grouped(placed.get(uid, ())))

    def find(self, name: str) -> Job:
        if job := self.job(name):
            return job
        kinds = ((TRAINER_API, TRAIN_JOB), (JOBSET_API, "JobSet"))
        known = {
            name_of(each)
            for kind in kinds
            for each in self.live.list(*kind, self.namespace, accept=ONLY_METADATA)
        }
        known |= {each.job for each in self._loaded(Record, self.stored(names.RECORD))}
        remedy = did_you_mean(name, sorted(known)) or "Name the job as NAMESPACE/JOB."
        forgotten = f" {self.absence}, so a deleted job may have left no record." if self.absence else ""
        cause = f"the namespace {self.namespace} has no TrainJob or JobSet '{name}'"
        raise TrainstackError(cause, remedy=remedy + forgotten)

    def _top(self, name: str) -> Object | None:
        if job := self.live.get(TRAINER_API, TRAIN_JOB, name, self.namespace):
            return job
        jobset = self.live.get(JOBSET_API, "JobSet", name, self.namespace)
        owners = jobset["metadata"].get("ownerReferences", ()) if jobset else ()
        return None if any(each.get("kind") == TRAIN_JOB for each in owners) else jobset

    def _loaded(self, kind: type[T], items: Iterable[Object]) -> list[T]:
        found = []
        for item in items:
            try:
                found.append(load(kind, item["spec"]))
            except _DAMAGE:
                self.notes[f"The {item['kind']} {place_of(item)} is damaged, and was left out."] = None
        return found

    def _with_job(self, record: Record | None, job: Object | None) -> Record:
        if record and record.closed:
            return record
        if job:
            return observing.with_job(record or observing.new_record(job), job, self.now)
        assert record
        return (observing.without_job if self.is_recorded else observing.missed)(record, self._last_seen)

    @property
    def _last_seen(self) -> float:
        return self.status.seen if self.status and not self.is_recorded else self.now

    @property
    def _gpu_resource(self) -> str:
        return self.status.gpu_resource if self.status else ""

    def _with_sizes(self, records: list[Record], is_current: bool) -> list[Record]:
        """A running recorder leaves out only those that are new, or have no JobSet."""
        try:
            if is_current:
                newest = sorted(records, key=lambda each: each.created)[-_MOST_ASKED:]
                found = [self.live.get(JOBSET_API, "JobSet", each.job, each.namespace) for each in newest]
            else:
                found = list(self.live.stream(JOBSET_API, "JobSet", self.namespace)) if records else []
        except Forbidden:
            return records
        jobsets = {place_of(each): each for each in found if each}
        pairs = ((each, jobsets.get(f"{each.namespace}/{each.job}")) for each in records)
        return [
            observing.with_jobset(one, jobset, self._gpu_resource) if jobset else one for one, jobset in pairs
        ]

    def _with_pods(
        self, records: Iterable[Record], pods: Iterable[Object]
    ) -> tuple[list[Record], dict[str, list[tuple[int, Object]]]]:
        """Also gives each record's pods with their attempts, if `pods` is a list that is kept anyway."""
        current = {each.uid: each for each in records}
        named = grouped(((each.namespace, each.job), each.uid) for each in current.values())
        placed: dict[str, list[tuple[int, Object]]] = {}
        seen = []
        for item in pods:
            with suppress(ValueError):  # It only borrows a JobSet's labels.
                pod = pod_of(item, self.now, gpu_resource=self._gpu_resource)
                kept = item if isinstance(pods, tuple) else {}
                seen.append((pod, item["metadata"]["namespace"], *observing.jobset_of(item), kept))
        for pod, namespace, name, jobset, item in sorted(seen, key=lambda each: each[0].created):
            if owner := observing.owner_of(
                pod, jobset, (current[uid] for uid in named.get((namespace, name), ()))
            ):
                if not owner.closed:
                    current[owner.uid] = owner = observing.with_pod(owner, pod, jobset)
                if attempt := observing.attempt_of(owner, pod, jobset):
                    placed.setdefault(owner.uid, []).append((attempt.number, item))
        present = {(namespace, pod.name) for pod, namespace, *_ in seen}
        return [self._settled(each, present) for each in current.values()], placed

    def _settled(self, record: Record, present: set[tuple[str, str]]) -> Record:
        """As the recorder would leave it, but that it reads no log."""
        gone = [
            name for each in record.attempts for name in each.pods if (record.namespace, name) not in present
        ]
        if not self.is_recorded or record.uid not in self.stored_uids:
            record = observing.without_pods(record, gone, self._last_seen)
        for attempt in record.attempts:
            if endings.ended_at(record, attempt, self.now):
                ending = endings.ending_of(record, attempt, lambda pod, container: [], lambda: None)
                record = endings.closed(record, attempt, replace(ending, blames_node=False), self.now)
            elif not (attempt.ending or self.is_recorded):  # No one knows whether a hang still lasts.
                over = Finding(record.uid, attempt.number, None, self._last_seen)
                record = observing.with_attempt(record, with_finding(attempt, over))
        return record
