"""Claims for devices, through dynamic resource allocation."""

from __future__ import annotations

from trainstack.kube import names
from trainstack.kube.native.field import Field, unique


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
