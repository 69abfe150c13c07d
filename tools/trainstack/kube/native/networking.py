"""Services, Ingresses and NetworkPolicies."""

from ipaddress import IPv4Network, IPv6Network, ip_network

from trainstack.kube import names
from trainstack.kube.native.field import Field, unique
from trainstack.kube.native.metadata import check_labels
from trainstack.kube.openapi import formats
from trainstack.kube.violations import shown

_LOAD_BALANCER_ONLY = ("loadBalancerSourceRanges", "loadBalancerClass", "allocateLoadBalancerNodePorts")


def check_port(port: Field) -> None:
    """A port's number, or its name where a name is allowed."""
    port.between(1, 65535)
    port.named(names.port_name)


def check_ip(address: Field) -> None:
    if address and not formats.is_ip(address.value):
        address.invalid(f"must be an IP address, not {shown(address.value)}.")


def _check_cidr(block: Field, padding: str = "") -> None:
    if block.present and not formats.is_cidr(block.value.strip(padding)):
        block.invalid(f"must be an address range such as 10.0.0.0/16, not {shown(block.value)}.")


def _service(service: Field) -> None:
    spec = service["spec"].require()
    kind = spec["type"].value or "ClusterIP"
    check_labels(spec["selector"])
    spec["trafficDistribution"].one_of("PreferClose", "PreferSameZone", "PreferSameNode")
    headless = "None" in (spec["clusterIP"].value, *(spec["clusterIPs"].value or ()))
    if kind == "ExternalName":
        spec["externalName"].require().named(lambda text: names.dns_subdomain(text.removesuffix(".")))
        for field in spec.each("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"):
            field.forbid("in a Service of type ExternalName")
    elif not headless:
        spec["ports"].require()
        check_ip(spec["clusterIP"])
    elif kind != "ClusterIP":
        spec["clusterIP"].conflict(f"can't be None in a Service of type {kind}.")
    _check_service_ports(spec["ports"], kind)
    _check_outside_access(spec, kind)
    if spec["sessionAffinity"].value == "ClientIP":
        spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"].between(1, 86400)


def _check_service_ports(ports: Field, kind: str) -> None:
    unique((port["name"] for port in ports), "port name")
    unique(ports, "port", lambda port: with_protocol(port, "port"))
    unique(ports, "node port", lambda port: with_protocol(port, "nodePort"))
    for port in ports:
        (port["name"].require() if len(ports.value) > 1 else port["name"]).named(names.dns_label)
        check_port(port["port"])
        port["appProtocol"].named(names.qualified_name)
        if port["targetPort"]:
            check_port(port["targetPort"])
        if port["nodePort"] and kind == "ClusterIP":
            port["nodePort"].forbid("in a Service of type ClusterIP")
        port["nodePort"].between(0, 65535)


def with_protocol(port: Field, key: str) -> str | None:
    """Such as `80/TCP`, if the port has that number."""
    return f"{port[key].value}/{port['protocol'].value}" if port[key] else None


def _check_outside_access(spec: Field, kind: str) -> None:
    for address in spec["externalIPs"]:
        check_ip(address.require())
    for block in spec["loadBalancerSourceRanges"]:
        _check_cidr(block, padding=" \t\n")
    if kind != "LoadBalancer":
        for field in spec.each(*_LOAD_BALANCER_ONLY):
            field.forbid("unless 'type' is LoadBalancer")
    if kind == "ExternalName" or (kind == "ClusterIP" and not spec["externalIPs"]):
        spec["externalTrafficPolicy"].forbid("in a Service that can't be reached from outside")


def _ingress(ingress: Field) -> None:
    spec = ingress["spec"].require()
    if spec.present and not spec["defaultBackend"].present:
        spec["rules"].require()
    spec["ingressClassName"].named(names.dns_subdomain)
    hosts = [rule["host"] for rule in spec["rules"]]
    for host in (*hosts, *(host for tls in spec["tls"] for host in tls["hosts"])):
        host.named(lambda text: names.dns_subdomain(text.removeprefix("*.")))
    for host in hosts:
        if host and formats.is_ip(host.value):
            host.invalid("must be a DNS name, not an IP address.")
    for tls in spec["tls"]:
        tls["secretName"].named(names.dns_subdomain)


def _ingress_path(route: Field) -> None:
    path, literal = route["path"], route["pathType"].value in ("Exact", "Prefix")
    if (path or literal) and not (path.value or "").startswith("/"):
        path.invalid("must start with '/'.")
    elif literal and ("//" in path.value or not {".", ".."}.isdisjoint(path.value.split("/"))):
        path.invalid("must not hold '//', or '.' or '..' as a segment.")


def _ingress_backend(backend: Field) -> None:
    backend.exactly_one("service", "resource")
    service = backend["service"]
    service["name"].named(names.rfc1035_label)
    port = service["port"]
    if service.present and bool(port["name"]) == bool(port["number"]):
        port.invalid("must have either a name or a number.")
    for given in filter(None, port):
        check_port(given)


def _policy_port(entry: Field) -> None:
    port, end = entry["port"], entry["endPort"]
    check_port(port.require() if port.present else port)
    if isinstance(port.value, int):
        end.between(port.value, 65535)
    else:
        end.forbid("unless 'port' is a number")


def _policy_peer(peer: Field) -> None:
    if peer["ipBlock"].present or not peer:
        peer.exactly_one("ipBlock", "podSelector", "namespaceSelector")
    for block in (peer["ipBlock"]["cidr"], *peer["ipBlock"]["except"]):
        _check_cidr(block)
    if whole := _network(peer["ipBlock"]["cidr"]):
        for block in peer["ipBlock"]["except"]:
            part = _network(block)
            if part and not (part.network_address in whole and part.prefixlen > whole.prefixlen):
                block.conflict(f"must be a part of {whole}, and not all of it.")


def _network(block: Field) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(block.value, strict=False)
    except ValueError:
        return None


CHECKS = {
    "core.v1.Service": _service,
    "networking.v1.Ingress": _ingress,
    "networking.v1.HTTPIngressPath": _ingress_path,
    "networking.v1.IngressBackend": _ingress_backend,
    "networking.v1.NetworkPolicySpec": lambda spec: spec["policyTypes"].at_most(2),
    "networking.v1.NetworkPolicyPort": _policy_port,
    "networking.v1.NetworkPolicyPeer": _policy_peer,
}
