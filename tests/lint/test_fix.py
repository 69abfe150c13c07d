"""`--fix` changes the faulty value and nothing else."""

import codecs
import fcntl
import os

import pytest

from support.commands import read_files, write_files
from support.linting import found, lint_json, write_chart

HEAD = "# Kept.\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a   # Kept too.\n  annotations:"
HOOK = "\n    helm.sh/hook: post-upgrade"
POLICY = f"{HOOK}\n    helm.sh/hook-delete-policy:"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{POLICY} before-hook-creation,hook-succeeded  # Why.", f"{POLICY} before-hook-creation  # Why."),
        (f"{POLICY}   'hook-succeeded'", f"{POLICY}   'before-hook-creation'"),
        (f"{POLICY} Hook-Succeeded, hook-failed", f"{POLICY} before-hook-creation,hook-failed"),
        (
            f'{HOOK}\n    "helm.sh/hook-weight": -5 # Early.',
            f'{HOOK}\n    "helm.sh/hook-weight": "-5" # Early.',
        ),
        (f"{HOOK},", HOOK),
        (
            "\n    helm.sh/hook:\n    - pre-upgrade\n    - Test\n    a: b",
            '\n    helm.sh/hook: "pre-upgrade,test"\n    a: b',
        ),
        ("\n    helm.sh/hook: [pre-upgrade, test]", '\n    helm.sh/hook: "pre-upgrade,test"'),
        (" {helm.sh/hook: test, helm.sh/hook-weight: 5}", ' {helm.sh/hook: test, helm.sh/hook-weight: "5"}'),
        ("\n    helm.sh/resource-policy: Keep", "\n    helm.sh/resource-policy: keep"),
        (" {}\ndata:\n  rate: 3e-4\n  debug: yes", ' {}\ndata:\n  rate: "3e-4"\n  debug: "yes"'),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_repairs(before, after, line_end, tmp_path):
    write_files(tmp_path, {"a.yaml": f"{HEAD}{before}\n".replace("\n", line_end).encode()})
    report = lint_json(tmp_path, "--fix")
    assert read_files(tmp_path) == {"a.yaml": f"{HEAD}{after}\n".replace("\n", line_end).encode()}
    assert report["fixed"]
    remaining = ["hook/recreated"] if "-upgrade" in after else []
    assert [each["rule"] for each in report["findings"]] == remaining
    assert lint_json(tmp_path, "--fix")["fixed"] == []


def test_list_items_and_json(tmp_path):
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n    image: b\n"
    data = '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"a":1,"b":true}}'
    write_files(tmp_path, {"a.yaml": f"{pod}    command: [a, 1.10, 2]\n    args:\n    - 007", "b.json": data})
    assert found(tmp_path, "--fix") == []
    assert (tmp_path / "a.yaml").read_text() == f'{pod}    command: [a, "1.10", "2"]\n    args:\n    - "007"'
    assert (tmp_path / "b.json").read_text() == data.replace("1,", '"1",').replace("true", '"true"')


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_encoding_mode_and_links_are_kept(mark, encoding, tmp_path):
    text = f"# café\n{HEAD}{POLICY} hook-succeeded"
    file = write_files(tmp_path, {"real.txt": mark + text.encode(encoding)}) / "real.txt"
    file.chmod(0o640)
    (tmp_path / "a.yaml").symlink_to(file)
    lint_json(tmp_path / "a.yaml", "--fix")
    assert file.read_bytes() == mark + text.replace("hook-succeeded", "before-hook-creation").encode(encoding)
    assert (file.stat().st_mode & 0o777, (tmp_path / "a.yaml").is_symlink()) == (0o640, True)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEAD}{POLICY} >-\n      hook-succeeded\n",
        f"{HEAD}{POLICY} before-hook-creation,\n      hook-succeeded\n",
        f"{HEAD} &shared{POLICY} hook-succeeded\nspec: *shared\n".replace("v1", "example.com/v1"),
    ],
)
def test_what_cannot_be_edited_safely_is_left(text, tmp_path):
    write_files(tmp_path, {"a.yaml": text})
    for flags in ((), ("--fix",)):
        assert found(tmp_path, *flags, keys=("rule", "fixable")) == [("hook/deleted-on-success", False)]
    assert (tmp_path / "a.yaml").read_text() == text


