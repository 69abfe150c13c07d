"""Reading the text of a plain file: manifests, Lists, Helm's output, or a lone Go template."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from trainstack.documents import Document, Location, TrainstackError, YamlError, did_you_mean, nearest, scan
from trainstack.helm.hooks import HOOK_KEYS
from trainstack.kube.manifest import Locator, Manifest, as_map, below, flatten
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.model import Installation, Unchecked
from trainstack.lint.reading import Item, Reading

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
# An action of the sort that charts use, or a blank such as `{{TOKEN}}`, unlike `{{id}}` in an argument.
_GO_ACTION = re.compile(
    r"\{\{-?\s*(?:[.$]|/\*|(?:include|template|define|if|range|with|end)\b|[A-Z][A-Z0-9_]+\s*\}\}"
    r"|[^{}\n]{0,200}\.(?:Values|Release|Chart|Capabilities)\b)"
)
_TOP_KEY = re.compile(r"""^["']?(apiVersion|kind|metadata|spec)["']?[ \t]*:""", re.MULTILINE)
_NUMBERED = re.compile(r"^apiVersion:[ \t]*\d+[ \t\r]*$", re.MULTILINE)
"""As in Grafana's files. No version of a Kubernetes API is a number."""
_FIRST_KEY = re.compile(r"""(?:\s|#[^\n]*\n|---)*+(?:[{\[]|["']?(?:apiVersion|kind|metadata)\b)""")
_ANY_KEY = re.compile(r"""\b(apiVersion|kind)["']?[ \t]*:""")
_CAPITALS = re.compile(r""": (?<!name: )["']?[A-Z][A-Z0-9]*+_""")
_RECIPE_KINDS = ("Recipe", "ResolvedRecipe")


def read_plain(
    text: str, file: str, *, named: bool, editable: bool = False, placeholders: bool = False
) -> Reading:
    """A file that was `named` must hold objects. One that was found in a folder may be anything else.

    With `placeholders`, a `${VAR}` is taken for something that is filled in later.
    """
    scanned = list(scan(_as_documents(text), file))
    left_out: list[Location] = []
    if (
        placeholders
        and "${" in text
        and any(isinstance(x, YamlError) and x.kind == "syntax" for x in scanned)
    ):
        from trainstack.lint.placeholders import scan_unfilled

        scanned, left_out = scan_unfilled(text, file)
    documents = [each for each in scanned if isinstance(each, Document)]
    errors = [each for each in scanned if isinstance(each, YamlError)]
    broken = [error for error in errors if error.kind != "duplicate-key"]
    has_objects = named or any(_resembles_object(document.data) for document in documents)
    if not (has_objects or (broken and looks_like_manifest(text))):
        return Reading()
    whole = Installation(file, Location(file), by_helm=_is_helm_output(text))
    if _GO_ACTION.search(text) and _is_template(text, file, scanned):
        return Reading.of(whole, masked_items(text, file, editable=editable), texts={file: text})
    if not has_objects:
        return Reading(results=tuple(map(fault, broken)), texts={file: text})
    items: list[Item] = list(map(fault, errors))
    templated: list[Manifest] = []
    helms_start = text.find("# Source: ")
    for document in documents:
        # Installers for kubectl put their Namespace above what Helm printed.
        is_above = document.span.stop <= helms_start and as_map(document.data).get("kind") == "Namespace"
        is_first = is_above or (whole.by_helm and _is_from_crds(document))
        traits = {"editable": editable, "preinstalled": is_first}
        own = list(items_in(document.data, document.locate, file, **traits))
        items += own
        if placeholders and ("$" in document.text or _has_blank(document.text)):
            templated += (each for each in own if isinstance(each, Manifest))
    reading = Reading.of(whole, items, texts={file: text}, templated=tuple(templated))
    return replace(reading, left_out=tuple(left_out), incomplete=reading.manifests) if left_out else reading


def fault(error: TrainstackError, where: Location | None = None, *, by_helm: bool = False) -> Violation:
    """The violation that a reading error is. Helm, unlike the API server, lets a duplicate key pass."""
    kind, path = (error.kind, error.path) if isinstance(error, YamlError) else ("", ())
    rule = {"syntax": "yaml/syntax", "duplicate-key": "yaml/duplicate-key"}.get(kind, "yaml/unreadable")
    severity: Severity = "warning" if by_helm and kind == "duplicate-key" else "error"
    where = where or error.location or Location("")
    return Violation(rule, path, sentence(error.message), severity=severity, subject=where)


def sentence(text: str) -> str:
    """The text with a capital and a full stop."""
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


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


def static_items(text: str, file: str, **traits: Any) -> Iterator[Item]:
    """Those of a chart's file that needs no rendering."""
    for each in scan(text, file):
        if isinstance(each, Document):
            yield from items_in(each.data, each.locate, file, **traits)
        else:
            yield fault(each, by_helm=True)


def unrendered_items(source: str, file: str, **traits: Any) -> Iterator[Item]:
    """Those of a chart's template, as far as they are known without helm."""
    from trainstack.helm.templates import gotemplate, mask  # Plain manifests needn't load these.

    if (text := mask.static_text(source)) is not None:
        yield from static_items(text, file, **traits)
    elif broken := gotemplate.syntax_fault(source):
        line, cause = broken
        message = f"Helm can't parse the template: {cause}."
        yield Violation("release/render-failed", (), message, subject=Location(file, line))
    else:
        yield from masked_items(source, file, **traits)


def masked_items(source: str, file: str, **traits: Any) -> list[Item]:
    """What can be read of a Go template without rendering it."""
    from trainstack.helm.templates.mask import masked_objects  # Plain manifests needn't load it.

    manifests, errors = masked_objects(source, file, **traits)
    reason = "part of a Go template that can't be read without rendering it"
    gaps = [Unchecked(error.location or Location(file), reason) for error in errors]
    return [*manifests, *gaps] or [Unchecked(Location(file), reason)]


def items_in(data: Any, locate: Locator, file: str, **traits: Any) -> Iterator[Item]:
    """A document's objects, or the reason that it has none."""
    for prefix, item in flatten(data):
        locate_item = below(locate, prefix)
        if _is_tool_file(item):
            yield Unchecked(locate_item(()), f"a {item.get('kind')} is not a cluster object")
        else:
            yield _why_not_an_object(item, locate_item) or Manifest(item, file, locate_item, **traits)


def _is_helm_output(text: str) -> bool:
    """Whether this is what `helm template` printed for one chart."""
    return "# Source: " in text and len({match[1] for match in _SOURCE.finditer(text)}) == 1


def _has_blank(text: str) -> bool:
    """A quick test for `<team>`, `__NODES__` or `NUM_NODES`, which most files fail."""
    has_marks = ("<" in text or "__" in text) and re.search(r"<[A-Za-z]|__[A-Z]", text)
    return bool(has_marks or ("_" in text and _CAPITALS.search(text)))


def _is_from_crds(document: Document) -> bool:
    source = _SOURCE.search(document.source.lines(document.first_line, document.first_line + 2))
    return bool(source and re.fullmatch(r"(?:charts/[^/]+/)*crds/.*", source[2]))


def _as_documents(text: str) -> str:
    """JSON objects one after another, as jq prints and kubectl takes them, as YAML on the same lines."""
    return _NEXT_OBJECT.sub(r"\1--- {", text) if text.startswith("{") else text


def _is_template(text: str, file: str, items: list[Document | YamlError]) -> bool:
    """Actions inside the strings of a manifest are its data, unless they name it or make it a hook."""
    from trainstack.helm.templates.mask import masked_yaml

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
    """A tokenizer's vocabulary has these keys too, with numbers. So has a tool's `apiVersion: 0.3.0`."""
    fields = as_map(data)
    keys = [key for key in ("apiVersion", "kind", "metadata", "spec") if key in fields]
    return sum(not _is_number(fields[key]) for key in keys) >= 2 and not _is_tool_file(data)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and value.replace(".", "").isdecimal())


def _why_not_an_object(data: Any, locate: Locator) -> Violation | None:
    if not isinstance(data, dict):
        found = "a list" if isinstance(data, list) else "a single value"
        message = (
            f"This document is {found}, not a Kubernetes object. Separate objects with '---', or use"
            " 'kind: List'."
        )
        return Violation("yaml/not-a-manifest", (), message, severity="error", subject=locate(()))
    for key in ("apiVersion", "kind"):
        if not (isinstance(data.get(key), str) and data[key]):
            typo = next((each for each in data if each != key and did_you_mean(each, [key])), None)
            advice = f"Did you mean '{key}' for '{typo}'?" if typo else "Add it, or leave this file out."
            message = f"This is not a Kubernetes object: it has no '{key}' string. {advice}"
            where = locate((typo or key,))
            return Violation("yaml/not-a-manifest", (key,), message, severity="error", subject=where)
    return None
