"""What `--with monitoring` puts into a bundle."""

import re

import pytest

from catalog.made import make
from catalog.offer import on
from support.commands import run, trainstack
from support.monitoring import dashboards_of, objects_of, queries_of, rules_of
from support.teams import teams_recipe
from trainstack.documents import dig, dump, parse

MONITORED = ("--with", "monitoring")
PROMETHEUS = "kube-prometheus-stack"
CLAIM = ("prometheus", "prometheusSpec", "storageSpec", "volumeClaimTemplate", "spec")
OF_THE_CLUSTER = ["TrainingNodeLostDevices", "TrainingGpuFatalError", "TrainingControllerDown"]


def alerts_of(bundle):
    return [each["alert"] for each in rules_of(bundle)["groups"][0]["rules"] if "alert" in each]


def jobs_of(bundle):
    monitors = objects_of(bundle, "ServiceMonitor")
    return {each["spec"]["endpoints"][0]["relabelings"][-1]["replacement"]: each["spec"] for each in monitors}


def rendered(helm, chart, *flags):
    text = run(helm, "template", chart.name.rpartition("-")[0], chart, *flags).ok().out
    return [each.data for each in parse(text, chart.name) if each.data]


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        (on("gke"), "default"),
        (on("aks"), "default"),
        (on("kind"), "default"),
        ([*on("eks"), "--with=ebs-csi"], "ebs-gp3"),
        (on("eks"), None),
        (on("self-managed"), None),
    ],
)
def test_prometheus_has_a_volume_wherever_the_cluster_can_make_one(tmp_path, flags, kind):
    made = make(tmp_path, *flags, *MONITORED)
    claim = dig(made.values(PROMETHEUS), *CLAIM)
    assert (claim and claim.get("storageClassName", "default")) == kind
    assert ("Prometheus has no volume" in made.notices) == (kind is None)


def test_it_is_installed_after_the_operators_kinds_and_the_teams_namespaces(monitored):
    (index,) = parse((monitored / "bundle.yaml").read_text(), "index")
    (release,) = [each for each in index.data["releases"] if each["name"] == "training-monitoring"]
    assert sorted(release["needs"]) == [PROMETHEUS, "teams-namespaces", "training-runtimes"]


def test_an_external_prometheus_gets_the_same_objects_with_its_own_labels(tmp_path):
    labels = '--set-json=training-monitoring:labels={"release": "mine", "team": "ops"}'
    made = make(tmp_path, *on("eks"), *MONITORED, f"--external={PROMETHEUS}", labels)
    taken = [*objects_of(made.folder, "ServiceMonitor"), *objects_of(made.folder, "PrometheusRule")]
    assert [each["metadata"]["labels"] for each in taken] == [{"release": "mine", "team": "ops"}] * 5
    assert PROMETHEUS not in made.releases
    assert "no volume" not in made.notices


@pytest.mark.parametrize(("own", "expected"), [({}, "observing"), ({"namespace": "mine"}, "mine")])
def test_it_goes_where_prometheus_is_unless_it_has_a_namespace(tmp_path, own, expected):
    refs = [{"name": PROMETHEUS, "namespace": "observing"}, {"name": "training-monitoring", **own}]
    made = make(tmp_path, teams_recipe(tmp_path, {}, componentRefs=refs), *MONITORED)
    assert made.releases["training-monitoring"].namespace == expected
    rules = rules_of(made.folder)["groups"][0]["rules"]
    assert rules[-1]["labels"]["namespace"] == expected


def test_without_prometheus_no_object_needs_its_kinds(tmp_path):
    made = make(tmp_path, "h100-eks-inference", f"--set={PROMETHEUS}:enabled=false")
    assert made.objects("training-monitoring") == []
    assert "training-monitoring is empty" in made.notices


