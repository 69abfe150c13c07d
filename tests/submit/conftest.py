import pytest

from support import submitting
from support.commands import trainstack, write_files


@pytest.fixture(scope="module")
def logins(cluster, tmp_path_factory):
    if not cluster.server:
        pytest.skip("these tests need a control plane of their own")
    return submitting.install(cluster, tmp_path_factory.mktemp("site"))


@pytest.fixture
def project(tmp_path):
    return write_files(tmp_path / "project", {"train.py": "print(1)\n"})


@pytest.fixture
def submit(logins, project):
    """`trainstack submit` in the project's folder, as a member."""

    def run(*args, team="llm", env=None):
        return trainstack("submit", "--kubeconfig", logins[team], *args, cwd=project, env=env)

    return run


@pytest.fixture
def trial(submit):
    """The objects of a dry run. The TrainJob is the last."""
    return lambda *args, **options: submit("--dry-run", "--format=json", *args, **options).ok().json["items"]
