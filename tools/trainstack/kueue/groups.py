"""Two sets of pods that Kueue places in one topology domain, such as an MPI launcher and its nodes.

Without a group it fits each set alone: the launcher in one rack, and the nodes in another.
"""

from collections.abc import Mapping
from typing import Any

from trainstack.kueue import topology

NAME = topology.GROUP_NAME
"""The pod annotation whose value both sets share."""
_LEVELS = (topology.REQUIRED, topology.PREFERRED)
_SLICES = (topology.SLICE_SIZE, topology.SLICE_LEVEL, topology.SLICE_LAYERS)


def level_of(annotations: Mapping[str, Any]) -> dict[str, Any]:
    """The annotation that asks for a level. Both sets of a group need the same."""
    return {key: annotations[key] for key in _LEVELS if key in annotations}


def may_join(annotations: Mapping[str, Any]) -> bool:
    """Kueue refuses a group's pod that asks for no level, or for slices."""
    return bool(level_of(annotations)) and not any(key in annotations for key in _SLICES)
