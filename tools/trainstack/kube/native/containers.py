"""Containers, and what only they hold."""

import re

from trainstack.kube import names
from trainstack.kube.native.field import Field, unique
from trainstack.kube.native.resources import check_requirements
from trainstack.kube.native.volumes import check_field_reference, check_relative_path
from trainstack.kube.violations import SchemaRule

MAX_ID = 2**31 - 1
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_ENV_FIELDS = (
    *("metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs", "spec.host"),
)


def check_port(port: Field) -> None:
    """A port's number, or its name where a name is allowed."""
    port.between(1, 65535)
    port.named(names.port_name)


def _container(container: Field) -> None:
    container["name"].named(names.dns_label)
    container["image"].require()
    check_requirements(container["resources"])
    unique((port["name"] for port in container["ports"]), "port name")
    unique((mount["mountPath"] for mount in container["volumeMounts"]), "mount path")
    unique((claim["name"] for claim in container["resources"]["claims"] if not claim["request"]), "claim")
    for probe in container.each("livenessProbe", "startupProbe"):
        if probe["successThreshold"].value not in (None, 0, 1):
            probe["successThreshold"].invalid(f"must be 1 in a {probe.key}.")
    container["readinessProbe"]["terminationGracePeriodSeconds"].forbid("in a readinessProbe")
    for mount in container["volumeMounts"]:
        if (
            mount["mountPropagation"].value == "Bidirectional"
            and not container["securityContext"]["privileged"]
        ):
            mount["mountPropagation"].conflict("can be Bidirectional only in a privileged container.")
    for policy in container["resizePolicy"]:
        policy["resourceName"].one_of("cpu", "memory")
        policy["restartPolicy"].one_of("NotRequired", "RestartContainer")


def _port(port: Field) -> None:
    port["name"].named(names.port_name)
    port["containerPort"].between(1, 65535)
    port["hostPort"].between(0, 65535)


def _mount(mount: Field) -> None:
    for path in mount.each("subPath", "subPathExpr"):
        check_relative_path(path)
    if mount["subPath"]:
        mount["subPathExpr"].forbid("beside 'subPath'")
    mount["recursiveReadOnly"].one_of("Disabled", "IfPossible", "Enabled")
    if mount["recursiveReadOnly"].value in ("IfPossible", "Enabled") and not mount["readOnly"]:
        mount["recursiveReadOnly"].conflict("needs 'readOnly: true'.")


def _variable(variable: Field) -> None:
    variable["name"].named(names.env_name)
    source = variable["valueFrom"]
    source.exactly_one("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef")
    if variable["value"]:
        source.forbid("beside 'value'")
    check_field_reference(source["fieldRef"], _ENV_FIELDS)
    for reference in source.each("configMapKeyRef", "secretKeyRef"):
        reference["name"].require().named(names.dns_subdomain)
        reference["key"].named(names.config_key)


def _variables_from(source: Field) -> None:
    source.exactly_one("configMapRef", "secretRef")
    source["prefix"].named(names.env_name)
    for reference in source.each("configMapRef", "secretRef"):
        reference["name"].require().named(names.prefix_of(names.dns_subdomain))


def _probe(probe: Field) -> None:
    probe.exactly_one("exec", "httpGet", "tcpSocket", "grpc")
    counts = (
        "initialDelaySeconds",
        "timeoutSeconds",
        "periodSeconds",
        "successThreshold",
        "failureThreshold",
    )
    for count in probe.each(*counts):
        count.between(0)
    probe["terminationGracePeriodSeconds"].between(1)


def _header(header: Field) -> None:
    if header["name"] and not re.fullmatch("[-A-Za-z0-9]+", header["name"].value):
        header["name"].fail(
            SchemaRule.INVALID_NAME, "A header's name must consist of letters, digits and '-'."
        )


def _security(context: Field) -> None:
    for identity in context.each("runAsUser", "runAsGroup"):
        identity.between(0, MAX_ID)
    escalation = context["allowPrivilegeEscalation"]
    if escalation.value is False and context["privileged"]:
        escalation.conflict("can't be false in a privileged container.")
    if escalation.value is False and "CAP_SYS_ADMIN" in (context["capabilities"]["add"].value or ()):
        escalation.conflict("can't be false in a container with CAP_SYS_ADMIN.")


def _profile(profile: Field) -> None:
    file = profile["localhostProfile"]
    if profile["type"].value != "Localhost":
        file.forbid("unless 'type' is Localhost")
    elif not file.present:
        file.require()


def _seccomp_profile(profile: Field) -> None:
    _profile(profile)
    check_relative_path(profile["localhostProfile"])


def _command(action: Field) -> None:
    action["command"].require()


CHECKS = {
    "core.v1.Container": _container,
    "core.v1.ContainerPort": _port,
    "core.v1.VolumeMount": _mount,
    "core.v1.EnvVar": _variable,
    "core.v1.EnvFromSource": _variables_from,
    "core.v1.Probe": _probe,
    "core.v1.LifecycleHandler": lambda handler: handler.exactly_one("exec", "httpGet", "tcpSocket", "sleep"),
    "core.v1.ExecAction": _command,
    "core.v1.HTTPGetAction": lambda action: check_port(action["port"]),
    "core.v1.TCPSocketAction": lambda action: check_port(action["port"]),
    "core.v1.GRPCAction": lambda action: check_port(action["port"]),
    "core.v1.HTTPHeader": _header,
    "core.v1.SecurityContext": _security,
    "core.v1.SeccompProfile": _seccomp_profile,
    "core.v1.AppArmorProfile": _profile,
}
