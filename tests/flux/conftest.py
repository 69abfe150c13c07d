import pytest


@pytest.fixture
def awkward_arguments():
    return [
        "two words",
        "'single' \"double\"",
        "$HOME",
        "*",
        "one\ntwo\n",
        "{{id}}",
        "",
        "a;b",
        "--",
        "-n",
        "é\\",
    ]


@pytest.fixture(scope="session")
def bundle(cli, tmp_path_factory):
    """The default bundle."""
    folder = tmp_path_factory.mktemp("flux") / "bundle"
    cli("bundle", "h100-eks-training", "-o", folder).ok()
    return folder
