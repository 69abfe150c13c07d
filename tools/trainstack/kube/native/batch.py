"""The controllers that make pods, from Jobs to StatefulSets, and what scales and protects them."""

import re

from trainstack.kube import names
from trainstack.kube.native.field import Field
from trainstack.kube.native.metadata import final_name, selects
from trainstack.kube.native.pods import check_template, containers_of
from trainstack.kube.native.resources import MAX_INDEXED_PODS
from trainstack.kube.native.storage import check_claim_spec
from trainstack.kube.openapi.formats import is_go_duration
from trainstack.kube.violations import SchemaRule, shown

_MAX_WITH_MANY_INDEXES = 10_000
_MAX_RULES = 20
_MAX_CRON_JOB_NAME = 52
_COUNTS = ("parallelism", "completions", "activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished")
_INDEXED_ONLY = ("backoffLimitPerIndex", "maxFailedIndexes", "successPolicy")
_SHORTHANDS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_CRON_FIELDS = (
    (range(60), ""),
    (range(24), ""),
    (range(1, 32), ""),
    (range(1, 13), "jan feb mar apr may jun jul aug sep oct nov dec"),
    (range(7), "sun mon tue wed thu fri sat"),
)
"""The numbers that each field of a schedule takes, and their names."""
_METRIC_TYPES = ("Object", "Pods", "Resource", "ContainerResource", "External")


def _job(job: Field) -> None:
    spec = job["spec"].require()
    name, text = job["metadata"]["name"], final_name(job["metadata"].value or {})
    if spec["manualSelector"]:
        spec["selector"].require()
        _check_selects_template(spec)
    else:
        _check_name_length(name, names.MAX_LABEL, "it becomes a label of its pods")
        chosen = spec["selector"]["matchLabels"].value or {}
        if any(not key.endswith(("job-name", "controller-uid")) for key in chosen):
            spec["selector"].forbid("without 'manualSelector: true'")
    if spec["completionMode"].value == "Indexed" and text:
        host = f"{text}-{max(spec['completions'].value or 1, 1) - 1}"
        if complaint := names.dns_label(host):
            message = f"The host name of the Job's last pod, {shown(host)}, {complaint}."
            name.fail(SchemaRule.INVALID_NAME, message)


def _check_name_length(name: Field, most: int, reason: str) -> None:
    complaint = f"must be at most {most} characters long, as {reason}"
    name.named(lambda text: complaint if len(text) > most else None)


def _job_spec(spec: Field) -> None:
    for count in spec.each(*_COUNTS, "backoffLimitPerIndex", "maxFailedIndexes"):
        count.between(0)
    check_template(spec["template"])
    restart = spec["template"]["spec"]["restartPolicy"]
    if spec["template"]["spec"].present and not restart:
        restart.missing("A Job's pod needs 'restartPolicy: Never' or 'restartPolicy: OnFailure'.")
    restart.one_of("Never", "OnFailure")
    if spec["podFailurePolicy"].present:
        if restart.value == "OnFailure":
            restart.conflict("must be Never in a Job with a podFailurePolicy.")
        if spec["podReplacementPolicy"].value == "TerminatingOrFailed":
            spec["podReplacementPolicy"].conflict("must be Failed in a Job with a podFailurePolicy.")
    if spec["completionMode"].value != "Indexed":
        for field in spec.each(*_INDEXED_ONLY):
            field.forbid("unless 'completionMode' is Indexed")
    elif spec["parallelism"].present:
        spec["completions"].require()
    check_job_size(spec)
    _check_success_policy(spec["successPolicy"])
    spec["managedBy"].named(names.controller_name)
    spec["podFailurePolicy"]["rules"].at_most(_MAX_RULES)
    if not spec["backoffLimitPerIndex"].present:
        spec["maxFailedIndexes"].forbid("without 'backoffLimitPerIndex'")
    for rule in spec["podFailurePolicy"]["rules"]:
        _check_failure_rule(rule, spec)


def check_job_size(spec: Field) -> None:
    """What depends on how many pods a Job has."""
    if spec["completionMode"].value != "Indexed":
        return
    completions = spec["completions"].value if spec["completions"].present else 1
    if (spec["parallelism"].value or 0) > MAX_INDEXED_PODS:
        spec["parallelism"].between(0, MAX_INDEXED_PODS)
    most_failed = spec["maxFailedIndexes"]
    if most_failed and most_failed.value > min(completions, MAX_INDEXED_PODS):
        most_failed.conflict(f"must be at most {min(completions, MAX_INDEXED_PODS)} in a Job of this size.")
    if completions > MAX_INDEXED_PODS and spec["backoffLimitPerIndex"].present:
        for field in (spec["parallelism"], most_failed.require()):
            field.between(0, _MAX_WITH_MANY_INDEXES)
    for rule in spec["successPolicy"]["rules"]:
        spans = _spans(rule["succeededIndexes"].value or "")
        if spans and spans[-1][-1] >= completions:
            rule["succeededIndexes"].conflict(f"must be below the Job's {completions} completions.")
        most = sum(map(len, spans)) if spans else completions
        if rule["succeededCount"] and rule["succeededCount"].value > most:
            rule["succeededCount"].conflict(f"must be at most {most}, as only so many pods count.")


