"""The order in which a job is followed, and why its JobSet, Jobs or pods have not been made."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from trainstack.cluster.checks import some
from trainstack.cluster.jobs.history import History, Job
from trainstack.cluster.live import Unreadable, condition, holds, name_of
from trainstack.cluster.why import failure, queue, recorded, starting, watchdog
from trainstack.cluster.why.model import Cause, Diagnosis, State, completed, sentence, stuck, waiting
from trainstack.cluster.why.trail import (
    JOBSET,
    NotLive,
    Trail,
    group_of,
    phase_of,
    pods_wanted,
    seconds_since,
)
from trainstack.documents import did_you_mean, dig
from trainstack.kube.manifest import Object, maps_in
from trainstack.resident.recorder.endings import MOST_ATTEMPTS
from trainstack.trainer.constants import CLUSTER_RUNTIME, CONTROLLER, RUNTIME_KINDS, TRAIN_JOB, TRAINER_API

_OWN_CONTROLLERS = (None, CONTROLLER, "jobset.sigs.k8s.io/jobset-controller")
_MOST_CAUSES = 5

_PATIENCE_SECONDS = 60
"""A controller that runs acts well within this."""
_TRAINER_FAILED = "TrainJobResourcesCreationFailed"
_JOBSET_REFUSALS = ("JobCreationFailed", "HeadlessServiceCreationFailed", "PVCCreationFailed")
_REMEDIES = {
    "violates PodSecurity": "Use a runtime that Pod Security admits here, or ask for a looser level.",
    "exceeded quota": "End another job, or ask for a larger ResourceQuota.",
    "failed quota": "The namespace's ResourceQuota needs those amounts: set them in resourcesPerNode.",
    'serviceaccount "': "Make the service account, or name another.",
    "no PriorityClass": "Make the PriorityClass, or name another.",
    "failed calling webhook": "Check that the pods behind that webhook run.",
}
_POD_NAME = re.compile(r'^Error creating: (pods "[^"]*" is forbidden: )?')


def diagnose(history: History, name: str, attempt: int | None, *, show_secrets: bool = False) -> Diagnosis:
    try:
        trail = Trail(history.live, history.namespace, name, show_secrets=show_secrets)
    except NotLive:
        trail = None
    job = history.find(name) if attempt is not None or not trail else _job_of(history, trail)
    if job and attempt is not None and (answer := _of_attempt(history, job, attempt, show_secrets)):
        return answer
    if job and not trail and not job.record.deleted and job.record.job != name:  # It was named by its id.
        with suppress(NotLive):
            trail = Trail(history.live, history.namespace, job.record.job, show_secrets=show_secrets)
    if trail and (not job or trail.top["metadata"]["uid"] == job.record.uid):
        return _of_live_job(history, trail, job, show_secrets)
    assert job
    cause = recorded.of_job(history, job, show_secrets)
    return Diagnosis(job.title, TRAIN_JOB, cause.state, (cause,), tuple(history.notes))


def _job_of(history: History, trail: Trail) -> Job | None:
    """The trail itself says what can't be read."""
    with suppress(Unreadable):
        return history.job(trail.name)
    return None


def _of_attempt(history: History, job: Job, number: int, show_secrets: bool) -> Diagnosis | None:
    """None for the attempt that the job's own state tells of."""
    job.require(number)
    record = job.record
    attempt = next((each for each in record.attempts if each.number == number), None)
    if attempt is record.last and (not attempt or not attempt.ending or record.outcome == "failed"):
        return None
    if attempt and attempt.ending:
        cause = recorded.of_attempt(history, job, attempt, show_secrets)
    else:
        message = (
            "its pods are still ending."
            if attempt
            else f"the record keeps only the last {MOST_ATTEMPTS} attempts."
        )
        cause = Cause("unseen", State.ENDED, message)
    unseen = (
        [f"Its pods and their logs. {history.absence}."] if cause.id == "unseen" and history.absence else []
    )
    return Diagnosis(job.title, TRAIN_JOB, cause.state, (cause,), (*unseen, *history.notes), attempt=number)


