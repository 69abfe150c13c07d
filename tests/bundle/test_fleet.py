"""Several recipes in one run, and --check."""

import os
import pty
import subprocess

import pytest

from support.commands import TRAINSTACK, read_files, write_files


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
    assert result.code == 2
    assert "would both be written" in result.err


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
    assert stale.code == 1
    assert "all/east is out of date:\n  changed: 030-gpu-operator/values.yaml\n" in stale.out
    assert "all/west.v2 is up to date" in stale.out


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