def test_a_template_is_repaired_unless_the_value_comes_from_an_action(helm, tmp_path):
    literal = f"{HEAD}{POLICY} hook-succeeded\n".replace("name: a", "name: {{ .Release.Name }}")
    computed = f"{HEAD}{POLICY} {{{{ .Values.policy }}}}\n"
    write_chart(
        tmp_path,
        {"templates/a.yaml": literal, "templates/b.yaml": computed, "values.yaml": "policy: hook-succeeded"},
    )
    assert found(".", "--fix", cwd=tmp_path, keys=("rule", "file")) == [
        ("release/only-hooks", "templates/a.yaml"),
        ("hook/recreated", "templates/a.yaml"),
        ("hook/deleted-on-success", "templates/b.yaml"),
    ]
    assert (tmp_path / "templates/a.yaml").read_text() == literal.replace(
        "hook-succeeded", "before-hook-creation"
    )
    assert (tmp_path / "templates/b.yaml").read_text() == computed


def test_a_full_disk_leaves_the_file_whole(cli, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    before = read_files(write_files(tmp_path, {"a.yaml": f"{HEAD}{POLICY} hook-succeeded\n"}))
    monkeypatch.setattr(os, "fsync", fail)
    result = cli("lint", tmp_path, "--fix")
    assert (result.code, read_files(tmp_path)) == (2, before)
    assert "No space left on device" in result.err


NUMBER = f"{HEAD} {{}}\ndata:\n  x: 5\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept(tmp_path):
    file = write_files(tmp_path, {"a.yaml": NUMBER}) / "a.yaml"
    os.chown(file, 1234, 4321)
    assert [each["path"] for each in lint_json(file, "--fix")["fixed"]] == ["data.x"]
    assert (file.stat().st_uid, file.stat().st_gid) == (1234, 4321)


def test_a_file_whose_owner_cannot_be_kept_is_left(tmp_path, monkeypatch):
    file = write_files(tmp_path, {"a.yaml": NUMBER}) / "a.yaml"
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    assert found(file, keys=("rule", "fixable")) == [("schema/wrong-type", False)]
    assert (lint_json(file, "--fix")["fixed"], file.read_text()) == ([], NUMBER)


@pytest.mark.parametrize(("kind", "field"), [("Secret", "data"), ("ConfigMap", "binaryData")])
def test_a_number_is_not_turned_into_base64(kind, field, tmp_path):
    text = f"apiVersion: v1\nkind: {kind}\nmetadata: {{name: a}}\n{field}:\n  pin: 12345678\n"
    file = write_files(tmp_path, {"a.yaml": text}) / "a.yaml"
    ((message, fixable),) = found(file, keys=("message", "fixable"))
    assert ("must be base64" in message, fixable) == (True, False)
    assert (lint_json(file, "--fix")["fixed"], file.read_text()) == ([], text)


def test_the_draft_of_a_killed_run_is_removed_and_a_live_one_is_not(tmp_path):
    kept = {
        ".a.yaml.11111111.tmp": b"live",
        ".other.yaml.22222222.tmp": b"",
        "a.yaml": f"{HEAD} {{}}".encode(),
    }
    write_files(tmp_path, {**kept, ".a.yaml.0123abcd.tmp": b"dead"})
    with (tmp_path / ".a.yaml.11111111.tmp").open() as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        lint_json(tmp_path, "--fix")
    assert read_files(tmp_path) == kept


@pytest.mark.parametrize(
    "text",
    [
        f"{HEAD}{HOOK}\n    helm.sh/hook-weight: 0x10\n",
        f"{HEAD}{HOOK}\n    helm.sh/hook-weight: 1e3\n",
        "apiVersion: trainer.kubeflow.org/v1alpha1\nkind: TrainJob\nmetadata: {name: a}\n"
        "spec: {runtimeRef: {name: a}, trainer: {resourcesPerNode: {limits: {cpu: 1_0.5}}}}\n",
    ],
)
def test_a_number_that_quotes_would_make_another_is_left(text, tmp_path):
    file = write_files(tmp_path, {"a.yaml": text}) / "a.yaml"
    assert {each["fixable"] for each in lint_json(file)["findings"]} == {False}
    assert (lint_json(file, "--fix")["fixed"], file.read_text()) == ([], text)
