"""`images`, and `bundle --registry`."""

import re
import shutil

import pytest

from catalog.made import options
from catalog.offer import mixins_of, on
from delivery.rig import document, releases, team_catalog
from support import ROOT
from support.commands import run, write_files
from trainstack.bundle.images.references import Mirror, image_sites
from trainstack.documents import parse

MIRROR = "mirror.example.test:5000/ml"
DIGEST = "sha256:" + "ab" * 32
VIEW = "ghcr.io/converged-computing/flux-view-ubuntu:tag-jammy"
# Between them these have every component of the catalog, and every image that an overlay adds.
STACKS = {
    "eks": [*on("eks"), *options("--with", mixins_of("eks"))],
    "aks": [*on("aks"), "--trainer-version", "2.2"],
    "gke": on("gke"),
    "gke-arm": ["--machine", "a4x-highgpu-4g"],
}
QUALIFIED = re.compile(r"(?<![\w./:-])[a-z0-9.-]+\.(?:io|aws|com|dev)/[a-z0-9/_.-]+:v?[a-z-]*[0-9]+\.[\w.-]+")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("{containers: [{image: busybox}], initContainers: [{image: 'a/b:1'}]}", ["busybox", "a/b:1"]),
        ("{driver: {repository: x.io/a, image: driver, version: 1.10}}", ["x.io/a/driver:1.10"]),
        (f"{{driver: {{repository: x.io, image: d, version: '{DIGEST}'}}}}", [f"x.io/d@{DIGEST}"]),
        ("{driver: {enabled: false, repository: x.io, image: d, version: v1}}", []),
        ("{image: {registry: x.io, repository: a/b, tag: v1}}", ["x.io/a/b:v1"]),
        ("{podImage: {repository: x.io/a, name: b, tag: v1}}", ["x.io/a/b:v1"]),
        ("{volumes: [{name: v, image: {reference: 'x.io/a:v1'}}]}", ["x.io/a:v1"]),
        (
            "{args: ['--helper=x.io/a:v1', --side-image, 'b:2', '--image-pull-policy=always']}",
            ["x.io/a:v1", "b:2"],
        ),
        (
            "{env: [{name: RELATED_IMAGE_A, value: 'a:1'}, {name: B, value: 'x.io/b:v2'}]}",
            ["a:1", "x.io/b:v2"],
        ),
        (
            "{args: ['--taint=nvidia.com/gpu:NoSchedule', 'nvidia.com/gpu:8', 'http://x.io/a:v1', 'db:54']}",
            [],
        ),
        ('{config: "kind: Pod\\nspec: {containers: [{image: a:1}]}"}', ["a:1"]),
        ("{mlPolicy: {flux: {}}}", [VIEW]),
    ],
)
def test_images_are_found_wherever_an_object_names_them(spec, expected):
    [found] = parse(f"{{kind: Thing, spec: {spec}}}", "case")
    assert [site.image for site in image_sites(found.data)] == expected


@pytest.mark.parametrize(
    ("image", "moved"),
    [
        ("ubuntu:22.04", "library/ubuntu:22.04"),
        ("docker.io/ubuntu", "library/ubuntu"),
        ("pytorch/pytorch:2", "pytorch/pytorch:2"),
        ("localhost:5000/a:1", "a:1"),
        (f"nvcr.io/nvidia/jax:25@{DIGEST}", f"nvidia/jax:25@{DIGEST}"),
        (f"{MIRROR}/own:1", "own:1"),
        ("mirror.example.test:5001/own:1", "own:1"),
    ],
)
def test_the_mirror_takes_the_place_of_the_host(image, moved):
    assert Mirror(MIRROR).image(image) == f"{MIRROR}/{moved}"


def test_an_image_on_the_mirrors_host_stays():
    assert Mirror(MIRROR).image(f"{MIRROR}2/own:1") == f"{MIRROR}2/own:1"


