"""`trainstack render` for `mlPolicy.flux`."""

import copy
import json

import pytest

from support import CASES, ROOT
from trainstack.documents import dump_all, read_file

VIEWS = "ghcr.io/converged-computing/flux-view-ubuntu"
SOLVER = ["solver", "-in", "case.dat"]
EXPECTED = {
    # nodes, processes, GPUs, command
    "flux-args-with-spaces": (2, 1, 0, ["python3", "-c", 'print("hello world")', "two words"]),
    "flux-cpu": (4, 1, 0, SOLVER),
    "flux-cpu-8-procs": (2, 8, 0, SOLVER),
    "flux-env-settings": (2, 1, 0, SOLVER),
    "flux-env-value-from": (2, 1, 0, SOLVER),
    "flux-gpu-1-proc": (2, 8, 8, SOLVER),
    "flux-gpu-8-procs": (2, 8, 8, SOLVER),
    "flux-interactive": (3, 1, 0, None),
    "flux-long-name": (2, 1, 0, SOLVER),
    "flux-no-num-nodes": (2, 1, 0, SOLVER),
    "flux-no-trainer": (2, 1, 0, SOLVER),
    "flux-one-node": (1, 1, 1, SOLVER),
    "flux-own-shm": (2, 1, 0, SOLVER),
    "flux-runtime-cmd-job-args": (2, 1, 0, ["solver", "-in", "mine.dat"]),
    "flux-runtime-command": (2, 1, 0, ["solver", "-in", "default.dat"]),
    "flux-runtime-gpu": (2, 4, 4, SOLVER),
    "flux-runtime-gpu-job-memory": (2, 4, 4, SOLVER),
}
NAMES = sorted(path.name for path in (CASES / "render").glob("flux-*"))


def job_spec(jobset_spec):
    return jobset_spec["replicatedJobs"][0]["template"]["spec"]


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


class Rendered:
    def __init__(self, result):
        self.err = result.ok().err
        self.objects = {each["kind"]: each for each in result.objects}
        self.job = job_spec(self.objects["JobSet"]["spec"])
        self.pod = self.job["template"]["spec"]
        self.node, self.installer = self.pod["containers"][0], self.pod["initContainers"][-1]
        self.env = {each["name"]: each.get("value") for each in self.node["env"]}


@pytest.fixture
def case(cli):
    return lambda name, *flags: Rendered(cli("render", CASES / "render" / name / "input.yaml", *flags))


@pytest.fixture
def variant(cli):
    """Renders flux-cpu with more fields in the parts that the arguments name."""

    def render(name="sim", **changes):
        runtime, job = (copy.deepcopy(each.data) for each in read_file(CASES / "render/flux-cpu/input.yaml"))
        jobset = runtime["spec"]["template"]["spec"]
        pod = job_spec(jobset)["template"]["spec"]
        parts = {"policy": runtime["spec"]["mlPolicy"]["flux"], "jobset": jobset, "job": job_spec(jobset)}
        parts |= {"pod": pod, "container": pod["containers"][0], "trainer": job["spec"]["trainer"]}
        job["metadata"]["name"] = name
        for part, fields in changes.items():
            parts[part].update(fields)
        return cli("render", "-", stdin=dump_all([runtime, job]))

    return render


@pytest.mark.parametrize("name", NAMES)
def test_every_recorded_case_renders(case, name):
    nodes, processes, gpus, command = EXPECTED[name]
    rendered = case(name)
    counts = [int(rendered.env[f"FLUX_{what}"]) for what in ("NUM_NODES", "PROCS_PER_NODE", "GPUS_PER_NODE")]
    assert (counts, rendered.node.get("args")) == ([nodes, processes, gpus], command)
    assert (rendered.job["completions"], rendered.job["parallelism"]) == (nodes, nodes)
    assert "has no effect" not in rendered.err


