"""Argo CD: an app of apps, with an Application and a sync wave for each release."""

import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from trainstack.bundle.deployers import LABELS, NAME, Steps, in_repository, kustomized, revision
from trainstack.bundle.deployers.readme import with_readme
from trainstack.bundle.model import Bundle
from trainstack.bundlefile.deployers import APPLICATION
from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.bundlefile.roles import Role
from trainstack.documents import Location, TrainstackError, decode
from trainstack.documents.markdown import code
from trainstack.helm.archives import unpack
from trainstack.kube.manifest import Object

_HEALTH_FILE = "argocd-cm-patch.yaml"
_HEALTH_KEY = "resource.customizations.health.argoproj.io_Application"
_WAVES = f"Argo CD's waves wait for each other only after {_HEALTH_FILE} is applied, as README.md shows."
_RETRY = {"limit": 20, "backoff": {"duration": "10s", "factor": 2, "maxDuration": "3m"}}
_WEBHOOKS = {
    "group": "admissionregistration.k8s.io",
    "jqPathExpressions": [".webhooks[]?.clientConfig.caBundle"],
}
# What a controller that makes its own certificate writes over the chart's blanks.
_CERTIFICATES: tuple[Object, ...] = (
    {"kind": "Secret", "jsonPointers": ["/data/ca.crt", "/data/ca.key", "/data/tls.crt", "/data/tls.key"]},
    {"kind": "ValidatingWebhookConfiguration", **_WEBHOOKS},
    {"kind": "MutatingWebhookConfiguration", **_WEBHOOKS},
    {
        "kind": "CustomResourceDefinition",
        "group": "apiextensions.k8s.io",
        "jsonPointers": ["/spec/conversion/webhook/clientConfig/caBundle"],
    },
    {"kind": "APIService", "group": "apiregistration.k8s.io", "jsonPointers": ["/spec/caBundle"]},
)
# AKS adds terms to each webhook's selector, which keep it away from AKS's own namespaces.
_AKS_SELECTORS = tuple(
    {"kind": kind, **_WEBHOOKS, "jqPathExpressions": [".webhooks[]?.namespaceSelector"]}
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
)
_INSTRUCTIONS = """
## Install

Commit this folder to {repo}, as {path} on {revision}. Then:

    kubectl patch configmap argocd-cm --namespace {namespace} --type merge --patch-file {health}
    kubectl apply --server-side --filename app-of-apps.yaml

Argo CD has no health check for Applications, and without the first command it starts every wave at once.
The patch replaces any such check that you have. If Git manages `argocd-cm`, put the key there instead.

## Removing a release

Deleting an Application deletes its objects only if its chart is one of this bundle's own. Kubeflow Trainer's
never prunes by itself, and the policy trainstack-keep-crds refuses to delete its CRDs, which hold the jobs.
"""


def deploy(bundle: Bundle) -> Bundle:
    index = bundle.index
    if "repo" not in index.options:
        remedy = "Add --repo URL, and --repo-path DIR unless the bundle is the repository's root."
        cause = "--deployer argocd needs the Git repository that will hold the bundle"
        raise TrainstackError(cause, remedy=remedy)
    # A component's releases in several namespaces share a wave, so that one more changes no other's.
    waves = enumerate(groupby(index.releases, lambda each: (each.component, each.needs)))
    children = {f"argocd/{x.name}.yaml": [_child(bundle, x, wave)] for wave, (_, run) in waves for x in run}
    top = {"name": NAME, "namespace": _namespace(index)}
    parent = _application(top, _git_source(index, "."), _namespace(index), ["ServerSideApply=true"])
    # Only a patch. As a whole ConfigMap, it could be applied over the user's settings.
    health = {"data": {_HEALTH_KEY: Path(__file__).with_name("application-health.lua").read_text("utf-8")}}
    instructions = _INSTRUCTIONS.format(
        repo=code(index.options["repo"]),
        path=code(in_repository(index)),
        revision=code(revision(index)),
        namespace=shlex.quote(_namespace(index)),
        health=_HEALTH_FILE,
    )
    data = {**kustomized(children), "app-of-apps.yaml": parent, _HEALTH_FILE: health}
    return with_readme(_with_unpacked_charts(bundle), instructions).with_data(data).with_remarks(_WAVES)


