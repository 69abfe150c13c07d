"""Several recipes in one run, and --check."""

import json
import os
import pty
import shutil
import subprocess

import pytest

from support import ROOT
from support.commands import TRAINSTACK, read_files, run, write_files
from trainstack.documents import parse


def recipe(service, **more):
    return f"kind: Recipe\nspec:\n  criteria: {{service: {service}, accelerator: h100}}\n" + "".join(
        f"  {key}: {value}\n" for key, value in more.items()
    )


@pytest.fixture
def recipes(tmp_path):
    files = {
        "east.yaml": recipe("eks", values='["gpu-operator:gpu.yaml"]'),
        "west.v2.yml": recipe("gke"),
        "gpu.yaml": "a: 1",
    }
    return write_files(tmp_path / "recipes", files)


def test_each_recipe_gets_the_bundle_that_it_would_get_alone(cli, recipes, tmp_path):
    result = cli("bundle", recipes, "kind-training", "-o", tmp_path / "all").ok()
    assert "gpu.yaml, which is not a recipe" in result.err
    assert sorted(os.listdir(tmp_path / "all")) == ["east", "kind-training", "west.v2"]
    for name, source in (("east", recipes / "east.yaml"), ("west.v2", recipes / "west.v2.yml")):
        cli("bundle", source, "-o", tmp_path / name).ok()
        assert read_files(tmp_path / "all" / name) == read_files(tmp_path / name)


def test_a_bad_recipe_is_reported_and_the_rest_are_written(cli, recipes, tmp_path):
    write_files(recipes, {"a-typo.yaml": recipe("esk"), "broken.yaml": "spec: ["})
    result = cli("bundle", recipes, "-o", tmp_path / "all")
    assert result.code == 2
    assert "a-typo.yaml:3: unknown service" in result.err
    assert "broken.yaml:1: not valid YAML" in result.err
    assert sorted(os.listdir(tmp_path / "all")) == ["east", "west.v2"]


def test_two_recipes_for_one_folder_are_refused(cli, recipes, tmp_path):
    result = cli("bundle", write_files(recipes, {"east.yml": recipe("aks")}), "-o", tmp_path / "all")
    cause = f"{recipes}/east.yaml and {recipes}/east.yml would both be written to {tmp_path}/all/east"
    assert (result.code, result.out, result.err) == (2, "", f"error: {cause}. Rename one of them.\n")


def test_check_writes_nothing(cli, recipes, tmp_path):
    def check():
        before = read_files(tmp_path)
        result = cli("bundle", "recipes", "-o", "all", "--check", cwd=tmp_path)
        assert read_files(tmp_path) == before
        return result

    assert check().code == 1
    assert not (tmp_path / "all").exists()
    cli("bundle", "recipes", "-o", "all", cwd=tmp_path).ok()
    check().ok()
    write_files(recipes, {"gpu.yaml": "a: 2"})
    stale = check()
    changed = [f"  changed: {name}" for name in ("030-gpu-operator/values.yaml", "checksums.txt")]
    lines = ["all/east is out of date:", *changed, "all/west.v2 is up to date."]
    assert (stale.code, stale.out.splitlines()) == (1, lines)


def test_a_progress_bar_shows_only_on_a_terminal(cli, recipes, tmp_path):
    assert "Bundling" not in cli("bundle", recipes, "-o", tmp_path / "all").ok().err
    screen, terminal = pty.openpty()
    subprocess.run(
        [*TRAINSTACK, "bundle", recipes, "-o", tmp_path / "all", "--check"], stderr=terminal, check=True
    )
    assert b"2/2" in os.read(screen, 65536)
    os.close(screen), os.close(terminal)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"data": '"a\\0"'}, "bad.yaml:4: 'a\\x00' is not a path"),
        ({"values": '["gpu-operator:a\\0"]'}, "bad.yaml:4: 'a\\x00' is not a path"),
        ({"data": "x" * 300}, "File name too long"),
    ],
)
def test_a_path_that_the_system_refuses_stops_only_its_recipe(cli, recipes, tmp_path, spec, cause):
    result = cli("bundle", write_files(recipes, {"bad.yaml": recipe("eks", **spec)}), "-o", tmp_path / "all")
    assert result.code == 2
    assert cause in result.err
    assert sorted(os.listdir(tmp_path / "all")) == ["east", "west.v2"]


