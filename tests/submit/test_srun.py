"""The parts of srun and scontrol that need no Flux. tests/pods/test_submit_slurm.py runs them whole."""

import ast
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from trainstack.resident import slurm
from trainstack.resident.slurm import holding, scontrol, task, words
from trainstack.resident.slurm.options import SRUN, Refusal, parse
from trainstack.resident.slurm.pod import Job
from trainstack.resident.slurm.step import plan, with_defaults

JOB = Job(nodes=3, gpus=4, cpus=2, variables={"SLURM_JOB_ID": "7"}, options={})
ENV = {"SLURM_NNODES": "3", "SLURM_NTASKS": "6", "SLURM_NTASKS_PER_NODE": "2"}


@pytest.fixture(autouse=True)
def first_node(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "a-node-0-0")


def step(options, **env):
    return plan(with_defaults(parse(options.split(), SRUN)[0], ENV | env), JOB)


@pytest.mark.parametrize(
    ("has_mpi", "folder", "changed", "expected"),
    [
        (True, ".", {}, "{}"),
        (True, ".", {"LD_LIBRARY_PATH": "/the/scripts"}, "/the/scripts:{}"),
        (True, "none-are-needed", {}, ""),
        (False, ".", {}, ""),
    ],
)
def test_an_mpi_task_finds_what_pmi_needs(monkeypatch, tmp_path, has_mpi, folder, changed, expected):
    seen = {}
    monkeypatch.setattr(task, "FOR_PMI", tmp_path / folder)
    monkeypatch.setattr(task, "become", lambda command, env: seen.update(env))
    monkeypatch.setattr(os, "umask", lambda mask: None)
    parcel = task.Parcel(["true"], os.getcwd(), 0o22, changed, [], [(0, 0)], ["a"], None, [], has_mpi)
    task.main([], {**parcel.as_variables(), "FLUX_TASK_RANK": "0"})
    assert (seen["SLURM_PROCID"], seen.get("LD_LIBRARY_PATH", "")) == ("0", expected.format(tmp_path))


def test_options_end_at_the_command():
    typed = ["-lK", "-N2", "--ntasks", "4", "--cpu_bind=none", "--kill-on-bad=0", "python", "-u", "--nodes=9"]
    given = {"label": "", "kill-on-bad-exit": "0", "nodes": "2", "ntasks": "4", "cpu-bind": "none"}
    assert parse(typed, SRUN) == (given, ["python", "-u", "--nodes=9"])


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ("", [2, 2, 2]),
        ("-n4", [2, 1, 1]),
        ("-n2", [1, 1]),
        ("-N1", [6]),
        ("--ntasks-per-node=1", [1, 1, 1]),
        ("-N1 -n2 -w a-node-0-[1-2]", [1, 1]),
    ],
)
def test_a_step_takes_from_the_job_what_it_does_not_say(options, counts):
    assert step(options).counts == counts


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-N4", "Only allocated 3 nodes asked for 4"),
        ("-x a-node-0-0", "Only allocated 2 nodes asked for 3"),
        ("-w gpu7", "gpu7 is none of the job's nodes"),
        ("--gpus-per-task=4", "asks for 8 GPUs on a node, and the job has 4"),
        ("-m plane=2", "can't be honoured"),
        ("--gpu-bind=map_gpu:1,0", "can't be honoured"),
        ("--multi-prog", "can't be honoured"),
    ],
)
def test_a_step_that_would_run_otherwise_is_refused(options, cause):
    with pytest.raises(Refusal, match=cause):
        step(options)


def test_steps_get_what_no_other_holds(tmp_path, monkeypatch):
    """A process holds each, as the locks are a process's."""
    monkeypatch.setattr(holding, "SCRATCH", tmp_path)
    monkeypatch.setattr("time.sleep", lambda seconds: sys.exit("waits"))
    keep, release = os.pipe()

    def held(options):
        answer, told = os.pipe()
        if not os.fork():
            try:
                os.close(release)
                os.write(told, repr(holding.hold(step(options), JOB)).encode())
                os.read(keep, 1)
            except SystemExit:
                os.write(told, b"None")
            finally:
                os._exit(0)
        os.close(told)
        return ast.literal_eval(os.read(answer, 1000).decode())

    exact = "-N1 -n1 --exact --gres=gpu:2"
    got = [held(each) for each in ("-N1 -n1", exact, exact, exact, "-N1 -n1", "--overlap --gpus-per-node=1")]
    os.close(release)
    assert got == [
        (0, {0: [0, 1, 2, 3]}),
        (1, {1: [0, 1]}),
        (2, {1: [2, 3]}),
        (3, {2: [0, 1]}),
        None,
        (4, {0: [0], 1: [0], 2: [0]}),
    ]


def test_a_list_of_hosts_unfolds_to_what_was_folded():
    chance = random.Random(1)
    for _ in range(200):
        stems = chance.choices(["a-node-0-", "gpu", "gpu0"], k=chance.randint(1, 3))
        hosts = [f"{stem}{each}" for stem in stems for each in sorted(chance.sample(range(14), 5))]
        assert words.hosts_in(words.host_list(hosts)) == hosts


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        ("show hostnames", "a1\na2\n"),
        ("show hostname b[09-10]", "b09\nb10\n"),
        ("show hostlist c2,c3", "c[2-3]\n"),
    ],
)
def test_scontrol_shows_hosts(capsys, arguments, printed):
    assert scontrol.main(arguments.split(), {"SLURM_JOB_NODELIST": "a[1-2]"}) == 0
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize("arguments", ["", "show", "show job 7", "requeue 7"])
def test_scontrol_does_nothing_else(arguments):
    with pytest.raises(Refusal, match="only `scontrol show hostnames`"):
        scontrol.main(arguments.split(), {})


def test_a_files_name_is_filled_in():
    env = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "%j", "SLURM_JOB_USER": "lee", "SLURMD_NODENAME": "n1"}
    env |= {"SLURM_NODEID": "1", "SLURM_PROCID": "3"}
    assert words.file_name("%x-%4j-%J-%s-%u-%N-%n-%2t-%%-%q", env) == "%j-0007-7-batch-lee-n1-1-03-%-%q"


def test_it_needs_only_the_standard_library_and_an_old_python():
    folder = Path(slurm.__file__).parent
    for file in folder.glob("*.py"):
        ast.parse(file.read_text(), feature_version=(3, 8))
    start = f"import sys; sys.path.append({str(folder.parent)!r}); import slurm.batch, slurm.srun"
    assert subprocess.run([sys.executable, "-ISB", "-c", start]).returncode == 0
