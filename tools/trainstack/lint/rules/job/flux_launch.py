"""Jobs on a runtime that starts Flux through trainstack's entrypoint."""

from collections.abc import Iterator

from trainstack.kube.violations import Violation
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Result, check, joined_jobs
from trainstack.lint.run import Run
from trainstack.trainer.constants import FLUX_SCRIPTS, TRAINER_PATH
from trainstack.trainer.join import RenderError
from trainstack.trainer.pods import command_line, find
from trainstack.trainer.policies.flux_settings import TASK_VARIABLES, VIEW_IMAGE, FluxSettings
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_SDK_HOOK = {"name": "BASH_ENV", "value": "/etc/flux-config/sdk.sh"}


def _launched(run: Run) -> Iterator[TrainerJob]:
    return (job for job in joined_jobs(run) if job.joined.runtime.is_flux_launch)


def _namespaces_with_scripts(scope: Scope) -> set[str]:
    return {each.namespace for each in scope.existing("ConfigMap") if each.name == FLUX_SCRIPTS}


@check(_launched)
def scripts_in_namespace(job: TrainerJob) -> Iterator[Result]:
    """A bundle puts the entrypoint in its workload namespaces only."""
    namespace, served = job.given.namespace, job.scope.shared(_namespaces_with_scripts)
    if namespace and served and not served & {namespace, ""}:
        message = (
            f"The ConfigMap {FLUX_SCRIPTS} is in {', '.join(sorted(served))} but not in '{namespace}', "
            f"and no pod starts without it. Write the bundle with --workload-namespace {namespace}."
        )
        violation = job.at("job/flux-launch-namespace", ("metadata", "namespace"), message)
        yield violation if job.scope.complete else Unchecked(job.manifest, message)


@check(_launched)
def command(job: TrainerJob) -> Iterator[Violation]:
    """The same jobs as manifests/runtimes/admission.yaml.j2 has the API server refuse."""
    trainer = job.given.trainer
    for worker in job.workers if "command" in trainer else ():
        original = worker.pod_set.original()
        entrypoint = original.get("command", ["/etc/flux-config/entrypoint.sh"])
        script = next((word for word in entrypoint if "entrypoint" in word), entrypoint[-1])
        if any(script in word for word in command_line(trainer)):
            continue
        if not _is_sdk_function(trainer["command"]):
            message = (
                "A command replaces the runtime's Flux entrypoint, so Flux never starts and each pod runs "
                "it alone. Move these words to the front of args."
            )
            yield job.at("job/flux-launch-command", (*TRAINER_PATH, "command"), message)
        elif find(job.given.env, "BASH_ENV") or _SDK_HOOK not in original.get("env", ()):
            message = (
                "A function from the SDK starts Flux only if the runtime's BASH_ENV is "
                f"{_SDK_HOOK['value']}. Call your own variable FLUX_BASH_ENV."
            )
            yield job.at("job/flux-launch-command", (*TRAINER_PATH, "command"), message)


def _is_sdk_function(words: list[str]) -> bool:
    """Whether this is the script that the Kubeflow SDK makes of a function, for a torch runtime."""
    match words:
        case ["bash", "-c", script]:
            return "SCRIPT << EOM" in script and '\ntorchrun "' in script
    return False


@check(_launched)
def settings(job: TrainerJob) -> Iterator[Violation]:
    """What the entrypoint would refuse, or pass over, once the pods run."""
    joined = job.joined
    for worker in job.workers:
        env = FluxSettings(joined, worker.container)
        uncounted = "claims" in worker.container["resources"] or env.variable("FLUX_GPUS_PER_NODE")
        try:
            env.check(max(joined.launch.processes, 1), worker.gpus or (None if uncounted else 0))
        except RenderError as error:
            yield job.at("job/flux-launch-setting", error.violation.path, error.violation.message)
        for name in (each["name"] for each in joined.job.env if each["name"] in TASK_VARIABLES):
            message = f"{name} has no effect: Flux sets it for each process. Remove it."
            yield job.at("job/ineffective-setting", env.path(name), message)
        installed = env.value("FLUX_INSTALLED_VIEW")
        if any(each["name"] == VIEW_IMAGE for each in joined.job.env) and env.value(VIEW_IMAGE) != installed:
            message = (
                f"{VIEW_IMAGE} has no effect: a TrainJob can't change the image of the runtime's installer. "
                "Set the runtime's viewImage in the bundle."
            )
            yield job.at("job/ineffective-setting", env.path(VIEW_IMAGE), message)