def _child(bundle: Bundle, release: Release, wave: int) -> Object:
    """Argo CD renders without `lookup`, so a sync must leave alone what it is told not to compare."""
    index = bundle.index
    metadata = {
        "name": release.name,
        "namespace": _namespace(index),
        "labels": LABELS,
        "annotations": {"argocd.argoproj.io/sync-wave": str(wave)},
        **({"finalizers": ["resources-finalizer.argocd.argoproj.io"]} if release.path else {}),
    }
    if release.name == NAME:
        cause = f"a release called '{NAME}' would replace the app of apps, which has that name"
        raise TrainstackError(cause, remedy="Rename the component.")
    options = ["ServerSideApply=true", "CreateNamespace=true", "RespectIgnoreDifferences=true"]
    options += ["SkipDryRunOnMissingResource=true"] if release.needs else []
    application = _application(metadata, _source(bundle, release), release.namespace, options)
    spec = application["spec"]
    spec["syncPolicy"]["automated"]["prune"] = release.role is not Role.TRAINER
    if release.role in (Role.SHARED_QUEUE, Role.TEAMS):  # Argo CD would else never prune the last object.
        spec["syncPolicy"]["automated"]["allowEmpty"] = True
    if ignored := list(_ignored(index, release)):
        spec["ignoreDifferences"] = ignored
    return application


def _ignored(index: BundleIndex, release: Release) -> Iterator[Object]:
    """The fields that something other than this release's chart decides."""
    if not release.path:
        yield from _CERTIFICATES
        if index.criteria.get("service") == "aks":
            yield from _AKS_SELECTORS
    yield from index.generated.get(release.component or "", ())


def _application(metadata: Object, source: Object, namespace: str, options: list[str]) -> Object:
    automated = {"prune": True, "selfHeal": True}
    spec = {
        "project": "default",
        "source": source,
        "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace},
        "syncPolicy": {"automated": automated, "syncOptions": options, "retry": _RETRY},
    }
    kind = {"apiVersion": APPLICATION.api_version, "kind": APPLICATION.kind}
    return {**kind, "metadata": metadata, "spec": spec}


def _source(bundle: Bundle, release: Release) -> Object:
    """Values go in as text, in which a null survives. Argo CD would expand `$` and `*` in a file's path."""
    helm = {"releaseName": release.name}
    if release.values:
        helm["values"] = decode(bundle.content(release.values), release.values)
    if release.path or release.archive:
        return {**_git_source(bundle.index, release.path or _unpacked_folder(release)), "helm": helm}
    repository = release.repo or (release.chart or "").removeprefix("oci://").rpartition("/")[0]
    chart = {"repoURL": repository, "chart": release.chart_name, "targetRevision": release.version}
    return {**chart, "helm": helm}


def _git_source(index: BundleIndex, path: str) -> Object:
    repo = index.options["repo"]
    return {"repoURL": repo, "targetRevision": revision(index), "path": in_repository(index, path)}


def _with_unpacked_charts(bundle: Bundle) -> Bundle:
    """Argo CD reads a chart in Git only from a folder, so a vendored one is unpacked too."""
    files = dict(bundle.files)
    for release in bundle.index.releases:
        if release.archive:
            folder = _unpacked_folder(release)
            files = {name: data for name, data in files.items() if not name.startswith(f"{folder}/")}
            chart = unpack(bundle.files[release.archive], Location(release.archive))
            files.update((f"{folder}/{name}", data) for name, data in chart.items())
    return replace(bundle, files=files)


def _unpacked_folder(release: Release) -> str:
    return posixpath.join(posixpath.dirname(release.archive or ""), "chart")


def _namespace(index: BundleIndex) -> str:
    return index.options.get("namespace", APPLICATION.namespace)


STEPS = Steps(deploy)
