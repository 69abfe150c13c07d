"""The schemas that we write for the Kueue kinds that a bundle holds, as of Kueue 0.19."""

from collections.abc import Callable, Iterable
from functools import cache, partial

from trainstack.documents import FieldPath
from trainstack.kube.custom import CustomKind, Operator
from trainstack.kube.manifest import Object
from trainstack.kube.openapi.node import QUANTITY_PATTERN, Condition, Node, Schema, Types
from trainstack.kube.schemas import SchemaSet
from trainstack.kueue.constants import API, GROUP, OLDER_API
from trainstack.kueue.quotas import cohort_field
from trainstack.trainer.schemas import dsl
from trainstack.trainer.schemas.dsl import TEXT, choice, keyed, list_of, record, text, where

_NAME = text(most=253, pattern=f"^{dsl.DNS_SUBDOMAIN}$")
_QUANTITY = where(dsl.INT_OR_TEXT, pattern=QUANTITY_PATTERN)
_FAIR_SHARING = record(weight=where(_QUANTITY, default=1))
_STOP_POLICY = choice("None", "Hold", "HoldAndDrain", default="None")
_STATUS: Schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_NEXT_FLAVOR = "TryNextFlavor"
_HOSTNAME = "kubernetes.io/hostname"


def schema_set(crds: Iterable[Object] = ()) -> SchemaSet:
    """The kinds of a cluster that has Kueue, and these CRDs."""
    undescribed = "a later Kueue may have this field, but our schema doesn't; name its CRD with --crds"
    return SchemaSet(crds, Operator(kinds(), hint=_renaming, undescribed=undescribed))


def _renaming(data: Object, path: FieldPath) -> str | None:
    """The remedy for a field that has this name in another version."""
    api_version = data["apiVersion"]
    names = {
        "ClusterQueue": {
            **dict.fromkeys(("cohort", "cohortName"), cohort_field(api_version)),
            "admissionChecks": "admissionChecksStrategy.admissionChecks",
        },
        "Cohort": {"parent": "parentName"},
    }
    name = names.get(data["kind"], {}).get(str(path[-1])) if path[:-1] == ("spec",) else None
    return name and f"In {api_version} it is {name}."


@cache
def kinds() -> dict[str, dict[str, CustomKind]]:
    """By API version and kind. The alpha versions, and a future v1, have no schema."""
    current = {
        "ClusterQueue": _kind(partial(_cluster_queue, API), has_status=True),
        "Cohort": _kind(_cohort, has_status=True),
        "LocalQueue": _kind(_local_queue, has_status=True, namespaced=True),
        "ResourceFlavor": _kind(_flavor),
        "Topology": _kind(_topology),
        "WorkloadPriorityClass": _kind(lambda: record("value", value=dsl.INT32, description=text(most=2048))),
    }
    older = current | {
        "ClusterQueue": _kind(partial(_cluster_queue, OLDER_API), has_status=True),
        "WorkloadPriorityClass": _kind(lambda: record("value", value=dsl.INT32, description=TEXT)),
    }
    others = {f"{GROUP}/v1": tuple(current), f"{GROUP}/v1alpha1": ("Cohort", "Topology")}
    return {API: current, OLDER_API: older} | {
        api: {name: CustomKind(partial(_no_schema, name, api), current[name].namespaced) for name in names}
        for api, names in others.items()
    }


def _kind(write: Callable[[], Schema], *, has_status: bool = False, namespaced: bool = False) -> CustomKind:
    def load() -> Node:
        return Types(lambda name: {}).node(write())  # With named types, even none, it counts as built in.

    return CustomKind(load, namespaced, has_status)


def _no_schema(kind: str, api_version: str) -> str:
    return f"no schema for {kind} in {api_version}; name its CRD with --crds"


def _some(item: Schema) -> Schema:
    """From 1 to 64 items, each with a name of its own."""
    return where(keyed(item, 64), minItems=1)


def _resource_groups() -> Schema:
    amounts = dict.fromkeys(("nominalQuota", "borrowingLimit", "lendingLimit"), _QUANTITY)
    quota = record("name nominalQuota", name=TEXT, **amounts)
    flavor = record("name resources", name=_NAME, resources=_some(quota))
    covered = where(list_of(TEXT, 64), minItems=1)
    group = record("coveredResources flavors", coveredResources=covered, flavors=_some(flavor))
    covers_all = Condition(
        lambda it: all(len(each["resources"]) == len(it["coveredResources"]) for each in it["flavors"]),
        "Each flavor must list as many resources as coveredResources does.",
    )
    return list_of(where(group, covers_all), 16)


def _current_fields() -> dict[str, Schema]:
    """Those of a ClusterQueue that differ between the two versions."""
    check = record("name", name=text(1, 316), onFlavors=dsl.set_of(_NAME, 64))
    migration = record(
        "mode",
        mode=where(choice("TryPreferredFlavors", "RetainFirstAdmission"), maxLength=253),
        constraints=record(lastAcceptableFlavorName=_NAME),
    )
    sharing = choice("UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing")
    return {
        "admissionChecksStrategy": record("admissionChecks", admissionChecks=_some(check)),
        "admissionScope": record("admissionMode", admissionMode=sharing),
        "cohortName": _NAME,
        "concurrentAdmissionPolicy": record("migration", migration=migration),
        "flavorFungibility": _fungibility((), ()),
    }


def _older_fields() -> dict[str, Schema]:
    check = record("name", name=text(most=316), onFlavors=list_of(_NAME))
    return {
        "admissionChecks": list_of(text(most=316)),
        "admissionChecksStrategy": record(admissionChecks=list_of(check)),
        "admissionScope": record("admissionMode", admissionMode=TEXT),
        "cohort": _NAME,
        "flavorFungibility": _fungibility(("Borrow",), ("Preempt",)),
    }


