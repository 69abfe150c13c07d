"""The ways in which a bundle is installed, and what they share: their flags, and the bundle's place in Git.

A deployer is a row in `bundlefile.deployers.DEPLOYERS`, and a module of its name here that defines `STEPS`.
"""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from trainstack.bundle.lock import Lock, stay_vendored
from trainstack.bundle.model import Bundle
from trainstack.bundlefile.deployers import DEPLOYERS, Deployer
from trainstack.bundlefile.index import BUNDLE_LABEL, BundleIndex
from trainstack.documents import Location, TrainstackError, credentials
from trainstack.kube.manifest import Object
from trainstack.recipe.model import BundleOptions, Recipe

_FLAGS = {
    "repo": "--repo",
    "repoPath": "--repo-path",
    "revision": "--revision",
    "releaseName": "--release-name",
    "namespace": "--namespace",
}

# Of the objects that a GitOps deployer makes.
NAME = "trainstack"
LABELS = {BUNDLE_LABEL: "true"}


@dataclass(frozen=True, eq=False, repr=False)
class Steps:
    """What a deployer does to a planned bundle."""

    deploy: Callable[[Bundle], Bundle]
    """Adds the files that install it, from its index and its files alone: `vendor` runs this again."""
    arrange: Callable[[Bundle, BundleOptions, Lock], Bundle] = stay_vendored
    """Runs first, and settles the releases and their charts. The lock is the replaced folder's."""


def steps_of(deployer: Deployer) -> Steps:
    """Found by name, so that a run loads one deployer, and a new one needs no second table."""
    steps: Steps = import_module(f"{__name__}.{deployer.name}").STEPS
    return steps


def with_options(bundle: Bundle, recipe: Recipe) -> Bundle:
    """The bundle with the options that its deployer takes, and a remark on each of the others.

    The index keeps them, for `vendor`.
    """
    deployer, given = bundle.index.traits, recipe.options.as_data()
    for component in recipe.installed:
        remedy = "Log in with helm instead, and run `trainstack vendor`."
        _refuse_login(component.source, Location(f"the source of {component.name}"), remedy)
    options = {"registry": given["registry"].rstrip("/")} if "registry" in given else {}
    remarks = []
    for key, flag in _FLAGS.items():
        if key in given and key in deployer.options:
            options[key] = _checked(key, given[key], recipe.place_of(key) or Location(flag))
        elif key in given:
            takers = " or ".join(each.name for each in DEPLOYERS if key in each.options)
            remarks.append(f"{flag} has no effect: it is for --deployer {takers}, not {deployer.name}.")
    if "repoPath" in deployer.options and "repoPath" not in given:
        remarks.append("Without --repo-path, the bundle's files must lie at the repository's root.")
    generated = {}
    for component in () if deployer.runs_helm else recipe.components:
        if (entry := recipe.catalog.registry.get(component.name)) and entry.get("generatedFields"):
            generated[component.name] = entry.get("generatedFields")
    index = replace(bundle.index, options=options, generated=generated)
    return replace(bundle, index=index).with_remarks(*remarks)


def _refuse_login(address: str, where: Location, remedy: str) -> None:
    # Azure DevOps and Bitbucket put the account before the host, and again in the path.
    public = re.sub(r"://([^/:@]+)@(?=[^/]+/\1/)", "://", address)
    if credentials.is_in_address(public):
        cause = "the address holds a password or a token"
        raise TrainstackError(cause, where, f"A bundle goes into Git, so leave the login out. {remedy}")


def _checked(key: str, text: str, where: Location) -> str:
    if not text.isprintable():
        raise TrainstackError(f"{text!r} has a control character", where, "Remove it.")
    if key == "repo":
        _refuse_login(text, where, "Give it to the controller instead.")
    text = posixpath.normpath(text) if key == "repoPath" else text
    if key == "repo" and not re.fullmatch(r"(?:[a-z]+://|[-.\w]+@[-.\w]+:)\S+", text):
        fault, remedy = "is not a Git address", "Write https://HOST/PATH or git@HOST:PATH."
    elif key == "revision" and (not text or re.search(r"[ ~^:?*\[\\]|\.\.|^[-/]", text)):
        fault, remedy = "is not a name that Git allows", "Give a branch, refs/tags/TAG, or a commit."
    elif key == "repoPath" and text.partition("/")[0] in ("", ".."):
        fault, remedy = "lies outside the repository", "Start at its root, as in clusters/prod."
    else:
        return text
    raise TrainstackError(f"'{text}' {fault}", where, remedy)


def revision(index: BundleIndex) -> str:
    return index.options.get("revision", "main")


def in_repository(index: BundleIndex, path: str = ".") -> str:
    """A path inside the bundle, from the repository's root."""
    return posixpath.normpath(posixpath.join(index.options.get("repoPath", "."), path))


def place_in_git(index: BundleIndex) -> tuple[str, str, str]:
    """The repository, the revision and the folder, each in one spelling, so that bundles can be compared."""
    repo = index.options.get("repo", "").rstrip("/").removesuffix(".git")
    return repo, revision(index).removeprefix("refs/heads/"), in_repository(index)


def kustomized(objects: Mapping[str, list[Object]]) -> dict[str, Any]:
    """These files, and a kustomization that lists them, so that no controller applies the rest."""
    kind = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    return {**objects, "kustomization.yaml": {**kind, "resources": [*objects]}}
