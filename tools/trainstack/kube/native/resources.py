"""Resource requests and limits, and claims for devices."""

from trainstack.kube import names, quantity
from trainstack.kube.native.field import Field, unique
from trainstack.kube.violations import SchemaRule

MAX_INDEXED_PODS = 100_000
"""The most pods that an indexed Job runs at once."""

_STANDARD = ("cpu", "memory", "ephemeral-storage")
_HUGE_PAGES = "hugepages-"


def is_extended(name: str) -> bool:
    """Whether a resource is one that a device plugin offers, such as `nvidia.com/gpu`."""
    return "/" in name and "kubernetes.io/" not in name


def is_part_of_a_device(resource: str, amount: str | float) -> bool:
    """As half a GPU is."""
    return is_extended(resource) and not quantity.parse(amount).is_whole


def check_requirements(resources: Field) -> None:
    limits, requests = resources["limits"], resources["requests"]
    entries = [*limits, *requests]
    for entry in entries:
        entry.key_named(_container_resource)
        check_amount(entry)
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
            entry.fail(SchemaRule.INVALID_NAME, "A whole pod can have only cpu, memory and huge pages.")
    for limit in resources["limits"]:
        for own in (each["resources"]["limits"][limit.key] for each in pod["containers"]):
            if own.present and quantity.parse(own.value) > quantity.parse(limit.value):
                limit.conflict(f"must not be less than a container's limit of {own.value}.")
    sidecars = [each for each in pod["initContainers"] if each["restartPolicy"].value == "Always"]
    for request in resources["requests"]:
        asked = (each["resources"]["requests"][request.key] for each in (*pod["containers"], *sidecars))
        if (
            sum(quantity.parse(each.value).nanos for each in asked if each)
            > quantity.parse(request.value).nanos
        ):
            request.conflict("must not be less than what the containers request together.")


def check_amount(entry: Field) -> None:
    """One entry of a map from resource names to quantities."""
    amount = quantity.parse(entry.value)
    page = (
        quantity.try_parse(entry.key.removeprefix(_HUGE_PAGES)) if entry.key.startswith(_HUGE_PAGES) else None
    )
    if amount.nanos < 0:
        entry.fail(SchemaRule.INVALID_QUANTITY, f"{entry.label} must not be negative.")
    elif is_extended(entry.key) and not entry.key.startswith("requests.") and amount.milli % 1000:
        entry.fail(SchemaRule.INVALID_QUANTITY, f"{entry.label} must be a whole number, not {amount}.")
    elif page and amount.value % page.value:
        entry.fail(SchemaRule.INVALID_QUANTITY, f"{entry.label} must be a multiple of the page size.")


def _container_resource(name: str) -> str | None:
    if name.startswith(_HUGE_PAGES) and "/" not in name:
        size = quantity.try_parse(name.removeprefix(_HUGE_PAGES))
        return None if size and size.nanos > 0 else "must end with a page size, as hugepages-2Mi does"
    if "/" not in name and name not in _STANDARD:
        return f"must be {', '.join(_STANDARD)}, hugepages-SIZE, or have a domain, as nvidia.com/gpu does"
    if is_extended(name) and name.startswith("requests."):
        return "must not start with 'requests.'"
    return names.qualified_name(name)


def _check_against_limit(request: Field, limit: Field) -> None:
    wanted, most = quantity.parse(request.value), quantity.try_parse(limit.value)
    if is_extended(request.key) or request.key.startswith(_HUGE_PAGES):
        if most is None or most.milli != wanted.milli:
            request.conflict(f"can't be overcommitted, so it needs a limit equal to its request of {wanted}.")
    elif most is not None and wanted.milli > most.milli:
        request.conflict(f"requests {wanted}, which is more than its limit of {most}.")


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
    "resource.v1.DeviceClaim": _claim,
    "resource.v1.DeviceRequest": _request,
    "resource.v1.ExactDeviceRequest": _devices,
    "resource.v1.DeviceSubRequest": _devices,
}
