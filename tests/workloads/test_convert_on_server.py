"""What `convert` prints, on a real API server with Trainer 2.3's webhooks and the bundle's policies.

The jobs are those of tests/cases/faults/convert-*, and those in the folder that TRAINSTACK_TEST_OLD_JOBS
names, such as unpacked public repositories. Kueue doesn't run, so a job gets the label that Kueue would add.
"""

import os
import re
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from support import ROOT
from support.commands import trainstack
from support.control_plane import wait_for
from support.linting import found
from support.teams import QUEUE_LABEL, teams_recipe
from trainer import controller
from trainstack.bundlefile.charts import bundle_objects
from trainstack.bundlefile.index import read_index
from trainstack.documents import Document, dig, dump_all, merge
from trainstack.lint.placeholders import PLACEHOLDER, scan_unfilled
from trainstack.trainer.constants import POD_PATH
from trainstack.workloads.convert.run import is_convertible
from workloads.converting import Converted, advice_in, case, in_namespace

TEAM = {"gpus": 512, "groups": ["devs"], "volumes": {"home": {"claim": "home"}}}
INSTALLED = r"Namespace|ServiceAccount|\w*Role\w*|\w*TrainingRuntime|ValidatingAdmissionPolicy\w*"
COUNT = r"\w*[Rr]eplicas|num\w+|\w+PerWorker|\w+Limit|\w+Seconds|\w*[Pp]ort|maxRestarts|n[pP]rocPerNode"


@pytest.fixture
def cluster(empty_cluster, upstream_crds, tmp_path):
    variable = "TRAINSTACK_TEST_TRAINER_2_3"
    program = os.environ.get(variable) or pytest.skip(f"{variable} does not name Trainer's controller")
    empty_cluster.apply(*map(controller.pod_group_crd, controller.POD_GROUPS))
    empty_cluster.install_crds(upstream_crds / "trainer-v2.3.0", upstream_crds / "jobset-v0.12.0")
    with controller.running(program, empty_cluster, tmp_path):
        yield empty_cluster


@pytest.fixture(params=["cases", "public"])
def jobs(request):
    if request.param == "cases":
        files = (ROOT / "tests/cases/faults").glob("convert-*/*")
    else:
        variable = "TRAINSTACK_TEST_OLD_JOBS"
        files = Path(os.environ.get(variable) or pytest.skip(f"{variable} names no folder")).rglob("*")
    texts = (each.read_text(errors="replace") for each in sorted(files) if each.is_file())
    items = (
        item for text in texts if re.search("PyTorchJob|MPIJob", text) for item in scan_unfilled(text, "")[0]
    )
    return [each.data for each in items if isinstance(each, Document) and is_convertible(each.data)]


def filled(value, key="", is_amount=False):
    """With something of the right type for each placeholder."""
    if isinstance(value, dict):
        amounts = key in ("limits", "requests")
        names = {name: PLACEHOLDER.sub("nvidia.com/gpu" if amounts else "x", name) for name in value}
        return {names[name]: filled(each, name, amounts) for name, each in value.items()}
    if isinstance(value, list) and key not in ("command", "args"):
        return [filled(each) for each in value]
    if not (isinstance(value, str) and PLACEHOLDER.search(value)):
        return value
    if re.search("memory|storage|hugepages|sizeLimit", key):
        return "2Gi"
    if is_amount or re.fullmatch(COUNT, key):
        return 2
    return PLACEHOLDER.sub("/x" if key.lower().endswith("path") else "x", value)


