"""The agent in a bundle's runtimes, and what other commands make of its containers."""

import base64
import bz2
import json
import re

import pytest

from catalog.made import GPU, make
from catalog.offer import TRAINERS
from support import ROOT
from support.commands import write_files
from support.sources import code_of
from support.teams import teams_recipe
from trainstack.bundle.runtimes import agent
from trainstack.documents import dig, dump
from trainstack.helm.constants import NEARLY_FULL, SECRET_BYTES
from trainstack.helm.loading import load_chart
from trainstack.helm.size import stored_bytes
from trainstack.kube.pod_security import needs_of
from trainstack.trainer.constants import AGENT, AGENT_CONTAINERS, GATE, TRAINER_API, VERDICT
from trainstack.trainer.model import pod_specs

KIND, H100 = "kind-training", "h100-eks-training"
IMAGE = "python:3.13.7-slim-trixie"
CODE = "agent.trainstack.io/code.bz2.base64"
SOURCES = ROOT / "manifests/agent"
WATCHED = [AGENT, GATE, "node", VERDICT]
CONFINED = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True}
NO_CAPABILITY = {"capabilities": {"drop": ["ALL"]}}
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
    **NO_CAPABILITY,
}
OWN_TEMPLATE = """
{% import "manifests/runtimes/_pod.j2" as pod with context %}
{% call(name, fullnode) pod.variants("mine") %}
{{ pod.runtime(name, fullnode, "torch", {"torch": {}}) }}
{% endcall %}
"""


def settings(folder, given):
    return ["--values", f"runtimes:{write_files(folder, {'values.yaml': dump(given)}) / 'values.yaml'}"]


def containers(spec):
    return [*spec.get("initContainers", ()), *spec["containers"]]


def ours(specs):
    return [each for spec in specs for each in containers(spec) if each["name"] in AGENT_CONTAINERS]


def test_which_pods_have_it(tmp_path):
    runtimes = {"mine": {"enabled": True, "image": "mine:1"}, "long": {"from": "torch-distributed"}}
    ref = {"name": "training-runtimes", "manifestFiles": ["mine.j2"], "overrides": {"runtimes": runtimes}}
    recipe = {"kind": "Recipe", "spec": {"criteria": {"service": "kind"}, "componentRefs": [ref]}}
    write_files(tmp_path, {"mine.j2": OWN_TEMPLATE, "recipe.yaml": dump(recipe)})
    bundle = make(tmp_path, tmp_path / "recipe.yaml", "--with", "torchtune")
    found = {
        name: [[each["name"] for each in containers(spec)] for spec in pod_specs(runtime)]
        for name, runtime in bundle.runtimes.items()
    }
    tuners = [name for name in found if name.startswith("torchtune-")]
    assert tuners and found == {
        **{name: [WATCHED] for name in ("torch-distributed", "jax-distributed", "long", "mine")},
        **{f"{name}-distributed": [[AGENT, "node", VERDICT], WATCHED] for name in ("mpi", "deepspeed")},
        **{name: [["dataset-initializer"], ["model-initializer"], WATCHED] for name in tuners},
        "flux-launch": [[AGENT, "flux-installer", GATE, "node", VERDICT]],
        "flux-distributed": [["node"]],
    }
    bundle.assert_clean()


@pytest.mark.parametrize("version", TRAINERS)
def test_how_it_learns_the_size_of_a_job(tmp_path, version):
    def way(name):
        (pod,), (node,) = bundle.pods(name), bundle.containers(name)
        told = json.loads(pod["metadata"]["annotations"]["agent.trainstack.io/settings.json"])
        paths = [each["subPathExpr"] for each in node["volumeMounts"] if "subPathExpr" in each]
        injected = dig(bundle.runtimes[name], "spec", "mlPolicy", "torch", "envInjection", "targets")
        return injected, paths, told["size_from_mount"]

    bundle = make(tmp_path, KIND, "--trainer-version", version)
    torch = ([{"jobName": "node", "containerNames": [AGENT]}], [], False)
    if version == "2.2":
        torch = (None, ["size/$(PET_NNODES)"], True)
    assert [way(name) for name in ("torch-distributed", "flux-launch", "jax-distributed")] == [
        torch,
        torch,
        (None, ["size/$(JAX_NUM_PROCESSES)"], True),
    ]
    bundle.assert_clean()


