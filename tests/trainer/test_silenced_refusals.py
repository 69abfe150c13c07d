"""What lint and render do once a setting or an annotation has silenced a refusal."""

import pytest

from support.commands import write_files
from support.linting import lint_json
from trainer.made import SHM, bundle_with, env, gpus, mpi_runtime, replicated, runtime, train_job
from trainstack import api
from trainstack.documents import Location, TrainstackError, dump_all
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.model import Target
from trainstack.lint.rules import FAMILIES
from trainstack.lint.rules.checks import claims_of
from trainstack.lint.run import Run

HUGE = {"resourcesPerNode": gpus(64)}
RESERVED = {"env": env(PET_NNODES="2")}


def ignoring(rules):
    return {"annotations": {"trainstack/ignore": rules}}


@pytest.fixture
def judged(tmp_path):
    """Lints objects against a machine of 8 GPUs. Gives the rules, and the reasons of what is unchecked."""

    def run(*objects, settings=""):
        write_files(tmp_path, {".trainstack-lint.yaml": settings, "job.yaml": dump_all(objects)})
        bundle_with(tmp_path / "b", machine={"gpus": 8})
        report = lint_json("job.yaml", "--bundle", "b", "--complete", cwd=tmp_path)
        return [each["rule"] for each in report["findings"]], [each["reason"] for each in report["unchecked"]]

    return run


@pytest.mark.parametrize(
    ("metadata", "settings", "also"),
    [
        (ignoring("admission/reserved-env"), "", []),
        (None, "rules: {admission/reserved-env: off}", []),
        (None, "rules: {admission/*: off}", []),
        (None, "ignore: [{rules: [admission/*], files: [job.yaml], objects: [TrainJob/*]}]", []),
        (None, "rules: {admission/reserved-env: warning}", ["admission/reserved-env"]),
    ],
)
def test_the_job_rules_see_a_job_whose_refusal_is_silenced(judged, metadata, settings, also):
    job = train_job(metadata=metadata, **HUGE, **RESERVED)
    assert judged(runtime(), job, settings=settings) == (["job/exceeds-machine", *also], [])


def test_they_see_a_job_whose_runtimes_refusal_is_silenced(judged):
    refused = runtime("torch", replicated(replicas=2, **SHM), **ignoring("admission/replicas"))
    assert judged(refused, train_job(**HUGE)) == (["job/exceeds-machine"], [])


@pytest.mark.parametrize("settings", ["rules: {admission/missing-runtime: off}", "rules: {admission/*: off}"])
def test_a_job_without_its_runtime_shows_what_it_can_and_is_unchecked(judged, settings):
    rules, [reason] = judged(train_job(**HUGE), settings=settings)
    assert (rules, reason.partition(".")[0]) == (
        ["job/exceeds-machine"],
        "There is no ClusterTrainingRuntime 'rt'",
    )


@pytest.mark.parametrize(
    ("objects", "off", "rules", "cause"),
    [
        ((runtime(), train_job(numNodes="two")), "schema/*", [], "schema/wrong-type"),
        ((mpi_runtime(), train_job(numNodes=2**30)), "job/not-renderable", [], "job/not-renderable"),
        (
            (train_job(spec={"runtimeRef": {"name": "rt", "kind": "Other"}}, **HUGE),),
            "admission/runtime-ref",
            ["job/exceeds-machine"],
            "admission/runtime-ref",
        ),
        (
            (runtime(), train_job(spec={"initializer": {"model": {}}}, **RESERVED)),
            "admission/reserved-env",
            ["admission/initializer"],
            "admission/initializer, admission/reserved-env",
        ),
    ],
)
def test_a_job_that_they_still_cannot_see_is_unchecked(judged, objects, off, rules, cause):
    reason = f"the job/ rules can't see its pods, because of {cause}"
    assert judged(*objects, settings=f"rules: {{{off}: off}}") == (rules, [reason])


