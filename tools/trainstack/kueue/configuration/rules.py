"""What Kueue 0.19 requires of a configuration that it has decoded. It exits if one of these fails."""

import re
from collections.abc import Mapping
from ipaddress import ip_address

from trainstack.documents import did_you_mean
from trainstack.kube import names
from trainstack.kube.manifest import Object
from trainstack.kube.native.field import Field, unique
from trainstack.kube.native.metadata import check_selector, selects
from trainstack.kube.openapi.formats import go_seconds
from trainstack.kube.violations import SchemaRule, shown
from trainstack.kueue.configuration.schema import DURATIONS, OLDER
from trainstack.kueue.constants import IGNORE_UNDECLARED
from trainstack.kueue.namespaces import NAME_LABEL

JOB, JOB_SET, TRAIN_JOB = "batch/job", "jobset.x-k8s.io/jobset", "trainer.kubeflow.org/trainjob"
OF_PODS = ("pod", "deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset")
"""Each of these makes Kueue queue single pods."""
_SPARK = "sparkoperator.k8s.io/sparkapplication"
FRAMEWORKS = (
    *(JOB, JOB_SET, TRAIN_JOB, *OF_PODS, _SPARK, "workload.codeflare.dev/appwrapper"),
    *(f"kubeflow.org/{name}job" for name in ("jax", "mpi", "paddle", "pytorch", "tf", "xgboost")),
    *(f"ray.io/ray{name}" for name in ("cluster", "job", "service")),
)
_STRATEGIES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
_INCREMENTAL = "kueue.x-k8s.io/multikueue-dispatcher-incremental"
_CIPHER = (
    r"TLS_((ECDHE_ECDSA|ECDHE_RSA|RSA)_WITH_(AES_(128|256)_CBC_SHA|AES_128_(CBC|GCM)_SHA256|AES_256_GCM_SHA384"
    r"|RC4_128_SHA)|ECDHE_(ECDSA|RSA)_WITH_CHACHA20_POLY1305(_SHA256)?|(ECDHE_)?RSA_WITH_3DES_EDE_CBC_SHA"
    r"|AES_128_GCM_SHA256|AES_256_GCM_SHA384|CHACHA20_POLY1305_SHA256)"
)
_CURVES = (23, 24, 25, 29, 4587, 4588, 4589)
_MOST_LABELS = {"ClusterQueue": 6, "Cohort": 6, "LocalQueue": 6, "Workload": 2}
_SOURCE_GATES = {
    "counter": "KueueDRAIntegrationPartitionableDevices",
    "capacity": "KueueDRAIntegrationConsumableCapacity",
}


def check_configuration(config: Field, gates: Mapping[str, bool], namespace: str | None) -> None:
    """`namespace` is that of Kueue's release, if it is known."""
    is_older = config["apiVersion"].value == OLDER
    waiting, sharing = config["waitForPodsReady"], config["fairSharing"]
    waits = not gates["DisableWaitForPodsReady"] and bool(waiting["enable"] or not is_older)
    _durations(config, skipped=("leaderElection", *(() if waits else ("waitForPodsReady",))))
    if waits:
        _choice(waiting["requeuingStrategy"]["timestamp"], "Eviction", "Creation")
        for count in waiting["requeuingStrategy"]:
            count.between(0)
    if (sharing["enable"] and sharing["preemptionStrategies"]) if is_older else sharing.present:
        _preemption(sharing["preemptionStrategies"])
    for weight in config["admissionFairSharing"]["resourceWeights"]:
        weight.between(0)
    _integrations(config["integrations"], gates)
    _managed_namespaces(config["managedJobsNamespaceSelector"], config["namespace"].value or namespace)
    _resources(config["resources"], gates)
    _multi_kueue(config["multiKueue"])
    _election(config["leaderElection"])
    _servers(config)
    _tls(config["tls"])
    _custom_labels(config["metrics"]["customLabels"])


def _choice(field: Field, *options: str) -> None:
    """Unlike `one_of`, it doesn't take an empty text for an absent one."""
    if field.present:
        field.require().one_of(*options)


