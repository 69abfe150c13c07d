"""Resources: requests and limits, the quotas and ranges that bound them, and claims for devices."""

import re
from itertools import combinations

from trainstack.kube import names
from trainstack.kube.native.field import Field, unique
from trainstack.kube.quantity import parse, try_parse
from trainstack.kube.violations import SchemaRule

MAX_INDEXED_PODS = 100_000
"""The most pods that an indexed Job runs at once."""

_STANDARD = ("cpu", "memory", "ephemeral-storage")
_STANDARD_QUOTAS = (
    r"((requests|limits)\.)?(cpu|memory|ephemeral-storage)|(requests\.)?(storage|hugepages-.*)|pods|secrets|"
    r"services(\.nodeports|\.loadbalancers)?|configmaps|persistentvolumeclaims|replicationcontrollers|resourcequotas"
)
_HUGE_PAGES = "hugepages-"


def is_extended(name: str) -> bool:
    """Whether a resource is one that a device plugin offers, such as `nvidia.com/gpu`."""
    return "/" in name and "kubernetes.io/" not in name


def is_part_of_a_device(resource: str, amount: str | float) -> bool:
    """As half a GPU is."""
    return is_extended(resource) and not parse(amount).is_whole


def check_requirements(resources: Field) -> None:
    limits, requests = resources["limits"], resources["requests"]
    entries = [*limits, *requests]
    for entry in entries:
        entry.key_named(_container_resource)
        _check_amount(entry)
    for request in requests:
        _check_against_limit(request, limits[request.key])
    asked = {entry.key for entry in entries}
    if any(name.startswith(_HUGE_PAGES) for name in asked) and asked.isdisjoint(("cpu", "memory")):
        resources.conflict("must have cpu or memory beside huge pages.")


def check_pod_resources(pod: Field) -> None:
    """The resources of a whole pod, which its containers share."""
    resources = pod["resources"]
    resources["claims"].forbid("for a whole pod")
    check_requirements(resources)
    for entry in (*resources["limits"], *resources["requests"]):
        if entry.key not in ("cpu", "memory") and not entry.key.startswith(_HUGE_PAGES):
            fact = "A whole pod can have only cpu, memory and huge pages."
            entry.fail(SchemaRule.INVALID_NAME, f"{fact} Move it to the resources of a container.")
    for limit in resources["limits"]:
        for own in (each["resources"]["limits"][limit.key] for each in pod["containers"]):
            if own.present and parse(own.value) > parse(limit.value):
                limit.conflict(f"must not be less than a container's limit of {own.value}.")
    sidecars = [each for each in pod["initContainers"] if each["restartPolicy"].value == "Always"]
    for request in resources["requests"]:
        asked = (each["resources"]["requests"][request.key] for each in (*pod["containers"], *sidecars))
        if sum(parse(each.value).nanos for each in asked if each) > parse(request.value).nanos:
            request.conflict("must not be less than what the containers request together.")


def _check_amount(entry: Field) -> None:
    """One entry of a map from resource names to quantities."""
    amount = parse(entry.value)
    page = try_parse(entry.key.removeprefix(_HUGE_PAGES)) if entry.key.startswith(_HUGE_PAGES) else None
    if amount.nanos < 0:
        entry.fail(SchemaRule.INVALID_QUANTITY, f"{entry.label} must not be negative.")
    elif is_extended(entry.key) and not entry.key.startswith("requests.") and amount.milli % 1000:
        entry.fail(SchemaRule.INVALID_QUANTITY, f"{entry.label} must be a whole number, not {amount}.")
    elif page and amount.value % page.value:
        entry.fail(SchemaRule.INVALID_QUANTITY, f"{entry.label} must be a multiple of the page size.")


def _container_resource(name: str) -> str | None:
    if name.startswith(_HUGE_PAGES) and "/" not in name:
        size = try_parse(name.removeprefix(_HUGE_PAGES))
        return None if size and size.nanos > 0 else "must end with a page size, as hugepages-2Mi does"
    if "/" not in name and name not in _STANDARD:
        return f"must be {', '.join(_STANDARD)}, hugepages-SIZE, or have a domain, as nvidia.com/gpu does"
    if is_extended(name) and name.startswith("requests."):
        return "must not start with 'requests.'"
    return names.qualified_name(name)


def _check_against_limit(request: Field, limit: Field) -> None:
    wanted, most = parse(request.value), try_parse(limit.value)
    if is_extended(request.key) or request.key.startswith(_HUGE_PAGES):
        if most is None or most.milli != wanted.milli:
            request.conflict(f"can't be overcommitted, so it needs a limit equal to its request of {wanted}.")
    elif most is not None and wanted.milli > most.milli:
        request.conflict(f"requests {wanted}, which is more than its limit of {most}.")


def _quota(spec: Field) -> None:
    for entry in spec["hard"]:
        entry.key_named(_quota_resource)
        _check_amount(entry)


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


def _claim(claim: Field) -> None:
    unique((request["name"] for request in claim["requests"]), "request name")
    known = [request["name"].value for request in claim["requests"]]
    for entry in (*claim["constraints"], *claim["config"]):
        for name in entry["requests"]:
            if name.value.partition("/")[0] not in known:
                name.conflict("must name a request of this claim.")
    for constraint in claim["constraints"]:
        constraint.exactly_one("matchAttribute", "distinctAttribute")
    for config in claim["config"]:
        config["opaque"].require()


def _request(request: Field) -> None:
    request["name"].named(names.dns_label)
    request.exactly_one("exactly", "firstAvailable")


def _devices(request: Field) -> None:
    request["name"].named(names.dns_label)
    request["deviceClassName"].named(names.dns_subdomain)
    request["allocationMode"].one_of("ExactCount", "All")
    request["count"].between(0)


CHECKS = {
    "core.v1.ResourceQuotaSpec": _quota,
    "core.v1.LimitRangeSpec": lambda spec: unique((item["type"] for item in spec["limits"]), "type"),
    "core.v1.LimitRangeItem": _limit_range,
    "resource.v1.DeviceClaim": _claim,
    "resource.v1.DeviceRequest": _request,
    "resource.v1.ExactDeviceRequest": _devices,
    "resource.v1.DeviceSubRequest": _devices,
}