def _cluster_queue(api_version: str) -> Schema:
    cohort = cohort_field(api_version)
    expression = record("key operator", key=TEXT, operator=TEXT, values=list_of(TEXT))
    spec = record(
        **(_current_fields() if api_version == API else _older_fields()),
        fairSharing=_FAIR_SHARING,
        namespaceSelector=record(matchLabels=dsl.TEXT_MAP, matchExpressions=list_of(expression)),
        preemption=_preemption(),
        queueingStrategy=choice("StrictFIFO", "BestEffortFIFO", default="BestEffortFIFO"),
        resourceGroups=_resource_groups(),
        stopPolicy=_STOP_POLICY,
    )
    has_lender = Condition(
        lambda spec: cohort in spec or not _borrows(spec),
        f"A borrowingLimit needs a cohort to borrow from. Set {cohort}, or remove the limit.",
    )
    return record(spec=where(spec, has_lender), status=_STATUS)


def _borrows(spec: Object) -> bool:
    flavors = (flavor for group in spec.get("resourceGroups", ()) for flavor in group["flavors"])
    return any("borrowingLimit" in quota for flavor in flavors for quota in flavor["resources"])


def _fungibility(borrow: tuple[str, ...], preempt: tuple[str, ...]) -> Schema:
    """The arguments are the older names of MayStopSearch."""
    fields = record(
        preference=choice("BorrowingOverPreemption", "PreemptionOverBorrowing"),
        whenCanBorrow=choice("MayStopSearch", _NEXT_FLAVOR, *borrow, default="MayStopSearch"),
        whenCanPreempt=choice("MayStopSearch", _NEXT_FLAVOR, *preempt, default=_NEXT_FLAVOR),
    )
    tries_all = Condition(
        lambda it: "preference" not in it or it["whenCanBorrow"] == it["whenCanPreempt"] == _NEXT_FLAVOR,
        f"A preference needs whenCanBorrow and whenCanPreempt to be {_NEXT_FLAVOR}.",
    )
    return where(fields, tries_all, default={})


def _preemption() -> Schema:
    borrowing = record(
        maxPriorityThreshold=dsl.INT32, policy=choice("Never", "LowerPriority", default="Never")
    )
    fields = record(
        borrowWithinCohort=where(borrowing, default={}),
        reclaimWithinCohort=choice("Never", "LowerPriority", "Any", default="Never"),
        withinClusterQueue=choice("Never", "LowerPriority", "LowerOrNewerEqualPriority", default="Never"),
    )
    reclaims = Condition(
        lambda it: it["reclaimWithinCohort"] != "Never" or it["borrowWithinCohort"]["policy"] == "Never",
        "To preempt while it borrows, a queue must reclaim too. Set reclaimWithinCohort.",
    )
    return where(fields, reclaims, default={})


def _cohort() -> Schema:
    spec = record(parentName=_NAME, resourceGroups=_resource_groups(), fairSharing=_FAIR_SHARING)
    return record(spec=spec, status=_STATUS)


def _local_queue() -> Schema:
    spec = record(clusterQueue=_NAME, fairSharing=_FAIR_SHARING, stopPolicy=_STOP_POLICY)
    return record(spec=spec, status=_STATUS)


def _flavor() -> Schema:
    known_effect = _each(
        lambda it: it.get("effect", "NoSchedule") in _EFFECTS, f"An effect is one of {', '.join(_EFFECTS)}."
    )
    taint = record("key effect", key=TEXT, value=TEXT, effect=TEXT, timeAdded=dsl.TIME)
    toleration = record(key=TEXT, operator=TEXT, value=TEXT, effect=TEXT, tolerationSeconds=dsl.INT64)
    tolerations = where(
        list_of(toleration, 8),
        known_effect,
        _each(
            lambda it: "key" in it or it.get("operator") == "Exists", "With no key, the operator is Exists."
        ),
        _each(
            lambda it: "tolerationSeconds" not in it or it.get("effect") == "NoExecute",
            "tolerationSeconds needs the effect NoExecute.",
        ),
        _each(
            lambda it: it.get("operator", "Equal") in ("Equal", "Exists"), "An operator is Equal or Exists."
        ),
        _each(lambda it: it.get("operator") != "Exists" or "value" not in it, "Exists takes no value."),
    )
    spec = record(
        nodeLabels=where(dsl.TEXT_MAP, maxProperties=8),
        nodeTaints=where(list_of(taint, 8), known_effect),
        tolerations=tolerations,
        topologyName=_NAME,
    )
    selects_nodes = Condition(
        lambda spec: "topologyName" not in spec or spec.get("nodeLabels"),
        "A flavor with a topologyName needs at least one of nodeLabels.",
    )
    return record(spec=where(spec, selects_nodes))


def _each(holds: Callable[[Object], bool], message: str) -> Condition:
    return Condition(lambda items: all(map(holds, items)), message)


def _topology() -> Schema:
    label = text(1, 316, pattern=f"^({dsl.DNS_SUBDOMAIN}/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$")
    levels = where(
        list_of(record("nodeLabel", nodeLabel=label), 16),
        Condition(
            lambda levels: len({each["nodeLabel"] for each in levels}) == len(levels),
            "Each level needs a label of its own.",
        ),
        Condition(
            lambda levels: all(each["nodeLabel"] != _HOSTNAME for each in levels[:-1]),
            f"{_HOSTNAME} can only be the last level.",
        ),
        minItems=1,
    )
    return record(spec=record("levels", levels=levels))
