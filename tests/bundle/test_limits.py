"""Input past a limit gets a clear refusal, in a process whose memory and CPU time are capped."""

import resource

import pytest

from support.catalogs import config_map, overlay, team_manifest
from support.commands import TRAINSTACK, run, write_files
from trainstack.bundle.supply import pack
from trainstack.documents import TrainstackError, dump, dump_all, limits
from trainstack.documents.programs import run_program
from trainstack.helm import archives
from trainstack.helm.loading import load_chart

H100 = "h100-eks-training"
HEAD = "apiVersion: v1\nkind: ConfigMap\n"
YAML = {
    "file size": lambda: HEAD + "# " + "x" * limits.FILE_BYTES,
    "nesting": lambda: HEAD + "a: " + "[" * 200_000,
    "block nesting": lambda: HEAD + "a:\n" + "- " * 200_000,
    "aliases": lambda: (
        HEAD + "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
    ),
    "aliased text": lambda: HEAD + f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 5000}]",
    "aliased nesting": lambda: (
        HEAD + "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))
    ),
    "values": lambda: HEAD + "a: [" + "1," * 2 * limits.DOCUMENT_VALUES + "]",
}
TEMPLATES = {
    "output": "{% for a in range(99999) %}{% for b in range(99999) %}"
    + "x" * 999
    + "{% endfor %}{% endfor %}",
    "time": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "memory": "{{ values.machine.arch * 10**10 }}",
    "doubling": "{% set s = namespace(x='x') %}{% for a in range(99) %}{% set s.x = s.x ~ s.x %}{% endfor %}",
    "recursion": "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
}


def capped(*args, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1024 * limits.MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    return run(*TRAINSTACK, *args, preexec_fn=cap, **options)


@pytest.mark.parametrize("case", YAML)
def test_yaml_past_a_limit(tmp_path, case):
    (tmp_path / "in.yaml").write_text(YAML[case]())
    as_values = capped("recipe", H100, "--values", "gpu-operator:in.yaml", cwd=tmp_path)
    assert (as_values.code, "in.yaml" in as_values.err, "the limit of" in as_values.err) == (2, True, True), (
        as_values.err
    )
    linted = capped("lint", "in.yaml", "--format", "json", cwd=tmp_path)
    assert (linted.code, [each["rule"] for each in linted.json["findings"]]) == (1, ["yaml/unreadable"])


def test_an_endless_file(tmp_path):
    assert "larger than the limit" in capped("recipe", H100, "--values", "gpu-operator:/dev/zero").err


@pytest.mark.parametrize("case", TEMPLATES)
def test_a_template_past_a_limit(tmp_path, case):
    result = capped(
        "bundle", H100, "--data", team_manifest(tmp_path / "d", "m.j2", TEMPLATES[case]), "-o", tmp_path / "b"
    )
    assert (result.code, "m.j2" in result.err, "passes the limit" in result.err) == (2, True, True), (
        result.err
    )


def test_a_large_ordinary_file_passes(tmp_path):
    objects = [config_map(f"c{n}", data={f"k{k}": "v" * 40 for k in range(100)}) for n in range(1000)]
    (tmp_path / "big.yaml").write_text(dump_all(objects))
    assert (tmp_path / "big.yaml").stat().st_size > 4 * limits.MIB
    assert capped("lint", tmp_path / "big.yaml", "--format", "json").ok().json["checked"] == 1000


@pytest.mark.parametrize("field", ["valuesFile", "manifestFiles"])
@pytest.mark.parametrize("way", ["parent", "absolute", "file link", "folder link"])
def test_no_reference_leaves_its_catalog(cli, tmp_path, field, way):
    write_files(tmp_path, {"outside/secret.yaml": dump(config_map("secret")), "d/manifests/keep": ""})
    (tmp_path / "d/manifests/link.yaml").symlink_to(tmp_path / "outside/secret.yaml")
    (tmp_path / "d/manifests/folder").symlink_to(tmp_path / "outside") if way == "folder link" else None
    path = {
        "parent": "../outside/secret.yaml",
        "absolute": str(tmp_path / "outside/secret.yaml"),
        "file link": "manifests/link.yaml",
        "folder link": "manifests/folder/secret.yaml",
    }[way]
    ref = {"name": "gpu-operator", field: path if field == "valuesFile" else [path]}
    write_files(tmp_path, {"d/overlays/team.yaml": overlay("team", ref, criteria={})})
    result = cli("bundle", H100, "--data", tmp_path / "d", "-o", tmp_path / "b")
    assert (result.code, "leads outside the catalog" in result.err) == (2, True), result.err


def test_an_overlay_may_not_be_a_link_to_outside(cli, tmp_path):
    write_files(tmp_path, {"outside.yaml": overlay("team", criteria={}), "d/overlays/.keep": ""})
    (tmp_path / "d/overlays/team.yaml").symlink_to(tmp_path / "outside.yaml")
    assert "leads outside the catalog" in cli("recipe", H100, "--data", tmp_path / "d").err


def test_a_file_past_the_limit_is_never_cut_short(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", limits.MIB)
    files = {
        "c/Chart.yaml": "apiVersion: v2\nname: kubeflow-trainer\nversion: 2.3.0",
        "c/big": "x" * 2 * limits.MIB,
    }
    cli("bundle", "kind-training", "-o", "b", cwd=write_files(tmp_path, files)).ok()
    result = cli("vendor", "b", "--charts", "c", cwd=tmp_path)
    assert (result.code, "c/big: the input is larger than the limit of 1 MiB" in result.err) == (2, True)


def test_a_chart_past_the_limit(tmp_path, monkeypatch):
    files = {"Chart.yaml": "name: a\nversion: 1.0.0", "a": "x" * 600, "b": "x" * 600}
    archive = pack(load_chart(write_files(tmp_path / "c", files)))
    monkeypatch.setattr(archives, "CHART_BYTES", 1000)
    for chart in (tmp_path / "c", write_files(tmp_path, {"c.tgz": archive}) / "c.tgz"):
        with pytest.raises(TrainstackError, match="larger than Helm's limit"):
            load_chart(chart)


def test_a_program_past_its_time():
    with pytest.raises(TrainstackError, match="sleep 60 did not finish"):
        run_program("sleep", ["60"], timeout=0.05)


@pytest.mark.parametrize("path", [".".join("a" * 65), "a[65537]"], ids=["levels", "index"])
def test_a_set_path_past_the_limit(cli, path):
    result = cli("recipe", H100, "--set", f"trainer:{path}=1")
    assert (result.code, "limit of 64 levels" in result.err or "to 65536" in result.err) == (2, True)