@pytest.mark.parametrize(
    ("given", "context", "guessed"),
    [
        ({}, {"runAsNonRoot": False, "capabilities": {"drop": ["ALL"], "add": ["KILL"]}}, None),
        ({"runAsUser": 7}, {"runAsUser": 7, **NO_CAPABILITY}, None),
        (
            {"runAsNonRoot": True, "runAsUser": 65532},
            {"runAsNonRoot": True, "runAsUser": 65532, **NO_CAPABILITY},
            None,
        ),
        (
            {"runAsNonRoot": True},
            {"runAsNonRoot": True, "runAsUser": 65532, **NO_CAPABILITY},
            "flux-launch, jax-distributed, torch-distributed",
        ),
    ],
)
def test_it_may_signal_the_program_or_the_bundle_says_so(tmp_path, given, context, guessed):
    bundle = make(tmp_path, KIND, *settings(tmp_path, {"pod": {"securityContext": given}}))
    own = ours(pod_specs(bundle.runtimes["torch-distributed"]))
    looking = context if "runAsUser" in context else {"runAsNonRoot": False}
    assert [each["securityContext"] for each in own] == [
        {**x, **CONFINED} for x in (context, context, looking)
    ]
    notice = (
        "These runtimes have runAsNonRoot and no runAsUser, so their agent can't signal the program, which "
        f"may get no time to save: {guessed}. "
        "Set training-runtimes:pod.securityContext.runAsUser to the image's user."
    )
    assert list(bundle.index.notices) == ([notice] if guessed else [])


def test_it_leaves_each_runtime_its_level_of_pod_security(tmp_path):
    for given, level in (({}, "baseline"), (RESTRICTED, "restricted")):
        bundle = make(tmp_path, KIND, *settings(tmp_path, {"pod": {"securityContext": given}}))
        levels = {name: needs_of(pod_specs(each)).level for name, each in bundle.runtimes.items()}
        assert levels == dict.fromkeys(bundle.runtimes, level)


def test_each_pod_carries_its_files(tmp_path):
    bundle = make(tmp_path, KIND)
    files = {file.stem: code_of(file.read_text()) for file in SOURCES.glob("*.py") if file.stem != "__init__"}
    for pod in (pod for name in bundle.runtimes.keys() - {"flux-distributed"} for pod in bundle.pods(name)):
        annotations = pod["metadata"]["annotations"]
        parts = bz2.decompress(base64.b64decode(annotations[CODE])).decode().split("\0")
        start = annotations["agent.trainstack.io/start.py"]
        carried = dict(zip(parts[::2], parts[1::2], strict=True), start=start)
        assert {name: code_of(text) for name, text in carried.items()} == files


@pytest.mark.parametrize(
    ("given", "verdicts"),
    [
        ({"add": ["IPC_LOCK"]}, {"add": ["IPC_LOCK"]}),
        ({"drop": ["ALL"]}, {"drop": ["ALL"], "add": ["SETGID", "SETUID"]}),
    ],
)
def test_the_verdict_has_the_programs_capabilities_and_may_become_its_user(tmp_path, given, verdicts):
    bundle = make(tmp_path, KIND, *settings(tmp_path, {"pod": {"securityContext": {"capabilities": given}}}))
    assert (
        ours(pod_specs(bundle.runtimes["torch-distributed"]))[-1]["securityContext"]["capabilities"]
        == verdicts
    )


def test_its_containers_take_limits(tmp_path):
    amounts = {"cpu": "500m", "memory": "64Mi"}
    resources = {"requests": amounts, "limits": amounts}
    bundle = make(tmp_path, KIND, *settings(tmp_path, {"agent": {"resources": resources}}))
    assert [each["resources"] for each in ours(pod_specs(bundle.runtimes["jax-distributed"]))] == [
        resources
    ] * 3


def test_the_builder_knows_its_port_and_its_exit_code():
    def constant(module, name):
        return int(re.search(rf"(?m)^{name} = (\d+)$", (SOURCES / f"{module}.py").read_text())[1])

    def is_free(code):
        message = f"Container {VERDICT} for pod a/b failed with exit code {code} matching FailJob rule"
        return bool(re.search(agent.LOST_PATTERN, message))

    assert constant("settings", "PORT") == agent.PORT
    assert list(filter(is_free, range(256))) == [constant("ask", "LOST"), 255]


def test_120_more_runtimes_fit_helms_secret(tmp_path):
    runtimes = {f"torch-{at}": {"from": "torch-distributed-fullnode", "restarts": at} for at in range(100)}
    runtimes |= {f"mpi-{at}": {"from": "mpi-distributed-fullnode", "restarts": at} for at in range(20)}
    bundle = make(tmp_path, H100, *settings(tmp_path, {"runtimes": runtimes}))
    chart = load_chart(bundle.folder / bundle.releases["training-runtimes"].path)
    outputs = [chart.text(name) for name in chart.names("templates")]
    assert stored_bytes(chart, {}, outputs) < NEARLY_FULL * SECRET_BYTES


@pytest.mark.parametrize(
    ("field", "item", "key"),
    [
        ("volumeMounts", {"mountPath": "/run/trainstack", "name": "shm"}, "mountPath"),
        ("volumeMounts", {"mountPath": "/etc/trainstack", "name": "shm"}, "mountPath"),
        ("volumeMounts", {"mountPath": "/run/trainstack-size/", "name": "shm"}, "mountPath"),
        *(
            ("volumes", {"name": f"trainstack-{name}", "emptyDir": {}}, "name")
            for name in ("agent", "scripts")
        ),
        *(("initContainers", {"name": name, "image": "a:1"}, "name") for name in AGENT_CONTAINERS),
    ],
)
@pytest.mark.parametrize("owner", ["pod", "runtimes.jax-distributed.pod", "fullnode.fabricPod"])
def test_no_setting_takes_its_place(cli, tmp_path, owner, field, item, key):
    result = cli("bundle", KIND, f"--set-json=runtimes:{owner}.{field}={json.dumps([item])}", "-o", tmp_path)
    assert (result.code, result.err) == (
        2,
        f"error: --set-json: training-runtimes:{owner}.{field}[0].{key}: "
        f"the agent needs '{item[key]}'. Choose another.\n",
    )


