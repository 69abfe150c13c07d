"""Names and paths in a catalog that lead nowhere, or outside it."""

import pytest

from support.catalogs import overlay
from support.commands import write_files


def named(**spec):
    return overlay("mine", kind="Recipe", **spec)


@pytest.mark.parametrize(
    "spec",
    [
        {"values": ["app:../../outside.yaml"]},
        {"values": ["app:link.yaml.txt"]},
        {"componentRefs": [{"name": "app", "valuesFile": "../../outside.yaml"}]},
        {"componentRefs": [{"name": "app", "manifestFiles": ["../../outside.yaml"]}]},
        {"data": "../.."},
    ],
)
def test_a_named_recipe_stays_inside_its_catalog(cli, catalog, tmp_path, spec):
    write_files(tmp_path, {"outside.yaml": "private: 1"})
    folder = catalog({"recipes/mine.yaml": named(**spec)})
    (folder / "recipes/link.yaml.txt").symlink_to(tmp_path / "outside.yaml")
    result = cli("recipe", "mine", "--catalog", folder)
    assert result.code == 2
    assert "leads outside the catalog" in result.err


def test_a_named_recipe_reads_files_of_its_catalog(components, catalog):
    folder = catalog({"recipes/mine.yaml": named(values=["app:../shared.yaml"]), "shared.yaml": "a: 1"})
    assert components("mine", "--catalog", folder)["app"]["values"] == {"a": 1}


def test_an_overlay_outside_overlays_may_hold_braces(components, catalog):
    top = overlay("top", {"name": "app", "overrides": {"text": "{{ a }}"}}, criteria={})
    folder = catalog({"top.yaml": top, "template.yaml": "{{ if .a }}\nkind: RecipeMetadata\n{{ end }}"})
    assert components("--catalog", folder)["app"]["values"] == {"text": "{{ a }}"}


def test_a_dangling_overlay_is_an_error(cli, catalog):
    folder = catalog()
    (folder / "overlays/team.yaml").symlink_to("gone.yaml")
    result = cli("recipe", "--catalog", folder)
    assert result.code == 2
    assert "team.yaml: this is not a file" in result.err


@pytest.mark.parametrize(("name", "code"), [("db", 0), ("dbb", 2)])
def test_after_names_a_component_of_the_catalog(cli, catalog, name, code):
    result = cli(
        "recipe", "--catalog", catalog(a=overlay("a", {"name": "app", "after": [name]}, criteria={}))
    )
    assert result.code == code
    assert ("Did you mean 'db'?" in result.err) == bool(code)


@pytest.mark.parametrize(("name", "noted"), [("app", False), ("appp", True)])
def test_values_under_a_misspelt_component_are_named(cli, catalog, tmp_path, name, noted):
    data = write_files(tmp_path / "data", {f"components/{name}/values.yaml": "a: 1"})
    assert ("Did you mean 'app'?" in cli("recipe", "--catalog", catalog(), "--data", data).ok().err) == noted


@pytest.mark.parametrize("number", ["NaN", "[-Infinity]", "1e999"])
def test_set_json_takes_no_number_that_json_lacks(cli, catalog, number):
    result = cli("recipe", "--catalog", catalog(), "--set-json", f"app:a={number}")
    assert result.code == 2
    assert "not valid JSON" in result.err
