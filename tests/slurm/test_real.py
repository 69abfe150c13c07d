"""The scripts do under a real Slurm what their .expected files say."""

import shutil

import pytest

from slurm.cases import CASES, SCRIPTS, normalise
from slurm.real import sbatch


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_script_prints_and_returns_what_is_expected(case, tmp_path):
    folder = shutil.copytree(SCRIPTS, tmp_path / "job")
    job = sbatch(folder, case.path.name, *case.arguments)
    assert (normalise(job.out), job.err, job.code) == (case.expected, "", case.code)
