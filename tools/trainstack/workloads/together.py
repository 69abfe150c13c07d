"""Which of a job's pods run at once, and whether those can be on one node."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from trainstack.documents import dig
from trainstack.kube.manifest import Object, as_map
from trainstack.kube.native.metadata import selects
from trainstack.kube.quantity import parse
from trainstack.kueue import topology
from trainstack.trainer.pods import required_node_terms
from trainstack.trainer.resources import scheduled_requests
from trainstack.workloads.model import Job, Pods

_HOSTNAME = "kubernetes.io/hostname"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_FROM_CONTROLLER = r"job-name$|(jobset\.sigs\.k8s\.io|kubeflow\.org|ray\.io|leaderworkerset\.sigs\.k8s\.io)/"
"""The keys of the labels that controllers give to a job's pods."""
_LARGE_NODE = {"cpu": "256", "memory": "4Ti"}
_MOST_GPUS, _FEWEST_GPUS = 8, 4
"""What the nodes for training usually have. These count where no machine is known."""


def at_once(job: Job, pod_sets: Sequence[Pods]) -> Iterator[list[Pods]]:
    """Groups of these sets that have several pods running at once.

    Single pods that only prepare a later stage, as the initializers do, may as well take turns.
    """
    ended = _ended_before(job)
    stages = set().union(*ended.values())
    for first in pod_sets:
        group = [first]
        for other in (each for each in pod_sets if each is not first):
            pairs = ((one.name, two.name) for each in group for one, two in ((each, other), (other, each)))
            if not any(one in ended.get(two, ()) for one, two in pairs):
                group.append(other)
        take_turns = all(each.count == 1 and each.name in stages for each in group)
        if sum(each.count for each in group) > 1 and not take_turns:
            yield [each for each in pod_sets if each in group]


def _ended_before(job: Job) -> dict[str, set[str]]:
    """For each replicated job, those that are complete when it starts."""
    ended: dict[str, set[str]] = {}
    for entry in job.spec.get("replicatedJobs", ()) if job.is_job_set else ():
        needs = entry.get("dependsOn", ())
        own = {each["name"] for each in needs if each["status"] == "Complete"}
        ended[entry["name"]] = own.union(*(ended.get(each["name"], ()) for each in needs))
    return ended


def are_on_one_node(group: Sequence[Pods]) -> bool:
    """Whether they all name one node, or ask to be on the node of other pods."""
    if len(group) == 1 and group[0].annotations.get(topology.REQUIRED) == _HOSTNAME:
        return True
    leaders = [each for each in group if not _terms(each, "podAffinity")]
    nodes = {_labels_of_node(each).get(_HOSTNAME) for each in leaders}
    return sum(each.count for each in leaders) <= 1 or (len(nodes) == 1 and None not in nodes)


def why_apart(group: Sequence[Pods]) -> str | None:
    """Why they need several nodes, or will likely get them. None if they may well share one."""
    for one, other in combinations(map(_labels_of_node, group), 2):
        if key := next((key for key in one if other.get(key, one[key]) != one[key]), None):
            return f"they ask for nodes that differ in {key}"
    pairs = [(one, other) for one in group for other in group if one is not other or one.count > 1]
    if any(_avoids(*pair) for pair in pairs):
        return "they ask to be on different nodes"
    if any(_host_ports(one) & _host_ports(other) for one, other in pairs):
        return "they use the same port of their node"
    return _too_large(group)


def _labels_of_node(pods: Pods) -> dict[str, str]:
    """Those whose value the pods prescribe. A node's name counts as its host name."""
    terms = required_node_terms(pods.spec)
    rules = [x for part in ("matchExpressions", "matchFields") for term in terms for x in term.get(part, ())]
    labels = {
        _HOSTNAME if rule["key"] == "metadata.name" else rule["key"]: rule["values"][0]
        for rule in (rules if len(terms) == 1 else ())
        if rule["operator"] == "In" and len(rule.get("values", ())) == 1
    }
    labels |= pods.spec.get("nodeSelector", {})
    return labels | ({_HOSTNAME: pods.spec["nodeName"]} if pods.spec.get("nodeName") else {})


def _terms(pods: Pods, kind: str) -> list[Object]:
    terms = dig(pods.spec, "affinity", kind, _REQUIRED, default=())
    return [each for each in terms if each.get("topologyKey") == _HOSTNAME]


def _avoids(pods: Pods, other: Pods) -> bool:
    spread = [
        each
        for each in pods.spec.get("topologySpreadConstraints", ())
        if (each.get("topologyKey"), each.get("whenUnsatisfiable")) == (_HOSTNAME, "DoNotSchedule")
        and each.get("maxSkew", 1) < other.count
    ]
    selectors = (each.get("labelSelector") for each in (*_terms(pods, "podAntiAffinity"), *spread))
    return any(each is not None and selects(each, _labels(other, each)) for each in selectors)


def _labels(pods: Pods, selector: Object) -> Object:
    """The pods' labels. A selector that names a controller's label is taken to mean their own job."""
    asked = {
        rule["key"]: (rule.get("values") or [""])[0] for rule in selector.get("matchExpressions", ())
    } | selector.get("matchLabels", {})
    added = {key: value for key, value in asked.items() if re.search(_FROM_CONTROLLER, key)}
    return added | as_map(dig(pods.template, "metadata", "labels"))


def _host_ports(pods: Pods) -> set[tuple[int, str]]:
    field = "containerPort" if pods.spec.get("hostNetwork") else "hostPort"
    ports = (port for each in pods.spec.get("containers", ()) for port in each.get("ports", ()))
    return {(port[field], port.get("protocol", "TCP")) for port in ports if port.get(field)}


def _too_large(group: Sequence[Pods]) -> str | None:
    machine = group[0].scope.machine
    gpus = [(sum(map(pods.gpus, pods.spec.get("containers", ()))), pods.count) for pods in group]
    node = "a node" if machine.gpus else "a usual node"
    if sum(each * count for each, count in gpus) > (machine.gpus or _MOST_GPUS):
        return f"together they ask for more GPUs than {node} has"
    if not machine.gpus and sum(count for each, count in gpus if each >= _FEWEST_GPUS) > 1:
        return f"with {_FEWEST_GPUS} GPUs each they will likely get a node each"
    requests = [(scheduled_requests(pods.spec), pods.count) for pods in group]
    for name, usual in _LARGE_NODE.items():
        asked = sum(each[name].nanos * count for each, count in requests if name in each)
        if asked > machine.amounts.get(name, parse(usual)).nanos:
            return f"together they ask for more {name} than {node} has"
    return None
