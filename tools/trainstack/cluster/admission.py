"""Whether the cluster would admit each runtime's pods, by a dry run in each namespace where jobs run."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from trainstack.cluster.checks import Judgement, Result, Status, attempt, some
from trainstack.cluster.live import Live, Rejected
from trainstack.cluster.pod_security import gets_another_level
from trainstack.cluster.wanted import Wanted
from trainstack.documents import dig
from trainstack.kube.manifest import Manifest, Object, as_map
from trainstack.trainer.join import RenderError, join
from trainstack.trainer.model import Runtime, TrainJob
from trainstack.trainer.render import complete
from trainstack.trainer.versions import closest

_NAME = "trainstack-dry-run"
_LONGEST_REASON = 400
_WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "skip")
# How the server says that an object which the pod names doesn't exist.
_ABSENT = {
    "Namespace": re.compile(r'^namespaces "(.+?)" not found'),
    "ServiceAccount": re.compile(r'serviceaccount "(.+?)" not found'),
    "PriorityClass": re.compile(r"no PriorityClass with name (\S+) was found"),
    "RuntimeClass": re.compile(r'RuntimeClass "(.+?)" not found'),
}
_POLICY = re.compile(r"ValidatingAdmissionPolicy '(.+?)'")


def check_admission(live: Live, wanted: Wanted, *, installed: bool) -> Iterator[Result]:
    pods = cache(partial(_pods, wanted))
    for namespace, runtimes in wanted.runtimes_by_namespace().items():
        named = [(runtime.name, pod) for runtime in runtimes for pod in pods(runtime)]
        judge = partial(_judge, live, wanted, namespace, named, installed=installed)
        yield from attempt("pods", namespace, judge, optional=True)


def _judge(
    live: Live, wanted: Wanted, namespace: str, pods: Sequence[tuple[str, Object]], *, installed: bool
) -> Judgement | None:
    refused: dict[Judgement, dict[str, None]] = {}
    for runtime, pod in pods:
        try:
            live.dry_run({**pod, "metadata": {**pod["metadata"], "namespace": namespace}})
        except Rejected as error:
            reason = str(error).removeprefix(f'pods "{_NAME}" is forbidden: ')
            if _ABSENT["Namespace"].search(reason):
                return ("fail", "It doesn't exist.") if installed else ("skip", "It doesn't exist yet.")
            if (
                "violates PodSecurity" in reason
                and not installed
                and gets_another_level(live, wanted, namespace)
            ):
                return "skip", "The install changes its level of Pod Security, so its pods were not judged."
            if outcome := _refusal(wanted, namespace, reason, installed=installed):
                refused.setdefault(outcome, {})[runtime] = None
    if not refused:
        return ("pass", "It admits the pods of every runtime.") if pods else None
    status, message = min(refused, key=lambda outcome: _WORST_FIRST.index(outcome[0]))
    runtimes = {name: None for outcome, names in refused.items() if outcome[0] == status for name in names}
    first = next(iter(refused[status, message]))
    which = f" For {first}:" if sum(outcome[0] == status for outcome in refused) > 1 else ""
    return status, f"It refuses the pods of {some(list(runtimes), 10)}.{which} {message}"


def _refusal(wanted: Wanted, namespace: str, reason: str, *, installed: bool) -> Judgement | None:
    """None if the refusal is of the bare pod alone, and would not meet a job's."""
    said = f"{reason[:1].upper()}{reason[1:_LONGEST_REASON].rstrip('.')}."
    if "violates PodSecurity" in reason:
        allow = (
            f"kubectl label namespace {namespace} --overwrite pod-security.kubernetes.io/enforce=privileged"
        )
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
    return (
        "warn",
        f"{said} A job's pods have an owner and resources of their own, so they may fare otherwise.",
    )


def _pods(wanted: Wanted, runtime: Manifest) -> list[Object]:
    """The pods of a job that sets nothing, with what Trainer adds to them."""
    verdict = wanted.schemas.check(runtime.data)
    if verdict.violations:
        return []
    job = TrainJob.of({"metadata": {"name": _NAME}, "spec": {"trainer": {"command": ["true"]}}})
    joined = join(job, Runtime(verdict.data, runtime.data), closest(wanted.index.trainer_version))
    with suppress(RenderError):  # It may wait for a job's own settings. Its pods are then judged as written.
        joined = complete(joined)
    return [
        _pod(as_map(dig(each.template, "template", "spec", "template", "metadata")), each.pod)
        for each in joined.pod_sets
    ]


def _pod(metadata: Object, spec: Object) -> Object:
    """Without the mounts of claims that JobSet makes, and with an image where a job must give one."""
    volumes = {each["name"] for each in spec.get("volumes", ())}

    def whole(container: Object) -> Object:
        mounts = [each for each in container.get("volumeMounts", ()) if each["name"] in volumes]
        return {**container, "image": container.get("image") or _NAME, "volumeMounts": mounts}

    containers = {key: list(map(whole, spec.get(key, ()))) for key in ("containers", "initContainers")}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**metadata, "name": _NAME},
        "spec": spec | containers,
    }
