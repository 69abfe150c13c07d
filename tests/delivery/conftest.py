"""Stand-in charts, and repositories on loopback that serve them."""

import os
from pathlib import Path

import pytest

from support.commands import write_files
from support.stand_ins import stand_in_charts
from trainstack.documents import dump


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each test has a chart cache of its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def components(cli):
    return cli("recipe", "h100-eks-training", "--format", "json").ok().json["components"]


@pytest.fixture(scope="session")
def charts(tmp_path_factory, components):
    """A folder with a stand-in for each upstream chart of h100-eks-training. No test changes it."""
    folder = tmp_path_factory.mktemp("charts")
    with pytest.MonkeyPatch.context() as patch:
        # Trainer's real CRDs take most of an install's time, and the tests of the real chart have them.
        patch.setenv("TRAINSTACK_TEST_CRDS", str(folder))
        stand_in_charts(folder, components)
    for each in components:
        if "chart" in each and each["name"] != "kubeflow-trainer":
            write_files(folder / f"{each['chart']}-{each['version']}", {"values.yaml": dump(each["values"])})
    return folder


@pytest.fixture
def make(cli, tmp_path):
    """`make(*flags)` writes h100-eks-training into the folder `name`, and returns that."""

    def write(*flags, name="bundle"):
        cli("bundle", "h100-eks-training", *flags, "-o", tmp_path / name).ok()
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def gitops_crds():
    named = os.environ.get("TRAINSTACK_TEST_GITOPS_CRDS")
    return (
        Path(named)
        if named
        else pytest.skip("TRAINSTACK_TEST_GITOPS_CRDS does not name Argo CD's and Flux CD's CRDs")
    )
