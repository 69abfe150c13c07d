"""What JobSet's validating webhook refuses, of a JobSet that has its defaults and has passed its schema.

A path leads into the JobSet. A message is a clause that the caller puts after its own lead-in, as the
JobSet may be the user's own or one that Trainer makes.
"""

import re
from collections.abc import Iterator

from trainstack.documents import FieldPath, did_you_mean, dig
from trainstack.kube import names
from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation, shown
from trainstack.trainer.constants import MAX_NAME, POD_PATH
from trainstack.trainer.jobset.children import claim_templates, mounted_volumes
from trainstack.trainer.pods import find
from trainstack.trainer.versions import Behaviour, TrainerVersion

REFUSED = "admission/jobset"
NAME_TOO_LONG = "admission/name-too-long"
FEATURE_GATE = "admission/feature-gate"

NAME_PATH = ("metadata", "name")
JOBS = ("spec", "replicatedJobs")

_MAX_INT32 = 2**31 - 1
_MAX_RULE_NAME = 128
_RULE_NAME = re.compile("[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")
_FAILURE_REASONS = (
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
    "PodFailurePolicy",
)
_ONE_JOB_ACTIONS = ("RestartJob", "RestartJobAndIgnoreMaxRestarts")
_MAX_RESTARTED_REPLICAS = 1024


def refusals(name: str, spec: Object, version: TrainerVersion) -> Iterator[Violation]:
    """Why a JobSet can't be created."""
    if complaint := names.rfc1035_label(name[:MAX_NAME].rstrip("-.")) if spec.get("replicatedJobs") else None:
        yield _refusal(NAME_PATH, f"the names of its Jobs start with its own, which {complaint}.")
    yield from refusals_of_layout(spec)
    yield from refusals_of_instance(name, spec, version)


def refusals_of_layout(spec: Object) -> Iterator[Violation]:
    """Those that a runtime has whatever its TrainJob says."""
    known = [job["name"] for job in spec.get("replicatedJobs", ())]
    yield from _network_and_manager(spec)
    yield from _jobs(spec, known)
    yield from _targets(spec, known)
    yield from _failure_rules(spec)
    yield from _in_place_restart(spec)
    yield from _claim_names(spec)


def refusals_of_instance(name: str, spec: Object, version: TrainerVersion) -> Iterator[Violation]:
    """Those that depend on what a TrainJob sets: the name, the number of pods, and their volumes."""
    yield from _name_length(name, spec)
    for index, job in enumerate(spec.get("replicatedJobs", ())):
        if job["replicas"] * job["template"]["spec"].get("parallelism", 1) > _MAX_INT32:
            cause = f"replicas times parallelism must be at most {_MAX_INT32:,}."
            yield _refusal((*JOBS, index, "template", "spec", "parallelism"), cause)
    yield from _coordinator(name, spec, version)
    yield from _claim_use(name, spec)


def _refusal(path: FieldPath, cause: str) -> Violation:
    return Violation(REFUSED, path, cause)


def _behind_gate(path: FieldPath, value: str, gate: str) -> Violation:
    cause = f"{value} needs JobSet's feature gate {gate}, which is off unless you have turned it on."
    return Violation(FEATURE_GATE, path, cause)


def _network_and_manager(spec: Object) -> Iterator[Violation]:
    subdomain = dig(spec, "network", "subdomain")
    if subdomain and (must := names.rfc1035_label(subdomain)):
        yield _refusal(("spec", "network", "subdomain"), f"the subdomain {must}.")
    if "managedBy" in spec and (must := names.controller_name(spec["managedBy"])):
        yield _refusal(("spec", "managedBy"), f"managedBy {must}.")


def _jobs(spec: Object, known: list[str]) -> Iterator[Violation]:
    for index, job in enumerate(spec.get("replicatedJobs", ())):
        path = (*JOBS, index)
        if must := names.dns_label(f"x-{job['name']}-0"):
            yield _refusal((*path, "name"), f"a Job's name {must}.")
        if must := names.rfc1035_label(job["groupName"]):
            yield _refusal((*path, "groupName"), f"a group's name {must}.")
        if index == 0 and job.get("dependsOn") == []:
            yield _refusal((*path, "dependsOn"), "the first job can't have dependsOn. Remove it.")
        for at, needed in enumerate(job.get("dependsOn", ())):
            # The webhook lets any job but the first depend on itself. See `children.self_dependencies`.
            if index == 0 or needed["name"] not in known[: index + 1]:
                cause = f"'{needed['name']}' is not an earlier job. Correct the name or the order."
                yield _refusal((*path, "dependsOn", at, "name"), cause)


def _rules(spec: Object) -> Iterator[tuple[FieldPath, Object]]:
    for index, rule in enumerate(dig(spec, "failurePolicy", "rules", default=())):
        yield ("spec", "failurePolicy", "rules", index), rule


def _targets(spec: Object, known: list[str]) -> Iterator[Violation]:
    targets: list[tuple[FieldPath, str]] = [
        ((*path, "targetReplicatedJobs", at), name)
        for path, policy in ((("spec", "successPolicy"), spec["successPolicy"]), *_rules(spec))
        for at, name in enumerate(policy.get("targetReplicatedJobs", ()))
    ]
    if "coordinator" in spec:
        targets.append((("spec", "coordinator", "replicatedJob"), spec["coordinator"]["replicatedJob"]))
    for path, name in targets:
        if name not in known:
            yield _refusal(path, f"there is no job '{name}'. {did_you_mean(name, known, listing='Jobs')}")


