"""What a bundle holds."""

import re

import pytest

from support import ROOT
from support.catalogs import config_map, overlay, team_manifest
from support.commands import TRAINSTACK, read_files, run, write_files
from support.stand_ins import stand_in_chart
from trainstack.documents import dump, dump_json, read_file

H100 = "h100-eks-training"
AWKWARD = [
    'it\'s "x"', "$(touch pwned) `id`", "{{ .Release.Name }} {{{", "a\n\nb\n\n", "<no value>",
    "\n---\nx", "008", "é 🙂",
]  # fmt: skip
RUNTIME = """
    apiVersion: trainer.kubeflow.org/v1alpha1
    kind: ClusterTrainingRuntime
    metadata:
      name: ours
      annotations:
        helm.sh/hook: EVENT
        helm.sh/hook-delete-policy: POLICY
    spec: {}
"""


def rendered(helm, folder):
    releases = read_file(folder / "bundle.yaml")[0].data["releases"]
    charts = [
        (each["name"], folder / each["path"], "-n", each["namespace"]) for each in releases if "path" in each
    ]
    return [made for chart in charts for made in run(helm, "template", *chart).ok().objects]


def test_the_same_bytes_from_any_directory_and_hash_seed(default_bundle, tmp_path):
    flags = ("--service=eks", "--accelerator=h100", "--os=ubuntu", "--intent=training", "--platform=kubeflow")
    for seed, folder in ((1, tmp_path), (2, ROOT / "tests")):
        run(
            *TRAINSTACK,
            "bundle",
            *flags,
            "-o",
            tmp_path / str(seed),
            cwd=folder,
            env={"PYTHONHASHSEED": seed},
        ).ok()
        assert read_files(tmp_path / str(seed)) == read_files(default_bundle)


def test_it_holds_no_key_no_lasting_hook_and_no_path_of_this_machine(default_bundle):
    files = read_files(default_bundle)
    assert [name for name, content in files.items() if b"helm.sh/hook" in content] == [
        f"{next(default_bundle.glob('*-training-runtimes')).name}/templates/replace-runtimes.tpl"
    ]
    text = b"".join(files.values()).decode()
    assert not re.search(r"PRIVATE KEY|secret-key = \"[^{\"]{40}\"", text)
    assert str(ROOT) not in text
    assert str(default_bundle.parent) not in text


