"""The table of Trainer's versions, and what lint and render make of a version that has not been run."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.linting import lint_json
from trainer.made import SHM, bundle_with, gpus, patch, replicated, runtime, train_job
from trainstack import api
from trainstack.documents import TrainstackError, dump_all
from trainstack.lint.reference import reference
from trainstack.trainer import versions
from trainstack.trainer.versions import VERSIONS, Behaviour, closest, named, notes_on

PACKAGE = Path(versions.__file__).parents[1]
NEWEST = VERSIONS[-1]
NOT_RUN = "Trainer 2.4 has not been run with trainstack. Its rules come from its changelog."
UNKNOWN = f"trainstack doesn't know Trainer 9.0.0, so it judges by the rules of {NEWEST}."


def test_a_kind_of_a_later_version_names_that_version():
    text = dump_all([train_job() | {"kind": "OptimizationJob"}])
    (finding,) = lint_json("-", stdin=text)["findings"]
    assert "It came with Trainer 2.4, and this check is for 2.3" in finding["message"]
    assert lint_json("-", "--trainer-version", "2.4", stdin=text)["findings"] == []


@pytest.mark.parametrize("text", ["2.3", "2.3.0", "v2.3.1", "2.3.0-rc.1"])
def test_the_spellings_of_a_version(text):
    assert str(named(text)) == "2.3"


@pytest.mark.parametrize("text", ["", "2", "2.0", "2.30", "latest"])
def test_an_unknown_version_is_refused_with_the_choices(text):
    with pytest.raises(TrainstackError, match=r"Choose 2\.1, 2\.2, 2\.3, 2\.4"):
        named(text)


@pytest.mark.parametrize(
    ("pin", "expected"),
    [(None, "2.3"), ("latest", "2.3"), ("v2.2.1", "2.2"), ("2.0.0", "2.1"), ("2.100.0", str(NEWEST))],
)
def test_a_pin_is_judged_by_the_closest_version(pin, expected):
    assert str(closest(pin)) == expected


def test_the_notes_on_a_pin():
    assert (notes_on(None), notes_on("2.3.9"), notes_on("2.4.0")) == ((), (), (NOT_RUN,))
    assert notes_on("9.0.0") == (UNKNOWN, *notes_on(str(NEWEST)))


def test_a_behaviour_lasts_until_a_row_ends_it():
    having = [str(each) for each in VERSIONS if each.has(Behaviour.HAS_PROCESS_WORDS)]
    assert (having, NEWEST.has(Behaviour.HAS_RUNTIME_PATCHES)) == (["2.1"], True)


def test_each_behaviour_comes_once_and_is_cited_unless_it_has_been_run():
    assert sorted(each for version in VERSIONS for each in version.row.adds) == sorted(Behaviour)
    for row in (each.row for each in VERSIONS if not each.row.has_run):
        assert [each for each in row.adds if not re.fullmatch(r"#\d+(, #\d+)*", row.adds[each])] == []


def test_no_other_module_names_a_version():
    known = "|".join(re.escape(str(each)) for each in VERSIONS)
    files = [
        file for name in ("kube", "trainer", "workloads", "lint") for file in (PACKAGE / name).rglob("*.py")
    ]
    naming = {
        file.name
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and re.search(rf"(?<![\w.])({known})\b", str(node.value))
    }
    assert naming == {"versions.py", "formats.py"}  # SARIF's own version is 2.1.0.


WITH_ONE_MORE_ROW = """
import json, sys, types
from pathlib import Path

module = sys.modules["trainstack.trainer.versions"] = types.ModuleType("trainstack.trainer.versions")
exec(Path(sys.argv[1]).read_text(), vars(module))
from trainstack import api
from trainstack.lint import reference

def outcome(version):
    findings = api.lint(sys.argv[2], trainer_version=version).findings
    return [each.rule for each in findings], api.render(sys.argv[2], trainer_version=version)

