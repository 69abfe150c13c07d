import contextlib
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.commands import run, trainstack
from support.control_plane import Cluster
from support.controllers import Controllers, stand_in_controllers
from support.stand_ins import catalog_pointing_at, chart_repository, stand_in_chart, stand_in_charts

TRAINER_VERSIONS = ("2.2.1", "2.3.0")


@dataclass
class Site:
    """An empty cluster, and a chart repository on loopback that the default bundle is pointed at."""

    cluster: Cluster
    controllers: Controllers
    data: Path
    folder: Path

    def bundle(self, *flags):
        trainstack("bundle", "h100-eks-training", "--data", self.data, "-o", self.folder, *flags).ok()

    def script(self, name, *args, **env):
        return run(
            self.folder / name, *args, env={**self.cluster.env, "WEBHOOK_PAUSE": 1, "TIMEOUT": "3m", **env}
        )

    def install(self, *flags):
        self.bundle(*flags)
        return self.script("install.sh").ok()

    def helm(self, *args):
        return run("helm", *args, env=self.cluster.env).ok()

    def runtimes(self):
        return {
            each["metadata"]["name"]: each for each in self.cluster.get("clustertrainingruntimes")["items"]
        }

    def uids(self):
        return {name: each["metadata"]["uid"] for name, each in self.runtimes().items()}


@pytest.fixture
def make_site(request, helm, empty_cluster, tmp_path):
    """`make_site(real=True)` serves the real Trainer charts. Every other chart is a stand-in."""

    def make(*, real=False):
        components = trainstack("recipe", "h100-eks-training", "--format", "json").ok().json["components"]
        charts = stand_in_charts(
            tmp_path, [each for each in components if each["name"] != "kubeflow-trainer"]
        )
        for version in TRAINER_VERSIONS:
            if real:
                charts.append(request.getfixturevalue("upstream_chart")("kubeflow-trainer", version))
            else:
                charts.append(stand_in_chart(tmp_path, "kubeflow-trainer", version))
        address = stack.enter_context(chart_repository(helm, tmp_path / "repository", charts))
        controllers = stack.enter_context(stand_in_controllers(empty_cluster))
        data = catalog_pointing_at(tmp_path / "data", address, components)
        return Site(empty_cluster, controllers, data, tmp_path / "a bundle")

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture(params=["stand-in", "real"])
def site(request, make_site):
    return make_site(real=request.param == "real")
