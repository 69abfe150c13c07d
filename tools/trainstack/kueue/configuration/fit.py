"""A configuration that Kueue accepts, but that doesn't fit its chart, or leaves a bundle's jobs unmanaged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trainstack.documents import FieldPath, dig, format_path
from trainstack.kube.manifest import Manifest, Object, as_list, as_map, maps_in
from trainstack.kube.native.metadata import selects
from trainstack.kube.violations import Severity, Violation
from trainstack.kueue.configuration.feature_gates import DEVICES, TOPOLOGY
from trainstack.kueue.configuration.rules import (
    JOB,
    JOB_SET,
    OF_PODS,
    TRAIN_JOB,
)
from trainstack.kueue.configuration.schema import OLDER
from trainstack.kueue.constants import IGNORE_UNDECLARED
from trainstack.kueue.namespaces import NAME_LABEL, selects_by
from trainstack.kueue.quotas import quotas_of
from trainstack.trainer.constants import CONTAINER_LISTS, JOBS_PATH, POD_PATH, RUNTIME_KINDS

WONT_START = "release/kueue-configuration"
UNMANAGED = "release/kueue-unmanaged"
_SELECTOR = "managedJobsNamespaceSelector"
_FRAMEWORKS = ("integrations", "frameworks")
_PORTS = {"webhook-server": 9443, "metrics": 8443, "visibility": 8082}
"""Those of the chart's container, by name."""
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "[::1]")
_FIXED = {
    ("health", "livenessEndpointName"): "/healthz",
    ("health", "readinessEndpointName"): "/readyz",
    ("webhook", "certDir"): "/tmp/k8s-webhook-server/serving-certs",
}
"""What the chart's Deployment counts on."""


@dataclass(frozen=True, eq=False, repr=False)
class Surroundings:
    """The bundle that Kueue is a part of."""

    namespace: str | None = None
    """That of Kueue's release, if it is known."""
    objects: Sequence[Manifest] = ()
    """Those of the other releases."""
    namespaces: Sequence[str] = ()
    """Those of the other releases whose objects are not at hand."""

    def of_kind(self, *kinds: str) -> list[Manifest]:
        return [each for each in self.objects if each.kind in kinds]


def misfits(
    config: Object, gates: Mapping[str, bool], values: Mapping[str, Any], around: Surroundings
) -> Iterator[Violation | str]:
    """Each violation, at its path in `config`, and each reason why something is unchecked."""
    yield from _with_chart(config, values, around.namespace)
    queued = list(dict.fromkeys(each.namespace for each in around.of_kind("LocalQueue")))
    yield from _held_pods(config, queued, around)
    if not queued:
        return
    yield from _frameworks(config)
    yield from _namespaces(config, queued, around)
    yield from _quotas(config, gates, around)
    yield from _features(config, gates, around)


def _with_chart(config: Object, values: Mapping[str, Any], namespace: str | None) -> Iterator[Violation]:
    def misfit(path: FieldPath, effect: str, right: object, severity: Severity | None = None) -> Violation:
        message = f"With this {format_path(path)}, {effect}. Set it to {right}."
        return Violation(WONT_START, path, message, severity=severity)

    never_ready = "Kueue's pod never gets ready, as its chart expects another"
    if not _listens(dig(config, "health", "healthProbeBindAddress") or ":8081", 8081):
        yield misfit(("health", "healthProbeBindAddress"), never_ready, '":8081"')
    for path, fixed in _FIXED.items():
        if (dig(config, *path) or fixed).rstrip("/") != fixed:
            yield misfit(path, never_ready, fixed)
    if namespace and config.get("namespace", namespace) != namespace:
        yield misfit(("namespace",), "Kueue doesn't find its certificate's Secret, and exits", namespace)
    if dig(config, "internalCertManagement", "enable") is False and not values.get("enableCertManager"):
        remedy = "true, or set the chart's enableCertManager"
        yield misfit(("internalCertManagement", "enable"), "Kueue has no certificate, and exits", remedy)
    no_webhook = "the API server can't reach Kueue's webhooks, and refuses every new job and queue"
    port = _target_port(values, "webhookService", "webhook-server")
    if (dig(config, "webhook", "port") or _PORTS["webhook-server"]) != port:
        yield misfit(("webhook", "port"), no_webhook, f"{port}, the targetPort of the chart's webhookService")
    if dig(config, "webhook", "host") in _LOOPBACK:
        yield misfit(("webhook", "host"), no_webhook, "0.0.0.0")
    port = _target_port(values, "metricsService", "metrics")
    if not _listens(address := dig(config, "metrics", "bindAddress") or ":8443", port) and address != "0":
        yield misfit(("metrics", "bindAddress"), "Kueue's metrics can't be scraped", f'":{port}"', "warning")
    if dig(config, "visibilityServer", "bindPort") not in (None, _PORTS["visibility"]):
        effect = "nobody can read the order of the waiting jobs"
        yield misfit(("visibilityServer", "bindPort"), effect, _PORTS["visibility"], "warning")


