"""Keeps what is stored within its limits. A record's GPU time goes into a JobTotal before the record goes.

A JobTotal says up to which time of closing it has the records. So a record that outlives a crash between
the two steps is known to be counted, and readers leave it out.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..client import ONLY_METADATA, Client, Object
from ..names import CLOSED, LOG, RECORD, SIZE, TOTAL
from ..running import surviving
from . import store
from .hours import DAY, by_day, spans_of
from .records import Record, Total, dump, load

TOTAL_DAYS = 400
RECORD_BYTES, MOST_LOGS = 100 * 2**20, 20_000
_MOST_SPANS = 2000
_BATCH = 200
_SETTLED_SECONDS = 60
"""No recorder writes a record again that was closed so long ago, nor sees its changes again."""


@dataclass(frozen=True)
class Limits:
    days: int = 90
    records: int = 10_000
    log_days: int = 14
    log_mebibytes: int = 200


@dataclass(frozen=True, order=True, slots=True)
class Stored:
    closed: int
    namespace: str
    name: str
    size: int


def stored(api: Client, kind: str) -> list[Stored]:
    found = []
    for item in api.items(store.path_of(kind), CLOSED, ONLY_METADATA):
        metadata, labels = item["metadata"], item["metadata"]["labels"]
        found.append(Stored(int(labels[CLOSED]), metadata["namespace"], metadata["name"], int(labels[SIZE])))
    return found


def surplus(objects: Iterable[Stored], oldest: float, most: int, most_bytes: int) -> list[Stored]:
    """Those past the age, and then the oldest of whichever namespace has the most."""
    going: list[Stored] = []
    kept: dict[str, list[Stored]] = defaultdict(list)
    for each in sorted(objects, reverse=True):
        (going if each.closed < oldest else kept[each.namespace]).append(each)
    for limit, weight in ((most, lambda each: 1), (most_bytes, lambda each: each.size)):
        largest = [(-sum(map(weight, own)), namespace) for namespace, own in kept.items()]
        heapq.heapify(largest)
        total = -sum(amount for amount, _ in largest)
        while total > limit:
            amount, namespace = heapq.heappop(largest)
            going.append(kept[namespace].pop())
            total -= weight(going[-1])
            heapq.heappush(largest, (amount + weight(going[-1]), namespace))
    return going


def counted_through(api: Client) -> dict[str, int]:
    """For each namespace, the time of closing up to which its records are in its totals."""
    return {each.namespace: each.closed for each in sorted(stored(api, TOTAL))}


def sweep(api: Client, limits: Limits, now: float, unwritten_since: float) -> int:
    """Returns how many objects it looked at.

    `unwritten_since` is the earliest time at which a job was made, or closed, that is not stored so yet.
    """
    all_logs = stored(api, LOG)
    logs = surplus(all_logs, now - limits.log_days * DAY, MOST_LOGS, limits.log_mebibytes * 2**20)
    for each in logs:
        store.delete(api, LOG, each.namespace, each.name)
    records, totals = stored(api, RECORD), stored(api, TOTAL)
    going = surplus(records, now - limits.days * DAY, limits.records, RECORD_BYTES)
    latest = min(unwritten_since, now) - _SETTLED_SECONDS
    ends = {each.namespace: each.closed for each in sorted((*totals, *going)) if each.closed < latest}
    for namespace, through in ends.items():
        own = sorted(each for each in records if each.namespace == namespace and each.closed <= through)
        newest = max((each for each in totals if each.namespace == namespace), default=None)
        with surviving(f"sweep the records of {namespace}"):
            _fold(api, own, newest, now)
    for each in totals:
        if each.closed < now - TOTAL_DAYS * DAY:
            store.delete(api, TOTAL, each.namespace, each.name)
    return len(all_logs) + len(records)


def _fold(api: Client, records: list[Stored], newest: Stored | None, now: float) -> None:
    if not records:
        return
    namespace = records[0].namespace
    found = api.get(store.path_of(TOTAL, namespace, newest.name)) if newest else {}
    while records:
        through = records[:_BATCH][-1].closed  # Those of one second go together.
        batch = [each for each in records if each.closed <= through]
        found = _with_batch(api, found, batch, now)
        for each in batch:
            store.delete(api, RECORD, namespace, each.name)
        records = records[len(batch) :]


def _with_batch(api: Client, found: Object, batch: list[Stored], now: float) -> Object:
    """Returns the namespace's newest JobTotal. A new one is begun each month, or when one is full."""
    total = load(Total, found["spec"]) if found else Total(0, 0)
    namespace, through = batch[0].namespace, batch[-1].closed
    if through <= total.through:
        return found
    uncounted = (
        api.get(store.path_of(RECORD, namespace, each.name)) for each in batch if each.closed > total.through
    )
    spans = [span for each in uncounted if each for span in spans_of(load(Record, each["spec"]), now)]
    name, version = (found.get("metadata", {}).get(key, "") for key in ("name", "resourceVersion"))
    if not found or len(total.spans) > _MOST_SPANS or through > total.since + 30 * DAY:
        # Its name follows from the one before, so that two recorders can't both begin one.
        name, version, total = f"after-{int(total.through)}", "", Total(through, through)
    metadata = {"name": name, "namespace": namespace, "labels": {CLOSED: str(through)}}
    spec = dump(Total(total.since, through, by_day([*total.spans, *spans])))
    version = store.save(api, TOTAL, metadata, spec, version)
    return {"metadata": {"name": name, "resourceVersion": version}, "spec": spec}
