"""Jobs that are admitted and then don't train, as each kind of workload that can have the fault."""

import shlex

import pytest

from support import ROOT
from support import job_kinds as kinds
from support.job_kinds import KINDS, custom, job_set_of, member, messages, paths, verdicts
from support.linting import found
from trainer.made import bundle_with, env, gpus, mpi_runtime, patch, replicated, runtime, train_job

ERROR, WARNING = "error", "warning"
SIZE = "job/world-size"
ONE_GROUP = [kinds.trainjob, kinds.pytorch_job]
FREE_FORM = [kinds.job, kinds.job_set, kinds.leader_worker_set]
SSHD = {"command": ["/usr/sbin/sshd", "-De"]}
C10D = "--rdzv-backend=c10d --rdzv-endpoint=lead"
MPIRUN = {"command": ["mpirun", "./solver"]}


def running(command, **more):
    return {"command": shlex.split(command), **more}


@pytest.mark.parametrize("kind", ONE_GROUP + FREE_FORM)
@pytest.mark.parametrize("flags", ["--standalone", "--nnodes=1", "--nnodes=2", "--nnodes=5:8"])
def test_torchrun_with_other_nodes_than_the_job_has(kind, flags):
    expected = [(SIZE, ERROR if kind in ONE_GROUP else WARNING)]
    assert verdicts(kind(4, container=running(f"bash -c 'cd /app; torchrun {flags} t.py'"))) == expected


@pytest.mark.parametrize("kind", ONE_GROUP + FREE_FORM)
def test_torchrun_that_fits_the_job(kind):
    assert verdicts(kind(4, container=running(f"torchrun {C10D} --nnodes=4 t.py"))) == []
    assert verdicts(kind(4, container=running(f"torchrun {C10D} --nnodes=2:8 t.py"))) == []
    assert verdicts(kind(4, container=running("torchrun t.py"))) == [(SIZE, WARNING)] * (kind in FREE_FORM)
    assert verdicts(kind(1, container=running("torchrun --standalone t.py"))) == []


@pytest.mark.parametrize("kind", ONE_GROUP + FREE_FORM)
def test_fewer_processes_than_gpus(kind):
    for processes, expected in ((1, [(SIZE, WARNING)]), (8, []), ("gpu", [])):
        container = running(
            f"torchrun {C10D} --nnodes=2 --nproc_per_node={processes} t.py", resources=gpus(8)
        )
        assert verdicts(kind(container=container)) == expected


def test_the_jobs_of_a_jobset_may_train_together_or_apart():
    for nodes, expected in ((4, []), (2, []), (8, [(SIZE, WARNING)])):
        container = running(f"torchrun {C10D} --nnodes={nodes} t.py")
        assert verdicts(job_set_of(*(member(name, 2, container=container) for name in "ab"))) == expected


def test_a_sweep_of_lone_pods_is_left_alone():
    assert (
        verdicts(kinds.job(4, pod={"subdomain": ""}, container=running("torchrun --standalone t.py"))) == []
    )


