"""The `admission/` and `job/` rules, beyond the recorded cases and the examples of their pages."""

import copy
import random

import pytest

from support.linting import found, lint_json
from trainer import random_jobs
from trainer.made import SHM, env, gpus, mpi_runtime, patch, replicated, runtime, train_job
from trainer.recorded import NAMES, RENDER
from trainstack.documents import dump_all, read_file

LAUNCH = runtime(
    "torch",
    replicated(command=["bash", "/x/entrypoint.sh"], **SHM),
    labels={"trainstack.io/launcher": "flux"},
)
SCRIPTS = {"volumes": [{"name": "s", "configMap": {"name": "flux-entrypoint"}}]}
NAMESPACED = runtime(kind="TrainingRuntime", namespace="a")
NAMESPACED_REF = {"runtimeRef": {"name": "rt", "kind": "TrainingRuntime"}}
UNCHECKED = runtime(
    "torch", replicated(replicas=2), labels={"trainer.kubeflow.org/webhook-validation": "disabled"}
)


def rules(*objects, flags=(), keys=("rule",)):
    return found("-", "--complete", *flags, stdin=dump_all(objects), keys=keys)


def mpirun(*words):
    return train_job(numNodes=2, command=list(words), env=env(MODEL="large"))


CORRECT = {
    "one process for each GPU": (runtime(), train_job(numNodes=4, resourcesPerNode=gpus(8))),
    "the same, spelt out": (runtime(), train_job(numProcPerNode=8, resourcesPerNode=gpus(8))),
    "CPU processes": (runtime(), train_job(numProcPerNode=3, resourcesPerNode={"requests": {"cpu": 16}})),
    "JAX, whose process has all GPUs": (runtime("jax"), train_job(numNodes=2, resourcesPerNode=gpus(8))),
    "equal amounts, spelt differently": (
        runtime(),
        train_job(resourcesPerNode={**gpus(1), "requests": {"nvidia.com/gpu": "1000m"}}),
    ),
    "a limit from the runtime": (
        runtime("torch", replicated(resources=gpus(2), **SHM)),
        train_job(resourcesPerNode={"requests": {"nvidia.com/gpu": 2}}),
    ),
    "shared memory from a patch": (
        runtime("torch", replicated(resources=gpus(2))),
        train_job(
            spec=patch(containers=[{"name": "node", "volumeMounts": SHM["volumeMounts"]}], **SHM["pod"])
        ),
    ),
    "the host's shared memory": (runtime("torch", replicated(resources=gpus(2), pod={"hostIPC": True})),),
    "the longest name": (runtime(), train_job(name="a" * 48, numNodes=10)),
    "-x": (mpi_runtime(), mpirun("mpirun", "-x", "MODEL", "solver")),
    "-x with a value, in a shell": (
        mpi_runtime(),
        mpirun("sh", "-c", "cd /w && mpirun -x MODEL=$MODEL solver"),
    ),
    "-x with a pattern": (mpi_runtime(), mpirun("mpirun", "-x", "MOD*", "solver")),
    "a list of variables": (
        mpi_runtime(),
        mpirun("mpirun", "--mca", "mca_base_env_list", "A;MODEL", "solver"),
    ),
    "a variable in the command": (mpi_runtime(), mpirun("mpirun", "solver", "$(MODEL)")),
    "a script that may forward it": (mpi_runtime(), mpirun("./run.sh")),
    "flux-launch with args": (LAUNCH, train_job(args=["solver", "a b"])),
    "flux-launch through its entrypoint": (
        LAUNCH,
        train_job(command=["bash", "-x", "/x/entrypoint.sh", "solver"]),
    ),
    "flux-launch with GPUs bound": (
        LAUNCH,
        train_job(numProcPerNode=2, resourcesPerNode=gpus(8), env=env(FLUX_GPU_BINDING="per-task")),
    ),
    "a runtime in the job's namespace": (
        NAMESPACED,
        train_job(spec=NAMESPACED_REF, metadata={"namespace": "a"}),
    ),
}