print(json.dumps([outcome("9.0"), outcome(sys.argv[3]), reference.reference()]))
"""


def test_a_version_with_no_new_behaviour_takes_one_row(tmp_path):
    table, count = re.subn(
        r"(?ms)^(_ROWS = \(.*?)^\)", r'\1    Row("9.0"),\n)', Path(versions.__file__).read_text()
    )
    (tmp_path / "table.py").write_text(table)
    job = train_job(numProcPerNode=3, resourcesPerNode=gpus(8))
    (tmp_path / "job.yaml").write_text(dump_all([runtime(), job]))
    command = [sys.executable, "-c", WITH_ONE_MORE_ROW, "table.py", "job.yaml", str(NEWEST)]
    new, old, text = json.loads(
        subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout
    )
    assert (count, new[0], [each["kind"] for each in new[1]]) == (1, ["job/processes-and-gpus"], ["JobSet"])
    assert (new, text) == (old, reference())


@pytest.mark.parametrize(
    ("pin", "flag", "notes"),
    [
        ("2.3.0", None, ()),
        ("2.4.0", None, (NOT_RUN,)),
        ("2.3.0", "2.4", (NOT_RUN,)),
        ("9.0.0", None, notes_on("9.0.0")),
        ("9.0.0", "2.3", ()),
    ],
)
def test_lint_and_render_note_the_version_once(tmp_path, pin, flag, notes):
    bundle, job = bundle_with(tmp_path / "b", trainerVersion=pin), tmp_path / "job.yaml"
    job.write_text(dump_all([runtime(), train_job()]))
    assert api.lint(bundle, job, trainer_version=flag).notes == notes
    assert api.lint(job, bundle=bundle, trainer_version=flag).notes == notes
    assert api.render(job, bundle=bundle, trainer_version=flag).notes == notes


def with_spec(original, **fields):
    return {**original, "spec": {**original["spec"], **fields}}


def mounting(volume, **pod):
    mounts = [{"name": volume, "mountPath": "/d"}]
    return train_job(spec=patch(containers=[{"name": "node", "volumeMounts": mounts}], **pod))


CLAIMS = {"claims": [{"name": "g"}]}
DEPRECATED = {"trainer.kubeflow.org/support": "deprecated"}
# Objects, their findings, and words from each reason why something is unchecked.
UNDER_2_4 = {
    "claims for each node": (
        (runtime(), train_job(resourceClaimsPerNode=[{"name": "g"}])),
        ([], ["spec.trainer.resourceClaimsPerNode"]),
    ),
    "a scheduler in a patch": (
        (runtime(), train_job(spec=patch(schedulerName="a"))),
        ([], ["schedulerName"]),
    ),
    "a runtime's scheduling": ((with_spec(runtime(), scheduling={}), train_job()), ([], ["spec.scheduling"])),
    "a new field beside a broken rule": (
        (runtime(), train_job(numProcPerNode=0, later=1)),
        (["schema/validation-rule"], ["spec.trainer.later"]),
    ),
    "a new field beside a job's fault": (
        (runtime(), train_job(numProcPerNode=3, resourcesPerNode=gpus(8), later=1)),
        (["job/processes-and-gpus"], ["spec.trainer.later"]),
    ),
    "a misspelt field": ((runtime(), train_job(numNode=2)), (["schema/unknown-field"], [])),
    "a misplaced field": ((runtime(), train_job(spec={"numNodes": 2})), (["schema/unknown-field"], [])),
    "a removed field": ((runtime(), train_job(spec={"labels": {}})), (["schema/unknown-field"], [])),
    "zero nodes": ((runtime(), train_job(numNodes=0)), (["job/invalid-count"], [])),
    "fewer": ((runtime(), train_job(numNodes=-1)), (["schema/invalid-value"], [])),
    "replicas": (
        (runtime("torch", replicated(replicas=2)), train_job(numNodes=4)),
        ([], ["replicas of 'node'"]),
    ),
    "replicas that don't divide the nodes": (
        (runtime("jax", replicated(replicas=2)), train_job(numNodes=3)),
        (["admission/replicas"], ["replicas of 'node'"]),
    ),
    "claims beside resourcesPerNode": (
        (
            runtime(
                "torch",
                replicated(
                    resources=CLAIMS, pod={"resourceClaims": [{"name": "g", "resourceClaimName": "g"}]}
                ),
            ),
            train_job(resourcesPerNode={"limits": {"cpu": 1}}),
        ),
        ([], ["resource claims"]),
    ),
    "a deprecated namespaced runtime": (
        (runtime(kind="TrainingRuntime", labels=DEPRECATED),),
        (["admission/deprecated-runtime"], []),
    ),
    "a patch that mounts no volume": ((runtime(), mounting("d")), (["admission/patch"], [])),
    "a patch that mounts its own": (
        (runtime(), mounting("d", volumes=[{"name": "d", "emptyDir": {}}])),
        ([], []),
    ),
    "a patch that mounts the runtime's": (
        (runtime("torch", replicated(pod=SHM["pod"])), mounting("shm")),
        ([], ["mount 'shm'"]),
    ),
    "a patch with an unknown effect": (
        (runtime(), train_job(spec=patch(tolerations=[{"key": "a", "effect": "Never"}]))),
        (["admission/patch"], []),
    ),
}


@pytest.mark.parametrize("case", UNDER_2_4)
def test_trainer_2_4_is_judged_only_by_what_its_changelog_says(case):
    objects, (rules, words) = UNDER_2_4[case]
    report = lint_json("-", "--trainer-version", "2.4", stdin=dump_all(objects))
    reasons = [each["reason"] for each in report["unchecked"]]
    assert [each["rule"] for each in report["findings"]] == rules
    assert all(word in reason for word, reason in zip(words, reasons, strict=True)), reasons
    assert report["notes"] == [NOT_RUN]
