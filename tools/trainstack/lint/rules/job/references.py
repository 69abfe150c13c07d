"""Objects that a job's pods name, and that nothing makes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from trainstack.documents import did_you_mean, dig
from trainstack.helm.references import NamedObject, names_in
from trainstack.kube.manifest import Manifest, as_map, maps_in
from trainstack.kube.violations import Severity
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Result, by_shape, check, jobs
from trainstack.lint.rules.job.queues import has_own_queues
from trainstack.lint.run import Run
from trainstack.trainer import admission
from trainstack.trainer.constants import CLUSTER_RUNTIME, FLUX_SCRIPTS, RUNTIME_KINDS
from trainstack.trainer.pods import find
from trainstack.workloads.model import Job, Place
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_PRIORITY_CLASS, _CLAIM = "PriorityClass", "PersistentVolumeClaim"
_KINDS = (_PRIORITY_CLASS, _CLAIM, "Secret", "ConfigMap", "ServiceAccount")
_FROM_KUBERNETES = {
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    (_PRIORITY_CLASS, "system-cluster-critical"),
    (_PRIORITY_CLASS, "system-node-critical"),
}
_FROM_OPERATOR = {
    "MPIJob": (("ConfigMap", "-config"), ("Secret", "-ssh"), ("ServiceAccount", "-launcher")),
    "RayCluster": (("ServiceAccount", ""),),
}
"""The kinds that a job's operator makes, and what it appends to the job's name."""


class _Stock:
    """The objects at hand, and the Secrets that some of those have an operator make."""

    def __init__(self, scope: Scope) -> None:
        self._names: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        """By kind and namespace. None holds those of all namespaces."""
        self._named_by = cache(_references)
        self._absent = cache(self._find_absent)
        self._runtimes: dict[str, list[Manifest]] = defaultdict(list)
        self.knows_priorities = has_own_queues(scope)
        for runtime in (each for each in scope.installed if each.kind in RUNTIME_KINDS):
            self._runtimes["" if runtime.kind == CLUSTER_RUNTIME else runtime.namespace].append(runtime)
        for manifest in (*scope.context, *scope.objects):
            for kind, name in _made_by(manifest):
                self._names[kind, "" if kind == _PRIORITY_CLASS else manifest.namespace].add(name)
                self._names[kind, None].add(name)

    def within_reach(self, kind: str, namespace: str) -> list[set[str]]:
        """Their names. An object with no namespace, be it the job or the other, may land in any."""
        return [self._names[kind, each] for each in ((namespace, "") if namespace else (None,))]

    def lacks(self, job: Job) -> list[tuple[Manifest, NamedObject]]:
        """What the job's pods may not find, each after the object that names it: the job, or its runtime."""
        owners = [job.manifest]
        if isinstance(job, TrainerJob) and job.runtime.is_input and not job.scope.is_bundle:
            owners.append(job.runtime.manifest)
        return [(owner, each) for owner in owners for each in self._absent(owner, job.manifest.namespace)]

    def _find_absent(self, owner: Manifest, namespace: str) -> list[NamedObject]:
        """If a runtime of the bundle names an object, the bundle makes it, or says that it exists."""
        runtimes = (*self._runtimes[namespace], *self._runtimes[""])
        return [
            each
            for each in self._named_by(owner)
            if not any(each.name in names for names in self.within_reach(each.kind, namespace))
            and not any(_key(each) == _key(x) for runtime in runtimes for x in self._named_by(runtime))
        ]


def _key(reference: NamedObject) -> tuple[str, str]:
    return reference.kind, reference.name


