"""A check that one TrainJob has passed is not repeated for those like it. That must hide no finding."""

import pytest

from support.linting import found
from trainer.made import train_job
from trainstack.documents import dump_all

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
