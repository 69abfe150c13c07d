"""Small catalogs for tests."""

from support.commands import write_files
from trainstack.documents import API_VERSION, dump


def overlay(name, *refs, kind="RecipeMetadata", **spec):
    if refs:
        spec["componentRefs"] = list(refs)
    return dump({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})


def registry(*names, api_version=API_VERSION, **fields):
    """Charts at version 1.0.0. `fields` go into every entry."""
    helm = {"defaultRepository": "https://charts.example.test", "defaultVersion": "1.0.0"}
    components = [{"name": name, "helm": helm, **fields} for name in names]
    return dump({"apiVersion": api_version, "kind": "ComponentRegistry", "components": components})


def team_manifest(folder, name, text):
    """A `--data` folder that adds one manifest to the runtimes release."""
    ref = {"name": "training-runtimes", "manifestFiles": [f"manifests/{name}"]}
    return write_files(
        folder, {"overlays/team.yaml": overlay("team", ref, criteria={}), f"manifests/{name}": text}
    )


def config_map(name="team", **fields):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, **fields}
