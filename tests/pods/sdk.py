"""Calls the Kubeflow SDK through sdk_client.py."""

import json
from pathlib import Path

import pytest

from support import ROOT

SDK = ROOT / ".venv" / "sdk"


def call(training, action, kubeconfig=None, **arguments):
    """As the cluster's administrator, unless `kubeconfig` names another's."""
    if not (SDK / ".installed").exists():
        pytest.skip("the Kubeflow SDK is not installed: run make pod-programs")
    client = Path(__file__).with_name("sdk_client.py")
    user = ("env", f"KUBECONFIG={kubeconfig}") if kubeconfig else ()
    return training.cluster.run(*user, SDK / "bin" / "python", "-I", client, action, json.dumps(arguments))
