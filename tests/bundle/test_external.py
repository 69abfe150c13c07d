"""`--external` leaves a component out of every deployer's files, and keeps its version."""

import pytest

from support.commands import read_files, run
from trainstack.bundlefile.index import read_index

H100 = "h100-eks-training"
BOTH = ("--external", "trainer", "--external", "gpu-operator")
DEPLOYERS = {"helm": (), "argocd": ("--repo", "https://git.example.test/a.git"), "fluxcd": (), "chart": ()}


@pytest.mark.parametrize("deployer", DEPLOYERS)
def test_no_deployer_installs_or_waits_for_it(cli, tmp_path, deployer):
    folder = tmp_path / "b"
    cli("bundle", H100, *BOTH, "--deployer", deployer, *DEPLOYERS[deployer], "-o", folder).ok()
    index = read_index(folder)
    assert [(each.name, each.version) for each in index.external] == [
        ("gpu-operator", "v26.7.0"),
        ("kubeflow-trainer", "2.3.0"),
    ]
    assert "torch-distributed" in index.runtimes
    mentions = {
        line
        for name, data in read_files(folder).items()
        if name not in ("bundle.yaml", "README.md")
        for line in data.decode().splitlines()
        if "kubeflow-trainer" in line or "gpu-operator" in line
    }
    assert mentions == ({"note_others gpu-operator kubeflow-trainer"} if deployer == "helm" else set())
    cli("lint", folder, "--strict").ok()


def test_the_single_chart_renders_without_trainers(cli, helm4, tmp_path):
    cli("bundle", "--service=kind", "--external=trainer", "--deployer=chart", "-o", tmp_path / "b").ok()
    objects = filter(None, run(helm4, "template", tmp_path / "b").ok().objects)
    ours = ("trainstack-watchdog", "trainstack-recorder", ".trainstack.io")
    kinds = {each["kind"] for each in objects if not each["metadata"]["name"].endswith(ours)}
    assert kinds & {"ClusterTrainingRuntime", "CustomResourceDefinition", "Deployment"} == {
        "ClusterTrainingRuntime"
    }


def test_it_survives_a_resolved_recipe_and_trainers_version_still_counts(cli, tmp_path):
    flags = (H100, *BOTH, "--trainer-version", "2.2")
    (tmp_path / "r.yaml").write_text(cli("recipe", *flags).ok().out)
    cli("bundle", *flags, "-o", tmp_path / "a").ok()
    cli("bundle", tmp_path / "r.yaml", "-o", tmp_path / "b").ok()
    assert read_index(tmp_path / "a") == read_index(tmp_path / "b")
    assert read_index(tmp_path / "b").trainer_version == "2.2.1"
    assert "kubeflow-trainer (external)" in cli("recipe", *flags, "--format", "table").out


def test_values_for_it_are_said_to_have_no_effect(cli):
    told = cli("recipe", H100, *BOTH, "--set", "gpu-operator:driver.enabled=false").ok().err
    assert "--set has no effect on gpu-operator" in told


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--external=kubeflow-trainr"], "Did you mean 'kubeflow-trainer'?"),
        (["--external=kueue"], "Add it with --with kueue."),
        (["--external=flux-entrypoint", "--set=flux-entrypoint:enabled=false"], "is external, and disabled"),
        (
            [f"--external={name}" for name in ("trainer", "runtimes", "flux-entrypoint")],
            "would install nothing",
        ),
        (["--external=trainer", "--deployer=chart", "--release-name=kubeflow-trainer"], "would replace"),
    ],
)
def test_refusals(cli, tmp_path, flags, told):
    result = cli("bundle", "--service=kind", *flags, "-o", tmp_path / "b")
    assert (result.code, told in result.err) == (2, True), result.err