def test_nothing_asks_for_the_metrics_of_a_part_that_is_left_out(tmp_path):
    made = make(tmp_path, *on("eks"), *MONITORED, "--set=training-runtimes:recorder.enabled=false")
    assert alerts_of(made.folder) == OF_THE_CLUSTER
    assert list(jobs_of(made.folder)) == ["jobset", "kubeflow-trainer", "nvidia-dcgm-exporter"]
    assert not re.search("kueue|trainstack[_:]", " ".join(queries_of(made.folder).values()))
    assert "no alert or dashboard tells of a job" in made.notices


@pytest.mark.parametrize(("given", "is_on"), [("", True), (", enableClusterQueueResources: false", False)])
def test_a_users_own_configuration_of_kueue_gets_the_quota_metrics(tmp_path, given, is_on):
    text = (
        f"metrics: {{bindAddress: ':8443'{given}}}\n"
        "integrations: {frameworks: [trainer.kubeflow.org/trainjob]}\n"
        "resources: {quotaCheckStrategy: IgnoreUndeclared}\n"
    )
    (tmp_path / "kueue.yaml").write_text(dump({"managerConfig": {"controllerManagerConfigYaml": text}}))
    made = make(tmp_path, *on("eks"), *MONITORED, "--with=kueue", f"--values=kueue:{tmp_path}/kueue.yaml")
    (config,) = parse(made.values("kueue")["managerConfig"]["controllerManagerConfigYaml"], "text")
    assert config.data["metrics"] == {"bindAddress": ":8443", "enableClusterQueueResources": is_on}


def test_the_recorder_serves_no_metrics_unless_asked(default_bundle):
    (service,) = default_bundle.glob("*/templates/service-trainstack-recorder.yaml")
    (deployment,) = default_bundle.glob("*/templates/deployment-trainstack-recorder.yaml")
    assert "metrics" not in service.read_text()
    assert "--metrics-port" not in deployment.read_text()


def test_settings(tmp_path):
    changes = ("thresholds.waitMinutes=90", "disabled={TrainingJobFailed}", "dashboards=false")
    made = make(
        tmp_path, *on("eks"), *MONITORED, "--with=kueue", *(f"--set=training-monitoring:{x}" for x in changes)
    )
    rules = {each.get("alert"): each for each in rules_of(made.folder)["groups"][0]["rules"]}
    assert "TrainingJobFailed" not in rules
    assert rules["TrainingJobWaitsWithQuota"]["for"] == "90m"
    assert dashboards_of(made.folder) == {}


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        (
            "training-monitoring:disabled={TrainingJobFail}",
            "no alert 'TrainingJobFail'. Did you mean 'TrainingJobFailed'?",
        ),
        ("training-monitoring:thresholds.idleMinute=5", "Did you mean 'idleMinutes'?"),
        ("training-monitoring:thresholds.idleMinutes=5m", "must be a whole number, not '5m'"),
        ("training-monitoring:labels.release=my stack", "'my stack' is not a label value"),
        ("training-monitoring:thresholds=null", "thresholds"),
        ("training-monitoring:alerts.slak.secretName=a", "Did you mean 'slack'?"),
        ("teams:llm.alerts.slack.key=a", "secret"),
        ("teams:llm.alerts.slack=https://hooks.example.test/T0/B0/s3cr3t", '{"secretName": "NAME"}'),
        ("teams:llm.alerts.slack.secretName=https://hooks.example.test/T0/B0/s3cr3t", "the name of a Secret"),
        (
            "training-monitoring:alerts.webhook=https://hooks.example.test/T0/B0/s3cr3t",
            '{"secretName": "NAME"}',
        ),
        ("teams:llm.alerts.webhook.url=https://hooks.example.test/T0/B0/s3cr3t", "secret"),
        ("training-monitoring:enabled=false", "Add --with monitoring"),
    ],
)
def test_a_mistake_is_named_and_an_address_is_never_printed(tmp_path, setting, said):
    recipe = teams_recipe(
        tmp_path, {"llm": {"gpus": 8}, "ok": {"gpus": 8, "alerts": {"slack": {"secretName": "a"}}}}
    )
    result = trainstack("bundle", recipe, *MONITORED, "--set", setting, "-o", tmp_path / "bundle")
    assert (result.code, said in result.err, "s3cr3t" in result.err) == (2, True, False), result.err


