"""Pods: their specs, where they may be placed, and their containers."""

import re

from trainstack.documents import did_you_mean
from trainstack.kube import names
from trainstack.kube.native.field import Field, unique
from trainstack.kube.native.metadata import check_labels, check_requirement, check_template_metadata
from trainstack.kube.native.networking import check_ip, check_port, with_protocol
from trainstack.kube.native.resources import check_pod_resources, check_requirements
from trainstack.kube.native.storage import check_field_reference, check_relative_path
from trainstack.kube.violations import SchemaRule, shown

APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_SECCOMP = ("seccomp.security.alpha.kubernetes.io/pod", "container.seccomp.security.alpha.kubernetes.io/")
_SYSCTL = r"([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
_MAX_ID = 2**31 - 1
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_ENV_FIELDS = (
    *("spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs", "spec.host"),
)
_PROBE_TIMES = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds")


def check_template(template: Field, *, claims: frozenset[str] | None = None) -> None:
    """A Pod or a pod template. A StatefulSet adds the volumes `claims`, and sets its own host names."""
    spec = template["spec"]
    if not (template.require().present and spec.require().present):
        return
    check_template_metadata(template["metadata"])
    _check_annotations(template["metadata"]["annotations"], spec)
    for name in spec.each("hostname", "subdomain") if claims is None else ():
        name.named(names.dns_label)
    volumes = (claims or frozenset()) | {volume["name"].value for volume in spec["volumes"] if volume["name"]}
    devices = frozenset(claim["name"].value for claim in spec["resourceClaims"] if claim["name"])
    for container in containers_of(spec):
        for mount in (*container["volumeMounts"], *container["volumeDevices"]):
            _check_reference(mount["name"], volumes, "volumes")
        for claim in container["resources"]["claims"]:
            _check_reference(claim["name"], devices, "resourceClaims")


def _check_annotations(annotations: Field, spec: Field) -> None:
    """Those that Kubernetes itself reads."""
    for entry in annotations:
        if entry.key.startswith(APP_ARMOR):
            if entry.key.removeprefix(APP_ARMOR) not in (each["name"].value for each in containers_of(spec)):
                entry.conflict("must end with the name of one of the pod's containers.")
            _check_profile(entry, "")
        elif entry.key.startswith(_SECCOMP):
            _check_profile(entry, "docker/default")
        elif entry.key == "controller.kubernetes.io/pod-deletion-cost":
            is_integer = re.fullmatch("0|-[0-9]{1,10}|[1-9][0-9]{0,9}", entry.value)
            if not (is_integer and -_MAX_ID - 1 <= int(entry.value) <= _MAX_ID):
                entry.invalid("must be a 32-bit integer, with no leading + or 0.")


def _check_profile(profile: Field, also: str) -> None:
    name = profile.value
    if name not in ("runtime/default", "unconfined", also) and not name.startswith("localhost/"):
        profile.invalid("must be runtime/default, unconfined or localhost/PROFILE.")


def _check_reference(name: Field, known: frozenset[str], where: str) -> None:
    if name and name.value not in known:
        remedy = did_you_mean(name.value, known) or "Add it there."
        message = f"The pod has no {shown(name.value)} among its {where}. {remedy}"
        name.fail(SchemaRule.INCONSISTENT_FIELDS, message)


def containers_of(spec: Field) -> list[Field]:
    return [*spec["containers"], *spec["initContainers"]]


def _pod(pod: Field) -> None:
    check_template(pod)
    spec = pod["spec"]
    for image in (container["image"] for container in containers_of(spec)):
        if image and image.value != image.value.strip():
            image.invalid("must not start or end with white space.")
    if spec["schedulingGates"]:
        spec["nodeName"].forbid("while the pod has scheduling gates")


