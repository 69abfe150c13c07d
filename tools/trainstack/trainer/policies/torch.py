"""PyTorch: the `PET_*` variables that torchrun reads its options from."""

from collections.abc import Iterator

from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.trainer.constants import PROCESSES_PATH, REF_PATH, RENDEZVOUS_PORT
from trainstack.trainer.join import Joined, Launch
from trainstack.trainer.pods import env, find, rank_env, set_env
from trainstack.trainer.policies import torchtune
from trainstack.trainer.rendezvous import configured_container, master_address, open_port, refuse_together
from trainstack.trainer.resources import counted_resources, cpu_count, gpu_count
from trainstack.trainer.versions import Behaviour

RESERVED_ENV = ("PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")


def apply(joined: Joined) -> Launch:
    """Tell the trainer container, and the `envInjection` targets, the shape of the job."""
    nodes = joined.nodes
    joined.apply_job_env()
    processes = _processes(joined)
    shape = (env("PET_NNODES", nodes), env("PET_NPROC_PER_NODE", processes), rank_env("PET_NODE_RANK"))
    master = (env("PET_MASTER_ADDR", master_address(joined)), env("PET_MASTER_PORT", RENDEZVOUS_PORT))
    container = configured_container(joined)
    if container:
        if torchtune.is_used(joined.job):
            set_env(container, *shape)
            container["command"] = torchtune.command(joined, nodes, processes)
        else:
            set_env(container, *shape, *master)
        open_port(container, joined.version)
    for _, _, target in _injection_targets(joined):
        if target:
            set_env(target, *shape, *master)
    if not container:
        return Launch(1)
    return Launch(processes if isinstance(processes, int) else gpu_count(container["resources"]))


def refusals(joined: Joined) -> Iterator[Violation]:
    for job, name, container in _injection_targets(joined):
        if container is None:
            message = (
                f"The runtime's envInjection names a container '{name}' in the job '{job}', "
                "which doesn't exist. Correct the target in the runtime."
            )
            yield Violation("admission/env-injection", REF_PATH, message)
    processes = joined.job.trainer.get("numProcPerNode")
    if processes is None and not joined.version.has(Behaviour.CHECKS_EVERY_TORCH_JOB):
        return
    if isinstance(processes, str) and processes not in ("auto", "cpu", "gpu"):
        message = "Write a number without quotes, auto, cpu or gpu."
        yield Violation("admission/process-count", PROCESSES_PATH, message)
    yield from refuse_together(joined.job, RESERVED_ENV)
    if torchtune.is_used(joined.job):
        yield from torchtune.refusals(joined)


def _injection_targets(joined: Joined) -> Iterator[tuple[str, str, Object | None]]:
    """The job's name, the container's name and the container, if it exists, of each target."""
    for target in joined.runtime.settings.get("envInjection", {}).get("targets", ()):
        pod_set = joined.named(target["jobName"])
        for name in target.get("containerNames", ()):
            yield target["jobName"], name, find(pod_set.all_containers, name) if pod_set else None


def _processes(joined: Joined) -> int | str:
    """A number, or `auto` for one per GPU. See also `Behaviour.HAS_PROCESS_WORDS`."""
    default: int | str = joined.runtime.settings.get("numProcPerNode", "auto")
    asked: int | str = joined.job.trainer.get("numProcPerNode", default)
    resources = counted_resources(joined)
    if asked == "cpu" or (asked == "auto" and not gpu_count(resources)):
        return max(cpu_count(resources), 1)
    return asked
