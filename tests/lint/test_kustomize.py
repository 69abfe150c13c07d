"""Kustomizations, built by the real kustomize."""

import http.server
import threading

import pytest

from support.commands import write_files
from support.linting import as_yaml, found, lint_json, manifest
from trainstack import api

PLACE = ("rule", "file", "line")
APP = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      containers:
        - name: app
          imagePullPolicy: Always
"""
PATCH = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  template:
    spec:
      containers:
        - name: proxy
          image: example.com/proxy:1
        - name: app
          image: example.com/app:1
"""
OVERLAY = "resources: [../base]\nnamePrefix: NAME-\npatches:\n  - path: patch.yaml\n"
FILES = {
    "base/kustomization.yaml": "resources: [app.yaml]",
    "base/app.yaml": APP,
    **{f"{name}/kustomization.yaml": OVERLAY.replace("NAME", name) for name in ("dev", "prod")},
    **{f"{name}/patch.yaml": PATCH for name in ("dev", "prod")},
}


@pytest.fixture(autouse=True)
def needs_kustomize(program):
    program("kustomize")


@pytest.fixture
def repository(tmp_path):
    return lambda changes=None: write_files(tmp_path / "repository", FILES | (changes or {}))


def test_a_base_is_checked_through_its_overlays(repository):
    report = lint_json(".", cwd=repository())
    assert (report["findings"], report["unchecked"], report["checked"]) == ([], [], 2)
    assert found("base", cwd=repository(), keys=PLACE) == [("schema/missing-field", "base/app.yaml", 13)]


@pytest.mark.parametrize("name", ["kustomize", "kubectl"])
def test_a_fault_of_the_base_is_reported_once_at_its_line(name, program, repository, tmp_path):
    (tmp_path / name).symlink_to(program(name))
    folder = repository({"base/app.yaml": APP.replace("Always", "Allways")})
    (finding,) = lint_json(".", cwd=folder, env={"PATH": tmp_path})["findings"]
    assert [finding[key] for key in PLACE] == ["schema/invalid-value", "base/app.yaml", 14]
    assert finding["message"].endswith("Found in the build of dev and in the build of prod.")


JSON_PATCH = """\
  - target: {kind: Deployment}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/-
        value:
          name: extra
          image: example.com/extra:1
          comand: [run]
"""


@pytest.mark.parametrize(
    ("file", "addition", "rule", "line"),
    [
        ("prod/patch.yaml", "          imagePullPolicy: Nevr\n", "schema/invalid-value", 13),
        ("prod/patch.yaml", "        - name: third\n", "schema/missing-field", 13),
        ("prod/kustomization.yaml", "namespace: Prod\n", "schema/invalid-name", 5),
        ("prod/kustomization.yaml", JSON_PATCH, "schema/unknown-field", 12),
        ("prod/kustomization.yaml", "configMapGenerator:\n  - name: Bad\n", "schema/invalid-name", 6),
    ],
)
def test_a_fault_is_traced_to_what_brought_it(file, addition, rule, line, repository):
    assert found(".", cwd=repository({file: FILES[file] + addition}), keys=PLACE) == [(rule, file, line)]


@pytest.mark.parametrize("name", ["prod/patch.yaml", "prod/kustomization.yaml", "prod"])
def test_a_patch_named_alone_stands_for_its_build(name, repository):
    report = lint_json(name, cwd=repository())
    assert (report["findings"], report["checked"]) == ([], 1)


def test_a_patch_that_is_not_applied_is_no_object(cli, repository):
    folder = repository({"prod/patches/old.yaml": PATCH})
    report = cli("lint", "prod/patches/old.yaml", "--format", "json", cwd=folder).ok().json
    assert [each["reason"] for each in report["unchecked"]] == ["a patch that no kustomization applies"]


def test_a_finding_quotes_the_patch_that_brought_it(repository):
    folder = repository({"prod/patch.yaml": f"{PATCH}          imagePullPolicy: Nevr\n"})
    findings = api.lint(folder / "prod/kustomization.yaml").findings
    assert [each.source for each in findings] == ["          imagePullPolicy: Nevr"]


def test_a_file_that_no_kustomization_lists_is_a_plain_one(repository):
    folder = repository({"prod/extra.yaml": as_yaml(manifest("ConfigMap", "Bad"))})
    assert found(".", cwd=folder, keys=("file",)) == ["prod/extra.yaml"]


