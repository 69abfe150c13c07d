"""Variants of the hook and release rules, as charts in memory."""

import pytest

from support.linting import as_yaml, deployment, job, manifest, pod_template, widget_crd
from trainstack.documents import Location
from trainstack.helm.chart import Chart
from trainstack.helm.render import TemplateArguments
from trainstack.lint.engine import evaluate
from trainstack.lint.inputs.charts import read_chart
from trainstack.lint.model import Installation, Target
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.settings import LintSettings

PRE, POST = "pre-install,pre-upgrade", "post-install,post-upgrade"
TIDY = "before-hook-creation,hook-succeeded"
RUNNER = {"serviceAccountName": "runner"}
READS_SETTINGS = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
KEEP = {"helm.sh/resource-policy": "keep"}


def settings(*hook, **options):
    return manifest("ConfigMap", "settings", *hook, **options)


def account(*hook, **options):
    return manifest("ServiceAccount", "runner", *hook, **options)


def rights(*hook, **options):
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "runner"},
        "subjects": [{"kind": "ServiceAccount", "name": "runner"}],
    }
    return [
        manifest("Role", "runner", *hook, **options),
        manifest("RoleBinding", "runner", *hook, **options, **binding),
    ]


def widget(*hook, **options):
    return manifest("Widget", "sample", *hook, **options)


HARMLESS = {
    "job with no policy": [job(POST)],
    "job's account with no policy": [account(PRE, weight="-1"), job(PRE, pod=RUNNER)],
    "job's account with hook-succeeded alone": [
        account(PRE, "hook-succeeded", "-1"),
        job(PRE, TIDY, pod=RUNNER),
    ],
    "job's rights": [account(PRE, TIDY, "-1"), *rights(PRE, TIDY, "-1"), job(PRE, TIDY, pod=RUNNER)],
    "rights lent to a shared account": [
        account(),
        deployment(**RUNNER),
        *rights(POST, TIDY, "-1"),
        job(POST, pod=RUNNER),
    ],
    "config map that a job names in its command": [
        settings(POST, TIDY, "-1"),
        job(POST, container={"args": ["kubectl get configmap/settings"]}),
    ],
    "network policy of a job": [
        manifest("NetworkPolicy", "a", PRE, TIDY, spec={"podSelector": {"matchLabels": {"app": "demo"}}}),
        job(PRE),
    ],
    "test pod and its data": [
        settings("test", TIDY),
        manifest("Pod", "smoke", "test-success", spec=pod_template(READS_SETTINGS)["spec"]),
    ],
    "pre-upgrade needs a plain account": [account(), job("pre-upgrade", pod=RUNNER)],
    "post-delete needs a kept account": [account(annotations=KEEP), job("post-delete", pod=RUNNER)],
    "optional config map": [
        settings(),
        job(PRE, container={"envFrom": [{"configMapRef": {"name": "settings", "optional": True}}]}),
    ],
    "account from outside the release": [job(PRE, pod=RUNNER)],
    "account of another namespace": [account(namespace="other"), job(PRE, pod=RUNNER)],
    "account that survives an earlier event": [account(PRE), job(POST, pod=RUNNER)],
    "stand-in for the install": [account(), account("pre-install", TIDY, "-1"), job(PRE, pod=RUNNER)],
    "one name for two events": [job("pre-install"), job("post-upgrade")],
    "one name in two namespaces": [settings(namespace="a"), settings(namespace="b")],
    "stray comma in a policy": [job(POST, f"{TIDY},")],
    "signed weight": [job(POST, weight="+5")],
    "other tools' annotations": [job(annotations={"helm.sh/chart": "a", "argocd.argoproj.io/hook": "Sync"})],
}

