"""Catalogs, files and flags in NVIDIA AICR's format."""

import pytest

from support.catalogs import overlay, registry
from support.commands import run, write_files
from trainstack.documents import dump_json, parse

AICR = "aicr.nvidia.com/v1alpha1"
KUBEFLOW = "h100-eks-ubuntu-training-kubeflow"
HOOKED = """
    {{- $own := index .Values "app" }}
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: {{ .Chart.Name }}
      namespace: {{ .Release.Namespace }}
      annotations:
        helm.sh/hook: post-install
        helm.sh/hook-delete-policy: hook-succeeded
    data:
      facts: "{{ $own.word }} {{ .Chart.Version }} {{ toString ($own.switch | default true) }}"
"""


@pytest.fixture
def theirs(catalog):
    """A small catalog in their format."""
    paths = {"system": {"tolerationPaths": ["tolerations"]}, "nodeCountPaths": ["count"]}
    ref = {
        "name": "app",
        "valuesFile": "components/app/first.yaml",
        "version": "v1.2.3",
        "overrides": {"over": "layer"},
    }
    later = {
        "name": "app",
        "valuesFile": "components/app/last.yaml",
        "manifestFiles": ["components/app/manifests/m.yaml"],
    }
    files = {
        "registry.yaml": registry(
            "app", api_version=AICR, valueOverrideKeys=["a"], nodeScheduling=paths, healthCheck={}
        ),
        "components/app/values.yaml": "word: yes\nswitch: false\ntolerations: [{key: old}]",
        "components/app/first.yaml": "first: 1",
        "components/app/last.yaml": "over: file",
        "components/app/manifests/m.yaml": HOOKED,
    }
    return catalog(
        files,
        base=overlay("base", ref),
        eks=overlay("eks", later, criteria={"service": "eks"}, validation={}),
    )


def test_their_rules_for_values_and_flags(cli, theirs):
    flags = (
        "--service",
        "eks",
        "--nodes",
        "4",
        "--set",
        "a:x=1",
        "--system-node-toleration",
        "new:NoSchedule",
    )
    result = cli(
        "query", "--catalog", theirs, *flags, "--selector", "components.app.values", "-t", "json"
    ).ok()
    toleration = {"key": "new", "operator": "Exists", "effect": "NoSchedule"}
    assert result.json == {
        "word": "yes",
        "switch": False,
        "tolerations": [toleration],
        "over": "layer",
        "x": 1,
        "count": 4,
    }
    assert "no feature for these AICR fields, so they do nothing: healthCheck, validation." in result.err


def test_their_manifests_become_plain_objects_with_their_context(cli, helm, theirs, tmp_path):
    result = cli("bundle", "--catalog", theirs, "--service", "eks", "-o", tmp_path / "b").ok()
    assert "Dropped the Helm hook annotations" in result.err
    (made,) = run(helm, "template", "r", tmp_path / "b" / "020-app-post", "-n", "space").ok().objects
    assert made["metadata"] == {"name": "app", "namespace": "space"}
    assert made["data"] == {"facts": "yes 1.2.3 false"}


def test_an_extension_folder_replaces_files_whole(components, theirs, tmp_path):
    files = {"registry.yaml": registry(api_version=AICR), "components/app/values.yaml": "only: 1"}
    resolved = components(
        "--catalog", theirs, "--data", write_files(tmp_path / "more", files), "--service", "eks"
    )
    assert resolved["app"]["values"] == {"only": 1, "over": "layer"}


def test_their_criteria_and_result_files(cli, components, theirs, tmp_path):
    files = {
        "criteria.yaml": f"kind: RecipeCriteria\napiVersion: {AICR}\nspec: {{service: EKS, os: any}}",
        "result.yaml": f"kind: RecipeResult\napiVersion: {AICR}\n"
        "componentRefs: [{name: app, version: v9.0.0}]",
    }
    write_files(tmp_path, files)
    assert components("--catalog", theirs, "-c", tmp_path / "criteria.yaml") == components(
        "--catalog", theirs, "--service", "eks"
    )
    assert components("--catalog", theirs, "-r", tmp_path / "result.yaml")["app"]["version"] == "v9.0.0"
    assert "with --catalog" in cli("recipe", tmp_path / "result.yaml").err


