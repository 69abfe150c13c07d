"""Small Kueue objects for tests of lint."""

from support.job_kinds import custom
from support.linting import lint_json, manifest
from trainstack.documents import dump, dump_all

ERROR, WARNING = "error", "warning"
GPU, KUEUE = "nvidia.com/gpu", "kueue.x-k8s.io"
HOME = {"namespace": "llm"}


def kueue(kind, name, namespace=None, version="v1beta2", **spec):
    return custom(
        f"{KUEUE}/{version}", kind, spec, {"name": name, **({"namespace": namespace} if namespace else {})}
    )


def holder(name, *flavors, kind="ClusterQueue", resource=GPU, **spec):
    """Each of `flavors` is the fields of one quota."""
    entries = [{"name": f"f{at}", "resources": [{"name": resource, **x}]} for at, x in enumerate(flavors)]
    spec = {"namespaceSelector": {}, **spec} if kind == "ClusterQueue" else spec
    return kueue(kind, name, resourceGroups=[{"coveredResources": [resource], "flavors": entries}], **spec)


def quota(nominal, **limits):
    return {"nominalQuota": nominal, **{f"{name}Limit": amount for name, amount in limits.items()}}


LOCAL = kueue("LocalQueue", "default", "llm", clusterQueue="llm")
FLAVORS = [kueue("ResourceFlavor", name) for name in ("f0", "f1")]
SETUP = [LOCAL, holder("llm", quota(16)), *FLAVORS]


def configuration(*frameworks, **fields):
    """Kueue's ConfigMap."""
    integrations = {"frameworks": list(frameworks or ["batch/job"])}
    data = {"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration", "integrations": integrations}
    return manifest("ConfigMap", "kueue", data={"controller_manager_config.yaml": dump(data | fields)})


def labelled(**labels):
    return {**HOME, "labels": {f"{KUEUE}/{key.replace('_', '-')}": value for key, value in labels.items()}}


def unchecked(objects, *flags):
    report = lint_json("-", *flags, stdin=dump_all(objects))
    assert report["findings"] == []
    return [each["reason"] for each in report["unchecked"]]
