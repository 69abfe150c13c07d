"""Jobs that wait for what never comes: the end of a server, or the rest of a gang."""

import re
from collections.abc import Iterator
from dataclasses import replace

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.lint.rules.checks import by_settings, check, jobs
from trainstack.lint.rules.job import count_of
from trainstack.trainer import gang, shell
from trainstack.trainer.constants import LAUNCHER, NODE, TRAINER
from trainstack.trainer.pods import command_line
from trainstack.workloads.model import Job, Pods, whole_number
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_MPI = re.compile(r"sshd|mpirun|mpiexec")
_DEFAULT = "default-scheduler"


@check(jobs, alike=by_settings)
def success(job: Job) -> Iterator[Violation]:
    if len(job.pod_sets) < 2 or not job.is_job_set:
        return
    endless = {program.pods.name for program in job.programs if program.command.runs_for_ever}
    if not (servers := endless or _likely_servers(job)):
        return
    names, policy = [pods.name for pods in job.pod_sets], job.spec.get("successPolicy", {})
    awaited = policy.get("targetReplicatedJobs") or names
    blocking = [name for name in awaited if name in servers]
    ending = [name for name in names if name not in servers]
    if not (blocking and ending) or (policy.get("operator") == "Any" and len(blocking) < len(awaited)):
        return
    is_mpi = isinstance(job, TrainerJob) and job.joined.runtime.policy == "mpi"
    if not is_mpi and not any(program.command.mentions(_MPI) for program in job.programs):
        return  # Pods that sleep beside a setup job are there to be logged in to.
    main = LAUNCHER if LAUNCHER in ending else ending[-1]
    message = (
        f"The JobSet waits for '{blocking[0]}', whose pods serve until they are stopped. So the job never "
        "completes, and keeps its nodes. "
        f"Set successPolicy: {{operator: All, targetReplicatedJobs: [{main}]}}."
    )
    place = job.place_in_spec("successPolicy" if policy.get("targetReplicatedJobs") else "replicatedJobs")
    yield place.violation("job/never-completes", message, None if endless else "warning")


def _likely_servers(job: Job) -> set[str]:
    """Pods that hand sshd to a wrapper and, under Trainer's MPI policy, nodes with no command."""
    arguments = {each: command_line(each.container)[1:] for each in job.programs}
    if wrapped := {x.pods.name for x, words in arguments.items() if "sshd" in map(shell.program, words)}:
        return wrapped
    if not (isinstance(job, TrainerJob) and job.joined.runtime.policy == "mpi"):
        return set()
    node = job.joined.named(NODE) if job.joined.named(LAUNCHER) else None
    return {NODE} if node and node.ancestor != TRAINER and not command_line(node.container() or {}) else set()


@check(jobs)
def gangs(job: Job) -> Iterator[Violation]:
    if isinstance(job, TrainerJob):
        yield from _of_train_job(job)
    elif job.is_job_set:
        yield from _of_job_set(job)
    elif "runPolicy" in job.spec:
        yield from _of_operator(job)


def _of_train_job(job: TrainerJob) -> Iterator[Violation]:
    schedulers = job.joined.runtime.schedulers
    if not schedulers or not (waits := _waits(job.spec)):
        return
    early = [pods for pods in job.pod_sets if pods.name not in waits]
    is_gang_scheduled = any(pods.spec.get("schedulerName", _DEFAULT) != _DEFAULT for pods in early)
    # The coscheduling plugin may be built into the default scheduler. Volcano never is.
    may_wait = is_gang_scheduled or "coscheduling" in schedulers
    if may_wait and sum(pods.count for pods in early) < gang.min_member(job.joined):
        remedy = "Remove podGroupPolicy and let Kueue admit the job whole, or start the jobs together."
        yield replace(_deadlock(job, waits, remedy), severity=None if is_gang_scheduled else "warning")


def _of_job_set(job: Job) -> Iterator[Violation]:
    waits = _waits(job.spec)
    groups: dict[str, list[Pods]] = {}
    for pods in job.pod_sets if waits else ():
        if name := gang.group_of(pods.template):
            groups.setdefault(name, []).append(pods)
    for name, members in groups.items():
        early = sum(pods.count for pods in members if pods.name not in waits)
        late = {pods.name: waits[pods.name] for pods in members if pods.name in waits}
        needed = job.scope.shared(_least_members).get((job.manifest.namespace, name), 0)
        if late and 0 < early < needed:
            remedy = f"Lower minMember of the PodGroup '{name}' to {early}, or give each job its own group."
            yield _deadlock(job, late, remedy)


def _least_members(scope: Scope) -> dict[tuple[str, str], int]:
    """Each PodGroup's `minMember`, by namespace and name."""
    groups = scope.existing("PodGroup")
    return {(x.namespace, x.name): whole_number(dig(x.data, "spec", "minMember"), 0) for x in groups}


def _waits(spec: Object) -> dict[str, FieldPath]:
    """The replicated jobs that JobSet makes only once another has run, and the field that says so."""
    jobs = spec["replicatedJobs"]
    if dig(spec, "startupPolicy", "startupPolicyOrder") == "InOrder":
        return {each["name"]: ("startupPolicy",) for each in jobs[1:]}
    return {x["name"]: ("replicatedJobs", at, "dependsOn") for at, x in enumerate(jobs) if x.get("dependsOn")}


def _deadlock(job: Job, waits: dict[str, FieldPath], remedy: str) -> Violation:
    name, path = next(iter(waits.items()))
    message = (
        f"The gang counts the pods of '{name}', which because of {path[-1]} exist only once earlier pods "
        f"have run. Those wait for the whole gang, so nothing starts. {remedy}"
    )
    return job.place_in_spec(*path).violation("job/gang-deadlock", message)


def _of_operator(job: Job) -> Iterator[Violation]:
    """A PyTorchJob or an MPIJob that sets the size of its gang."""
    path = ("runPolicy", "schedulingPolicy", "minAvailable")
    waits = job.spec.get("launcherCreationPolicy") == "WaitForWorkersReady"
    early = sum(pods.count for pods in job.pod_sets if not (waits and pods.name == "Launcher"))
    if 0 < early < (needed := whole_number(dig(job.spec, *path), 0)):
        until = " until the workers are ready" if waits else ""
        message = (
            f"The gang needs {needed} pods, and the job has {count_of(early, 'pod')}{until}, so under a "
            f"gang scheduler nothing starts. Set minAvailable: {early}."
        )
        yield job.place_in_spec(*path).violation("job/gang-deadlock", message, "warning")
