"""`vendor`, and what `bundle` does to a vendored bundle."""

import base64
import hashlib
import shutil

import pytest

from delivery.rig import DEPLOYERS, deployer_flags, oci_registry, releases
from support import stand_ins
from support.commands import read_files, run
from support.stand_ins import catalog_pointing_at, chart_repository, stand_in_chart
from trainstack import api


@pytest.fixture
def served(helm4, tmp_path, charts, components, make):
    """A bundle whose charts lie in tmp_path/repository, which is served on loopback."""
    with chart_repository(helm4, tmp_path / "repository", charts.iterdir()) as address:
        yield make("--data", catalog_pointing_at(tmp_path / "data", address, components))


@pytest.fixture
def vendored(cli, make, charts):
    bundle = make()
    cli("vendor", bundle, "--charts", charts).ok()
    return bundle


def archive(bundle, name="gpu-operator"):
    return bundle / releases(bundle)[name].archive


def republish(helm, tmp_path, release):
    chart = stand_in_chart(tmp_path / "changed", release.chart_name, release.version)
    (chart / "values.yaml").write_text("changed: true\n")
    run(helm, "package", chart, "--destination", tmp_path / "repository").ok()
    run(helm, "repo", "index", tmp_path / "repository").ok()


def test_the_lock_has_the_digest_of_each_archive_as_it_was_served(cli, helm, served, tmp_path):
    result = cli("vendor", served).ok()
    assert "[3/3] kubeflow-trainer 2.3.0: pulling http://127.0.0.1:" in result.err
    upstream = [each for each in releases(served).values() if each.chart]
    assert result.out.splitlines() == [f"{each.digest}  {each.archive}" for each in upstream]
    for each in upstream:
        original = (tmp_path / "repository" / f"{each.chart}-{each.version}.tgz").read_bytes()
        assert (served / each.archive).read_bytes() == original
        assert each.digest == f"sha256:{hashlib.sha256(original).hexdigest()}"
    assert not [
        name for name in ("install.sh", "helmfile.yaml") if "127.0.0.1" in (served / name).read_text()
    ]
    cli("verify", served).ok()


def test_a_failed_pull_leaves_the_bundle_as_it_was(cli, served, tmp_path):
    (tmp_path / "repository/kubeflow-trainer-2.3.0.tgz").unlink()
    before = read_files(served)
    result = cli("vendor", served)
    assert (result.code, result.out) == (2, "")
    assert "can't pull http://127.0.0.1:" in result.err and "kubeflow-trainer 2.3.0" in result.err
    assert read_files(served) == before


@pytest.mark.parametrize("content", ["junk", "another chart"])
def test_a_repository_that_serves_something_else_is_refused(cli, served, tmp_path, content):
    other = next((tmp_path / "repository").glob("gpu-operator*")).read_bytes()
    (tmp_path / "repository/kubeflow-trainer-2.3.0.tgz").write_bytes(
        b"<html>" if content == "junk" else other
    )
    result = cli("vendor", served)
    assert result.code == 2
    assert ("not a chart archive" if content == "junk" else "it served gpu-operator") in result.err


def test_a_chart_that_changed_upstream_is_refused_until_update(cli, helm, served, tmp_path, cache):
    cli("vendor", served).ok()
    before, old = read_files(served), releases(served)["gpu-operator"]
    republish(helm, tmp_path, old)
    result = cli("vendor", served)
    assert result.code == 2 and "no longer matches its lock" in result.err and old.digest in result.err
    assert read_files(served) == before

    archive(served).unlink()
    shutil.rmtree(cache / "trainstack")
    assert "no longer matches its lock" in cli("vendor", served).err
    cli("vendor", served, "--update").ok()
    assert releases(served)["gpu-operator"].digest != old.digest
    cli("verify", served).ok()