def _of_live_job(history: History, trail: Trail, job: Job | None, show_secrets: bool) -> Diagnosis:
    root, *others = live_causes(trail)
    if job and root.state is State.RUNNING:
        root = recorded.hung(history, job) or root
    if job and root.state is State.FAILED and _record_knows_better(trail, job, root):
        root = recorded.of_job(history, job, show_secrets)
    elif job and job.is_stored and root.state is not State.SUCCEEDED:
        root = replace(root, details=(*root.details, *recorded.earlier_attempts(job)))
    cut = (_told(trail, each) for each in watchdog.cut_save(trail, root.state))
    unseen = (*trail.unseen, *(each for each in history.notes if not each.startswith("Forbidden")))
    return Diagnosis(f"{trail.namespace}/{trail.name}", trail.kind, root.state, (root, *others, *cut), unseen)


def _record_knows_better(trail: Trail, job: Job, cause: Cause) -> bool:
    """It does after a hang, whose peers fail first, and once the pod that failed first is gone."""
    ending = job.record.last and job.record.last.ending
    if not (ending and job.is_stored and job.record.outcome == "failed") or cause.id == "deadline":
        return False
    return ending.id == "hung" or bool(ending.exit and ending.pod not in map(name_of, trail.pods or ()))


def live_causes(trail: Trail) -> list[Cause]:
    """What the job's objects say, with no record. The first gives the job its state."""
    return [_told(trail, each) for each in tuple(_causes(trail))[:_MOST_CAUSES]]


def _told(trail: Trail, cause: Cause) -> Cause:
    if cause.id in ("complete", "running"):  # They quote nothing, so no Secret has to be read.
        return cause
    return replace(cause, message=trail.tell(cause.message), details=tuple(map(trail.tell, cause.details)))


def _causes(trail: Trail) -> Iterator[Cause]:
    """At least one. The first gives the job its state."""
    top = trail.top
    if _ended(trail, "Complete", "Completed"):
        yield completed(trail.restarts)
    elif end := _ended(trail, "Failed"):
        yield from _failed(trail, end)
    elif top["metadata"].get("deletionTimestamp"):
        yield waiting("deleted", "it is being deleted.")
        yield from starting.on_lost_nodes(trail)
    elif trail.namesake:
        yield _name_taken(trail, trail.namesake)
    elif not trail.jobset and (missing := _missing_runtime(trail)):
        yield missing
    elif dig(top, "spec", "suspend"):
        yield queue.suspension(trail)
    elif (manager := dig(top, "spec", "managedBy")) not in _OWN_CONTROLLERS:
        yield _by_counts(trail, f"It is managed by {manager}: ask the cluster that runs it.")
    else:
        yield from _started(trail)


def _ended(trail: Trail, *kinds: str) -> Object | None:
    """The condition. A TrainJob gets it a little after its JobSet."""
    for item in (trail.top, trail.jobset or {}):
        if kind := next((each for each in kinds if holds(item, each)), None):
            return condition(item, kind)
    return None


def _failed(trail: Trail, end: Object) -> Iterator[Cause]:
    reason = end.get("reason")
    if reason == "TrainingRuntimeNotSupported":
        remedy = "Correct the kind and apiGroup in spec.runtimeRef."
        yield Cause("missing-runtime", State.FAILED, sentence(end.get("message")), remedy)
    elif ending := watchdog.ending(end):
        yield ending
    elif limit := failure.passed_deadline(trail, end):
        yield limit
    else:
        cause = failure.first_failure(trail) or failure.without_a_pod(trail, end)
        if cause.state is State.WAITING:
            cause = replace(cause, remedy="Submit it again. Its failure policy didn't restart it.")
        yield replace(cause, state=State.FAILED, details=(*cause.details, *_restart_notes(trail)))


