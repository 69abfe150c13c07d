"""`cancel` deletes the TrainJob. Nothing else that a member may do stops a job that Kueue has admitted."""

from dataclasses import dataclass
from urllib.parse import quote

from trainstack.cluster.connection import Connection, Refused
from trainstack.cluster.jobs.history import History, Job
from trainstack.cluster.live import name_of
from trainstack.documents import TrainstackError, dig, dump_json
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer.constants import JOBSET_API, TRAIN_JOB, TRAINER_API


@dataclass(frozen=True)
class Cancellation:
    job: str
    id: str
    state: str
    """`cancelled`, unless the job had ended before."""
    message: str
    claims: tuple[str, ...] = ()
    """The job's own volumes, which were kept."""
    notes: tuple[str, ...] = ()

    def as_json(self) -> str:
        return dump_json(vars(self))

    def as_text(self) -> str:
        return f"{self.message}\n"


def cancel_job(connection: Connection, history: History, job: Job) -> Cancellation:
    record, live = job.record, history.live
    if record.outcome:
        how = {"complete": "has completed", "failed": "has failed"}.get(record.outcome, "is cancelled")
        return Cancellation(job.title, record.name, record.outcome, f"{job.title} {how} already.")
    is_train_job = live.get(TRAINER_API, TRAIN_JOB, record.job, record.namespace)
    api, plural = (TRAINER_API, "trainjobs") if is_train_job else (JOBSET_API, "jobsets")
    url = f"/apis/{api}/namespaces/{record.namespace}/{plural}/{quote(record.job, safe='')}"
    options = {"propagationPolicy": "Background", "preconditions": {"uid": record.uid}}
    claims = _keep_claims(connection, history, job) if record.attempts else ()
    try:
        connection.send("DELETE", url, body=options)
    except Refused as refusal:
        if refusal.code not in (404, 409):  # It has gone, or another job has its name.
            raise TrainstackError(f"can't cancel {job.title}: {refusal}") from None
    running = [pod for own in job.pods.values() for pod in own if dig(pod, "status", "phase") == "Running"]
    grace = max((pod["spec"].get("terminationGracePeriodSeconds", 30) for pod in running), default=0)
    message = f"{job.title} is cancelled." + f" Its program has {grace} s to save." * bool(running)
    notes = [
        f"Its volume {each} was kept. To remove it, run `kubectl -n {record.namespace} delete pvc {each}`."
        for each in claims
    ]
    if history.absence or not is_train_job:
        notes.append(f"{history.absence or 'Only TrainJobs are recorded'}, so its log may go with its pods.")
    return Cancellation(job.title, record.name, "cancelled", message, claims, tuple(notes))


def _keep_claims(connection: Connection, history: History, job: Job) -> tuple[str, ...]:
    """A claim that the JobSet owns would go with it, and so would what the program is about to save."""
    namespace = job.record.namespace
    jobset = history.live.get(JOBSET_API, "JobSet", job.record.job, namespace)
    if not jobset or not dig(jobset, "spec", "volumeClaimPolicies"):
        return ()
    kept = []
    for claim in history.live.list("v1", "PersistentVolumeClaim", namespace):
        owners: list[Object] = maps_in(claim["metadata"].get("ownerReferences"))
        others = [each for each in owners if each["uid"] != jobset["metadata"]["uid"]]
        if others != owners:
            metadata = {**claim["metadata"], "ownerReferences": others}
            url = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name_of(claim)}"
            try:
                connection.send("PUT", url, body={**claim, "apiVersion": "v1", "metadata": metadata})
            except Refused as refusal:
                cause = f"can't keep the volume {name_of(claim)}, which would go with the job: {refusal}"
                raise TrainstackError(cause, remedy="The job goes on. Run the command again.") from None
            kept.append(name_of(claim))
    return tuple(kept)