def test_the_cache_and_the_bundle_serve_once_the_repository_is_empty(cli, served, tmp_path):
    second = shutil.copytree(served, tmp_path / "second")
    cli("vendor", served).ok()
    shutil.rmtree(tmp_path / "repository")
    assert cli("vendor", second).ok().err.count("from the cache") == 3
    assert cli("vendor", served).ok().err.count("kept, but not compared") == 3
    assert str(api.vendor(served)).count("kept, but not compared") == 3
    assert read_files(second) == read_files(served)


@pytest.mark.parametrize("damage", ["cut", "swapped", "folders", "unwritable"])
def test_a_damaged_cache_changes_no_result(cli, helm, served, tmp_path, cache, damage):
    second = shutil.copytree(served, tmp_path / "second")
    cli("vendor", served).ok()
    entries = read_files(cache / "trainstack/charts")
    for name, other in zip(entries, [*list(entries)[1:], next(iter(entries))], strict=True):
        entry = cache / "trainstack/charts" / name
        entry.write_bytes(entries[other] if damage == "swapped" else entries[name][:-20])
        if damage == "folders":
            entry.unlink(), entry.mkdir()
    if damage == "unwritable":  # A file in its place stops root too.
        shutil.rmtree(cache), cache.touch()
    assert cli("vendor", second).ok().err.count("pulling") == 3
    assert read_files(second) == read_files(served)


def test_a_private_repository_takes_the_login_from_helm_repo_add(cli, helm, served, tmp_path, monkeypatch):
    serve, login = stand_ins._QuietHandler.do_GET, "Basic " + base64.b64encode(b"team:secret").decode()

    def guarded(handler):
        return serve(handler) if handler.headers["Authorization"] == login else handler.send_error(401)

    monkeypatch.setattr(stand_ins._QuietHandler, "do_GET", guarded)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    assert "401" in cli("vendor", served).err
    address = releases(served)["gpu-operator"].repo
    run(helm, "repo", "add", "team", address, "--username", "team", "--password", "secret").ok()
    cli("vendor", served).ok()


def test_oci_takes_plain_http_and_names_a_missing_chart(
    cli, helm, program, make, tmp_path, charts, components
):
    program("docker-registry")
    with oci_registry(helm, tmp_path / "registry", charts.iterdir()) as address:
        data = catalog_pointing_at(tmp_path / "data", address, components)
        cli("vendor", make("--data", data), "--plain-http").ok()
        missing = cli("vendor", make("--data", data, "--trainer-version", "2.2", name="old"))
    assert (
        archive(tmp_path / "bundle").read_bytes() == next((tmp_path / "registry").glob("gpu*")).read_bytes()
    )
    assert missing.code == 2 and f"can't pull {address}/kubeflow-trainer 2.2.1" in missing.err


def test_charts_are_found_by_their_metadata_and_need_no_helm(cli, helm4, make, charts, tmp_path):
    folder = shutil.copytree(charts, tmp_path / "pulled")
    operator = next(folder.glob("gpu-operator*"))
    run(helm4, "package", operator, "--destination", tmp_path).ok()
    shutil.rmtree(operator)
    packed = next(tmp_path.glob("*.tgz")).rename(folder / "any.tgz")
    (folder / "kubeflow-trainer-2.3.0").rename(folder / "other")
    one, two = make(), make(name="two")
    for bundle in (one, two):
        cli("vendor", bundle, "--charts", folder, env={"PATH": ""}).ok()
    assert archive(one).read_bytes() == packed.read_bytes()
    assert read_files(one) == read_files(two)
    assert "name: kubeflow-trainer" in run(helm4, "show", "chart", archive(one, "kubeflow-trainer")).ok().out


def test_a_folder_without_the_chart_or_its_subcharts_is_refused(cli, make, charts, tmp_path):
    result = cli("vendor", make("--trainer-version", "2.2"), "--charts", charts)
    assert result.code == 2 and "no chart kubeflow-trainer 2.2.1" in result.err and "2.3.0" in result.err
    folder = shutil.copytree(charts, tmp_path / "pulled")
    with (folder / "kubeflow-trainer-2.3.0/Chart.yaml").open("a") as file:
        file.write("dependencies: [{name: jobset, version: 0.12.0}]\n")
    result = cli("vendor", make(), "--charts", folder)
    assert result.code == 2 and "lacks its subcharts jobset" in result.err


