"""Whether each namespace would admit the runtimes' pods, and what an install does to its Pod Security."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain

from trainstack.cluster.checks import Judgement, Result, attempt, some
from trainstack.cluster.live import Live, Rejected, label
from trainstack.cluster.wanted import Wanted
from trainstack.documents import dig
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Manifest, Object, as_map
from trainstack.kube.pod_security import LEVELS, POD_SECURITY_LABEL
from trainstack.trainer.constants import POD_PATH
from trainstack.trainer.join import RenderError, join
from trainstack.trainer.model import Runtime, TrainJob
from trainstack.trainer.render import complete
from trainstack.trainer.versions import closest

_NAME = "trainstack-dry-run"
_LONGEST_REASON = 400
_INSECURE = "violates PodSecurity"
# How the server says that an object which the pod names doesn't exist.
_ABSENT = {
    "Namespace": re.compile(r'^namespaces "(.+?)" not found'),
    "ServiceAccount": re.compile(r'serviceaccount "(.+?)" not found'),
    "PriorityClass": re.compile(r"no PriorityClass with name (\S+) was found"),
    "RuntimeClass": re.compile(r'RuntimeClass "(.+?)" not found'),
}
_POLICY = re.compile(r"ValidatingAdmissionPolicy '(.+?)'")

Changes = dict[str, tuple[str, str]]
"""The old and the new value of each label."""


def check_admission(live: Live, wanted: Wanted, *, installed: bool) -> Iterator[Result]:
    """By a dry run in each namespace where jobs run."""
    pods_of = cache(partial(_pods, wanted))
    for namespace, runtimes in wanted.runtimes_by_namespace().items():
        pods = [(runtime.name, pod) for runtime in runtimes for pod in pods_of(runtime)]
        yield from attempt("pods", namespace, _judge, live, wanted, namespace, pods, installed, optional=True)


def _judge(
    live: Live, wanted: Wanted, namespace: str, pods: Sequence[tuple[str, Object]], installed: bool
) -> Judgement | None:
    refusals: list[tuple[Judgement, str]] = []
    for runtime, pod in pods:
        try:
            live.dry_run({**pod, "metadata": {**pod["metadata"], "namespace": namespace}})
        except Rejected as error:
            reason = str(error).removeprefix(f'pods "{_NAME}" is forbidden: ')
            if _ABSENT["Namespace"].search(reason):
                return ("fail", "It doesn't exist.") if installed else ("skip", "It doesn't exist yet.")
            if _INSECURE in reason and not installed and _gets_another_level(live, wanted, namespace):
                return "skip", "The install changes its level of Pod Security, so its pods were not judged."
            if outcome := _refusal(wanted, namespace, reason, installed=installed):
                refusals.append((outcome, runtime))
    if not refusals:
        return ("pass", "It admits the pods of every runtime.") if pods else None
    worst = min((status for (status, _), _ in refusals), key=("fail", "warn", "skip").index)
    by_message = grouped((message, runtime) for (status, message), runtime in refusals if status == worst)
    runtimes = list(dict.fromkeys(chain(*by_message.values())))
    which = f" For {runtimes[0]}:" if len(by_message) > 1 else ""
    return worst, f"It refuses the pods of {some(runtimes, 10)}.{which} {next(iter(by_message))}"


def _refusal(wanted: Wanted, namespace: str, reason: str, *, installed: bool) -> Judgement | None:
    """None if the refusal is of the bare pod alone, and would not meet a job's."""
    said = f"{reason[:1].upper()}{reason[1:_LONGEST_REASON].rstrip('.')}."
    if _INSECURE in reason:
        allow = f"kubectl label namespace {namespace} --overwrite {POD_SECURITY_LABEL}enforce=privileged"
        return "fail", f"{said} Leave them out with --drop-runtime, or lift Pod Security with `{allow}`."
    for kind, pattern in _ABSENT.items():
        if match := pattern.search(reason):
            # Kubernetes makes the default account, and an upstream chart may make a runtime class.
            by_install = kind == "RuntimeClass" or wanted.makes(kind, match[1], namespace)
            if match[1] == "default" or (by_install and not installed):
                return "skip", f"The {kind} {match[1]} doesn't exist yet, so nothing else was judged."
            return "fail", f"The {kind} {match[1]} doesn't exist."
    if (policy := _POLICY.search(reason)) and wanted.makes("ValidatingAdmissionPolicy", policy[1]):
        return None
    doubt = "A job's pods have an owner and resources of their own, so they may fare otherwise."
    return "warn", f"{said} {doubt}"


