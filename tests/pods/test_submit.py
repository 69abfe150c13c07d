"""`submit` with a command, as a member, with the real controllers."""

import json
import os
import random
import re
import signal
import subprocess

import pytest

from pods.images.catalog import image
from pods.submitting import Submitter
from support.control_plane import wait_for

pytestmark = pytest.mark.usefixtures("real_controllers")

MODEL = """
import torch

def make():
    torch.manual_seed(0)
    return torch.nn.Linear(4, 1)
"""
# It trains until it gets SIGTERM, and saves in its own folder. A second attempt does three more steps.
TRAIN = """
import os, signal, sys, time
import torch, torch.distributed as dist
from toy.models.linear import make

if "OMPI_COMM_WORLD_RANK" in os.environ:
    from mpi4py import MPI
    rank, total = MPI.COMM_WORLD.rank, lambda value: MPI.COMM_WORLD.allreduce(value)
else:
    dist.init_process_group("gloo")
    rank, total = dist.get_rank(), lambda value: (dist.all_reduce(value), value)[1]
told = []
signal.signal(signal.SIGTERM, lambda *_: told.append(1))
model, step, last = make(), 0, None
if os.path.exists("out/last.pt"):
    state, step = torch.load("out/last.pt")
    model.load_state_dict(state)
    last = step + 3
print(f"rank {rank} of {total(torch.ones(1)).item():.0f} starts at {step}: {os.environ['NOTE']}", flush=True)
while step != last and not total(torch.tensor([len(told)])):
    model.zero_grad()
    model(torch.ones(4)).square().sum().backward()
    with torch.no_grad():
        for weights in model.parameters():
            weights -= 0.01 * total(weights.grad)
    step += 1
    time.sleep(0.2)
if rank == 0 and last:
    os.remove("out/last.pt")
    open("out/result.txt", "w").write(f"{step}")
elif rank == 0:
    time.sleep(3)
    os.makedirs("out", exist_ok=True)
    torch.save((model.state_dict(), step), "out/last.pt")
"""
AWKWARD = [
    "two words",
    "'a' \"b\"",
    "$(HOME)",
    "$$",
    "$$(HOME)",
    "$HOME",
    "{{id}}",
    "",
    "*",
    "--",
    "é\\",
    "a\nb",
]


@pytest.fixture
def lee(training, tmp_path):
    return Submitter(training, tmp_path, "llm")


@pytest.fixture
def vic(training, tmp_path):
    return Submitter(training, tmp_path, "vision")


@pytest.mark.parametrize(
    ("command", "runtime"),
    [
        (("torchrun", "--nproc-per-node=1"), "torch-distributed"),
        (("mpirun", "--bind-to", "none", "python"), "mpi-distributed"),
    ],
    ids=["torch", "mpi"],
)
def test_a_folder_trains_on_two_nodes_and_resumes_after_an_eviction(lee, command, runtime):
    lee.write({"train.py": TRAIN, "toy/__init__.py": "", "toy/models/linear.py": MODEL})
    job = lee.submit("--nodes=2", "--gpus=1", "--env=NOTE=$(HOME) {{x}}", "--", *command, "train.py")
    lee.write({"train.py": "raise SystemExit('a later edit')"})
    job.wait_for_log("of 2 starts at 0: $(HOME) {{x}}", 2)
    job.evict(job.running_pods()[-1])
    assert (job.wait(), job.restarts(), job.counted_restarts()) == ("Complete", 1, 0), job.report()

    steps = re.findall(r"rank \d of 2 starts at (\d+)", "\n".join(lee.printed(job)))
    assert len(steps) == 2 and steps[0] == steps[1] != "0", steps
    assert lee.kept(job) == {"out/result.txt": str(int(steps[0]) + 3)}
    (record,) = [each for each in lee.run("jobs", "--format=json").json["jobs"] if each["name"] == job.name]
    assert (record["gpus"], record["user"]) == (2, "system:serviceaccount:llm:member")
    trainjob = lee.training.cluster.get("trainjob", job.name, "-n", "llm")
    assert trainjob["spec"]["runtimeRef"].items() >= {"name": runtime, "kind": "TrainingRuntime"}.items()
    job.delete()
    wait_for(lambda: not lee.snapshots(), "the snapshot to go with its job")


