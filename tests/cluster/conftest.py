import functools
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from support.commands import trainstack
from support.objects import DEFAULT_ACCOUNT
from trainstack.cluster import connection


@dataclass(frozen=True)
class Report:
    code: int
    checks: list

    def of(self, status):
        """The messages of the checks with this status, by "CHECK SUBJECT"."""
        return {
            f"{each['check']} {each['subject']}": each["message"]
            for each in self.checks
            if each["status"] == status
        }

    @property
    def failures(self):
        return self.of("fail")

    @property
    def warnings(self):
        return self.of("warn")


@pytest.fixture(scope="module")
def cluster(cluster):
    if not cluster.server:
        pytest.skip("these tests replace nodes and releases, so they need a control plane of their own")
    cluster.apply(DEFAULT_ACCOUNT)
    return cluster


@pytest.fixture
def ask(cluster):
    """`ask("status", bundle)` runs the command and gives its `Report`."""
    return _asking(cluster)


@pytest.fixture(scope="module")
def module_ask(cluster):
    """`ask`, for fixtures that a module's tests share."""
    return _asking(cluster)


def _asking(cluster):
    def run(command, bundle, *flags, kubeconfig=cluster.kubeconfig):
        result = trainstack(command, bundle, "--kubeconfig", kubeconfig, "--format", "json", *flags)
        assert result.code in (0, 1), result.err
        assert result.json["ok"] == (result.code == 0)
        return Report(result.code, result.json["checks"])

    return run


@pytest.fixture(scope="session")
def bundle_of(tmp_path_factory):
    """`bundle_of(*arguments)` writes that bundle, once."""

    @functools.cache
    def write(*arguments):
        folder = tmp_path_factory.mktemp("bundle") / "bundle"
        trainstack("bundle", *arguments, "-o", folder).ok()
        return folder

    return write


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between a request's tries, on a clock that moves by them alone."""
    taken = []
    monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken)))
    return taken
