import pytest

from support.recording import Site


@pytest.fixture(scope="module")
def site(cluster, program, tmp_path_factory):
    """Its recorder has not been started."""
    program("openssl")
    if not cluster.server:
        pytest.skip("these tests play the kubelets, so they need a control plane of their own")
    with Site(cluster, tmp_path_factory.mktemp("site")) as made:
        yield made
