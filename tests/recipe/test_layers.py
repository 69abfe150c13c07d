"""Matching, ordering and merging overlays."""

import pytest

from support.catalogs import overlay, registry
from support.commands import write_files

BOTH = ("--service", "eks", "--gpu", "h100")
EKS, H100 = {"service": "eks"}, {"accelerator": "h100"}


def app(**overrides):
    return {"name": "app", "overrides": overrides}


def test_maps_merge_lists_replace_and_null_stays(catalog, components):
    folder = catalog(
        {
            "components/app/values.yaml": "a: {x: 1, list: [1, 2]}\ngone: {deep: 1}",
            "more.yaml": "a: {file: 1}",
        },
        eks=overlay("eks", {**app(a={"list": [3]}), "valuesFile": "more.yaml"}, criteria=EKS),
        h100=overlay("h100", app(a={"gpu": 8}, gone=None), criteria=H100),
        gke=overlay("gke", app(wrong=True), criteria={"service": "gke"}),
    )
    values = components("--catalog", folder, *BOTH)["app"]["values"]
    assert values == {"a": {"x": 1, "list": [3], "file": 1, "gpu": 8}, "gone": None}


def test_more_criteria_win_and_parents_come_first(catalog, cli):
    folder = catalog(
        a=overlay("a-both", app(x="both"), criteria=EKS | H100, base="parent"),
        p=overlay("parent", app(x="parent", kept=1), mixins=["extra"]),
        m=overlay("extra", {"name": "db"}, app(kept=0), kind="RecipeMixin"),
        z=overlay("z-eks", app(x="eks"), criteria=EKS),
    )
    recipe = cli("recipe", "--catalog", folder, *BOTH, "--format", "json").ok().json
    assert recipe["layers"] == ["base", "z-eks", "extra", "parent", "a-both"]
    assert [each["values"] for each in recipe["components"]] == [{"x": "both", "kept": 1}, {}]


@pytest.mark.parametrize(
    ("one", "other", "key"),
    [
        (app(a={"b": 1}), app(a={"b": 2}), "app:a.b"),
        (app(a={"b": 1}), app(a=None), "app:a"),
        (app(a=1), app(a=True), "app:a"),
        (app(enabled=True), app(enabled=False), "app:enabled"),
        ({"name": "app", "version": "1.0.1"}, {"name": "app", "version": "1.0.2"}, "app:version"),
    ],
)
def test_peers_that_disagree_are_an_error_until_a_higher_one_settles_it(catalog, cli, one, other, key):
    peers = {"eks": overlay("eks", one, criteria=EKS), "h100": overlay("h100", other, criteria=H100)}
    refused = cli("recipe", "--catalog", catalog(**peers), *BOTH)
    assert refused.code == 2
    assert all(word in refused.err for word in ("eks.yaml:", "h100.yaml:", f"conflict on {key}:"))
    cli("recipe", "--catalog", catalog(both=overlay("both", one, criteria=EKS | H100)), *BOTH).ok()


def test_peers_may_agree_and_a_child_may_differ_from_its_parent(catalog, components):
    folder = catalog(
        eks=overlay("eks", app(a=1), criteria=EKS),
        child=overlay("child", app(a=2), criteria=EKS, base="eks"),
        h100=overlay("h100", app(a=2), criteria=H100),
    )
    assert components("--catalog", folder, *BOTH)["app"]["values"] == {"a": 2}


def test_a_teams_overlay_outranks_a_built_in_one_with_as_many_criteria(catalog, components, tmp_path):
    folder = catalog(eks=overlay("eks", app(a=1, b=1), criteria=EKS))
    team = write_files(tmp_path / "team", {"overlays/team.yml": overlay("team", app(a=2), criteria=EKS)})
    assert components("--catalog", folder, "--data", team, "--service", "eks")["app"]["values"] == {
        "a": 2,
        "b": 1,
    }


def test_dependencies_set_the_order_and_a_version_keeps_its_spelling(catalog, components):
    text = overlay("base", {"name": "app", "dependencyRefs": ["db"]}, {"name": "db", "version": "X"})
    resolved = components("--catalog", catalog(base=text.replace("X", "1.10")))
    assert [(name, each["version"]) for name, each in resolved.items()] == [("db", "1.10"), ("app", "1.0.0")]


