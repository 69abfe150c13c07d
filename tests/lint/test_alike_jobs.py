"""A check that one TrainJob has passed is not repeated for those like it. That must hide no finding."""

import os

import pytest

from support.linting import found
from trainer.made import train_job
from trainer.random_jobs import Maker
from trainstack.documents import dump_all, merge
from trainstack.workloads import admission

SEEDS = int(os.environ.get("TRAINSTACK_TEST_JOBS", 60))
VARIABLES = ["A", "B", "RANK", "PET_NNODES", "MASTER_ADDR", "FLUX_VIEW_IMAGE", "FLUX_GPU_BINDING"]

GPUS = {"limits": {"nvidia.com/gpu": 8}}
BASE = {"numNodes": 2, "args": ["train.py"], "env": [{"name": "SEED", "value": "1"}]}
FROM_SECRET = {"valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}}
CHANGES = [
    {"image": " padded"},
    {"numNodes": 0},
    {"numNodes": 200_000},
    {
        "numProcPerNode": 4,
        "resourcesPerNode": GPUS,
        "env": [{"name": "FLUX_GPU_BINDING", "value": "per-task"}],
    },
    {"numProcPerNode": 4, "resourcesPerNode": GPUS},
    {"resourcesPerNode": {"limits": {"memory": "4m"}}},
    {"command": ["torchrun", "--standalone"]},
    {"env": [{"name": "SEED", **FROM_SECRET}]},
    {"env": [{"name": "A=B", "value": "1"}]},
    {"env": [{"name": "RANK", "value": "1"}]},
]


@pytest.fixture(scope="module")
def bundle(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alike") / "bundle"
    cli("bundle", "h100-eks-training", "-o", folder).ok()
    return folder


@pytest.mark.parametrize("runtime", ["torch-distributed", "flux-launch"])
def test_jobs_get_the_same_findings_together_as_alone(runtime, bundle):
    def findings(*jobs):
        keys = ("object", "rule", "path", "message")
        return sorted(found("-", "--bundle", bundle, "--complete", keys=keys, stdin=dump_all(jobs)))

    jobs = [train_job(runtime, name, **BASE) for name in ("job-a", "j" * 55)]
    jobs += [train_job(runtime, f"job-{at}", **BASE | change) for at, change in enumerate(CHANGES)]
    alone = sorted(finding for job in jobs for finding in findings(job))
    assert findings(*jobs) == alone
    assert len({finding[0] for finding in alone}) >= len(CHANGES) - 1


def sweep(seed):
    """A runtime, and jobs on it that differ only in what `by_shape` or `by_settings` leaves out."""
    maker = Maker(seed)
    policy = maker.choice(("torch", "torch", "mpi", "mpi", "jax", "xgboost", "flux", "plain"))
    yield (runtime := maker.runtime(f"r{seed}-llama3.2-1b", policy, "2.3"))
    job = maker.job("job", runtime, tune=False)
    for at in range(8):
        variables = [{"name": name, "value": maker.choice(("1", ""))} for name in maker.few(VARIABLES)]
        changes = maker.some(
            0.3,
            image=("a:1", " b"),
            command=(["go"], ["pause"], ["tune", "run"], ["torchrun", "--standalone"]),
            args=(["y"], ["epochs=2"]),
            numNodes=(0, 1, 2, 200_000),
        ) | maker.some(0.6, env=variables)
        metadata = {"name": f"j{seed}-{at}".ljust(maker.choice((0, 0, 45, 63)), "x")}
        metadata |= maker.some(0.3, namespace="other", labels={"kueue.x-k8s.io/queue-name": "q"})
        yield merge(job, {"metadata": metadata, "spec": {"trainer": changes}})


def test_on_random_sweeps_the_findings_are_those_of_checking_each_job(monkeypatch):
    text = dump_all(each for seed in range(SEEDS) for each in sweep(seed))
    keys = ("object", "rule", "line", "severity", "message")
    spared = found("-", "--complete", keys=keys, stdin=text)
    for key in ("_settings", "_shape"):
        monkeypatch.setattr(admission, key, lambda job: job.name)
    assert spared == found("-", "--complete", keys=keys, stdin=text)
    assert len({finding[1] for finding in spared}) > 20
