"""Files, folders and stdin."""

import json

import pytest

from support.commands import write_files
from support.linting import as_yaml, found, job, lint_json, manifest, widget_crd, write_chart

GOOD = manifest("ConfigMap", "good")
LOST = manifest("ConfigMap", "lost", "post-install", "hook-succeeded")
NOT_RENDERED = "a Go template that was not rendered: only its hooks were checked"
TEMPLATE = """\
{{- $values := index .Values "app" }}
{{- /* A comment
   over two lines. */}}
{{- if $values.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
  labels:
    {{- include "labels" . | nindent 4 }}
  annotations:
    {{- if $values.plain }}
    note: plain
    {{- else }}
    "helm.sh/hook": post-install
    "helm.sh/hook-weight": {{ $values.weight | quote }}
    "helm.sh/hook-delete-policy": hook-succeeded
    {{- end }}
data: {{- toYaml $values.data | nindent 2 }}
{{- end }}
"""


def test_a_folder_is_searched_and_other_files_are_counted(tmp_path):
    files = {
        "a/good.yml": as_yaml(GOOD),
        "a/b/lost.json": json.dumps(LOST, indent=2),
        "README.md": "text",
        "values.yaml": "replicas: 1",
        "kind.yaml": "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster",
        ".git/broken.yaml": "a: [",
    }
    report = lint_json(".", cwd=write_files(tmp_path, files))
    assert [(each["file"], each["line"]) for each in report["findings"]] == [("a/b/lost.json", 8)]
    assert (report["checked"], report["skipped"], report["unchecked"]) == (2, 3, [])


def test_a_file_is_read_once_however_it_is_reached(tmp_path):
    write_files(tmp_path, {"a/good.yaml": as_yaml(GOOD)})
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert lint_json(tmp_path, tmp_path / "a" / "good.yaml")["checked"] == 1


