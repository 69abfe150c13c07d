"""A fault in the bundle's own objects is one error, at the flag or the line of the value that caused it."""

import re

import pytest

from support.catalogs import overlay, team_manifest
from support.commands import write_files
from trainstack.documents import dump

H100 = "h100-eks-training"
TOO_LARGE = 99999999999
TEAM = """{apiVersion: trainstack/v1alpha1, kind: Recipe,
  spec: {teams: {llm: {gpus: 8, volumes: {data: {claim: data}}}}}}"""
FINDING = re.compile(r"(?:note: )?(\S+): \w+ \[(\S+)\] .*?(?: It comes from \S+?:(\S+)\.)?")


@pytest.fixture
def findings(cli, tmp_path):
    """The place, the rule and the value of each."""

    def of(*flags):
        result = cli("bundle", *flags, "-o", "out", cwd=tmp_path)
        return [match.groups() for match in map(FINDING.fullmatch, result.err.splitlines()) if match]

    return of


def test_any_number_of_other_values_hides_nothing(findings):
    others = [word for number in range(64) for word in ("--set", f"training-runtimes:env.A{number}=x")]
    assert findings(H100, *others, "--set", "training-runtimes:shmSizeLimit=7") == [
        ("--set", "job/tiny-memory", "shmSizeLimit")
    ]


@pytest.mark.parametrize(
    ("assignment", "rule", "value"),
    [
        (f"restarts={TOO_LARGE}", "schema/invalid-value", None),
        (f"runtimes.jax-distributed.restarts={TOO_LARGE}", "schema/invalid-value", None),
        (f"runtimes.a.restarts={TOO_LARGE},runtimes.a.from=mpi-distributed", "schema/invalid-value", None),
        (f"ssh.user={TOO_LARGE}", "job/invalid-jobset", None),
        ("pod.resources.limits.memory=7", "job/tiny-memory", None),
        ("pod.resources.requests.memory=100m", "job/tiny-memory", None),
        ("pod.resources.limits.cpu=9999", "job/exceeds-machine", None),
        (
            r"pod.resources.limits.nvidia\.com/gpu=16,pod.resources.limits.memory=1Gi",
            "job/exceeds-machine",
            "pod.resources.limits.nvidia.com/gpu",
        ),
        ("pod.volumes[0].name=shm,pod.volumes[0].emptyDir.sizeLimit=3", "job/tiny-memory", "pod.volumes"),
        ("pod.resources.claims[0].name=a", "job/invalid-jobset", "pod.resources.claims"),
        ("fullnode.claimTemplates[0]=a.b", "job/invalid-jobset", "fullnode.claimTemplates"),
        ("env.FLUX_CPU_BINDING=0,env.A=0", "job/flux-launch-setting", None),
        (
            "pod.volumes[0].name=shm,pod.volumes[0].emptyDir.sizeLimit=1Gi",
            "job/no-shared-memory",
            "pod.volumes",
        ),
        (
            "pod.initContainers[0].name=flux-installer,pod.initContainers[0].image=a",
            "admission/reserved-container",
            "pod.initContainers",
        ),
        ("fullnode.requestPercent.cpu=100", "job/exceeds-machine", None),
        ("machine.memory=1M", "job/exceeds-machine", None),
        ("machine.fabric.resource=requests.a/b", "job/invalid-jobset", None),
        (
            "env.FLUX_VIEW_IMAGE.valueFrom.fieldRef.fieldPath=metadata.name",
            "job/flux-value-from",
            "env.FLUX_VIEW_IMAGE",
        ),
    ],
)
def test_each_setting_is_named_once_with_a_teams_copies_too(findings, tmp_path, assignment, rule, value):
    (tmp_path / "team.yaml").write_text(TEAM)
    flags = ["--service", "eks", "--gpu", "h100", "--set", f"training-runtimes:{assignment},env.OTHER=x"]
    assert findings("team.yaml", *flags) == [("--set", rule, value or assignment.partition("=")[0])]


