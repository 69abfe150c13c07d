"""Pods that can't go to the nodes that they are meant for."""

from collections.abc import Iterator

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.kueue import groups
from trainstack.lint.rules.checks import by_settings, by_shape, check, jobs, joined_jobs, pod_sets
from trainstack.trainer.constants import POD_PATH
from trainstack.trainer.patches import job_patches
from trainstack.trainer.pods import find, required_node_terms
from trainstack.workloads.model import Job, Place, Pods
from trainstack.workloads.trainjob import TrainerJob


@check(joined_jobs, alike=by_shape)
def patches(job: TrainerJob) -> Iterator[Violation]:
    for pods in job.pod_sets if job_patches(job.given) else ():
        before = dig(find(job.joined.runtime.jobs, pods.name), *POD_PATH, default={})
        yield from _tolerations(pods, before.get("tolerations", []))
        for key, value in before.get("nodeSelector", {}).items():
            if (given := dig(pods.spec, "nodeSelector", key, default=value)) != value:
                message = (
                    f"The runtime is made for nodes with {key}={value}, and this patch sends its pods to "
                    f"{key}={given}. Remove it, or use a runtime for those nodes."
                )
                yield pods.place("spec", "nodeSelector", key).violation("job/selector-conflict", message)


def _tolerations(pods: Pods, before: list[Object]) -> Iterator[Violation]:
    after = pods.spec.get("tolerations", [])
    lost = [old for old in before if not any(_covers(new, old) for new in after)] if after != before else []
    if lost:
        keys = ", ".join(dict.fromkeys(each.get("key", "every taint") for each in lost))
        message = (
            f"A patch replaces the runtime's tolerations, so the pods of '{pods.name}' no longer tolerate "
            f"{keys}, and stay off the nodes with such a taint. Repeat the runtime's tolerations here."
        )
        yield pods.place("spec", "tolerations").violation("job/dropped-tolerations", message)


def _covers(new: Object, old: Object) -> bool:
    """Whether `new` stands for the same taint as `old`. One that narrows it to a value or an effect does."""
    effects, values = (new.get("effect"), old.get("effect")), (new.get("value", ""), old.get("value", ""))
    takes_any_value = "Exists" in (new.get("operator"), old.get("operator"))
    return (
        new.get("key") in (None, old.get("key"))
        and (None in effects or effects[0] == effects[1])
        and (takes_any_value or values[0] == values[1])
    )


@check(pod_sets, alike=by_shape)
def affinity(pods: Pods) -> Iterator[Violation]:
    if "affinity" not in pods.spec:
        return
    selector = pods.spec.get("nodeSelector", {})
    keys = [_excluded(selector, term) for term in required_node_terms(pods.spec)]
    if keys and all(keys):
        message = (
            f"The nodeSelector asks for {keys[0]}={selector[keys[0]]}, and the node affinity rules that "
            f"out, so the pods of '{pods.name}' are never scheduled. Change one of the two."
        )
        field = "nodeSelector" if pods.in_job("spec", "nodeSelector", keys[0]) else "affinity"
        yield pods.place("spec", field).violation("job/selector-conflict", message, "error")


def _excluded(selector: Object, term: Object) -> str:
    """A label of the selector that no node can have if it meets the term."""
    for each in term.get("matchExpressions", ()):
        if (value := selector.get(each.get("key"))) is not None:
            values = each.get("values", ())
            conflicts = {"In": value not in values, "NotIn": value in values, "DoesNotExist": True}
            if conflicts.get(each.get("operator")) and "$" not in "".join((value, *values)):
                return str(each["key"])
    return ""


@check(jobs, alike=by_settings)
def topology_groups(job: Job) -> Iterator[Violation]:
    if not (job.is_job_set and any(pods.annotations for pods in job.pod_sets)):
        return
    members: dict[str, list[Pods]] = {}
    for pods in job.pod_sets:
        if groups.NAME in pods.annotations:
            members.setdefault(pods.annotations[groups.NAME], []).append(pods)
    for name, group in members.items():
        if fault := _fault_of_group(group):
            message = f"Kueue refuses the pod group '{name}', so the job gets no pods: {fault}"
            yield _place_of_annotations(group).violation("job/topology-group", message)
    is_mpi = isinstance(job, TrainerJob) and job.joined.runtime.settings.get("runLauncherAsNode")
    asking = [pods for pods in job.pod_sets if groups.may_join(pods.annotations)]
    if is_mpi and asking and not members:
        message = (
            "Kueue places the launcher and the nodes each on their own, so they may land far apart. "
            f"Give both pods the same level, and the annotation `{groups.NAME}: mpi`."
        )
        yield _place_of_annotations(asking).violation("job/topology-group", message, "warning")


def _fault_of_group(group: list[Pods]) -> str:
    names = " and ".join(f"'{pods.name}'" for pods in group)
    if len(group) != 2 or all(pods.count != 1 for pods in group):
        return f"a group is one pod and one other set of pods, and this has {names}. Remove {groups.NAME}."
    first, second = (pods.annotations for pods in group)
    if groups.level_of(first) != groups.level_of(second) or not groups.level_of(first):
        return f"{names} must ask for the same level. Give both the same annotation."
    if not (groups.may_join(first) and groups.may_join(second)):
        return "its pods can't ask for slices. Remove those annotations, or use a runtime with no group."
    return ""


def _place_of_annotations(group: list[Pods]) -> Place:
    """In the job's patch, if it has one."""
    path = ("metadata", "annotations")
    pods = next((each for each in group if each.in_job(*path)), group[0])
    return pods.place(*path)
