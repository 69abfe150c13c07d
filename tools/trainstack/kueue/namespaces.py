"""Selectors of namespaces, where not all of a namespace's labels may be known."""

from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.kube.native.metadata import selects

NAME_LABEL = "kubernetes.io/metadata.name"
"""The API server gives each namespace this label."""


def selects_by(selector: Object, known: Object) -> bool | None:
    """Whether a selector matches a namespace that has these labels. None if that depends on further ones."""
    exact, terms = as_map(selector.get("matchLabels")), maps_in(selector.get("matchExpressions"))
    settled = {
        "matchLabels": {key: value for key, value in exact.items() if key in known},
        "matchExpressions": [each for each in terms if str(each.get("key")) in known],
    }
    if not selects(settled, known):
        return False
    return True if settled == {"matchLabels": exact, "matchExpressions": terms} else None
