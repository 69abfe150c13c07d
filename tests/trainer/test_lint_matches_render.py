"""What lint finds in the objects that a TrainJob becomes, it finds in the TrainJob or in its runtime."""

import re
from collections import defaultdict

import pytest

from support.linting import found
from trainer.made import env, gpus, mpi_runtime, patch, replicated, runtime, train_job
from trainer.random_jobs import Maker
from trainstack import api
from trainstack.documents import Location, dump_all
from trainstack.kube.manifest import Manifest
from trainstack.lint.model import Target
from trainstack.lint.rules import FAMILIES
from trainstack.lint.rules.checks import claims_of
from trainstack.lint.run import Run
from trainstack.trainer import render
from trainstack.workloads.kinds import read_jobs

NO_PODS = ("schema/", "admission/", "job/not-renderable", "job/patch-target", "job/invalid-count")
SAME_RULE = {
    "admission/jobset": "job/invalid-jobset",
    "admission/name-too-long": "job/name-too-long",
    "job/unresolved-address": "job/master-address",
}
"""The name that a JobSet's fault has in a TrainJob."""


class FaultyMaker(Maker):
    """Also makes what only the API server refuses, some of it only where a job meets its runtime."""

    def amounts(self):
        faults = {"hugepages-2Mi": ("4Mi", "5Mi"), "gpu": 1, "ephemeral-storage": ("1Gi", "-1Gi")}
        return super().amounts() | self.some(0.15, **faults)

    def env(self):
        source = {"valueFrom": {"fieldRef": {"fieldPath": "metadata.nam"}}}
        return super().env() + self.choice([[]] * 6 + [[{"name": "A=B"}], [{"name": "POD", **source}]])

    def security(self):
        return super().security() | self.some(0.1, runAsGroup=-1)

    def scheduling(self):
        return super().scheduling() | self.some(0.05, nodeSelector={"a b": "c"}, serviceAccountName="A")

    def pair(self, seed, version):
        policy = self.choice(("torch", "torch", "mpi", "jax", "xgboost", "flux", "plain", "none"))
        made = self.runtime(f"r{seed}", policy, version)
        return made, self.job(f"j{seed}".ljust(self.choice((0, 0, 0, 0, 40, 50, 63)), "x"), made, tune=False)


def seed_of(finding):
    return int(re.match(r"\w+/[rj](\d+)", finding.object)[1])


def faults(findings):
    """By seed: each rule, with the API server's own words if it has any."""
    by_seed = defaultdict(set)
    for each in findings:
        if each.rule == "job/no-shared-memory" and "'launcher'" in each.message:
            continue  # Only the TrainJob says whether it runs a rank.
        _, is_servers, cause = each.message.partition("so no pod starts: ")
        by_seed[seed_of(each)].add((SAME_RULE.get(each.rule, each.rule), cause if is_servers else ""))
    return by_seed


@pytest.mark.parametrize("version", ["2.2", "2.3"])
def test_lint_of_a_job_finds_what_lint_of_its_render_finds(tmp_path, version):
    pairs = {seed: FaultyMaker(seed).pair(seed, version) for seed in range(120)}
    jobs, objects = tmp_path / "jobs.yaml", tmp_path / "objects.yaml"
    options = {"trainer_version": version, "show_secrets": True}
    jobs.write_text(dump_all(each for pair in pairs.values() for each in pair))
    with pytest.raises(api.RefusedError) as refusal:
        api.render(jobs, **options)
    failed = {seed_of(x) for x in refusal.value.findings if x.rule.startswith(NO_PODS)}
    jobs.write_text(dump_all(each for seed, pair in pairs.items() if seed not in failed for each in pair))
    objects.write_text(dump_all(api.render(jobs, secrets=False, **options)))

    in_jobs, in_objects = (faults(api.lint(file, **options).findings) for file in (jobs, objects))
    assert len(in_objects) > 50
    missed = {seed: said - in_jobs[seed] for seed, said in in_objects.items()}
    assert [(seed, each) for seed, said in missed.items() for each in sorted(said)] == []


HUGE_PAGES = {"limits": {"hugepages-2Mi": "4Mi"}}
POD = "spec.template.spec.replicatedJobs[0].template.spec.template.spec"
PATCHED = f"spec.runtimePatches[0].trainingRuntimeSpec{POD.removeprefix('spec')}"
UNNAMED = [{"name": "A", "valueFrom": {"configMapKeyRef": {"key": "k"}}}]


@pytest.mark.parametrize(
    ("objects", "places"),
    [
        (
            [runtime(), train_job(resourcesPerNode=HUGE_PAGES)],
            [("TrainJob/train", "spec.trainer.resourcesPerNode")],
        ),
        (
            [
                runtime("torch", replicated(resources={"limits": {"cpu": 1}})),
                train_job(resourcesPerNode=HUGE_PAGES),
            ],
            [],
        ),
        ([train_job(resourcesPerNode=HUGE_PAGES)], []),
        (
            [runtime("torch", replicated(resources=HUGE_PAGES)), train_job(), train_job(name="other")],
            [("ClusterTrainingRuntime/rt", f"{POD}.containers[0].resources")],
        ),
        (
            [
                runtime("torch", replicated(pod={"resources": {"limits": {"cpu": 1}}})),
                train_job(resourcesPerNode={"limits": {"cpu": 2}}),
            ],
            [("TrainJob/train", "spec.trainer.resourcesPerNode")],
        ),
        (
            [runtime("torch", replicated(env=env(B="1", C="2"))), train_job(env=UNNAMED)],
            [("TrainJob/train", "spec.trainer.env[0].valueFrom.configMapKeyRef.name")],
        ),
        (
            [mpi_runtime(), train_job(numNodes=2, env=UNNAMED)],
            [("TrainJob/train", "spec.trainer.env[0].valueFrom.configMapKeyRef.name")],
        ),
        (
            [runtime(), train_job(spec=patch(volumes=[{"name": "A", "emptyDir": {}}]))],
            [("TrainJob/train", f"{PATCHED}.volumes[0].name")],
        ),
        (
            [runtime("torch", replicated(image="train:1 ")), train_job()],
            [("ClusterTrainingRuntime/rt", f"{POD}.containers[0]")],
        ),
    ],
)
def test_a_fault_of_the_pods_is_shown_where_it_is_written(objects, places):
    assert found("-", stdin=dump_all(objects), keys=("object", "path")) == places


def test_a_job_that_passes_does_not_vouch_for_the_next():
    jobs = [train_job(name="a", resourcesPerNode=gpus(1)), train_job(name="b", resourcesPerNode=HUGE_PAGES)]
    assert found("-", stdin=dump_all([runtime(), *jobs]), keys=("object",)) == ["TrainJob/b"]


def test_the_rules_change_no_job():
    written = [each for seed in range(40) for each in FaultyMaker(seed).pair(seed, "2.3")]
    run = Run(tuple(Manifest(each, "", lambda path: Location("")) for each in written), Target())

    def state():
        joins = [job.joined for job in run.scope.shared(read_jobs)]
        return repr([(list(render.objects(each, secrets=False)), each.violations) for each in joins])

    before = state()
    assert list(claims_of(FAMILIES["job"], run))
    assert state() == before
