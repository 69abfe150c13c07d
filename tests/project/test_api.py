import ast
import datetime
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from support import CASES, ROOT
from support.commands import TRAINSTACK, read_files, run, write_files
from support.stand_ins import stand_in_chart
from trainstack import api
from trainstack.cli.main import COMMANDS
from trainstack.documents import dump

JOB = ROOT / "examples" / "torch.yaml"
TRAIN_JOB = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "metadata": {"name": "a"}}
WARNS = CASES / "faults" / "api-drops-warnings"


def test_the_api_agrees_with_the_commands(cli, default_bundle, tmp_path):
    api.bundle(api.resolve(spec={"criteria": {"service": "eks", "accelerator": "h100"}}), tmp_path / "b")
    assert read_files(tmp_path / "b") == read_files(default_bundle)
    printed = cli("render", JOB, "--bundle", default_bundle, "--format", "json").ok().json
    assert api.render(JOB, bundle=default_bundle) == printed["items"]
    assert not api.lint(JOB, bundle=default_bundle, complete=True, strict=True).failed
    assert api.lint(JOB, complete=True).failed


def test_errors():
    with pytest.raises(api.TrainstackError, match=r"spec\.criteria\.service: unknown service 'esk'"):
        api.resolve(spec={"criteria": {"service": "esk"}})
    with pytest.raises(api.RefusedError) as refused:
        api.render(JOB)
    assert refused.value.findings[0].path.startswith("spec.runtimeRef")


def test_every_public_name_is_there_and_documented():
    page = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in api.__all__ if not getattr(api, name) or f"`{name}" not in page] == []
    with pytest.raises(AttributeError):
        api.no_such_name  # noqa: B018


def test_type_checkers_see_the_names_that_programs_do():
    assert {name: set(import_module(f"trainstack.api.{name}").__all__) for name in api._NAMES} == {
        name: set(names) for name, names in api._NAMES.items()
    }
    starred = re.findall(r"from trainstack\.api\.(\w+) import \*", Path(api.__file__).read_text())
    assert starred == sorted(api._NAMES)


def test_the_command_line_uses_only_public_names():
    files = (ROOT / "tools/trainstack/cli").glob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    used = {
        each.attr for each in nodes if isinstance(each, ast.Attribute) and ast.unparse(each.value) == "api"
    }
    imported = [ast.unparse(each) for each in nodes if isinstance(each, ast.Import | ast.ImportFrom)]
    assert (used - set(api.__all__), [each for each in imported if "trainstack.api" in each]) == (set(), [])


def test_one_bundle_loads_nothing_that_only_other_commands_need(tmp_path):
    program = "import sys, trainstack.cli.main as m; m.cli(standalone_mode=False); print(*sys.modules)"
    result = run(sys.executable, "-c", program, "bundle", "kind-training", "-o", tmp_path / "b").ok()
    ours = ("cluster", "recipe.explain", "bundle.diff", "bundle.vendor", "bundle.supply")
    unneeded = (
        "multiprocessing",
        "concurrent",
        "kubernetes",
        *(f"trainstack.{x}" for x in ours),
    )
    assert [name for name in result.out.split() if name.startswith(unneeded)] == []


def test_every_command_has_a_function():
    renamed = {"recipe": "resolve", "list": "list_recipes"}
    assert [name for name in COMMANDS if renamed.get(name, name) not in api.__all__] == []


def test_the_functions_that_only_read_agree_with_their_commands(cli, default_bundle):
    def printed(*arguments):
        return cli(*arguments, "--format", "json").json

    assert list(api.list_recipes().recipes) == [each["name"] for each in printed("list")]
    assert api.query("kind-training", "criteria.service") == "kind"
    (explained,) = api.explain("h100-eks-training", "training-runtimes:machine.gpus").values
    assert (explained.value, explained.steps[-1].layer) == (8, "p5.48xlarge")
    assert api.diff(default_bundle, "h100-eks-training").changes == ()
    assert len(api.diff(default_bundle, "kind-training").changes) == len(
        printed("diff", default_bundle, "kind-training")["changes"]
    )
    assert [each.reference for each in api.images(default_bundle).images] == cli(
        "images", default_bundle
    ).out.split()
    assert api.verify(default_bundle) == api.Drift()
    (member,) = api.bundle_fleet(["kind-training"], default_bundle, check=True).members
    assert (member.changed, member.error) == (True, None)


@pytest.fixture(scope="module")
def warned(tmp_path_factory):
    """A folder with something for each command to warn of."""
    folder = tmp_path_factory.mktemp("warned")
    spec = {
        "criteria": {"service": "kind"},
        "trainerVersion": "2.4",
        "set": ["training-runtimes:env.TOKEN=hush"],
    }
    recipe = dump({"kind": "Recipe", "spec": {**spec, "data": [str(WARNS)]}})
    in_git = dump({"kind": "Recipe", "spec": {**spec, "deployer": "argocd", "repo": "https://a.test/r.git"}})
    files = {"r.yaml": recipe, "fleet/a.yaml": in_git, "fleet/b.yaml": in_git, "fleet/README": ""}
    files["job.yaml"] = dump({**TRAIN_JOB, "spec": {"runtimeRef": {"name": "torch-distributed"}}})
    write_files(folder, {**files, "data/overlays/base.yaml": (ROOT / "overlays/base.yaml").read_bytes()})
    for each in api.bundle(folder / "r.yaml", folder / "bundle").releases:
        if each.chart:
            stand_in_chart(folder / "charts", each.chart_name, each.version)
    shutil.copytree(folder / "bundle", folder / "clusters/gone")
    (folder / "clusters/gone/install.sh").chmod(0o644)
    return folder


