"""Seeded jobs through Trainer's real webhooks and controller, and through `trainstack render`.

TRAINSTACK_TEST_TRAINER_2_3 and TRAINSTACK_TEST_TRAINER_2_2 name builds of trainer-controller-manager.
TRAINSTACK_TEST_JOBS sets how many jobs are tried.
"""

import json
import os

import pytest
from kubernetes import client, config

from support.control_plane import wait_for
from support.linting import found
from trainer import controller, made, random_jobs
from trainer.recorded import comparable
from trainstack.documents import dig, dump_all
from trainstack.trainer.constants import POD_PATH

JOBS = int(os.environ.get("TRAINSTACK_TEST_JOBS", "200"))
LISTS = (
    "configmaps",
    "secrets",
    "jobsets",
    "podgroups.scheduling.x-k8s.io",
    "podgroups.scheduling.volcano.sh",
)


@pytest.fixture(params=["2.3.0", "2.2.1"])
def version(request, upstream_crds, tmp_path):
    """The minor version of a Trainer that runs on `empty_cluster`."""
    variable = f"TRAINSTACK_TEST_TRAINER_{request.param[:3].replace('.', '_')}"
    program = os.environ.get(variable) or pytest.skip(f"{variable} does not name Trainer's controller")
    cluster = request.getfixturevalue("empty_cluster")
    cluster.apply(*map(controller.pod_group_crd, controller.POD_GROUPS))
    cluster.install_crds(upstream_crds / f"trainer-v{request.param}", upstream_crds / "jobset-v0.12.0")
    with controller.running(program, cluster, tmp_path):
        yield request.param[:3]


def create(api, item):
    """None, or the server's reason to refuse the object."""
    address = (controller.GROUP, "v1alpha1")
    try:
        if item["kind"] == "TrainJob":
            api.create_namespaced_custom_object(
                *address, "default", "trainjobs", item, field_validation="Strict"
            )
        else:
            api.create_cluster_custom_object(
                *address, "clustertrainingruntimes", item, field_validation="Strict"
            )
    except client.ApiException as error:
        return json.loads(error.body)["message"]
    return None


def listed(cluster, kinds):
    return json.loads(cluster.kubectl("get", kinds, "-n", "default", "-o", "json").ok().out)["items"]


def owned_objects(cluster):
    """By the name of their TrainJob."""
    made = {}
    for item in listed(cluster, ",".join(LISTS)):
        metadata = item["metadata"]
        item["metadata"] = {
            k: metadata[k] for k in ("name", "namespace", "labels", "annotations") if k in metadata
        }
        item.pop("status", None)
        for owner in metadata.get("ownerReferences", ()):
            made.setdefault(owner["name"], []).append(item)
    return made


def without_order(objects, runtime):
    """Under XGBoost the order of the variables is left to chance."""
    if "xgboost" in runtime["spec"].get("mlPolicy", ()):
        for job in (job for each in objects for job in dig(each, "spec", "replicatedJobs", default=())):
            for container in dig(job, *POD_PATH, "containers"):
                container.get("env", []).sort(key=lambda variable: variable["name"])
    return comparable(objects)


def test_verdicts_and_objects_equal_the_real_ones(version, request, cli, tmp_path):
    cluster = request.getfixturevalue("empty_cluster")
    api = client.CustomObjectsApi(config.new_client_from_config(str(cluster.kubeconfig)))
    cases = {
        job["metadata"]["name"]: (runtime, job)
        for runtime, job in (random_jobs.make(seed, version) for seed in range(JOBS))
    }
    refused = {name: create(api, runtime) for name, (runtime, _) in cases.items()}
    refused = {name: refused[name] or create(api, job) for name, (_, job) in cases.items()}
    admitted = {name for name in cases if not refused[name]}
    assert JOBS // 3 < len(admitted) < JOBS

    def settled():
        made = {each["metadata"]["name"] for each in listed(cluster, "jobsets")}
        return admitted <= made | controller.failed_jobs(tmp_path)

    wait_for(settled, "the controller to handle every job", 60 + JOBS // 10)
    made = owned_objects(cluster)
    for name, (runtime, job) in cases.items():
        text, flags = dump_all([runtime, job]), ("-", "--trainer-version", version)
        findings = found(*flags, "--complete", stdin=text, keys=("rule", "severity"))
        refusals = [
            rule for rule, severity in findings if severity == "error" and not rule.startswith("job/")
        ]
        assert bool(refusals) == bool(refused[name]), (name, refused[name], refusals)
        if refusals:
            continue
        result = cli("render", *flags, "--format", "json", stdin=text)
        if any(each["kind"] == "JobSet" for each in made.get(name, ())):
            assert without_order(result.ok().json["items"], runtime) == without_order(made[name], runtime), (
                name
            )
        else:
            assert result.code == 1, name


def test_a_variable_with_a_source_loses_its_value(version, request):
    cluster = request.getfixturevalue("empty_cluster")
    api = client.CustomObjectsApi(config.new_client_from_config(str(cluster.kubeconfig)))
    kept = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    given, name = [{**kept, "value": "b"}], "model-initializer"
    loader = {"containers": [{"name": name, "volumeMounts": [{"name": "initializer", "mountPath": "/in"}]}]}
    runtime = made.runtime("torch", made.replicated(name, name, loader), made.replicated())
    job = made.train_job(env=given, spec={"initializer": {"model": {"env": given}}})
    assert [create(api, runtime), create(api, job)] == [None, None]
    wait_for(lambda: listed(cluster, "jobsets"), "the JobSet")
    jobs = listed(cluster, "jobsets")[0]["spec"]["replicatedJobs"]
    assert [dig(each, *POD_PATH, "containers", 0, "env", 0) for each in jobs] == [kept, kept]
