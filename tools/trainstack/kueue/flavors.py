"""Whether a ResourceFlavor takes a set of pods, by its topology, its taints and its node labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from trainstack.documents import FieldPath, did_you_mean, dig, spelling
from trainstack.kube.manifest import Object, as_list, as_map, maps_in
from trainstack.kube.native.metadata import selects
from trainstack.kueue import topology
from trainstack.trainer.pods import required_node_terms
from trainstack.trainer.resources import Amounts

_ANNOTATIONS = ("metadata", "annotations")


@dataclass(frozen=True, eq=False, repr=False)
class Flavor:
    """A ResourceFlavor, with one ClusterQueue's quotas in it. Those are in billionths."""

    name: str
    most: Mapping[str, int | None]
    """What the queue can ever hold. None if it borrows from queues that are not at hand."""
    nominal: Mapping[str, int]
    spec: Object | None = None
    """None if the object is not at hand."""
    levels: frozenset[str] | None = None
    """Those of its Topology. None if that is not at hand."""

    @property
    def has_topology(self) -> bool:
        return bool(self.spec and self.spec.get("topologyName"))

    @property
    def lacks_topology(self) -> bool:
        """Of a flavor that is not at hand, neither is known."""
        return self.spec is not None and not self.has_topology


@dataclass(frozen=True, eq=False, repr=False)
class ResourceGroup:
    """A set of pods takes all of these resources from one of these flavors."""

    covered: tuple[str, ...]
    flavors: tuple[Flavor, ...]


@dataclass(frozen=True, eq=False, repr=False)
class PodSet:
    """Pods as Kueue sees them."""

    name: str
    count: int
    requests: Amounts
    """What it charges for one pod."""
    template: Object | None
    """None if only their resources are known."""

    @property
    def annotations(self) -> Object:
        return as_map(dig(self.template, *_ANNOTATIONS))


class Cause(Enum):
    """What kind of thing keeps a job out of a queue."""

    UNCOVERED = auto()
    NODES = auto()
    LEVEL = auto()
    QUOTA = auto()


@dataclass(frozen=True, eq=False, repr=False)
class Misfit:
    """Why some pods get no flavor."""

    cause: Cause
    pods: PodSet
    fact: str
    remedy: str
    path: FieldPath = ()
    """The field of their template that is at fault."""
    resource: str = ""


def misfit_of(flavor: Flavor, pods: PodSet, group: ResourceGroup, *, is_mixed: bool) -> Misfit | None:
    """`is_mixed` says that the queue has a flavor without a topology."""
    if flavor.spec is None or pods.template is None:
        return None
    spec = as_map(pods.template.get("spec"))
    found = (
        *_by_topology(flavor, pods, group, is_mixed),
        *_by_taints(flavor, pods, spec),
        *_by_labels(flavor, pods, spec),
    )
    return found[0] if found else None


def _by_topology(flavor: Flavor, pods: PodSet, group: ResourceGroup, is_mixed: bool) -> Iterator[Misfit]:
    subject, asking = f"the flavor '{flavor.name}'", topology.request_in(pods.annotations)
    if not asking and flavor.has_topology and is_mixed:
        fact = f"{subject} takes only pods that ask for a topology, as the queue has flavors without one too"
        remedy = f'Annotate the pods with {topology.UNCONSTRAINED}: "true".'
        yield Misfit(Cause.NODES, pods, fact, remedy, _ANNOTATIONS)
    elif asking and not flavor.has_topology and not pods.requests.keys().isdisjoint(group.covered):
        remedy = "Remove the annotation, or give the flavor a topologyName."
        yield Misfit(Cause.LEVEL, pods, f"{subject} has no topology", remedy, (*_ANNOTATIONS, asking))
    elif flavor.has_topology and flavor.levels is not None:
        for key, level in topology.levels_in(pods.annotations):
            if level not in flavor.levels:
                remedy = did_you_mean(level, flavor.levels, listing="Levels") or "Remove the annotation."
                fact = f"{subject} has no topology level '{level}'"
                yield Misfit(Cause.LEVEL, pods, fact, remedy, (*_ANNOTATIONS, key))


