"""Roles and bindings, priorities, quotas and runtime classes."""

import re
from itertools import combinations

from trainstack.kube import names
from trainstack.kube.native.field import Field, unique
from trainstack.kube.native.metadata import check_finalizers
from trainstack.kube.native.resources import check_amount
from trainstack.kube.quantity import parse

_RBAC = "rbac.authorization.k8s.io"
_STANDARD_QUOTAS = (
    r"((requests|limits)\.)?(cpu|memory|ephemeral-storage)|(requests\.)?(storage|hugepages-.*)|pods|secrets|"
    r"services(\.nodeports|\.loadbalancers)?|configmaps|persistentvolumeclaims|replicationcontrollers|resourcequotas"
)
_HIGHEST_USER_PRIORITY = 1_000_000_000
_SYSTEM_PRIORITIES = ("system-node-critical", "system-cluster-critical")


def _role(role: Field) -> None:
    for rule in role["rules"]:
        urls = rule["nonResourceURLs"]
        if not urls:
            rule["apiGroups"].require()
            rule["resources"].require()
        elif role["kind"].value == "Role":
            urls.forbid("in a Role, only in a ClusterRole")
        elif any(rule.each("apiGroups", "resources", "resourceNames")):
            urls.forbid("in a rule about resources")
    if role["aggregationRule"].present:
        role["aggregationRule"]["clusterRoleSelectors"].require()


def _binding(binding: Field) -> None:
    cluster_wide = binding["kind"].value == "ClusterRoleBinding"
    role = binding["roleRef"]
    role["apiGroup"].one_of(_RBAC)
    role["kind"].one_of("ClusterRole", *(() if cluster_wide else ("Role",)))
    role["name"].named(names.path_segment)
    for subject in binding["subjects"]:
        subject["kind"].one_of("ServiceAccount", "User", "Group")
        if subject["kind"].value != "ServiceAccount":
            subject["apiGroup"].one_of(_RBAC)
            continue
        subject["name"].named(names.dns_subdomain)
        subject["apiGroup"].forbid("for a ServiceAccount")
        if cluster_wide:
            subject["namespace"].require()


def _priority_class(priority: Field) -> None:
    name = priority["metadata"]["name"]
    if name.value not in _SYSTEM_PRIORITIES:
        name.named(lambda text: "must not start with 'system-'" if text.startswith("system-") else None)
        priority["value"].between(-(2**31), _HIGHEST_USER_PRIORITY)


def _quota(spec: Field) -> None:
    for entry in spec["hard"]:
        entry.key_named(_quota_resource)
        check_amount(entry)


def _quota_resource(name: str) -> str | None:
    if "/" not in name and not re.fullmatch(_STANDARD_QUOTAS, name):
        return "must be a standard resource, or have a domain, as requests.nvidia.com/gpu does"
    return names.qualified_name(name)


def _limit_range(item: Field) -> None:
    for amounts in item.each("min", "max", "default", "defaultRequest"):
        for entry in amounts:
            entry.key_named(_quota_resource)
    if "/" not in (item["type"].value or ""):
        item["type"].one_of("Pod", "Container", "PersistentVolumeClaim")
    if item["type"].value == "Pod":
        for default in filter(None, item.each("default", "defaultRequest")):
            default.forbid("for the type Pod")
    if item["type"].value == "PersistentVolumeClaim" and not item["max"]["storage"].present:
        item["min"]["storage"].require()
    for lower, higher in combinations(item.each("min", "defaultRequest", "default", "max"), 2):
        for entry in lower:
            if higher[entry.key].present and parse(entry.value) > parse(higher[entry.key].value):
                entry.conflict(f"must not be more in '{lower.key}' than in '{higher.key}'.")
    for ratio in item["maxLimitRequestRatio"]:
        least, most = (parse(item[side][ratio.key].value or 0).nanos for side in ("min", "max"))
        if parse(ratio.value) < parse(1):
            ratio.invalid("must be at least 1.")
        elif least and most and parse(ratio.value).nanos * least > most * parse(1).nanos:
            ratio.conflict("must not be more than 'max' divided by 'min'.")


CHECKS = {
    "rbac.v1.Role": _role,
    "rbac.v1.ClusterRole": _role,
    "rbac.v1.RoleBinding": _binding,
    "rbac.v1.ClusterRoleBinding": _binding,
    "scheduling.v1.PriorityClass": _priority_class,
    "core.v1.ResourceQuotaSpec": _quota,
    "core.v1.LimitRangeSpec": lambda spec: unique((item["type"] for item in spec["limits"]), "type"),
    "core.v1.NamespaceSpec": lambda spec: check_finalizers(spec["finalizers"]),
    "core.v1.LimitRangeItem": _limit_range,
    "node.v1.RuntimeClass": lambda runtime: runtime["handler"].named(names.dns_label),
}