def test_a_suppression_changes_neither_what_is_admitted_nor_what_the_rules_say():
    def said(metadata):
        objects = (runtime(), train_job(name="a" * 60, metadata=metadata, **RESERVED))
        run = Run(tuple(Manifest(each, "", lambda path: Location("")) for each in objects), Target())
        claims = claims_of((*FAMILIES["admission"], *FAMILIES["job"]), run)
        violations = [each for each in claims if isinstance(each.result, Violation)]
        return [(each.result.rule, [x.rule for x in each.premise.admitted]) for each in violations]

    expected = [("admission/reserved-env", []), ("job/name-too-long", ["admission/reserved-env"])]
    assert said(None) == said(ignoring("admission/reserved-env")) == expected


def test_a_refused_job_hides_its_other_faults_and_they_do_not_count_as_suppressed():
    job = train_job(name="a" * 60, metadata=ignoring("job/name-too-long"), **RESERVED)
    report = lint_json("-", stdin=dump_all([runtime(), job]))
    assert ([each["rule"] for each in report["findings"]], report["suppressed"]) == (
        ["admission/reserved-env"],
        0,
    )


@pytest.fixture
def rendered(tmp_path):
    def run(settings, *objects, files=None, path="jobs"):
        write_files(tmp_path, {"lint.yaml": settings, "jobs/job.yaml": dump_all(objects), **(files or {})})
        try:
            return api.render(tmp_path / path, config=tmp_path / "lint.yaml")
        except api.NotRenderedError as error:
            return error

    return run


def outcome(rendering):
    jobs = 0 if isinstance(rendering, Exception) else len(rendering.summaries)
    return jobs, [(each.rule, each.severity) for each in rendering.findings]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", (0, [("admission/reserved-env", "error")])),
        ("rules: {admission/reserved-env: off}", (1, [("job/name-too-long", "error")])),
        ("rules: {admission/*: off, job/*: warning}", (1, [("job/name-too-long", "warning")])),
        ("ignore: [{rules: [admission/*, job/*], files: [jobs/]}]", (1, [])),
    ],
)
def test_render_obeys_levels_and_ignores(rendered, settings, expected):
    assert outcome(rendered(settings, runtime(), train_job(name="a" * 60, **RESERVED))) == expected


def test_render_says_why_a_job_fails_even_if_that_rule_is_off(rendered):
    rendering = rendered("rules: {admission/*: off}", train_job())
    [gap] = rendering.unchecked
    assert outcome(rendering) == (0, [])
    assert rendering.warnings[-1] == "error: TrainJob/train can't be rendered, so nothing is."
    assert gap.reason.startswith("There is no ClusterTrainingRuntime 'rt'.")


def test_render_takes_the_version_from_the_settings(rendered):
    objects = (
        runtime("torch", replicated(resources=gpus(8), **SHM)),
        train_job(resourcesPerNode={"limits": {"cpu": 4}}),
    )
    # Trainer 2.3 merges the job's resources into the runtime's, and 2.2 replaces those.
    assert [rendered(f"trainerVersion: {each}", *objects).summaries[0].gpus for each in ("2.2", "2.3")] == [
        0,
        8,
    ]


def test_render_enforces_the_crds_of_the_settings(rendered):
    schema = {
        "openAPIV3Schema": {
            "type": "object",
            "required": ["team"],
            "x-kubernetes-preserve-unknown-fields": True,
        }
    }
    spec = {
        "group": "trainer.kubeflow.org",
        "names": {"kind": "TrainJob"},
        "versions": [{"name": "v1alpha1", "served": True, "schema": schema}],
    }
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    rendering = rendered("crds: [crd.yaml]", runtime(), train_job(), files={"crd.yaml": dump_all([crd])})
    assert outcome(rendering) == (0, [("schema/missing-field", "error")])


def test_render_skips_excluded_files_unless_they_are_named(rendered):
    objects = (runtime(), train_job())
    assert outcome(rendered("exclude: [old]", *objects, files={"jobs/old/a.yaml": "a: ["})) == (1, [])
    assert outcome(rendered("exclude: [jobs]", *objects, path="jobs/job.yaml")) == (1, [])
    with pytest.raises(TrainstackError, match="settings exclude"):
        rendered("exclude: [jobs]", *objects)