@pytest.mark.parametrize(
    ("objects", "is_reported"),
    [
        (kinds.trainjob(container=running("python t.py")), True),
        (kinds.trainjob(1, container=running("python t.py", resources=gpus(8))), True),
        (kinds.trainjob(container=running("python -c 'dist.init_process_group()'")), True),
        (kinds.trainjob(1, container=running("python t.py", resources={"requests": {"cpu": 8}})), False),
        (kinds.trainjob(container=running("python -c 'print(1)'")), False),
        (kinds.trainjob(container=running("python t.py --node-rank=$(PET_NODE_RANK)")), False),
        (kinds.trainjob(container=running("python t.py", env=env(RANK="0"))), False),
        (kinds.trainjob(container=running("bash -c 'read SCRIPT << EOM\nEOM\npython t.py'")), False),
        (kinds.trainjob(container=running("sh -c '. env.sh; python t.py'")), False),
        (kinds.trainjob(container=running("sh -c '. env.sh; python t.py'", resources=gpus(8))), True),
        (kinds.trainjob(policy="jax", container=running("python t.py")), False),
        (kinds.job_set(container=running("python t.py", resources=gpus(8))), False),
        (kinds.pytorch_job(container=running("python t.py", resources=gpus(1))), False),
        (kinds.pytorch_job(container=running("python t.py", resources=gpus(8))), True),
        (kinds.pytorch_job(spec={"nprocPerNode": "4"}, container=running("python t.py")), True),
        (kinds.mpi_job(launcher=running("python t.py")), True),
        (kinds.mpi_job(launcher=running("mpirun -np 1 python t.py")), True),
        (kinds.mpi_job(launcher=running("mpirun -np 2 python t.py")), False),
        ([mpi_runtime(), train_job(numNodes=2, command=["python", "t.py"])], True),
        ([mpi_runtime(), train_job(numNodes=2, command=["mpirun", "python", "t.py"])], False),
    ],
)
def test_one_process_where_the_job_has_many(objects, is_reported):
    assert verdicts(objects) == [(SIZE, WARNING)] * is_reported


def test_a_command_is_reported_where_it_is_written():
    job = train_job(numNodes=2, command=["bash", "-c"], args=["torchrun --standalone t.py"])
    assert paths([runtime(), job]) == paths([job]) == [(SIZE, "spec.trainer.args")]


@pytest.mark.parametrize(
    ("kind", "address", "resolves"),
    [
        (kinds.job_set, "train-node-0-1.train", True),
        (kinds.job_set, "train-node-0-0.train.ml.svc.cluster.local:29500", True),
        (kinds.job_set, "train", True),
        (kinds.job_set, "etcd-0.etcd", True),
        (kinds.job_set, "10.0.0.1", True),
        (kinds.job_set, "$(KUBERNETES_SERVICE_HOST)-node-0-0.other", True),
        (kinds.job_set, "train-node-0-0", False),
        (kinds.job_set, "train-node-0-0.train-node", False),
        (kinds.job_set, "train-node-0.train", False),
        (kinds.job_set, "train-node-0-2.train", False),
        (kinds.job_set, "train-worker-0-0.train", False),
        (kinds.job_set, "old-node-0-0.old", False),
        (kinds.job_set, "train-node-0-0.train.default.svc", False),
        (kinds.trainjob, "train-node-0-0.train", True),
        (kinds.trainjob, "old-node-0-0.old", False),
        (kinds.trainjob, "train-master-0", False),
        (kinds.trainjob, "train-etcd-0.etcd", True),
        (kinds.job, "train-worker-0", False),
        (kinds.job, "train-0.train", True),
        (kinds.job, "train-0.headless", False),
        (kinds.pytorch_job, "train-master-0", True),
        (kinds.pytorch_job, "train-master-0.ml", True),
        (kinds.pytorch_job, "train-worker-0.ml.svc.cluster.local", True),
        (kinds.pytorch_job, "old-master-0", False),
    ],
)
def test_the_rendezvous_address(kind, address, resolves):
    expected = [] if resolves else [("job/unresolved-address", WARNING)]
    as_flag = running(f"torchrun --nnodes=2 --rdzv-backend=c10d --rdzv-endpoint {address} t.py")
    for container in ({"env": env(MASTER_ADDR=address)}, as_flag):
        assert verdicts(kind(metadata={"namespace": "ml"}, container=container)) == expected


@pytest.mark.parametrize(
    ("kind", "address", "service"),
    [(kinds.job, "train-0.train", "train"), (kinds.job_set, "master:29500", "master")],
)
def test_an_address_whose_service_nothing_makes(kind, address, service):
    job = kind(container={"env": env(MASTER_ADDR=address)})
    made = custom("v1", "Service", {"clusterIP": "None"}, {"name": service})
    assert verdicts(job, "--complete") == [("job/unresolved-address", WARNING)]
    assert verdicts(job) == verdicts([made, *job], "--complete") == []