def test_check_names_a_bundle_whose_recipe_is_gone(cli, recipes, tmp_path):
    cli("bundle", "recipes", "-o", "all", cwd=tmp_path).ok()
    write_files(tmp_path, {"all/docs/notes": ""})
    some = cli("bundle", "recipes/east.yaml", "kind-training", "-o", "all", "--check", cwd=tmp_path)
    assert some.out == "all/east is up to date.\nall/kind-training is out of date:\n  it is missing\n"
    (recipes / "west.v2.yml").unlink()
    gone = "all/west.v2 has no recipe here. If its cluster is gone, remove the folder."
    checked = cli("bundle", "recipes", "-o", "all", "--check", cwd=tmp_path).ok()
    assert checked.out.splitlines() == ["all/east is up to date.", gone]
    assert f"note: {gone}" in cli("bundle", "recipes", "-o", "all", cwd=tmp_path).ok().err
    assert (tmp_path / "all/west.v2/bundle.yaml").exists()
    write_files(recipes, {"west.v2.yml": "values: now"})
    assert cli("bundle", "recipes", "-o", "all", "--check", cwd=tmp_path).ok().out == checked.out


def test_bundles_that_share_a_path_in_git_are_named(cli, tmp_path):
    kind = "kind: Recipe\nspec: {criteria: {service: kind}, deployer: fluxcd, repoPath: %s}"
    write_files(
        tmp_path / "recipes", {"a.yaml": kind % "all", "b.yaml": kind % "all/", "c.yaml": kind % "all/c"}
    )
    notes = cli("bundle", "recipes", "-o", "all", cwd=tmp_path).ok().err.splitlines()
    assert [each for each in notes if "--repo-path" in each] == [
        "note: all/a, all/b have the same --repo-path, so their clusters would all sync one bundle."
        " Give each recipe its own `repoPath`."
    ]


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("chmod -x install.sh", True),
        ("rm README.md", True),
        ("echo >> checksums.txt", True),
        ("mv install.sh .. && ln -s ../install.sh", True),
        ("touch notes", True),
        ("touch README.md; chmod 600 bundle.yaml; mkdir empty", False),
    ],
)
def test_check_fails_exactly_when_bundle_would_write(cli, tmp_path, command, changes):
    bundle = ("bundle", "kind-training", "-o", tmp_path / "b")
    cli(*bundle).ok()
    run("sh", "-ec", command, cwd=tmp_path / "b").ok()
    assert cli(*bundle, "--check").code == changes
    assert cli(*bundle, "--force").ok().out.startswith("Wrote") == changes
    cli(*bundle, "--check").ok()


def test_verify_names_a_script_that_cannot_run(cli, tmp_path):
    cli("bundle", "kind-training", "-o", tmp_path / "b").ok()
    (tmp_path / "b/install.sh").chmod(0o644)
    assert "Not executable: install.sh." in cli("verify", tmp_path / "b").ok().err


def test_a_shared_file_among_the_recipes_gets_no_bundle(cli, tmp_path):
    files = {
        "r/company.yaml": "kind: Recipe\nspec: {pullSecrets: [regcred]}",
        "r/east.yaml": recipe("eks", extends="[company.yaml]"),
        "r/east-2.yaml": "kind: Recipe\nspec: {extends: [east.yaml]}",
    }
    result = cli("bundle", "r", "-o", "all", cwd=write_files(tmp_path, files)).ok()
    assert "note: Skipped r/company.yaml, which is not a recipe by itself." in result.err
    assert sorted(os.listdir(tmp_path / "all")) == ["east", "east-2"]


KIND = "apiVersion: trainstack/v1alpha1\nkind: Recipe\nspec: {criteria: {service: kind}}\n"
SAME_PATH = "have the same --repo-path, so their clusters would all sync one bundle."
SUBFOLDER = "as no recipe in a subfolder is built."


def skip_notes(result):
    return [each.removeprefix("note: Skipped ") for each in result.err.splitlines() if "Skipped" in each]


def test_a_subfolder_and_unset_paths_are_named(cli, tmp_path):
    shutil.copytree(ROOT / "tests/cases/faults/fleet-silent-gaps/recipes", tmp_path / "recipes")
    for flags in ((), ("--check",)):
        result = cli("bundle", "recipes", "-o", "clusters", *flags, cwd=tmp_path).ok()
        assert skip_notes(result) == [
            f"recipes/eu/prod.yaml, {SUBFOLDER} recipes/eu can be given as a fleet of its own."
        ]
        assert f"note: clusters/east, clusters/west {SAME_PATH}" in result.err
    both = cli("bundle", "recipes", "recipes/eu", "-o", "clusters", cwd=tmp_path).ok()
    assert (skip_notes(both), sorted(os.listdir(tmp_path / "clusters"))) == ([], ["east", "prod", "west"])


@pytest.mark.parametrize(
    ("other", "is_shared"),
    [
        ("deployer: fluxcd, repo: https://git.example.com/a, repoPath: ./, revision: main", True),
        ("deployer: argocd, repo: https://git.example.com/a.git, revision: next", False),
        ("deployer: argocd, repo: https://git.example.com/b.git", False),
        ("deployer: helm", False),
    ],
)
def test_one_place_in_git_has_several_spellings(cli, tmp_path, other, is_shared):
    text = "kind: Recipe\nspec: {criteria: {service: kind}, %s}"
    files = {
        "r/a.yaml": text % "deployer: argocd, repo: https://git.example.com/a.git",
        "r/b.yaml": text % other,
    }
    result = cli("bundle", "r", "-o", "all", cwd=write_files(tmp_path, files)).ok()
    assert (SAME_PATH in result.err) == is_shared


