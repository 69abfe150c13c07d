import shutil
from urllib.parse import urlsplit

import pytest

from support.commands import trainstack
from support.objects import DEFAULT_ACCOUNT
from trainstack.documents import read_file
from trainstack.resident.client import Client


@pytest.fixture(scope="session")
def watchdog_objects(tmp_path_factory):
    """`watchdog_objects(*flags)` gives those of a new bundle, by kind."""

    def build(*flags):
        folder = tmp_path_factory.mktemp("watchdog") / "bundle"
        trainstack("bundle", "kind-training", *flags, "-o", folder).ok()
        found = (read_file(path)[0].data for path in folder.rglob("*-trainstack-watchdog.yaml"))
        return {each["kind"]: each for each in found}

    return build


@pytest.fixture(scope="module")
def api(cluster, watchdog_objects, tmp_path_factory):
    """A client with the rights that a bundle with Kueue gives the watchdog."""
    if not cluster.server:
        pytest.skip("these tests write the status of pods, so they need a control plane of their own")
    objects = watchdog_objects("--with", "kueue")
    account, place = objects["ServiceAccount"]["metadata"]["name"], ("--namespace", "kubeflow-system")
    cluster.kubectl("create", "namespace", place[1]).ok()
    cluster.kubectl("create", "serviceaccount", account, *place).ok()
    cluster.apply(DEFAULT_ACCOUNT, objects["ClusterRole"], objects["ClusterRoleBinding"])
    folder = tmp_path_factory.mktemp("account")
    (folder / "token").write_text(cluster.kubectl("create", "token", account, *place).ok().out)
    shutil.copy(cluster.ca_file, folder / "ca.crt")
    return Client("127.0.0.1", urlsplit(cluster.server).port, folder)
