"""What tests share: running commands, and a throw-away Kubernetes control plane."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "cases"
