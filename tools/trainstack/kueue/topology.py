"""What the annotations of a pod template ask of Kueue's topology, and what its webhook refuses in them."""

import json
from collections.abc import Iterator
from contextlib import suppress

from trainstack.kube.manifest import Object, maps_in
from trainstack.kueue.constants import GROUP

REQUIRED = f"{GROUP}/podset-required-topology"
PREFERRED = f"{GROUP}/podset-preferred-topology"
UNCONSTRAINED = f"{GROUP}/podset-unconstrained-topology"
SLICE_LEVEL = f"{GROUP}/podset-slice-required-topology"
SLICE_SIZE = f"{GROUP}/podset-slice-size"
SLICE_LAYERS = f"{GROUP}/podset-slice-required-topology-constraints"
GROUP_NAME = f"{GROUP}/podset-group-name"

REQUESTS = (REQUIRED, PREFERRED, UNCONSTRAINED, SLICE_LEVEL, SLICE_SIZE, SLICE_LAYERS)
"""A pod that has one of these gets only a flavor with a topology."""
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


def request_in(annotations: Object) -> str:
    """The first annotation that asks for a topology. Empty if none does."""
    return next((key for key in REQUESTS if key in annotations), "")


def levels_in(annotations: Object) -> Iterator[tuple[str, str]]:
    """Each level that they name, after its annotation."""
    yield from ((key, annotations[key]) for key in (REQUIRED, PREFERRED, SLICE_LEVEL) if key in annotations)
    with suppress(ValueError, RecursionError):
        for layer in maps_in(json.loads(annotations.get(SLICE_LAYERS, "[]"))):
            yield SLICE_LAYERS, str(layer.get("topology"))


def faults_in(annotations: Object, pods: int) -> Iterator[tuple[str, str]]:
    """Each annotation that keeps a template of so many pods from being admitted, and why."""
    modes = [key for key in (REQUIRED, PREFERRED, UNCONSTRAINED) if key in annotations]
    if len(modes) > 1:
        yield modes[1], f"Kueue refuses pods that have {modes[0]} too. Keep one of the two."
    if annotations.get(UNCONSTRAINED, "true") not in _TRUE:
        yield UNCONSTRAINED, 'Kueue admits these pods only if the value is "true". Set that, or remove it.'
    for key, other in ((SLICE_LEVEL, SLICE_SIZE), (SLICE_SIZE, SLICE_LEVEL)):
        if key in annotations and SLICE_LAYERS in annotations:
            yield key, f"Kueue refuses pods that have {SLICE_LAYERS} too. Keep one of the two."
        elif key in annotations and other not in annotations:
            yield key, f"Kueue refuses it without {other}. Add that."
    size = annotations.get(SLICE_SIZE)
    if size is not None and not (size.isdecimal() and len(size) < 10 and 1 <= int(size) <= pods):
        yield SLICE_SIZE, f"Kueue refuses a slice of '{size}' pods. Give a number from 1 to {pods}."
