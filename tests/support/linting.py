"""Building small charts and reading lint's findings."""

from support.commands import trainstack, write_files
from trainstack.documents import dump_all

API_VERSIONS = {
    "Job": "batch/v1",
    "Deployment": "apps/v1",
    "Widget": "example.com/v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    **dict.fromkeys(("Role", "RoleBinding"), "rbac.authorization.k8s.io/v1"),
}


def write_chart(folder, files, name="demo", version="1.0.0"):
    """A chart with these files, and a Chart.yaml unless they have one."""
    return write_files(folder, {"Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: {version}\n", **files})


def lint_json(*args, **options):
    result = trainstack("lint", "--format", "json", *args, **options)
    assert result.code in (0, 1), result.err
    return result.json


def found(*args, keys=("rule",), **options):
    """All findings of a run: their rule ids, or tuples of the given keys."""
    rows = [tuple(finding[key] for key in keys) for finding in lint_json(*args, **options)["findings"]]
    return [row[0] for row in rows] if len(keys) == 1 else rows


def manifest(kind, name, hook=None, policy=None, weight=None, annotations=None, namespace=None, **fields):
    given = {"helm.sh/hook": hook, "helm.sh/hook-delete-policy": policy, "helm.sh/hook-weight": weight}
    notes = {**{key: value for key, value in given.items() if value is not None}, **(annotations or {})}
    metadata = {"name": name, "namespace": namespace, "annotations": notes}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": API_VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


def pod_template(container=None, **spec):
    containers = [{"name": "main", "image": "example.com/app:1", **(container or {})}]
    return {"metadata": {"labels": {"app": "demo"}}, "spec": {"containers": containers, **spec}}


def job(*hook, name="migrate", container=None, pod=None, **options):
    template = pod_template(container, restartPolicy="Never", **(pod or {}))
    return manifest("Job", name, *hook, spec={"template": template}, **options)


def deployment(container=None, **pod):
    spec = {"selector": {"matchLabels": {"app": "demo"}}, "template": pod_template(container, **pod)}
    return manifest("Deployment", "web", spec=spec)


def widget_crd(*hook, **options):
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}
    return manifest("CustomResourceDefinition", "widgets.example.com", *hook, spec=spec, **options)


def as_yaml(*objects):
    return dump_all(objects)
