"""The installed runtimes whose change Trainer refuses, or would disturb a queued job."""

from collections.abc import Iterator

from trainstack.cluster.checks import Judgement, some
from trainstack.cluster.live import Live, annotation, holds, name_of, place_of
from trainstack.cluster.records import is_owned
from trainstack.cluster.wanted import Wanted
from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kueue.constants import QUEUE_LABEL
from trainstack.kueue.runtimes import ALLOW_CHANGE, as_queued
from trainstack.trainer.constants import CLUSTER_RUNTIME, GROUP, RUNTIME_KINDS, TRAIN_JOB, TRAINER_API
from trainstack.trainer.immutable import refused_changes
from trainstack.trainer.model import RuntimeKey

_GUARD = "trainstack-keep-cluster-runtimes"


def fixed_runtimes(live: Live, wanted: Wanted) -> Judgement | None:
    """Those with a new `restarts`, for example."""
    stale: list[Object] = []
    fields: set[str] = set()
    leaves: list[str] = []
    is_guarded = wanted.makes("ValidatingAdmissionPolicy", _GUARD)
    for runtime in wanted.runtimes:
        if not (found := live.get(runtime.api_version, runtime.kind, runtime.name, runtime.namespace)):
            continue
        old, new = _stored(wanted, found), _stored(wanted, runtime.data)
        if changes := refused_changes(old, new):
            stale.append(found)
            fields.update(str(path[-1]) for path in changes)
            if is_guarded and as_queued(old) == as_queued(new):
                leaves.append(_allowing(found))
    if not stale:
        return None
    names = some([place_of(each) for each in stale])
    cause = f"The {' and '.join(sorted(fields))} of {names} can't be changed in place."
    deletion = "; ".join([*leaves, *_deleting(stale)])
    if wanted.index.traits.remakes_runtimes:
        return "pass", f"{cause} install.sh makes them anew. With helm or helmfile, first run `{deletion}`."
    return "fail", f"{cause} Just before the install or sync, run `{deletion}`. That ends no job."


def queued_jobs(live: Live, wanted: Wanted) -> Judgement | None:
    """Those whose change or removal would make Kueue restart a job, or never free its quota."""
    new = {RuntimeKey.of(each.kind, each.namespace, each.name): each.data for each in wanted.runtimes}
    harms: dict[str, str] = {}
    for runtime, jobs in _in_use(live):
        metadata, names = runtime["metadata"], some(jobs, 20)
        if annotation(runtime, ALLOW_CHANGE) == str(metadata["generation"]):
            continue
        title = f"The {runtime['kind']} {name_of(runtime)}"
        if changed := new.get(
            RuntimeKey.of(runtime["kind"], metadata.get("namespace", ""), name_of(runtime))
        ):
            if as_queued(_stored(wanted, changed)) != as_queued(_stored(wanted, runtime)):
                harms[_allowing(runtime)] = f"{title} changes, so Kueue would restart {names}."
        elif any(is_owned(runtime, release) for release in wanted.index.releases):
            harms[_allowing(runtime)] = f"{title} goes, so Kueue would never free the quota of {names}."
    if not harms:
        return None
    remedy = "Wait for their end, or keep those runtimes and add some of new names."
    return "fail", f"{' '.join(harms.values())} {remedy} To go ahead, run `{'; '.join(harms)}`."


def _in_use(live: Live) -> Iterator[tuple[Object, list[str]]]:
    """Each runtime that unfinished queued jobs name, and those jobs."""
    users: dict[RuntimeKey, list[str]] = {}
    for job in live.list(TRAINER_API, TRAIN_JOB, labels=QUEUE_LABEL):
        kind = dig(job, "spec", "runtimeRef", "kind", default=CLUSTER_RUNTIME)
        has_ended = holds(job, "Complete") or holds(job, "Failed") or "deletionTimestamp" in job["metadata"]
        if kind in RUNTIME_KINDS and not has_ended:
            key = RuntimeKey.of(kind, job["metadata"]["namespace"], job["spec"]["runtimeRef"]["name"])
            users.setdefault(key, []).append(place_of(job))
    for key, jobs in users.items():
        if runtime := live.get(TRAINER_API, key.kind, key.name, key.namespace):
            yield runtime, jobs


def _stored(wanted: Wanted, runtime: Object) -> Object:
    """With its defaults."""
    return wanted.schemas.check(runtime).data


def _allowing(runtime: Object) -> str:
    leave = f"{ALLOW_CHANGE}={runtime['metadata']['generation']}"
    return f"kubectl annotate {_resource(runtime)} {name_of(runtime)} --overwrite {leave}"


def _deleting(runtimes: list[Object]) -> list[str]:
    names: dict[str, list[str]] = {}
    for each in runtimes:
        names.setdefault(_resource(each), []).append(name_of(each))
    return [f"kubectl delete {resource} {' '.join(each)}" for resource, each in names.items()]


def _resource(runtime: Object) -> str:
    namespace = runtime["metadata"].get("namespace")
    return f"{runtime['kind'].lower()}s.{GROUP}" + (f" -n {namespace}" if namespace else "")
