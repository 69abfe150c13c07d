"""Measures what the agent costs a job, and prints the second table of docs/benchmark.md.

`memory` needs Linux. `pods` starts the rig, so it needs what docs/pod-tests.md lists.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmark_table import COST_HEADER, cost_row, peak_mib
from trainstack.documents import dump
from trainstack.trainer.constants import ANCESTOR_LABEL, NODE, TRAIN_JOB, TRAINER, TRAINER_API

TESTS = Path(__file__).resolve().parent.parent / "tests"
AGENTS = 256
_IMAGE = "local.invalid/program:benchmark"
# As a real program, it takes a while to load, and then needs the address of pod 0.
PROGRAM = """
sleep 3
until getent hosts "$HOST_0"; do sleep 0.1; done
touch "/data/started-$HOSTNAME"
until [ -e "/data/finish-${HOSTNAME%-*}" ]; do sleep 0.05; done
"""


def memory(runs: int) -> Iterator[str]:
    """The peak of pod 0's agent and verdict, from the gate to the end of every program."""
    with import_module("support.agents").Job(AGENTS, gather=600, hold=60, simple=True) as job:
        pods = [job.pod(index) for index in range(AGENTS)]
        for pod in pods:
            pod.run(["sleep", "600"], seconds=600)
        for pod in pods:
            pod.await_question()
        verdict = peak_mib(pods[0].verdict.pid)
        for pod in pods:
            pod.program.terminate()
        if codes := {pod.verdict.wait(120) for pod in pods} - {0}:
            sys.exit(f"a verdict was {codes.pop()}")
        yield cost_row(
            f"memory on pod 0, with {AGENTS} agents", peak_mib(pods[0].agent.pid) + verdict, "MiB", 64
        )


def pods(runs: int) -> Iterator[str]:
    """A two-pod job on the bundle's runtime, beside the same job on one with nothing but its program."""
    with _training() as training:
        data = training.shared_claim("data")
        for framework in ("torch", "jax"):
            training.apply(_bare_runtime(framework))
            kinds = [(f"{framework}-distributed", "ClusterTrainingRuntime"), (framework, "TrainingRuntime")]
            rounds = [[_once(training, data, *kind, turn) for kind in kinds] for turn in range(runs + 1)][1:]
            for at, part in enumerate(("start", "end")):
                ours, bare = (statistics.median(each[side][at] for each in rounds) for side in (0, 1))
                yield cost_row(f"added to a {framework} job's {part}", ours - bare, "s", 3)


@contextlib.contextmanager
def _training() -> Iterator[Any]:
    rigs, kinds = import_module("pods.rig.cluster"), import_module("pods.controllers")
    if reason := rigs.obstacle() or (not kinds.are_at_hand() and f"set {', '.join(kinds.NEEDED)}"):
        sys.exit(f"pods: {reason}")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "rig").mkdir()
        rig = rigs.Rig(Path(folder) / "rig")
        try:
            rig.start(2)
            rig.start_nodes(rigs.CONTROLLERS_NODE)
            training = import_module("pods.training").Training(rig, kinds.Real(rig), Path(folder), {})
            training.install()
            training.use_image(_IMAGE, "debian")
            yield training
        finally:
            rig.stop()


def _bare_runtime(framework: str) -> dict[str, Any]:
    pod = {"restartPolicy": "Never", "containers": [{"name": NODE, "image": _IMAGE}]}
    job = {"metadata": {"labels": {ANCESTOR_LABEL: TRAINER}}, "spec": {"template": {"spec": pod}}}
    spec = {
        "mlPolicy": {framework: {}},
        "template": {"spec": {"replicatedJobs": [{"name": NODE, "template": job}]}},
    }
    metadata = {"name": framework, "namespace": "default"}
    return {"apiVersion": TRAINER_API, "kind": "TrainingRuntime", "metadata": metadata, "spec": spec}


def _once(training: Any, data: Path, runtime: str, kind: str, turn: int) -> tuple[float, float]:
    """Seconds from the job's creation until both programs work, and from their end until it is Complete."""
    name = f"{runtime}-{turn}"
    env = [{"name": "HOST_0", "value": f"{name}-node-0-0.{name}"}]
    trainer = {"numNodes": 2, "image": _IMAGE, "command": ["bash", "-c", PROGRAM], "env": env}
    spec = {"runtimeRef": {"name": runtime, "kind": kind}, "trainer": trainer}
    pod = {
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "containers": [{"name": NODE, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
    }
    jobs = [{"name": NODE, "template": {"spec": {"template": {"spec": pod}}}}]
    patch = {
        "manager": "trainstack.io/benchmark",
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}},
    }
    trainjob = {"apiVersion": TRAINER_API, "kind": TRAIN_JOB, "metadata": {"name": name}}
    kubectl = training.cluster.kubectl
    kubectl(
        "create", "--filename=-", stdin=dump({**trainjob, "spec": {**spec, "runtimePatches": [patch]}})
    ).ok()
    created = time.monotonic()
    wait_for = import_module("support.agents").wait_for
    wait_for(lambda: len(list(data.glob(f"started-{name}-node-*"))) == 2, f"{name} to start", 300)
    started = time.monotonic()
    time.sleep(3 + turn % 5 / 5)  # The kubelet looks at its containers once a second.
    finished = time.monotonic()
    (data / f"finish-{name}-node-0").touch()
    kubectl("wait", f"trainjob/{name}", "--for=condition=Complete", "--timeout=100s").ok()
    return started - created, time.monotonic() - finished


def main() -> None:
    parts = {"memory": memory, "pods": pods}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7, help="jobs on each runtime")
    parser.add_argument("--only", choices=parts, help="measure this part alone")
    options = parser.parse_args()
    sys.path.append(str(TESTS))
    print(COST_HEADER, flush=True)
    for name in [options.only] if options.only else parts:
        for row in parts[name](options.runs):
            print(row, flush=True)


if __name__ == "__main__":
    main()