def _spec(spec: Field) -> None:
    unique((container["name"] for container in containers_of(spec)), "container name")
    unique((volume["name"] for volume in spec["volumes"]), "volume name")
    unique((gate["name"] for gate in spec["schedulingGates"]), "gate")
    unique((claim["name"] for claim in spec["resourceClaims"]), "claim name")
    account = "serviceAccountName" if spec["serviceAccountName"] else "serviceAccount"
    for name in spec.each(account, "nodeName", "priorityClassName", "runtimeClassName"):
        name.named(names.dns_subdomain)
    check_labels(spec["nodeSelector"])
    spec["activeDeadlineSeconds"].between(1, _MAX_ID)
    spec["ephemeralContainers"].forbid("when a pod is created")
    spec["os"]["name"].one_of("linux", "windows")
    if spec["hostPID"] and spec["shareProcessNamespace"]:
        spec["shareProcessNamespace"].conflict("can't be true beside 'hostPID'.")
    if spec["dnsPolicy"].value == "None":
        spec["dnsConfig"]["nameservers"].require()
    unique(
        spec["topologySpreadConstraints"],
        "pair of topologyKey and whenUnsatisfiable",
        lambda each: f"{each['topologyKey'].value}, {each['whenUnsatisfiable'].value}",
    )
    if spec["hostUsers"].value is False:
        for shared in filter(None, spec.each("hostNetwork", "hostPID", "hostIPC")):
            shared.conflict("can't be true beside 'hostUsers: false'.")
    if spec["resources"]:
        check_pod_resources(spec)
    _check_lifetimes(spec)
    _check_host_ports(spec)


def _check_lifetimes(spec: Field) -> None:
    for container in spec["initContainers"]:
        if container["restartPolicy"].value != "Always":
            for field in container.each("lifecycle", *_PROBES):
                field.forbid("on an init container without 'restartPolicy: Always'")
    grace = spec["terminationGracePeriodSeconds"]
    longest = max(grace.value, 0) if grace.present else 30
    for container in containers_of(spec):
        for hook in container["lifecycle"].each("postStart", "preStop"):
            hook["sleep"]["seconds"].between(0, longest)


def _check_host_ports(spec: Field) -> None:
    ports = [port for container in spec["containers"] for port in container["ports"] if port["hostPort"]]
    unique(ports, "host port", lambda port: f"{port['hostIP'].value or ''}:{with_protocol(port, 'hostPort')}")
    for port in ports if spec["hostNetwork"] else ():
        if port["hostPort"].value != port["containerPort"].value:
            port["hostPort"].conflict("must equal 'containerPort' in a pod with 'hostNetwork'.")


def _toleration(toleration: Field) -> None:
    toleration["key"].named(names.qualified_name, SchemaRule.INVALID_LABEL)
    if toleration["operator"].value == "Exists":
        toleration["value"].forbid("with the operator Exists")
    elif not toleration["key"]:
        toleration["operator"].conflict("must be Exists in a toleration with no key.")
    toleration["value"].named(names.label_value, SchemaRule.INVALID_LABEL)
    if toleration["effect"].value != "NoExecute":
        toleration["tolerationSeconds"].forbid("unless 'effect' is NoExecute")


def _node_term(term: Field) -> None:
    # The values of a mere preference are not held to the syntax of labels.
    for requirement in term["matchExpressions"]:
        check_requirement(requirement, any_values=term.key == "preference")
    for requirement in term["matchFields"]:
        requirement["key"].one_of("metadata.name")
        requirement["operator"].one_of("In", "NotIn")
        if len(requirement["values"].value or ()) != 1:
            requirement["values"].invalid("must hold exactly one node name.")


def _pod_term(term: Field) -> None:
    term["topologyKey"].named(names.qualified_name, SchemaRule.INVALID_LABEL)
    if not term["labelSelector"].present:
        for keys in term.each("matchLabelKeys", "mismatchLabelKeys"):
            keys.forbid("without 'labelSelector'")
    for namespace in term["namespaces"]:
        namespace.require().named(names.dns_label)


def _spread(constraint: Field) -> None:
    for count in constraint.each("maxSkew", "minDomains"):
        count.between(1)
    if constraint["whenUnsatisfiable"].value != "DoNotSchedule":
        constraint["minDomains"].forbid("unless 'whenUnsatisfiable' is DoNotSchedule")