WRONG = {
    "a name that only ten pods fit": (
        (runtime(), train_job(name="a" * 48, numNodes=11)),
        ("job/name-too-long", "metadata.name", "47 characters"),
    ),
    "a name that neither Flux's volume nor its pods fit": (
        (runtime("flux", replicated()), train_job(name="a" * 60, numNodes=2, command=["solver"])),
        ("job/flux-name-too-long", "metadata.name", "47 characters"),
    ),
    "a name that the launcher doesn't fit": (
        (mpi_runtime(), train_job(name="a" * 45, numNodes=2)),
        ("job/name-too-long", "metadata.name", "44 characters"),
    ),
    "a request that the runtime's limit no longer equals": (
        (
            runtime("torch", replicated(resources=gpus(8), **SHM)),
            train_job(numProcPerNode=4, resourcesPerNode={"requests": {"nvidia.com/gpu": 4}}),
        ),
        ("job/resource-limit", "spec.trainer.resourcesPerNode.requests.nvidia.com/gpu", "a limit of 8"),
    ),
    "EFA without a limit": (
        (runtime(), train_job(resourcesPerNode={"requests": {"vpc.amazonaws.com/efa": 4}})),
        ("job/resource-limit", "spec.trainer.resourcesPerNode.requests.vpc.amazonaws.com/efa", "no limit"),
    ),
    "memory above its limit": (
        (runtime(), train_job(resourcesPerNode={"requests": {"memory": "2Gi"}, "limits": {"memory": "2G"}})),
        ("job/resource-limit", "spec.trainer.resourcesPerNode.requests.memory", "above its limit"),
    ),
    "half a GPU": (
        (runtime(), train_job(resourcesPerNode=gpus("500m"))),
        ("job/resource-limit", "spec.trainer.resourcesPerNode.limits.nvidia.com/gpu", "whole number"),
    ),
    "a mount that a patch adds without its volume": (
        (
            runtime(),
            train_job(
                spec=patch(containers=[{"name": "node", "volumeMounts": [{"name": "d", "mountPath": "/d"}]}])
            ),
        ),
        ("job/invalid-volume", "containers[0].volumeMounts", "'d'"),
    ),
    "a dependency on a later job": (
        (
            runtime(
                "torch",
                replicated("a", None) | {"dependsOn": [{"name": "node", "status": "Ready"}]},
                replicated(),
            ),
        ),
        ("job/invalid-jobset", "replicatedJobs[0].dependsOn[0].name", "not an earlier job"),
    ),
    "a command on a runtime that mounts the Flux scripts": (
        (
            runtime("torch", replicated(command=["/etc/flux-config/entrypoint.sh"], pod=SCRIPTS)),
            train_job(command=["x"]),
        ),
        ("job/flux-launch-command", "spec.trainer.command", "args"),
    ),
    "a view image under flux-launch": (
        (LAUNCH, train_job(env=env(FLUX_VIEW_IMAGE="view:2"))),
        ("job/ineffective-setting", "spec.trainer.env[0]", "viewImage"),
    ),
    "a rank under flux-launch": (
        (LAUNCH, train_job(env=env(SEED="1", RANK="0"))),
        ("job/ineffective-setting", "spec.trainer.env[1]", "RANK has no effect"),
    ),
    "a hostfile that no ConfigMap holds": (
        (mpi_runtime(), train_job(numNodes=2**31 - 1)),
        ("job/not-renderable", "spec.trainer.numNodes", "ConfigMap"),
    ),
    "a runtime of the other kind": (
        (NAMESPACED, train_job(metadata={"namespace": "a"})),
        ("admission/missing-runtime", "spec.runtimeRef", "set runtimeRef.kind"),
    ),
    "a runtime in another namespace": (
        (NAMESPACED, train_job(spec=NAMESPACED_REF)),
        ("admission/missing-runtime", "spec.runtimeRef", "one in 'a'"),
    ),
}