@pytest.mark.parametrize(
    ("command", "call", "count"),
    [
        ("bundle r.yaml -o out", lambda: api.bundle("r.yaml", "out"), 3),
        ("bundle r.yaml -o out", lambda: api.bundle(api.resolve("r.yaml"), "out"), 3),
        ("bundle fleet -o clusters", lambda: api.bundle_fleet(["fleet"], "clusters"), 7),
        ("recipe r.yaml", lambda: api.resolve("r.yaml"), 1),
        ("list --data data", lambda: api.list_recipes({"data": ["data"]}), 1),
        ("explain trainer r.yaml", lambda: api.explain("r.yaml", "trainer"), 1),
        ("query r.yaml --selector .", lambda: api.select("r.yaml", "."), 2),
        ("diff fleet fleet", lambda: api.diff("fleet", "fleet"), 2),
        ("lint bundle --format github", lambda: api.lint("bundle"), 1),
        ("render job.yaml --bundle bundle", lambda: api.render("job.yaml", bundle="bundle"), 1),
        ("vendor bundle --charts charts", lambda: api.vendor("bundle", charts="charts"), 1),
        ("images bundle", lambda: api.images("bundle"), 1),
        ("verify clusters/gone", lambda: api.verify("clusters/gone"), 2),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_a_printed_result_shows_every_note_of_its_command(cli, warned, monkeypatch, command, call, count):
    monkeypatch.chdir(warned)
    notes = re.findall(r"(?m)^note: (.*)", cli(*command.split()).err)
    printed = str(call())
    assert (len(notes), [each for each in notes if repr(each)[1:-1] not in printed]) == (count, [])


def test_bundle_returns_the_warnings_of_lint(cli, tmp_path):
    said = cli("bundle", "kind-training", "--data", WARNS, "-o", tmp_path / "a").ok().err
    index = api.bundle(api.resolve("kind-training", {"data": [WARNS]}), tmp_path / "b")
    assert isinstance(index, api.BundleIndex)
    assert "".join(f"note: {each}\n" for each in index.notes) == said
    assert re.findall(r"warning \[(.*?)\]", str(index)) == ["hook/blocks-retry"]


@pytest.mark.parametrize(
    ("command", "call"),
    [
        ("bundle", lambda output: api.bundle("kind-training", output)),
        ("bundle", lambda output: api.bundle_fleet(["kind-training"], output)),
        ("recipe", lambda output: api.save_recipe(api.resolve("kind-training"), output)),
    ],
)
def test_an_address_is_refused_as_the_output(cli, tmp_path, monkeypatch, command, call):
    monkeypatch.chdir(tmp_path)
    result = cli(command, "kind-training", "-o", "oci://example.test/b")
    with pytest.raises(api.TrainstackError, match="the output must be a local path") as refused:
        call("oci://example.test/b")
    assert (result.code, result.err, list(tmp_path.iterdir())) == (2, f"error: {refused.value}\n", [])


def overriding(values):
    return api.resolve(
        "kind-training", {"componentRefs": [{"name": "kubeflow-trainer", "overrides": values}]}
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: overriding({1: 2}), "spec.componentRefs[0].overrides: the key 1 is not text"),
        (lambda: overriding({"a": datetime.date(2020, 1, 2)}), "overrides.a: YAML can't hold datetime.date"),
        (lambda: overriding({"a": float("nan")}), "overrides.a: YAML can't hold nan"),
        (lambda: api.resolve("kind-training", ["kueue"]), "resolve(spec): must be a dict or None, not list"),
        (lambda: api.lint(["a"]), "lint(paths): must be text or a path, not list"),
        (lambda: api.lint("a\0"), "lint(paths): must not hold a NUL character"),
        (
            lambda: api.lint(JOB, trainer_version=2.3),
            "lint(trainer_version): must be text or None, not float",
        ),
        (lambda: api.lint(JOB, crds="DIR"), "lint(crds): must be a list, not str"),
        (lambda: api.lint(JOB, crds=[1]), "lint(crds): must be text or a path, not int"),
        (lambda: api.lint(JOB, strict="no"), "lint(strict): must be True or False, not str"),
        (lambda: api.render(JOB, bundel="b"), "render(): got an unexpected keyword argument 'bundel'"),
        (lambda: api.bundle("kind-training"), "bundle(): missing a required argument: 'output'"),
        (lambda: api.format_recipe(overriding({}), "jsn"), "unknown format 'jsn'. Did you mean 'json'?"),
        (lambda: api.status(None), "status(bundle): must be text or a path, not NoneType"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(api.TrainstackError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("command", ["list >&-", "lint - <&-", "--help >/dev/full", "list >/dev/full"])
def test_a_stream_that_cannot_be_used_is_an_error_line(command):
    result = run("bash", "-c", f'"$@" {command}', "bash", *TRAINSTACK)
    assert result.code == 2
    assert result.err.startswith("error: ")
    assert "Traceback" not in result.err
