"""What Helm has stored about a release, and whose an object is."""

import base64
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from trainstack.bundlefile.index import BUNDLE_LABEL, REVISION_LABEL, BundleIndex, Release
from trainstack.cluster.live import ONLY_METADATA, Live, Unreadable, annotation, label, name_of
from trainstack.documents import Document, dig, scan
from trainstack.kube.manifest import Manifest, Object, manifests_of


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