def test_a_team_hears_of_its_own_jobs_and_the_administrators_of_the_rest(monitored):
    routes = {
        each["metadata"]["namespace"]: each["spec"] for each in objects_of(monitored, "AlertmanagerConfig")
    }
    assert routes.keys() == {"llm", "monitoring"}
    (receiver,) = routes["llm"]["receivers"]
    assert receiver["webhookConfigs"][0]["urlSecret"] == {"name": "pager", "key": "to"}
    assert receiver["slackConfigs"][0]["apiURL"] == {"name": "chat", "key": "url"}
    (silenced,) = routes["monitoring"]["route"]["routes"]
    assert {each["name"]: each["value"] for each in silenced["matchers"]} == {
        "namespace": "llm",
        "trainjob": ".+",
    }
    assert {"name": silenced["receiver"]} in routes["monitoring"]["receivers"]


def test_no_panel_covers_another(monitored):
    for dashboard in dashboards_of(monitored).values():
        places = [each["gridPos"] for each in dashboard["panels"]]
        cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
        assert len(cells) == len(set(cells))
        assert max(cells)[0] == 23


def test_helm_leaves_the_templates_of_the_alerts_alone(monitored, helm):
    (chart,) = monitored.glob("*-training-monitoring")
    found = [each.data for each in parse(run(helm, "template", chart).ok().out, "chart")]
    assert [each["spec"] for each in found if each["kind"] == "PrometheusRule"] == [rules_of(monitored)]


@pytest.mark.parametrize("trainer", ["2.2.1", "2.3.0"])
def test_each_monitor_selects_one_port_of_the_real_charts(monitored, helm4, upstream_chart, trainer):
    charts = upstream_chart("kubeflow-trainer", trainer), upstream_chart("kueue")
    services = [each for chart in charts for each in rendered(helm4, chart) if each["kind"] == "Service"]
    for job in ("kubeflow-trainer", "jobset", "kueue"):
        spec = jobs_of(monitored)[job]
        own = [
            x for x in services if spec["selector"]["matchLabels"].items() <= x["metadata"]["labels"].items()
        ]
        ports = [port for each in own for port in each["spec"]["ports"]]
        assert [each["port"] for each in ports if each["name"] == spec["endpoints"][0]["port"]] == [8443]


def test_the_real_chart_drops_the_stock_alerts_and_looks_for_our_dashboards(monitored, helm4, upstream_chart):
    def alerts(objects):
        groups = (
            group for each in objects if each["kind"] == "PrometheusRule" for group in each["spec"]["groups"]
        )
        return {rule.get("alert") for group in groups for rule in group["rules"]}

    (values,) = monitored.glob(f"*-{PROMETHEUS}/values.yaml")
    chart, managed = upstream_chart(PROMETHEUS), ("kubeControllerManager", "kubeScheduler", "kubeEtcd")
    ours = rendered(helm4, chart, f"--values={values}")
    stock = rendered(helm4, chart, *(f"--set={each}.enabled=false" for each in managed))
    disabled = parse(values.read_text(), "values")[0].data["defaultRules"]["disabled"]
    assert alerts(stock) - alerts(ours) == disabled.keys()
    pods = (each["spec"]["template"]["spec"] for each in ours if each["kind"] == "Deployment")
    (sidecar,) = [
        each for pod in pods for each in pod["containers"] if each["name"] == "grafana-sc-dashboard"
    ]
    env = {each["name"]: each.get("value") for each in sidecar["env"]}
    labels = [each["metadata"]["labels"] for each in objects_of(monitored, "ConfigMap")]
    assert (labels, env["NAMESPACE"]) == ([{env["LABEL"]: env["LABEL_VALUE"]}] * 3, "ALL")