@pytest.mark.parametrize(
    "text", [KIND, json.dumps(parse(KIND, "")[0].data), "\ufeff" + KIND.replace("\n", "\r\n")]
)
def test_a_recipe_may_be_called_bundle_yaml(cli, tmp_path, text):
    write_files(tmp_path, {"r/bundle.yaml": text, "r/east.yaml": KIND})
    cli("bundle", "r", "-o", "all", cwd=tmp_path).ok()
    assert sorted(os.listdir(tmp_path / "all")) == ["bundle", "east"]
    assert cli("diff", "all", "r", cwd=tmp_path).ok().out == ""
    for path, count in (("r", 2), ("r/bundle.yaml", 1)):
        report = cli("lint", path, "--format", "json", cwd=tmp_path).ok().json
        assert (report["checked"], report["findings"]) == (count, [])


@pytest.fixture
def untidy(tmp_path):
    files = {
        "elsewhere/far.yaml": KIND,
        "r/.git/HEAD": "",
        "r/.hidden.yaml": KIND,
        "r/LOUD.YAML": KIND,
        "r/README.md": KIND,
        "r/east.yaml": "kind: Recipe\nspec: {extends: [shared/base.yaml]}",
        "r/folder.yaml/notes": "",
        "r/saved.yaml.txt": KIND.encode("utf-16"),
        "r/shared/base.yaml": KIND,
    }
    write_files(tmp_path, files)
    (tmp_path / "r/linked").symlink_to("../elsewhere")
    (tmp_path / "r/twin.yaml").symlink_to("LOUD.YAML")
    os.mkfifo(tmp_path / "r/pipe.yaml")
    return tmp_path


UNTIDY_NOTES = [
    "r/.hidden.yaml, as its name starts with a dot. If it is a cluster's recipe, rename it.",
    "r/README.md, which is not a recipe by itself.",
    f"r/folder.yaml, {SUBFOLDER}",
    f"r/linked/far.yaml, {SUBFOLDER} r/linked can be given as a fleet of its own.",
    "r/pipe.yaml, which is not a recipe by itself.",
    "r/saved.yaml.txt, as its name doesn't end in .yaml, .yml or .json."
    " If it is a cluster's recipe, rename it.",
    f"r/shared, {SUBFOLDER}",
]


def test_everything_in_the_folder_is_built_or_named(cli, untidy):
    for flags in ((), ("--check",)):
        assert skip_notes(cli("bundle", "r", "-o", "r/out", *flags, cwd=untidy).ok()) == UNTIDY_NOTES
    assert sorted(os.listdir(untidy / "r/out")) == ["LOUD", "east", "twin"]


def test_lint_checks_what_bundle_builds_and_names_the_rest(cli, untidy):
    write_files(untidy, {"r/kindless.yaml": "spec:\n  criteria: {service: kind}"})
    (untidy / "r/gone.yaml").symlink_to("nowhere")
    errors = cli("bundle", "r", "-o", "all", cwd=untidy).err.splitlines()
    report = cli("lint", "r", "--format", "json", cwd=untidy).json
    failed = ["r/gone.yaml", "r/kindless.yaml"]
    assert [each.split(":")[1].strip() for each in errors if each.startswith("error")] == failed
    assert [each["file"] for each in report["findings"]] == failed
    assert [each["file"] for each in report["unchecked"]] == ["r/.hidden.yaml", "r/saved.yaml.txt"]
    assert cli("lint", "r/east.yaml", "--format", "json", cwd=untidy).ok().json["unchecked"] == []


def test_a_folder_whose_recipes_all_lie_deeper_says_where(cli, tmp_path):
    write_files(tmp_path, {"r/eu/prod.yaml": KIND})
    for command in (("bundle", "r", "-o", "all"), ("diff", "r", "r")):
        result = cli(*command, cwd=tmp_path)
        assert (result.code, skip_notes(result)) == (
            2,
            [f"r/eu/prod.yaml, {SUBFOLDER} r/eu can be given as a fleet of its own."],
        )


def test_diff_reads_what_bundle_builds_and_names_the_rest(cli, untidy):
    cli("bundle", "r", "-o", "all", cwd=untidy).ok()
    write_files(untidy, {"all/new.yaml": KIND})
    result = cli("diff", "all", "r", cwd=untidy).ok()
    assert (result.out, skip_notes(result)) == (
        "",
        ["all/new.yaml, which is not one of this fleet's bundles.", *UNTIDY_NOTES],
    )