def test_a_tampered_chart_is_refused_by_every_command_and_can_be_restored(
    cli, helm4, program, vendored, charts
):
    program("kubectl")
    good = read_files(vendored)
    archive(vendored).write_bytes(archive(vendored, "aws-efa").read_bytes())
    for command in ("vendor", "images", "lint"):
        result = cli(command, vendored, "--charts", charts)
        assert result.code == 2 and "no longer matches its lock" in result.err, command
    assert "does not match its lock" in run(vendored / "install.sh").err
    assert (
        cli("verify", vendored).code
        == cli("bundle", "h100-eks-training", "-o", vendored, "--check").code
        == 1
    )
    assert cli("bundle", "h100-eks-training", "-o", vendored).code == 2
    archive(vendored).unlink()
    cli("vendor", vendored, "--charts", charts).ok()
    assert read_files(vendored) == good


def test_an_edited_values_file_is_kept_and_still_reported(cli, make, charts):
    bundle = make()
    name = releases(bundle)["gpu-operator"].values
    (bundle / name).write_text("mine: true\n")
    assert f"{name} was edited" in cli("vendor", bundle, "--charts", charts).ok().err
    assert (bundle / name).read_text() == "mine: true\n"
    assert cli("verify", bundle).out == f"changed: {name}\n"


@pytest.mark.parametrize("name", ["install.sh", "notes.txt"])
def test_work_that_vendoring_would_lose_is_refused(cli, make, charts, name):
    bundle = make()
    (bundle / name).write_text("mine\n")
    before = read_files(bundle)
    result = cli("vendor", bundle, "--charts", charts)
    assert result.code == 2 and name in result.err
    assert read_files(bundle) == before


@pytest.mark.parametrize("deployer", DEPLOYERS)
def test_every_command_takes_a_vendored_bundle(cli, helm4, make, charts, deployer):
    flags = deployer_flags(deployer, charts)
    bundle = make(*flags)
    cli("vendor", bundle, "--charts", charts).ok()
    before = read_files(bundle)
    without_charts = flags[:2] if deployer == "chart" else flags
    cli("bundle", "h100-eks-training", *without_charts, "-o", bundle, "--check").ok()
    assert read_files(make(*without_charts)) == before
    cli("verify", bundle).ok()
    assert cli("lint", "--strict", bundle, "--format", "json").ok().json["findings"] == []
    assert "example.test/kubeflow-trainer:2.3.0" in cli("images", bundle, "--strict").ok().out
    assert "kind: JobSet" in cli("render", bundle / "examples/flux-launch.yaml", "--bundle", bundle).ok().out
    cli("diff", bundle, make(*flags, name="same")).ok()
    changed = cli("diff", bundle, make(*flags, "--drop-runtime", "jax-distributed", name="other"))
    assert changed.code == 1 and "jax-distributed" in changed.out


def test_bundle_keeps_unchanged_charts_and_names_the_others(cli, vendored):
    old = releases(vendored)
    flags = ["--trainer-version", "2.2", "--set", "aws-efa:enabled=false", "--set", "gpu-operator:a=b"]
    result = cli("bundle", "h100-eks-training", *flags, "-o", vendored).ok()
    assert "was vendored, but now lacks kubeflow-trainer 2.2.1" in result.err
    new = releases(vendored)
    assert (new["gpu-operator"].digest, new["kubeflow-trainer"].digest) == (old["gpu-operator"].digest, None)
    assert list(vendored.rglob("*.tgz")) == [archive(vendored)]
    cli("verify", vendored).ok()


def test_a_folder_that_is_no_bundle_is_named(cli, tmp_path):
    for command in ("vendor", "images"):
        result = cli(command, tmp_path)
        assert result.code == 2 and "not a bundle" in result.err
