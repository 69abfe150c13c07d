"""Finds a component's controllers on a cluster, whoever installed them and however."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trainstack.bundlefile.index import Release
from trainstack.bundlefile.roles import Role
from trainstack.cluster.checks import some
from trainstack.cluster.live import Live, label, name_of, place_of
from trainstack.cluster.records import helm_owner
from trainstack.documents import dig
from trainstack.kube.manifest import Object

CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
WORKLOAD_KINDS = ("Deployment", "DaemonSet", "StatefulSet")
JOBSET_CRD = "jobsets.jobset.x-k8s.io"
_CHART_LABEL = re.compile(r"(.+?)-(v?\d+\.\d+.*)")


@dataclass(frozen=True)
class Controller:
    """`pattern` finds it in a Deployment's name or image, and `app` is its chart's name label."""

    title: str
    pattern: str
    app: str

    def deployments(self, live: Live, namespace: str = "") -> list[Object]:
        return [each for each in live.list("apps/v1", "Deployment", namespace) if self._is_in(each)]

    def _is_in(self, deployment: Object) -> bool:
        texts = (name_of(deployment), *images_of(deployment))
        labelled = label(deployment, "app.kubernetes.io/name") == self.app
        return labelled or any(re.search(self.pattern, text) for text in texts)


TRAINER_CONTROLLER = Controller("Trainer", r"\btrainer-controller-manager\b", "kubeflow-trainer")
JOBSET_CONTROLLER = Controller("JobSet", r"\bjobset-controller\b|/jobset[:@]", "jobset")


def find_crd(live: Live, name: str) -> Object | None:
    """Its metadata alone, as a CRD's schema can take a megabyte."""
    return next((each for each in live.list(*CRD, only_metadata=True) if name_of(each) == name), None)


def images_of(workload: Object) -> list[str]:
    return [each.get("image", "") for each in dig(workload, "spec", "template", "spec", "containers")]


def tag_of(workload: Object) -> str:
    """The tag of its first image."""
    return images_of(workload)[0].partition("@")[0].rpartition("/")[2].partition(":")[2]


def workloads_of(live: Live, release: Release) -> list[Object]:
    """What runs the release's upstream chart, in any namespace. Each has its `kind`."""
    if release.role is Role.TRAINER:
        return [{**each, "kind": "Deployment"} for each in TRAINER_CONTROLLER.deployments(live)]
    return [
        {**each, "kind": kind}
        for kind in WORKLOAD_KINDS
        for each in live.list("apps/v1", kind)
        if _runs(each, release.chart_name) and not _is_an_operators(each)
    ]


def chart_of(workload: Object) -> tuple[str, str]:
    """The name and the version in its chart label. Both are empty without one."""
    match = _CHART_LABEL.fullmatch(label(workload, "helm.sh/chart") or label(workload, "chart"))
    return (match[1], match[2]) if match else ("", "")


def named(workloads: Sequence[Object]) -> str:
    """As in `gpu/gpu-operator (of the release gpu/mine)`."""
    owners = ((place_of(each), helm_owner(each)) for each in workloads)
    return some(
        [f"{place} ({f'of the release {owner}' if owner else 'without Helm'})" for place, owner in owners]
    )


def _runs(workload: Object, chart: str) -> bool:
    """Plain manifests may have no label, but a project's image or workload mostly has its chart's name."""
    images = (re.split("[:@]", image.rpartition("/")[2])[0] for image in images_of(workload))
    labels = (chart_of(workload)[0], label(workload, "app.kubernetes.io/name"))
    return chart in (*labels, name_of(workload), *images)


def _is_an_operators(workload: Object) -> bool:
    """An operator's own pods carry its labels. OLM is no such operator: it installs one."""
    owners = dig(workload, "metadata", "ownerReferences") or ()
    return any(each.get("kind") != "ClusterServiceVersion" for each in owners)
