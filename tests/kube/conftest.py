import pytest

from support.dry_run import DryRun


@pytest.fixture
def server(cluster):
    if not cluster.server:
        pytest.skip("the dry runs need a control plane that the tests started")
    connection = DryRun(cluster)
    yield connection
    connection.close()


@pytest.fixture
def trainer_crds(upstream_crds):
    """`trainer_crds("2.3")` is the folder of that release's CRDs."""
    return lambda version: (
        next(upstream_crds.glob(f"trainer-v{version}.*"), None)
        or pytest.skip(f"TRAINSTACK_TEST_CRDS has no trainer-v{version}.*")
    )
