"""`admission/`: what Trainer's webhooks refuse, or warn of. `trainer.admission` holds their logic."""

from collections.abc import Iterable, Iterator

from trainstack.lint.model import Manifest, Problem, Rule, Run, Unchecked
from trainstack.lint.trainjobs import Submission, Workloads, existing, workloads
from trainstack.trainer import admission, problems
from trainstack.trainer.constants import REF_PATH

MISSING_RUNTIME = Rule("admission/missing-runtime", "error")
PRIORITY_CLASS = Rule("admission/priority-class", "error")
DEPRECATED_RUNTIME = Rule("admission/deprecated-runtime", "warning")
_REFUSALS = {
    f"admission/{name}": Rule(f"admission/{name}", "error")
    for name in (
        "ancestor-container",
        "env-injection",
        "feature-gate",
        "initializer",
        "mpi-nodes",
        "name-too-long",
        "patch",
        "process-count",
        "replicas",
        "reserved-container",
        "reserved-env",
        "runtime-ref",
        "torchtune",
        "volcano-queue",
    )
}
RULES = tuple(sorted((MISSING_RUNTIME, PRIORITY_CLASS, DEPRECATED_RUNTIME, *_REFUSALS.values())))

_DEPRECATED = "is deprecated, and a later release of Trainer will remove it. Move to another runtime."


def check(run: Run) -> Iterator[Problem | Unchecked]:
    found = run.shared(workloads)
    for known in found.runtimes:
        if known.is_input and known.runtime:
            yield from _refused(known.manifest, known.refusals)
            if admission.is_deprecated(known.runtime):
                path = ("metadata", "labels", admission.SUPPORT_LABEL)
                yield DEPRECATED_RUNTIME.at(known.manifest, path, f"This runtime {_DEPRECATED}")
    for submission in found.submissions:
        yield from _refused(submission.manifest, submission.refusals)
        yield from _dependencies(found, submission)


def _refused(manifest: Manifest, refusals: Iterable[problems.Problem]) -> Iterator[Problem]:
    for refusal in refusals:
        yield (
            _REFUSALS[refusal.rule]
            .at(manifest, refusal.path, refusal.message)
            ._replace(anchor=refusal.anchor)
        )


def _dependencies(found: Workloads, submission: Submission) -> Iterator[Problem | Unchecked]:
    """What must exist before the job does."""
    run, manifest, draft = found.run, submission.manifest, submission.draft
    if draft is None:
        if submission.runtime:
            name = submission.runtime.manifest.title
            yield Unchecked(manifest, f"its runtime, {name}, is refused by Trainer {found.version}")
        elif not submission.refusals:
            message = found.why_missing(submission.job)
            yield (
                MISSING_RUNTIME.at(manifest, REF_PATH, message)
                if run.target.complete
                else Unchecked(manifest, message)
            )
        return
    if admission.is_deprecated(draft.runtime):
        yield DEPRECATED_RUNTIME.at(manifest, REF_PATH, f"The runtime '{draft.runtime.name}' {_DEPRECATED}")
    for name in admission.priority_classes(draft):
        if name in run.shared(_priority_classes):
            continue
        message = f"Under Volcano the PriorityClass '{name}' must exist first. Add it to the inputs."
        problem = PRIORITY_CLASS.at(manifest, ("spec", "templateSpec", "priorityClassName"), message)
        yield problem._replace(anchor=REF_PATH) if run.target.complete else Unchecked(manifest, message)


def _priority_classes(run: Run) -> set[str]:
    return {name for _, name in existing(run, "PriorityClass")}