@pytest.mark.parametrize(
    "flag", ["--attest", "--snapshot=s.yaml", "--plain-http", "--output=oci://example.test/b"]
)
def test_a_feature_that_we_lack_is_named(cli, tmp_path, flag):
    result = cli("bundle", "h100-eks-training", "-o", tmp_path / "b", flag)
    assert result.code == 2
    assert "trainstack doesn't" in result.err


def test_every_real_recipe_equals_their_own_query(cli, components, program, aicr_recipes):
    named = cli("list", "--catalog", aicr_recipes, "--format", "json").ok().json
    assert len(named) == 25
    for each in named:
        flags = [f"--{key}={value}" for key, value in each["criteria"].items()]
        wanted = (
            run(program("aicr"), "query", *flags, "--selector", "components", "--format", "json").ok().json
        )
        ours = components("--catalog", aicr_recipes, *flags)
        assert {name: (c["version"], c["values"]) for name, c in ours.items()} == {
            name: (c.get("version"), c.get("values", {})) for name, c in wanted.items()
        }, each["name"]


def test_every_real_recipe_bundles_and_renders_without_a_hook(cli, helm4, aicr_recipes, tmp_path):
    names = [each["name"] for each in cli("list", "--catalog", aicr_recipes, "--format", "json").json]
    cli("bundle", *names, "--catalog", aicr_recipes, "-o", tmp_path / "all").ok()
    charts = {
        b"".join(p.read_bytes() for p in sorted(c.parent.rglob("*.yaml"))): c.parent
        for c in tmp_path.glob("all/*/*/Chart.yaml")
    }
    assert len(charts) > 5
    for chart in charts.values():
        for made in run(helm4, "template", "r", chart).ok().objects:
            assert "helm.sh/hook" not in (made["metadata"].get("annotations") or {})


def test_their_real_result_file_gives_the_same_bundle(cli, program, aicr_recipes, tmp_path):
    criteria = "--service eks --accelerator h100 --os ubuntu --intent training --platform kubeflow"
    run(program("aicr"), "recipe", *criteria.split(), "-o", tmp_path / "recipe.yaml").ok()
    assert cli("diff", tmp_path / "recipe.yaml", KUBEFLOW, "--catalog", aicr_recipes).out == ""
    cli("bundle", "-r", tmp_path / "recipe.yaml", "--catalog", aicr_recipes, "-o", tmp_path / "b").ok()


def test_their_root_is_known_by_its_path(components, theirs):
    write_files(theirs, {"overlays/base.yaml": overlay("root", {"name": "app", "version": "7.0.0"})})
    assert components("--catalog", theirs, "--service", "eks")["app"]["version"] == "7.0.0"


def test_their_registry_may_be_json(components, theirs):
    text = (theirs / "registry.yaml").read_text()
    (theirs / "registry.yaml").write_text(dump_json(parse(text, "registry.yaml")[0].data))
    assert components("--catalog", theirs, "--service", "eks")["app"]["values"]["word"] == "yes"


def test_an_extension_replaces_the_file_at_its_path(components, theirs, tmp_path):
    mine = overlay("my-eks", {"name": "app"}, criteria={"service": "eks"})
    files = {"registry.yaml": registry(api_version=AICR), "overlays/eks.yaml": mine}
    app = components("--catalog", theirs, "--data", write_files(tmp_path / "ext", files), "--service", "eks")
    assert "manifestFiles" not in app["app"]


def test_an_extension_that_replaces_our_overlay_says_so_even_if_that_fails(cli, tmp_path):
    files = {"registry.yaml": registry("app", api_version=AICR), "overlays/base.yaml": overlay("base")}
    result = cli("recipe", "h100-eks-training", "--data", write_files(tmp_path / "ext", files))
    assert result.code == 2
    assert "data:overlays/base.yaml replaces overlays/base.yaml whole" in result.err


def test_a_misspelt_field_is_not_taken_for_a_feature_of_theirs(cli, theirs):
    eks = overlay("eks", {"name": "app", "overides": {"a": 1}}, criteria={"service": "eks"})
    result = cli("recipe", "--catalog", write_files(theirs, {"overlays/eks.yaml": eks}), "--service", "eks")
    assert result.code == 2
    assert "Did you mean 'overrides'?" in result.err
