"""The pod rules, on each kind of workload and on any vendor's machine."""

import pytest

from support import linting
from support.linting import found, manifest, pod_template
from trainer.made import SHM, bundle_with, replicated, runtime, train_job
from trainstack import api
from trainstack.documents import dump_all

NVIDIA, AMD, GAUDI = "nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi"
EFA = "vpc.amazonaws.com/efa"


def job(limits, nodes=1, shm=SHM, **spec):
    container = {"resources": {"limits": limits}, "volumeMounts": shm.get("volumeMounts", [])}
    template = pod_template(container, restartPolicy="Never", subdomain="a", **shm.get("pod", {}))
    sizes = {"completionMode": "Indexed", "completions": nodes, "parallelism": nodes}
    return [manifest("Job", "a", spec={**sizes, **spec, "template": template})]


def joined(limits, nodes=1, shm=SHM):
    return [runtime("jax", replicated(**shm)), train_job(numNodes=nodes, resourcesPerNode={"limits": limits})]


def lone_runtime(limits):
    return [runtime("jax", replicated(resources={"limits": limits}, **SHM))]


@pytest.fixture
def rules(tmp_path):
    def run(objects, resource=NVIDIA, keys=("rule",)):
        machine = {"gpus": 8, "gpuResource": resource, "fabric": {"kind": "efa", "resource": EFA, "count": 4}}
        return found(
            "-", "--bundle", bundle_with(tmp_path, machine=machine), stdin=dump_all(objects), keys=keys
        )

    return run


@pytest.mark.parametrize("kind", [job, joined])
@pytest.mark.parametrize("resource", [NVIDIA, AMD, GAUDI])
def test_a_pod_rule_holds_for_every_kind_and_vendor(rules, kind, resource):
    assert rules(kind({resource: 8, EFA: 4}, nodes=2), resource) == []
    assert rules(kind({resource: 9}), resource) == ["job/exceeds-machine"]
    assert rules(kind({resource: 8, EFA: 5}), resource) == ["job/exceeds-machine"]
    assert rules(kind({resource: 8}, nodes=2), resource) == ["job/no-fabric"]
    assert rules(kind({resource: 8}, shm={}), resource) == ["job/no-shared-memory"]


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        (job, "spec.template.spec.containers[0].resources"),
        (joined, "spec.trainer.resourcesPerNode.limits.nvidia.com/gpu"),
        (
            lone_runtime,
            "spec.template.spec.replicatedJobs[0].template.spec.template.spec.containers[0].resources",
        ),
    ],
)
def test_another_vendors_gpu_is_reported_where_it_is_asked_for(rules, kind, path):
    message = (
        "Each pod asks for nvidia.com/gpu, and the GPUs of a node are amd.com/gpu, so none is ever "
        "scheduled. Ask for that resource instead."
    )
    assert rules(kind({NVIDIA: 1}), AMD, keys=("rule", "path", "message")) == [
        ("job/exceeds-machine", path, message)
    ]


@pytest.mark.parametrize(
    ("limits", "resource", "expected"),
    [
        ({"nvidia.com/mig-1g.5gb": 14}, NVIDIA, []),
        ({"nvidia.com/mig-1g.5gb": 1}, AMD, ["job/exceeds-machine"]),
        ({"gpu.intel.com/xe": 1}, AMD, ["job/exceeds-machine"]),
        ({AMD: 1}, NVIDIA, ["job/exceeds-machine"]),
        ({AMD: 8, NVIDIA: 0}, AMD, []),
        ({AMD: 8, "networking.gke.io.networks/gpu-net": 1}, AMD, []),
    ],
)
def test_what_counts_as_another_vendors_gpu(rules, limits, resource, expected):
    assert rules(job(limits), resource) == expected


def test_the_containers_of_a_pod_share_its_node(rules):
    objects = job({NVIDIA: 5})
    containers = objects[0]["spec"]["template"]["spec"]["containers"]
    containers.append({**containers[0], "name": "second"})
    assert rules(objects) == ["job/exceeds-machine"]


def test_pods_that_cannot_find_each_other_need_no_fabric(rules):
    assert rules(job({NVIDIA: 8}, nodes=2, completionMode="NonIndexed")) == []


def test_a_fault_that_a_jobs_schema_reports_is_not_reported_again(rules):
    assert rules(job({NVIDIA: "500m"})) == ["schema/invalid-quantity"]


def test_gpus_that_trainer_does_not_count(rules, tmp_path):
    objects = [runtime(), train_job(resourcesPerNode={"limits": {GAUDI: 8}})]
    [(rule, message)] = rules(objects, GAUDI, keys=("rule", "message"))
    assert (rule, f"doesn't count {GAUDI} as GPUs" in message) == ("job/processes-and-gpus", True)
    (tmp_path / "job.yaml").write_text(dump_all(objects))
    rendering = api.render(tmp_path / "job.yaml", bundle=tmp_path)
    assert [(each.gpus, each.processes_per_node) for each in rendering.summaries] == [(8, 1)]


def test_a_container_that_computes_nothing_needs_no_shared_memory():
    def rules(**fields):
        template = pod_template({"resources": {"limits": {NVIDIA: 1}}, **fields}, restartPolicy="Never")
        return found("-", stdin=dump_all([manifest("Job", "a", spec={"template": template})]))

    assert rules() == ["job/no-shared-memory"]
    assert rules(args=["pause"]) == rules(image="registry.k8s.io/nginx-slim:0.27") == []


@pytest.mark.parametrize(
    ("gpus", "image", "pod", "is_reported"),
    [
        (1, "tensorflow:2", {}, False),
        (1, "tensorflow-and-pytorch:2", {}, True),
        (1, "train:2", {}, True),
        (2, "tensorflow:2", {}, True),
        (1, "tensorflow:2", {"subdomain": "peers"}, True),
    ],
)
def test_one_gpu_without_peers_needs_shared_memory_only_for_pytorch(gpus, image, pod, is_reported):
    made = linting.job(container={"image": image, "resources": {"limits": {"nvidia.com/gpu": gpus}}}, pod=pod)
    assert linting.found("-", stdin=linting.as_yaml(made)) == ["job/no-shared-memory"] * is_reported


def test_a_containers_field_on_the_pod():
    text = linting.as_yaml(linting.job(pod={"imagePullPolicy": "Always"}))
    assert linting.found("-", stdin=text, keys=("message",)) == [
        "Unknown field 'imagePullPolicy'. It belongs in a container, under 'containers'."
    ]
