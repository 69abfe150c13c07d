"""A job in a team's namespace: what its members may not create, and what the recipe must add for it."""

import hashlib
import json
from functools import reduce

from trainstack.bundlefile.teams import QUEUE, QUEUE_LABEL, Team
from trainstack.documents import TrainstackError, dig
from trainstack.kube.manifest import Object
from trainstack.kube.merge import strategic_merge
from trainstack.kube.pod_security import LEVELS, needs_of
from trainstack.trainer.constants import CLUSTER_RUNTIME, NAMESPACED_RUNTIME
from trainstack.trainer.model import Runtime
from trainstack.workloads import kubeflow
from trainstack.workloads.convert.fitting import Plan
from trainstack.workloads.convert.roles import ReplicaRole
from trainstack.workloads.convert.source import OldJob, is_known, pod_of

_REFUSED_BY_POLICY = ("privileged", "hostNetwork", "hostPID", "hostIPC")
"""In a namespace that is `privileged` only for its runtimes' sake, unless a runtime has the field."""
_THEN = "Then build and install the bundle, and convert again."


def use_teams_queue(source: OldJob, metadata: Object) -> None:
    if metadata.get("labels", {}).get(QUEUE_LABEL, QUEUE) != QUEUE:
        metadata["labels"][QUEUE_LABEL] = QUEUE
        message = f"A team has only the queue '{QUEUE}', so the job goes there."
        source.lose(("metadata", "labels", QUEUE_LABEL), message)


def require_pod_security(source: OldJob, role: ReplicaRole, team: Team) -> None:
    """The API server would take the TrainJob, and then refuse each of its pods."""
    needs = needs_of([role.pod])
    runtimes = source.target.runtimes[CLUSTER_RUNTIME]
    allowed = needs_of(pod_of(each, job) for each in runtimes for job in each.job_names)
    level = team.pod_security or allowed.level
    refused = needs.beyond_baseline
    if level == "privileged" and not team.pod_security:
        refused = [
            *(each for each in needs.capabilities if each not in allowed.capabilities),
            *(f"the hostPath {each}" for each in needs.host_paths if each not in allowed.host_paths),
            *(each for each in needs.fields if each in _REFUSED_BY_POLICY and each not in allowed.fields),
        ]
    elif LEVELS.index(needs.level) >= LEVELS.index(level):
        return
    elif not refused and allowed.level != "restricted":  # Else the runtime's context makes up for the job's.
        refused = ["a securityContext that falls short of the level restricted"]
    if refused:
        cause = f"the namespace of the team {team.name} refuses a pod with {', '.join(refused)}"
        addition = _addition({"teams": {team.name: {"podSecurity": needs.level}}})
        raise source.refusal((*role.path, "template"), cause, f"Change the pod, or {addition}")


def members_part(source: OldJob, plan: Plan, made: list[Object]) -> list[Object]:
    """The objects to print, as a member may create no runtime. If the job has its own, that is the first."""
    target, is_own = source.target, not isinstance(plan.runtime, Runtime)
    if not is_known(source.manifest.namespace) and any(is_own or x.has_own_runtimes for x in target.teams):
        # Such a job goes wherever its user's context says.
        message = "It is converted for a namespace that is no team's. For a team's, name that here first."
        source.lose(("metadata", "namespace"), message)
    if not (source.team and is_own):
        return made
    if target.own_runtimes:
        source.lose(("spec",), f"A member of the team {source.team.name} may not create its TrainingRuntime.")
        return made
    if _identity(made[0]) not in (_identity(each.written) for each in target.runtimes[NAMESPACED_RUNTIME]):
        raise _lacking_runtime(source, plan, made[0]["metadata"]["name"])
    source.note(("spec",), "The bundle has its runtime already, so that is not printed.")
    return made[1:]


def _identity(runtime: Object) -> tuple[object, ...]:
    return dig(runtime, "metadata", "namespace"), dig(runtime, "metadata", "name"), runtime.get("spec")


def _lacking_runtime(source: OldJob, plan: Plan, name: str) -> TrainstackError:
    """The refusal of a job that needs a runtime of its own, which would be called `name`."""
    namespace = source.manifest.namespace
    cause = f"a member of the team {namespace} may not create the runtime that it needs"
    if plan.gaps:
        cause += f" for: {', '.join(dict.fromkeys(gap.what for gap in plan.gaps))}"
    settings = [gap.setting for gap in plan.gaps if gap.setting]
    if settings and len(settings) == len(plan.gaps):
        policy = "torch" if source.manifest.kind == kubeflow.PYTORCH_JOB else "mpi"
        usual = source.target.shared(policy, source.team)[0].name
        entry = reduce(strategic_merge, settings, {"from": usual})
        # Jobs with the same needs get the same advice.
        digest = hashlib.sha256(json.dumps(entry, sort_keys=True).encode()).hexdigest()[:6]
        component = {"name": "training-runtimes", "overrides": {"runtimes": {f"{usual}-{digest}": entry}}}
        first = "Have an administrator"
    else:
        file = f"{namespace}-{name}-runtime.yaml"
        component = {"name": "kueue-teams", "manifestFiles": [file]}
        first = f"Save the TrainingRuntime that --own-runtime prints as {file}, beside the recipe, and"
    return source.refusal(("spec",), cause, f"{first} {_addition({'componentRefs': [component]})}")


def _addition(spec: Object) -> str:
    return f"add this to the recipe's spec: {json.dumps(spec)}. {_THEN}"
