"""The watchdog in a bundle."""

import pytest

from trainstack.documents import dig, read_file

POD = ("Deployment", "spec", "template")
OWN = {"pods": ["list", "watch"], "jobsets": ["get"], "jobsets/status": ["patch"]}
WITH_KUEUE = {**OWN, "workloads": ["list"], "workloads/status": ["patch"]}


@pytest.mark.parametrize(
    ("flags", "rights", "arguments"),
    [
        ("", OWN, []),
        ("--with kueue", WITH_KUEUE, ["--unscheduled-seconds", "240"]),
        (
            "--with kueue --external kueue --set runtimes:watchdog.unscheduledSeconds=9",
            WITH_KUEUE,
            ["--unscheduled-seconds", "9"],
        ),
    ],
)
def test_only_with_kueue_does_it_touch_workloads(watchdog_objects, flags, rights, arguments):
    objects = watchdog_objects(*flags.split())
    assert {
        name: rule["verbs"] for rule in objects["ClusterRole"]["rules"] for name in rule["resources"]
    } == rights
    assert dig(objects, *POD, "spec", "containers", 0, "command")[3:] == arguments


def test_it_can_be_turned_off(watchdog_objects):
    assert watchdog_objects("--set", "runtimes:watchdog.enabled=false") == {}


def test_the_flags_for_images_and_system_pods_reach_it(watchdog_objects):
    flags = (
        "--registry=mirror.example.test --pull-secret=login --set=runtimes:agent.image=example.test/py:3"
        " --system-node-selector=pool=system --system-node-toleration=system"
        " --accelerated-node-selector=pool=gpu"
    )
    spec = dig(watchdog_objects(*flags.split()), *POD, "spec")
    assert [
        spec["containers"][0]["image"],
        spec["imagePullSecrets"],
        spec["nodeSelector"],
        spec["tolerations"],
    ] == [
        "mirror.example.test/py:3",
        [{"name": "login"}],
        {"pool": "system"},
        [{"key": "system", "operator": "Exists"}],
    ]


def test_in_a_single_chart_its_rights_follow_it_to_another_namespace(watchdog_objects):
    objects = watchdog_objects("--deployer=chart", "--external=kubeflow-trainer", "--namespace=training")
    subject = {"kind": "ServiceAccount", **objects["ServiceAccount"]["metadata"]}
    assert (objects["ClusterRoleBinding"]["subjects"], subject["namespace"]) == ([subject], "training")


def test_flux_cd_waits_for_every_release_but_the_watchdogs(cli, tmp_path):
    cli("bundle", "kind-training", "--deployer=fluxcd", "--repo-path=b", "-o", tmp_path / "b").ok()
    objects = [each.data for path in (tmp_path / "b/fluxcd").iterdir() for each in read_file(path)]
    assert [
        (each["metadata"]["name"], action)
        for each in objects
        for action in ("install", "upgrade")
        if dig(each, "spec", action, "disableWait")
    ] == [("training-runtimes", "install"), ("training-runtimes", "upgrade")]