OVERRIDES = {"name": "training-runtimes", "overrides": {"restarts": 1, "shmSizeLimit": 7}}
RECIPE = {"apiVersion": "trainstack/v1alpha1", "kind": "Recipe", "spec": {"componentRefs": [OVERRIDES]}}


@pytest.mark.parametrize(
    ("file", "content", "flags"),
    [
        ("v.yaml", dump(OVERRIDES["overrides"]), [H100, "-f", "training-runtimes:v.yaml"]),
        ("r.yaml", dump(RECIPE), ["r.yaml", "--service", "kind"]),
        (
            "d/overlays/a.yaml",
            overlay("a", OVERRIDES, criteria={}),
            [H100, "--data", "d"],
        ),
    ],
)
def test_a_file_is_named_with_its_line(findings, tmp_path, file, content, flags):
    write_files(tmp_path, {file: content})
    last_line = len(content.splitlines())
    assert findings(*flags) == [(f"{file}:{last_line}", "job/tiny-memory", "shmSizeLimit")]


def test_two_bad_values_are_two_errors(findings):
    assignments = [f"runtimes.{name}-distributed.restarts={TOO_LARGE}" for name in ("jax", "mpi")]
    assert findings(H100, "--set", f"training-runtimes:{','.join(assignments)}") == [
        ("--set", "schema/invalid-value", "runtimes.jax-distributed.restarts"),
        ("--set", "schema/invalid-value", "runtimes.mpi-distributed.restarts"),
    ]


def test_a_value_is_followed_through_the_text_of_a_template(findings):
    toleration = "nic-cluster-policy:tolerations[0].operator=Exists,tolerations[0].value=a"
    assert findings("--service", "aks", "--gpu", "h100", "--set", toleration) == [
        ("--set", "schema/inconsistent-fields", "tolerations")
    ]


SERVICE = """{% macro port(number) %}
    - name: a
      port: {{ number }}
{% endmacro %}
apiVersion: v1
kind: Service
metadata: {name: a}
spec:
  ports:
"""


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        ("{{ port(values.restarts) }}", ("--set", "schema/invalid-value", "restarts")),
        (
            "    - {name: a, port: {{ values.restarts | json }}}",
            ("--set", "schema/invalid-value", "restarts"),
        ),
        ("{{ port(99999) }}", ("d/manifests/a.j2:3", "schema/invalid-value", None)),
        (
            "    - port: 80\n      prot: {{ values.restarts }}",
            ("d/manifests/a.j2:11", "schema/unknown-field", None),
        ),
        (
            "    - {port: 0, name: p{{ values.restarts }}}",
            ("d/manifests/a.j2:10", "schema/invalid-value", None),
        ),
    ],
)
def test_a_teams_template_answers_for_its_own_text_alone(findings, tmp_path, ports, expected):
    team_manifest(tmp_path / "d", "a.j2", SERVICE + ports)
    assert findings("kind-training", "--data", "d", "--set", "training-runtimes:restarts=99999") == [expected]


RUNTIME = """{% import "manifests/runtimes/_pod.j2" as pod with context %}
{{ pod.runtime("jax-distributed-fullnode", false, "jax", {"jax": {}}, {"workDir": "/a"}) }}
"""


def test_a_fault_in_the_arguments_of_our_macro_is_at_its_call(findings, tmp_path):
    team_manifest(tmp_path / "d", "a.j2", RUNTIME)
    assert findings("kind-training", "--data", "d") == [("d/manifests/a.j2:2", "schema/unknown-field", None)]


def test_a_value_is_followed_into_a_runtime_that_a_team_adds_lines_to(findings, tmp_path):
    extended = RUNTIME.replace("workDir", "workingDir") + "  podGroupPolicy: {coscheduling: {}}"
    team_manifest(tmp_path / "d", "a.j2", extended)
    assert findings("kind-training", "--data", "d", "--set", "training-runtimes:shmSizeLimit=7") == [
        ("--set", "job/tiny-memory", "shmSizeLimit")
    ]
