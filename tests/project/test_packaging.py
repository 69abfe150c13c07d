"""An installed trainstack needs no checkout. These tests use the package index, as any install does."""

import shutil
import sys

import pytest

from support import ROOT
from support.commands import read_files, run

PACKAGED = ("overlays", "recipes", "manifests", "charts", "tools")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_makes_the_same_bundle(source, program, default_bundle, tmp_path):
    checkout = tmp_path / "checkout"
    for folder in PACKAGED:
        shutil.copytree(ROOT / folder, checkout / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, checkout)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", checkout).ok()
        requirement = next(tmp_path.glob("dist/*.whl"))
    else:
        git = (program("git"), "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.test")
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            run(*git, *command).ok()
        requirement = f"git+{checkout.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv").ok()
    install = ("--python", tmp_path / "venv/bin/python", "install", "--no-compile", requirement)
    run(sys.executable, "-m", "pip", *install).ok()
    shutil.rmtree(checkout)
    installed = tmp_path / "venv/bin/trainstack"
    run(installed, "bundle", "h100-eks-training", "-o", "bundle", cwd=tmp_path).ok()
    assert read_files(tmp_path / "bundle") == read_files(default_bundle)
    run(installed, "render", "bundle/examples", "--bundle", "bundle", cwd=tmp_path).ok()
    run(installed, "lint", "--explain", "yaml/syntax", cwd=tmp_path).ok()