def _check_success_policy(policy: Field) -> None:
    policy["rules"].at_most(_MAX_RULES)
    for rule in policy["rules"]:
        if not rule.each("succeededIndexes", "succeededCount"):
            rule.exactly_one("succeededIndexes", "succeededCount")
        rule["succeededCount"].between(0)
        if rule["succeededIndexes"] and not _spans(rule["succeededIndexes"].value):
            rule["succeededIndexes"].invalid("must be indexes in rising order, such as 0,2-4.")


def _spans(text: str) -> list[range]:
    """The indexes that `0,2-4` stands for. Empty if the text is not of that form."""
    spans: list[range] = []
    for part in text.split(","):
        if not (match := re.fullmatch(r"\+?([0-9]{1,9})(?:-\+?([0-9]{1,9}))?", part)):
            return []
        first, last = int(match[1]), int(match[2] or match[1])
        if (match[2] and last <= first) or (spans and first <= spans[-1][-1]):
            return []
        spans.append(range(first, last + 1))
    return spans


def _check_failure_rule(rule: Field, spec: Field) -> None:
    rule.exactly_one("onExitCodes", "onPodConditions")
    if rule["action"].value == "FailIndex" and not spec["backoffLimitPerIndex"].present:
        rule["action"].conflict("can be FailIndex only with 'backoffLimitPerIndex'.")
    codes = rule["onExitCodes"]
    containers = [container["name"].value for container in containers_of(spec["template"]["spec"])]
    if codes["containerName"].present and codes["containerName"].value not in containers:
        codes["containerName"].conflict("must name a container of the pod.")
    values = codes["values"].value or []
    if values != sorted(set(values)):
        codes["values"].invalid("must be in rising order, with no code twice.")
    if 0 in values and codes["operator"].value == "In":
        codes["values"].invalid("must not hold 0 with the operator In.")
    for pattern in rule["onPodConditions"]:
        pattern["type"].named(names.qualified_name)
        pattern["status"].one_of("True", "False", "Unknown")


def _cron_job(cron_job: Field) -> None:
    _check_name_length(cron_job["metadata"]["name"], _MAX_CRON_JOB_NAME, "the names of its Jobs are longer")
    spec = cron_job["spec"].require()
    for count in spec.each("startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"):
        count.between(0)
    if spec["jobTemplate"].present:
        spec["jobTemplate"]["spec"].require()["selector"].forbid("in a CronJob")
    schedule, zone = spec["schedule"], spec["timeZone"]
    if schedule and not _is_schedule(schedule.value):
        schedule.invalid("must be a cron schedule such as '30 2 * * 0-6'. A time zone goes in 'timeZone'.")
    if zone.present:
        from zoneinfo import available_timezones  # Slow to load, and seldom needed.

        zones = available_timezones()  # Empty on a machine with no time zone data, where any name passes.
        if zones and zone.value not in zones:
            zone.invalid("must be a time zone such as Europe/Paris or Etc/UTC.")


def _is_schedule(text: str) -> bool:
    if text.startswith("@every "):
        return is_go_duration(text.removeprefix("@every "))
    fields = text.split()
    if len(fields) != len(_CRON_FIELDS):
        return text in _SHORTHANDS
    pairs = zip(fields, _CRON_FIELDS, strict=True)
    return all(_is_cron_span(part, *kind) for field, kind in pairs for part in field.split(",") if part)


def _is_cron_span(text: str, numbers: range, words: str) -> bool:
    """Such as `*`, `5`, `mon-fri` or `0-30/10`."""
    span, slash, step = text.lower().partition("/")
    if slash and not re.fullmatch(r"\+?0*[1-9][0-9]{0,8}", step):
        return False
    first, dash, last = span.partition("-")
    named = dict(zip(words.split(), numbers, strict=False))
    low, high = (
        int(end) if re.fullmatch(r"\+?[0-9]{1,9}", end) else named.get(end, -1)
        for end in (first, last if dash else first)
    )
    return first in ("*", "?") or (low in numbers and high in numbers and low <= high)


def _check_selects_template(spec: Field) -> None:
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
    _check_selects_template(spec)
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
    if spec["updateStrategy"]["type"].value == "OnDelete":
        return
    if bool(_share(update["maxUnavailable"], 1)) == bool(_share(update["maxSurge"], 0)):
        update["maxUnavailable"].conflict("or else 'maxSurge' must be 0, but not both. It is 1 if left out.")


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
    target = spec["scaleTargetRef"]
    for name in target.each("kind", "name"):
        name.named(names.path_segment)
    grouped = (target["apiVersion"].value or "").count("/") == 1
    if target["kind"] and target["kind"].value != "ReplicationController" and not grouped:
        target["apiVersion"].invalid("must name the target's API group and version, such as apps/v1.")


def _metric(metric: Field) -> None:
    """A type needs the field of its name, as `Pods` needs `pods`."""
    sources = {kind: kind[0].lower() + kind[1:] for kind in _METRIC_TYPES}
    metric["type"].one_of(*sources)
    if source := sources.get(metric["type"].value):
        metric[source].require()
        metric.exactly_one(*sources.values())


def _metric_target(target: Field) -> None:
    target["type"].one_of("Utilization", "Value", "AverageValue")
    target["averageUtilization"].between(1)
    if not target.each("averageUtilization", "averageValue", "value"):
        target.exactly_one("averageUtilization", "averageValue", "value")


CHECKS = {
    "batch.v1.Job": _job,
    "batch.v1.JobSpec": _job_spec,
    "batch.v1.CronJob": _cron_job,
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
