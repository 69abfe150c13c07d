"""Whether a job would run: by lint, by what the cluster has, and by the API server's own word."""

from collections.abc import Iterator
from contextlib import suppress

from trainstack.bundlefile.machine import Machine
from trainstack.cluster.live import Forbidden, Live, Rejected
from trainstack.cluster.submit.runtimes import Runtime, Runtimes
from trainstack.documents import Location, TrainstackError, dig
from trainstack.kube.manifest import Manifest, Object
from trainstack.kueue import constants as kueue
from trainstack.lint.engine import evaluate
from trainstack.lint.model import Finding, Installation, Target
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.settings import LintSettings
from trainstack.trainer.commands import SUBMIT_TOOLS
from trainstack.trainer.constants import FLUX_SCRIPTS, NODE, TRAINER_API

RUNS_ONCE = "FLUX_RUN_ONCE"
"""With this variable, flux-launch runs the command only on the lead."""
_UPGRADE = "Ask the administrator to install a bundle of this trainstack."
_QUEUE_KINDS = ("LocalQueue", "ClusterQueue", "WorkloadPriorityClass", "ResourceFlavor", "Topology")
_CAN_CHANGE = ("job/exceeds-quota", "job/inactive-queue")


def check(live: Live, job: Object, runtime: Runtime, runtimes: Runtimes, *, is_trial: bool) -> list[str]:
    """The warnings. In a trial, what only the cluster's present state forbids is one of them."""
    findings = _lint(live, job, runtime, runtimes)
    errors = [each for each in findings if each.severity == "error"]
    if lasting := [_told(each) for each in errors if each.rule not in _CAN_CHANGE]:
        raise _refusal(lasting)
    obstacles = [*map(_told, errors), *_missing_scripts(live, job, runtime)]
    if obstacles and not is_trial:
        raise _refusal(obstacles)
    warnings = [_told(each) for each in findings if each not in errors]
    return [*warnings, *(f"It would not run today. {each}" for each in obstacles)]


def try_on_server(live: Live, job: Object) -> Object:
    """The job as the server would store it."""
    try:
        stored = live.dry_run(job)
    except Rejected as refusal:
        raise TrainstackError(f"the cluster refuses the job: {refusal}") from None
    if not dig(stored, "spec", "runtimePatches"):
        raise TrainstackError("submit needs Kubeflow Trainer 2.2 or later", remedy=_UPGRADE)
    return stored


def _refusal(reasons: list[str]) -> TrainstackError:
    return TrainstackError("the job would not run. " + "\n".join(reasons))


def _told(finding: Finding) -> str:
    return f"{finding.message} [{finding.rule}]"


def _lint(live: Live, job: Object, runtime: Runtime, runtimes: Runtimes) -> tuple[Finding, ...]:
    namespace = job["metadata"]["namespace"]
    known = [{**runtime.data, "apiVersion": TRAINER_API}]
    with suppress(Forbidden):  # All or none, as lint takes the queues at hand for all that there are.
        queues = [each for kind in _QUEUE_KINDS for each in live.list(kueue.API, kind, namespace)]
        known += ({**each, "apiVersion": kueue.API} for each in queues)
    machine = Machine({"gpus": runtimes.gpus_of_a_node or None, "gpuResource": runtimes.gpu_resource})
    target = Target(context=tuple(_manifest(each, "the cluster") for each in known), machine=machine)
    # In the pod, the user's words take the place of any args that the runtime has.
    plain = {**job, "spec": {**job["spec"], "trainer": {"args": [], **job["spec"]["trainer"]}}}
    reading = Reading.of(
        Installation("submit", Location("submit"), by_helm=False), [_manifest(plain, "submit")]
    )
    return evaluate([Batch(reading, target, lists_gaps=False)], LintSettings())[0].findings


def _manifest(data: Object, source: str) -> Manifest:
    return Manifest(data, source, lambda path: Location(source, 1, 1))


def _missing_scripts(live: Live, job: Object, runtime: Runtime) -> Iterator[str]:
    """An older bundle's scripts know nothing of `submit`."""
    namespace = job["metadata"]["namespace"]
    if runtime.is_mpi and SUBMIT_TOOLS not in str(
        dig(runtime.templates.get(NODE), "metadata", "annotations")
    ):
        yield f"The nodes of {runtime.name} can't unpack a folder. {_UPGRADE}"
    if not runtime.is_flux:
        return
    scripts = live.get("v1", "ConfigMap", FLUX_SCRIPTS, namespace)
    is_script = any(each["name"] == RUNS_ONCE for each in job["spec"]["trainer"].get("env", ()))
    if not scripts:
        yield f"The namespace {namespace} has no Flux scripts. Name a team's or a workload namespace with -n."
    elif is_script and RUNS_ONCE not in str(scripts.get("data")):
        yield f"The Flux scripts of the namespace {namespace} can't run a Slurm script. {_UPGRADE}"