def test_the_whole_job(case):
    rendered = case("flux-cpu-8-procs")
    scripts = {"name": "flux-entrypoint", "mountPath": "/etc/flux-config", "readOnly": True}
    install = {"name": "flux-install", "mountPath": "/mnt/flux"}
    assert rendered.job["backoffLimit"] == 0
    assert rendered.pod == {
        "restartPolicy": "Never",
        "initContainers": [
            {
                "name": "flux-installer",
                "image": f"{VIEWS}:tag-jammy",
                "command": ["/bin/bash", "/etc/flux-config/init.sh"],
                "volumeMounts": [
                    scripts,
                    install,
                    {"name": "spack-install", "mountPath": "/mnt/flux-software"},
                ],
            }
        ],
        "containers": [
            {
                "name": "node",
                "image": "registry.example.com/hpc/solver:22.04",
                "command": ["/bin/bash", "/etc/flux-config/entrypoint.sh"],
                "args": SOLVER,
                "resources": {"requests": {"cpu": "64"}},
                "env": variables(
                    FLUX_NUM_NODES="2",
                    FLUX_PROCS_PER_NODE="8",
                    FLUX_GPUS_PER_NODE="0",
                    FLUX_CPUS_PER_NODE="64",
                    FLUX_LEAD_ADDRESS="flux-cpu-8-procs-node-0-0.flux-cpu-8-procs",
                    FLUX_INSTALLED_VIEW=f"{VIEWS}:tag-jammy",
                ),
                "volumeMounts": [
                    scripts,
                    install,
                    {"name": "spack-install", "mountPath": "/opt/software"},
                    {"name": "flux-curve", "mountPath": "/curve", "readOnly": True},
                    {"name": "flux-shm", "mountPath": "/dev/shm"},
                ],
            }
        ],
        "volumes": [
            {"name": "flux-entrypoint", "configMap": {"name": "flux-cpu-8-procs-flux-entrypoint"}},
            {"name": "flux-install", "emptyDir": {}},
            {"name": "spack-install", "emptyDir": {}},
            {
                "name": "flux-curve",
                "secret": {"secretName": "flux-cpu-8-procs-flux-curve", "defaultMode": 0o444},
            },
            {"name": "flux-shm", "emptyDir": {"medium": "Memory"}},
        ],
    }


def test_only_the_key_differs_between_runs(case):
    first, second = case("flux-cpu").objects, case("flux-cpu").objects
    assert first.pop("Secret")["data"]["curve.cert"] != second.pop("Secret")["data"]["curve.cert"]
    assert first == second == case("flux-cpu", "--no-secrets").objects


def test_the_scripts_are_the_bundles(case, bundle):
    (file,) = bundle.glob("*flux-entrypoint*/templates/configmap*")
    scripts = case("flux-cpu").objects["ConfigMap"]["data"]
    assert scripts == read_file(file)[0].data["data"]
    source = (ROOT / "manifests/flux/entrypoint.sh").read_text().splitlines()
    code = [source[0], *("" if each.lstrip().startswith("#") else each for each in source[1:])]
    assert scripts["entrypoint.sh"].splitlines() == code


def test_the_job_overrides_the_runtimes_settings(case):
    rendered = case("flux-env-settings")
    assert (rendered.env["FLUX_NETWORK_DEVICE"], rendered.env["FLUX_QUEUE_POLICY"]) == ("ib0", "easy")
    assert rendered.installer["image"] == "registry.example.com/hpc/flux-view:rocky9"


def test_the_runtimes_shared_memory_and_init_container_stay(case):
    rendered = case("flux-own-shm")
    shared = [mount for mount in rendered.node["volumeMounts"] if mount["mountPath"] == "/dev/shm"]
    assert shared == [{"name": "dshm", "mountPath": "/dev/shm"}]
    assert [each["name"] for each in rendered.pod["initContainers"]] == ["stage", "flux-installer"]


def affinity(*architectures):
    rule = {"key": "kubernetes.io/arch", "operator": "In", "values": list(architectures)}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


@pytest.mark.parametrize(
    ("pod", "tag"),
    [
        ({"nodeSelector": {"kubernetes.io/arch": "arm64"}}, "arm-jammy"),
        (affinity("arm64"), "arm-jammy"),
        (affinity("arm64", "amd64"), "tag-jammy"),
    ],
)
def test_the_default_view_follows_the_architecture(variant, pod, tag):
    assert Rendered(variant(pod=pod)).installer["image"] == f"{VIEWS}:{tag}"


def test_a_runtime_that_asks_for_one_process_gets_one(variant):
    gpus = {"resourcesPerNode": {"limits": {"nvidia.com/gpu": 8}}}
    assert Rendered(variant(policy={"numProcPerNode": 1}, trainer=gpus)).env["FLUX_PROCS_PER_NODE"] == "1"


def test_the_pod_counts_gpus_that_come_from_a_claim(variant):
    pod = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "gpus"}]}
    env = Rendered(variant(pod=pod, container={"resources": {"claims": [{"name": "gpus"}]}})).env
    assert {"FLUX_GPUS_PER_NODE", "FLUX_PROCS_PER_NODE"}.isdisjoint(env)


def test_the_lead_is_in_the_jobsets_subdomain(variant):
    rendered = Rendered(variant(jobset={"network": {"subdomain": "hpc"}}))
    assert rendered.env["FLUX_LEAD_ADDRESS"] == "sim-node-0-0.hpc"


