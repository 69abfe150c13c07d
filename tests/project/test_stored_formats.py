"""Files of trainstack/v1alpha1 keep opening. stored/ is never regenerated: add a folder for a new format."""

import shutil
from pathlib import Path

import pytest

from support.commands import read_files, write_files
from trainstack.bundlefile.index import read_index
from trainstack.bundlefile.roles import Role
from trainstack.documents import ABSENT, differences, read_file
from workloads.converting import Converted, pytorch_job, role

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("recipe", ["recipe.yaml", "resolved.yaml"])
def test_a_stored_recipe_still_means_its_stored_bundle(cli, recipe):
    assert cli("diff", recipe, "bundle", "--catalog", "catalog", cwd=STORED).ok().out == ""


def test_stored_lint_settings_apply_to_the_stored_bundle(cli):
    report = cli("lint", "bundle", "--config", "lint-settings.yaml", "--format", "json", cwd=STORED).json
    assert [each["rule"] for each in report["findings"]] == ["hook/required"]


def test_stored_lint_settings_give_jobs_their_bundle_and_a_chart_its_values(cli, helm4):
    report = cli("lint", ".", "--format", "json", "--config", "settings.yaml", cwd=STORED / "repository").json
    assert [(each["rule"], each["bundles"]) for each in report["findings"]] == [
        ("admission/missing-runtime", ["../bundle"])
    ]
    assert report["checked"] == 2


def test_a_stored_bundle_verifies_and_is_replaced_without_force(cli, tmp_path):
    copy = shutil.copytree(STORED / "bundle", tmp_path / "bundle")
    cli("verify", copy).ok()
    cli("bundle", "kind-training", "-o", copy).ok()


def test_a_recipe_resolved_from_the_built_in_catalog_gets_the_keys_that_came_later(cli, tmp_path):
    cli("bundle", STORED / "resolved-built-in.yaml", "-o", tmp_path / "bundle").ok()
    cli("lint", "--strict", tmp_path / "bundle").ok()
    stored = {
        each["name"]: each for each in read_file(STORED / "resolved-built-in.yaml")[0].data["components"]
    }
    now = cli("query", STORED / "resolved-built-in.yaml", "--selector", "components", "-t", "json").ok().json
    assert list(now) == list(stored)
    for name, component in stored.items():
        changes = differences(component["values"], now[name]["values"])
        assert [each for each in changes if each.old is not ABSENT] == []
    assert list(now["training-runtimes"]["values"]["runtimes"]) == list(
        stored["training-runtimes"]["values"]["runtimes"]
    )


def test_the_releases_of_a_stored_bundle_get_their_roles():
    assert [each.role for each in read_index(STORED / "bundle").releases] == [Role.TRAINER, Role.RUNTIMES]


def test_stored_teams_keep_every_setting(cli, tmp_path):
    cli("bundle", STORED / "teams.yaml", "-o", tmp_path / "bundle").ok()
    teams = {each.name: each.settings for each in read_index(tmp_path / "bundle").teams}
    assert teams == read_file(STORED / "teams.yaml")[0].data["spec"]["teams"]


def test_a_stored_recipe_keeps_what_it_extends(cli, tmp_path):
    recipe = STORED / "extends/clusters/prod.yaml"
    cli("bundle", recipe, "-o", tmp_path / "bundle").ok()
    found = cli("query", recipe, "--selector", ".", "-t", "json").ok().json
    assert found["teams"] == {
        "llm": {"gpus": 16, "borrow": 8, "groups": ["llm-devs"]},
        "vision": {"gpus": 8, "groups": ["vision-devs"]},
    }
    assert found["options"] == {"external": ["gpu-operator"], "pullSecrets": ["regcred"]}
    values = found["components"]["training-runtimes"]["values"]
    assert (values["restarts"], values["env"]) == (2, {"HTTPS_PROXY": "http://proxy.example.com:3128"})


def test_teams_that_were_resolved_earlier_get_todays_guards(cli, tmp_path):
    """resolved-teams.yaml is teams.yaml, as commit 70450a8 resolved it."""
    names = []
    for recipe in ("resolved-teams.yaml", "teams.yaml"):
        cli("bundle", STORED / recipe, "-o", tmp_path / recipe).ok()
        names.append(set(read_files(tmp_path / recipe)))
    assert names[0] == names[1]
    for program in ("watchdog", "recorder"):
        file = f"060-training-runtimes/templates/deployment-trainstack-{program}.yaml"
        earlier, today = (tmp_path / each / file for each in ("resolved-teams.yaml", "teams.yaml"))
        assert earlier.read_text() == today.read_text()
    assert read_index(tmp_path / "resolved-teams.yaml").teams == read_index(tmp_path / "teams.yaml").teams


@pytest.mark.parametrize(
    ("recipe", "lines"), [("hold.yaml", (10, 13, 14)), ("resolved-hold.yaml", (100, 98))]
)
def test_a_recipe_that_holds_failures_is_told_once_that_it_needs_not(cli, tmp_path, recipe, lines):
    """resolved-hold.yaml is hold.yaml, as commit 70450a8 resolved it."""
    places = ", ".join(f"{recipe}:{line}" for line in lines)
    assert cli("bundle", recipe, "-o", tmp_path / "bundle", cwd=STORED).ok().err == (
        f"note: {places}: holdFailureSeconds has no effect now, as the agent does its work. "
        "You can remove it.\n"
    )
    assert [name for name, text in read_files(tmp_path).items() if b"holdFailure" in text] == []
    assert "holdFailure" not in cli("recipe", recipe, cwd=STORED).ok().out
    flags = ["--set", "runtimes:runtimes.torch-long.from=torch-distributed"]
    cli("bundle", "kind-training", *flags, "-o", tmp_path / "plain").ok()
    assert cli("diff", tmp_path / "plain", tmp_path / "bundle").ok().out == ""


@pytest.mark.parametrize("recipe", ["resolved-built-in.yaml", "resolved-teams.yaml", "resolved-hold.yaml"])
def test_a_recipe_that_was_resolved_before_the_agent_gets_its_settings(cli, recipe):
    query = ("--selector", "components.training-runtimes.values.agent")
    assert cli("query", STORED / recipe, *query).ok().out == cli("query", "kind-training", *query).ok().out


def test_an_old_job_lands_on_a_stored_bundles_runtime():
    job = pytorch_job({"Worker": role(2, pod={"terminationGracePeriodSeconds": 30})})
    assert Converted(job, STORED / "eks-bundle").runtime == "torch-distributed"


def test_a_default_that_was_stored_gets_no_note(cli):
    assert "holdFailure" not in cli("recipe", STORED / "resolved-teams.yaml").ok().err


@pytest.mark.parametrize("name", ["runtimes/_pod.j2", "runtimes/_flux.j2", "teams/_flavor.j2"])
def test_macros_that_would_no_longer_replace_ours_are_refused(cli, tmp_path, name):
    data = write_files(tmp_path / "data", {f"manifests/{name}": "{# Edited. #}"})
    result = cli("bundle", "kind-training", "--data", data, "-o", tmp_path / "bundle")
    assert (result.code, result.err) == (
        2,
        f"error: {data}/manifests/{name}: the built-in templates no longer read this file, so its edits "
        "would be lost. Move them to settings such as `pod` and `env`. "
        "If your templates import it, rename it.\n",
    )
