"""The policies that only set variables: none at all, JAX and XGBoost."""

from collections.abc import Iterator

from trainstack.kube.violations import Violation
from trainstack.trainer.constants import ANCESTOR_LABEL, REF_PATH, RENDEZVOUS_PORT
from trainstack.trainer.join import Joined, Launch, RenderError
from trainstack.trainer.pods import env, rank_env, set_env
from trainstack.trainer.rendezvous import configured_container, master_address, open_port, refuse_each
from trainstack.trainer.resources import counted_resources, gpu_count
from trainstack.trainer.versions import Behaviour

_XGBOOST_ENV = ("DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER")


def plain(joined: Joined) -> Launch:
    """The pods get the TrainJob's env, and nothing else."""
    joined.apply_job_env()
    return Launch(processes=1)


def jax(joined: Joined) -> Launch:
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


def xgboost(joined: Joined) -> Launch:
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


def xgboost_refusals(joined: Joined) -> Iterator[Violation]:
    return refuse_each(joined.job, _XGBOOST_ENV)
