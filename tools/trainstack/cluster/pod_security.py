"""What an install does to the labels of a team's namespace that exists, above all to its Pod Security."""

from trainstack.cluster.checks import Judgement
from trainstack.cluster.live import Live, label
from trainstack.cluster.wanted import Wanted
from trainstack.kube.manifest import Manifest, as_map
from trainstack.kube.pod_security import LEVELS, POD_SECURITY_LABEL

Changes = dict[str, tuple[str, str]]
"""The old and the new value of each label."""


def namespaces(wanted: Wanted) -> list[Manifest]:
    return [each for release, each in wanted.objects if release.takes_over and each.kind == "Namespace"]


def replaced_labels(live: Live, wanted: Wanted, namespace: Manifest) -> Judgement | None:
    """None if the install only adds labels."""
    changes = {key: values for key, values in _changes(live, namespace).items() if values[0]}
    is_asked = any(each.name == namespace.name and each.pod_security for each in wanted.index.teams)
    looser = {key: values for key, values in changes.items() if _is_looser(key, *values)}
    if looser and not is_asked:
        removal = f"kubectl label namespace {namespace.name} {' '.join(f'{key}-' for key in looser)}"
        remedy = f"Set `podSecurity` for the team. To accept the bundle's level, run `{removal}`."
        return "fail", f"The install would loosen {_listed(looser)}, so it is refused. {remedy}"
    return ("warn", f"The install will change {_listed(changes)}.") if changes else None


def gets_another_level(live: Live, wanted: Wanted, name: str) -> bool:
    """Whether the install changes the level that the namespace enforces."""
    enforce = f"{POD_SECURITY_LABEL}enforce"
    return any(enforce in _changes(live, each) for each in namespaces(wanted) if each.name == name)


def _changes(live: Live, namespace: Manifest) -> Changes:
    found = live.get("v1", "Namespace", namespace.name) or {}
    pairs = {key: (label(found, key), new) for key, new in as_map(namespace.metadata.get("labels")).items()}
    return {key: (old, new) for key, (old, new) in pairs.items() if old != new}


def _is_looser(key: str, old: str, new: str) -> bool:
    return key.startswith(POD_SECURITY_LABEL) and old in LEVELS and LEVELS.index(new) < LEVELS.index(old)


def _listed(changes: Changes) -> str:
    return ", ".join(f"{key} from {old} to {new}" for key, (old, new) in changes.items())
