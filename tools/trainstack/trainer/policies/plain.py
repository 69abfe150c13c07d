"""No ML policy: the pods get the job's count and env, and nothing else."""

from trainstack.trainer.draft import Draft, Launch


def apply(draft: Draft) -> Launch:
    """Size the trainer job and give it the TrainJob's env."""
    draft.apply_job_nodes()
    draft.apply_job_env()
    return Launch(processes=1)
