"""Kueue's own configuration in a recipe and in a bundle. test_real_kueue.py compares it with Kueue."""

import pytest

from support.commands import trainstack, write_files
from support.linting import found, lint_json
from teams.configurations import CURRENT, OLDER, mutations, reasons_to_exit
from trainstack.documents import API_VERSION, dump, merge

WONT_START, UNMANAGED = "release/kueue-configuration", "release/kueue-unmanaged"
FRAMEWORKS = ["batch/job", "jobset.x-k8s.io/jobset", "trainer.kubeflow.org/trainjob"]
SOUND = {"integrations": {"frameworks": FRAMEWORKS}, "resources": {"quotaCheckStrategy": "IgnoreUndeclared"}}
NAME = "kubernetes.io/metadata.name"
WRITTEN = """\
apiVersion: trainstack/v1alpha1
kind: Recipe
spec:
  criteria: {service: kind}
  teams: {llm: {gpus: 1}}
  componentRefs:
    - name: kueue
      overrides:
        timeouts: {recovery: 1h}
        managerConfig:
          controllerManagerConfigYaml: |
            # ours

            waitForPodsReady:
              timeot: 4h
"""


def recipe(folder, config, values=None, others=(), team=None, **reference):
    text = {"managerConfig": {"controllerManagerConfigYaml": dump(merge(SOUND, config))}}
    kueue = {"name": "kueue", "overrides": merge(text, values or {}), **reference}
    teams = {"llm": {"gpus": 1, **(team or {})}}
    spec = {"criteria": {"service": "kind"}, "teams": teams, "componentRefs": [kueue, *others]}
    whole = {"apiVersion": API_VERSION, "kind": "Recipe", "spec": spec}
    return write_files(folder, {"recipe.yaml": dump(whole)}) / "recipe.yaml"


def selecting(*terms, **labels):
    expressions = [{"key": key, "operator": operator, "values": values} for key, operator, values in terms]
    return {"managedJobsNamespaceSelector": {"matchExpressions": expressions, "matchLabels": labels}}


def assert_findings(report, expected):
    """`expected` has the rule, the severity and a part of the message of each finding."""
    findings = report["findings"]
    assert [(each["rule"], each["severity"]) for each in findings] == [each[:2] for each in expected]
    assert [x[2] for x, each in zip(expected, findings, strict=True) if x[2] not in each["message"]] == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("waitForPodsReady: {enable: true}", "'enable'. Only v1beta1 had it. Remove it"),
        ("timeout: 4h", "It belongs under 'waitForPodsReady'."),
        ("waitForPodsReady: {timeout: 2d}", "must be a duration in s, m or h"),
        ("waitForPodsReady: {timeout: 3600}", "must be a duration in s, m or h"),
        ("waitForPodsReady: {timeout: -1h}", "must not be negative"),
        ("webhook: {port: '9443'}", "Remove the quotes."),
        ("apiVersion: config.kueue.x-k8s.io/v1", "Did you mean 'config.kueue.x-k8s.io/v1beta2'?"),
        (OLDER + "visibilityServer: {}", "Only config.kueue.x-k8s.io/v1beta2 has it"),
        (
            "integrations: {frameworks: [kubeflow.org/trainjob]}",
            "Did you mean 'trainer.kubeflow.org/trainjob'?",
        ),
        ("featureGates: {TopologyAwareSchedulng: true}", "Did you mean 'TopologyAwareScheduling'?"),
        ("featureGates: {TopologyAwareScheduling: false}", "TASProfileMixed"),
        ("featureGates: {HierarchicalCohorts: false}", "can no longer be changed"),
        ("fairSharing: {}", "'preemptionStrategies' is required."),
        ("managedJobsNamespaceSelector: {}", "must not select kube-system or kueue-system"),
        ("leaderElection: {renewDeadline: 20s}", "needs a leaseDuration above its renewDeadline"),
        ("kind: Configuration\nkind: Configuration", "at its line 2"),
        ("a: [", "not valid YAML"),
        ("- a", "must be one YAML map"),
        ({"kind": "Configuration"}, "must be text"),
    ],
)
def test_what_it_would_exit_on(text, said):
    (message,) = reasons_to_exit(text)
    assert said in message


@pytest.mark.parametrize("text", [CURRENT, OLDER, ""])
def test_what_it_accepts(text):
    assert reasons_to_exit(text) == []


def test_odd_texts_get_verdicts():
    assert {bool(reasons_to_exit(text)) for text in mutations(200, seed=2)} == {True, False}