def test_the_seed_is_made_by_helm_and_no_release_owns_a_namespace(helm, default_bundle):
    first, second = rendered(helm, default_bundle), rendered(helm, default_bundle)
    policy = {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
    watchdog = {"Deployment", "ServiceAccount", "ClusterRole", "ClusterRoleBinding"}
    recorder = {"CustomResourceDefinition", "Service", "MutatingWebhookConfiguration"}
    kinds = {"Secret", "ConfigMap", "ClusterTrainingRuntime", *policy, *watchdog, *recorder}
    assert {each["kind"] for each in first} == kinds
    assert [one["metadata"]["name"] for one, other in zip(first, second, strict=True) if one != other] == [
        "flux-seed"
    ]


def test_the_index_lists_releases_after_what_they_need(default_bundle):
    releases = read_file(default_bundle / "bundle.yaml")[0].data["releases"]
    names = [each["name"] for each in releases]
    assert all(set(each["needs"]) <= set(names[:at]) for at, each in enumerate(releases))
    trainer, runtimes = releases[names.index("kubeflow-trainer")], releases[names.index("training-runtimes")]
    assert (trainer["chart"], trainer["version"]) == (
        "oci://ghcr.io/kubeflow/charts/kubeflow-trainer",
        "2.3.0",
    )
    assert "kubeflow-trainer" in runtimes["needs"]


def test_checksums_and_scripts_pass_the_standard_tools(program, default_bundle):
    run(program("sha256sum"), "--check", "checksums.txt", cwd=default_bundle).ok()
    run(program("shellcheck"), *default_bundle.glob("*.sh"), ROOT / ".ci" / "run").ok()


def test_verify(cli, tmp_path):
    cli("bundle", H100, "-o", tmp_path / "b").ok()
    cli("verify", tmp_path / "b").ok()
    write_files(tmp_path / "b", {"README.md": "mine", "examples/.notes": ""})
    (tmp_path / "b" / "install.sh").unlink()
    result = cli("verify", tmp_path / "b")
    assert (result.code, result.out) == (
        1,
        "changed: README.md\nmissing: install.sh\nextra: examples/.notes\n",
    )
    assert cli("verify", tmp_path).code == 2


def test_users_text_survives_values_and_our_charts(cli, helm, tmp_path):
    env = {f"V{at}": text for at, text in enumerate(AWKWARD)}
    setting = dump_json(env)
    flags = ("--set-json", f"training-runtimes:env={setting}", "--set-json", f"gpu-operator:own={setting}")
    cli("bundle", H100, *flags, "-o", tmp_path / "b").ok()
    assert read_file(next(tmp_path.glob("b/*-gpu-operator/values.yaml")))[0].data["own"] == env
    torch = next(
        each for each in rendered(helm, tmp_path / "b") if each["metadata"]["name"] == "torch-distributed"
    )
    pod = torch["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    assert {each["name"]: each["value"] for each in pod["containers"][0]["env"]}.items() >= env.items()


def test_users_text_stays_text_in_the_readme_and_the_script(cli, tmp_path):
    address = "https://example.test/a?b=1&c=[2]"
    text = overlay("team", {"name": "aws-efa", "source": address}, criteria={}, notices=["<b>|*x*\n# y"])
    cli(
        "bundle", H100, "--data", write_files(tmp_path / "d", {"overlays/t.yaml": text}), "-o", tmp_path / "b"
    ).ok()
    assert "- \\<b\\>\\|\\*x\\*<br>\\# y\n" in (tmp_path / "b" / "README.md").read_text()
    assert f"--repo '{address}' " in (tmp_path / "b" / "install.sh").read_text()


def test_a_teams_manifests_go_through_jinja_or_to_helm(cli, helm, tmp_path):
    ref = {
        "name": "aws-efa",
        "manifestFiles": ["manifests/a/m.yaml", "manifests/b/m.yaml", "manifests/m.yaml.j2"],
    }
    files = {
        "overlays/team.yaml": overlay("team", {**ref, "overrides": {"word": "hello"}}, criteria={}),
        "manifests/a/m.yaml": dump(config_map("helm", data={"x": '{{ index .Values "aws-efa" "word" }}'})),
        "manifests/b/m.yaml": dump(config_map("plain", data={"x": "as it is"})),
        "manifests/m.yaml.j2": dump(
            config_map("jinja", data={"x": "{{ values.word }} {{ criteria.service }}"})
        ),
        "manifests/unused.yaml": dump(config_map("stray")),
        ".env": "stray",
    }
    cli("bundle", H100, "--data", write_files(tmp_path / "d", files), "-o", tmp_path / "b").ok()
    made = run(helm, "template", next(tmp_path.glob("b/*-aws-efa-post"))).ok().objects
    assert {each["metadata"]["name"]: each["data"]["x"] for each in made} == {
        "helm": "hello",
        "plain": "as it is",
        "jinja": "hello eks",
    }
    assert b"stray" not in b"".join(read_files(tmp_path / "b").values())


@pytest.mark.parametrize("name", ["ours.yaml", "ours.yaml.j2"])
@pytest.mark.parametrize(
    ("event", "policy", "line"),
    [("post-install", "hook-succeeded", 7), ("post-instal", "before-hook-creation", 6)],
)
def test_a_manifest_that_helm_would_lose_is_refused(cli, tmp_path, name, event, policy, line):
    data = team_manifest(tmp_path / "d", name, RUNTIME.replace("EVENT", event).replace("POLICY", policy))
    result = cli("bundle", H100, "--data", data, "-o", tmp_path / "b")
    assert result.code == 1
    assert f"manifests/{name}:{line}: error [hook/" in result.err
    assert not (tmp_path / "b").exists()


def test_a_runtime_that_the_trainer_version_cannot_take_is_refused(cli, tmp_path):
    policy = {"torch": {"envInjection": {"targets": [{"jobName": "node", "containerNames": ["side"]}]}}}
    runtime = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "ClusterTrainingRuntime"}
    data = team_manifest(
        tmp_path / "d", "r.yaml", dump({**runtime, "metadata": {"name": "r"}, "spec": {"mlPolicy": policy}})
    )
    result = cli("bundle", H100, "--data", data, "--trainer-version", "2.2", "-o", tmp_path / "b")
    assert result.code == 1
    assert "envInjection" in result.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\nb: {{ values.nope }}", ["m.j2:2", "nope"]),
        ("a: 1\nb: {{ [nope] | json }}", ["m.j2:2", "nope"]),
        ("a: 1\n{% if %}", ["m.j2:2", "not a valid Jinja template"]),
        ("a: 1\n{{ fail('Set the zone.') }}", ["m.j2:2: Set the zone."]),
        ("{{ 1 // 0 }}", ["m.j2:1", "by zero"]),
        ("{{ ''.__class__.__mro__ }}", ["m.j2:1", "unsafe"]),
        ("{{ values.clear() }}", ["m.j2:1", "unsafe"]),
        ("{{ file('../outside') }}", ["m.j2:1", "outside the catalog"]),
        ("kind: A\nb: {{ '[' }}", ["m.j2:2", "of its output"]),
        ("a: 1", ["without a kind"]),
    ],
)
def test_a_broken_template_names_its_line(cli, tmp_path, text, words):
    result = cli("bundle", H100, "--data", team_manifest(tmp_path / "d", "m.j2", text), "-o", tmp_path / "b")
    assert result.code == 2
    assert [word for word in words if word not in result.err] == [], result.err