def test_a_large_folder_and_awkward_words_arrive_whole_and_a_failure_gives_1(vic):
    script = '#!/bin/bash\nprintf "%q\\n" "$@" "$ODD" *.txt; cksum <weights; exit 3\n'
    vic.write({"bin/run": script, "a $(b) {{c}}'.txt": ""})
    (vic.folder / "bin/run").chmod(0o755)
    (vic.folder / "weights").write_bytes(random.Random(1).randbytes(21 * 2**20))
    odd = "".join(AWKWARD)
    here = vic.training.cluster.run(
        "env", f"--chdir={vic.folder}", f"ODD={odd}", "LC_ALL=C", "bin/run", *AWKWARD
    )
    flags = ("--gpus=0", f"--image={image('debian')}", f"--env=ODD={odd}", "--env=LC_ALL=C")
    result, job = vic.follow(*flags, "--", "bin/run", *AWKWARD)
    assert [each.partition("] ")[2] for each in result.out.splitlines()[1:]] == here.out.splitlines()
    assert (result.code, f"vision/{job.name} has failed" in result.err) == (1, True), result.err


def test_follow_says_why_a_job_waits_and_ctrl_c_leaves_it(vic):
    flags = (f"--image={image('debian')}", "--", "bash", "-c")
    first = vic.submit(*flags, "echo started; sleep 600")
    first.wait_for_log("started")
    with vic.in_background("--follow", *flags, "echo second") as process:
        lines = []
        while "is waiting" not in "".join(lines) or "quota" not in lines[-1]:
            lines.append(process.stdout.readline())
            assert lines[-1], lines
        os.killpg(process.pid, signal.SIGINT)
        said = process.stdout.read()
    second = vic.training.job(re.search(r"Submitted vision/(.*)\.", "".join(lines))[1], "vision")
    assert f"`trainstack cancel vision/{second.name}` stops it" in said
    vic.run("cancel", first.name).ok()
    assert (second.wait(), vic.printed(second)) == ("Complete", ["second"]), second.report()


def test_what_a_dry_run_prints_can_be_applied_and_mpi_needs_no_volume(vic):
    vic.write({"rank.sh": 'echo "rank $OMPI_COMM_WORLD_RANK: $(wc -c <weights)"'})
    (vic.folder / "weights").write_bytes(random.Random(1).randbytes(2**20))
    args = ("--nodes=2", "--gpus=0", "--", "mpirun", "--bind-to", "none", "sh", "rank.sh")
    vic.load_images(*args)
    printed = vic.run("submit", "--dry-run", "--format=json", *args).ok().json
    vic.training.apply(*printed["items"][:-1])
    vic.training.cluster.kubectl("apply", "--filename=-", stdin=json.dumps(printed)).ok()
    job = vic.training.job(printed["items"][-1]["metadata"]["name"], "vision")
    assert job.wait() == "Complete", job.report()
    assert sorted(each for each in vic.printed(job) if each.startswith("rank ")) == [
        f"rank {n}: 1048576" for n in "01"
    ]


def test_flux_runs_a_command_as_its_ranks(lee, long_run):
    lee.write({"rank.sh": 'echo "$RANK of $WORLD_SIZE" >"rank-$RANK"'})
    result, job = lee.follow("--nodes=2", "--gpus=0", "--runtime=flux-launch", "--", "sh", "rank.sh")
    assert (result.code, lee.kept(job)) == (0, {f"rank-{each}": f"{each} of 2\n" for each in "01"}), (
        result.err
    )


def test_a_submit_that_gets_sigterm_while_it_sends_leaves_nothing(vic):
    (vic.folder / "weights").write_bytes(random.Random(1).randbytes(23 * 2**20))
    own = ("trainjobs,configmaps", "-n", "vision", "-l", "trainstack.io/submit")
    before = {each["metadata"]["name"] for each in vic.training.cluster.items(*own)}
    watch = vic.training.cluster.command(
        "kubectl", "get", "trainjobs", *own[1:], "--watch-only", "-o", "name"
    )
    with subprocess.Popen(watch, stdout=subprocess.PIPE, start_new_session=True) as watcher:
        with vic.in_background("--name=cut", "--", "true") as process:
            while b"/cut" not in watcher.stdout.readline():  # It has yet to give the job its ConfigMaps.
                assert watcher.poll() is None
            os.killpg(process.pid, signal.SIGTERM)
            said = process.stdout.read()
        os.killpg(watcher.pid, signal.SIGKILL)
    assert said == "note: Nothing was submitted.\n"
    wait_for(
        lambda: {each["metadata"]["name"] for each in vic.training.cluster.items(*own)} <= before, "nothing"
    )
