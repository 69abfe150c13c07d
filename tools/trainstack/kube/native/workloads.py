"""Controllers that keep pods running, and what scales and protects them."""

import re

from trainstack.kube import names
from trainstack.kube.native.field import Field
from trainstack.kube.native.metadata import selects
from trainstack.kube.native.pods import check_template
from trainstack.kube.native.storage import check_claim_spec

_METRIC_SOURCES = {
    "Object": "object",
    "Pods": "pods",
    "Resource": "resource",
    "ContainerResource": "containerResource",
    "External": "external",
}


def check_selects_template(spec: Field) -> None:
    selector, labels = spec["selector"], spec["template"]["metadata"]["labels"]
    if selector and spec["template"].present and not selects(selector.value, labels.value or {}):
        labels.conflict("of the pod template don't match 'spec.selector'. Give them the selector's labels.")


def _controller(workload: Field, claims: frozenset[str] | None = None) -> None:
    spec = workload["spec"].require()
    if not spec.present:
        return
    for count in spec.each("replicas", "minReadySeconds"):
        count.between(0)
    selector = spec["selector"]
    if selector.present and not (selector["matchLabels"] or selector["matchExpressions"]):
        selector.invalid("must select something. Add 'matchLabels'.")
    check_selects_template(spec)
    check_template(spec["template"], claims=claims)
    pod = spec["template"]["spec"]
    pod["restartPolicy"].one_of("Always")
    pod["activeDeadlineSeconds"].forbid(f"in a {workload['kind'].value}")


def _deployment(deployment: Field) -> None:
    _controller(deployment)
    spec = deployment["spec"]
    spec["revisionHistoryLimit"].between(0)
    deadline = spec["progressDeadlineSeconds"]
    if (deadline.value if deadline.present else 600) <= (spec["minReadySeconds"].value or 0):
        deadline.conflict("must be more than 'minReadySeconds'. It is 600 if left out.")
    update = spec["strategy"]["rollingUpdate"]
    if spec["strategy"]["type"].value == "Recreate":
        update.forbid("with the strategy Recreate")
    if (_share(update["maxUnavailable"], 25), _share(update["maxSurge"], 25, most=None)) == (0, 0):
        update["maxUnavailable"].conflict("and 'maxSurge' can't both be 0.")


def _daemon_set(daemon_set: Field) -> None:
    _controller(daemon_set)
    spec = daemon_set["spec"]
    spec["revisionHistoryLimit"].between(0)
    update = spec["updateStrategy"]["rollingUpdate"]
    if spec["updateStrategy"]["type"].value != "OnDelete":
        unavailable, surge = _share(update["maxUnavailable"], 1), _share(update["maxSurge"], 0)
        if bool(unavailable) == bool(surge):
            update["maxUnavailable"].conflict(
                "or else 'maxSurge' must be 0, but not both. It is 1 if left out."
            )


def _stateful_set(stateful_set: Field) -> None:
    spec = stateful_set["spec"]
    claims = spec["volumeClaimTemplates"]
    _controller(stateful_set, frozenset(claim["metadata"]["name"].value or "" for claim in claims))
    for claim in claims:
        check_claim_spec(claim["spec"])
    spec["serviceName"].named(names.dns_label)
    spec["ordinals"]["start"].between(0)
    spec["updateStrategy"]["rollingUpdate"]["partition"].between(0)
    if spec["updateStrategy"]["type"].value == "OnDelete":
        spec["updateStrategy"]["rollingUpdate"].forbid("with the strategy OnDelete")
    for policy in spec["persistentVolumeClaimRetentionPolicy"]:
        policy.one_of("Retain", "Delete")


def _share(field: Field, default: int, most: int | None = 100) -> int:
    """Check a count or a percentage, and give its number. `most` bounds a percentage."""
    if not isinstance(field.value, str):
        field.between(0)
        return int(field.value) if field.present else default
    if not re.fullmatch("[0-9]{1,18}%", field.value):
        field.invalid("must be an integer without quotes, or a percentage such as 25%.")
        return default
    if most is not None and int(field.value[:-1]) > most:
        field.invalid(f"must be at most {most}%.")
    return int(field.value[:-1])


def _disruption_budget(spec: Field) -> None:
    for field in spec.each("minAvailable", "maxUnavailable"):
        _share(field, 0)
    if spec["minAvailable"].present:
        spec["maxUnavailable"].forbid("beside 'minAvailable'")


def _autoscaler(autoscaler: Field) -> None:
    spec = autoscaler["spec"].require()
    for count in spec.each("minReplicas", "maxReplicas", "targetCPUUtilizationPercentage"):
        count.between(1)
    if spec["maxReplicas"] and spec["maxReplicas"].value < (spec["minReplicas"].value or 1):
        spec["maxReplicas"].conflict("must not be less than 'minReplicas'.")
    for name in spec["scaleTargetRef"].each("kind", "name"):
        name.named(names.path_segment)
    target = spec["scaleTargetRef"]
    grouped = (target["apiVersion"].value or "").count("/") == 1
    if target["kind"] and target["kind"].value != "ReplicationController" and not grouped:
        target["apiVersion"].invalid("must name the target's API group and version, such as apps/v1.")


def _metric(metric: Field) -> None:
    metric["type"].one_of(*_METRIC_SOURCES)
    if source := _METRIC_SOURCES.get(metric["type"].value):
        metric[source].require()
        metric.exactly_one(*_METRIC_SOURCES.values())


def _metric_target(target: Field) -> None:
    target["type"].one_of("Utilization", "Value", "AverageValue")
    target["averageUtilization"].between(1)
    if not target.each("averageUtilization", "averageValue", "value"):
        target.exactly_one("averageUtilization", "averageValue", "value")


CHECKS = {
    "apps.v1.Deployment": _deployment,
    "apps.v1.DaemonSet": _daemon_set,
    "apps.v1.StatefulSet": _stateful_set,
    "apps.v1.ReplicaSet": _controller,
    "policy.v1.PodDisruptionBudgetSpec": _disruption_budget,
    "autoscaling.v1.HorizontalPodAutoscaler": _autoscaler,
    "autoscaling.v2.HorizontalPodAutoscaler": _autoscaler,
    "autoscaling.v2.MetricSpec": _metric,
    "autoscaling.v2.MetricTarget": _metric_target,
}
