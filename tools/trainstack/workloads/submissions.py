"""TrainJobs and runtimes as the cluster takes them: each job admitted, and joined with its runtime."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from trainstack.documents import did_you_mean, dig
from trainstack.kube.manifest import Manifest, Object
from trainstack.kube.violations import Violation
from trainstack.kueue.policies import OWN_RUNTIMES
from trainstack.trainer import admission, undescribed
from trainstack.trainer.constants import (
    CLUSTER_RUNTIME,
    GROUP,
    NAMESPACED_RUNTIME,
    REF_PATH,
    RUNTIME_KINDS,
    TRAIN_JOB,
)
from trainstack.trainer.draft import Draft
from trainstack.trainer.join import join
from trainstack.trainer.model import Runtime, RuntimeKey, TrainJob
from trainstack.trainer.schemas import schema_set
from trainstack.workloads.scope import Scope


@dataclass(frozen=True, eq=False)
class KnownRuntime:
    """A runtime among the inputs or, unless `is_input`, in the bundle that they are checked against."""

    manifest: Manifest
    is_input: bool
    runtime: Runtime | None = None
    """None if it fails its schema."""
    refusals: tuple[Violation, ...] = ()
    admitted: Runtime | None = None
    """The runtime, if no refusal stands."""


class Submission(NamedTuple):
    """A TrainJob that has passed its schema."""

    manifest: Manifest
    job: TrainJob
    refusals: tuple[Violation, ...] = ()
    runtime: KnownRuntime | None = None
    draft: Draft | None = None
    """The join, if the runtime is at hand and admitted. `cases` completes it."""
    admitted: bool = False
    """Whether there is a draft, and no refusal stands."""


class Submissions:
    """What a scope holds for Trainer. Get it as `scope.shared(Submissions)`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._has_own_crds = any(dig(crd.data, "spec", "group") == GROUP for crd in scope.crds)
        self._sources: dict[RuntimeKey, list[Manifest]] = {}
        self._by_name: dict[str, list[RuntimeKey]] = {}
        self._names: dict[tuple[str, str], list[str]] = {}
        """Those of the runtimes, by kind and namespace."""
        self._why_missing: dict[RuntimeKey, str] = {}
        self.unchecked: list[tuple[Manifest, str]] = []
        """What can't be said of an object, because we don't know what this version does with it."""
        self.runtimes: dict[Manifest, KnownRuntime] = {}
        """The runtimes among the inputs, and those of the bundle that a job uses."""
        self.jobs: list[Submission] = []
        for manifest in _of_kinds((*scope.context, *scope.objects), *RUNTIME_KINDS):
            key = RuntimeKey.of(manifest.kind, manifest.namespace, manifest.name)
            self._sources.setdefault(key, []).append(manifest)
        for key in self._sources:
            self._by_name.setdefault(key.name, []).append(key)
            self._names.setdefault((key.kind, key.namespace), []).append(key.name)
        for manifest in _of_kinds(scope.objects, *RUNTIME_KINDS):
            self._admit(manifest, is_input=True)
        for manifest in _of_kinds(scope.objects, TRAIN_JOB):
            if data := self._stored(manifest):
                self.jobs.append(self._submit(manifest, TrainJob.of(data, manifest.namespace)))

    def why_missing(self, job: TrainJob) -> str:
        """That the job's runtime is not at hand, and what may have been meant."""
        key = job.runtime_key
        if key not in self._why_missing:
            place = f" in the namespace '{key.namespace}'" if key.namespace else ""
            self._why_missing[key] = f"There is no {key.kind} '{key.name}'{place}. {self._advice(key)}"
        return self._why_missing[key]

    def _advice(self, key: RuntimeKey) -> str:
        for other in self._by_name.get(key.name, ()):
            if other.kind != key.kind:
                return f"There is a {other.kind} of that name: set runtimeRef.kind."
            if other.kind != CLUSTER_RUNTIME:
                return f"There is one in '{other.namespace}': a job must be in its runtime's namespace."
        names = self._names.get((key.kind, key.namespace), ())
        return did_you_mean(key.name, names) or "Add it to the inputs, or name its bundle with --bundle."

    def _submit(self, manifest: Manifest, job: TrainJob) -> Submission:
        if refusal := admission.reference_refusal(job):
            return Submission(manifest, job, (refusal.about(manifest),))
        sources = self._sources.get(job.runtime_key)
        if not sources:
            return Submission(manifest, job)
        # Of several with one name, as in a folder with a file for each cluster: the job's own file's.
        source = next((each for each in reversed(sources) if each.file == manifest.file), sources[-1])
        known = self.runtimes.get(source) or self._admit(source, is_input=False)
        if known.admitted is None:
            return Submission(manifest, job, (), known)
        draft = join(job, known.admitted, self._scope.trainer)
        found = (*admission.job_refusals(draft), *self._without_its_team(job))
        refusals = tuple(each.about(manifest) for each in found)
        self.unchecked += ((manifest, reason) for reason in undescribed.in_job(draft))
        if not known.is_input:
            self.unchecked += (
                (manifest, each) for each in undescribed.in_runtime(draft.runtime, draft.version)
            )
        return Submission(manifest, job, refusals, known, draft, admitted=self._none_stands(refusals))

    def _without_its_team(self, job: TrainJob) -> Iterator[Violation]:
        """The bundle's refusal of a job on the cluster's runtime, where the job's team has a copy of that."""
        copy = RuntimeKey.of(NAMESPACED_RUNTIME, job.namespace, job.runtime_key.name)
        is_passed_over = copy in self._sources and copy != job.runtime_key
        if is_passed_over and self._scope.bindings.hold(OWN_RUNTIMES, copy.namespace):
            message = (
                "The job names the cluster's runtime, so it would get neither the team's volumes nor its "
                f"service account. Add `kind: {NAMESPACED_RUNTIME}` to runtimeRef."
            )
            yield Violation("admission/team-runtime", REF_PATH, message)

    def _admit(self, manifest: Manifest, *, is_input: bool) -> KnownRuntime:
        known, version = KnownRuntime(manifest, is_input), self._scope.trainer
        if data := self._stored(manifest):
            runtime = Runtime(data, manifest.data)
            refusals = tuple(each.about(manifest) for each in admission.runtime_refusals(runtime, version))
            admitted = runtime if self._none_stands(refusals) else None
            known = KnownRuntime(manifest, is_input, runtime, refusals, admitted)
            self.unchecked += ((manifest, reason) for reason in undescribed.in_runtime(runtime, version))
        self.runtimes[manifest] = known
        return known

    def _none_stands(self, refusals: Iterable[Violation]) -> bool:
        """A user who silences a refusal says that their cluster admits the object."""
        return not any(map(self._scope.stands, refusals))

    def _stored(self, manifest: Manifest) -> Object | None:
        data = self._scope.stored(manifest)
        if data is None or not self._has_own_crds:
            return data
        # That CRD may be of another version, and allow what this version's controller can't read.
        version = self._scope.trainer
        verdict = schema_set(version).check(data)
        self.unchecked += ((manifest, reason) for reason in verdict.unchecked)
        if verdict.is_readable:
            return verdict.data
        reason = f"its CRD allows what Trainer {version} can't read, so only its schema was checked"
        self.unchecked.append((manifest, reason))
        return None


def _of_kinds(manifests: Iterable[Manifest], *kinds: str) -> Iterator[Manifest]:
    """The objects of those kinds in Trainer's API group."""
    return (each for each in manifests if each.kind in kinds and each.group == GROUP)
