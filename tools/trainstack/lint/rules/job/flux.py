"""Jobs under Flux: on Trainer's own `mlPolicy.flux`, and on a runtime with trainstack's entrypoint.

`trainstack render` corrects all that goes wrong on the first.
"""

import re
from collections.abc import Container, Iterable, Iterator

from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Result, check, joined_jobs, runtime_check
from trainstack.lint.rules.job import count_of
from trainstack.lint.rules.job.pods import shared_memory_mount
from trainstack.lint.rules.job.settings import FLUX_NAME_ROOM, name_room
from trainstack.lint.run import Run
from trainstack.trainer.constants import (
    FLUX_SCRIPTS,
    MAX_NAME,
    NODES_PATH,
    PROCESSES_PATH,
    REF_PATH,
    RESOURCES_PATH,
    TRAINER_PATH,
)
from trainstack.trainer.join import RenderError
from trainstack.trainer.pods import command_line, find
from trainstack.trainer.policies.flux_settings import TASK_VARIABLES, VIEW_IMAGE, FluxSettings
from trainstack.trainer.resources import counted_resources, cpu_count, gpu_count
from trainstack.trainer.versions import Behaviour
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import KnownRuntime, TrainerJob, Worker

ARGUMENTS = "job/flux-arguments"

_SETTINGS = ("FLUX_VIEW_IMAGE", "FLUX_NETWORK_DEVICE", "FLUX_QUEUE_POLICY")
_SPLIT = re.compile(r"\s|^$")
_JOINED = "Trainer joins the command into one unquoted string, so this word"
_INSTEAD = "Use the flux-launch runtime"
_SDK_HOOK = {"name": "BASH_ENV", "value": "/etc/flux-config/sdk.sh"}


def is_corrected_by_render(rule: str) -> bool:
    name = rule.removeprefix("job/")
    return name.startswith("flux-") and not name.startswith("flux-launch-")


@check(joined_jobs)
def trainer_controller(job: TrainerJob) -> Iterator[Violation]:
    joined = job.joined
    if joined.runtime.policy != "flux":
        return
    processes = {**joined.runtime.settings, **joined.job.trainer}["numProcPerNode"]
    yield from _job(job)
    for worker in job.workers:
        yield from _gpus(job, worker, processes)
        yield from _cores(job, worker, processes)
        yield from _shared_memory(job, worker, processes)
        yield from _arguments(job, worker)
        yield from _settings(job, worker)


def _job(job: TrainerJob) -> Iterator[Violation]:
    joined = job.joined
    if "numNodes" not in joined.job.trainer and not joined.version.has(Behaviour.FLUX_NEEDS_NO_NODE_COUNT):
        message = (
            f"Without spec.trainer.numNodes, Trainer {joined.version}'s Flux plugin panics: the job gets no "
            "JobSet, no event and no status. Set numNodes, even if the runtime has it."
        )
        yield job.at("job/flux-num-nodes", NODES_PATH, message)
    if len(joined.job.name) > FLUX_NAME_ROOM and name_room(joined)[0] > FLUX_NAME_ROOM:
        message = (
            f"Trainer names a volume JOB-flux-entrypoint, which would exceed {MAX_NAME} characters, "
            f"so no pod starts. The longest name that fits has {FLUX_NAME_ROOM} characters."
        )
        yield job.at("job/flux-name-too-long", ("metadata", "name"), message)
    message = (
        "Trainer's Flux scripts exit 0 when the job fails, and their key can be computed from the "
        f"TrainJob's UID. {_INSTEAD}."
    )
    yield job.at("job/flux-stock-scripts", REF_PATH, message)


def _settings(job: TrainerJob, worker: Worker) -> Iterator[Violation]:
    joined = job.joined
    own = {variable["name"] for variable in joined.job.env}
    for index, message in _unresolved(joined.job.env, overridden=()):
        yield job.at("job/flux-value-from", (*TRAINER_PATH, "env", index), message)
    for index, message in _unresolved(worker.pod_set.original().get("env", ()), overridden=own):
        path = job.runtime.node_path(worker.pod_set, "env", index)
        yield job.at_runtime("job/flux-value-from", path, message)


def _unresolved(variables: Iterable[Object], overridden: Container[str]) -> Iterator[tuple[int, str]]:
    for index, variable in enumerate(variables):
        name = variable["name"]
        if name in _SETTINGS and "valueFrom" in variable and name not in overridden:
            yield index, f"Trainer reads {name} before any pod can resolve it. Give it a value."


