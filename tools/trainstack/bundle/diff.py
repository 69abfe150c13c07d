"""Compares two bundles by meaning: versions, values, objects and order, not bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from trainstack.bundle.diff_marks import WHILE_QUEUED, Mark, Marks, reaches_pods
from trainstack.bundle.model import Bundle
from trainstack.bundle.plan import per_namespace_name
from trainstack.bundlefile.index import Release
from trainstack.documents import ABSENT, FieldPath, differences, dig
from trainstack.documents.secrets import HIDDEN, masked
from trainstack.helm.hooks import RESOURCE_POLICY
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.trainer.constants import RUNTIME_KINDS

_FACTS = ("deployer", "criteria", "workloadNamespaces", "options")
_RELEASE = "release "
_QUEUE_KINDS = ("ClusterQueue", "LocalQueue")
_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"


@dataclass(frozen=True)
class Change:
    """`subject` is a team, a release or an object, and `path` a field of it, or empty for all of it.

    An object is "kept" if it leaves the bundle and stays on the cluster. A variable's path ends in its name.
    `old` and `new` have *** in place of secrets.
    """

    change: Literal["added", "removed", "changed", "kept"]
    subject: str
    path: FieldPath
    old: Any = None
    new: Any = None
    bundle: str | None = None
    """Its name, if two fleets are compared."""
    mark: Mark | None = None


def changes_between(old: Bundle, new: Bundle, *, show_secrets: bool = False) -> Iterator[Change]:
    (before, old_holders), (after, new_holders) = _subjects(old), _subjects(new)
    changes: list[Change] = []
    for subject in before | after:
        if subject in before and subject in after:
            changes += _changes(subject, before[subject], after[subject], show_secrets=show_secrets)
        elif subject in old_holders and _is_kept(before[subject], old_holders[subject], new):
            changes.append(Change("kept", subject, ()))
        else:
            changes.append(Change("added" if subject in after else "removed", subject, ()))
    if orders := _reordered(*([each.name for each in side.index.releases] for side in (old, new))):
        changes.append(Change("changed", "bundle", ("order",), *orders))
    marks = Marks(old, new)
    warns_of_queues = any(dig(each, "kind") in _QUEUE_KINDS for each in before.values())
    for each in changes:
        subject, mark = each.subject, None
        if subject.startswith(_RELEASE):
            mark = marks.of_release(subject.removeprefix(_RELEASE), each.path)
        elif subject in old_holders and subject in new_holders:
            holders = old_holders[subject], new_holders[subject]
            mark = marks.of_object(before[subject], after[subject], each.path, *holders)
        if warns_of_queues and not mark and _changes_pods(each, before.get(subject)):
            mark, warns_of_queues = WHILE_QUEUED, False  # It is said once.
        yield replace(each, mark=mark)


def _subjects(bundle: Bundle) -> tuple[dict[str, Any], dict[str, str]]:
    """The fields of each thing that is compared, and the release that holds each object."""
    facts = bundle.index.as_data()
    constraints: dict[str, str] = {}
    for each in bundle.index.constraints:
        name = str(each.get("name"))
        constraints[name] = ", ".join(filter(None, (constraints.get(name), str(each.get("value")))))
    subjects = {"bundle": {**{key: facts.get(key) for key in _FACTS}, "constraints": constraints}}
    subjects |= {f"team {each.name}": dict(each.settings) for each in bundle.index.teams}
    subjects |= {f"external {each.name}": {"version": each.version} for each in bundle.index.external}
    holders: dict[str, str] = {}
    for release in bundle.index.releases:
        own = dict(_release_subjects(bundle, release))
        subjects |= own
        holders |= dict.fromkeys(own, release.name)
    return subjects, holders


def _release_subjects(bundle: Bundle, release: Release) -> Iterator[tuple[str, dict[str, Any]]]:
    fields: dict[str, Any] = {
        "namespace": release.namespace,
        "repo": release.repo,
        "chart": release.chart,
        "version": release.version,
        "needs": sorted(release.needs),
    }
    fields["values"] = bundle.values(release)
    if release.path:
        templates = bundle.go_templates(release)
        fields["templates"] = {name.removeprefix("templates/"): text for name, text in templates.items()}
    yield _RELEASE + release.name, fields
    # A component's releases in several namespaces may hold objects that differ in nothing else.
    is_per_namespace = release.component and release.name == per_namespace_name(
        release.component, release.namespace
    )
    for each in bundle.manifests(release):
        namespace = each.namespace or (release.namespace if is_per_namespace else "")
        yield each.title + (f" in {namespace}" if namespace else ""), each.data


def _is_kept(item: Object, release: str, new: Bundle) -> bool:
    """Whether its annotations make the deployer leave an object that the new bundle lacks."""
    annotations = as_map(dig(item, "metadata", "annotations"))
    by_helm = str(annotations.get(RESOURCE_POLICY)).strip().lower() == "keep"
    if new.index.traits.runs_helm:
        return by_helm
    options = [each.strip() for each in str(annotations.get(_ARGO_OPTIONS)).split(",")]
    # Argo CD heeds Helm's annotation when it deletes a whole Application, but not when it prunes one.
    if any(each.name == release for each in new.index.releases):
        return "Prune=false" in options
    return by_helm or "Delete=false" in options


def _changes_pods(change: Change, old: Any) -> bool:
    return change.change != "kept" and dig(old, "kind") in RUNTIME_KINDS and reaches_pods(change.path)


def _changes(subject: str, old: Any, new: Any, *, show_secrets: bool) -> Iterator[Change]:
    """The real values are compared, and the masked ones are shown."""
    found = list(differences(old, new, by_item=_same_items))
    trees = (old, new) if show_secrets or not found else (masked(old), masked(new))
    for each in found:
        real = [each.old, each.new]
        # A value that is masked whole has no parts to show.
        shown = [
            ABSENT if side is ABSENT else dig(tree, *each.path, default=HIDDEN)
            for side, tree in zip(real, trees, strict=True)
        ]
        by_name = _variable_changes(subject, each.path, real, shown)
        yield from list(by_name) or [_change(subject, each.path, *shown)]


def _change(subject: str, path: FieldPath, old: Any, new: Any) -> Change:
    if old is ABSENT:
        return Change("added", subject, path, new=new)
    return (
        Change("removed", subject, path, old) if new is ABSENT else Change("changed", subject, path, old, new)
    )


def _same_items(old: list[Any], new: list[Any]) -> bool:
    """Whether two lists are equally long, and their items' names agree."""
    is_alike = [dig(item, "name") for item in old] == [dig(item, "name") for item in new]
    return is_alike and not _is_variables(old)


