"""The Secrets, ConfigMaps and claims that pods can't start without, and that no one may have made."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from trainstack.cluster.checks import Judgement, Result, attempt, some
from trainstack.cluster.live import Forbidden, Live, containers_of
from trainstack.cluster.wanted import Wanted
from trainstack.documents import dig, leaves
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Object, as_list, as_map, maps_in
from trainstack.trainer.model import pod_specs

CLAIM = "PersistentVolumeClaim"
_DEVICES = {"resourceClaimTemplateName": "ResourceClaimTemplate", "resourceClaimName": "ResourceClaim"}
_DEVICE_APIS = ("resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
_PULL_SECRET_TYPES = ("kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg")
_KUBERNETES_OWN = "kube-root-ca.crt"
_MOUNTED = "the runtimes' pods mount it"
PULLED_WITH = "pods pull their images with it"
_READ = "the runtimes' pods take variables from it"
_CLAIMED = "the runtimes' pods claim devices with it"


@dataclass(frozen=True)
class PodNeed:
    """`use` says what pods do with the object, and `key` is an entry that they read."""

    kind: str
    name: str
    use: str
    key: str = ""


def check_needs(live: Live, wanted: Wanted, *, installed: bool) -> Iterator[Result]:
    """A row for each object. Before the install, those that it makes have none."""
    by_object = grouped(((need.kind, namespace, need.name), need) for namespace, need in _all_needs(wanted))
    for (kind, namespace, name), needs in by_object.items():
        if installed or not wanted.makes(kind, name, namespace):
            judge = partial(_judge, live, namespace, needs, installed=installed)
            # `status` has always read what is mounted, so that permission is not a new one.
            is_basic = installed and kind != CLAIM and any(each.use == _MOUNTED for each in needs)
            yield from attempt("object", f"{kind} {namespace}/{name}", judge, optional=not is_basic)


def _all_needs(wanted: Wanted) -> Iterator[tuple[str, PodNeed]]:
    for namespace, runtimes in wanted.runtimes_by_namespace().items():
        pods = (pod for runtime in runtimes for pod in pod_specs(runtime.data))
        yield from ((namespace, need) for pod in pods for need in needs_of(pod))
    for release, values in wanted.values.items():
        for path, value in leaves(values):
            if path and path[-1] in ("imagePullSecrets", "pullSecrets"):
                yield from ((release.namespace, need) for need in _pull_secrets(value))


def needs_of(pod: Object) -> Iterator[PodNeed]:
    """What a pod's spec names, but for what it marks as optional."""
    yield from _pull_secrets(pod.get("imagePullSecrets"))
    for volume in maps_in(pod.get("volumes")):
        for source in (volume, *maps_in(dig(volume, "projected", "sources"))):
            if dig(source, "configMap", "name") != _KUBERNETES_OWN:
                yield from _reference(source.get("configMap"), "ConfigMap", _MOUNTED)
            yield from _reference(source.get("secret"), "Secret", _MOUNTED)
        yield from _reference(volume.get("persistentVolumeClaim"), CLAIM, _MOUNTED)
    for container in containers_of(pod):
        sources = [as_map(each.get("valueFrom")) for each in maps_in(container.get("env"))]
        for each in (*sources, *maps_in(container.get("envFrom"))):
            yield from _reference(each.get("secretKeyRef") or each.get("secretRef"), "Secret", _READ)
            yield from _reference(each.get("configMapKeyRef") or each.get("configMapRef"), "ConfigMap", _READ)
    for claim in maps_in(pod.get("resourceClaims")):
        yield from (PodNeed(kind, claim[key], _CLAIMED) for key, kind in _DEVICES.items() if key in claim)


def find(live: Live, need: PodNeed, namespace: str) -> Object:
    """Empty if it doesn't exist."""
    apis = _DEVICE_APIS if need.kind in _DEVICES.values() else ("v1",)
    api_version = next((each for each in apis if live.serves(each, need.kind)), apis[0])
    return live.get(api_version, need.kind, need.name, namespace) or {}


def _pull_secrets(listed: Any) -> Iterator[PodNeed]:
    """Some charts take plain names, and others Kubernetes' own `{name: ...}`."""
    names = (each if isinstance(each, str) else dig(each, "name") for each in as_list(listed))
    return (PodNeed("Secret", str(name), PULLED_WITH) for name in names if name)


def _reference(source: Any, kind: str, use: str) -> Iterator[PodNeed]:
    fields = as_map(source)
    name = fields.get("name") or fields.get("secretName") or fields.get("claimName")
    if name and not fields.get("optional"):
        yield PodNeed(kind, str(name), use, str(fields.get("key", "")))


def _judge(live: Live, namespace: str, needs: list[PodNeed], *, installed: bool) -> Judgement:
    kind, use = needs[0].kind, needs[0].use
    if not (found := find(live, needs[0], namespace)):
        with suppress(Forbidden):
            if installed or live.get("v1", "Namespace", namespace):
                return "fail", f"It is missing, and {use}."
        return "warn", f"It is missing, and {use}. Make it once the install has made the namespace."
    if dig(found, "metadata", "deletionTimestamp"):
        return "fail", f"It is being deleted, and {use}."
    if kind == CLAIM:
        return _claim(found)
    return ("pass", "It exists.") if kind in _DEVICES.values() else _content(found, needs)


def _content(found: Object, needs: list[PodNeed]) -> Judgement:
    entries = {**as_map(found.get("data")), **as_map(found.get("binaryData"))}
    uses = {each.use for each in needs}
    if PULLED_WITH in uses and found.get("type") not in _PULL_SECRET_TYPES:
        cause = f"Its type is {found.get('type')}, so it is ignored when {PULLED_WITH}."
        return "fail", f"{cause} Make it with `kubectl create secret docker-registry`."
    if _MOUNTED in uses and not any(entries.values()):
        return "fail", f"It is empty, and {_MOUNTED}."
    if lacking := sorted({each.key for each in needs if each.key} - entries.keys()):
        return "fail", f"It has no key {some(lacking)}, and {_READ}."
    return "pass", "It exists."


def _claim(found: Object) -> Judgement:
    phase, modes = dig(found, "status", "phase"), dig(found, "spec", "accessModes") or ()
    if phase == "Lost":
        return "fail", f"It has lost its volume, and {_MOUNTED}."
    if not {"ReadWriteMany", "ReadOnlyMany"} & set(modes):
        return "warn", f"It is {', '.join(modes)}, so a job on several nodes can't start. Use ReadWriteMany."
    if phase != "Bound":
        return "warn", "It has no volume yet. That is a fault unless its class waits for the first pod."
    return "pass", "It is bound."
