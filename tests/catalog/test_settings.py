"""What the catalog's settings do to the runtimes and the components."""

import json
import re

import pytest

from catalog.made import FRAMEWORK_RUNTIMES, FULLNODE_RUNTIMES, GPU, GPU_TOLERATION, make, options
from catalog.offer import EFA, MACHINES, SYSTEMS, mixins_of, on
from support import ROOT
from trainstack.documents import dig

H100 = "h100-eks-training"
TORCH = "torch-distributed-fullnode"


def settings(*assignments):
    return options("--set-json", [f"training-runtimes:{each}" for each in assignments])


def env(container):
    return {each["name"]: each.get("value") for each in container.get("env", [])}


def test_every_pod_has_shared_memory_and_a_pinned_image(tmp_path):
    bundle = make(tmp_path, H100, *settings('shmSizeLimit="64Gi"'))
    for name in bundle.runtimes.keys() - {"flux-distributed"}:
        for pod in bundle.pods(name):
            node = pod["spec"]["containers"][0]
            assert {"name": "shm", "mountPath": "/dev/shm"} in node["volumeMounts"]
            assert {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "64Gi"}} in pod["spec"][
                "volumes"
            ]
            assert re.search(r":v?\d", node["image"])
            locks = dig(node, "securityContext", "capabilities", "add") == ["IPC_LOCK"]
            assert locks == (name in FULLNODE_RUNTIMES)


def test_a_fullnode_runtime_follows_its_siblings_image_unless_it_has_its_own(tmp_path):
    images = {"mpi-distributed": "mpi:1", "torch-distributed": "torch:1", TORCH: "torch:2"}
    bundle = make(tmp_path, H100, *settings(*(f'runtimes.{n}.image="{i}"' for n, i in images.items())))
    for name, image in {**images, "mpi-distributed-fullnode": "mpi:1"}.items():
        assert {node["image"] for node in bundle.containers(name)} == {image}


def test_arm_machines_get_a_torch_image_built_for_them(tmp_path):
    assert (
        make(tmp_path, "gb200-eks-training")
        .containers(TORCH)[0]["image"]
        .startswith("nvcr.io/nvidia/pytorch:")
    )


def test_runtimes_are_switched_one_by_one_with_their_examples(tmp_path):
    siblings = ["deepspeed-distributed-fullnode", "jax-distributed-fullnode"]
    switches = [
        "runtimes.jax-distributed.enabled=false",
        *(f"runtimes.{name}.enabled=true" for name in siblings),
    ]
    bundle = make(tmp_path, H100, *settings(*switches))
    assert "jax-distributed" not in bundle.runtimes
    assert {job["spec"]["runtimeRef"]["name"] for job in bundle.examples} == bundle.runtimes.keys()
    for name in siblings:
        assert bundle.containers(name)[0]["resources"]["limits"] == {GPU: 8, EFA: 32}
    bundle.assert_clean()


def test_variables_become_text_and_null_removes_the_fabrics(tmp_path):
    given = {"COUNT": 2, "FLAG": True, "TEXT": 'a "b" \\c', "NCCL_SOCKET_IFNAME": None}
    bundle = make(tmp_path, H100, *settings(f"env={json.dumps(given)}"))
    node, launcher = bundle.containers("mpi-distributed-fullnode")
    assert env(node) == {"COUNT": "2", "FI_EFA_FORK_SAFE": "1", "FLAG": "true", "TEXT": 'a "b" \\c'}
    assert env(node).items() <= env(launcher).items()


def test_secrets_and_claims_reach_the_pods(tmp_path):
    given = settings('imagePullSecrets=["registry"]', 'fullnode.claimTemplates=["nvlink"]')
    bundle = make(tmp_path, "gb200-eks-training", *given)
    plain, whole = bundle.pods("torch-distributed")[0]["spec"], bundle.pods(TORCH)[0]["spec"]
    assert plain["imagePullSecrets"] == whole["imagePullSecrets"] == [{"name": "registry"}]
    assert "resourceClaims" not in plain
    assert whole["resourceClaims"] == [{"name": "nvlink", "resourceClaimTemplateName": "nvlink"}]
    assert whole["containers"][0]["resources"]["claims"] == [{"name": "nvlink"}]
    bundle.assert_clean()


