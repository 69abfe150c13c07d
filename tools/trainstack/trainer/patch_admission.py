"""What Trainer's webhook refuses in a TrainJob's patches."""

import re
from collections.abc import Iterator

from trainstack.documents import FieldPath, did_you_mean
from trainstack.kube.names import dns_subdomain
from trainstack.kube.violations import SchemaRule, Violation
from trainstack.trainer.constants import ANCESTOR_CONTAINERS, NODE
from trainstack.trainer.draft import Draft, PodSet
from trainstack.trainer.patches import JobPatch, job_patches
from trainstack.trainer.pods import find
from trainstack.trainer.versions import Behaviour

_RULE = "admission/patch"
_URL_PATH = re.compile(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+")


def patch_refusals(draft: Draft) -> Iterator[Violation]:
    """The webhook names the whole list, so each violation's anchor is the field to change."""
    has_patches = draft.version.has(Behaviour.HAS_RUNTIME_PATCHES)
    field = ("spec", "runtimePatches" if has_patches else "podTemplateOverrides")
    for index, entry in enumerate(draft.job.spec.get("runtimePatches", ())):
        domain, _, rest = entry.get("manager", "").partition("/")
        if dns_subdomain(domain) or not _URL_PATH.fullmatch(rest):
            message = "A patch's manager must be a domain and a path, such as example.com/my-team."
            yield Violation(_RULE, (*field, "manager"), message, anchor=(*field, index, "manager"))
    for patch in job_patches(draft.job):
        for anchor, message in _faults(draft, patch):
            yield Violation(_RULE, field, message, anchor=anchor)


def _faults(draft: Draft, patch: JobPatch) -> Iterator[tuple[FieldPath, str]]:
    pod_set = draft.named(patch.name)
    if pod_set is None:
        hint = did_you_mean(patch.name, draft.runtime.job_names, listing="Its jobs")
        yield patch.name_path, f"The runtime has no replicated job '{patch.name}'. {hint}"
        return
    for index, container in enumerate(patch.pod.get("containers", ())):
        if container.get("env") and container["name"] in ANCESTOR_CONTAINERS.values():
            home = "spec.trainer" if container["name"] == NODE else "spec.initializer"
            message = f"A patch can't set env in the container '{container['name']}'. Set it in {home}."
            yield (*patch.pod_path, "containers", index, "env"), message
    if draft.version.has(Behaviour.CHECKS_PATCHED_POD_FIELDS):
        yield from _mounts(draft, pod_set, patch)
        yield from _tolerations(patch)


def _mounts(draft: Draft, pod_set: PodSet, patch: JobPatch) -> Iterator[tuple[FieldPath, str]]:
    for path, mount in patch.mounts():
        name = mount["name"]
        if not (find(pod_set.pod.get("volumes", ()), name) or name in draft.runtime.claimed_volumes):
            yield path, f"The patch mounts the volume '{name}', which the pod lacks. Add it to the patch."


def _tolerations(patch: JobPatch) -> Iterator[tuple[FieldPath, str]]:
    from trainstack.kube.native.objects import check_part

    for index, toleration in enumerate(patch.pod.get("tolerations", ())):
        for violation in check_part(
            "core.v1.Toleration", toleration, (*patch.pod_path, "tolerations", index)
        ):
            if violation.rule == SchemaRule.INVALID_VALUE:
                yield violation.path, violation.message