def _durations(config: Field, skipped: tuple[str, ...]) -> None:
    for path in (each for each in DURATIONS if each[0] not in skipped):
        field = config
        for step in path:
            field = field[str(step)]
        if field and go_seconds(field.value) < 0:
            field.invalid("must not be negative.")


def _preemption(strategies: Field) -> None:
    for each in strategies.require():
        each.one_of(*_STRATEGIES)
    is_spelt = all(each.value in ("", *_STRATEGIES) for each in strategies)
    if strategies and is_spelt and strategies.value not in (_STRATEGIES, _STRATEGIES[:1], _STRATEGIES[1:]):
        strategies.invalid(f"must be {' or '.join(_STRATEGIES)}, or both in that order.")


def _integrations(integrations: Field, gates: Mapping[str, bool]) -> None:
    for each in integrations["frameworks"]:
        if each.value not in FRAMEWORKS:
            of_kind = (x for x in FRAMEWORKS if x.rpartition("/")[2] == each.value.rpartition("/")[2].lower())
            meant = next(of_kind, each.value)
            remedy = did_you_mean(meant, FRAMEWORKS) or f"Choose from: {', '.join(FRAMEWORKS)}."
            each.fail(SchemaRule.UNKNOWN_FIELD, f"There is no framework {shown(each.value)}. {remedy}")
        elif each.value == _SPARK and not gates["SparkApplicationIntegration"]:
            each.conflict("needs the feature gate SparkApplicationIntegration. Turn it on.")
    unique(integrations["frameworks"], "framework")
    _external(list(integrations["externalFrameworks"]), integrations["frameworks"].value or [JOB])


def _external(kinds: list[Field], built_in: list[str]) -> None:
    for each in kinds:
        if each.require().value and each.value.count(".") < 2:
            each.invalid("must look like Kind.v1.example.com.")
        elif each:
            kind, _, group = each.value.split(".", 2)
            if f"{group}/{kind.lower()}" in built_in:
                each.conflict("is among the frameworks already. Remove it.")
    unique(kinds, "kind")


def _selector(selector: Field) -> None:
    check_selector(selector)
    for requirement in selector["matchExpressions"]:
        requirement["key"].require()
        requirement["operator"].require()


def _managed_namespaces(selector: Field, own: str | None) -> None:
    _selector(selector)
    reserved = dict.fromkeys(("kube-system", own or "kube-system")) if selector.present else {}
    if chosen := [each for each in reserved if selects(selector.value, {NAME_LABEL: each})]:
        term = f"{{key: {NAME_LABEL}, operator: NotIn, values: [{', '.join(reserved)}]}}"
        selector.invalid(f"must not select {' or '.join(chosen)}. Add {term} to its matchExpressions.")


def _resources(resources: Field, gates: Mapping[str, bool]) -> None:
    if gates["QuotaCheckStrategy"]:
        _choice(resources["quotaCheckStrategy"], IGNORE_UNDECLARED, "BlockUndeclared")
        if resources["quotaCheckStrategy"].value == IGNORE_UNDECLARED:
            resources["excludeResourcePrefixes"].forbid(f"beside quotaCheckStrategy: {IGNORE_UNDECLARED}")
    for each in resources["transformations"]:
        each["strategy"].one_of("Retain", "Replace")
    unique((each["input"] for each in resources["transformations"]), "input")
    mappings = resources["deviceClassMappings"]
    mappings.at_most(16)
    unique((each["name"] for each in mappings), "name")
    counters: dict[str, list[str | None]] = {}
    for mapping in mappings:
        classes = mapping["deviceClassNames"].require()
        classes.at_most(8)
        for name in (mapping["name"], *classes):
            name.require().named(names.qualified_name)
        counter = next((each["counter"]["name"].value for each in mapping["sources"]), None)
        for each in classes:
            earlier = counters.setdefault(each.value, [])
            if earlier and (not counter or counter in earlier or None in earlier):
                each.conflict("is mapped twice. Keep one.")
            earlier.append(counter)
        _sources(mapping["sources"], gates)


