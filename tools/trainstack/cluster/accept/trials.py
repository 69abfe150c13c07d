"""One job on a pair of nodes, and what came of it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from trainstack.cluster.checks import Judgement
from trainstack.documents import dig
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer.constants import NODE

Pair = tuple[str, ...]
"""Two nodes, or one that has no peer."""

WRONG_SUMS = "wrong sums"
"""Words of `all_reduce.py`."""
GLOO = "Gloo over TCP"
_LIBFABRIC = re.compile("libfabric|ofi", re.IGNORECASE)
_TCP_PROVIDERS = {"tcp", "sockets"}


@dataclass(frozen=True)
class PairTrial:
    """It has a `bandwidth`, an `error`, or nodes that are `out`."""

    pair: Pair
    bandwidth: float | None = None
    """Bus bandwidth, in GB/s."""
    transport: str = ""
    is_tcp: bool = False
    error: str = ""
    out: Mapping[str, Judgement] = field(default_factory=dict)
    """The nodes that can't be tested, with the verdict on each. The trial then says nothing of a partner."""


def result_of(pair: Pair, pods: Sequence[Object]) -> PairTrial | None:
    """What the pods have reported. None until one has an error, or each has a result."""
    reports = [each for pod in pods for each in _reports(pod)]
    if errors := [each["error"] for each in reports if "error" in each]:
        return PairTrial(pair, error=str(errors[0]))
    results = [each for each in reports if "bandwidth" in each]
    if len(results) < len(pair) or any(dig(pod, "status", "phase") != "Succeeded" for pod in pods):
        return None
    bandwidth = min(float(each["bandwidth"]) for each in results)
    if any(each["backend"] == "gloo" for each in results):
        return PairTrial(pair, bandwidth, GLOO, is_tcp=True)
    networks = sorted({name.strip() for each in results for name in each["networks"]})
    providers = sorted({name.lower() for each in results for name in each["providers"]})
    if not any(map(_LIBFABRIC.search, networks)):  # Its plugin can choose a provider, and then not be used.
        providers = []
    transport = f"NCCL over {' and '.join(networks)}" if networks else ""
    transport += f" ({', '.join(providers)})" if networks and providers else ""
    return PairTrial(
        pair, bandwidth, transport, "Socket" in networks or bool(_TCP_PROVIDERS & set(providers))
    )


def _reports(pod: Object) -> Iterator[Object]:
    """The lines of `all_reduce.py`. After a crash the message holds the end of the log instead."""
    for status in maps_in(dig(pod, "status", "containerStatuses")):
        message = dig(status, "state", "terminated", "message", default="") if status["name"] == NODE else ""
        for line in message.splitlines():
            with suppress(ValueError):
                yield from maps_in([json.loads(line)])


def speed(bandwidth: float) -> str:
    return f"{bandwidth:.0f} GB/s" if bandwidth >= 100 else f"{bandwidth:.3g} GB/s"
