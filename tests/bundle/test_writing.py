"""The output folder is replaced whole or not at all."""

import itertools
import os
import resource
import subprocess
import sys

import pytest

from support.commands import TRAINSTACK, read_files, run, write_files
from trainstack.bundle.folder import write_bundle

OLD, NEW = "h100-eks-training", "kind-training"
# Dies without any clean-up at the Nth call that opens, makes, moves or removes a path.
KILLED_AT = """
import os, sys
from pathlib import Path
from trainstack.bundle.folder import write_bundle
left, folder = int(sys.argv[1]), sys.argv[2]
def count(event, args):
    global left
    if event.startswith(("open", "os.", "ctypes.dlsym", "shutil.")) and (left := left - 1) == 0:
        os.kill(os.getpid(), 9)
sys.addaudithook(count)
write_bundle({"a": b"new", "sub/b": b"new"}, Path(folder), force=True)
"""


@pytest.fixture(scope="module")
def versions(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    cli("bundle", OLD, NEW, "-o", folder).ok()
    return {name: read_files(folder / name) for name in (OLD, NEW)}


@pytest.fixture
def folder(cli, tmp_path):
    cli("bundle", OLD, "-o", tmp_path / "b").ok()
    return tmp_path / "b"


@pytest.mark.parametrize("can_exchange", [True, False])
def test_no_stale_file_stays(cli, folder, versions, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr("trainstack.bundle.folder._exchange", lambda *_: False)
    cli("bundle", NEW, "-o", folder).ok()
    assert read_files(folder) == versions[NEW]
    assert os.listdir(folder.parent) == ["b"]
    assert os.access(folder / "install.sh", os.X_OK)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("notes.txt", "notes.txt was not written by trainstack"),
        ("examples/.mine", "examples/.mine was not written by trainstack"),
        ("install.sh", "install.sh was edited"),
        ("checksums.txt", "was not written by trainstack"),
    ],
)
def test_work_in_the_folder_is_kept_unless_forced(cli, folder, versions, name, words):
    before = read_files(write_files(folder, {name: "mine"}))
    refused = cli("bundle", NEW, "-o", folder)
    assert (refused.code, read_files(folder)) == (2, before)
    assert words in refused.err
    cli("bundle", NEW, "-o", folder, "--force").ok()
    assert read_files(folder) == versions[NEW]


@pytest.mark.parametrize(
    ("output", "words"), [(".", "current directory"), ("in", "holds the input"), ("in/r.yaml", "is a file")]
)
def test_force_never_removes_the_inputs(cli, tmp_path, output, words):
    before = read_files(
        write_files(tmp_path, {"in/r.yaml": "kind: Recipe\nspec: {criteria: {service: kind}}"})
    )
    result = cli("bundle", "in/r.yaml", "-o", output, "--force", cwd=tmp_path)
    assert (result.code, read_files(tmp_path)) == (2, before)
    assert words in result.err


def test_a_symlink_to_the_folder_stays_one(cli, folder, versions):
    link = folder.with_name("link")
    link.symlink_to(folder)
    cli("bundle", NEW, "-o", link).ok()
    assert link.is_symlink()
    assert read_files(folder) == versions[NEW]


def test_a_kill_at_any_point_leaves_the_old_or_the_new(tmp_path):
    old, new = {"a": b"old", "stale": b"old"}, {"a": b"new", "sub/b": b"new"}
    seen = []
    for step in itertools.count(1):
        write_bundle(old, tmp_path / "b", force=True)
        code = run(sys.executable, "-c", KILLED_AT, step, tmp_path / "b").code
        seen.append(read_files(tmp_path / "b"))
        assert seen[-1] in (old, new)
        if code != -9:
            break
    assert (code, seen[0], seen[-2]) == (0, old, new)
    assert os.listdir(tmp_path) == ["b"]