def test_without_the_program_the_resources_are_read_as_they_are(repository, tmp_path):
    folder = repository({"base/app.yaml": APP.replace("Always", "Allways")})
    report = lint_json(".", cwd=folder, env={"PATH": tmp_path})
    assert [each["rule"] for each in report["findings"]] == ["schema/invalid-value"]
    assert [each["file"] for each in report["unchecked"]] == [
        "dev/kustomization.yaml",
        "prod/kustomization.yaml",
    ]
    assert "neither kustomize nor kubectl is on PATH" in report["unchecked"][0]["reason"]


def test_a_failed_build_is_a_finding(repository):
    folder = repository({"prod/patch.yaml": PATCH.replace("  name: app\nspec", "  name: ap\nspec")})
    ((rule, file, message),) = found(".", cwd=folder, keys=("rule", "file", "message"))
    assert (rule, file) == ("release/build-failed", "prod/kustomization.yaml")
    assert "no matches for Id Deployment" in message


def test_kustomizations_in_a_circle_are_a_finding(repository):
    folder = repository({"base/kustomization.yaml": "resources: [app.yaml, ../prod]"})
    assert found("prod", cwd=folder) == ["release/build-failed"]


def test_fix_repairs_the_file_that_has_the_value(repository):
    folder = repository({"prod/patch.yaml": f"{PATCH}          args: [5]\n"})
    assert found(".", "--fix", cwd=folder) == []
    assert (folder / "prod/patch.yaml").read_text() == f'{PATCH}          args: ["5"]\n'


@pytest.fixture
def server():
    """Serves one ConfigMap on loopback, and keeps the paths that were asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(as_yaml(manifest("ConfigMap", "remote")).encode())

    asked = []
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}/a.yaml", asked
        running.shutdown()


@pytest.mark.parametrize(
    "entry",
    [
        "bases: [URL]",
        "patches: [{path: URL}]",
        "configMapGenerator: [{name: a, files: [key=URL]}]",
        "transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: URL}']",
    ],
)
def test_nothing_is_fetched_unless_allowed(entry, server, repository):
    address, asked = server
    text = "resources: [app.yaml]\n" + entry.replace("URL", address)
    report = lint_json("prod", cwd=repository({"base/kustomization.yaml": text}))
    assert (report["findings"], asked) == ([], [])
    assert "needs --kustomize-allow remote" in report["unchecked"][0]["reason"]


def test_a_remote_resource_is_fetched_if_allowed(server, repository):
    address, asked = server
    folder = repository({"base/kustomization.yaml": f"resources: [app.yaml, '{address}']"})
    report = lint_json("prod", "--kustomize-allow", "remote", cwd=folder)
    assert (report["findings"], report["checked"], asked) == ([], 2, ["/a.yaml"])


def test_a_plugin_runs_only_if_allowed(repository):
    function = {"config.kubernetes.io/function": "exec: {path: ./plugin.sh}"}
    folder = repository(
        {
            "prod/kustomization.yaml": FILES["prod/kustomization.yaml"] + "transformers: [plugin.yaml]",
            "prod/plugin.yaml": as_yaml(manifest("Widget", "a", annotations=function)),
            "prod/plugin.sh": '#!/bin/sh\ntouch "$MARK"\ncat\n',
        }
    )
    (folder / "prod/plugin.sh").chmod(0o755)
    options = {"cwd": folder, "env": {"MARK": folder / "ran"}}
    assert "--kustomize-allow plugins" in lint_json("prod", **options)["unchecked"][0]["reason"]
    assert not (folder / "ran").exists()
    assert found("prod", "--kustomize-allow", "plugins", **options) == []
    assert (folder / "ran").exists()


def test_a_chart_is_rendered_only_if_allowed(helm3, repository, monkeypatch):
    monkeypatch.setenv("PATH", str(helm3.parent), prepend=":")
    files = {
        "app/kustomization.yaml": "helmCharts: [{name: c, releaseName: a}]",
        "app/charts/c/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0",
        "app/charts/c/values.yaml": "a: b",
        "app/charts/c/templates/a.yaml": as_yaml(manifest("ConfigMap", "a")),
    }
    folder = repository(files)
    assert lint_json("app/kustomization.yaml", cwd=folder)["checked"] == 0
    assert lint_json("app/kustomization.yaml", "--kustomize-allow", "helm", cwd=folder)["checked"] == 1
