import pytest

from support import ROOT
from support.commands import read_files
from trainstack import api

JOB = ROOT / "examples" / "torch.yaml"


def test_the_api_agrees_with_the_commands(cli, default_bundle, tmp_path):
    api.bundle(api.resolve(spec={"criteria": {"service": "eks", "accelerator": "h100"}}), tmp_path / "b")
    assert read_files(tmp_path / "b") == read_files(default_bundle)
    printed = cli("render", JOB, "--bundle", default_bundle, "--format", "json").ok().json
    assert api.render(JOB, bundle=default_bundle) == printed["items"]
    assert not api.lint(JOB, bundle=default_bundle, complete=True, strict=True).failed
    assert api.lint(JOB, complete=True).failed


def test_errors():
    with pytest.raises(api.TrainstackError, match=r"spec\.criteria\.service: unknown service 'esk'"):
        api.resolve(spec={"criteria": {"service": "esk"}})
    with pytest.raises(api.RefusedError) as refused:
        api.render(JOB)
    assert refused.value.findings[0].path.startswith("spec.runtimeRef")