def test_the_installer_shares_restrictions_but_not_privileges(variant):
    context = {"runAsUser": 7, "capabilities": {"drop": ["ALL"], "add": ["IPC_LOCK"]}}
    installer = Rendered(variant(container={"securityContext": context})).installer
    assert installer["securityContext"] == {"runAsUser": 7, "capabilities": {"drop": ["ALL"]}}


FROM_CONFIG_MAP = {"valueFrom": {"configMapKeyRef": {"name": "site", "key": "view"}}}
DATA = {"volumes": [{"name": "data", "emptyDir": {}}]}


@pytest.mark.parametrize(
    ("changes", "report"),
    [
        (
            {"trainer": {"env": [{"name": "FLUX_VIEW_IMAGE", **FROM_CONFIG_MAP}]}},
            "FLUX_VIEW_IMAGE has no effect",
        ),
        ({"trainer": {"env": variables(FLUX_NUM_NODES="9")}}, "FLUX_NUM_NODES has no effect"),
        ({"container": {"env": variables(WORLD_SIZE="9")}}, "WORLD_SIZE has no effect"),
        ({"job": {"backoffLimit": 3}}, "backoffLimit has no effect"),
        ({"pod": {"restartPolicy": "OnFailure"}}, "restartPolicy has no effect"),
        ({"pod": {"volumes": [{"name": "flux-install", "emptyDir": {}}]}}, '"flux-install" has no effect'),
        (
            {"pod": DATA, "container": {"volumeMounts": [{"name": "data", "mountPath": "/opt/software"}]}},
            "/opt/software has no effect",
        ),
    ],
)
def test_a_setting_without_effect_is_reported(variant, changes, report):
    assert report in variant(**changes).ok().err


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "x" * 49}, "at most 48"),
        ({"trainer": {"numNodes": 0}}, "numNodes"),
        ({"pod": {"hostNetwork": True}}, "Remove `hostNetwork`"),
        ({"jobset": {"network": {"enableDNSHostnames": False}}}, "enableDNSHostnames"),
        ({"trainer": {"env": variables(FLUX_QUEUE_POLICY="easey")}}, "Did you mean 'easy'?"),
        ({"trainer": {"env": variables(FLUX_START_TIMEOUT="10m")}}, "whole number of seconds"),
        ({"trainer": {"env": variables(FLUX_RUN_OPTIONS="pmix")}}, "options of `flux run`"),
        (
            {
                "container": {"resources": {"limits": {"nvidia.com/gpu": 8}}},
                "trainer": {"numProcPerNode": 3, "env": variables(FLUX_GPU_BINDING="per-task")},
            },
            "8 GPUs don't divide among 3 processes",
        ),
    ],
)
def test_a_job_that_could_not_run_is_refused(variant, changes, cause):
    result = variant(**changes)
    assert (result.code, result.out) == (1, "")
    assert cause in result.err


def job_inside(jobset):
    """The Job that JobSet's controller would create, and its last pod."""
    (replicated,) = jobset["spec"]["replicatedJobs"]
    name, spec = f"{jobset['metadata']['name']}-{replicated['name']}-0", replicated["template"]["spec"]
    host = f"{name}-{spec['completions'] - 1}"
    pod = {**spec["template"]["spec"], "hostname": host, "subdomain": jobset["metadata"]["name"]}
    return [
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name},
            "spec": {**spec, "completionMode": "Indexed"},
        },
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"{host}-xxxxx"}, "spec": pod},
    ]


@pytest.fixture(scope="module")
def every_object(cli, bundle):
    """What the recorded cases and our examples render to."""
    examples = [*ROOT.glob("examples/flux-*.yaml"), *bundle.glob("examples/flux-*.yaml")]
    commands = [[CASES / "render" / name / "input.yaml"] for name in NAMES] + [
        [*examples, "--bundle", bundle]
    ]
    objects = [each for arguments in commands for each in cli("render", *arguments).ok().objects]
    for each in objects:
        each["metadata"].pop("namespace", None)
    assert sum(each["kind"] == "JobSet" for each in objects) == len(NAMES) + 6
    return objects


def dry_run(cluster, objects):
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    out = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=items).ok().out
    assert out.count("created") == len(objects)


def test_the_api_server_accepts_the_jobs_and_their_pods(cluster, every_object):
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    dry_run(
        cluster,
        [
            part
            for each in every_object
            for part in (job_inside(each) if each["kind"] == "JobSet" else [each])
        ],
    )


def test_the_api_server_accepts_the_jobsets(cluster, upstream_crds, every_object):
    cluster.install_crds(upstream_crds / "jobset-v0.12.0")
    dry_run(cluster, [each for each in every_object if each["kind"] == "JobSet"])