def _failure_rules(spec: Object) -> Iterator[Violation]:
    seen = set()
    most_replicas = max((job["replicas"] for job in spec.get("replicatedJobs", ())), default=0)
    for path, rule in _rules(spec):
        name = rule["name"]
        if not _RULE_NAME.fullmatch(name) or len(name) > _MAX_RULE_NAME:
            cause = (
                f"a failure rule's name must have at most {_MAX_RULE_NAME} letters, digits and '_,:', start "
                "with a letter, and not end with ',' or ':'."
            )
            yield _refusal((*path, "name"), cause)
        elif name in seen:
            yield _refusal((*path, "name"), f"two failure rules are called '{name}'. Rename one.")
        seen.add(name)
        for at, reason in enumerate(rule.get("onJobFailureReasons", ())):
            if reason not in _FAILURE_REASONS:
                hint = did_you_mean(reason, _FAILURE_REASONS, listing="Reasons")
                cause = f"no Job fails for {shown(reason)}. {hint}"
                yield _refusal((*path, "onJobFailureReasons", at), cause)
        if rule["action"] in _ONE_JOB_ACTIONS:
            yield _behind_gate((*path, "action"), rule["action"], "RestartJob")
            if most_replicas > _MAX_RESTARTED_REPLICAS:
                cause = f"{rule['action']} allows a job at most {_MAX_RESTARTED_REPLICAS} replicas."
                yield _refusal((*path, "action"), cause)


def _in_place_restart(spec: Object) -> Iterator[Violation]:
    if dig(spec, "failurePolicy", "restartStrategy") != "InPlaceRestart":
        return
    yield _behind_gate(("spec", "failurePolicy", "restartStrategy"), "InPlaceRestart", "InPlaceRestart")
    for index, job in enumerate(spec.get("replicatedJobs", ())):
        given = job["template"]["spec"]
        needed = {
            "backoffLimit": _MAX_INT32,
            "podReplacementPolicy": "Failed",
            "parallelism": given.get("parallelism", 1),
            "completions": given.get("parallelism", 1),
        }
        for field, value in needed.items():
            if given.get(field) != value:
                path = (*JOBS, index, "template", "spec", field)
                yield _refusal(path, f"InPlaceRestart needs '{field}: {value}' in the job '{job['name']}'.")


def _claim_names(spec: Object) -> Iterator[Violation]:
    seen = set()
    for path, name, _ in claim_templates(spec):
        if must := names.dns_subdomain(name):
            yield _refusal((*path, *NAME_PATH), f"a claim's name {must}.")
        elif name in seen:
            yield _refusal((*path, *NAME_PATH), f"two claims are called '{name}'. Rename one.")
        seen.add(name)


def _name_length(name: str, spec: Object) -> Iterator[Violation]:
    rooms = [(MAX_NAME - len(_longest_suffix(job)), job["name"]) for job in spec.get("replicatedJobs", ())]
    room, job = min(rooms, default=(len(name), ""))
    if len(name) > room:
        cause = (
            f"its name has {len(name)} characters, so the names of the Jobs or pods of '{job}' would exceed "
            f"{MAX_NAME}. The longest name that fits has {max(room, 0)} characters."
        )
        yield Violation(NAME_TOO_LONG, NAME_PATH, cause)


def _longest_suffix(job: Object) -> str:
    """What follows the JobSet's name in the longest name that the webhook checks."""
    given, suffix = job["template"]["spec"], f"-{job['name']}-{job['replicas'] - 1}"
    if given["completionMode"] == "Indexed" and "completions" in given:
        return f"{suffix}-{given['completions'] - 1}-xxxxx"
    return suffix


def _coordinator(name: str, spec: Object, version: TrainerVersion) -> Iterator[Violation]:
    coordinator, path = spec.get("coordinator", {}), ("spec", "coordinator")
    job = find(spec.get("replicatedJobs", ()), coordinator.get("replicatedJob"))
    if job is None:
        return
    given = job["template"]["spec"]
    if given["completionMode"] != "Indexed" or "completions" not in given:
        cause = f"the coordinator's job '{job['name']}' must be Indexed, and have completions."
        yield _refusal((*path, "replicatedJob"), cause)
        return
    for field, count in (("jobIndex", job["replicas"]), ("podIndex", given["completions"])):
        if not 0 <= coordinator.get(field, 0) < count:
            cause = f"the coordinator's {field} must be at least 0, and below {count}."
            yield _refusal((*path, field), cause)
    pod = f"{name}-{job['name']}-{coordinator.get('jobIndex', 0)}-{coordinator.get('podIndex', 0)}"
    address = f"{pod}.{spec['network'].get('subdomain') or name}"
    if len(address) > MAX_NAME and version.has(Behaviour.JOBSET_CHECKS_COORDINATOR_LABEL):
        cause = (
            f"the coordinator's address becomes a label, and has {len(address)} characters where "
            f"{MAX_NAME} fit. Shorten the name."
        )
        yield _refusal(NAME_PATH, cause)


def _claim_use(name: str, spec: Object) -> Iterator[Violation]:
    pods = [dig(job, *POD_PATH) for job in spec.get("replicatedJobs", ())]
    for path, claim, _ in claim_templates(spec):
        if len(f"{claim}-{name}") > MAX_NAME:
            cause = (
                f"the name of its claim, {claim}-{name}, exceeds {MAX_NAME} characters. Shorten either part."
            )
            yield _refusal(NAME_PATH, cause)
        if not any(claim in mounted_volumes(pod) for pod in pods):
            cause = f"no container mounts the claim '{claim}'. Mount or remove it."
            yield _refusal((*path, *NAME_PATH), cause)
        for index, pod in enumerate(pods):
            for at, volume in enumerate(pod.get("volumes", ())):
                if volume["name"] == claim:
                    cause = (
                        f"JobSet adds the volume '{claim}' itself, for the claim of that name. Remove this."
                    )
                    yield _refusal((*JOBS, index, *POD_PATH, "volumes", at, "name"), cause)