def test_an_address_that_needs_no_service_of_the_users():
    for kind, address in (
        (kinds.job_set, "train"),
        (kinds.job_set, "train-node-0-0.train"),
        (kinds.pytorch_job, "train-master-0"),
        (kinds.job, "localhost"),
        (kinds.job, "etcd.example.com"),
    ):
        assert verdicts(kind(container={"env": env(MASTER_ADDR=address)}), "--complete") == []


def test_an_address_may_be_that_of_another_job_or_a_service():
    user = kinds.job_set(container={"env": env(MASTER_ADDR="lead-node-0-0.lead")})
    assert verdicts([*kinds.job_set(metadata={"name": "lead"}), *user]) == []
    service = custom("v1", "Service", {"ports": [{"port": 1}]}, {"name": "lead-master-0"})
    assert verdicts([service, *kinds.pytorch_job(container={"env": env(MASTER_ADDR="lead-master-0")})]) == []


def test_pods_have_no_names_without_dns_hostnames():
    node = member("node", 2, container={"env": env(MASTER_ADDR="train-node-0-0.train")})
    (message,) = messages(job_set_of(node, network={"enableDNSHostnames": False}))
    assert message.endswith("Set network.enableDNSHostnames to true.")


def test_localhost_is_wrong_only_where_torchrun_needs_other_nodes():
    local = env(MASTER_ADDR="localhost")
    flags = "--nnodes=2 --node_rank=$(JOB_COMPLETION_INDEX) --master_addr=$(MASTER_ADDR)"
    container = running(f"torchrun {flags} t.py", env=local)
    assert verdicts(kinds.job_set(container=container)) == [("job/rendezvous", WARNING)]
    assert verdicts(kinds.job_set(container=running("./run.sh", env=local))) == []


