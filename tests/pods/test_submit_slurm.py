"""`submit` with Slurm scripts, as a member, on real Flux. tests/slurm has what real Slurm makes of them."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from pods.asking import await_answer
from pods.images.catalog import image, other_debian
from pods.scripted import RESTRICTED
from pods.submitting import Submitter
from pods.test_hangs import FAULTS, LIMIT, SAID, loop
from slurm.cases import CASES, SCRIPTS, normalise
from trainstack.documents import dump

pytestmark = pytest.mark.usefixtures("real_controllers")

OF_FLUX = ("flux-launch: ", "<3>broker.err")
# The second node's task takes longer to save. Neither the script's next line nor --kill-on-bad-exit may act.
SAVES = """#!/bin/bash
#SBATCH -N2 -o logs/%x.out -J saver
echo "restart ${SLURM_RESTART_COUNT:-none}"
srun -K -l bash task.sh 2>&1 | tee -a train.log
echo "after srun: ${PIPESTATUS[0]}"
"""
TASK = """
[ -e "saved-$SLURM_PROCID" ] && exec echo "resumed after $(wc -l <"saved-$SLURM_PROCID") signal"
trap 'echo TERM >>"signals-$SLURM_PROCID"' TERM
echo working
until [ -e "signals-$SLURM_PROCID" ]; do sleep 0.2 & wait $!; done
sleep $((2 + 8 * SLURM_PROCID))
mv "signals-$SLURM_PROCID" "saved-$SLURM_PROCID"
echo saved
exit 1
"""
WITH_PYXIS = """#!/bin/bash -l
#SBATCH --nodes=2 --ntasks-per-node=2 --gpus-per-node=2 --output=out.%j --error=err.%j
: "${IMAGE:=local.invalid#debian:test}"
echo 8 >batch-size
export PYTHONHOME=/nowhere LD_PRELOAD=
srun --auto-resume=1 --container-image "$IMAGE" --container-mounts="$PWD:/srv,/tmp:/tmp" \\
  --container-workdir=/srv -l bash -c 'cat /srv/batch-size' | sort
for each in 1 2 3 4 5 6; do
  srun -N1 -n1 --exact --gres=gpu:1 bash -c 'mkdir "/tmp/gpu$CUDA_VISIBLE_DEVICES" && sleep 2 &&
    rmdir "/tmp/gpu$CUDA_VISIBLE_DEVICES" && echo alone' 2>/dev/null &