@pytest.mark.parametrize("mirror", ["https://x.io", "x.io/a:v1", "x.io/UPPER", "mirror", "x.io/$(id)", ""])
def test_a_mirror_that_is_no_registry_is_refused(cli, tmp_path, mirror):
    result = cli("bundle", "h100-eks-training", "--registry", mirror, "-o", tmp_path / "bundle")
    assert result.code == 2 and "--registry" in result.err and not (tmp_path / "bundle").exists()


def test_charts_that_are_not_at_hand_are_named_in_every_format(cli, helm4, make):
    bundle = make()
    text = cli("images", bundle).ok()
    assert {VIEW, "ubuntu:22.04"} < set(text.out.splitlines())
    missing = ["aws-efa", "gpu-operator", "kubeflow-trainer"]
    assert re.findall(r"may lack images of (\S+):", text.err) == missing
    assert [
        each["release"] for each in cli("images", bundle, "--format", "json").json["unchecked"]
    ] == missing
    assert cli("images", bundle, "--format", "cyclonedx").json["compositions"] == [
        {"aggregate": "incomplete"}
    ]
    assert cli("images", bundle, "--strict").code == 1


def test_a_chart_that_does_not_render_is_named_and_so_is_a_missing_helm(cli, helm4, make, charts, tmp_path):
    folder = shutil.copytree(charts, tmp_path / "pulled")
    write_files(folder, {"kubeflow-trainer-2.3.0/templates/bad.yaml": '{{ fail "no luck" }}'})
    [gap] = cli("images", make(), "--charts", folder, "--format", "json").ok().json["unchecked"]
    assert gap["release"] == "kubeflow-trainer" and "no luck" in gap["reason"]
    result = cli("images", make(), "--charts", charts, env={"PATH": ""}).ok()
    assert VIEW in result.out and "gpu-operator: helm is needed" in result.err


def test_json_and_cyclonedx(cli, helm4, make, charts):
    arguments = ["images", make(), "--charts", charts, "--format"]
    image = "example.test/kubeflow-trainer:2.3.0"
    use = {"release": "kubeflow-trainer", "object": "Deployment/kubeflow-trainer-controller-manager"}
    assert {"image": image, "usedBy": [use], "notes": []} in cli(*arguments, "json").ok().json["images"]
    bom = cli(*arguments, "cyclonedx").ok().json
    assert (bom["bomFormat"], bom["specVersion"], bom.get("compositions")) == ("CycloneDX", "1.6", None)
    assert [each["bom-ref"] for each in bom["components"]] == cli(*arguments, "text").out.splitlines()
    assert {
        "type": "container",
        "bom-ref": "ubuntu:22.04",
        "name": "ubuntu",
        "version": "22.04",
        "purl": "pkg:oci/ubuntu?repository_url=docker.io/library/ubuntu&tag=22.04",
        "properties": [{"name": "trainstack:release", "value": "training-runtimes"}],
    } in bom["components"]


def test_runtimes_and_values_move_with_no_helm(cli, tmp_path):
    bundle = tmp_path / "bundle"
    own = ["--set", "gpu-operator:driver.repository=nvcr.io/ours", "--registry", f"{MIRROR}/"]
    result = cli("bundle", "h100-eks-training", *own, "-o", bundle, env={"PATH": ""}).ok()
    assert "Not moved" not in result.err
    assert (
        document(bundle / releases(bundle)["gpu-operator"].values)["driver"]["repository"] == f"{MIRROR}/ours"
    )
    assert document(bundle / "origins.yaml")["gpu-operator"]["driver.repository"] == "--registry"
    for job in ("flux-launch", "flux-distributed"):
        rendered = cli("render", bundle / f"examples/{job}.yaml", "--bundle", bundle).ok().out
        assert f"image: {MIRROR}/converged-computing/flux-view-ubuntu:tag-jammy" in rendered
        assert "ghcr.io" not in rendered and "image: ubuntu" not in rendered