def install(cluster, bundle):
    objects = [each for release in bundle_objects(bundle, read_index(bundle)).values() for each in release]
    wanted = [each for each in objects if re.fullmatch(INSTALLED, each.kind)]
    namespaces = {each.namespace for each in wanted} - {""}
    cluster.apply(*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": x}} for x in namespaces))
    cluster.apply(*(in_namespace(each.data, each.namespace) for each in wanted))


def refusals(cluster, text, bundle, *identity):
    """What lint and the server say against a converted job, and against the JobSet and pods that it makes."""
    known = ("--bundle", bundle) if bundle else ()
    yield from (
        each for each in found("-", *known, stdin=text, keys=("severity", "message")) if "error" in each
    )
    *runtimes, job = (filled(each.data) for each in scan_unfilled(text, "")[0])
    namespace = job["metadata"].get("namespace", "default")
    job = merge(job, {"metadata": {"labels": {QUEUE_LABEL: "default"}}})
    cluster.kubectl("create", "namespace", namespace)
    if runtimes:
        cluster.apply(*runtimes)
    made = trainstack("render", "-", *known, stdin=dump_all([*runtimes, job])).ok().objects[-1]
    pods = [pod_of(each, namespace) for each in made["spec"]["replicatedJobs"]]
    for account in {each["spec"].get("serviceAccountName", "default") for each in pods}:
        cluster.kubectl("create", "serviceaccount", account, "-n", namespace)
    made["metadata"]["labels"] = job["metadata"]["labels"]
    for objects, who in (([job], identity), ([made, *pods], ())):
        yield from filter(None, [create(cluster, objects, "--dry-run=server", *who)])


def create(cluster, objects, *flags):
    """The server's refusal, or "". The webhook sees a new runtime only once its cache has it."""
    results = []

    def is_final():
        results.append(cluster.kubectl("create", "-f", "-", *flags, stdin=dump_all(objects)))
        return len(results) > 10 or "must be created before" not in results[-1].err

    wait_for(is_final, "the webhook")
    return results[-1].err if results[-1].code else ""


def pod_of(replicated_job, namespace):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": "1", "controller": True}
    metadata = {"name": replicated_job["name"], "namespace": namespace, "ownerReferences": [owner]}
    spec = {**dig(replicated_job, *POD_PATH), "priorityClassName": "", "runtimeClassName": None}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def check_all(cluster, jobs, bundle, *identity):
    """Returns how many jobs had each outcome."""
    outcomes, faults = Counter(), []
    for job in jobs:
        result = trainstack("convert", "-", *(("--bundle", bundle) if bundle else ()), stdin=dump_all([job]))
        print(result.err if not result.out else "", end="")
        outcomes[{0: "refused", 1: "on the bundle's runtime", 2: "on its own"}[len(result.objects)]] += 1
        if result.out:
            faults += [(job["metadata"], each) for each in refusals(cluster, result.out, bundle, *identity)]
    print(dict(outcomes))
    assert faults == []
    assert outcomes["refused"] < len(jobs) / 2
    return outcomes


def test_without_a_bundle(cluster, jobs):
    check_all(cluster, jobs, None)


def test_with_a_bundle(cluster, jobs, default_bundle):
    install(cluster, default_bundle)
    check_all(cluster, jobs, default_bundle)


def test_as_a_member_of_a_team_whose_recipe_follows_the_advice(cluster, jobs, tmp_path):
    jobs = [in_namespace(filled(job), "llm", name=f"job{at}") for at, job in enumerate(jobs)]
    teams, components, bundle = {"llm": TEAM}, {}, tmp_path / "bundle"
    while True:
        listed = list(components.values())
        trainstack("bundle", teams_recipe(tmp_path, teams, componentRefs=listed), "-o", bundle).ok()
        texts = [dump_all([each]) for each in jobs]
        said = ((each, trainstack("convert", "-", "--bundle", bundle, stdin=each).err) for each in texts)
        advice = [advice_in(err, text, bundle, tmp_path) for text, err in said if "the recipe's spec" in err]
        if not advice:
            break
        before = teams, dict(components)
        for each in advice:
            teams = merge(teams, each.get("teams", {}))
            for new in each.get("componentRefs", ()):
                old = components.get(new["name"], {})
                files = sorted({*old.get("manifestFiles", ()), *new.get("manifestFiles", ())})
                components[new["name"]] = merge(old, {**new, "manifestFiles": files})
        assert (teams, components) != before
    install(cluster, bundle)
    assert check_all(cluster, jobs, bundle, "--as=lee", "--as-group=devs")["on its own"] == 0


def test_trainer_makes_the_pods_that_we_expect(cluster, default_bundle):
    install(cluster, default_bundle)
    for name in ("twice", "tune", "probe"):
        [old] = case(f"output-refused/{name}.yaml")
        made = Converted(in_namespace(old, "default", name=name), default_bundle)
        for runtime in made.objects[:-1]:
            cluster.apply(runtime)
        assert create(cluster, [made.job]) == ""
        wait_for(partial(cluster.get, "jobset", name), "the JobSet")
        main = dig(cluster.get("jobset", name), "spec", "replicatedJobs", 0, *POD_PATH, "containers", 0)
        fields = ("command", "args", "env", "ports", "readinessProbe", "volumeMounts")
        assert [main.get(each) for each in fields] == [made.main().get(each) for each in fields]