def _is_variables(items: Any) -> bool:
    """Whether a list is one of `{name, value}`, which is never compared by position."""
    return any("name" in each and ("value" in each or "valueFrom" in each) for each in maps_in(items))


def _variable_changes(subject: str, path: FieldPath, real: list[Any], shown: list[Any]) -> Iterator[Change]:
    """Each variable that differs between two lists, wherever it stands. Nothing for any other two values."""
    sides: list[Any] = [[] if each is ABSENT else each for each in (*real, *shown)]
    if not all(isinstance(each, list) for each in sides) or not any(map(_is_variables, sides)):
        return
    names = [[dig(item, "name") for item in each] for each in sides[:2]]
    if not all(map(_are_distinct_texts, names)):
        return
    old, new, shown_old, shown_new = (
        dict(zip(keys, items, strict=True)) for keys, items in zip(names * 2, sides, strict=True)
    )
    for name in old | new:
        if old.get(name) != new.get(name):
            values = (_value(side.get(name, ABSENT)) for side in (shown_old, shown_new))
            yield _change(subject, (*path, name), *values)
    if orders := _reordered(*names):  # A variable can use only those before it.
        yield Change("changed", subject, path, *orders)


def _are_distinct_texts(names: list[Any]) -> bool:
    return len({each for each in names if isinstance(each, str)}) == len(names)


def _value(variable: Any) -> Any:
    if not isinstance(variable, dict):  # It is absent, or masked whole.
        return variable
    rest = {key: value for key, value in variable.items() if key != "name"}
    return rest["value"] if list(rest) == ["value"] else rest


def _reordered(old: list[str], new: list[str]) -> tuple[list[str], list[str]] | None:
    """The names that both lists have, in the order of each, if that differs."""
    shared = set(old) & set(new)
    before, after = ([name for name in each if name in shared] for each in (old, new))
    return None if before == after else (before, after)
