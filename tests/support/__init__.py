"""What tests share: running commands, and a throw-away Kubernetes control plane."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "cases"

_POD = ("spec", "template", "spec", "replicatedJobs", 0, "template", "spec", "template", "spec")
RUNTIME_IMAGE = (*_POD, "containers", 0, "image")
