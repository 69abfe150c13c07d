"""What a chart is rendered with: capabilities, a release name, and values from several places."""

import pytest

from support.commands import run, write_files
from support.linting import as_yaml, found, lint_json, manifest, widget_crd, write_chart
from trainstack.helm import idle_values
from trainstack.helm.render import served


@pytest.fixture(autouse=True)
def needs_helm(program):
    program("helm")


def config_map(name="a", **data):
    lines = "".join(f"\n  {key}: {value}" for key, value in data.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:{lines or ' {}'}\n"


def asserting(version, is_served):
    test = f'.Capabilities.APIVersions.Has "{version}"'
    return f'{{{{ if ne ({test}) {str(is_served).lower()} }}}}{{{{ fail "{version}" }}}}{{{{ end }}}}\n'


def test_a_chart_and_its_packed_subchart_see_a_real_servers_apis(helm, tmp_path):
    served_or_not = {
        "apiregistration.k8s.io/v1": True,
        "networking.k8s.io/v1/Ingress": True,
        "example.com/v1/Widget": True,
        "policy/v1beta1": False,
        "batch/v1beta1": True,
    }
    template = "".join(asserting(*each) for each in served_or_not.items()) + config_map("{{ .Chart.Name }}")
    write_chart(tmp_path / "top", {"templates/a.yaml": template, "crds/a.yaml": as_yaml(widget_crd())})
    write_chart(tmp_path / "sub", {"templates/a.yaml": template}, name="sub")
    run(helm, "package", "sub", "-d", "top/charts", cwd=tmp_path).ok()
    report = lint_json("top", "--api-versions", "batch/v1beta1", cwd=tmp_path)
    assert (report["findings"], report["checked"]) == ([], 3)


def test_the_server_has_the_apis_that_charts_are_told_of(cluster):
    versions = cluster.kubectl("api-versions").ok().out.split()
    assert sorted(each for each in served() if not each.rpartition("/")[2][0].isupper()) == sorted(versions)


def test_the_release_name_is_kept_unless_it_makes_a_name_too_long(tmp_path):
    def names(length, *flags):
        text = as_yaml(manifest("Namespace", "NAME", spec={"typo": 1}))
        write_chart(
            tmp_path, {"templates/a.yaml": text.replace("NAME", "{{ .Release.Name }}-" + "x" * length)}
        )
        return [
            (rule, name.partition("-x")[0]) for rule, name in found(tmp_path, *flags, keys=("rule", "object"))
        ]

    assert names(10) == [("schema/unknown-field", "Namespace/release-name")]
    assert names(55) == [("schema/unknown-field", "Namespace/demo")]
    assert names(61) == [("schema/unknown-field", "Namespace/r")]
    too_long = [(f"schema/{rule}", "Namespace/release-name") for rule in ("invalid-name", "unknown-field")]
    assert names(62) == names(55, "--release-name", "release-name") == too_long


NEEDS_NAME = {"templates/a.yaml": config_map('{{ required "name is needed" .Values.name }}')}


def test_set_file(cli, helm, tmp_path):
    write_chart(tmp_path / "c", NEEDS_NAME)
    write_files(tmp_path, {"name.txt": "Bad"})
    assert found("c", "--set-file", "name=name.txt", cwd=tmp_path, keys=("object",)) == ["ConfigMap/Bad"]
    result = cli("lint", "c", "--set-file", "name=nam.txt", cwd=tmp_path)
    assert (result.code, result.err) == (2, "error: nam.txt: no such file. Did you mean 'name.txt'?\n")


def test_each_file_of_ci_values_is_rendered(tmp_path):
    tests = {"ci/good-values.yaml": "name: a", "ci/bad-values.yaml": "name: B", ".helmignore": "ci/"}
    write_chart(tmp_path / "c", NEEDS_NAME | tests)
    ((rule, message),) = found(".", cwd=tmp_path, keys=("rule", "message"))
    assert (rule, message.endswith("Found with c/ci/bad-values.yaml.")) == ("schema/invalid-name", True)
    assert found(".", "--set", "name=a", cwd=tmp_path) == []


def test_the_settings_give_each_chart_its_own_values(tmp_path):
    settings = """
        charts:
          - {path: one, values: one.yaml}
          - path: two
            overrides: {name: b, nmae: c}
    """
    write_files(tmp_path, {".trainstack-lint.yaml": settings, "one.yaml": "name: a"})
    write_chart(tmp_path / "one", NEEDS_NAME), write_chart(tmp_path / "two", NEEDS_NAME)
    report = found(".", cwd=tmp_path, keys=("rule", "file", "line"))
    assert report == [("values/unknown-key", ".trainstack-lint.yaml", 4)]


def test_output_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("trainstack.documents.limits.FILE_BYTES", 2**20)
    write_chart(tmp_path, {"templates/a.yaml": config_map() + '#{{ repeat 1100000 "x" }}'})
    message = "The output of helm template is larger than the limit of 1 MiB. Split it into smaller parts."
    assert found(".", cwd=tmp_path, keys=("file", "message")) == [("Chart.yaml", message)]


SWITCHED = {
    "values.yaml": "main: {selector: {}, mode: fast}\nextra: {enabled: false, selector: {}, debug: false}",
    "templates/a.yaml": config_map(
        selector="{{ toJson .Values.main.selector | quote }}",
        fast='{{ eq .Values.main.mode "fast" | quote }}',
        policy='{{ .Values.policy | default "Always" }}',
        encoded='{{ .Values.text | default "" | b64enc | quote }}',
    )
    + "{{ if .Values.extra.enabled }}\n  extra: {{ toJson .Values.extra | quote }}\n{{ end }}",
    "templates/key.yaml": config_map("key", key="x{{ randAlpha 9 }}"),
    "templates/NOTES.txt": "{{ .Values.greeting }}",
}


@pytest.mark.parametrize(
    ("assignments", "idle"),
    [
        (
            "main.selector.pool=gpu,extra.selector.pool=gpu,extra.debug=true",
            ["extra.selector.pool", "extra.debug"],
        ),
        ("extra.selector.pool=gpu,extra.debug=true,extra.enabled=true", []),
        ("main.mode=slow,policy=Always,text=a,greeting=hello,extra.debug=false", []),
    ],
)
def test_a_value_that_changes_nothing(assignments, idle, helm, tmp_path):
    report = lint_json(write_chart(tmp_path, SWITCHED), "--set", assignments)
    assert [(each["rule"], each["path"]) for each in report["findings"]] == [
        ("values/no-effect", path) for path in idle
    ]
    assert report["unchecked"] == []


def test_many_values_take_few_runs(tmp_path, monkeypatch):
    runs, render = [], idle_values.render
    monkeypatch.setattr(idle_values, "render", lambda *arguments: runs.append(1) or render(*arguments))
    write_chart(tmp_path, SWITCHED)
    used = ",".join(f"main.selector.k{number}=v" for number in range(50))
    assert (found(tmp_path, "--set", used), len(runs)) == ([], 1)
    runs.clear()
    idle = [("values/no-effect", f"extra.selector.k{number}") for number in range(50)]
    report = found(tmp_path, "--set", used.replace("main", "extra"), keys=("rule", "path"))
    assert (report, len(runs)) == (idle, 3)
    runs.clear()
    report = lint_json(tmp_path, "--set", used.replace("=v", "=true"))
    assert (report["findings"], len(report["unchecked"]), len(runs) <= idle_values.MOST_RUNS) == ([], 1, True)


NULLABLE = {
    "map": {"type": "object"},
    "text": {"type": "string"},
    "list": {"type": "array", "items": {"type": "string"}},
    "either": {"x-kubernetes-int-or-string": True},
    "nullable": {"type": "object", "nullable": True},
    "defaulted": {"type": "string", "default": "a"},
    "any": {"x-kubernetes-preserve-unknown-fields": True},
    "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
}


def test_the_nulls_that_helm_4_fails_on(cluster, helm4, tmp_path):
    crd = widget_crd()
    spec = {"type": "object", "properties": NULLABLE}
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"spec": spec}
    specs = {key: {key: {"a": None} if key in ("labels", "free") else None} for key in NULLABLE}
    objects = [manifest("Widget", name, spec=each) for name, each in specs.items()]
    objects.append(manifest("ConfigMap", "built-in", data=None))
    write_chart(tmp_path, {"crds/a.yaml": as_yaml(crd), "templates/a.yaml": as_yaml(*objects)})
    error = run(helm4, "install", "a", tmp_path, "--kubeconfig", cluster.kubeconfig).err
    refused = [f"Widget/{name}" for name in specs if f'"{name}" is invalid' in error]
    assert found(tmp_path, keys=("rule", "object")) == [("release/null-field", each) for each in refused]
    assert len(refused) == 5
    assert found("-", stdin=as_yaml(crd, *objects)) == []
