"""Finds a component's controllers on a cluster, whoever installed them and however."""

import re
from collections.abc import Sequence
from typing import Literal

from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import Role
from trainstack.cluster.checks import some
from trainstack.cluster.live import ONLY_METADATA, Live, label, name_of, place_of
from trainstack.cluster.records import helm_owner
from trainstack.documents import dig
from trainstack.kube.manifest import Object

WORKLOAD_KINDS = ("Deployment", "DaemonSet", "StatefulSet")
JOBSET_CRD = "jobsets.jobset.x-k8s.io"
_CONTROLLERS = {  # What finds each in a Deployment's name or image, and its chart's name label.
    "Trainer": (r"\btrainer-controller-manager\b", "kubeflow-trainer"),
    "JobSet": (r"\bjobset-controller\b|/jobset[:@]", "jobset"),
}
_CHART_LABEL = re.compile(r"(.+?)-(v?\d+\.\d+.*)")


def controllers(live: Live, title: Literal["Trainer", "JobSet"], namespace: str = "") -> list[Object]:
    """Its Deployments."""
    pattern, app = _CONTROLLERS[title]
    return [
        each
        for each in live.list("apps/v1", "Deployment", namespace)
        if any(re.search(pattern, text) for text in (name_of(each), *images_of(each)))
        or label(each, "app.kubernetes.io/name") == app
    ]


def find_crd(live: Live, name: str) -> Object | None:
    """Its metadata alone, as a CRD's schema can take a megabyte."""
    crds = live.list("apiextensions.k8s.io/v1", "CustomResourceDefinition", accept=ONLY_METADATA)
    return next((each for each in crds if name_of(each) == name), None)


def images_of(workload: Object) -> list[str]:
    return [each.get("image", "") for each in dig(workload, "spec", "template", "spec", "containers")]


def tag_of(workload: Object) -> str:
    """The tag of its first image."""
    return images_of(workload)[0].partition("@")[0].rpartition("/")[2].partition(":")[2]


def workloads_of(live: Live, release: Release) -> list[Object]:
    """What runs the release's upstream chart, in any namespace."""
    if release.role is Role.TRAINER:
        return controllers(live, "Trainer")
    workloads = (each for kind in WORKLOAD_KINDS for each in live.list("apps/v1", kind))
    return [each for each in workloads if _runs(each, release.chart_name) and not _is_an_operators(each)]


def chart_of(workload: Object) -> tuple[str, str]:
    """The name and the version in its chart label. Both are empty without one."""
    match = _CHART_LABEL.fullmatch(label(workload, "helm.sh/chart") or label(workload, "chart"))
    return (match[1], match[2]) if match else ("", "")


def named(workloads: Sequence[Object]) -> str:
    """As in `gpu/gpu-operator (of the release gpu/mine)`."""
    owners = ((place_of(each), helm_owner(each)) for each in workloads)
    names = [f"{at} (of the release {owner})" if owner else f"{at} (without Helm)" for at, owner in owners]
    return some(names)


def _runs(workload: Object, chart: str) -> bool:
    """Plain manifests may have no label, but a project's image or workload mostly has its chart's name."""
    images = (re.split("[:@]", image.rpartition("/")[2])[0] for image in images_of(workload))
    labels = (chart_of(workload)[0], label(workload, "app.kubernetes.io/name"))
    return chart in (*labels, name_of(workload), *images)


def _is_an_operators(workload: Object) -> bool:
    """An operator's own pods carry its labels. OLM is no such operator: it installs one."""
    owners = dig(workload, "metadata", "ownerReferences") or ()
    return any(each.get("kind") != "ClusterServiceVersion" for each in owners)
