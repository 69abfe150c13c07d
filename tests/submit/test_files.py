"""What goes into a snapshot."""

import io
import os
import random
import tarfile
from pathlib import Path

import pytest

from support.commands import run, write_files
from trainstack.api import TrainstackError
from trainstack.cluster.submit import files, snapshot

PEM = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nmade up\n"
TOKEN = "hf_" + "madeUp" * 6


def git(folder, *args):
    run("git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.invalid", *args).ok()


def select(folder, *includes, mounts=()):
    return files.select(folder, map(Path, includes), mounts)


def names(folder, *includes):
    return [each.name for each in select(folder, *includes).entries]


def members(selection):
    return {each.name: each for each in tarfile.open(fileobj=io.BytesIO(snapshot.pack(selection)))}


@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_gitignore_holds_with_or_without_a_repository(tmp_path, is_repository, start, end):
    rules = {".gitignore": start + end.join(["*.log", "/data/", "!keep.log", ""]), "a/.gitignore": "tmp*\n"}
    sent = ["a/data/set.py", "a/keep.log", "tmp.py"]
    write_files(
        tmp_path, {**rules, **dict.fromkeys([*sent, "x.log", "a/b/y.log", "data/big", "a/tmp1"], "x")}
    )
    if is_repository:
        git(tmp_path, "init")
    assert names(tmp_path) == sorted([*rules, *sent])


def test_a_repository_gives_its_rules_above_its_tracked_files_and_its_inner_repositories(tmp_path):
    paths = (
        "job/config.json",
        "job/result.json",
        "job/gone.py",
        "job/lib/lib.py",
        "job/lib/x.o",
        "scratch/a.py",
    )
    write_files(tmp_path, {".gitignore": "*.json\nscratch/\n", "job/lib/.gitignore": "*.o\n"})
    write_files(tmp_path, dict.fromkeys(paths, "x"))
    git(tmp_path, "init")
    git(tmp_path / "job/lib", "init")
    git(tmp_path, "add", "--force", "job/config.json", "job/gone.py")
    (tmp_path / "job/gone.py").unlink()
    expected = ["config.json", "lib/.gitignore", "lib/lib.py"]
    assert names(tmp_path / "job") == expected
    git(tmp_path / "job/lib", "add", ".")
    git(tmp_path / "job/lib", "commit", "-m", "first")
    git(tmp_path, "add", "job/lib")  # Now it is a submodule.
    assert names(tmp_path / "job") == expected
    assert names(tmp_path / "job/lib") == [".gitignore", "lib.py"]
    assert names(tmp_path / "scratch") == ["a.py"]


def test_a_gitignore_that_git_would_pass_over_is_an_error(tmp_path):
    (tmp_path / ".gitignore").write_text("secret\n", encoding="utf-16")
    with pytest.raises(TrainstackError, match=r"gitignore:1: it is saved as UTF-16-LE.*Save it as UTF-8"):
        select(tmp_path)


def test_run_bits_odd_names_and_empty_folders_are_kept(tmp_path):
    odd = "a 'b' \"c\" $(d) {{e}}\né"
    write_files(tmp_path, {"run.sh": "x", odd: "x", "-n": "x"})
    (tmp_path / "run.sh").chmod(0o700)
    (tmp_path / odd).chmod(0o600)
    (tmp_path / "logs").mkdir()
    os.mkfifo(tmp_path / "pipe")
    modes = {name: each.mode for name, each in members(select(tmp_path)).items()}
    assert modes == {"run.sh": 0o755, odd: 0o644, "-n": 0o644, "logs": 0o755}


def test_a_name_that_is_not_utf8_is_an_error(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).touch()
    with pytest.raises(TrainstackError, match="its name is not UTF-8"):
        select(tmp_path)


def test_no_link_is_followed_out_of_the_folder(tmp_path):
    folder = write_files(tmp_path / "in", {"a/x.py": "x", "was/private": "x"})
    outside = write_files(tmp_path / "out", {"private": "private"})
    git(folder, "init")
    git(folder, "add", ".")
    (folder / "was/private").unlink()
    (folder / "was").rmdir()
    links = {
        "near": "a/x.py",
        "a/up": "../near",
        "whole": folder / "a",
        "round": "../in/a",
        "set": "/data/set",
    }
    for name, target in {**links, "file": outside / "private", "was": "../out", "via": "was/private"}.items():
        (folder / name).symlink_to(target)
    selection = select(folder, "was", mounts=["/data"])
    assert {name: each.linkname for name, each in members(selection).items()} == {
        "a/x.py": "",
        "near": "a/x.py",
        "a/up": "../near",
        "whole": "a",
        "round": "a",
        "set": "/data/set",
    }
    assert selection.notes == ("These links lead out of the folder, and are left out: file, via, was.",)
    for path in ("was/private", "../out", outside):
        with pytest.raises(TrainstackError, match=r"--include: the folder .* has no"):
            select(folder, path)


def test_keys_are_sent_only_when_they_are_asked_for(tmp_path):
    keys = {
        **dict.fromkeys(
            (".env", ".env.local", ".ssh/id_ed25519", ".aws/credentials", "tls.key", ".netrc"), "x"
        ),
        "deploy": PEM,
        "account.json": f'{{"private_key": "{PEM}"}}',
        "token.txt": TOKEN,
        ".kube/config": "apiVersion: v1\nkind: Config\n",
        "site.env": "WANDB_API_KEY=" + "0a" * 20,
    }
    harmless = {
        ".env.example": "A=",
        "id_rsa.pub": "x",
        "ca.pem": "-----BEGIN CERTIFICATE-----",
        "keys.py": TOKEN,
    }
    write_files(tmp_path, {**keys, **harmless, ".gitignore": "build/\n", "build/lib.so": "x"})
    (tmp_path / "notes.txt").write_text(TOKEN, encoding="utf-16")
    assert names(tmp_path) == sorted([*harmless, ".gitignore"])
    (note,) = select(tmp_path).notes
    assert [name for name in (*keys, "notes.txt") if name not in note] == []
    assert set(names(tmp_path, ".env", "build")) - set(names(tmp_path)) == {".env", "build", "build/lib.so"}


def test_20_mib_fit_and_more_than_the_limit_is_refused_by_name(tmp_path):
    noise = random.Random(1).randbytes
    write_files(tmp_path, {"train.py": "x"})
    (tmp_path / "a.pt").write_bytes(noise(20 * 2**20))
    assert len(snapshot.pack(select(tmp_path))) > 20 * 2**20
    (tmp_path / "b.pt").write_bytes(noise(5 * 2**20))
    with pytest.raises(
        TrainstackError, match=r"more than 24 MiB.* a.pt \(20 MiB\), b.pt \(5 MiB\), train.py"
    ):
        snapshot.pack(select(tmp_path))


def test_a_huge_file_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "data.bin").open("wb") as sparse:
        sparse.truncate(50 * 2**30)
    monkeypatch.delattr(Path, "read_bytes")
    with pytest.raises(TrainstackError, match=r"more than 200 MiB.* data.bin \(51,200 MiB\)"):
        snapshot.pack(select(tmp_path))


def test_too_many_files_are_refused_with_their_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_FILES", 5)
    write_files(tmp_path, {"a.py": "", **{f"images/{each}": "" for each in range(6)}})
    with pytest.raises(TrainstackError, match=r"more than 5 files, most of them in images \(6\)"):
        select(tmp_path)
