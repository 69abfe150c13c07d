"""All that `accept` writes to a cluster: it makes TrainJobs, and removes them."""

import time
from contextlib import suppress
from urllib.parse import quote

from trainstack.cluster.accept.jobs import RUN_LABEL
from trainstack.cluster.connection import Connection, Refused
from trainstack.cluster.live import Forbidden, Live, Rejected, Unreadable, name_of
from trainstack.documents import TrainstackError
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import TRAIN_JOB, TRAINER_API

POLL_SECONDS = 2.0
ENDING_SECONDS = 45
"""How long pods may take to end. Those on a node that is cut off never do."""


class Writer:
    def __init__(self, connection: Connection, live: Live, namespace: str, run: str) -> None:
        self._connection, self.live, self.namespace = connection, live, namespace
        self._selector = f"{RUN_LABEL}={run}"
        self._jobs_url = f"/apis/{TRAINER_API}/namespaces/{quote(namespace, safe='')}/trainjobs"
        self._pods_url = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods"
        self._made: dict[str, None] = {}
        self.by_hand = f"kubectl -n {namespace} delete trainjobs,pods -l {self._selector}"

    def create(self, job: Object) -> None:
        self._made[name_of(job)] = None  # First, as an interrupted request may have arrived.
        try:
            self._connection.send("POST", self._jobs_url, body=job)
        except Refused as refusal:
            if refusal.code == 409:  # The name is this run's own, so an earlier try of the request made it.
                return
            if refusal.code < 500:
                del self._made[name_of(job)]
            raise Rejected(str(refusal)) from None

    def delete(self, name: str) -> None:
        self._remove(f"{self._jobs_url}/{name}", {"propagationPolicy": "Background"})
        self._made.pop(name, None)

    def own(self, api_version: str, kind: str) -> list[Object]:
        return list(self.live.stream(api_version, kind, self.namespace, labelSelector=self._selector))

    def clear(self) -> None:
        """Delete every job, and wait until the nodes are free of its pods."""
        for name in list(self._made):
            self.delete(name)
        with suppress(Forbidden):  # A request that was refused may have made its job on an earlier try.
            for job in self.own(TRAINER_API, TRAIN_JOB):
                self.delete(name_of(job))
        for is_forced in (False, True):
            patience = time.monotonic() + ENDING_SECONDS
            while (pods := self.own("v1", "Pod")) and time.monotonic() < patience:
                for pod in pods if is_forced else ():
                    self._remove(f"{self._pods_url}/{name_of(pod)}", {"gracePeriodSeconds": 0})
                time.sleep(POLL_SECONDS / 2)
        if pods:
            raise Unreadable(f"The pod {name_of(pods[0])} has not gone.")

    def clear_at_the_end(self) -> str:
        """What kept it from clearing, if anything."""
        try:
            self.clear()
        except (Unreadable, TrainstackError) as error:
            return f"{str(error).rstrip('.')}. Remove what is left with `{self.by_hand}`."
        return ""

    def _remove(self, url: str, options: Object) -> None:
        try:
            self._connection.send("DELETE", url, body=options)
        except Refused as refusal:
            if refusal.code != 404:
                raise Unreadable(f"Can't delete {url.rpartition('/')[2]}: {refusal}.") from None