def test_the_items_of_a_list_keep_their_lines():
    text = as_yaml({"apiVersion": "v1", "kind": "List", "items": [GOOD, LOST]})
    assert found("-", stdin=text, keys=("file", "line", "object")) == [("<stdin>", 14, "ConfigMap/lost")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(encoding, tmp_path):
    write_files(tmp_path, {"a.yaml": f"---\n---\n{as_yaml(LOST)}".replace("\n", "\r\n").encode(encoding)})
    assert found(tmp_path, keys=("rule", "line")) == [("hook/deleted-on-success", 9)]


def test_documents_after_a_broken_one_are_checked():
    assert found("-", stdin=f"a: b: c\n---\n{as_yaml(LOST)}") == ["yaml/syntax", "hook/deleted-on-success"]


def test_a_file_that_is_not_utf8_is_a_finding(tmp_path):
    assert found(write_files(tmp_path, {"a.yaml": as_yaml(GOOD).encode() + b"# caf\xe9\n"})) == [
        "yaml/unreadable"
    ]


@pytest.mark.parametrize("text", ["replicas: 1", "- a", "words", "kind: 3\napiVersion: v1"])
def test_a_named_file_must_be_a_manifest(text):
    assert found("-", stdin=text) == ["yaml/not-a-manifest"]


def test_a_found_file_whose_version_is_a_number_is_a_manifest_only_with_metadata(tmp_path):
    files = {
        "a.yaml": "apiVersion: 1\nkind: ConfigMap\nmetadata: {name: a}",
        "tool.yaml": "apiVersion: 0.3.0\nkind: example.com/app\nname: a",
    }
    assert found(write_files(tmp_path, files)) == ["yaml/not-a-manifest"]


@pytest.mark.parametrize("files", [{}, {"notes.yaml": "a: 1"}])
def test_a_folder_without_objects_fails_even_with_the_rule_off(files, cli, tmp_path):
    result = cli("lint", write_files(tmp_path, files), "--disable", "yaml/*")
    assert result.code == 1
    assert "Nothing was checked" in result.out


def test_a_missing_path_is_bad_usage(cli, tmp_path):
    result = cli("lint", "jbos", cwd=write_files(tmp_path, {"jobs/a.yaml": ""}))
    assert (result.code, result.err) == (2, "error: jbos: no such file or folder. Did you mean 'jobs'?\n")


def test_a_namespace_above_helms_output_is_no_part_of_the_release():
    source = "---\n# Source: c/templates/a.yaml\n"
    namespace, hook = as_yaml(manifest("Namespace", "app")), as_yaml(job("pre-install", namespace="app"))
    other_chart = source.replace(" c/", " d/") + as_yaml(GOOD)
    assert found("-", stdin=f"{namespace}{source}{hook}") == []
    assert found("-", stdin=f"{namespace}{source}{hook}{other_chart}") == []
    assert found("-", stdin=f"{source}{namespace}{source}{hook}") == ["hook/needs-plain-object"]
    assert found("-", stdin=f"{source}{hook}{source}{namespace}") == ["hook/needs-plain-object"]


def test_a_crd_beside_its_object_is_only_a_fault_in_helms_output():
    crd, widget = as_yaml(widget_crd()), as_yaml(manifest("Widget", "a"))
    output = f"---\n# Source: c/FOLDER/crd.yaml\n{crd}---\n# Source: c/templates/a.yaml\n{widget}"
    assert found("-", stdin=f"{crd}---\n{widget}") == []
    assert found("-", stdin=output.replace("FOLDER", "crds")) == []
    assert found("-", stdin=output.replace("FOLDER", "templates")) == ["release/crd-in-same-release"]


def test_crds_are_enforced_and_not_counted(cli, tmp_path):
    write_files(
        tmp_path, {"crds/a.yaml": as_yaml(widget_crd()), "a.yaml": as_yaml(manifest("Widget", "a", size=1))}
    )
    assert [each["object"] for each in lint_json("a.yaml", cwd=tmp_path)["unchecked"]] == ["Widget/a"]
    report = lint_json("a.yaml", "--crds", "crds", cwd=tmp_path)
    assert ([each["rule"] for each in report["findings"]], report["checked"]) == (["schema/unknown-field"], 1)
    assert "no CustomResourceDefinition here" in cli("lint", "a.yaml", "--crds", "a.yaml", cwd=tmp_path).err


def test_a_lone_template_gets_the_hook_rules_in_either_branch():
    report = lint_json("-", stdin=TEMPLATE)
    assert [(each["rule"], each["line"]) for each in report["findings"]] == [("hook/deleted-on-success", 17)]
    assert [each["reason"] for each in report["unchecked"]] == [NOT_RENDERED]


def test_braces_in_a_string_do_not_make_a_template():
    text = as_yaml(manifest("ConfigMap", "a", data={"a": "{{ .Values.x }}"}, dta={}))
    assert found("-", stdin=text) == ["schema/unknown-field"]
    assert found("-", stdin=f"{text}a: b: c\n---\n{as_yaml(GOOD)}") == ["yaml/syntax"]


def test_a_quoted_action_in_a_hook_does():
    assert found("-", stdin=as_yaml(job("{{ .Values.events }}"))) == []


def test_one_template_of_a_chart_is_judged_with_its_siblings(tmp_path):
    files = {
        "templates/account.yaml": as_yaml(manifest("ServiceAccount", "a", "pre-install", "hook-succeeded")),
        "templates/job.yaml": as_yaml(job("pre-install", "hook-failed", pod={"serviceAccountName": "a"})),
    }
    report = lint_json(write_chart(tmp_path, files) / "templates" / "account.yaml")
    assert (report["findings"], report["checked"]) == ([], 1)


def test_aicrs_runtime_is_deleted_by_its_hook(aicr_recipes):
    folder = aicr_recipes / "components" / "kubeflow-trainer" / "manifests"
    assert found(folder, keys=("rule", "line")) == [
        ("hook/deleted-on-success", 24),
        ("schema/unknown-field", 29),
    ]


@pytest.mark.parametrize(
    "option", [("--set", "a=b"), ("--charts", "."), ("--trainer-version", "2.9"), ("--fix",)]
)
def test_options_that_cannot_apply_are_refused(option, cli):
    result = cli("lint", "-", *option, stdin=as_yaml(GOOD))
    assert result.code == 2
    assert option[0] in result.err


@pytest.mark.parametrize("indent", [None, 2])
def test_json_objects_one_after_another(indent):
    first, second = (json.dumps(each, indent=indent) for each in (GOOD, LOST))
    report = lint_json("-", stdin=f"{first}\n{second}\n")
    lines = f"{first}\n{second}".split("\n")
    (finding,) = report["findings"]
    assert (report["checked"], "hook-succeeded" in lines[finding["line"] - 1]) == (2, True)


def test_the_items_of_a_typed_list_take_its_type():
    items = [{"metadata": {"name": "a"}}, {"metadata": {"name": "B"}}]
    text = json.dumps({"apiVersion": "v1", "kind": "ConfigMapList", "items": items})
    assert found("-", stdin=text, keys=("rule", "object")) == [("schema/invalid-name", "ConfigMap/B")]


@pytest.mark.parametrize(
    "content",
    [
        'STEP {"kind": "loss", "note": "a: b"}',
        '{"step": 1, "metadata": 2},\n{"step": 2',
        "title: A proposal\nauthors:\n  - @someone",
        "steps:\n  - run: ${{ matrix.a }}: {{ .Values.b }}",
        "tasks:\n  - definition:\n      apiVersion: v1\n      kind: {{ kind }}: x",
        b"\x80\x03binary",
        b"apiVersion: 1\ndatasources: [",
        '{"the": 1, "kind": 2, "spec": 3, "metadata": 4}',
    ],
)
def test_a_found_file_that_is_no_manifest_is_skipped_even_if_broken(content, tmp_path):
    report = lint_json(write_files(tmp_path, {"a.yaml": as_yaml(GOOD), "b.json": content}))
    assert (report["findings"], report["unchecked"], report["skipped"]) == ([], [], 1)
    assert lint_json(tmp_path / "b.json")["checked"] == 0


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\nkind ConfigMap\nmetadata: {name: a}",
        "kind: ConfigMap\nmetadata: {name: a",
        '{\n  "apiVersion": "v1",\n  "kind": "ConfigMap"\n  "metadata": {}\n}',
        "# A comment.\n  apiVersion: v1\n  kind: ConfigMap\n  metadata: [",
        "<<<<<<< HEAD\napiVersion: v1\n=======\napiVersion: v2",
    ],
)
def test_a_found_manifest_that_is_broken_is_a_finding(text, tmp_path):
    assert found(write_files(tmp_path, {"a.yaml": text.encode()})) == ["yaml/syntax"]


