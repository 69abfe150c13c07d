"""A whole runtime around its pods: its Jobs, and what restarts or fails them."""

from collections.abc import Sequence

from trainstack.bundle.runtimes.pods import training_pod
from trainstack.bundle.runtimes.settings import RuntimeSetup
from trainstack.bundle.runtimes.supervisors import ReadFile, hold
from trainstack.documents import merge
from trainstack.kube.manifest import Object
from trainstack.kube.merge import combine
from trainstack.trainer.constants import (
    ANCESTOR_LABEL,
    CLUSTER_RUNTIME,
    GROUP,
    NODE,
    TRAINER,
    TRAINER_API,
)

NEVER_RESTART = {"restartPolicy": "Never"}
DISRUPTED = "DisruptionTarget"


def header(
    name: str, framework: str, labels: Object | None = None, annotations: Object | None = None
) -> Object:
    """The top of a ClusterTrainingRuntime, down to its spec."""
    metadata = {"name": name, "labels": {f"{GROUP}/framework": framework, **(labels or {})}}
    metadata |= {"annotations": annotations} if annotations else {}
    return {"apiVersion": TRAINER_API, "kind": CLUSTER_RUNTIME, "metadata": metadata}


def fail_at_once(*rules: Object) -> Object:
    """A Job fails with its first pod, so that the failed pod and its log stay. Its pods must never restart.

    The first rule marks a pod that the cluster took: by an eviction, a drain, a preemption or a lost node.
    """
    disrupted = {"action": "FailJob", "onPodConditions": [{"type": DISRUPTED, "status": "True"}]}
    return {"backoffLimit": 0, "podFailurePolicy": {"rules": [disrupted, *rules]}}


def failure_policy(this: RuntimeSetup, free: Sequence[str] = (DISRUPTED,)) -> Object:
    """A Job's failure by a rule restarts the whole job uncounted, if its message matches one of `free`."""
    rule = {
        "name": "pod_lost_to_the_cluster",
        "action": "RestartJobSetAndIgnoreMaxRestarts",
        "onJobFailureReasons": ["PodFailurePolicy"],
        "onJobFailureMessagePatterns": list(free),
    }
    return {"maxRestarts": this.settings["restarts"], "rules": [rule]}


def job_template(fields: Object, pod: Object, ancestor: str | None = None) -> Object:
    """The template of a replicated job. `ancestor` says which part of a TrainJob Trainer applies to it."""
    spec = {**{key: value for key, value in fields.items() if value is not None}, "template": pod}
    return {"metadata": {"labels": {ANCESTOR_LABEL: ancestor}}, "spec": spec} if ancestor else {"spec": spec}


def one_job(
    read: ReadFile,
    this: RuntimeSetup,
    top: Object,
    policy: Object,
    layer: Object | None = None,
    *,
    job: Object | None = None,
    replicated: Object | None = None,
    jobset: Object | None = None,
    before: Sequence[Object] = (),
) -> Object:
    """A runtime whose trainer job is `node`, below the `header` that `top` is.

    `layer` lies over its pod, and `job` over the Job's spec, where a null removes a field. `replicated` lies
    over its entry in replicatedJobs, and `jobset` over the JobSet's spec. `before` lists earlier jobs.
    """
    own = combine({"spec": NEVER_RESTART}, layer or {})
    pod = training_pod(this, combine(hold(read, this), own))
    failure = fail_at_once() if own["spec"]["restartPolicy"] == "Never" else {}
    node = {
        "name": NODE,
        **(replicated or {}),
        "template": job_template(merge(failure, job or {}), pod, TRAINER),
    }
    spec = {"failurePolicy": failure_policy(this), **(jobset or {}), "replicatedJobs": [*before, node]}
    return {**top, "spec": {"mlPolicy": merge({"numNodes": 1}, policy), "template": {"spec": spec}}}