# Objects, and their findings under Trainer 2.2, 2.3 and 2.4.
BY_VERSION = {
    "an MPI variable": (
        (mpi_runtime(), train_job(numNodes=2, env=env(OMPI_MCA_plm_rsh_args="-p 22"))),
        ([], ["admission/reserved-env"], ["admission/reserved-env"]),
    ),
    "a patch for an unknown job": (
        (runtime(), train_job(spec=patch("worker", nodeSelector={"a": "b"}))),
        (["admission/patch"], ["job/patch-target"], ["job/patch-target"]),
    ),
    "a long name": (
        (runtime(), train_job(name="a" * 49)),
        (["job/name-too-long"], ["job/name-too-long"], ["admission/name-too-long"]),
    ),
    "Flux without numNodes": (
        (runtime("flux", replicated()), train_job(command=["solver"])),
        (["job/flux-num-nodes"], ["job/flux-num-nodes"], []),
    ),
    "an image under MPI": (
        (mpi_runtime(), train_job(numNodes=2, image="mine:1")),
        (["job/mpi-node-image"], ["job/mpi-node-image"], []),
    ),
    "resources beside a separate launcher": (
        (mpi_runtime(as_node=False), train_job(numNodes=2, resourcesPerNode=gpus(8))),
        (["job/mpi-node-resources"], ["job/mpi-node-resources"], []),
    ),
    "CPUs alone, over the runtime's memory": (
        (
            runtime("torch", replicated(resources={"limits": {"memory": "1Gi"}})),
            train_job(resourcesPerNode={"limits": {"cpu": 1}}),
        ),
        (["job/dropped-resources"], [], []),
    ),
    "the label that skips the webhook": ((UNCHECKED,), (["admission/replicas"], [], [])),
}


@pytest.mark.parametrize("case", CORRECT)
def test_a_correct_job_has_no_finding(case):
    assert rules(*CORRECT[case]) == []


@pytest.mark.parametrize("case", WRONG)
def test_a_fault_gives_one_finding_with_its_field_and_remedy(case):
    objects, (rule, path, words) = WRONG[case]
    [(found_rule, found_path, message)] = rules(*objects, keys=("rule", "path", "message"))
    assert found_rule == rule
    assert found_path.endswith(path)
    assert words in message


@pytest.mark.parametrize("case", BY_VERSION)
def test_rules_follow_the_trainer_version(case):
    objects, expected = BY_VERSION[case]
    assert (
        tuple(rules(*objects, flags=("--trainer-version", each)) for each in ("2.2", "2.3", "2.4"))
        == expected
    )


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (train_job(numProcPerNode="gpu", resourcesPerNode=gpus(2)), []),
        (train_job(numProcPerNode="many"), ["admission/process-count"]),
        (train_job(env=env(PET_NNODES="2")), []),
        (train_job(numProcPerNode=1, env=env(PET_NNODES="2")), ["admission/reserved-env"]),
        (
            train_job(spec={"podTemplateOverrides": [{"targetJobs": [{"name": "worker"}]}]}),
            ["admission/patch"],
        ),
    ],
)
def test_the_webhook_of_trainer_2_1(job, expected):
    assert rules(runtime(), job, flags=("--trainer-version", "2.1")) == expected


def test_a_runtimes_fault_is_reported_once_and_in_the_runtime():
    jobs = [train_job(name=f"job-{index}", resourcesPerNode=gpus(1)) for index in range(3)]
    findings = rules(runtime("torch", replicated()), *jobs, keys=("rule", "object"))
    assert findings == [("job/no-shared-memory", "ClusterTrainingRuntime/rt")]


def test_a_job_without_its_runtime_is_unchecked_but_shows_what_it_can():
    job = train_job(name="a" * 60, numNodes=0, resourcesPerNode={"requests": {"nvidia.com/gpu": 1}})
    report = lint_json("-", stdin=dump_all([job]))
    assert [(each["rule"], each["severity"]) for each in report["findings"]] == [
        ("job/name-too-long", "warning"),
        ("job/invalid-count", "error"),
        ("job/resource-limit", "warning"),
    ]
    assert ["no ClusterTrainingRuntime 'rt'" in each["reason"] for each in report["unchecked"]] == [True]