@pytest.mark.parametrize("service", ["eks", "aks"])
def test_every_component_says_where_it_takes_a_pull_secret(tmp_path, service):
    flags = [*on(service), *options("--with", mixins_of(service)), "--pull-secret", "regcred"]
    bundle = make(tmp_path, *flags)
    assert "--pull-secret" not in bundle.notices
    for release in (each for each in bundle.index.releases if not each.path):
        assert "regcred" in json.dumps(bundle.values(release.name)), release.name
    if service == "aks":
        _, policy = bundle.objects("nic-cluster-policy")
        for part in ("ofedDriver", "rdmaSharedDevicePlugin"):
            assert policy["spec"][part]["imagePullSecrets"] == ["regcred"]


def test_an_unconfirmed_efa_count_is_a_setting(tmp_path):
    bundle = make(tmp_path, "gb200-eks-training", *settings("machine.fabric.count=4"))
    assert bundle.containers(TORCH)[0]["resources"]["limits"] == {GPU: 4, EFA: 4}
    assert "not confirmed" not in bundle.notices


@pytest.mark.parametrize(
    ("arguments", "notice"),
    [
        (on("self-managed"), "the -fullnode runtimes are left out"),
        (["gb200-eks-training"], "devices in a node is not confirmed"),
        ([H100, "--set", "aws-efa:enabled=false"], "no device plugin for it"),
        ([H100, *settings('machine.arch="arm64"')], "built for amd64 alone"),
        ([H100, "--with", "kueue"], "admits every job at once"),
    ],
)
def test_the_bundle_says_what_it_lacks(tmp_path, arguments, notice):
    assert notice in make(tmp_path, *arguments).notices
    assert notice not in make(tmp_path, H100).notices


@pytest.mark.parametrize("machine", [m for m in MACHINES if m.networks], ids=lambda machine: machine.name)
def test_gke_networks_reach_the_fullnode_runtimes(tmp_path, machine):
    networks = [f"gpu-{number}" for number in range(machine.networks)]
    bundle = make(
        tmp_path, "--machine", machine.name, *settings(f"machine.fabric.networks={json.dumps(networks)}")
    )
    tcpxo = machine.fabric == "GPUDirect-TCPXO"
    wanted = [
        ("eth0", "default"),
        *((f"eth{at}", name) for at, name in enumerate(networks, 1 if tcpxo else 2)),
    ]
    for pod in [pod for name in FULLNODE_RUNTIMES for pod in bundle.pods(name)]:
        interfaces = json.loads(pod["metadata"]["annotations"]["networking.gke.io/interfaces"])
        assert [(each["interfaceName"], each["network"]) for each in interfaces] == wanted
        assert ("tcpxo-daemon" in [each["name"] for each in pod["spec"].get("initContainers", [])]) == tcpxo
    assert (
        "networking.gke.io/interfaces" not in bundle.pods("torch-distributed")[0]["metadata"]["annotations"]
    )
    assert "over TCP" not in bundle.notices
    bundle.assert_clean()


def test_a_self_managed_fabric_has_one_name_in_the_runtimes_and_the_device_plugin(tmp_path):
    machine = settings("machine.gpus=4", 'machine.fabric.resource="example.com/ib"', "machine.fabric.count=1")
    bundle = make(tmp_path, *on("self-managed"), "--with", "network-operator", *machine)
    assert bundle.containers(TORCH)[0]["resources"] == {"limits": {GPU: 4, "example.com/ib": 1}}
    _, policy = bundle.objects("nic-cluster-policy")
    [offered] = json.loads(policy["spec"]["rdmaSharedDevicePlugin"]["config"])["configList"]
    assert (offered["resourcePrefix"], offered["resourceName"]) == ("example.com", "ib")
    bundle.assert_clean()


