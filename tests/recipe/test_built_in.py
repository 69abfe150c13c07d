"""A run doesn't check the built-in catalog. Named with `--catalog`, it is checked as any other is."""

import shutil

from support import ROOT
from trainstack.documents import TrainstackError, dump
from trainstack.recipe.resolver import Resolver


def outcome(resolve, recipe):
    try:
        return resolve(recipe).as_data()
    except TrainstackError as error:
        return str(error)


def test_each_overlay_mixin_and_named_recipe_passes_the_checks(tmp_path):
    trusting, checking = Resolver({}, str), Resolver({"catalog": str(ROOT)}, str)
    catalog = checking.catalog
    for name in catalog.recipes():
        assert checking(name).as_data() == trusting(name).as_data()
    bases = [{"service": "kind"}, {"service": "eks", "accelerator": "h100"}, {"machine": "dgx-h100"}]
    specs = [{"criteria": base | dict(each.criteria)} for each in catalog.overlays.values() for base in bases]
    specs += [{"criteria": dict(each.criteria)} for each in catalog.overlays.values()]
    specs += [{"criteria": base, "with": [name]} for name in catalog.mixins for base in bases]
    applied, file = set(), tmp_path / "recipe.yaml"
    for spec in specs:
        file.write_text(dump({"apiVersion": "trainstack/v1alpha1", "kind": "Recipe", "spec": spec}))
        found = outcome(trusting, str(file))
        assert outcome(checking, str(file)) == found
        applied.update(found["layers"] if isinstance(found, dict) else ())
    assert applied == {*catalog.overlays, *catalog.mixins}


def test_a_copy_of_it_is_checked(cli, tmp_path):
    for folder in ("overlays", "recipes", "manifests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with (tmp_path / "overlays/base.yaml").open("a") as file:
        file.write("spce: {}\n")
    result = cli("list", "--catalog", tmp_path)
    assert result.code == 2
    assert "unknown key 'spce'. Did you mean 'spec'?" in result.err
