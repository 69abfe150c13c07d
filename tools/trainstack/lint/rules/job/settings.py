"""Fields of a TrainJob or of its runtime that Trainer can't use, or passes over."""

from collections.abc import Iterator

from trainstack.documents import did_you_mean, dig
from trainstack.kube.violations import Violation
from trainstack.lint.rules.checks import (
    by_settings,
    by_shape,
    check,
    joined_jobs,
    runtime_check,
    train_jobs,
)
from trainstack.trainer.constants import (
    ANCESTOR_LABEL,
    CONTAINER_LISTS,
    INITIALIZERS,
    JOBS_PATH,
    MAX_NAME,
    NODE,
    NODES_PATH,
    PLAIN,
    POD_PATH,
    PROCESSES_PATH,
    RENDEZVOUS_PORT,
    RESOURCES_PATH,
    TRAINER_PATH,
)
from trainstack.trainer.join import Joined
from trainstack.trainer.patches import job_patches
from trainstack.trainer.pods import find
from trainstack.trainer.rendezvous import PORT, is_configured, same_port
from trainstack.trainer.versions import Behaviour
from trainstack.workloads.trainjob import KnownRuntime, TrainerJob

INVALID_COUNT = "job/invalid-count"
INEFFECTIVE_SETTING = "job/ineffective-setting"

FLUX_NAME_ROOM = MAX_NAME - len("-flux-entrypoint")
"""The longest name of a job under Trainer's own Flux policy, which names a volume after it."""

_PROCESSES_WITHOUT_SETTING = {
    "jax": "JAX runs one process in each pod",
    "xgboost": "XGBoost runs one worker for each GPU, or one in each pod",
    PLAIN: "the runtime has no ML policy",
}
MASTER_ADDRESS = "job/master-address"

_SPEC = JOBS_PATH[:-1]
_WITH_PORT = ("torch", "jax", "xgboost")


def name_room(joined: Joined) -> tuple[int, str]:
    """The longest name that the job can have, and the replicated job that sets that limit."""
    return min([(joined.name_room(each), each.name) for each in joined.pod_sets], default=(MAX_NAME, ""))


@check(train_jobs, alike=lambda job: (job.settings, len(job.given.name)))
def name_length(job: TrainerJob) -> Iterator[Violation]:
    """Where the runtime could put it right, it is only a warning."""
    joined, length = job.joined, len(job.given.name)
    room, pods = (joined.name_room(joined.pod_sets[0]), NODE) if job.lacks_runtime else name_room(joined)
    if length <= room or (joined.runtime.policy == "flux" and room > FLUX_NAME_ROOM):
        return  # For Flux, see job/flux-name-too-long.
    cause = f"so the names of the pods of '{pods}' would exceed {MAX_NAME} and JobSet refuses the job. The"
    if job.lacks_runtime:
        runtime = f"a runtime whose job is called '{pods}'"
        cause = f"and JobSet refuses pod names over {MAX_NAME}. With {runtime}, the"
    message = f"The name has {length} characters, {cause} longest name that fits has {room} characters."
    yield job.at("job/name-too-long", ("metadata", "name"), message, "warning" if job.lacks_runtime else None)


@check(train_jobs, alike=by_settings)
def counts(job: TrainerJob) -> Iterator[Violation]:
    trainer, runtime = job.given.trainer, job.joined.runtime
    if (nodes := trainer.get("numNodes", 1)) < 1:
        message = f"No job runs on {nodes} nodes. Set 1 or more, or suspend: true."
        yield job.at(INVALID_COUNT, NODES_PATH, message)
    processes = trainer.get("numProcPerNode", runtime.settings.get("numProcPerNode"))
    if isinstance(processes, int) and processes < 1 and runtime.policy not in _PROCESSES_WITHOUT_SETTING:
        message = f"No job runs with {processes} processes on a node. Set 1 or more, or leave it out."
        if "numProcPerNode" in trainer:
            yield job.at(INVALID_COUNT, PROCESSES_PATH, message)
        else:
            path = ("spec", "mlPolicy", runtime.policy, "numProcPerNode")
            yield job.at_runtime(INVALID_COUNT, path, message)


@check(joined_jobs, alike=by_settings)
def trainer_spec(job: TrainerJob) -> Iterator[Violation]:
    joined = job.joined
    if is_configured(joined) or joined.trainer is None:
        return
    needs_no_peers = joined.runtime.is_flux_launch and joined.trainer.count == 1
    if joined.runtime.policy in ("torch", "jax", "xgboost") and not needs_no_peers:
        message = (
            f"Without spec.trainer, Trainer {joined.version} sets none of the {joined.runtime.policy} "
            "variables, so the processes don't find each other. Add `trainer: {}`."
        )
        yield job.at("job/no-trainer-spec", ("spec",), message)