def test_a_job_takes_the_runtime_of_its_own_file(tmp_path):
    (tmp_path / "a.yaml").write_text(dump_all([runtime("jax"), train_job(env=env(PET_NNODES="2"))]))
    (tmp_path / "b.yaml").write_text(dump_all([runtime("torch")]))
    assert found(tmp_path) == []


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (train_job("torch-distributed", resourcesPerNode=gpus(8)), []),
        (train_job("torch-distributed", numNodes=4), []),
        (
            train_job(
                "torch-distributed", numNodes=2, resourcesPerNode=gpus(8, **{"vpc.amazonaws.com/efa": 32})
            ),
            [],
        ),
        (train_job("mpi-distributed", numNodes=2, resourcesPerNode=gpus(8)), ["job/no-fabric"]),
        (train_job("torch-distributed", resourcesPerNode=gpus(9)), ["job/exceeds-machine"]),
        (
            train_job("torch-distributed", resourcesPerNode=gpus(8, **{"vpc.amazonaws.com/efa": 33})),
            ["job/exceeds-machine"],
        ),
    ],
)
def test_a_bundle_brings_its_machine(default_bundle, job, expected):
    assert rules(job, flags=("--bundle", default_bundle)) == expected


def places(value):
    """Every (container, key) in a document."""
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("seed", range(300))
def test_no_mutated_input_gives_a_traceback(cli, seed):
    chance = random.Random(seed)
    recorded = [document.data for document in read_file(RENDER / chance.choice(NAMES) / "input.yaml")]
    objects = copy.deepcopy(list(random_jobs.make(seed)) if seed % 2 else recorded)
    for _ in range(chance.randint(1, 3)):
        owner, key = chance.choice([place for each in objects for place in places(each)])
        value = chance.choice(
            [None, None, {}, {}, [], "", "node", 0, -1, 2**31 - 1, True, [{}], "gone", "gone"]
        )
        if value == "gone":
            del owner[key]
        else:
            owner[key] = value
    flags = ("-", "--trainer-version", chance.choice(["2.1", "2.2", "2.3", "2.3", "2.4"]))
    if seed % 3 == 0:  # Then the job/ rules and the policies see what the webhooks refuse.
        for each in objects:
            if isinstance(each.get("metadata"), dict):
                each["metadata"]["annotations"] = {"trainstack/ignore": "admission/*"}
    assert cli("lint", *flags, stdin=dump_all(objects)).code in (0, 1)
    for result in (cli("render", *flags, *more, stdin=dump_all(objects)) for more in ((), ("--summary",))):
        assert result.code == 0 or (result.out == "" and "error: " in result.err)


FROM_POD = {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
REFUSED_PODS = {
    "limits.gpu": (runtime(), train_job(resourcesPerNode={"limits": {"gpu": 1}})),
    "requests.cpu": (runtime(), train_job(resourcesPerNode={"requests": {"cpu": -1}})),
    "env[0].name": (runtime(), train_job(env=[{"name": "A=B"}])),
    "nodeSelector.pool": (runtime(), train_job(spec=patch(nodeSelector={"pool": "a b"}))),
    "tolerations[0].value": (
        runtime("torch", replicated(pod={"tolerations": [{"key": "a", "operator": "Exists", "value": "b"}]})),
    ),
    "imagePullPolicy": (runtime("torch", replicated(imagePullPolicy="always")), train_job()),
}


@pytest.mark.parametrize("field", REFUSED_PODS)
def test_a_pod_that_the_api_server_refuses(field):
    ((rule, path),) = rules(*REFUSED_PODS[field], keys=("rule", "path"))
    assert (rule, path.endswith(field)) == ("job/invalid-jobset", True)


def test_a_value_beside_a_source_is_dropped_and_not_refused():
    job = train_job(env=[{"name": "A", "value": "b", **FROM_POD}])
    assert rules(runtime(), job, keys=("rule", "severity", "path")) == [
        ("job/ineffective-setting", "warning", "spec.trainer.env[0].value")
    ]


def test_a_flux_setting_from_the_runtimes_value_from():
    flux = runtime("flux", replicated(command=["a"], env=[{"name": "FLUX_NETWORK_DEVICE", **FROM_POD}]))
    assert rules(flux, train_job(numNodes=2), keys=("rule", "object")) == [
        ("job/flux-value-from", "ClusterTrainingRuntime/rt")
    ]
    assert rules(flux, train_job(numNodes=2, env=env(FLUX_NETWORK_DEVICE="ib0"))) == []
