"""start.sh, which unpacks the snapshot in each pod. A folder stands for each pod's root."""

import os
import subprocess

import pytest

from support import ROOT
from support.commands import run, write_files
from support.control_plane import wait_for
from trainstack.cluster.submit import files, snapshot

CODE = {"train.py": "code", "pkg/a b.py": "module", "state": "sent"}


@pytest.fixture
def pod(tmp_path, program):
    """The command line that runs a script in a new pod."""
    program("flock")
    source = write_files(tmp_path / "source", CODE)
    (source / "link").symlink_to("train.py")
    for name in CODE:
        os.utime(source / name, (10**9, 10**9))
    tools = write_files(tmp_path / "tools", {"start.sh": (ROOT / "manifests/submit/start.sh").read_text()})
    archive = snapshot.pack(files.select(source, (), ()))
    (tools / "part-0000").write_bytes(archive[:100])
    (tools / "part-0001").write_bytes(archive[100:])
    roots = (tmp_path / f"pod-{each}" for each in range(100))

    def command(folder, script):
        start = ("env", f"TRAINSTACK_TEST_ROOT={next(roots)}", "bash", tools / "start.sh")
        return [*start, folder, "bash", "-c", script]

    return command


def texts(folder):
    return {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("*") if each.is_file()}


def test_what_a_job_writes_stays_and_its_code_goes(pod, tmp_path):
    folder = tmp_path / "volume/runs/job"
    script = (
        "cat link 'pkg/a b.py'; mkdir pkg/__pycache__; touch pkg/__pycache__/a; cp -p state pkg/copy; exit 3"
    )
    result = run(*pod(folder, script))
    assert (result.code, result.out, result.err) == (3, "codemodule", "")
    assert texts(folder) == {"pkg/copy": "sent"}


def test_a_job_that_writes_nothing_leaves_no_folder(pod, tmp_path):
    run(*pod(tmp_path / "runs/job", "true")).ok()
    assert os.listdir(tmp_path / "runs") == [".lock"]


@pytest.mark.parametrize("end", ["exit", "kill -KILL $PPID"])
def test_every_attempt_gets_the_code_as_it_was_sent_and_no_change_is_lost(pod, tmp_path, end):
    folder = tmp_path / "runs/job"
    run(*pod(folder, f"printf changed >state; rm train.py; printf 1 >step; {end}"))
    assert run(*pod(folder, "cat state train.py step")).ok().out == "sentcode1"
    assert texts(folder) == {"state.~1~": "changed", "step": "1"}


def test_the_code_stays_until_the_last_pod_leaves(pod, tmp_path):
    folder = tmp_path / "runs/job"
    slow = subprocess.Popen(pod(folder, "touch here; read; cat train.py >seen"), stdin=subprocess.PIPE)
    wait_for((folder / "here").exists, "the first pod")
    quick = [subprocess.Popen(pod(folder, "cmp train.py link")) for _ in range(6)]
    assert [each.wait(60) for each in quick] == [0] * 6
    slow.communicate(b"\n", timeout=60)
    assert texts(folder) == {"here": "", "seen": "code"}


def test_a_volume_that_takes_no_folder_gives_a_warning(pod, tmp_path):
    (tmp_path / "file").touch()
    result = run(*pod(tmp_path / "file/runs/job", "cat train.py")).ok()
    assert (result.out, "so what it writes there goes with its pods" in result.err) == ("code", True)


def test_the_scripts_pass_shellcheck(program):
    assert run(program("shellcheck"), *(ROOT / "manifests/submit").iterdir()).out == ""
