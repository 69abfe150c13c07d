"""Flux CD: a source and a HelmRelease for each release, ordered by `dependsOn`."""

import re

from trainstack.bundle.deployers import LABELS, NAME, Steps, in_repository, kustomized, revision
from trainstack.bundle.deployers.readme import with_readme
from trainstack.bundle.model import Bundle
from trainstack.bundlefile.deployers import HELM_RELEASE
from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.bundlefile.roles import Role
from trainstack.documents import Location, TrainstackError, dump
from trainstack.documents.markdown import code
from trainstack.kube.kinds import CRD
from trainstack.kube.manifest import Object

_BOOTSTRAP = HELM_RELEASE.namespace
_API_VERSIONS = {
    "GitRepository": "source.toolkit.fluxcd.io/v1",
    "HelmRepository": "source.toolkit.fluxcd.io/v1",
    HELM_RELEASE.kind: HELM_RELEASE.api_version,
    "Kustomization": "kustomize.toolkit.fluxcd.io/v1",
}
# Flux CD's other strategy uninstalls or rolls back after a failure, and either can delete a chart's CRDs.
_ACTION = {"crds": "CreateReplace", "strategy": {"name": "RetryOnFailure", "retryInterval": "1m"}}
_UNWAITED = (Role.RUNTIMES, Role.TEAM_RUNTIMES)
_KEEP_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": CRD,
    "metadata": {"name": "any", "annotations": {"helm.sh/resource-policy": "keep"}},
}
_LOGIN = f"The SSH key goes into the Secret `{NAME}`, which `flux create secret git` makes.\n\n"
_INSTRUCTIONS = """
## Install

It needs Flux CD {version} or later. Commit this folder to {repository}, as {path}. Then:

    kubectl apply --server-side {files}

{login}A release that fails is tried again, and never rolled back. Kubeflow Trainer's CRDs are marked to
be kept, so removing that release or going back a version leaves every TrainJob in place.
"""


def deploy(bundle: Bundle) -> Bundle:
    index = bundle.index
    git = _git_repository(index)
    objects = {"fluxcd/_git.yaml": [git]} if git else {}
    objects |= {f"fluxcd/{each.name}.yaml": _objects(bundle, each) for each in index.releases}
    sync = {"interval": "10m", "path": _path(index, "."), "prune": True, "sourceRef": _git_reference(index)}
    repository = f"the repository of the GitRepository {_BOOTSTRAP}"
    instructions = _INSTRUCTIONS.format(
        version="2.8" if any(map(_waits_for_pods_only, index.releases)) else "2.7",
        repository=f"{code(index.options['repo'])} on {code(revision(index))}" if git else repository,
        path=code(in_repository(index)),
        login=_LOGIN if git and "secretRef" in git["spec"] else "",
        files="--filename fluxcd/_git.yaml --filename sync.yaml" if git else "--filename sync.yaml",
    )
    data = {**kustomized(objects), "sync.yaml": _object(index, "Kustomization", NAME, sync)}
    remarks = [] if git else [f"Without --repo, Flux CD looks for the bundle in {repository}."]
    return with_readme(bundle, instructions).with_data(data).with_remarks(*remarks)


def _git_repository(index: BundleIndex) -> Object | None:
    """None if the bundle goes into the repository that `flux bootstrap` follows."""
    if "repo" not in index.options:
        if "revision" in index.options:
            cause = f"the GitRepository {_BOOTSTRAP} chooses its own revision"
            raise TrainstackError(cause, Location("--revision"), "Add --repo URL, or leave this out.")
        return None
    url = re.sub(r"^([-.\w]+@[-.\w]+):/?", r"ssh://\1/", index.options["repo"])
    if not url.startswith(("https://", "http://", "ssh://")):
        raise TrainstackError(f"Flux CD can't read '{url}'", Location("--repo"), "Use https:// or ssh://.")
    name = revision(index)
    field = "name" if name.startswith("refs/") else "branch"
    ref = {"commit" if re.fullmatch("[0-9a-f]{40}", name) else field: name}
    spec = {"interval": "1m", "url": url, "ref": ref}
    login = {"secretRef": {"name": NAME}} if url.startswith("ssh://") else {}
    return _object(index, "GitRepository", NAME, spec | login)


def _git_reference(index: BundleIndex) -> dict[str, str]:
    return {"kind": "GitRepository", "name": NAME if "repo" in index.options else _BOOTSTRAP}


def _objects(bundle: Bundle, release: Release) -> list[Object]:
    index = bundle.index
    if local := release.path or release.archive:
        # Our charts never change their version, so each commit counts as a new one.
        strategy = "Revision" if release.path else "ChartVersion"
        chart = {"chart": _path(index, local), "sourceRef": _git_reference(index)}
        return [_helm_release(bundle, release, {**chart, "reconcileStrategy": strategy})]
    # Not an OCIRepository: that adds a digest to the chart's version, which Trainer uses as its image's tag.
    oci = {"type": "oci", "url": (release.chart or "").rpartition("/")[0]}
    source = {"interval": "1h", **({"url": release.repo} if release.repo else oci)}
    reference = {"kind": "HelmRepository", "name": release.name}
    chart = {"chart": release.chart_name, "version": release.version or "", "sourceRef": reference}
    return [_object(index, "HelmRepository", release.name, source), _helm_release(bundle, release, chart)]


def _helm_release(bundle: Bundle, release: Release, chart: Object) -> Object:
    keep_crds = [{"kustomize": {"patches": [{"target": {"kind": CRD}, "patch": dump(_KEEP_CRD)}]}}]
    # Nothing needs the watchdog, the recorder or a keeper, which are the only pods of those releases.
    action = {**_ACTION, "disableWait": True} if release.role in _UNWAITED else _ACTION
    spec = {
        "interval": "10m",
        "timeout": "10m",
        "releaseName": release.name,
        "targetNamespace": release.namespace,
        "storageNamespace": release.namespace,
        "chart": {"spec": chart},
        "dependsOn": [{"name": name} for name in release.needs],
        "install": {"createNamespace": True, **action},
        "upgrade": action,
        "waitStrategy": {"name": "legacy"} if _waits_for_pods_only(release) else None,
        # Upstream controllers write into their own objects, which would count as drift.
        "driftDetection": {"mode": "enabled"} if release.path else None,
        "postRenderers": keep_crds if release.role is Role.TRAINER else None,
        "values": bundle.values(release) if release.values else None,
    }
    given = {key: value for key, value in spec.items() if value}
    return _object(bundle.index, "HelmRelease", release.name, given)


def _waits_for_pods_only(release: Release) -> bool:
    """Flux CD 2.8 waits for custom resources too, and one bad GPU node keeps the ClusterPolicy unready."""
    return release.role is Role.GPU_DRIVER


def _object(index: BundleIndex, kind: str, name: str, spec: Object) -> Object:
    metadata = {"name": name, "namespace": index.options.get("namespace", _BOOTSTRAP), "labels": LABELS}
    return {"apiVersion": _API_VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec}


def _path(index: BundleIndex, path: str) -> str:
    inside = in_repository(index, path)
    return "./" if inside == "." else f"./{inside}"


STEPS = Steps(deploy)