def test_a_failed_write_leaves_the_old_bundle(folder, versions):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    result = run(
        *TRAINSTACK, "bundle", NEW, "-o", folder, preexec_fn=small_files, env={"PYTHONDONTWRITEBYTECODE": 1}
    )
    assert result.code == 2
    assert "The folder is as it was" in result.err
    assert (read_files(folder), os.listdir(folder.parent)) == (versions[OLD], ["b"])


def test_a_full_disk_leaves_the_old_bundle(program, tmp_path):
    if run(program("unshare"), "-rm", "mount", "-t", "tmpfs", "none", tmp_path).code:
        pytest.skip("this user can't mount a tmpfs in a namespace of its own")
    script = """
        mount -t tmpfs -o size=1m none "$0" && cd "$0" && "$@" bundle h100-eks-training -o b || exit
        cat /dev/zero > filler; truncate -s -20k filler
        "$@" bundle kind-training -o b; echo "exit $?"
        "$@" verify b; grep -c p5.48xlarge b/bundle.yaml; ls -A
    """
    result = run("unshare", "-rm", "sh", "-c", script, tmp_path, *TRAINSTACK).ok()
    assert "No space left on device. The folder is as it was" in result.err
    assert result.out.splitlines()[1:] == ["exit 2", "b matches its checksums.", "2", "b", "filler"]


def test_runs_into_one_folder_take_turns(folder, versions):
    runs = [
        subprocess.Popen([*TRAINSTACK, "bundle", name, "-o", folder], stdout=subprocess.DEVNULL)
        for name in (OLD, NEW) * 3
    ]
    assert [each.wait() for each in runs] == [0] * 6
    assert read_files(folder) in versions.values()
    assert os.listdir(folder.parent) == ["b"]


def test_a_mount_point_is_refused_with_a_remedy(program, tmp_path):
    if run(program("unshare"), "-rm", "mount", "-t", "tmpfs", "none", tmp_path).code:
        pytest.skip("this user can't mount a tmpfs in a namespace of its own")
    script = 'mkdir m; mount -t tmpfs none m; "$@" -o m; echo "exit $?"; ls -A . m; "$@" -o m/bundle >&2'
    result = run("unshare", "-rm", "sh", "-c", script, "-", *TRAINSTACK, "bundle", NEW, cwd=tmp_path).ok()
    assert (
        "m: this is a mount point, which can't be replaced. Use a subfolder, such as m/bundle." in result.err
    )
    assert result.out.split() == ["exit", "2", ".:", "m", "m:"]


def test_a_run_with_nothing_to_write_removes_what_a_killed_one_left(cli, folder):
    write_files(folder.parent, {".b.trainstack-new/a": "", ".b.trainstack-old/a": ""})
    assert cli("bundle", OLD, "-o", folder).ok().out.startswith("Already up to date")
    assert os.listdir(folder.parent) == ["b"]


def test_a_checkout_that_converts_line_ends_leaves_a_bundle_alone(program, folder, versions):
    git = (program("git"), "-c", "user.name=a", "-c", "user.email=a@b", "-c", "core.autocrlf=true")
    write_files(folder.parent, {".gitattributes": "* text=auto eol=crlf\n", "other.txt": "a\n"})
    for step in ("init", "add -A", "commit -m a", "clone . copy"):
        run(*git, *step.split(), cwd=folder.parent).ok()
    assert (folder.parent / "copy/other.txt").read_bytes() == b"a\r\n"
    assert read_files(folder.parent / "copy/b") == versions[OLD]


def test_converted_line_ends_are_named_and_are_no_edit(cli, folder, versions):
    write_files(folder, {name: data.replace(b"\n", b"\r\n") for name, data in versions[OLD].items()})
    result = cli("verify", folder)
    assert result.code == 1
    assert f"{len(versions[OLD]) - 1} of the changed files only have CRLF line ends" in result.err
    cli("bundle", OLD, "-o", folder).ok()
    assert read_files(folder) == versions[OLD]
