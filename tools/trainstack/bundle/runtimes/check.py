"""Refuses runtime settings that can't work, at the flag or line that gave them.

Their types were checked when the recipe was resolved. This is the rest: what Kubernetes would refuse,
and what doesn't fit together.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from trainstack.bundle.runtimes import settings
from trainstack.bundle.runtimes.pods import Fields, env_list, without_nulls
from trainstack.bundle.runtimes.settings import Values
from trainstack.documents import FieldPath, TrainstackError, did_you_mean, dig, format_path
from trainstack.kube.schemas import SchemaSet
from trainstack.kube.violations import SchemaRule
from trainstack.recipe.model import Component

_CONTAINER = ("spec", "containers", 0)
_ANY_IMAGE = "image"
_NEW_NAME = re.compile("[a-z].{0,39}")  # It names an example job too, and that job's pods.


class _Fault(NamedTuple):
    path: FieldPath
    complaint: str


def check_settings(component: Component) -> None:
    values = component.values
    for check in (_check_sources, _check_machine, _check_fields, _check_fullnode, _check_each):
        _refuse(component, check(values))


def check_mounts(component: Component, runtime: Mapping[str, Any]) -> None:
    """A mount needs a volume, which only the rendered runtime can show: its template adds some."""
    jobset = dig(runtime, "spec", "template", "spec")
    claims = [
        each for policy in dig(jobset, "volumeClaimPolicies") or [] for each in policy.get("templates", [])
    ]
    name = dig(runtime, "metadata", "name")
    if name not in component.values["runtimes"]:
        return
    for job in dig(jobset, "replicatedJobs") or []:
        pod = dig(job, "template", "spec", "template", "spec")
        volumes = [dig(each, "name") for each in dig(pod, "volumes") or []]
        volumes += [dig(each, "metadata", "name") for each in claims]
        mounted = [dig(each, "name") for each in dig(pod, "containers", 0, "volumeMounts") or []]
        _refuse(component, _unbacked(component.values, name, set(mounted) - set(volumes), volumes))


def _unbacked(values: Values, name: str, missing: set[str], volumes: list[str]) -> Iterator[_Fault]:
    for path in [*_pod_paths(values, name), ("fullnode", "fabricPod")]:
        for at, mount in enumerate(dig(values, *path, "volumeMounts") or []):
            if mount["name"] in missing:
                remedy = did_you_mean(mount["name"], volumes) or "Add it to `volumes`."
                complaint = f"{name} has no volume '{mount['name']}'. {remedy}"
                yield _Fault((*path, "volumeMounts", at, "name"), complaint)


def _refuse(component: Component, faults: Iterator[_Fault]) -> None:
    if fault := next(faults, None):
        # A missing field has no line of its own, so its nearest ancestor's is given.
        paths = (fault.path[:length] for length in range(len(fault.path), 0, -1))
        where = component.locate(next(filter(component.setting_of, paths), fault.path))
        raise TrainstackError(f"{component.name}:{format_path(fault.path)}: {fault.complaint}", where)


def _pod_paths(values: Values, name: str) -> list[FieldPath]:
    """Where the `pod` settings of one runtime are."""
    return [("pod",), *(("runtimes", each, "pod") for each in settings.lineage(values, name))]


def _check_sources(values: Values) -> Iterator[_Fault]:
    runtimes = values["runtimes"]
    for name in runtimes:
        if (source := dig(runtimes, name, "from")) is None:
            continue
        path = ("runtimes", name, "from")
        if source not in runtimes:
            remedy = did_you_mean(source, runtimes.keys() - {name}, listing="Runtimes")
            yield _Fault(path, f"there is no runtime '{source}'. {remedy}")
        elif not _NEW_NAME.fullmatch(name):
            yield _Fault(path[:2], "start the name with a letter, and keep it to 40 characters.")
        elif dig(runtimes, settings.lineage(values, name)[0], "from"):
            yield _Fault(path, "this runtime would come from itself. Name one that has a template.")


def _check_machine(values: Values) -> Iterator[_Fault]:
    fabric = values["machine"]["fabric"]
    networks, interfaces = fabric["networks"] or [], fabric["interfaces"] or []
    at = ("machine", "fabric")
    if fabric["count"] and not fabric["resource"]:
        yield _Fault((*at, "count"), "it needs machine.fabric.resource, the name of what a pod requests.")
    if networks and not interfaces and not settings.is_roce(values):
        complaint = "this machine has no GKE GPU interfaces, and its fabric is no resource of the kind RoCE."
        yield _Fault((*at, "networks"), f"{complaint} Leave it out.")
    if networks and interfaces and not len(networks) == len(set(networks)) == len(interfaces):
        wanted = f"{len(interfaces)} different Network names, for {', '.join(interfaces)}"
        yield _Fault((*at, "networks"), f"it must list {wanted}.")
    for resource, percent in values["fullnode"]["requestPercent"].items():
        if (percent or 0) > 100:
            yield _Fault(("fullnode", "requestPercent", resource), "it must be 100 or less.")
    if values["ssh"]["port"] > 65535:
        yield _Fault(("ssh", "port"), "it must be 65535 or less.")


def _check_fields(values: Values) -> Iterator[_Fault]:
    """Each setting that becomes part of a pod, as Kubernetes would judge it."""
    owners: list[FieldPath] = [(), *(("runtimes", name) for name in values["runtimes"])]
    for owner in owners:
        yield from _check_pod((*owner, "pod"), dig(values, *owner, "pod"))
    for owner in [*owners, ("fullnode", "fabricPod")]:
        yield from _check_env((*owner, "env"), dig(values, *owner, "env"))
    needs = values["fullnode"]["fabricPod"] or {}
    lists = ("annotations", "volumes", "volumeMounts", "initContainers")
    yield from _check_pod(("fullnode", "fabricPod"), {key: needs.get(key) for key in lists})
    yield from _check_pod(("fullnode",), {"annotations": values["fullnode"]["annotations"]})
    yield from _check_pod((), {key: values[key] for key in ("nodeSelector", "tolerations")})
    for fault in _check_pod((), {"labels": values["podLabels"]}):
        yield fault._replace(path=("podLabels", *fault.path[1:]))


def _check_pod(path: FieldPath, pod: Values | None) -> Iterator[_Fault]:
    given = {key: value for key, value in without_nulls(pod or {}).items() if value not in ([], {})}
    if given:
        for fault in _refusals(settings.pod_layer(given)):
            yield fault._replace(path=(*path, *fault.path))


def _check_env(path: FieldPath, env: Values | None) -> Iterator[_Fault]:
    variables = env_list(env)
    if variables:
        for fault in _refusals({"metadata": {}, "spec": {}, "container": {"env": variables}}):
            _, at, *rest = fault.path
            inside = [] if rest == ["name"] else rest
            yield fault._replace(path=(*path, variables[int(at)]["name"], *inside))


def _refusals(layer: Fields) -> Iterator[_Fault]:
    """What the API server would say of a pod that has only this layer, at paths within a `pod` setting."""
    container = {"name": "node", "image": _ANY_IMAGE, **layer["container"]}
    metadata = {"name": "pod", **layer["metadata"]}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {**layer["spec"], "containers": [container]},
    }
    for violation in SchemaSet().check(pod).violations:
        inside = violation.path[3:] if violation.path[:3] == _CONTAINER else violation.path[1:]
        # Another layer may have the volume or claim that this one names.
        needs_other = violation.rule == SchemaRule.INCONSISTENT_FIELDS and inside[-1:] == ("name",)
        if not needs_other:
            yield _Fault(inside, violation.message)


def _check_fullnode(values: Values) -> Iterator[_Fault]:
    """Nothing may displace what the fabric needs."""
    needs, whole = settings.fabric_pod(values), settings.node_limits(values)
    for runtime in (each for each in settings.enabled_runtimes(values) if each.fullnode):
        shared, *own = _pod_paths(values, runtime.name)
        for path in (shared, *own):
            for field, key in (
                ("volumes", "name"),
                ("volumeMounts", "mountPath"),
                ("initContainers", "name"),
            ):
                taken = [each[key] for each in needs.get(field) or []]
                for at, item in enumerate(dig(values, *path, field) or []):
                    if item[key] in taken:
                        complaint = f"the fabric needs '{item[key]}' in {runtime.name}. Choose another."
                        yield _Fault((*path, field, at, key), complaint)
        # Devices that are set for all runtimes are meant for the plain ones.
        for path in own:
            for side in ("requests", "limits"):
                for device in whole.keys() & (dig(values, *path, "resources", side) or {}):
                    if str(dig(values, *path, "resources", side, device)) != str(whole[device]):
                        complaint = (
                            f"{runtime.name} takes all {whole[device]}. Start from {runtime.template}."
                        )
                        yield _Fault((*path, "resources", side, device), complaint)


def _check_each(values: Values) -> Iterator[_Fault]:
    for runtime in settings.enabled_runtimes(values):
        own = ("runtimes", runtime.name)
        if "image" in runtime.settings and not runtime.settings["image"]:
            yield _Fault((*own, "image"), "it is empty. Set it to an image.")
        if runtime.settings["holdFailureSeconds"] > runtime.grace_seconds:
            path = (
                (*own, "holdFailureSeconds")
                if dig(values, *own, "holdFailureSeconds")
                else ("holdFailureSeconds",)
            )
            complaint = (
                f"the pods of {runtime.name} are killed after {runtime.grace_seconds} s. "
                "Lower it, or raise pod.terminationGracePeriodSeconds."
            )
            yield _Fault(path, complaint)
