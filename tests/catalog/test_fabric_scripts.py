"""The shell that a fabric needs, run as the bundle's pods run it."""

import json
import os
import resource
import shutil
import subprocess
import sys

import pytest

from catalog.made import make
from support import ROOT
from support.control_plane import wait_for
from support.fabric_scripts import FAILING, STAND_IN
from trainstack.cluster.accept.jobs import Jobs
from trainstack.cluster.wanted import read_wanted

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scripts run in Linux pods")

SCRIPT = "/usr/local/nvidia/lib64/nccl-env-profile.sh"
SHOW = 'echo "$FROM_FABRIC $CUDA_VISIBLE_DEVICES"'
TUNED = "tuned 0,1,2,3,4,5,6,7\n"


@pytest.fixture(scope="module")
def tcpxo(tmp_path_factory):
    networks = f"runtimes:machine.fabric.networks={json.dumps(list('abcdefgh'))}"
    siblings = (f"runtimes.{each}-distributed-fullnode.enabled=true" for each in ("jax", "deepspeed"))
    flags = ("--set-json", networks, "--set", f"runtimes:{','.join(siblings)}")
    return make(tmp_path_factory.mktemp("tcpxo"), "h100-gke-training", *flags)


def run_as(container, command, folder, script=STAND_IN, **more):
    """With the container's variables. `script` stands for Google's, and each launcher shows its settings."""
    (folder / "nccl.sh").write_text(script)
    for name in ("torchrun", "python"):
        (folder / name).write_text(f"#!/bin/sh\n{SHOW}")
        (folder / name).chmod(0o755)

    def moved(text):
        return str(text).replace(SCRIPT, str(folder / "nccl.sh"))

    env = {each["name"]: moved(each["value"]) for each in container["env"]}
    env |= {"PATH": f"{folder}:{os.environ['PATH']}", **more}
    return subprocess.run(list(map(moved, command)), env=env, capture_output=True, text=True, check=False)


def rank_script(pod, folder):
    """As the pod has it, with its state in `folder`."""
    for name in ("common.sh", "rank.sh"):
        text = pod["metadata"]["annotations"][f"scripts.trainstack.io/{name}"]
        (folder / name).write_text(text.replace("/run/trainstack", str(folder)))
    return ["bash", folder / "rank.sh", "python"]


@pytest.mark.parametrize("runtime", ["torch-distributed-fullnode", "jax-distributed-fullnode"])
def test_an_example_starts_with_googles_settings(tcpxo, tmp_path, runtime):
    [example] = [each for each in tcpxo.examples if each["metadata"]["name"] == runtime]
    done = run_as(tcpxo.containers(runtime)[0], example["spec"]["trainer"]["command"], tmp_path)
    assert (done.returncode, done.stdout) == (0, TUNED)


def test_accept_starts_with_them(tcpxo, tmp_path):
    jobs = Jobs(read_wanted(tcpxo.folder), None, None, 60)
    command = jobs.for_pair(("a", "b"), {}, over_nvlink=False)["spec"]["trainer"]["command"]
    done = run_as(jobs.pod["containers"][0], command, tmp_path)
    assert (done.returncode, done.stdout, jobs.has_fabric) == (0, TUNED, True)


@pytest.mark.parametrize(("own", "shown"), [({}, TUNED), ({"CUDA_VISIBLE_DEVICES": "3"}, "tuned 3\n")])
def test_an_mpi_rank_has_them_and_keeps_its_own_gpus(tcpxo, tmp_path, own, shown):
    for pod in tcpxo.pods("mpi-distributed-fullnode"):
        done = run_as(pod["spec"]["containers"][0], rank_script(pod, tmp_path), tmp_path, **own)
        assert (done.returncode, done.stdout) == (0, shown)


@pytest.mark.parametrize("script", FAILING)
def test_no_mpi_rank_runs_after_the_script_has_failed(tcpxo, tmp_path, script):
    pod = tcpxo.pods("mpi-distributed-fullnode")[0]
    done = run_as(pod["spec"]["containers"][0], rank_script(pod, tmp_path), tmp_path, script, NCCL_LIB_DIR="")
    assert (done.returncode, done.stdout, "nccl.sh failed, so NCCL would" in done.stderr) == (2, "", True)


def test_every_pod_with_the_script_has_its_folder_and_the_daemon_for_cuda_13(tcpxo):
    pods = {name: tcpxo.pods(name) for name in tcpxo.runtimes if name.endswith("-fullnode")}
    assert {name.partition("-")[0]: len(each) for name, each in pods.items()} == {
        "torch": 1,
        "mpi": 2,
        "deepspeed": 2,
        "jax": 1,
        "flux": 1,
    }
    for pod in (pod for each in pods.values() for pod in each):
        env = {each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]}
        assert f"{env['NCCL_LIB_DIR']}/nccl-env-profile.sh" == env["TRAINSTACK_FABRIC_SCRIPT"] == SCRIPT
        assert pod["spec"]["initContainers"][0]["image"].endswith("/tcpgpudmarxd-dev:v1.0.23")
    assert "plugin v1.0.17" in tcpxo.notices


def test_the_limit_of_locked_memory_is_raised_for_the_named_processes_alone(tmp_path):
    """The processes are the test's own, and the limit is one that it may set."""
    [daemons] = [
        each
        for each in make(tmp_path, "h100-aks-training").objects("nic-cluster-policy")
        if "apps/" in each["apiVersion"]
    ]
    command = daemons["spec"]["template"]["spec"]["containers"][0]["command"]
    name, processes = f"own{os.getpid()}", []

    def start(program):
        shutil.copy(shutil.which("sleep"), tmp_path / program)
        processes.append(subprocess.Popen([tmp_path / program, "300"]))
        resource.prlimit(processes[-1].pid, resource.RLIMIT_MEMLOCK, (4096, 32768))
        return lambda pid=processes[-1].pid: resource.prlimit(pid, resource.RLIMIT_MEMLOCK)[0]

    try:
        first, other = start(name), start(f"{name}-x")
        processes.append(keeper := subprocess.Popen([*command, "32768", f"{name}|{name}b"]))
        wait_for(lambda: first() == 32768, "the limit")
        restarted = start(f"{name}b")
        wait_for(lambda: restarted() == 32768, "the limit of a later process")
        keeper.terminate()
        assert (keeper.wait(60), other()) == (0, 4096)
    finally:
        for each in processes:
            each.kill()
            each.wait()


def test_that_script_passes_shellcheck(program):
    subprocess.run([program("shellcheck"), ROOT / "manifests/network/locked-memory.sh"], check=True)