def _pods(wanted: Wanted, runtime: Manifest) -> list[Object]:
    """The pods of a job that sets nothing, with what Trainer adds to them."""
    verdict = wanted.schemas.check(runtime.data)
    if verdict.violations:
        return []
    job = TrainJob.of({"metadata": {"name": _NAME}, "spec": {"trainer": {"command": ["true"]}}})
    joined = join(job, Runtime(verdict.data, runtime.data), closest(wanted.index.trainer_version))
    with suppress(RenderError):  # It may wait for a job's own settings. Its pods are then judged as written.
        joined = complete(joined)
    return [_pod(dig(each.template, *POD_PATH[:-1], "metadata"), each.pod) for each in joined.pod_sets]


def _pod(metadata: object, spec: Object) -> Object:
    """Without the mounts of claims that JobSet makes, and with an image where a job must give one."""
    volumes = {each["name"] for each in spec.get("volumes", ())}

    def whole(container: Object) -> Object:
        mounts = [each for each in container.get("volumeMounts", ()) if each["name"] in volumes]
        return {**container, "image": container.get("image") or _NAME, "volumeMounts": mounts}

    containers = {key: list(map(whole, spec.get(key, ()))) for key in ("containers", "initContainers")}
    metadata = as_map(metadata) | {"name": _NAME}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | containers}


def team_namespaces(wanted: Wanted) -> list[Manifest]:
    return [each for release, each in wanted.objects if release.takes_over and each.kind == "Namespace"]


def replaced_labels(live: Live, wanted: Wanted, namespace: Manifest) -> Judgement | None:
    """None if the install only adds labels."""
    changes = {key: values for key, values in _changes(live, namespace).items() if values[0]}
    is_asked = any(each.name == namespace.name and each.pod_security for each in wanted.index.teams)
    looser = {key: values for key, values in changes.items() if _is_looser(key, *values)}
    if looser and not is_asked:
        removal = f"kubectl label namespace {namespace.name} {' '.join(f'{key}-' for key in looser)}"
        remedy = f"Set `podSecurity` for the team. To accept the bundle's level, run `{removal}`."
        return "fail", f"The install would loosen {_listed(looser)}, so it is refused. {remedy}"
    return ("warn", f"The install will change {_listed(changes)}.") if changes else None


def _gets_another_level(live: Live, wanted: Wanted, name: str) -> bool:
    """Whether the install changes the level that the namespace enforces."""
    enforce = f"{POD_SECURITY_LABEL}enforce"
    return any(enforce in _changes(live, each) for each in team_namespaces(wanted) if each.name == name)


def _changes(live: Live, namespace: Manifest) -> Changes:
    found = live.get("v1", "Namespace", namespace.name) or {}
    pairs = {key: (label(found, key), new) for key, new in as_map(namespace.metadata.get("labels")).items()}
    return {key: (old, new) for key, (old, new) in pairs.items() if old != new}


def _listed(changes: Changes) -> str:
    return ", ".join(f"{key} from {old} to {new}" for key, (old, new) in changes.items())


def _is_looser(key: str, old: str, new: str) -> bool:
    return key.startswith(POD_SECURITY_LABEL) and old in LEVELS and LEVELS.index(new) < LEVELS.index(old)