@check(joined_jobs, alike=by_settings)
def ineffective(job: TrainerJob) -> Iterator[Violation]:
    joined = job.joined
    trainer, runtime = joined.job.trainer, joined.runtime
    for field in joined.job.spec.get("initializer", ()):
        if not any(joined.with_ancestor(INITIALIZERS[field])):
            message = _unlabelled(f"initializer.{field}", INITIALIZERS[field])
            yield job.at(INEFFECTIVE_SETTING, ("spec", "initializer", field), message)
    if joined.trainer is None:
        used = ("numNodes", "numProcPerNode") if runtime.policy == "mpi" else ()
        if ignored := [field for field in trainer if field not in used]:
            yield job.at(INEFFECTIVE_SETTING, TRAINER_PATH, _unlabelled(", ".join(ignored), "trainer"))
        return
    reason, processes = _PROCESSES_WITHOUT_SETTING.get(runtime.policy), joined.launch.processes
    if reason and trainer.get("numProcPerNode", processes) != processes:
        message = f"numProcPerNode has no effect: {reason}. Remove it."
        yield job.at(INEFFECTIVE_SETTING, PROCESSES_PATH, message)
    merges = joined.version.has(Behaviour.MERGES_RESOURCES)
    if merges and joined.job.resources and "mlPolicy" not in runtime.spec:
        message = (
            "resourcesPerNode has no effect, because the runtime has no mlPolicy. "
            "Give the runtime `mlPolicy: {numNodes: 1}`."
        )
        yield job.at(INEFFECTIVE_SETTING, RESOURCES_PATH, message)


def _unlabelled(fields: str, ancestor: str) -> str:
    return (
        f"Trainer ignores {fields}, because no replicated job of the runtime has the label "
        f"{ANCESTOR_LABEL}: {ancestor}. Add that label to the job's template."
    )


@check(joined_jobs, alike=by_shape)
def patch_targets(job: TrainerJob) -> Iterator[Violation]:
    runtime = job.joined.runtime
    for patch in job_patches(job.given):
        entry = find(runtime.jobs, patch.name)
        if entry is None:
            hint = did_you_mean(patch.name, runtime.job_names, listing="Its jobs")
            message = f"The runtime has no job '{patch.name}', so the patch adds one that can't run. {hint}"
            yield job.at("job/patch-target", patch.name_path, message)
            continue
        for kind in CONTAINER_LISTS:
            known = [container["name"] for container in dig(entry, *POD_PATH, kind, default=())]
            for index, container in enumerate(patch.pod.get(kind, ())):
                if (name := container["name"]) not in known:
                    hint = did_you_mean(name, known, listing="They are") or "Remove it from the patch."
                    message = (
                        f"'{name}' is not among the {kind} of the job '{patch.name}'. The patch adds it "
                        f"without an image, so no pod starts. {hint}"
                    )
                    yield job.at("job/patch-target", (*patch.pod_path, kind, index, "name"), message)


@runtime_check
def trainer_job(runtime: KnownRuntime) -> Iterator[Violation]:
    joined = runtime.bare
    if joined.runtime.policy != PLAIN and joined.trainer is None:
        message = (
            f"No replicated job has the label {ANCESTOR_LABEL}: trainer, so a TrainJob's settings reach "
            "no pod. Add it to the template of the job that trains."
        )
        yield Violation("job/no-trainer-job", JOBS_PATH, message)


@runtime_check
def master_address(runtime: KnownRuntime) -> Iterator[Violation]:
    joined = runtime.bare
    trainer, network = joined.trainer, joined.spec.get("network", {})
    if trainer is None or joined.runtime.policy not in (*_WITH_PORT, "flux"):
        return
    fact = "Trainer tells the pods to meet at JOB-node-0-0.JOB, a name that won't exist."
    if trainer.name != NODE:
        yield Violation(MASTER_ADDRESS, runtime.job_path(trainer, "name"), f"{fact} Call this job '{NODE}'.")
    if "subdomain" in network:
        yield Violation(MASTER_ADDRESS, (*_SPEC, "network", "subdomain"), f"{fact} Remove the subdomain.")
    if network.get("enableDNSHostnames") is False:
        yield Violation(MASTER_ADDRESS, (*_SPEC, "network", "enableDNSHostnames"), f"{fact} Set it to true.")


@runtime_check
def replaced_port(runtime: KnownRuntime) -> Iterator[Violation]:
    joined = runtime.bare
    trainer, container = joined.trainer, joined.trainer_container
    if not (trainer and container and joined.runtime.policy in _WITH_PORT):
        return
    for index, port in enumerate(container.get("ports", ())):
        if same_port(port, PORT, joined.version):
            if port["containerPort"] != RENDEZVOUS_PORT:
                message = (
                    f"Trainer {joined.version} replaces a port without a name with its own, "
                    f"{RENDEZVOUS_PORT}, so {port['containerPort']} is lost. Give it a name."
                )
                yield Violation("job/port-replaced", runtime.node_path(trainer, "ports", index), message)
            return
