"""What is installed already: Helm's records, whose an object is, and which controllers run."""

import base64
import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from trainstack.bundlefile.index import BUNDLE_LABEL, REVISION_LABEL, BundleIndex, Release
from trainstack.bundlefile.roles import Role
from trainstack.cluster.checks import some
from trainstack.cluster.live import ONLY_METADATA, Live, Unreadable, annotation, label, name_of, place_of
from trainstack.documents import Document, dig, scan
from trainstack.kube.manifest import Manifest, Object, manifests_of

WORKLOAD_KINDS = ("Deployment", "DaemonSet", "StatefulSet")
JOBSET_CRD = "jobsets.jobset.x-k8s.io"
_CONTROLLERS = {  # What finds each in a Deployment's name or image, and its chart's name label.
    "Trainer": (r"\btrainer-controller-manager\b", "kubeflow-trainer"),
    "JobSet": (r"\bjobset-controller\b|/jobset[:@]", "jobset"),
}
_CHART_LABEL = re.compile(r"(.+?)-(v?\d+\.\d+.*)")


@dataclass(frozen=True)
class HelmRecord:
    """One revision of a Helm release."""

    revision: int
    status: str
    description: str
    chart: dict[str, Any]
    """The chart's Chart.yaml."""
    values: dict[str, Any]
    manifest: str
    namespace: str
    by_script: bool
    """Whether install.sh made it, and not someone who ran helm afterwards."""

    @property
    def is_unfinished(self) -> bool:
        """Whether Helm is working on it, or was cut short. Until that changes, it refuses an upgrade."""
        return self.status.startswith("pending") or self.status == "uninstalling"

    def version_of(self, chart_name: str) -> str | None:
        """The version of the release's chart, or of its dependency, of this name."""
        charts = [self.chart, *(self.chart.get("dependencies") or ())]
        return next((each.get("version") for each in charts if each.get("name") == chart_name), None)

    def objects(self, *kinds: str) -> Iterator[Manifest]:
        """The release's objects of these kinds. The rest, which may be megabytes, is not parsed."""
        wanted = re.compile(rf"""^kind: *["']?({"|".join(kinds)})\b""", re.MULTILINE)
        for text in filter(wanted.search, re.split(r"^---.*\n", self.manifest, flags=re.MULTILINE)):
            for document in scan(text, ""):
                if isinstance(document, Document):
                    yield from manifests_of(document, "", default_namespace=self.namespace)

    def has_object(self, name: str) -> bool:
        return bool(re.search(rf"""^ +name: *["']?{re.escape(name)}["']? *$""", self.manifest, re.MULTILINE))


def last_record(live: Live, release: Release) -> HelmRecord | None:
    """None if the release is not installed."""
    revisions = _revisions(live, release)
    return _read(live, release, revisions[0]) if revisions else None


def base_record(live: Live, release: Release) -> HelmRecord | None:
    """The revision that Helm would upgrade from: the deployed one, else the last that finished."""
    revisions = _revisions(live, release)
    for statuses in (("deployed",), ("failed", "superseded")):
        if found := next((each for each in revisions if label(each, "status") in statuses), None):
            return _read(live, release, found)
    return None


def _revisions(live: Live, release: Release) -> list[Object]:
    """The metadata of its records since it was last uninstalled, newest first."""
    selector = f"owner=helm,name={release.name}"
    found = live.list("v1", "Secret", release.namespace, labels=selector, accept=ONLY_METADATA)
    numbered = [each for each in found if label(each, "version").isdecimal()]
    numbered.sort(key=lambda each: int(label(each, "version")), reverse=True)
    return list(takewhile(lambda each: label(each, "status") != "uninstalled", numbered))


def _read(live: Live, release: Release, revision: Object) -> HelmRecord:
    name, number = name_of(revision), label(revision, "version")
    try:
        packed = dig(live.get("v1", "Secret", name, release.namespace), "data", "release")
        stored = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(packed))))
        return HelmRecord(
            revision=int(number),
            status=stored["info"]["status"],
            description=stored["info"].get("description", ""),
            chart=stored["chart"]["metadata"],
            values=stored.get("config") or {},
            manifest=stored.get("manifest", ""),
            namespace=release.namespace,
            by_script=label(revision, REVISION_LABEL) == number,
        )
    except (ValueError, TypeError, KeyError, OSError, EOFError, zlib.error):
        raise Unreadable(f"The Secret {release.namespace}/{name} is not a readable Helm release.") from None


def own_tracker(live: Live, index: BundleIndex, release: Release) -> Object | None:
    """The Application or HelmRelease by which a bundle has installed the release, if the deployer has one."""
    if not (tracker := index.traits.tracker):
        return None
    namespace = index.options.get("namespace", tracker.namespace)
    found = live.get(tracker.api_version, tracker.kind, release.name, namespace)
    return found if found and label(found, BUNDLE_LABEL) else None


def helm_owner(item: Object) -> str:
    """`NAMESPACE/NAME` of the release that an object is annotated for, or empty."""
    name = annotation(item, "meta.helm.sh/release-name")
    return f"{annotation(item, 'meta.helm.sh/release-namespace')}/{name}" if name else ""


def is_owned(item: Object, release: Release) -> bool:
    """By Helm's annotations or, as Argo CD makes no release, by its tracking or by the chart's own label."""
    if owner := helm_owner(item):
        return owner == f"{release.namespace}/{release.name}"
    application = annotation(item, "argocd.argoproj.io/tracking-id").partition(":")[0].rpartition("_")[2]
    in_place = item["metadata"].get("namespace", release.namespace) == release.namespace
    return in_place and release.name in (application, label(item, "app.kubernetes.io/instance"))


def controllers(live: Live, title: Literal["Trainer", "JobSet"], namespace: str = "") -> list[Object]:
    """Its Deployments, whoever installed them and however."""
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
