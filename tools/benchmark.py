"""Times trainstack beside its peers, as whole processes, and prints the table of docs/benchmark.md.

A peer runs if it is on PATH: aicr, kubeconform, and kubectl with etcd and kube-apiserver. AICR's recipe
needs its `recipes` folder in TRAINSTACK_TEST_AICR, and lint's peers the CRDs in TRAINSTACK_TEST_CRDS.
"""

import argparse
import compileall
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import benchmark_inputs as inputs
import trainstack
from benchmark_table import HEADER, Limit, Peer, Row, Target, timed

TESTS = Path(__file__).resolve().parent.parent / "tests"
FLAGS = " ".join(f"--{key} {value}" for key, value in inputs.CRITERIA.items())
AICR = f"aicr recipe {FLAGS} -o recipe.yaml; aicr bundle -r recipe.yaml -o out"
BUILT_IN = "trainstack bundle h100-eks-training -o out"
LINEAR = Target(11, mib=500)
"""For ten times the input."""
SHORT = 3
"""A command that takes under a second is run this many times as often, as it is noisier."""


def built_in(runs: int) -> Row:
    return timed("`bundle h100-eks-training`", BUILT_IN, _aicr(AICR), None, runs * SHORT)


def first_run(runs: int) -> Row:
    ours = f"XDG_CACHE_HOME=$PWD/out/cache {BUILT_IN}/bundle"
    work = "`bundle h100-eks-training`, with an empty cache"
    return timed(work, ours, _aicr(AICR), Target(5), runs * SHORT)


def aicr_recipe(runs: int) -> Row:
    ours = _with_aicrs_catalog(FLAGS)
    return timed("one bundle of AICR's recipe", ours, _aicr(AICR), None, runs * SHORT)


def fleet(runs: int) -> Row:
    ours = _with_aicrs_catalog(str(inputs.fleet(100)))
    loop = f"for n in $(seq 100); do {AICR}/$n --set gpuoperator:operator.labels.cluster=c$n; done"
    return timed("100 bundles of AICR's recipe", ours, _aicr(loop), Target(1 / 7), runs)


def kubeconform(runs: int) -> Row:
    jobs, command = inputs.jobs(1000), None
    if (crds := _crds()) and shutil.which("kubeconform"):
        location = f"{inputs.json_schemas(crds)}/{{{{.ResourceKind}}}}.json"
        command = f"kubeconform -strict -skip {inputs.POLICY_KINDS} -schema-location '{location}' {jobs}"
    return _lint_beside(Peer("kubeconform", command), None, runs * SHORT)


def kubectl(runs: int) -> Row:
    name, target, crds = "`kubectl apply --dry-run=server`", Target(1 / 5), _crds()
    if not (crds and all(map(shutil.which, ("kubectl", "etcd", "kube-apiserver")))):
        return _lint_beside(Peer(name, None), target, runs)
    sys.path.append(str(TESTS))
    with import_module("support.control_plane").control_plane(Path("cluster").resolve()) as cluster:
        cluster.install_crds(crds)
        flags = "--kubeconfig cluster/kubeconfig --cache-dir cluster/cache"
        command = f"kubectl {flags} apply --dry-run=server -f {inputs.jobs(1000)}"
        return _lint_beside(Peer(name, command), target, runs)


def submit(runs: int) -> Row:
    """As a member, with the bundle's runtimes and queues. No controller or webhook runs."""
    work, limit = "`submit` a folder of 5 MiB", Limit(3)
    if not all(map(shutil.which, ("kubectl", "etcd", "kube-apiserver"))):
        return Row(work, None, "our own empty folder", None, limit)
    sys.path.append(str(TESTS))
    with import_module("support.control_plane").control_plane(Path("site").resolve()) as cluster:
        login = import_module("support.submitting").install(cluster, Path("site").resolve())["llm"]

        def command(mebibytes: int) -> str:
            flags = f"--kubeconfig {login} --dir {inputs.project(mebibytes)} --nodes 2"
            return f"trainstack submit {flags} -- torchrun train.py"

        return timed(work, command(5), Peer("our own empty folder", command(0)), limit, runs)


def namespaces(runs: int) -> Row:
    def command(count: int) -> str:
        return f"trainstack lint {inputs.bundle_of_namespaces(count)}"

    return _scaling("lint a bundle of 500 namespaces", command, 500, runs)


def missing_runtime(runs: int) -> Row:
    def command(count: int) -> str:
        return f"trainstack lint --complete {inputs.jobs_without_runtime(count)}"

    return _scaling("lint 500 jobs that name a missing runtime", command, 500, runs, status=1)


def lint_many(runs: int) -> Row:
    return _scaling("lint 10,000 jobs", lambda count: f"trainstack lint {inputs.jobs(count)}", 10_000, runs)


def render_many(runs: int) -> Row:
    def command(count: int) -> str:
        return f"trainstack render {inputs.jobs(count)}"

    return _scaling("render 10,000 jobs", command, 10_000, runs)


def teams(runs: int) -> Row:
    def command(count: int) -> str:
        return f"trainstack bundle {inputs.recipe_of_teams(count)} -o out; trainstack lint out"

    return _scaling("bundle and lint 100 teams", command, 100, runs)


ROWS: dict[str, Callable[[int], Row]] = {
    "bundle": built_in,
    "first-run": first_run,
    "aicr-recipe": aicr_recipe,
    "fleet": fleet,
    "kubeconform": kubeconform,
    "kubectl": kubectl,
    "submit": submit,
    "namespaces": namespaces,
    "missing-runtime": missing_runtime,
    "lint-10000": lint_many,
    "render-10000": render_many,
    "teams": teams,
}


def _aicr(command: str) -> Peer:
    return Peer("AICR", command if shutil.which("aicr") else None)


def _with_aicrs_catalog(arguments: str) -> str | None:
    catalog = os.environ.get("TRAINSTACK_TEST_AICR")
    return f"trainstack bundle --catalog {shlex.quote(catalog)} -o out {arguments}" if catalog else None


def _crds() -> Path | None:
    named = os.environ.get("TRAINSTACK_TEST_CRDS")
    return Path(named, "trainer-v2.3.0") if named else None


def _lint_beside(peer: Peer, target: Target | None, runs: int) -> Row:
    return timed("lint 1,000 jobs", f"trainstack lint --complete {inputs.jobs(1000)}", peer, target, runs)


def _scaling(work: str, command: Callable[[int], str], count: int, runs: int, *, status: int = 0) -> Row:
    """Our own command, beside itself on a tenth of the input."""
    peer = Peer(f"our own {count // 10:,}", command(count // 10))
    return timed(work, command(count), peer, LINEAR, runs, status=status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=5, help="runs of each command; short ones get thrice as many"
    )
    parser.add_argument("--only", choices=ROWS, nargs="+", action="extend", help="measure these rows alone")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    for name in ("TRAINSTACK_TEST_AICR", "TRAINSTACK_TEST_CRDS"):
        if os.environ.get(name):
            os.environ[name] = os.path.abspath(os.environ[name])
    compileall.compile_dir(Path(trainstack.__file__).parent, quiet=1)  # As an install from a wheel would.
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        for name in dict.fromkeys(options.only or ROWS):
            print(ROWS[name](options.runs), flush=True)


if __name__ == "__main__":
    main()