def test_bundle_refuses_at_the_line_that_the_user_wrote(tmp_path):
    write_files(tmp_path, {"recipe.yaml": WRITTEN})
    result = trainstack("bundle", "recipe.yaml", "-o", "out", cwd=tmp_path)
    assert (result.code, (tmp_path / "out").exists()) == (1, False)
    assert result.err.splitlines()[1:] == [
        f"recipe.yaml:15: error [{WONT_START}] Kueue 0.19.2 exits at start on waitForPodsReady.timeot: "
        "Unknown field 'timeot'. Did you mean 'timeout'?"
    ]


def test_lint_reads_a_bundles_edited_values(tmp_path):
    trainstack("bundle", recipe(tmp_path, {}), "-o", tmp_path / "out").ok()
    (values,) = tmp_path.glob("out/*-kueue/values.yaml")
    text = values.read_text()
    for old, new, rule in (("Strategy", "Strategi", WONT_START), ("Ignore", "Block", UNMANAGED)):
        values.write_text(text.replace(old, new))
        line = text[: text.index(old)].count("\n") + 1
        assert found(tmp_path / "out", keys=("rule", "file", "line")) == [(rule, str(values), line)]


PODS = {"integrations": {"frameworks": [*FRAMEWORKS, "deployment"]}}
CLAIMS = {
    "name": "training-runtimes",
    "overrides": {"pod": {"resourceClaims": [{"name": "a", "resourceClaimName": "a"}]}},
}
MISFITS = {
    "no TrainJob": ({"integrations": {"frameworks": FRAMEWORKS[:2]}}, {}, [(UNMANAGED, "error", "trainjob")]),
    "no Job": ({"integrations": {"frameworks": FRAMEWORKS[1:]}}, {}, [(UNMANAGED, "warning", "batch/job")]),
    "team left out": (selecting((NAME, "In", ["default"])), {}, [(UNMANAGED, "error", "leaves out llm")]),
    "label unknown": (selecting(queued="yes"), {}, [(UNMANAGED, "warning", "leaves out llm,")]),
    "label given": (selecting(queued="yes"), {"team": {"labels": {"queued": "yes"}}}, []),
    "undeclared": ({"resources": {"quotaCheckStrategy": None}}, {}, [(UNMANAGED, "error", "cpu, memory")]),
    "excluded": (
        {"resources": {"quotaCheckStrategy": None, "excludeResourcePrefixes": ["cpu", "memory", "nvidia"]}},
        {},
        [(UNMANAGED, "error", "no job is charged for nvidia.com/gpu")],
    ),
    "claims": ({}, {"others": [CLAIMS]}, [(UNMANAGED, "error", "deviceClassMappings")]),
    "own pods": ({**PODS, "manageJobsWithoutQueueName": True}, {}, [(UNMANAGED, "error", "kubeflow-system")]),
    "own pods left out": (
        {**PODS, "manageJobsWithoutQueueName": True, **selecting((NAME, "In", ["llm", "default"]))},
        {},
        [],
    ),
    "keeper": (
        PODS,
        {"team": {"volumes": {"home": {"claim": "home"}}, "logs": "home"}},
        [(UNMANAGED, "warning", "Deployment/trainstack-logs")],
    ),
    "ports": (
        {"health": {"healthProbeBindAddress": ":8080"}, "webhook": {"port": 10250}},
        {},
        [(WONT_START, "error", '":8081"'), (WONT_START, "error", "Set it to 9443")],
    ),
    "port moved in both": (
        {"webhook": {"port": 10250}},
        {"values": {"webhookService": {"ports": [{"port": 443, "targetPort": 10250}]}}},
        [],
    ),
    "gates twice": (
        {"featureGates": {"PartialAdmission": True}},
        {"values": {"controllerManager": {"featureGates": [{"name": "MultiKueue", "enabled": False}]}}},
        [(WONT_START, "error", "Move these gates into that text")],
    ),
}


@pytest.mark.parametrize(("config", "more", "expected"), MISFITS.values(), ids=MISFITS)
def test_whether_it_fits_the_bundle(tmp_path, config, more, expected):
    assert_findings(lint_json(recipe(tmp_path, config, **more)), expected)


def test_another_version_may_have_more(tmp_path):
    config = {"later": 1, "featureGates": {"Later": True}, "waitForPodsReady": {"timeot": "1h"}}
    report = lint_json(recipe(tmp_path, config, version="0.21.0"))
    assert_findings(report, [(WONT_START, "warning", "Did you mean 'timeout'?")])
    assert sorted(each["reason"] for each in report["unchecked"]) == [
        "whether Kueue 0.21.0 has featureGates.Later",
        "whether Kueue 0.21.0 has later",
    ]
    later = recipe(tmp_path, {"apiVersion": "config.kueue.x-k8s.io/v1"}, version="1.0.0")
    made = trainstack("bundle", later, "-o", tmp_path / "out").ok()
    assert "Not checked: whether Kueue 1.0.0 has config.kueue.x-k8s.io/v1." in made.err