HARMFUL = {
    "no policy": ([settings(POST)], "hook/recreated"),
    "before-hook-creation and hook-failed": (
        [settings(POST, "before-hook-creation,hook-failed")],
        "hook/recreated",
    ),
    "hook-succeeded alone": ([settings(POST, "hook-succeeded")], "hook/deleted-on-success"),
    "unused beside a job": ([settings(POST, TIDY), job(POST)], "hook/deleted-on-success"),
    "shared by a job and a deployment": (
        [settings(PRE, TIDY, "-1"), job(PRE, container=READS_SETTINGS), deployment(READS_SETTINGS)],
        "hook/deleted-on-success",
    ),
    "a deployment's rights": (
        [account(), deployment(**RUNNER), *rights(PRE, TIDY)],
        *["hook/deleted-on-success"] * 2,
    ),
    "hook-failed on a job": ([job(POST, "hook-failed")], "hook/never-replaced"),
    "hook-failed on a lasting object": ([settings(POST, "hook-failed")], "hook/never-replaced"),
    "misspelt policy": ([job(POST, "hook-succeded")], "hook/unknown-policy"),
    "empty policy": ([job(POST, "")], "hook/unknown-policy"),
    "job with hook-succeeded alone": ([job(POST, "hook-succeeded")], "hook/blocks-retry"),
    "unknown event": ([job("post-install,post-update")], "hook/unknown-event"),
    "trailing comma": ([job("post-install,")], "hook/unknown-event"),
    "no event": ([job("")], "hook/unknown-event"),
    "weight with a space": ([job(POST, weight=" 5")], "hook/weight-not-integer"),
    "plural key": ([job(annotations={"helm.sh/hooks": POST})], "hook/misspelt-key"),
    "wrong domain": ([job(annotations={"helm.io/hook": POST})], "hook/misspelt-key"),
    "capital in the key": ([job(annotations={"helm.sh/Hook": POST})], "hook/misspelt-key"),
    "short policy key": ([job(POST, annotations={"helm.sh/delete-policy": TIDY})], "hook/misspelt-key"),
    "pre-install needs a plain config map": (
        [settings(), job(PRE, container=READS_SETTINGS)],
        "hook/needs-plain-object",
    ),
    "pre-install needs a plain secret": (
        [
            manifest("Secret", "key"),
            job(PRE, pod={"volumes": [{"name": "a", "secret": {"secretName": "key"}}]}),
        ],
        "hook/needs-plain-object",
    ),
    "pre-install in a plain namespace": (
        [manifest("Namespace", "a"), job(PRE, namespace="a")],
        "hook/needs-plain-object",
    ),
    "account deleted by an earlier event": (
        [account(PRE, TIDY), job(POST, pod=RUNNER)],
        "hook/needs-later-hook",
    ),
    "account missing on upgrade": (
        [account("pre-install", TIDY, "-1"), job(PRE, pod=RUNNER)],
        "hook/needs-later-hook",
    ),
    "weights compare as numbers": (
        [account(PRE, TIDY, "10"), job(PRE, TIDY, "9", pod=RUNNER)],
        "hook/needs-later-hook",
    ),
    "rights come after the job": (
        [account(PRE, TIDY, "-1"), *rights(PRE, TIDY, "1"), job(PRE, pod=RUNNER)],
        *["hook/needs-later-hook"] * 2,
    ),
    "workload waits for a post-install hook": (
        [settings(POST), deployment(READS_SETTINGS)],
        "hook/recreated",
        "hook/too-late-for-workload",
    ),
    "hook named like a plain job": ([job(), job(POST, TIDY)], "hook/shadows-object"),
    "two hooks of one event": ([job(POST), job("post-install")], "release/duplicate-object"),
    "release's namespace spelt out": ([settings(), settings(namespace="ml")], "release/duplicate-object"),
    "Keep": ([settings(annotations={"helm.sh/resource-policy": "Keep"})], "release/resource-policy"),
    "retain": ([settings(annotations={"helm.sh/resource-policy": "retain"})], "release/resource-policy"),
    "a hook orders a custom resource": ([widget_crd(), widget(POST)], "hook/recreated"),
    "a pre-install hook does not": ([widget_crd(), widget(PRE)], "hook/needs-plain-object", "hook/recreated"),
}


def planned(name, *objects, needs=(), crds=()):
    files = {"templates/all.yaml": as_yaml(*objects).encode(), "crds/all.yaml": as_yaml(*crds).encode()}
    return Installation(name, Location(name), needs=needs, chart=Chart(files, name))


def report_on(*releases):
    """The releases as one bundle, without helm."""
    reading = Reading.join(read_chart(each, TemplateArguments(each.name, "ml"), None) for each in releases)
    return evaluate([Batch(reading, Target(), bundle=True)], LintSettings())[0]


def findings(*releases):
    return [(each.rule, each.severity) for each in report_on(*releases).findings]


def rules(*objects):
    return sorted(rule for rule, _ in findings(planned("demo", manifest("ConfigMap", "plain"), *objects)))


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless(name):
    assert rules(*HARMLESS[name]) == []


@pytest.mark.parametrize("name", HARMFUL)
def test_harmful(name):
    objects, *expected = HARMFUL[name]
    assert rules(*objects) == expected


def test_a_copy_in_crds_lets_a_templated_crd_and_its_objects_share_a_release():
    assert findings(planned("demo", widget_crd(), widget(), crds=[widget_crd()])) == []


def test_a_crd_must_come_from_a_release_that_is_waited_for():
    crd, between = planned("crd", widget_crd()), planned("between", settings(), needs=("crd",))
    assert findings(crd, between, planned("use", widget(), needs=("between",))) == []
    assert findings(crd, planned("use", widget())) == [("release/crd-order", "warning")]
    assert findings(planned("use", widget()), crd) == [("release/crd-order", "error")]


def test_two_releases_may_seed_one_crd_but_not_own_it():
    assert findings(planned("a", crds=[widget_crd()]), planned("b", crds=[widget_crd()])) == []
    assert findings(planned("a", widget_crd()), planned("b", widget_crd())) == [
        ("release/shared-object", "error")
    ]


def test_a_template_with_actions_is_checked_from_its_source():
    text = as_yaml(settings(POST, TIDY)).replace("name: settings", "name: {{ .Release.Name }}")
    report = report_on(
        Installation("a", Location("a"), chart=Chart({"templates/a.yaml": text.encode()}, "a"))
    )
    assert [(each.rule, each.file, each.line) for each in report.errors] == [
        ("hook/deleted-on-success", "a/templates/a.yaml", 7)
    ]
    reason = "a Go template that was not rendered: only its hooks were checked"
    assert [gap.reason for gap in report.unchecked] == [reason]
