"""The flags that only some deployers take. The index keeps them, for `vendor`."""

import posixpath
import re
from dataclasses import replace
from typing import Any

from trainstack.bundle.model import Bundle
from trainstack.documents import Location, TrainstackError
from trainstack.recipe.model import Recipe

_GITOPS = ("argocd", "fluxcd")
# By its key in a recipe: the flag, and the deployers that take it.
_FLAGS = {
    "repo": ("--repo", _GITOPS),
    "repoPath": ("--repo-path", _GITOPS),
    "revision": ("--revision", _GITOPS),
    "releaseName": ("--release-name", ("chart",)),
    "namespace": ("--namespace", ("chart", *_GITOPS)),
}


def with_options(bundle: Bundle, recipe: Recipe) -> Bundle:
    """The bundle with the options that its deployer takes, and a remark on each of the others."""
    name, given = recipe.options.deployer, recipe.options.as_data()
    options = {"registry": given["registry"].rstrip("/")} if "registry" in given else {}
    remarks = []
    for key, (flag, deployers) in _FLAGS.items():
        if key in given and name in deployers:
            options[key] = _checked(flag, given[key])
        elif key in given:
            remarks.append(
                f"{flag} has no effect: it is for --deployer {' or '.join(deployers)}, not {name}."
            )
    if name in _GITOPS and "repoPath" not in given:
        remarks.append("Without --repo-path, the bundle's files must lie at the repository's root.")
    index = replace(bundle.index, options=options, generated=_generated(recipe) if name == "argocd" else {})
    return replace(bundle, index=index, remarks=(*bundle.remarks, *remarks))


def _generated(recipe: Recipe) -> dict[str, Any]:
    entries = {each.name: recipe.catalog.registry.get(each.name) for each in recipe.components}
    return {
        name: fields for name, entry in entries.items() if entry and (fields := entry.get("generatedFields"))
    }


def _checked(flag: str, text: str) -> str:
    def refuse(cause: str, remedy: str) -> TrainstackError:
        return TrainstackError(cause, Location(flag), remedy)

    if not text.isprintable():
        raise refuse(f"{text!r} has a control character", "Remove it.")
    if flag == "--repo" and re.match(r"\w+://[^/@]*:[^/]*@", text):
        raise refuse(
            "the address holds a password", "A bundle goes into Git. Give it to the controller instead."
        )
    if flag == "--repo" and not re.fullmatch(r"(?:[a-z]+://|[-.\w]+@[-.\w]+:)\S+", text):
        raise refuse(f"'{text}' is not a Git address", "Write https://HOST/PATH or git@HOST:PATH.")
    if flag == "--revision" and (not text or re.search(r"[ ~^:?*\[\\]|\.\.|^[-/]", text)):
        raise refuse(f"'{text}' is not a name that Git allows", "Give a branch, refs/tags/TAG, or a commit.")
    if flag == "--repo-path":
        text = posixpath.normpath(text)
        if text.partition("/")[0] in ("", ".."):
            raise refuse(f"'{text}' lies outside the repository", "Start at its root, as in clusters/prod.")
    return text