@pytest.mark.parametrize(
    ("service", "assignment", "cause"),
    [
        ("eks", 'machine.gpus="eight"', "'machine.gpus' must be a whole number"),
        ("eks", "machine.gpus=true", "'machine.gpus' must be a whole number"),
        ("eks", "machine.fabric.count=-1", "must be 0 or more"),
        ("eks", 'machine.arch="x86"', "Valid: amd64, arm64"),
        ("eks", 'machine.fabric.networks=["a"]', "no GKE GPU interfaces"),
        ("eks", 'runtimes.torch-distributed.image=""', "runtimes.torch-distributed.image: it is empty"),
        ("gke", 'machine.fabric.networks=["a", "b"]', "must list 8 different Network names"),
        ("gke", f"machine.fabric.networks={json.dumps(['a'] * 8)}", "must list 8 different Network names"),
        ("aks", 'machine.fabric.resource="ib"', "PREFIX/NAME"),
        ("self-managed", "machine.fabric.count=1", "needs machine.fabric.resource"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(cli, tmp_path, service, assignment, cause):
    result = cli("bundle", *on(service), *settings(assignment), "-o", tmp_path / "bundle")
    assert result.code == 2
    assert cause in result.err


@pytest.mark.parametrize(
    ("service", "os", "operator_installs", "root"),
    [
        ("eks", "ubuntu", True, "/run/nvidia/driver"),
        ("eks", "amazonlinux", False, "/"),
        ("eks", "bottlerocket", False, "/"),
        ("gke", "ubuntu", True, "/run/nvidia/driver"),
        ("gke", "cos", False, "/home/kubernetes/bin/nvidia"),
        ("aks", "ubuntu", True, "/run/nvidia/driver"),
    ],
)
def test_the_dra_driver_looks_where_the_gpu_driver_is(tmp_path, service, os, operator_installs, root):
    bundle = make(tmp_path, *on(service), "--os", os, "--with", "dra-driver")
    assert bundle.values("gpu-operator")["driver"]["enabled"] is operator_installs
    assert bundle.values("nvidia-dra-driver-gpu")["nvidiaDriverRoot"] == root


def test_gke_gets_its_quota_before_the_gpu_operator(tmp_path):
    releases = make(tmp_path, *on("gke")).releases
    assert "gke-critical-pods" in releases["gpu-operator"].needs
    assert releases["gke-critical-pods"].namespace == releases["gpu-operator"].namespace


def test_kueue_has_a_queue_in_each_workload_namespace(tmp_path):
    quota = options(
        "--set", [f"kueue-cluster-queue:{each}" for each in ("gpus=64", "quota.cpu=96", "name=gpus")]
    )
    bundle = make(tmp_path, H100, "--with", "kueue", *quota, *options("--workload-namespace", "ab"))
    [queue] = [each for each in bundle.objects("kueue-cluster-queue") if each["kind"] == "ClusterQueue"]
    resources = queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"]
    assert {each["name"]: each["nominalQuota"] for each in resources} == {
        "cpu": "96",
        GPU: "64",
        "pods": "1M",
    }
    for namespace in "ab":
        assert [each["spec"] for each in bundle.objects(f"kueue-local-queue-{namespace}")] == [
            {"clusterQueue": "gpus"}
        ]


def test_kai_schedules_every_runtime_and_does_not_wait_for_a_launcher(tmp_path):
    bundle = make(tmp_path, H100, "--with", "kai-scheduler")
    for name in bundle.runtimes:
        for pod in bundle.pods(name):
            assert pod["spec"]["schedulerName"] == "kai-scheduler"
            assert pod["metadata"]["labels"]["kai.scheduler/queue"] == "default-queue"
    for name in FRAMEWORK_RUNTIMES:
        least = dig(
            bundle.runtimes[name],
            "spec",
            "template",
            "metadata",
            "annotations",
            "kai.scheduler/batch-min-member",
        )
        assert least == ("1" if len(bundle.pods(name)) > 1 else None)


def test_scheduling_flags_reach_every_runtime(tmp_path):
    flags = ["--accelerated-node-selector", "pool=gpu", "--accelerated-node-toleration", "team:NoSchedule"]
    bundle = make(tmp_path, H100, *flags, "--system-node-selector", "pool=system")
    for pod in [pod["spec"] for name in bundle.runtimes for pod in bundle.pods(name)]:
        assert pod["nodeSelector"] == {"pool": "gpu"}
        assert pod["tolerations"] == [GPU_TOLERATION, {**GPU_TOLERATION, "key": "team"}]


@pytest.mark.parametrize("service", SYSTEMS)
def test_the_manual_gives_the_pinned_versions_and_images(tmp_path, service):
    bundle = make(tmp_path, *on(service), *options("--with", mixins_of(service)))
    components, runtimes = ((ROOT / "docs" / page).read_text() for page in ("catalog.md", "runtimes.md"))
    for release in bundle.index.releases:
        assert f"| `{release.component}` | {'ours' if release.path else release.version} |" in components
    for name in FRAMEWORK_RUNTIMES:
        assert f"`{bundle.containers(name)[0]['image']}`" in runtimes
