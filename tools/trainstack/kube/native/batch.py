"""Jobs and CronJobs."""

import re
from zoneinfo import available_timezones

from trainstack.kube import names
from trainstack.kube.native.field import Field
from trainstack.kube.native.metadata import final_name
from trainstack.kube.native.pods import check_template
from trainstack.kube.native.resources import MAX_INDEXED_PODS
from trainstack.kube.native.workloads import check_selects_template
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


def _job(job: Field) -> None:
    spec = job["spec"].require()
    name, text = job["metadata"]["name"], final_name(job["metadata"].value or {})
    if spec["manualSelector"]:
        spec["selector"].require()
        check_selects_template(spec)
    else:
        _check_name_length(name, names.MAX_LABEL, "it becomes a label of its pods")
        chosen = spec["selector"]["matchLabels"].value or {}
        if any(not key.endswith(("job-name", "controller-uid")) for key in chosen):
            spec["selector"].forbid("without 'manualSelector: true'")
    if spec["completionMode"].value == "Indexed" and text:
        host = f"{text}-{max(spec['completions'].value or 1, 1) - 1}"
        if complaint := names.dns_label(host):
            name.fail(
                SchemaRule.INVALID_NAME, f"The host name of the Job's last pod, {shown(host)}, {complaint}."
            )


def _check_name_length(name: Field, most: int, reason: str) -> None:
    name.named(
        lambda text: f"must be at most {most} characters long, as {reason}" if len(text) > most else None
    )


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
    pod, codes = spec["template"]["spec"], rule["onExitCodes"]
    containers = [container["name"].value for container in (*pod["containers"], *pod["initContainers"])]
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
    if spec["schedule"] and not _is_schedule(spec["schedule"].value):
        spec["schedule"].invalid(
            "must be a cron schedule such as '30 2 * * 0-6'. A time zone goes in 'timeZone'."
        )
    if spec["timeZone"].present and not _is_time_zone(spec["timeZone"].value):
        spec["timeZone"].invalid("must be a time zone such as Europe/Paris or Etc/UTC.")


def _is_schedule(text: str) -> bool:
    if text.startswith("@every "):
        return is_go_duration(text.removeprefix("@every "))
    fields = text.split()
    if len(fields) != len(_CRON_FIELDS):
        return text in _SHORTHANDS
    parts = (
        (part, kind) for field, kind in zip(fields, _CRON_FIELDS, strict=True) for part in field.split(",")
    )
    return all(_is_cron_span(part, *kind) for part, kind in parts if part)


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


def _is_time_zone(name: str) -> bool:
    """Any name passes on a machine that has no time zone data."""
    zones = available_timezones()
    return name in zones or not zones


CHECKS = {"batch.v1.Job": _job, "batch.v1.JobSpec": _job_spec, "batch.v1.CronJob": _cron_job}