@pytest.mark.parametrize("kind", [each for each in KINDS if each is not kinds.mpi_job])
def test_the_host_network_needs_its_dns_policy(kind):
    container = {"env": env(PET_RDZV_ENDPOINT="etcd:2379")}
    for pod, is_reported in (
        ({"hostNetwork": True}, True),
        ({"dnsPolicy": "Default"}, True),
        ({"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}, False),
    ):
        assert verdicts(kind(container=container, pod=pod)) == [("job/no-cluster-dns", WARNING)] * is_reported


def test_the_host_network_is_fine_for_pods_that_look_nothing_up():
    assert verdicts(kinds.job_set(pod={"hostNetwork": True})) == []
    assert verdicts(kinds.mpi_job(pod={"hostNetwork": True})) == []  # Its operator sets the policy.


@pytest.mark.parametrize(
    ("policy", "completes"),
    [
        (None, False),
        ({"operator": "All", "targetReplicatedJobs": ["node", "launcher"]}, False),
        ({"operator": "Any", "targetReplicatedJobs": ["node"]}, False),
        ({"operator": "All", "targetReplicatedJobs": ["launcher"]}, True),
        ({"operator": "Any"}, True),
    ],
)
def test_an_mpi_job_must_not_wait_for_its_sshd(policy, completes):
    spec, expected = (
        {"successPolicy": policy} if policy else {},
        [("job/never-completes", ERROR)] * (not completes),
    )
    jobs = replicated("launcher"), replicated("node", None, **SSHD)
    assert verdicts([runtime("mpi", *jobs, job_set=spec), train_job(**MPIRUN)]) == expected
    assert (
        verdicts(job_set_of(member("node", container=SSHD), member("launcher", container=MPIRUN), **spec))
        == expected
    )


def test_nodes_that_may_exit():
    likely = [("job/never-completes", WARNING)]
    for node, expected in (({}, likely), (running("./wrap.sh sshd -D"), likely), (running("./serve.sh"), [])):
        assert (
            verdicts([runtime("mpi", replicated("launcher"), replicated("node", None, **node))]) == expected
        )


AFTER = {"dependsOn": [{"name": "first", "status": "Complete"}]}


@pytest.mark.parametrize(
    ("scheduler", "name", "expected"),
    [
        ("volcano", "volcano", ERROR),
        ("volcano", "", None),
        ("coscheduling", "gangs", ERROR),
        ("coscheduling", "", WARNING),
    ],
)
@pytest.mark.parametrize("in_order", [False, True])
def test_a_runtimes_gang_that_waits_on_itself(scheduler, name, expected, in_order):
    pod = {"schedulerName": name} if name else {}
    jobs = replicated("first", None, pod), replicated(pod=pod) | ({} if in_order else AFTER)
    made = runtime(
        "torch", *jobs, job_set={"startupPolicy": {"startupPolicyOrder": "InOrder"}} if in_order else {}
    )
    made["spec"]["podGroupPolicy"] = {scheduler: {}}
    assert verdicts([made, train_job()]) == [("job/gang-deadlock", expected)] * bool(expected)


def test_other_gangs_that_wait_on_themselves():
    named = {"scheduling.k8s.io/group-name": "train"}
    jobs = job_set_of(member("first", annotations=named), member("node", 2, AFTER, annotations=named))
    for least, is_reported in ((3, True), (1, False)):
        group = custom("scheduling.volcano.sh/v1beta1", "PodGroup", {"minMember": least})
        assert verdicts([group, *jobs]) == [("job/gang-deadlock", ERROR)] * is_reported
    gang = {"runPolicy": {"schedulingPolicy": {"minAvailable": 3}}}
    waiting = {**gang, "launcherCreationPolicy": "WaitForWorkersReady"}
    assert verdicts(kinds.mpi_job(spec=gang)) == []
    assert verdicts(kinds.mpi_job(spec=waiting)) == [("job/gang-deadlock", WARNING)]
    assert verdicts(kinds.pytorch_job(spec=gang)) == [("job/gang-deadlock", WARNING)]


@pytest.mark.parametrize(
    ("part", "tag", "given", "expected"),
    [
        ("dataset", "v2.3.0", {"storageUri": "hf://team/corpus/data"}, None),
        ("dataset", "v2.3.0", {"storageUri": "cache://schema/table"}, None),
        ("model", "v2.3.0", {"storageUri": "hf://gpt2"}, None),
        ("dataset", "v2.3.0", {"storageUri": "hf://corpus"}, ERROR),
        ("model", "v2.3.0", {"storageUri": "cache://schema/table"}, ERROR),
        ("model", "v2.3.0", {"storageUri": "gs://models/a"}, ERROR),
        ("model", "latest", {"storageUri": "gs://models/a"}, WARNING),
        ("model", "v2.3.0", {}, ERROR),
        ("model", "v2.3.0", {"secretRef": {"name": "hf"}}, WARNING),
    ],
)
def test_the_stock_initializers_uri(part, tag, given, expected):
    name = f"{part}-initializer"
    first = replicated(name, name, {"volumes": [{"name": "initializer", "emptyDir": {}}]})
    first["template"]["spec"]["template"]["spec"]["containers"][0] = {
        "name": name,
        "image": f"mirror.example.com/kubeflow/trainer/{name}:{tag}",
        "volumeMounts": [{"name": "initializer", "mountPath": "/workspace"}],
    }
    objects = [runtime("torch", first, replicated()), train_job(spec={"initializer": {part: given}})]
    assert verdicts(objects[:1]) == []
    assert verdicts(objects) == [("job/storage-uri", expected)] * bool(expected)
    assert paths(objects) == [("job/storage-uri", f"spec.initializer.{part}.storageUri")] * bool(expected)


GPU_TAINT = {"key": "nvidia.com/gpu", "operator": "Exists"}
SPOT = {"key": "spot", "operator": "Exists"}


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ({"tolerations": [SPOT]}, [("job/dropped-tolerations", WARNING)]),
        ({"tolerations": [SPOT, {**GPU_TAINT, "effect": "NoSchedule"}]}, []),
        ({"tolerations": [{"operator": "Exists"}]}, []),
        ({"nodeSelector": {"pool": "a100"}}, [("job/selector-conflict", WARNING)]),
        ({"nodeSelector": {"pool": "h100", "zone": "a"}}, []),
    ],
)
def test_a_patch_against_the_runtimes_placement(pod, expected):
    placed = replicated(pod={"tolerations": [GPU_TAINT], "nodeSelector": {"pool": "h100"}})
    assert verdicts([runtime("torch", placed), train_job(spec=patch(**pod))]) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_an_affinity_against_the_selector(kind):
    def pod(*operators):
        terms = [
            {"matchExpressions": [{"key": "pool", "operator": x, "values": ["h100"]}]} for x in operators
        ]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        return {"nodeSelector": {"pool": "h100"}, "affinity": {"nodeAffinity": required}}

    assert verdicts(kind(pod=pod("NotIn"))) == [("job/selector-conflict", ERROR)]
    assert verdicts(kind(pod=pod("NotIn", "In"))) == []