def _target_port(values: Mapping[str, Any], service: str, name: str) -> object:
    first = as_map(dig(values, service, "ports", 0))
    target = first.get("targetPort") or first.get("port") or name
    return _PORTS.get(str(target), target)


def _listens(address: str, port: object) -> bool:
    host, colon, own = address.rpartition(":")
    return bool(colon) and own == str(port) and host not in _LOOPBACK


def _is_managed(config: Object, namespace: str, around: Surroundings) -> bool:
    if _SELECTOR in config:
        return selects(config[_SELECTOR], _labels(namespace, around))
    return namespace not in ("kube-system", config.get("namespace") or around.namespace or "kueue-system")


def _labels(namespace: str, around: Surroundings) -> Object:
    made = (each for each in around.objects if each.name == namespace and each.kind == "Namespace")
    return {**next((as_map(each.metadata.get("labels")) for each in made), {}), NAME_LABEL: namespace}


def _held_pods(config: Object, queued: list[str], around: Surroundings) -> Iterator[Violation]:
    """The bundle's own pods, which must not wait for a quota."""
    of_pods = next((each for each in dig(config, *_FRAMEWORKS) or () if each in OF_PODS), None)
    deployments = around.of_kind("Deployment")
    if config.get("manageJobsWithoutQueueName"):
        own = dict.fromkeys((*(each.namespace for each in deployments), *around.namespaces))
        if held := [each for each in own if each not in queued and _is_managed(config, each, around)]:
            what = "new pod" if of_pods else "Job, such as a chart's hook,"
            message = (
                f"With manageJobsWithoutQueueName, Kueue holds every {what} for ever in {', '.join(held)}, "
                f"where the bundle's own programs run with no queue. Leave those out by {_SELECTOR}."
            )
            yield Violation(
                UNMANAGED, ("manageJobsWithoutQueueName",), message, severity=_sure(bool(of_pods))
            )
    if of_pods and (inside := next((each for each in deployments if each.namespace in queued), None)):
        message = (
            f"With the framework '{of_pods}', Kueue queues the pods of {inside.title} in {inside.namespace} "
            "like jobs, and may preempt them. Remove that framework."
        )
        yield Violation(UNMANAGED, _FRAMEWORKS, message, severity="warning")


def _sure(is_sure: bool) -> Severity:
    return "error" if is_sure else "warning"


def _frameworks(config: Object) -> Iterator[Violation]:
    listed = dig(config, *_FRAMEWORKS) or [JOB]
    for name, kind in ((TRAIN_JOB, "TrainJob"), (JOB_SET, "plain JobSet"), (JOB, "plain Job")):
        if name not in listed:
            message = (
                f"{format_path(_FRAMEWORKS)} lacks {name}, so Kueue ignores a {kind}. The bundle's policies "
                "refuse one with GPUs that names no queue, and one that does is not charged as a whole. Add "
                "it."
            )
            yield Violation(UNMANAGED, _FRAMEWORKS, message, severity=_sure(name == TRAIN_JOB))


def _namespaces(config: Object, queued: list[str], around: Surroundings) -> Iterator[Violation | str]:
    """A namespace may have labels besides those that the bundle gives it."""
    selector, made = config.get(_SELECTOR, {}), {each.name for each in around.of_kind("Namespace")}
    left_out: dict[Severity, list[str]] = {}
    for namespace in (each for each in queued if not _is_managed(config, each, around)):
        is_settled = not selector or selects_by(selector, _labels(namespace, around)) is False
        if is_settled or namespace in made:
            left_out.setdefault(_sure(is_settled and namespace in made), []).append(namespace)
        else:
            yield f"whether the namespace {namespace} has the labels that Kueue's {_SELECTOR} asks for"
    for severity, namespaces in left_out.items():
        message = (
            f"{_SELECTOR} leaves out {', '.join(namespaces)}, so Kueue ignores the jobs there, and the "
            "bundle's queue and quota don't hold. Select every namespace that has a queue."
        )
        yield Violation(UNMANAGED, (_SELECTOR,), message, severity=severity)