def test_dropping_a_runtime_drops_its_example(cli, tmp_path):
    cli("bundle", H100, "--drop-runtime", "jax-distributed", "-o", tmp_path / "b").ok()
    assert not [name for name in read_files(tmp_path / "b") if "jax" in name]
    assert (
        "Did you mean 'jax-distributed'?"
        in cli("bundle", H100, "--drop-runtime", "jax-distribute", "-o", tmp_path / "b").err
    )


def test_long_namespaces_get_distinct_release_names_that_helm_accepts(cli, helm4, tmp_path):
    namespaces = ["n" * 62 + end for end in "ab"]
    cli("bundle", H100, "--workload-namespace", ",".join(namespaces), "-o", tmp_path / "b").ok()
    assert [
        each["metadata"]["namespace"] for each in rendered(helm4, tmp_path / "b") if each["kind"] == "Secret"
    ] == namespaces


def test_an_unknown_trainer_is_checked_by_the_closest_rules(cli, tmp_path):
    text = overlay("team", {"name": "kubeflow-trainer", "version": "2.10.0"}, criteria={})
    data = write_files(tmp_path / "d", {"overlays/team.yaml": text})
    assert "by the rules of 2.4" in cli("bundle", H100, "--data", data, "-o", tmp_path / "b").ok().err
    cli("lint", "--strict", tmp_path / "b").ok()


def test_with_charts_a_users_unknown_key_is_refused_and_one_of_ours_is_a_warning(cli, tmp_path):
    stand_in_chart(tmp_path / "charts", "kubeflow-trainer", "2.3.0")
    stand_in_chart(tmp_path / "charts", "gpu-operator", "v26.7.0")
    command = ("bundle", H100, "--charts", tmp_path / "charts", "-o", tmp_path / "b")
    notes = cli(*command).ok().err
    assert "warning [values/unknown-key]" in notes
    assert "has no aws-efa-k8s-device-plugin" in notes
    refused = cli(*command, "--set", "trainer:jobset.instal=false")
    assert refused.code == 1
    assert "--set" in refused.err
    assert "jobset.install" in refused.err


@pytest.mark.parametrize(("name", "written"), [("_team.yaml", "team.yaml"), ("_team.tpl", "_team.tpl")])
def test_only_a_helper_keeps_the_underscore_that_hides_a_file_from_helm(cli, tmp_path, name, written):
    data = team_manifest(tmp_path / "data", name, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: team}")
    cli("bundle", "h100-eks-training", "--data", data, "-o", tmp_path / "out").ok()
    assert [each.name for each in tmp_path.glob("out/*/templates/*team*")] == [written]


@pytest.mark.parametrize(
    "broken", ["{{ .Release.Name", '{{ "open }}', "{{ if true }}", "{{ end }}", "{{ else }}"]
)
def test_a_go_template_that_helm_cannot_parse_is_refused(cli, tmp_path, broken):
    data = team_manifest(tmp_path / "d", "m.yaml", dump(config_map()) + broken)
    result = cli("bundle", H100, "--data", data, "-o", tmp_path / "b")
    assert result.code == 1
    assert "m.yaml:5: error [release/render-failed]" in result.err
