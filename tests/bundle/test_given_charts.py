"""Which unknown values `bundle --charts` refuses, and which it only warns of."""

import pytest

from support.catalogs import overlay, registry
from support.commands import write_files


@pytest.fixture
def charts(tmp_path):
    """A fork of Trainer's chart that has none of its values."""
    files = {
        "trainer/Chart.yaml": "{apiVersion: v2, name: kubeflow-trainer, version: 2.3.0}",
        "trainer/values.yaml": "replicas: 1",
    }
    return write_files(tmp_path / "charts", files)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (("--registry", "mirror.example.test"), 0),
        (("--system-node-selector", "pool=cpu"), 0),
        (("--set", "kubeflow-trainer:replica=2"), 1),
    ],
)
def test_only_keys_that_the_user_chose_are_refused(cli, charts, tmp_path, flags, code):
    result = cli("bundle", "h100-eks-training", "--charts", charts, *flags, "-o", tmp_path / "out")
    assert result.code == code
    assert f"{flags[0]}:1: {'error' if code else 'warning'} [values/unknown-key]" in result.err


@pytest.mark.parametrize(("deployer", "code"), [("chart", 0), ("helm", 1)])
def test_idle_values_of_aicr_do_not_rule_out_a_single_chart(cli, charts, tmp_path, deployer, code):
    trainer = {"name": "kubeflow-trainer", "version": "2.3.0", "overrides": {"idle": 1}}
    files = {
        "registry.yaml": registry("kubeflow-trainer", api_version="aicr.nvidia.com/v1alpha1"),
        "overlays/eks.yaml": overlay("eks", trainer, criteria={"service": "eks"}),
    }
    flags = ("--catalog", write_files(tmp_path / "aicr", files), "--service", "eks", "--charts", charts)
    result = cli("bundle", *flags, "--deployer", deployer, "-o", tmp_path / "out")
    assert result.code == code
    assert "has no value 'idle'" in result.err
