"""The recipe's constraints, measured on the API server and on the nodes."""

import re
from collections.abc import Callable, Iterator, Sequence

from trainstack.bundlefile.index import BundleIndex
from trainstack.cluster.checks import Judgement, Result
from trainstack.cluster.live import Live, label
from trainstack.cluster.nodes import OS_RELEASE, describe, driver_version
from trainstack.documents import dig, spelling
from trainstack.kube.manifest import Object
from trainstack.recipe.constraints import satisfies

# How `osImage` starts, where its first word is not the ID of /etc/os-release.
_OS_IDS = {
    "amazon linux": "amzn",
    "container-optimized os": "cos",
    "red hat enterprise linux coreos": "rhcos",
    "red hat": "rhel",
    "microsoft azure linux": "azurelinux",
    "cbl-mariner": "mariner",
    "oracle linux": "ol",
    "suse linux enterprise": "sles",
}


def check_constraints(live: Live, index: BundleIndex, nodes: Sequence[Object]) -> Iterator[Result]:
    for constraint in index.constraints:
        name, wanted = spelling(constraint.get("name")), spelling(constraint.get("value"))
        outcome: Judgement
        if name == "K8s.server.version":
            met = satisfies(live.version, wanted)
            outcome = "pass" if met else "fail", f"Needs {wanted}, and found {live.version}."
        elif name in _ON_NODES:
            outcome = _on_nodes(nodes, _ON_NODES[name], wanted)
        elif name == "GPU.smi.driver" and any(map(driver_version, nodes)):
            outcome = _on_nodes(nodes, driver_version, wanted)
        else:
            outcome = "skip", f"Needs {wanted}, which the API server can't tell. Check it by hand."
        yield Result("constraint", name, *outcome)


def _on_nodes(nodes: Sequence[Object], measure: Callable[[Object], str], wanted: str) -> Judgement:
    if not nodes:
        return "skip", f"Needs {wanted}, and there is no node to look at."
    if found := describe(
        [node for node in nodes if measure(node) and not satisfies(measure(node), wanted)], measure
    ):
        return "fail", f"Needs {wanted}, but found {found}. Change the nodes' image, or the bundle's --os."
    if silent := describe(nodes, lambda node: None if measure(node) else "not reported"):
        return "warn", f"Needs {wanted}, but it is {silent}. Check it by hand."
    return "pass", f"Needs {wanted}, and found {', '.join(sorted(set(map(measure, nodes))))}."


def _node_info(node: Object, key: str) -> str:
    return str(dig(node, "status", "nodeInfo", key, default=""))


def _os_id(node: Object) -> str:
    image = _node_info(node, "osImage").lower()
    known = (os_id for start, os_id in _OS_IDS.items() if image.startswith(start))
    return label(node, f"{OS_RELEASE}ID") or next(known, image.partition(" ")[0])


def _os_version(node: Object) -> str:
    """`Ubuntu 24.04.2 LTS` has the version 24.04, and `Amazon Linux 2023.6.20250115` has 2023."""
    pattern = r"\b[0-9]+" if _os_id(node) == "amzn" else r"\b[0-9]+(\.[0-9]+)?"
    match = re.search(pattern, _node_info(node, "osImage"))
    return label(node, f"{OS_RELEASE}VERSION_ID") or (match[0] if match else "")


_ON_NODES: dict[str, Callable[[Object], str]] = {
    "OS.release.ID": _os_id,
    "OS.release.VERSION_ID": _os_version,
    "OS.sysctl./proc/sys/kernel/osrelease": lambda node: _node_info(node, "kernelVersion"),
}
