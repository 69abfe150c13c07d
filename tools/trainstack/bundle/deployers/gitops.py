"""What the GitOps deployers share: the bundle's place in Git, and a kustomization of their objects."""

import posixpath
from collections.abc import Mapping
from typing import Any

from trainstack.bundlefile.index import BUNDLE_LABEL, BundleIndex
from trainstack.kube.manifest import Object

NAME = "trainstack"
LABELS = {BUNDLE_LABEL: "true"}


def revision(index: BundleIndex) -> str:
    return index.options.get("revision", "main")


def in_repository(index: BundleIndex, path: str = ".") -> str:
    """A path inside the bundle, from the repository's root."""
    return posixpath.normpath(posixpath.join(index.options.get("repoPath", "."), path))


def place_in_git(index: BundleIndex) -> tuple[str, str, str]:
    """The repository, the revision and the folder, each in one spelling, so that bundles can be compared."""
    repo = index.options.get("repo", "").rstrip("/").removesuffix(".git")
    return repo, revision(index).removeprefix("refs/heads/"), in_repository(index)


def kustomized(objects: Mapping[str, list[Object]]) -> dict[str, Any]:
    """These files, and a kustomization that lists them, so that no controller applies the rest."""
    kind = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    return {**objects, "kustomization.yaml": {**kind, "resources": [*objects]}}