def _by_taints(flavor: Flavor, pods: PodSet, spec: Object) -> Iterator[Misfit]:
    tolerations = [*maps_in(spec.get("tolerations")), *maps_in(dig(flavor.spec, "tolerations"))]
    for taint in maps_in(dig(flavor.spec, "nodeTaints")):
        repels = taint.get("effect") in ("NoSchedule", "NoExecute")
        if repels and not any(_tolerates(each, taint) for each in tolerations):
            value = f"={spelling(taint['value'])}" if taint.get("value") else ""
            keys = ", ".join(_toleration_text(each) for each in tolerations[:4])
            fact = (
                f"the flavor '{flavor.name}' has the taint {taint.get('key')}{value}:{taint['effect']}, "
                f"and the pods tolerate {f'only {keys}' if keys else 'none'}"
            )
            remedy = "Add a toleration to the pods, or to the flavor."
            yield Misfit(Cause.NODES, pods, fact, remedy, ("spec", "tolerations"))


def _toleration_text(toleration: Object) -> str:
    value, effect = toleration.get("value"), toleration.get("effect")
    return f"{toleration.get('key') or '*'}{f'={value}' if value else ''}{f':{effect}' if effect else ''}"


def _tolerates(toleration: Object, taint: Object) -> bool:
    if any(toleration.get(field) not in (None, "", taint.get(field)) for field in ("key", "effect")):
        return False
    operator, own, other = toleration.get("operator"), toleration.get("value") or "", taint.get("value") or ""
    return (
        _compares(other, operator, own) if operator in ("Gt", "Lt") else operator == "Exists" or own == other
    )


def _by_labels(flavor: Flavor, pods: PodSet, spec: Object) -> Iterator[Misfit]:
    """Kueue looks only at the labels that the flavor has."""
    labels = as_map(dig(flavor.spec, "nodeLabels"))
    remedy = "Ask for the flavor's nodes, or use a queue that has the others."

    def fact(key: str) -> str:
        return f"the flavor '{flavor.name}' is for nodes with {key}={spelling(labels[key])}"

    for key, value in as_map(spec.get("nodeSelector")).items():
        if labels.get(key, value) != value:
            path = ("spec", "nodeSelector", key)
            yield Misfit(Cause.NODES, pods, f"{fact(key)}, and the pods select {value}", remedy, path)
    unmet = [
        next((each for each in maps_in(term.get("matchExpressions")) if not _allows(each, labels)), None)
        for term in required_node_terms(spec)
    ]
    if terms := list(filter(None, unmet)) if all(unmet) else []:
        asked = " or ".join(map(requirement_text, terms))
        text = f"{fact(terms[0]['key'])}, and the pods' affinity asks for {asked}"
        yield Misfit(Cause.NODES, pods, text, remedy, ("spec", "affinity"))


def requirement_text(requirement: Object) -> str:
    """One of a selector's `matchExpressions`, such as `pool In (a, b)`."""
    values = ", ".join(map(spelling, as_list(requirement.get("values"))))
    return f"{requirement.get('key')} {requirement.get('operator')}" + (f" ({values})" if values else "")


def _allows(requirement: Object, labels: Object) -> bool:
    key, operator = requirement.get("key"), requirement.get("operator")
    if key not in labels:
        return True
    if operator in ("Gt", "Lt"):
        return all(_compares(labels[key], operator, each) for each in as_list(requirement.get("values")))
    return selects({"matchExpressions": [requirement]}, labels)


def _compares(left: object, operator: str, right: object) -> bool:
    try:
        first, second = int(str(left)), int(str(right))
    except ValueError:
        return False
    return first > second if operator == "Gt" else first < second
