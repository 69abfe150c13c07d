"""How a rule is written: a function from one subject to what is wrong with it.

    @check(pod_sets)
    def memory_limit(pods: Pods) -> Iterator[Violation]:
        for container in pods.containers:
            if not dig(container, "resources", "limits", "memory"):
                yield pods.place_in(container, "resources").violation("job/NAME", "What happens. What to do.")

The argument of `check` chooses the subjects, and is one of the functions below. The rule's page gives
its severity. A check changes nothing, and knows no settings. The engine then finds the line, and applies
the settings and the suppressions.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

from trainstack.documents.trees import grouped
from trainstack.helm.lifecycle import Lifecycle
from trainstack.kube.violations import Violation
from trainstack.lint.model import Installation, Unchecked
from trainstack.lint.run import Run
from trainstack.workloads.admission import Admission
from trainstack.workloads.kinds import read_jobs
from trainstack.workloads.model import Job, Pods, Premise, Stands
from trainstack.workloads.trainjob import KnownRuntime, TrainerJob

Result = Violation | Unchecked
Checker = Callable[[Run, Stands], Iterable[Result]]
"""Gives what the checks say of a run."""
Subject = TypeVar("Subject")
_ALWAYS = Premise()


@dataclass(frozen=True, eq=False, repr=False)
class Claim:
    """A result, which is reported if its premise holds. A plain result has that of its check's subject."""

    result: Result
    premise: Premise


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A function, with the arguments of its `check`."""

    subjects: Callable[[Run], Iterable[Any]]
    function: Callable[[Any], Iterable[Result | Claim]]
    alike: Callable[[Any], Hashable] | None = None


def check(
    subjects: Callable[[Run], Iterable[Subject]], *, alike: Callable[[Subject], Hashable] | None = None
) -> Callable[[Callable[[Subject], Iterable[Result | Claim]]], Check]:
    """Make a function of a module that `FAMILIES` gives a check, which is called for each of the subjects.

    `alike` gives all that the check reads of a subject. Once one has passed, the others like it do too.
    """
    return lambda function: Check(subjects, function, alike)


def by_shape(subject: Job | Pods) -> Hashable:
    """For a check that reads no metadata, image, command, plain variable or number of pods of a TrainJob."""
    return subject.shape or subject


def by_settings(subject: Job | Pods) -> Hashable:
    """For a check that reads neither a TrainJob's metadata nor its trainer's variables."""
    return subject.settings or subject


def runtime_check(function: Callable[[KnownRuntime], Iterable[Violation]]) -> Check:
    """A check of each runtime, for faults that no job can put right. A bundle's are told to its jobs."""

    def reported(run: Run) -> Iterator[Claim]:
        for runtime, users in run.scope.shared(Admission).users.items():
            for each in function(runtime):
                if runtime.is_input:
                    yield Claim(each.about(runtime.manifest), Premise(runtime.refusals))
                for job in () if runtime.is_input else users:
                    told = job.at_runtime(each.rule, each.path, each.message, each.severity)
                    yield Claim(told, job.premise)

    return Check(whole_run, reported)


def claims_of(names: Iterable[str], run: Run) -> Iterator[Claim]:
    """What the checks in these modules of `FAMILIES` say."""
    modules = (import_module(f"{__package__}.{name}") for name in names)
    checks = (each for module in modules for each in vars(module).values() if isinstance(each, Check))
    groups = grouped(((each.subjects, each.alike), each) for each in dict.fromkeys(checks))
    for group in groups.values():
        alike, passed = group[0].alike, set()
        for subject in group[0].subjects(run):
            if (key := alike and alike(subject)) in passed:
                continue
            found = [said for each in group for said in each.function(subject)]
            for said in found:
                yield said if isinstance(said, Claim) else Claim(said, getattr(subject, "premise", _ALWAYS))
            if alike and not found:
                passed.add(key)


def whole_run(run: Run) -> Iterable[Run]:
    """The run itself, for a check that relates objects to each other or to the cluster."""
    return (run,)


def installations(run: Run) -> Iterable[Installation]:
    """Each chart, release of a bundle, or folder of plain files."""
    return run.installations


def lifecycles(run: Run) -> Iterable[Lifecycle]:
    """What Helm does with each of those."""
    return (each.lifecycle for each in run.installations)


def jobs(run: Run) -> Iterable[Job]:
    """Each job, of any kind, but for a TrainJob of which Trainer makes no JobSet."""
    return (job for job in run.scope.shared(read_jobs) if not (job.obstacles and isinstance(job, TrainerJob)))


def train_jobs(run: Run) -> Iterable[TrainerJob]:
    """The TrainJobs among those, and the runtimes that none uses."""
    return (job for job in run.scope.shared(read_jobs) if isinstance(job, TrainerJob) and not job.obstacles)


def joined_jobs(run: Run) -> Iterable[TrainerJob]:
    """The same, but for the jobs whose runtime is not at hand."""
    return (job for job in train_jobs(run) if not job.lacks_runtime)


def pod_sets(run: Run) -> Iterable[Pods]:
    """Each set of pods of each job."""
    return (pods for job in jobs(run) for pods in job.pod_sets)


def sized_pods(run: Run) -> Iterable[Pods]:
    """The same, and the pods of a TrainJob without its runtime, for a check of their resources."""
    return (pods for job in jobs(run) for pods in job.sized_pods)