def _made_by(manifest: Manifest) -> Iterator[tuple[str, str]]:
    kind, spec = manifest.kind, manifest.data.get("spec")
    if kind in _KINDS:
        yield kind, manifest.name
    elif kind in ("ExternalSecret", "SealedSecret"):
        name = dig(spec, "target", "name") or dig(spec, "template", "metadata", "name")
        yield "Secret", str(name or manifest.name)
    elif kind == "Certificate":
        yield "Secret", str(dig(spec, "secretName"))
    elif kind == "SecretProviderClass":
        yield from (("Secret", str(each.get("secretName"))) for each in maps_in(dig(spec, "secretObjects")))


def _lacking(run: Run) -> Iterator[Job]:
    """The jobs that name something which is not at hand. That is the same for all of one shape."""
    stock, whole = run.scope.shared(_Stock), set()
    for job in jobs(run):
        key = by_shape(job), job.manifest.namespace
        if key in whole or job.is_runtime:
            continue
        if stock.lacks(job):
            yield job
        else:
            whole.add(key)


@check(_lacking)
def named_objects(job: Job) -> Iterator[Result]:
    scope, namespace, stock = job.scope, job.manifest.namespace, job.scope.shared(_Stock)
    unknown: dict[str, None] = {}
    for owner, reference in stock.lacks(job):
        kind, name = _key(reference)
        if not _is_needed(job, reference):
            continue
        if scope.complete or (kind == _PRIORITY_CLASS and stock.knows_priorities):
            others = set().union(*stock.within_reach(kind, namespace))
            yield _missing(job, Place(owner, reference.path), reference, others)
        else:
            unknown[f"the {kind} '{name}'"] = None
    if unknown:
        verb = "exists" if len(unknown) == 1 else "exist"
        yield Unchecked(job.manifest, f"whether {', '.join(unknown)} {verb}; --complete checks that")


def _references(manifest: Manifest) -> list[NamedObject]:
    found = names_in(as_map(manifest.data.get("spec")), ("spec",))
    return [x for x in found if x.required and x.kind in _KINDS and x.name and "$" not in x.name]


def _is_needed(job: Job, reference: NamedObject) -> bool:
    """Whether the pods still name it after all patches, and no controller makes it for them."""
    key, name = _key(reference), job.manifest.name
    made = {(kind, name + suffix) for kind, suffix in _FROM_OPERATOR.get(job.manifest.kind, ())}
    for policy in job.spec.get("volumeClaimPolicies", ()) if job.is_job_set else ():
        made |= {(_CLAIM, f"{dig(each, 'metadata', 'name')}-{name}") for each in policy.get("templates", ())}
    if isinstance(job, TrainerJob):
        joined = job.joined
        made |= {(each.kind, each.name) for each in joined.attachments}
        # Trainer checks those.
        made |= {(_PRIORITY_CLASS, each) for each in admission.priority_classes(joined)}
        if joined.runtime.is_flux_launch:
            # One release makes the scripts and the seed: see job/flux-launch-namespace.
            seeds = (find(pods.spec.get("volumes", ()), "flux-seed") for pods in job.pod_sets)
            made |= {
                ("ConfigMap", FLUX_SCRIPTS),
                *(("Secret", dig(x, "secret", "secretName")) for x in seeds),
            }
    if key in _FROM_KUBERNETES or key in made:
        return False
    named = (_key(each) for pods in job.pod_sets for each in names_in(pods.spec, ()))
    return not job.pod_sets or key in named


def _missing(job: Job, place: Place, reference: NamedObject, others: set[str]) -> Result:
    kind, name, namespace = reference.kind, reference.name, job.manifest.namespace
    remedy = did_you_mean(name, others) or "Add it to the inputs."
    if kind == _PRIORITY_CLASS:
        message = f"There is no PriorityClass '{name}', so the API server refuses the pods. {remedy}"
        severity: Severity | None = None if job.scope.complete else "warning"
        return place.violation("job/unknown-priority-class", message, severity)
    where = f" in the namespace '{namespace}'" if namespace else ""
    message = f"Nothing makes the {kind} '{name}'{where}, so no pod starts. {remedy}"
    return place.violation("job/missing-object", message)