def _sources(sources: Field, gates: Mapping[str, bool]) -> None:
    """Their CEL expressions are not compiled."""
    for source in sources:
        source.exactly_one(*_SOURCE_GATES)
        for each in source.each(*_SOURCE_GATES):
            if not gates[_SOURCE_GATES[each.key]]:
                each.conflict(f"needs the feature gate {_SOURCE_GATES[each.key]}. Turn it on.")
            each["name"].require()
            each["driver"].require().named(names.dns_subdomain)
            each["deviceSelector"]["cel"]["expression"].require()
        source["counter"]["name"].named(names.dns_label)
    if all(any(source[kind].present for source in sources) for kind in _SOURCE_GATES):
        sources.conflict("can't have both counters and capacities. Give each a mapping of its own.")


def _multi_kueue(section: Field) -> None:
    section["origin"].named(names.label_value)
    _external([each["name"] for each in section["externalFrameworks"]], [])
    steps = section["incrementalDispatcherConfig"]
    steps["stepSize"].between(1)
    if section["dispatcherName"].value != _INCREMENTAL:
        steps.forbid(f"unless dispatcherName is {_INCREMENTAL}")
    profile = section["clusterProfile"]
    if profile["accessProviders"]:
        profile["credentialsProviders"].forbid("beside accessProviders")
    for provider in (*profile["accessProviders"], *profile["credentialsProviders"]):
        program = provider["execConfig"]
        for each in (provider["name"], program["command"], program["apiVersion"]):
            each.require()
        for variable in program["env"]:
            variable["name"].require()
        program["interactiveMode"].require().one_of("Never", "IfAvailable", "Always")


def _election(election: Field) -> None:
    """Kubernetes' client refuses these, a moment after Kueue's own checks."""
    if election["leaderElect"].value is False:
        return
    election["resourceLock"].one_of("leases")
    usual: Object = {"leaseDuration": 15, "renewDeadline": 10, "retryPeriod": 2}
    lease, renewal, retry = (go_seconds(election[key].value or "0") or usual[key] for key in usual)
    if not lease > renewal > 1.2 * retry > 0:
        election.conflict(
            "needs a leaseDuration above its renewDeadline, and that above 1.2 times its retryPeriod. "
            "The defaults are 15s, 10s and 2s."
        )


def _servers(config: Field) -> None:
    certificates, visibility = config["internalCertManagement"], config["visibilityServer"]
    rules = {"webhookServiceName": names.rfc1035_label, "webhookSecretName": names.dns_subdomain}
    for each in () if certificates["enable"].value is False else certificates.each(*rules):
        each.require().named(rules[each.key])
    visibility["bindPort"].between(1, 65535)
    for address in visibility.each("bindAddress"):
        try:
            ip_address(address.value)
        except ValueError:
            address.invalid("must be an IP address, with no port.")


def _tls(tls: Field) -> None:
    tls["minVersion"].one_of("VersionTLS12", "VersionTLS13")
    if tls["minVersion"].value == "VersionTLS13":
        tls["cipherSuites"].forbid("with VersionTLS13")
    for each in tls["cipherSuites"]:
        if not re.fullmatch(_CIPHER, each.value):
            each.invalid(
                "must be Go's name of a cipher suite, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256."
            )
    for each in tls["curvePreferences"]:
        if each.value not in _CURVES:
            each.invalid(f"must be one of {', '.join(map(str, _CURVES))}.")
    unique(tls["curvePreferences"], "curve")


def _custom_labels(labels: Field) -> None:
    unique((each["name"] for each in labels), "name")
    kinds = [each["sourceKind"].value or "ClusterQueue" for each in labels]
    for label, kind in zip(labels, kinds, strict=True):
        if label["name"].require() and not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", label["name"].value):
            label["name"].invalid("must start with a letter, and consist of letters, digits and '_'.")
        if label["sourceLabelKey"]:
            label["sourceAnnotationKey"].forbid("beside sourceLabelKey")
        (label["sourceLabelKey"] or label["sourceAnnotationKey"] or label["name"]).named(names.qualified_name)
        _choice(label["sourceKind"], *_MOST_LABELS)
        values = label["trackedValues"].require() if kind == "Workload" else label["trackedValues"]
        values.at_most(12 if kind == "Workload" else 16)
        unique(values, "value")
    for kind, most in _MOST_LABELS.items():
        if kinds.count(kind) > most:
            labels.invalid(f"must have at most {most} labels from a {kind}.")