def _gpus(job: TrainerJob, worker: Worker, processes: int) -> Iterator[Violation]:
    joined = job.joined
    counted = gpu_count(counted_resources(joined))
    if counted and processes > 1:
        message = (
            f"Trainer asks Flux for {count_of(counted, 'GPU')} in each of {processes} processes, or "
            f"{counted * processes} on a node that has {counted}. Nothing runs, and the pods exit 0. "
            f"{_INSTEAD}, or set numProcPerNode: 1."
        )
        yield job.at("job/flux-gpus", PROCESSES_PATH, message)
    elif worker.gpus and not counted:
        message = (
            f"Each pod has {count_of(worker.gpus, 'GPU')}, but Trainer counts none, so Flux hides them from "
            f"the job. {_INSTEAD}, or repeat the GPU limit in resourcesPerNode."
        )
        yield job.at("job/flux-gpus", RESOURCES_PATH, message)


def _cores(job: TrainerJob, worker: Worker, processes: int) -> Iterator[Violation]:
    joined = job.joined
    cpus = cpu_count(worker.container["resources"])
    # A core may have two threads, and Kubernetes counts threads.
    declares = joined.version.has(Behaviour.FLUX_DECLARES_CORES)
    if declares and processes > 0 and (cpus > 2 * processes or worker.gpus > processes):
        has = count_of(cpus, "CPU") if cpus > 2 * processes else count_of(worker.gpus, "GPU")
        message = (
            f"Trainer declares one core for each process, so a pod with {has} runs the job on "
            f"{count_of(processes, 'core')}. {_INSTEAD}."
        )
        yield job.at("job/flux-cores", PROCESSES_PATH, message)


def _shared_memory(job: TrainerJob, worker: Worker, processes: int) -> Iterator[Violation]:
    joined = job.joined
    if joined.version.has(Behaviour.FLUX_MOUNTS_SHARED_MEMORY) and (processes > 1 or worker.gpus):
        message = f"Trainer mounts /dev/shm read-only, and MPI and NCCL need to write there. {_INSTEAD}."
        yield job.at("job/flux-shared-memory", REF_PATH, message)


@runtime_check
def replaced_shared_memory(runtime: KnownRuntime) -> Iterator[Violation]:
    """A job on a bundle's runtime hears of it from `_shared_memory`."""
    joined = runtime.bare
    trainer, container = joined.trainer, joined.trainer_container
    replaces = joined.runtime.policy == "flux" and joined.version.has(Behaviour.FLUX_MOUNTS_SHARED_MEMORY)
    if not (replaces and runtime.is_input and trainer and container):
        return
    if mount := shared_memory_mount(container):
        path = runtime.node_path(trainer, "volumeMounts", container["volumeMounts"].index(mount))
        message = f"Under mlPolicy.flux, Trainer replaces this mount with a read-only one. {_INSTEAD}."
        yield Violation("job/flux-shared-memory", path, message)


def _arguments(job: TrainerJob, worker: Worker) -> Iterator[Violation]:
    joined = job.joined
    trainer, original = joined.job.trainer, worker.pod_set.original()
    base = job.runtime.node_path(worker.pod_set)
    # What Trainer joins: the command, the job's arguments, and the runtime's, which stay on the container.
    parts = [
        (job.at, (*TRAINER_PATH, "command"), trainer["command"])
        if "command" in trainer
        else (job.at_runtime, (*base, "command"), original.get("command", [])),
        (job.at, (*TRAINER_PATH, "args"), trainer.get("args", [])),
        (job.at_runtime, (*base, "args"), original.get("args", [])),
    ]
    for violation, path, words in parts:
        for index, word in enumerate(words):
            if _SPLIT.search(word):
                fate = "is split" if word else "is dropped"
                yield violation(ARGUMENTS, (*path, index), f"{_JOINED} {fate}. {_INSTEAD}.")
            elif "*" in word:
                message = f"{_JOINED} expands as a glob. {_INSTEAD}."
                yield violation(ARGUMENTS, (*path, index), message, "warning")
    if "args" in trainer and "args" in original:
        message = "Trainer keeps the runtime's args and runs them after these. Remove them from the runtime."
        yield job.at(ARGUMENTS, (*TRAINER_PATH, "args"), message)
    inherits_command = "command" in original and "command" not in trainer
    if inherits_command and not joined.version.has(Behaviour.FLUX_KEEPS_RUNTIME_COMMAND):
        message = f"Trainer {joined.version} loses the runtime's command. Repeat it in the TrainJob."
        yield job.at(ARGUMENTS, (*TRAINER_PATH, "command"), message)
    if not any(words for _, _, words in parts) and not original.get("tty"):
        message = (
            "Without a command Trainer starts an interactive Flux, which stops at once without a tty "
            f"and leaves the workers hanging. {_INSTEAD}, or give a command."
        )
        yield job.at("job/flux-no-command", TRAINER_PATH, message)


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
def launch_command(job: TrainerJob) -> Iterator[Violation]:
    """The same jobs as bundle/runtimes/refusals.py has the API server refuse."""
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
def launch_settings(job: TrainerJob) -> Iterator[Violation]:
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