@pytest.mark.parametrize("name", ["teams.yaml", "resolved-teams.yaml"])
def test_its_image_is_listed_and_moved_in_every_copy(cli, tmp_path, name):
    flags = ["--registry", "mirror.test/all", "--pull-secret", "mirror"]
    bundle = make(tmp_path, ROOT / "tests/project/stored" / name, *flags)
    releases = (each.name for each in bundle.index.releases if each.path and "runtimes" in each.name)
    runtimes = [each for name in releases for each in bundle.objects(name) if "Runtime" in each["kind"]]
    specs = [spec for each in runtimes for spec in pod_specs(each)]
    moved = f"mirror.test/all/library/{IMAGE}"
    assert {each["kind"] for each in runtimes} == {"ClusterTrainingRuntime", "TrainingRuntime"}
    assert {(each["name"], each["image"]) for each in ours(specs)} == {(x, moved) for x in AGENT_CONTAINERS}
    assert {each["imagePullSecrets"][-1]["name"] for each in specs} == {"mirror"}
    assert [each for each in cli("images", bundle.folder).ok().out.split() if IMAGE in each] == [moved]


def test_a_teams_volume_goes_to_the_users_containers_alone(tmp_path):
    teams = {"llm": {"gpus": 0, "volumes": {"data": {"claim": "data", "mountPath": "/etc/agent"}}}}
    bundle = make(tmp_path, teams_recipe(tmp_path, teams, "kind"), "--with", "torchtune")
    releases = (each.name for each in bundle.index.releases if each.path and "runtimes" in each.name)
    copies = [each for name in releases for each in bundle.objects(name) if each["kind"] == "TrainingRuntime"]
    found = [each for copy in copies for spec in pod_specs(copy) for each in containers(spec)]
    assert {(x["name"], "data" in [each["name"] for each in x["volumeMounts"]]) for x in found} == {
        *((name, True) for name in ("node", "dataset-initializer", "model-initializer")),
        *((name, False) for name in (*AGENT_CONTAINERS, "flux-installer")),
    }


def test_lint_names_the_amounts_that_the_user_can_write(cli, tmp_path):
    def messages(**requests):
        resources = {"requests": requests, "limits": {GPU: 8}}
        spec = {
            "runtimeRef": {"name": "torch-distributed-fullnode"},
            "trainer": {"resourcesPerNode": resources},
        }
        job = {"apiVersion": TRAINER_API, "kind": "TrainJob", "metadata": {"name": "a", "namespace": "llm"}}
        report = cli(
            "lint", "-", "--bundle", bundle.folder, "--format=json", stdin=dump({**job, "spec": spec})
        )
        return [each["message"] for each in report.json["findings"]]

    bundle = make(tmp_path, teams_recipe(tmp_path, {"llm": {"gpus": 8, "quota": {"cpu": 400}}}))
    assert messages(cpu=200) == [
        "Each pod asks for cpu: 200, and p5.48xlarge has 192, so none is ever scheduled. "
        "The amount is for one node: lower it."
    ]
    assert messages() == [
        "The job would run on cpu: 172020m and be charged 20m, as Kueue sizes it from resourcesPerNode "
        "alone, and Trainer adds the runtime's resources. State cpu: 172 here too, or leave resourcesPerNode "
        "out."
    ]


@pytest.mark.parametrize(("quota", "notices"), [("172", 1), ("173", 0)])
def test_a_teams_quota_must_hold_its_requests_too(tmp_path, quota, notices):
    bundle = make(tmp_path, teams_recipe(tmp_path, {"llm": {"gpus": 8, "quota": {"cpu": quota}}}))
    notice = (
        "The team llm has a quota of 172 for cpu, too little for one node: a runtime's pod asks for 172020m."
    )
    assert [each for each in bundle.index.notices if "quota of" in each] == [notice] * notices


def test_a_change_of_its_code_is_one_short_line(cli, tmp_path):
    changed = {"manifests/agent/lead.py": f"{(SOURCES / 'lead.py').read_text()}# More.\n"}
    old = make(tmp_path / "old", KIND)
    new = make(tmp_path / "new", KIND, "--data", write_files(tmp_path / "data", changed))
    assert re.sub("[0-9a-f]{12}", "DIGEST", cli("diff", old.folder, new.folder).out) == (
        "~ ClusterTrainingRuntime/{deepspeed-distributed, flux-launch, jax-distributed, mpi-distributed, "
        "torch-distributed}: spec.template.spec.replicatedJobs[*].template.spec.template.metadata."
        f'annotations.{CODE}: "sha256:DIGEST" -> "sha256:DIGEST"\n'
    )