def _pod_security(context: Field) -> None:
    for identity in (*context.each("runAsUser", "runAsGroup", "fsGroup"), *context["supplementalGroups"]):
        identity.between(0, _MAX_ID)
    unique((sysctl["name"] for sysctl in context["sysctls"]), "sysctl")
    advice = "must look like kernel.shm_rmid_forced"
    for sysctl in context["sysctls"]:
        sysctl["name"].named(lambda text: None if re.fullmatch(_SYSCTL, text) else advice)


def _dns(config: Field) -> None:
    config["nameservers"].at_most(3)
    config["searches"].at_most(32)
    for server in config["nameservers"]:
        check_ip(server.require())
    for domain in config["searches"]:
        domain.require().named(_search_domain)
    for option in config["options"]:
        option["name"].require()


def _search_domain(text: str) -> str | None:
    """It may hold underscores, end with a dot, or be one."""
    return None if text == "." else names.dns_subdomain(text.removesuffix(".").replace("_", "a"))


def _host_alias(alias: Field) -> None:
    check_ip(alias["ip"])
    for name in alias["hostnames"]:
        name.require().named(names.dns_subdomain)


def _resource_claim(claim: Field) -> None:
    claim["name"].named(names.dns_label)
    claim.exactly_one("resourceClaimName", "resourceClaimTemplateName")
    for name in claim.each("resourceClaimName", "resourceClaimTemplateName"):
        name.named(names.dns_subdomain)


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
    is_privileged = container["securityContext"]["privileged"]
    for mount in container["volumeMounts"]:
        if mount["mountPropagation"].value == "Bidirectional" and not is_privileged:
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
    check_field_reference(source["fieldRef"], *_ENV_FIELDS)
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
    for count in probe.each(*_PROBE_TIMES, "successThreshold", "failureThreshold"):
        count.between(0)
    probe["terminationGracePeriodSeconds"].between(1)


def _header(header: Field) -> None:
    if header["name"] and not re.fullmatch("[-A-Za-z0-9]+", header["name"].value):
        message = "A header's name must consist of letters, digits and '-'."
        header["name"].fail(SchemaRule.INVALID_NAME, message)


def _container_security(context: Field) -> None:
    for identity in context.each("runAsUser", "runAsGroup"):
        identity.between(0, _MAX_ID)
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


CHECKS = {
    "core.v1.Pod": _pod,
    "core.v1.PodTemplate": lambda holder: check_template(holder["template"]),
    "core.v1.PodSpec": _spec,
    "core.v1.Toleration": _toleration,
    "core.v1.NodeSelectorTerm": _node_term,
    "core.v1.PreferredSchedulingTerm": lambda term: term["weight"].between(1, 100),
    "core.v1.WeightedPodAffinityTerm": lambda term: term["weight"].between(1, 100),
    "core.v1.PodAffinityTerm": _pod_term,
    "core.v1.TopologySpreadConstraint": _spread,
    "core.v1.PodSecurityContext": _pod_security,
    "core.v1.PodDNSConfig": _dns,
    "core.v1.HostAlias": _host_alias,
    "core.v1.PodResourceClaim": _resource_claim,
    "core.v1.PodSchedulingGate": lambda gate: gate["name"].named(names.qualified_name),
    "core.v1.PodReadinessGate": lambda gate: gate["conditionType"].named(names.qualified_name),
    "core.v1.Container": _container,
    "core.v1.ContainerPort": _port,
    "core.v1.VolumeMount": _mount,
    "core.v1.EnvVar": _variable,
    "core.v1.EnvFromSource": _variables_from,
    "core.v1.Probe": _probe,
    "core.v1.LifecycleHandler": lambda handler: handler.exactly_one("exec", "httpGet", "tcpSocket", "sleep"),
    "core.v1.ExecAction": lambda action: action["command"].require(),
    "core.v1.HTTPGetAction": lambda action: check_port(action["port"]),
    "core.v1.TCPSocketAction": lambda action: check_port(action["port"]),
    "core.v1.GRPCAction": lambda action: check_port(action["port"]),
    "core.v1.HTTPHeader": _header,
    "core.v1.SecurityContext": _container_security,
    "core.v1.SeccompProfile": _seccomp_profile,
    "core.v1.AppArmorProfile": _profile,
}