def test_constraints_of_peers_all_hold_and_a_higher_one_replaces(catalog, cli):
    def needs(**values):
        return [{"name": name, "value": value} for name, value in values.items()]

    folder = catalog(
        eks=overlay("eks", criteria=EKS, constraints=needs(a=">= 1.30", b=">= 5")),
        h100=overlay("h100", criteria=H100, constraints=needs(a="< 2")),
        both=overlay("both", criteria=EKS | H100, constraints=needs(b=">= 4")),
    )
    held = cli("recipe", "--catalog", folder, *BOTH, "--format", "json").ok().json["constraints"]
    assert held == needs(a="< 2") + needs(a=">= 1.30", b=">= 4")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"x": overlay("x", criteria={}, componentRef=[])}, ["x.yaml:7", "unknown key", "'componentRefs'?"]),
        ({"x": overlay("x", criteria={"gpu": "h100"})}, ["x.yaml:7", "spec.criteria.gpu", "accelerator"]),
        ({"x": overlay("x", {"name": "ap"}, criteria={})}, ["x.yaml:8", "unknown component 'ap'", "'app'?"]),
        ({"x": overlay("x", criteria={}, base="bsae")}, ["x.yaml:7", "parent 'bsae'", "'base'?"]),
        ({"x": overlay("x", criteria={}, base="z"), "z": overlay("z", base="x")}, ["cycle: x -> z -> x"]),
        ({"x": overlay("x", criteria={}, mixins=["nope"])}, ["x.yaml:8", "mixin 'nope'"]),
        (
            {"x": overlay("x", {"name": "app", "valuesFile": "no.yaml"}, criteria={})},
            ["x.yaml:9", "no file 'no.yaml'"],
        ),
        ({"x": overlay("x", {"name": "app", "dependencyRefs": ["bd"]}, criteria={})}, ["x.yaml:10", "'bd'"]),
        ({"x": overlay("x", {"name": "app", "version": "^1.0"}, criteria={})}, ["x.yaml:9", "exact version"]),
        ({"x": overlay("x", {"name": "app", "overrides": []}, criteria={})}, ["x.yaml:9", "must be a map"]),
        ({"x": overlay("x", {"name": "app", "type": "Kustomize"}, criteria={})}, ["Kustomize"]),
        (
            {"x": overlay("x", criteria={}, constraints=[{"name": "a", "value": "=> 1"}])},
            ["x.yaml:9", "operator"],
        ),
        ({"x": overlay("x", criteria={}, kind="RecipeMetdata")}, ["x.yaml:2", "'RecipeMetadata'?"]),
        ({"x": overlay("x", criteria={}) + "spec: {}\n"}, ["x.yaml:7", "duplicate key 'spec'"]),
        ({"x": overlay("base")}, ["x.yaml:4", "taken by", "base.yaml:4"]),
        (
            {
                "x": overlay(
                    "x",
                    {"name": "app", "dependencyRefs": ["db"]},
                    {"name": "db", "after": ["app"]},
                    criteria={},
                )
            },
            ["cycle: app -> db -> app"],
        ),
        (
            {
                "x": overlay(
                    "x",
                    {"name": "app", "dependencyRefs": ["db"]},
                    {"name": "db", "overrides": {"enabled": False}},
                    criteria={},
                )
            },
            ["x.yaml:10", "'app' depends on 'db', which is disabled by", "x.yaml:13"],
        ),
    ],
)
def test_a_bad_catalog_names_the_file_line_and_cause(catalog, cli, files, words):
    result = cli("recipe", "--catalog", catalog(**files))
    assert (result.code, result.out) == (2, "")
    assert [word for word in words if word not in result.err] == [], result.err


def test_a_replaced_catalog_gets_none_of_our_criteria(catalog, cli):
    folder = catalog({"registry.yaml": registry("app")}, own=overlay("own", criteria={"service": "Moon"}))
    assert cli("recipe", "--catalog", folder, "--service", " MOON", "--format", "json").json["criteria"] == {
        "service": "moon"
    }
    assert (
        "unknown service 'eks'. Offered: moon." in cli("recipe", "--catalog", folder, "--service", "eks").err
    )
    assert cli("list", "--catalog", folder, "--format", "json").json == []


def test_an_overlay_that_can_never_apply_gets_a_note(catalog, cli):
    notes = cli("recipe", "--catalog", catalog(idle=overlay("idle", app(a=1)))).ok().err
    assert "'idle' in overlays/idle.yaml never applies" in notes
