"""The walkthrough on a real API server, with stand-in charts. tests/pods follows it with real controllers."""

import os
import sys
from pathlib import Path

import pytest

from support import walkthrough
from support.commands import run, write_files
from support.controllers import stand_in_controllers
from support.nodes import node, set_nodes
from support.objects import DEFAULT_ACCOUNT, job_crds
from support.stand_ins import stand_in_charts
from support.teams import QUEUE_LABEL, kueue_crds
from trainstack.documents import dump_all, merge

pytestmark = pytest.mark.install


def test_every_command_runs(cli, helm4, empty_cluster, tmp_path, monkeypatch):
    cluster, bundle, charts = empty_cluster, tmp_path / walkthrough.BUNDLE, tmp_path / "charts"
    monkeypatch.setenv("TRAINSTACK_TEST_CRDS", str(tmp_path))  # With these, a test can write a status.
    path = os.pathsep.join([str(Path(sys.executable).parent), str(helm4.parent), os.environ["PATH"]])
    env = {**cluster.env, "PATH": path, "WEBHOOK_PAUSE": 1}

    def shell(script):
        done = run("bash", "-euo", "pipefail", "-c", script, cwd=tmp_path, env=env, timeout=900)
        if script.startswith("kubectl create -f"):
            make_its_pods()
        elif "create secret" in script:
            complete = '{"status": {"conditions": [{"type": "Complete", "status": "True"}]}}'
            cluster.kubectl("patch", "trainjob/hello", "-n", "llm", "--type=merge", "-p", complete).ok()
        return done

    def make_its_pods():
        """As Trainer, JobSet and the scheduler would."""
        (jobset,) = cli("render", tmp_path / "job.yaml", "--bundle", bundle).ok().objects
        spec = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
        labels = {"jobset.sigs.k8s.io/jobset-name": "hello", "jobset.sigs.k8s.io/replicatedjob-name": "node"}
        jobset["metadata"]["labels"] = {QUEUE_LABEL: "default"}
        cluster.apply(merge(DEFAULT_ACCOUNT, {"metadata": {"namespace": "llm"}}), jobset)
        for index in (0, 1):
            metadata = {"name": f"hello-node-0-{index}", "namespace": "llm", "labels": labels}
            cluster.apply(
                {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | {"nodeName": "kind"}}
            )

    shell(walkthrough.blocks("sh")).ok()
    components = cli("recipe", tmp_path / "recipes/laptop.yaml", "--format=json").ok().json["components"]
    for chart in stand_in_charts(charts, components):
        crds = kueue_crds() if chart.name.startswith("kueue") else job_crds()[1:]
        write_files(chart, {"crds/more.yaml": dump_all(crds).encode()})
    cli("vendor", bundle, "--charts", charts).ok()
    set_nodes(cluster, node("kind", machine="", offers={}, taints=()))
    with stand_in_controllers(cluster):
        walkthrough.follow_on_a_cluster(shell)
