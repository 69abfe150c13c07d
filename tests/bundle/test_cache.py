"""Neither the cache of compiled templates nor the memo of a fleet changes a result."""

import shutil

import pytest

from support.catalogs import team_manifest
from support.commands import read_files, write_files
from trainstack import api
from trainstack.bundle import check
from trainstack.bundle.runtimes import built


@pytest.fixture
def bundle(cli, tmp_path):
    def make(*flags):
        env = {"XDG_CACHE_HOME": tmp_path / "c"}
        cli("bundle", "kind-training", "--with", "kueue", "-o", tmp_path / "b", *flags, env=env).ok()
        return read_files(tmp_path / "b")

    return make


def test_a_warm_a_damaged_and_an_unusable_cache_give_the_same_bundle(bundle, tmp_path):
    cold = bundle()
    first, second, third, *_ = entries = sorted((tmp_path / "c/trainstack/jinja").iterdir())
    written = [each.stat().st_ino for each in entries]
    assert bundle() == cold
    assert [each.stat().st_ino for each in entries] == written

    first.write_bytes(first.read_bytes()[:-20])
    second.write_bytes(third.read_bytes())
    third.write_bytes(third.read_bytes()[:20])
    assert bundle() == cold

    shutil.rmtree(tmp_path / "c")
    (tmp_path / "c").touch()
    assert bundle() == cold


def test_a_full_disk_gives_the_same_bundle(bundle, tmp_path, monkeypatch):
    warm = bundle()
    shutil.rmtree(tmp_path / "c")

    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("jinja2.bccache.Bucket.write_bytecode", refuse)
    assert bundle() == warm
    assert read_files(tmp_path / "c") == {}


def test_a_folder_that_others_may_write_to_is_not_used(bundle, tmp_path):
    (folder := tmp_path / "c/trainstack/jinja").mkdir(parents=True)
    folder.chmod(0o777)
    bundle()
    assert list(folder.iterdir()) == []


def test_an_edited_template_is_compiled_again(bundle, tmp_path):
    for name in ("one", "two"):
        text = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"
        files = bundle("--data", team_manifest(tmp_path / "data", "a.yaml.j2", text))
        assert sorted(path for path in files if "configmap-" in path and "-training-runtimes" in path) == [
            f"060-training-runtimes/templates/configmap-{each}.yaml"
            for each in sorted((name, "trainstack-recorder", "trainstack-watchdog"))
        ]


def recipes(folder, *assignments):
    start = "{apiVersion: trainstack/v1alpha1, kind: Recipe, spec: {criteria: {service: kind}"
    texts = {f"{at}.yaml": f"{start}, set: ['{each}']}}}}" for at, each in enumerate(assignments)}
    return write_files(folder, texts)


@pytest.fixture
def one_core(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0})


def test_a_fleet_renders_and_checks_the_same_objects_once(tmp_path, monkeypatch, one_core):
    done, evaluate, render = [], check.evaluate, built.render
    monkeypatch.setattr(check, "evaluate", lambda *given: done.append("check") or evaluate(*given))
    monkeypatch.setattr(built, "render", lambda *given: done.append(given[1].path.name) or render(*given))
    check.memo.cache_clear()
    replicas = [f"kubeflow-trainer:manager.replicas={count}" for count in (2, 3, 4)]
    fleet = recipes(tmp_path / "r", *replicas, "training-runtimes:env.A=b")
    api.bundle_fleet([fleet], tmp_path / "b")
    assert (done.count("check"), done.count("torch-distributed.yaml.j2")) == (2, 2)


def test_a_teams_template_sees_each_members_own_values(cli, tmp_path, one_core):
    text = """{apiVersion: v1, kind: ConfigMap, metadata: {
      name: n{{ components["kubeflow-trainer"].values.manager.replicas }} }}"""
    data = team_manifest(tmp_path / "data", "a.yaml.j2", text)
    fleet = recipes(tmp_path / "r", *(f"kubeflow-trainer:manager.replicas={count}" for count in (2, 3)))
    cli("bundle", fleet, "--data", data, "-o", tmp_path / "b").ok()
    assert sorted(name for name in read_files(tmp_path / "b") if "configmap-n" in name) == [
        "0/030-training-runtimes/templates/configmap-n2.yaml",
        "1/030-training-runtimes/templates/configmap-n3.yaml",
    ]


def test_each_member_with_the_same_fault_is_refused_at_its_own_line(cli, tmp_path, one_core):
    recipes(tmp_path / "r", *["training-runtimes:shmSizeLimit=7"] * 2)
    result = cli("bundle", "r", "-o", "b", cwd=tmp_path)
    places = [line.split(": ")[0] for line in result.err.splitlines() if "[job/tiny-memory]" in line]
    assert places == ["r/0.yaml:1", "r/1.yaml:1"]
