"""Node objects, as a kubelet and its device plugins would report them."""

import json

EFA = "vpc.amazonaws.com/efa"
GPU = "nvidia.com/gpu"
P5 = {GPU: "8", EFA: "32"}
UBUNTU = {"osImage": "Ubuntu 24.04.2 LTS", "kernelVersion": "6.8.0-1021-aws", "architecture": "amd64"}
GPU_TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}


def node(name, *, machine="p5.48xlarge", offers=P5, taints=(GPU_TAINT,), labels=None, ready="True", **info):
    labels = {"node.kubernetes.io/instance-type": machine, **(labels or {})}
    resources = {"cpu": "192", **offers}
    status = {
        "capacity": resources,
        "allocatable": resources,
        "nodeInfo": UBUNTU | info,
        "conditions": [{"type": "Ready", "status": ready}],
    }
    metadata = {"name": name, "labels": {key: value for key, value in labels.items() if value}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": {"taints": taints},
        "status": status,
    }


def set_nodes(cluster, *nodes):
    """Replace the nodes of a control plane that the tests started."""
    assert cluster.server, "the nodes of a real cluster are not ours to replace"
    cluster.kubectl("delete", "--raw", "/api/v1/nodes").ok()
    if nodes:
        listed = {"apiVersion": "v1", "kind": "List", "items": nodes}
        cluster.kubectl("create", "--validate=false", "-f", "-", stdin=json.dumps(listed)).ok()
