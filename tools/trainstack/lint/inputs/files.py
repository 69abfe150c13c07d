"""Reading the text of a plain file: manifests, Lists, Helm's output, or a lone Go template."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from trainstack.documents import Document, Location, YamlError, did_you_mean, nearest, scan
from trainstack.helm.hooks import HOOK_KEYS
from trainstack.helm.templates.mask import has_helm_actions, masked_objects, masked_yaml
from trainstack.kube.manifest import Locator, Manifest, as_map, below, flatten
from trainstack.kube.violations import Violation
from trainstack.lint.inputs.faults import NOT_A_MANIFEST, fault
from trainstack.lint.inputs.unfilled import is_syntax_fault, scan_unfilled
from trainstack.lint.model import Unchecked

# Files with an apiVersion that configure a tool and never go to a cluster.
_TOOL_GROUPS = (
    "trainstack",
    "builtin",
    "kustomize.config.k8s.io",
    "kind.x-k8s.io",
    "aicr.nvidia.com",
    "aicr.run",
    "skaffold",
    "eksctl.io",
)
_SOURCE = re.compile(r"^# Source: ([^/\n]+)/(.+)$", re.MULTILINE)
_NEXT_OBJECT = re.compile(r'(\}[ \t]*\n\s*)(?<=\n)\{(?=\s*")')
_GO_ACTION = re.compile(r"\{\{-?\s*[.$]")
_TOP_KEY = re.compile(r"""^["']?(apiVersion|kind|metadata|spec)["']?[ \t]*:""", re.MULTILINE)
_NUMBERED = re.compile(r"^apiVersion:[ \t]*\d+[ \t\r]*$", re.MULTILINE)
"""As in Grafana's files. No version of a Kubernetes API is a number."""
_FIRST_KEY = re.compile(r"""(?:\s|#[^\n]*\n|---)*+(?:[{\[]|["']?(?:apiVersion|kind|metadata)\b)""")
_ANY_KEY = re.compile(r"""\b(apiVersion|kind)["']?[ \t]*:""")
_RECIPE_KINDS = ("Recipe", "ResolvedRecipe")


class Contents(NamedTuple):
    """The objects of some text, and what is wrong with it."""

    manifests: list[Manifest]
    results: list[Violation | Unchecked]
    left_out: tuple[Location, ...] = ()
    """The placeholders that stand for whole lines."""
    templated: Sequence[Manifest] = ()
    """The objects that may have a placeholder."""


def read_plain(
    text: str, file: str, *, named: bool, editable: bool = False, placeholders: bool = False
) -> Contents:
    """A file that was `named` must hold objects. One that was found in a folder may be anything else.

    With `placeholders`, text is also read that would be YAML once its `${VAR}` are filled in.
    """
    items = list(scan(_as_documents(text), file))
    left_out: list[Location] = []
    if placeholders and "${" in text and any(map(is_syntax_fault, items)):
        items, left_out = scan_unfilled(text, file)
    documents = [item for item in items if isinstance(item, Document)]
    faults = [item for item in items if isinstance(item, YamlError)]
    is_manifest = any(_resembles_object(document.data) for document in documents)
    is_broken = any(error.kind != "duplicate-key" for error in faults)
    if not (named or is_manifest or (is_broken and looks_like_manifest(text))):
        return Contents([], [])
    if (has_helm_actions(text) or _GO_ACTION.search(text)) and _is_template(text, file, items):
        return read_masked(text, file, editable=editable)
    if not (named or is_manifest):
        return Contents([], [fault(error) for error in faults if error.kind != "duplicate-key"])
    templated: list[Manifest] = []
    contents = Contents([], list(map(fault, faults)), tuple(left_out), templated)
    from_helm = is_helm_output(text)
    for document in documents:
        before = len(contents.manifests)
        source = (
            _SOURCE.search(document.source.lines(document.first_line, document.first_line + 2))
            if from_helm
            else None
        )
        preinstalled = bool(source and re.fullmatch(r"(?:charts/[^/]+/)*crds/.*", source[2]))
        add_objects(
            contents, document.data, document.locate, file, editable=editable, preinstalled=preinstalled
        )
        if placeholders and "$" in document.text:
            templated += contents.manifests[before:]
    return contents


def looks_like_manifest(text: str) -> bool:
    """Whether text that can't be parsed was meant as a manifest, unlike a log or another tool's file."""
    top = set(_TOP_KEY.findall(text))
    if ("apiVersion" in top and not _NUMBERED.search(text)) or ("kind" in top and len(top) > 1):
        return True
    # JSON, or YAML that is indented as a whole.
    return bool(_FIRST_KEY.match(text)) and len(set(_ANY_KEY.findall(text))) == 2


def is_recipe(text: str) -> bool:
    """Whether the text starts with a recipe of ours. Other projects have a kind of that name too."""
    if "ecipe" not in text or not isinstance(first := next(scan(text, ""), None), Document):
        return False
    fields = as_map(first.data)
    is_ours = str(fields.get("apiVersion", "trainstack/")).startswith("trainstack/")
    return is_ours and nearest(str(fields.get("kind")), _RECIPE_KINDS, likeness=0.8) is not None


def read_masked(text: str, file: str, **traits: Any) -> Contents:
    manifests, faults = masked_objects(text, file, **traits)
    reason = "part of a Go template that can't be read without rendering it"
    results: list[Violation | Unchecked] = [
        Unchecked(error.location or Location(file), reason) for error in faults
    ]
    return Contents(manifests, results if manifests or results else [Unchecked(Location(file), reason)])


def is_helm_output(text: str) -> bool:
    """Whether this is what `helm template` printed for one chart."""
    return "# Source: " in text and len({match[1] for match in _SOURCE.finditer(text)}) == 1


def add_objects(contents: Contents, data: Any, locate: Locator, file: str, **traits: Any) -> None:
    """Add a document's objects, or the reason that it has none."""
    for prefix, item in flatten(data):
        locate_item = below(locate, prefix)
        if _is_tool_file(item):
            contents.results.append(
                Unchecked(locate_item(()), f"a {item.get('kind')} is not a cluster object")
            )
        elif violation := _why_not_an_object(item, locate_item):
            contents.results.append(violation)
        else:
            contents.manifests.append(Manifest(item, file, locate_item, **traits))


def _as_documents(text: str) -> str:
    """JSON objects one after another, as jq prints and kubectl takes them, as YAML on the same lines."""
    return _NEXT_OBJECT.sub(r"\1--- {", text) if text.startswith("{") else text


def _is_template(text: str, file: str, items: list[Document | YamlError]) -> bool:
    """Actions inside the strings of a manifest are its data, unless they name it or make it a hook."""
    error = next((item for item in items if isinstance(item, YamlError) and item.kind == "syntax"), None)
    if error is None:
        return any(_has_templated_metadata(item.data) for item in items if isinstance(item, Document))
    # A fault that masking does not remove is not the actions' doing.
    masked = scan(masked_yaml(text, "first"), file)
    return not any(isinstance(item, YamlError) and str(item) == str(error) for item in masked)


def _has_templated_metadata(data: Any) -> bool:
    metadata = as_map(as_map(data).get("metadata"))
    hooks = [as_map(metadata.get("annotations")).get(key) for key in HOOK_KEYS]
    return "{{" in repr([*hooks, *(metadata.get(key) for key in ("name", "namespace", "labels"))])


def _is_tool_file(data: Any) -> bool:
    fields = as_map(data)
    version = str(fields.get("apiVersion"))
    return version.partition("/")[0] in _TOOL_GROUPS or (version, fields.get("kind")) == ("v1", "Config")


def _resembles_object(data: Any) -> bool:
    keys = as_map(data).keys()
    return len(keys & {"apiVersion", "kind", "metadata", "spec"}) >= 2 and not _is_tool_file(data)


def _why_not_an_object(data: Any, locate: Locator) -> Violation | None:
    if not isinstance(data, dict):
        found = "a list" if isinstance(data, list) else "a single value"
        message = (
            f"This document is {found}, not a Kubernetes object. Separate objects with '---', or use"
            " 'kind: List'."
        )
        return NOT_A_MANIFEST.at(locate(()), (), message)
    for key in ("apiVersion", "kind"):
        if not (isinstance(data.get(key), str) and data[key]):
            typo = next((each for each in data if each != key and did_you_mean(each, [key])), None)
            advice = f"Did you mean '{key}' for '{typo}'?" if typo else "Add it, or leave this file out."
            message = f"This is not a Kubernetes object: it has no '{key}' string. {advice}"
            return NOT_A_MANIFEST.at(locate((typo or key,)), (key,), message)
    return None
