"""A manifest that only calls Python gives the same objects with Jinja and without."""

import shutil
import subprocess
import sys

from support.commands import read_files, write_files
from trainstack.documents import data_root


def test_a_teams_copy_of_such_a_manifest_gives_the_same_objects(cli, tmp_path):
    for folder in ("runtimes", "flux"):
        ignore = shutil.ignore_patterns("_*.j2")
        shutil.copytree(
            data_root() / "manifests" / folder, tmp_path / "data/manifests" / folder, ignore=ignore
        )

    def objects(name, *flags):
        cli("bundle", "h100-eks-training", "--with", "kueue", "-o", tmp_path / name, *flags).ok()
        files = read_files(tmp_path / name)
        return {path: text for path, text in files.items() if "templates/" in path or "examples/" in path}

    ours = objects("ours")
    assert any("clustertrainingruntime-torch-distributed" in path for path in ours)
    assert objects("copy", "--data", tmp_path / "data") == ours


def test_the_default_bundle_loads_no_jinja(tmp_path):
    program = (
        "import sys; from trainstack import api; api.bundle('h100-eks-training', sys.argv[1]);"
        "print('jinja2' in sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", program, tmp_path / "b"], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("False\n", "")


def test_a_value_that_a_teams_own_schema_lets_through_gets_an_error(cli, tmp_path):
    data = write_files(tmp_path / "data", {"recipes/components/training-runtimes/settings.schema.json": "{}"})
    flags = ("--data", data, "--set", "runtimes:runtimes.torch-distributed.image=3")
    result = cli("bundle", "kind-training", *flags, "-o", tmp_path / "b")
    assert result.code == 2
    assert "manifests/runtimes/machine.yaml.j2:1: the template failed: " in result.err