def _started(trail: Trail) -> Iterator[Cause]:
    if trail.pods is None:
        yield from _unmade_objects(trail)
        yield _by_counts(trail, "Ask for the permission to read its pods.")
        return
    crash = failure.first_failure(trail)
    obstacles = [*starting.on_lost_nodes(trail), *_unmade_objects(trail), *starting.obstacles(trail)]
    obstacles.sort(key=lambda each: each.state is not State.STUCK)
    if crash and crash.state is not State.RUNNING:
        yield crash
    yield from obstacles
    if not obstacles and (not crash or crash.state is State.RUNNING):
        yield _running(trail, trail.pods)
    if crash and crash.state is State.RUNNING:
        yield crash
    yield from starting.on_sick_nodes(trail)


def _running(trail: Trail, pods: tuple[Object, ...]) -> Cause:
    running = [pod for pod in pods if phase_of(pod) == "Running"]
    if not running:
        if pods and all(phase_of(pod) == "Succeeded" for pod in pods):
            return Cause("running", State.RUNNING, "its pods so far have succeeded.")
        return waiting("starting", "it has no pod yet.", "Ask again in a minute.")
    nodes = some(sorted({pod["spec"].get("nodeName", "?") for pod in running}))
    who = f"its pod {name_of(running[0])} runs" if len(running) == 1 else f"its {len(running)} pods run"
    return Cause("running", State.RUNNING, f"{who} on {nodes}.", details=_restart_notes(trail))


def _by_counts(trail: Trail, remedy: str) -> Cause:
    """The state of a job whose pods can't be seen."""
    status = trail.top.get("status", {})
    jobs = maps_in(status.get("jobsStatus") or status.get("replicatedJobsStatus"))
    active, ready = (sum(each.get(count, 0) for each in jobs) for count in ("active", "ready"))
    if ready and ready >= active:
        return Cause("running", State.RUNNING, "its status says that its Jobs are ready.")
    return waiting("unseen", "its Jobs aren't ready, and its pods can't be seen.", remedy)


def _restart_notes(trail: Trail) -> tuple[str, ...]:
    if not trail.restarts:
        return ()
    counted = dig(trail.jobset, "status", "restartsCountTowardsMax", default=0)
    most = dig(trail.jobset, "spec", "failurePolicy", "maxRestarts", default=0)
    return (f"Restarts so far: {trail.restarts}. Restarts that counted: {counted} of {most}.",)


def _missing_runtime(trail: Trail) -> Cause | None:
    if trail.kind != TRAIN_JOB:
        return None
    reference = trail.top["spec"]["runtimeRef"]
    kind, name = reference.get("kind", CLUSTER_RUNTIME), reference["name"]
    if kind not in RUNTIME_KINDS or not trail.lacks(TRAINER_API, kind, name):
        return None
    (other,) = set(RUNTIME_KINDS) - {kind}
    if trail.get(TRAINER_API, other, name):
        remedy = f"A {other} has that name. Submit the job again with that kind in spec.runtimeRef."
    else:
        offer = did_you_mean(name, trail.names_of(TRAINER_API, kind), listing="Runtimes")
        remedy = f"Install it, or submit the job on another. {offer}"
    return stuck("missing-runtime", f"its runtime, the {kind} {name}, doesn't exist.", remedy.strip())


def _name_taken(trail: Trail, jobset: Object) -> Cause:
    owner = dig(jobset, "metadata", "ownerReferences", 0)
    message = f"a JobSet of its name exists, and belongs to another {owner.get('kind')}."
    if owner.get("kind") == TRAIN_JOB:
        return waiting("name-taken", message, "Wait until the earlier job has been removed.")
    return stuck("name-taken", message, "Submit the job under another name.")


def _unmade_objects(trail: Trail) -> Iterator[Cause]:
    if trail.lacks(*JOBSET, trail.name):
        if said := trail.said(trail.top, _TRAINER_FAILED):
            yield _refused("Trainer can't make its JobSet", said)
        else:
            yield _unmade(trail.top, "Trainer", "JobSet")
    elif dig(trail.jobset, "spec", "suspend") and (said := trail.said(trail.top, _TRAINER_FAILED)):
        yield _unstarted(said)
        return
    if not trail.jobset or trail.jobs is None:
        return
    yield from _missing_jobs(trail, trail.jobset, trail.jobs)
    if cause := next(filter(None, (_missing_pods(trail, job) for job in trail.jobs)), None):
        yield cause