def _quotas(config: Object, gates: Mapping[str, bool], around: Surroundings) -> Iterator[Violation]:
    resources = config.get("resources", {})
    prefixes = tuple(resources.get("excludeResourcePrefixes", ()))
    queues = (as_map(each.data.get("spec")) for each in around.of_kind("ClusterQueue"))
    covered = {frozenset(name for _, name in quotas_of(each)) for each in queues}
    if free := sorted({name for each in covered for name in each if name.startswith(prefixes)} - {"pods"}):
        message = (
            f"With resources.excludeResourcePrefixes, no job is charged for {', '.join(free)}. Narrow it."
        )
        yield Violation(UNMANAGED, ("resources", "excludeResourcePrefixes"), message)
    if gates["QuotaCheckStrategy"] and resources.get("quotaCheckStrategy") == IGNORE_UNDECLARED:
        return
    replaced = {
        x.get("input") for x in resources.get("transformations", ()) if x.get("strategy") == "Replace"
    }
    asked = {name for each in around.of_kind(*RUNTIME_KINDS) for name in _resources_of(each)}
    lacking = {name for quota in covered for name in asked - quota - replaced}
    if names := sorted(name for name in lacking if not name.startswith(prefixes)):
        also = ", which needs v1beta2" if config.get("apiVersion") == OLDER else ""
        also += "" if gates["QuotaCheckStrategy"] else ", and leave its feature gate on"
        message = (
            f"Kueue admits no job that asks for {', '.join(names)}, as the bundle's runtimes do, in a queue "
            f"with no quota for that. Set resources.quotaCheckStrategy: {IGNORE_UNDECLARED}{also}."
        )
        yield Violation(UNMANAGED, ("resources", "quotaCheckStrategy"), message)


def _pods_of(runtime: Manifest) -> list[Object]:
    return [as_map(dig(job, *POD_PATH)) for job in as_list(dig(runtime.data, *JOBS_PATH))]


def _resources_of(runtime: Manifest) -> frozenset[str]:
    containers = (x for pod in _pods_of(runtime) for kind in CONTAINER_LISTS for x in maps_in(pod.get(kind)))
    amounts = (as_map(dig(x, "resources", side)) for x in containers for side in ("requests", "limits"))
    return frozenset(name for each in amounts for name, amount in each.items() if amount not in (0, "0"))


def _features(config: Object, gates: Mapping[str, bool], around: Surroundings) -> Iterator[Violation]:
    runtimes = around.of_kind(*RUNTIME_KINDS)
    claiming = next((x for x in runtimes if any(pod.get("resourceClaims") for pod in _pods_of(x))), None)
    mappings = ("resources", "deviceClassMappings")
    if claiming and gates[DEVICES] and not dig(config, *mappings):
        message = (
            f"The runtime {claiming.name} has resource claims, and Kueue admits no job with a claim of a "
            f"device class that {format_path(mappings)} lacks. Copy that from the built-in configuration."
        )
        yield Violation(UNMANAGED, mappings, message)
    if claiming and not gates[DEVICES] and gates["KueueDRARejectWorkloadsWhenDRADisabled"]:
        message = f"With {DEVICES} off, Kueue admits no job on {claiming.name}, which has claims. Turn it on."
        yield Violation(UNMANAGED, ("featureGates", DEVICES), message)
    if around.of_kind("Topology") and not gates[TOPOLOGY]:
        message = f"With {TOPOLOGY} off, Kueue doesn't place jobs by the bundle's Topology. Turn it on."
        yield Violation(UNMANAGED, ("featureGates", TOPOLOGY), message, severity="warning")
    for section in ("waitForPodsReady", "fairSharing") if config.get("apiVersion") == OLDER else ():
        if config.get(section) and "enable" not in config[section]:
            message = f"In v1beta1, {section} has no effect without `enable: true`. Add that."
            yield Violation(UNMANAGED, (section,), message, severity="warning")