@pytest.mark.parametrize("kind", KINDS)
def test_memory_in_the_wrong_unit(kind):
    for resources, expected in (
        ({"limits": {"memory": "512m"}}, ERROR),
        ({"limits": {"ephemeral-storage": 512}}, ERROR),
        ({"requests": {"memory": "512m"}}, WARNING),
        ({"limits": {"memory": "1.1Gi", "cpu": "512m"}}, None),
    ):
        assert verdicts(kind(container={"resources": resources})) == [("job/tiny-memory", expected)] * bool(
            expected
        )
    scratch = {"volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": "500m"}}]}
    for pod in (scratch, {"resources": {"limits": {"memory": "512m"}}}):
        assert verdicts(kind(pod=pod)) == [("job/tiny-memory", ERROR)]


def test_the_remedy_has_the_amount_as_it_was_written():
    job = train_job(resourcesPerNode={"requests": {"memory": "4000m"}})
    for objects in ([runtime(), job], [job]):
        assert [each.rpartition(". ")[2] for each in messages(objects)] == ["Did you mean 4000Mi?"]


@pytest.mark.parametrize("kind", KINDS)
def test_cpus_and_memory_against_the_machine(kind, tmp_path):
    flags = ("--bundle", bundle_with(tmp_path, machine={"gpus": 8, "cpus": 96, "memory": "1Ti"}))
    for resources, expected in (
        (gpus(1, cpu=97), ERROR),
        (gpus(1, memory="2Ti"), ERROR),
        (gpus(1, cpu=96), WARNING),
        (gpus(1, cpu=97) | {"requests": {"cpu": 90}}, WARNING),
        (gpus(1, cpu=90, memory="900Gi"), None),
    ):
        judged = verdicts(kind(container={"resources": resources}), *flags)
        assert judged == [("job/exceeds-machine", expected)] * bool(expected)


def test_a_pod_without_gpus_may_be_meant_for_other_nodes(tmp_path):
    bundle = bundle_with(tmp_path, machine={"gpus": 8, "cpus": 96})
    assert verdicts(kinds.job(container={"resources": {"limits": {"cpu": 128}}}), "--bundle", bundle) == []


FIELD_CASES = {
    "gang-with-depends-on": ("job/gang-deadlock", ERROR),
    "host-network-dns": ("job/no-cluster-dns", WARNING),
    "jobset-master-addr": ("job/unresolved-address", WARNING),
    "mpi-never-completes": ("job/never-completes", ERROR),
    "python-not-torchrun": (SIZE, WARNING),
    "storage-uri-missing": ("job/storage-uri", ERROR),
    "storage-uri-scheme": ("job/storage-uri", ERROR),
}


@pytest.mark.parametrize("name", FIELD_CASES)
def test_a_reported_case_has_just_its_finding(name):
    file = ROOT / "tests" / "cases" / "field" / name / "input.yaml"
    # That case's torchrun is given no address at all, as it doesn't read MASTER_ADDR.
    also = [("job/rendezvous", WARNING)] if name == "jobset-master-addr" else []
    assert found(file, keys=("rule", "severity")) == [*also, FIELD_CASES[name]]