done
wait
timeout 2 srun sleep 100 2>/dev/null
echo "timeout: $?, left: $(srun -n2 bash -c 'grep -la sleep.10[0] /proc/*/cmdline' 2>/dev/null | wc -l)"
srun -n2 bash -c '((SLURM_PROCID)) && sleep 2 && kill -KILL $$; exit 3'
exit 3
"""


@pytest.fixture
def lee(training, tmp_path):
    return Submitter(training, tmp_path, "llm")


def output_of(member, job):
    """The script's, from the first pod's log."""
    first = job.pods()[0]["metadata"]["name"]
    log = member.training.cluster.kubectl("logs", first, "-n", member.team).ok().out
    return normalise("".join(each for each in log.splitlines(True) if not each.startswith(OF_FLUX)))


def exit_code(job):
    return job.pods()[0]["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"]


def test_scripts_print_and_return_what_they_do_under_slurm(lee):
    shutil.copytree(SCRIPTS, lee.folder, dirs_exist_ok=True)
    flags = (f"--image={image('mpi')}",)
    lee.load_images(*flags, CASES[0].path.name)

    def run(case):
        name = lee.run("submit", "--format=json", *flags, case.path.name, *case.arguments).ok().json["name"]
        job = lee.training.job(name, "llm")
        outcome, output = job.wait(600), output_of(lee, job)
        assert outcome == ("Failed" if exit_code(job) else "Complete"), job.report()
        assert output in map(normalise, lee.kept(job).values()), job.report()
        return case.name, (output, exit_code(job))

    with ThreadPoolExecutor(3) as pool:
        got = dict(pool.map(run, CASES))
    assert got == {case.name: (case.expected, case.code) for case in CASES}


def test_a_scripts_tasks_save_at_an_eviction_and_resume(lee):
    lee.write({"train.sbatch": SAVES, "task.sh": TASK})
    job = lee.submit("train.sbatch")
    job.wait_for_log("working", 2)
    job.evict(job.running_pods()[1])
    assert (job.wait(), job.restarts(), job.counted_restarts()) == ("Complete", 1, 0), job.report()
    lines = lee.kept(job)["logs/saver.out"].splitlines()
    assert [lines[0], sorted(lines[1:3]), lines[3:6], sorted(lines[6:8]), lines[8:]] == [
        "restart none",
        ["0: working", "1: working"],
        ["0: saved", "1: saved", "restart 1"],
        ["0: resumed after 1 signal", "1: resumed after 1 signal"],
        ["after srun: 0"],
    ]
    assert "1: saved" in lee.printed(job, "--attempt=0")


def test_a_script_for_pyxis_runs_without_a_volume(training, tmp_path):
    vic = Submitter(training, tmp_path, "vision")
    vic.write({"train.sbatch": WITH_PYXIS})
    result, job = vic.follow("train.sbatch")
    assert (result.code, exit_code(job)) == (1, 3), job.report()
    assert job.pods()[0]["spec"]["containers"][0]["image"] == image("debian")
    assert output_of(vic, job).splitlines() == [
        *(f"{task}: 8" for task in range(4)),
        *["alone"] * 6,
        "timeout: 124, left: 0",
        "srun: error: node-0: task 0: Exited with exit code 3",
        "srun: error: node-1: task 1: Killed",
    ]


def test_a_script_does_not_go_on_without_one_of_its_nodes(lee):
    lee.write({"a.sbatch": "#!/bin/bash\n#SBATCH -N2\nsrun bash -c 'echo runs; sleep 600'\ntouch finished\n"})
    job = lee.submit("a.sbatch")
    job.wait_for_log("runs", 2)
    worker = ("exec", job.pods()[1]["metadata"]["name"], "-n", "llm", "--")
    lee.training.cluster.kubectl(*worker, "pkill", "-KILL", "--full", "flux-config/entrypoint.sh")
    assert (job.wait(), "finished" in lee.kept(job)) == ("Failed", False), job.report()


def test_a_time_limit_leaves_time_to_save(lee, long_run):
    task = (
        "trap 'sleep 3; touch saved-$SLURM_PROCID; exit' TERM; echo runs; while sleep 1; do echo step; done"
    )
    lee.write({"a.sbatch": "#!/bin/bash\n#SBATCH -N2 -t 0:45\nsrun bash task.sh\n", "task.sh": task})
    job = lee.submit("a.sbatch")
    assert job.wait() == "Failed", job.report()
    await_answer(lee.training, job, "has failed: ...deadline...")
    job._poll(lambda: {"saved-0", "saved-1"} <= lee.kept(job).keys(), "both tasks to save", 60)


@pytest.mark.parametrize("launcher", ["mpi", "torch"])
def test_the_task_that_hangs_is_named(training, tmp_path, launcher, long_run):
    lee = Submitter(training, tmp_path, "llm", f"--set=training-runtimes:hangSeconds={LIMIT}")
    torchrun = "torchrun --nnodes=2 --node-rank=$SLURM_NODEID --master-addr=$1 --no-python"
    lee.write(
        {
            "a.sbatch": "#!/bin/bash\n#SBATCH -N2\nsrun bash start.sh $(hostname) | tee log\n",
            "start.sh": f"{torchrun if launcher == 'torch' else ''} bash task.sh",
            "task.sh": f"rank=$SLURM_PROCID; {loop(launcher, FAULTS['sleeps'])}",
        }
    )
    job = lee.submit(f"--image={image('mpi')}", "a.sbatch")
    job.wait_for_log("step 3", count=2)
    (lee.data / "now").touch()
    culprit = f"The pod {job.pods()[1]['metadata']['name']} on NODE stopped: {SAID['sleeps']}"
    await_answer(training, job, f"is hung: ... {culprit}", seconds=LIMIT + 60)


def test_a_script_runs_as_another_user_than_root_in_a_newer_os(training, tmp_path, long_run):
    settings = {
        "pod": {"securityContext": {**RESTRICTED, "runAsUser": 54321, "readOnlyRootFilesystem": True}}
    }
    (tmp_path / "values.yaml").write_text(dump({"runtimes": {"flux-launch": settings}}))
    lee = Submitter(training, tmp_path, "llm", f"--values=training-runtimes:{tmp_path / 'values.yaml'}")
    training.use_image("local.invalid/newer:test", other_debian("trixie"))
    task = 'getent hosts "$0" >/dev/null && echo "$(id -u) sees $0"'
    lee.write({"a.sbatch": f"#!/bin/sh\n#SBATCH -N2 -o out\nsrun -l sh -c '{task}' $(hostname) | sort\n"})
    result, job = lee.follow("--image=local.invalid/newer:test", "a.sbatch")
    assert (result.code, normalise(lee.kept(job)["out"])) == (
        0,
        "0: 54321 sees node-0\n1: 54321 sees node-0\n",
    )