def test_what_can_not_move_is_named(cli, helm4, tmp_path):
    pod = (
        "apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n  containers:\n  - name: c\n    image: %s\n"
    )
    manifests = {
        "static.yaml": pod % ("a", "x.io/static:1"),
        "literal.yaml": pod % ('"{{ .Release.Name }}"', "x.io/literal:1"),
        "computed.yaml": pod % ("c", "x.io/computed:{{ .Chart.Version }}"),
    }
    data = team_catalog(tmp_path / "data", manifests, source="oci://x.io/charts", version="1.0.0")
    flags = [
        "--set",
        "kubeflow-trainer:dataCache.enabled=true",
        "--set",
        "gpu-operator:extra[0].image=x.io/own:1",
    ]
    bundle = tmp_path / "bundle"
    result = cli(
        "bundle", "h100-eks-training", "--data", data, *flags, "--registry", MIRROR, "-o", bundle
    ).ok()
    folder = releases(bundle)["extras-post"].path
    assert sorted(re.findall(rf"Not moved to {MIRROR}: (.*)\.", result.err)) == [
        f"{folder}/templates/computed.yaml: the images that this Helm template computes",
        f"{folder}/templates/literal.yaml: x.io/literal:1",
        "extras: the images of the chart extras, as the catalog has no `images` list for it",
        "gpu-operator: x.io/own:1, the value of extra[0].image",
        "kubeflow-trainer: the images of the data cache and LeaderWorkerSet",
    ]
    listed = cli("images", bundle).ok()
    assert f"{MIRROR}/static:1" in listed.out.splitlines()
    assert re.findall(r"note: (\S+): It is not pulled", listed.err) == [
        "x.io/computed:0.1.0",
        "x.io/literal:1",
    ]


@pytest.mark.parametrize("stack", STACKS)
def test_every_image_of_the_real_charts_is_listed_and_moves(cli, helm4, charts_of, tmp_path, stack):
    plain, moved = tmp_path / "plain", tmp_path / "moved"
    cli("bundle", *STACKS[stack], "-o", plain).ok()
    upstream_charts = charts_of(plain)
    result = cli(
        "bundle", *STACKS[stack], "--registry", MIRROR, "--charts", upstream_charts, "-o", moved
    ).ok()
    assert "Not moved" not in result.err and "[values/" not in result.err
    listed = cli("images", plain, "--charts", upstream_charts, "--strict", "--registry", MIRROR).ok()
    pairs = dict(line.split() for line in listed.out.splitlines())
    assert set(cli("images", moved, "--charts", upstream_charts).ok().out.split()) == set(pairs.values())

    # A plain search of Helm's output, which shares nothing with the code under test, finds no other image.
    cli("vendor", moved, "--charts", upstream_charts).ok()
    for each in (release for release in releases(moved).values() if release.archive):
        output = run(
            *(
                helm4,
                "template",
                each.name,
                moved / each.archive,
                "-n",
                each.namespace,
                "-f",
                moved / each.values,
            ),
            *("--kube-version", "1.34.0", "--api-versions", "resource.k8s.io/v1"),
        ).ok()
        text = "".join(
            part for part in output.out.split("\n---\n") if "\nkind: CustomResourceDefinition" not in part
        )
        assert MIRROR in text and QUALIFIED.findall(text) == [], each.name
        assert re.findall(r"(?m)^ *repository: (?!\"?mirror).*", text) == [], each.name
    assert QUALIFIED.findall(" ".join(pairs)), "the search can find an image"


def test_the_stacks_cover_the_catalog(cli):
    recipes = [cli("recipe", *flags, "--format", "json").ok().json for flags in STACKS.values()]
    covered = {each["name"] for recipe in recipes for each in recipe["components"]}
    assert covered == {each["name"] for each in document(ROOT / "recipes/registry.yaml")["components"]}
