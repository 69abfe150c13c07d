"""All that `submit` writes to a cluster.

The ConfigMaps come first, so that no job ever waits for its code. The job then becomes their owner.
"""

import time
from contextlib import suppress
from urllib.parse import quote

from trainstack.cluster.connection import Connection, Refused
from trainstack.cluster.live import ONLY_METADATA, Live, annotation, holds, label, name_of
from trainstack.cluster.submit.objects import SIZE_ANNOTATION, Run
from trainstack.cluster.submit.snapshot import size_in_words
from trainstack.documents import TrainstackError
from trainstack.documents.limits import MIB
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Object
from trainstack.resident.facts import seconds
from trainstack.trainer.constants import SUBMIT_LABEL, TRAIN_JOB, TRAINER_API

MOST_IN_A_NAMESPACE = 512 * MIB
ABANDONED_SECONDS = 300
"""A submit sends something more often than this, or gives up."""
_LATE_SECONDS = 1
"""The server may still be at work on a request that was broken off."""
_ONE_METADATA = ONLY_METADATA.replace("MetadataList", "Metadata")


class Writer:
    def __init__(self, connection: Connection, live: Live, run: Run) -> None:
        self._connection, self._live, self._run = connection, live, run
        place = f"namespaces/{quote(run.namespace, safe='')}"
        self._maps_url, self._jobs_url = (
            f"/api/v1/{place}/configmaps",
            f"/apis/{TRAINER_API}/{place}/trainjobs",
        )

    def send(self, carriers: list[Object], job: Object, now: float) -> Object:
        """The job's metadata, as stored. `now` is the server's time. If it fails, it takes back all."""
        try:
            self._make_room(sum(map(_size, carriers)), now)
        except Refused as refusal:
            raise TrainstackError(f"can't clear earlier snapshots: {refusal}") from None
        try:
            for each in carriers:
                self._create(self._maps_url, each)
            stored = self._create_job(job)
            for each in carriers:
                self._give_to(stored, each)
        except Refused as refusal:
            raise TrainstackError(
                f"the cluster refuses the job: {refusal}", remedy=self._take_back()
            ) from None
        except TrainstackError as error:
            remedy = " ".join(filter(None, (error.remedy, self._take_back())))
            raise TrainstackError(error.cause, error.location, remedy) from None
        except BaseException as interruption:
            interruption.add_note(self._take_back())
            raise
        return stored

    def _create(self, url: str, item: Object) -> Object | None:
        """None if the name is another's."""
        try:
            return self._connection.send("POST", url, body=item, accept=_ONE_METADATA)
        except Refused as refusal:
            if refusal.code != 409:
                raise
        found = self._connection.send("GET", f"{url}/{name_of(item)}")  # An earlier try may have made it.
        return found if label(found, SUBMIT_LABEL) == self._run.id else None

    def _create_job(self, job: Object) -> Object:
        renamed = {**job, "metadata": {**job["metadata"], "name": self._run.unique_name}}
        if not (stored := self._create(self._jobs_url, job) or self._create(self._jobs_url, renamed)):
            raise Refused(409, f"the name {self._run.unique_name} is taken")
        return stored

    def _give_to(self, job: Object, carrier: Object) -> None:
        owner = {
            "apiVersion": TRAINER_API,
            "kind": TRAIN_JOB,
            "name": name_of(job),
            "uid": job["metadata"]["uid"],
        }
        change = {"metadata": {"ownerReferences": [owner]}}
        self._connection.send(
            "PATCH", f"{self._maps_url}/{name_of(carrier)}", body=change, accept=_ONE_METADATA
        )

    def _delete(self, url: str, run: str) -> None:
        query = {"labelSelector": f"{SUBMIT_LABEL}={run}"}
        self._connection.send("DELETE", url, query, body={"propagationPolicy": "Background"})

    def _take_back(self) -> str:
        """What became of it, for the user."""
        try:
            for pause in (_LATE_SECONDS, 0):
                for url in (self._jobs_url, self._maps_url):
                    self._delete(url, self._run.id)
                time.sleep(pause)
        except (Refused, TrainstackError, KeyboardInterrupt):
            own = f"-n {self._run.namespace} delete trainjobs,configmaps -l {SUBMIT_LABEL}={self._run.id}"
            return f"To remove what may have arrived, run `kubectl {own}`."
        return "Nothing was submitted."

    def _make_room(self, needed: int, now: float) -> None:
        """Removes the snapshots that no job will start from: of jobs that ended, and of killed submits."""
        live, namespace = self._live, self._run.namespace
        carriers = list(live.stream("v1", "ConfigMap", namespace, ONLY_METADATA, labelSelector=SUBMIT_LABEL))
        found = live.stream(TRAINER_API, TRAIN_JOB, namespace, labelSelector=SUBMIT_LABEL) if carriers else ()
        jobs = grouped((label(each, SUBMIT_LABEL), each) for each in found)
        held = 0
        for run, own in grouped((label(each, SUBMIT_LABEL), each) for each in carriers).items():
            alive = [
                each for each in jobs.get(run, ()) if not (holds(each, "Complete") or holds(each, "Failed"))
            ]
            newest = max(seconds(each["metadata"]["creationTimestamp"]) for each in own)
            if not alive and (run in jobs or now - newest > ABANDONED_SECONDS):
                self._delete(self._maps_url, run)
                continue
            held += sum(map(_size, own))
            for each in own if alive else ():
                if not each["metadata"].get("ownerReferences"):  # As after `--dry-run | kubectl apply`.
                    with suppress(Refused):
                        self._give_to(alive[0], each)
        if held + needed > MOST_IN_A_NAMESPACE:
            cause = (
                f"the snapshots of the waiting and running jobs of {namespace} take {size_in_words(held)},"
                f" and the limit is {size_in_words(MOST_IN_A_NAMESPACE)}"
            )
            raise TrainstackError(cause, remedy="Wait until some have ended, or make the folder smaller.")


def _size(carrier: Object) -> int:
    size = annotation(carrier, SIZE_ANNOTATION)
    return int(size) if size.isdecimal() else 0