def test_another_tools_go_template_is_unchecked():
    report = lint_json("-", stdin="apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{.Name}}")
    assert report["findings"] == []
    assert [each["reason"] for each in report["unchecked"]] == [NOT_RENDERED]


@pytest.mark.parametrize(
    ("api_version", "kind", "flags", "is_refused"),
    [
        ("scheduling.k8s.io/v1alpha2", "PodGroup", (), False),
        ("resource.k8s.io/v1beta2", "DeviceTaintRule", (), False),
        ("scheduling.k8s.io/v1", "PodGroup", (), True),
        ("scheduling.k8s.io/v1", "PodGroup", ("--kube-version", "1.38.0"), False),
        ("scheduling.k8s.io/v1", "PodGroup", ("--api-versions", "scheduling.k8s.io/v1/PodGroup"), False),
        ("scheduling.k8s.io/v1", "PriorityClas", ("--kube-version", "1.38.0"), True),
        ("scheduling.k8s.io/v1beta1", "PriorityClass", (), True),
        ("resource.k8s.io/v1alpha2", "ResourceClass", (), True),
        ("policy/v1beta1", "PodSecurityPolicy", ("--kube-version", "1.38.0"), True),
        ("policy/v1beta1", "PodSecurityPolicy", ("--api-versions", "policy/v1beta1"), False),
    ],
)
def test_a_kind_newer_than_the_schemas_is_unchecked(api_version, kind, flags, is_refused):
    report = lint_json("-", *flags, stdin=as_yaml(manifest(kind, "a") | {"apiVersion": api_version}))
    rules = [each["rule"] for each in report["findings"]]
    assert (rules, len(report["unchecked"])) == ((["schema/unknown-kind"], 0) if is_refused else ([], 1))