def _missing_jobs(trail: Trail, jobset: Object, jobs: tuple[Object, ...]) -> Iterator[Cause]:
    is_in_order = dig(jobset, "spec", "startupPolicy", "startupPolicyOrder") == "InOrder"
    for group in maps_in(dig(jobset, "spec", "replicatedJobs")):
        if sum(group_of(job) in (group["name"], "") for job in jobs) >= group.get("replicas", 1):
            continue
        if said := trail.said(jobset, *_JOBSET_REFUSALS):
            yield _refused(f"its Job {group['name']} was refused", said)
        elif group.get("dependsOn") or is_in_order:
            yield from _dependencies(trail, group)
            continue
        elif earlier := sorted({*map(name_of, trail.all_pods or ())} - {*map(name_of, trail.pods or ())}):
            message = f"it restarts, once the pods of its last attempt have ended: {some(earlier)}."
            yield waiting("restarting", message, "Wait. They have their grace period.")
        elif not any(group_of(pod) == group["name"] for pod in trail.pods or ()):
            yield _unmade(jobset, "JobSet", f"Job {group['name']}")
        return


def _dependencies(trail: Trail, group: Object) -> Iterator[Cause]:
    """A job that waits for another to complete is at work. One that waits for readiness may be stuck."""
    awaited = {each["name"] for each in maps_in(group.get("dependsOn")) if each.get("status") == "Ready"}
    for pod in trail.pods or ():
        if group_of(pod) in awaited and phase_of(pod) == "Running" and not holds(pod, "Ready"):
            name, said = name_of(pod), trail.said(pod, "Unhealthy")
            message = f"its Job {group['name']} waits for the pod {name}, which runs and is not ready."
            remedy = f"If that lasts, read {trail.kubectl(f'logs {name}')}."
            yield waiting("not-ready", message, remedy, said and sentence(said))
            return


def _missing_pods(trail: Trail, job: Object) -> Cause | None:
    if any(holds(job, kind) for kind in ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")):
        return None
    wanted = pods_wanted(job)
    pods = trail.pods_of[name_of(job)] or trail.pods_of[""]
    counted = sum(dig(job, "status", count, default=0) for count in ("active", "succeeded"))
    if max(counted, sum(phase_of(pod) != "Failed" for pod in pods)) >= wanted:
        return None
    if said := trail.said(job, "FailedCreate"):
        return _refused(f"a pod of its Job {name_of(job)} was refused", _POD_NAME.sub("", said))
    if pods or job["spec"].get("suspend") or trail.pods is None:
        return waiting("starting", f"its Job {name_of(job)} lacks some of its {wanted} pods yet.")
    return _unmade(job, "Kubernetes", f"pod for the Job {name_of(job)}")


def _refused(what: str, said: str) -> Cause:
    usual = "Correct the job or its runtime, and submit it again. `trainstack lint` finds most such faults."
    remedy = next((text for words, text in _REMEDIES.items() if words in said), usual)
    return stuck("refused", f"{what}: {sentence(said)}", remedy)


def _unstarted(said: str) -> Cause:
    """JobSet's refusal of a change quotes the whole job, and the event is cut before its reason."""
    if "spec.replicatedJobs: Invalid value" not in said:
        return _refused("Trainer can't start its JobSet", said)
    message = "Trainer can't start its JobSet: the job's pods have changed since that was made."
    remedy = "Kueue before 0.20 drops a patch of the grace period. Submit the job again without one."
    return stuck("refused", message, remedy)


def _unmade(owner: Object, controller: str, what: str) -> Cause:
    if seconds_since(owner["metadata"].get("creationTimestamp")) < _PATIENCE_SECONDS:
        return waiting("starting", f"{controller} has made no {what} yet.", "Ask again in a minute.")
    message = f"the controller of {controller} has made no {what}, and no event says why."
    return stuck("no-controller", message, "Check that it runs: `trainstack status BUNDLE` tells.")
