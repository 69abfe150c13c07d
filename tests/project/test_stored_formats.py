"""Files of trainstack/v1alpha1 keep opening. stored/ is never regenerated: add a folder for a new format."""

import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("recipe", ["recipe.yaml", "resolved.yaml"])
def test_a_stored_recipe_still_means_its_stored_bundle(cli, recipe):
    assert cli("diff", recipe, "bundle", "--catalog", "catalog", cwd=STORED).ok().out == ""


def test_stored_lint_settings_apply_to_the_stored_bundle(cli):
    report = cli("lint", "bundle", "--config", "lint-settings.yaml", "--format", "json", cwd=STORED).json
    assert [each["rule"] for each in report["findings"]] == ["hook/required"]


def test_a_stored_bundle_verifies_and_is_replaced_without_force(cli, tmp_path):
    copy = shutil.copytree(STORED / "bundle", tmp_path / "bundle")
    cli("verify", copy).ok()
    cli("bundle", "kind-training", "-o", copy).ok()
