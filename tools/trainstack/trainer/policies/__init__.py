"""The ML policies: one row each, and those that only set variables: none at all, JAX and XGBoost."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from trainstack.kube.violations import Violation
from trainstack.trainer.constants import ANCESTOR_LABEL, PLAIN, REF_PATH, RENDEZVOUS_PORT
from trainstack.trainer.join import Joined, Launch, RenderError
from trainstack.trainer.pods import env, rank_env, set_env
from trainstack.trainer.policies import flux, mpi, torch
from trainstack.trainer.rendezvous import configured_container, master_address, open_port, refuse_each
from trainstack.trainer.resources import counted_resources, gpu_count
from trainstack.trainer.versions import Behaviour

_XGBOOST_ENV = ("DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER")


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """What Trainer does with a job on a runtime that has this policy."""

    apply: Callable[[Joined], Launch]
    """Changes a working copy's pods, adds the ConfigMaps and Secrets that they need, and reports settings
    that can't take effect. Raises `RenderError` for a job that it can't serve."""
    refusals: Callable[[Joined], Iterable[Violation]] = lambda joined: ()
    """Why the webhook refuses the job. It is given the join, not yet completed."""


def _plain(joined: Joined) -> Launch:
    """The pods get the TrainJob's env, and nothing else."""
    joined.apply_job_env()
    return Launch(processes=1)


def _jax(joined: Joined) -> Launch:
    """One process in each pod. The job's env comes last, so it can override the `JAX_*` variables."""
    if joined.trainer is None and not joined.version.has(Behaviour.JAX_NEEDS_NO_TRAINER_JOB):
        message = f"Trainer {joined.version} panics on a JAX runtime that has no trainer job."
        raise RenderError(REF_PATH, f"{message} Label one with {ANCESTOR_LABEL}: trainer.")
    if container := configured_container(joined):
        set_env(
            container,
            env("JAX_NUM_PROCESSES", joined.nodes),
            rank_env("JAX_PROCESS_ID"),
            env("JAX_COORDINATOR_ADDRESS", f"{master_address(joined)}:{RENDEZVOUS_PORT}"),
        )
        open_port(container, joined.version)
    joined.apply_job_env()
    return Launch(processes=1)


def _xgboost(joined: Joined) -> Launch:
    """One worker per GPU, or one per pod, with the tracker in the first. `numProcPerNode` plays no part."""
    workers = max(gpu_count(counted_resources(joined)), 1)
    if container := configured_container(joined):
        set_env(
            container,
            env("DMLC_TRACKER_URI", master_address(joined)),
            env("DMLC_TRACKER_PORT", RENDEZVOUS_PORT),
            rank_env("DMLC_TASK_ID"),
            env("DMLC_NUM_WORKER", joined.nodes * workers),
        )
        open_port(container, joined.version)
    # Trainer puts the job's variables before or after these, by chance.
    joined.apply_job_env()
    return Launch(workers)


POLICIES = {
    PLAIN: Policy(_plain),
    "jax": Policy(_jax),
    "xgboost": Policy(_xgboost, lambda joined: refuse_each(joined.job, _XGBOOST_ENV)),
    "torch": Policy(torch.apply, torch.refusals),
    "mpi": Policy(mpi.apply, mpi.refusals),
    "flux": Policy(flux.apply, flux.refusals),
}
"""By the policy's key in `mlPolicy`."""
