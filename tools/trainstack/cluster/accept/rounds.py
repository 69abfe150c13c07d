"""What a job on a pair of nodes has shown, which nodes to pair next, and the verdict on each.

Say that a and b are slow together. Next each is paired with a node that has passed. If a passes and b is
slow again, b is named.
"""

import json
import math
import re
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from trainstack.cluster.checks import Judgement, some
from trainstack.documents import dig
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer.constants import NODE

Pair = tuple[str, ...]
"""Two nodes, or one that has no peer."""

WRONG_SUMS = "wrong sums"
"""Words of `all_reduce.py`."""
GLOO = "Gloo over TCP"
_LIBFABRIC = re.compile("libfabric|ofi", re.IGNORECASE)

SLOW_SHARE, SLOW_SHARE_OF_GLOO = 0.8, 0.5
"""A pair is slow below this share of its peers' bandwidth. Gloo's depends on the CPUs, and so varies more."""
ENOUGH_PAIRS = 6
"""Two pairs that are equally slow look fine. So a small zone is tested until it has this many."""
PARTNERS = 3
"""A node that has failed with this many gets no more."""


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
    is_tcp = "Socket" in networks or "tcp" in providers or "sockets" in providers
    return PairTrial(pair, bandwidth, transport, is_tcp)


def _reports(pod: Object) -> Iterator[Object]:
    """The lines of `all_reduce.py`. After a crash the message holds the end of the log instead."""
    for status in maps_in(dig(pod, "status", "containerStatuses")):
        message = dig(status, "state", "terminated", "message", default="") if status["name"] == NODE else ""
        for line in message.splitlines():
            with suppress(ValueError):
                yield from maps_in([json.loads(line)])


def speed(bandwidth: float) -> str:
    return f"{bandwidth:.0f} GB/s" if bandwidth >= 100 else f"{bandwidth:.3g} GB/s"


class Zone:
    """Nodes that are paired with each other, and judged against each other."""

    def __init__(self, nodes: Iterable[str], floor: float | None) -> None:
        self.nodes, self._floor = list(nodes), floor
        self.trials: list[PairTrial] = []
        self._by_node: dict[str, list[PairTrial]] = defaultdict(list)
        self._out: dict[str, Judgement] = {}
        self.usual = 0.0
        """The bandwidth of a sound pair: the 90th percentile, as most pairs may be slow."""
        self._has_sound_pair = False

    def add(self, trials: Iterable[PairTrial]) -> None:
        for trial in trials:
            self._out |= trial.out
            if not trial.out:
                self.trials.append(trial)
                for node in trial.pair:
                    self._by_node[node].append(trial)
        if measured := sorted(each.bandwidth for each in self.trials if each.bandwidth is not None):
            self.usual = measured[math.ceil((len(measured) - 1) * 0.9)]
        self._has_sound_pair = not all(map(self.fault_of, self.trials))

    def fault_of(self, trial: PairTrial) -> str:
        """Empty for a trial that passed."""
        if trial.bandwidth is None:
            return trial.error
        if len(trial.pair) == 1:
            return ""
        if self._floor and trial.bandwidth < self._floor:
            return f"{speed(trial.bandwidth)}, below the floor of {speed(self._floor)}."
        if trial.bandwidth < self.usual * (SLOW_SHARE_OF_GLOO if trial.transport == GLOO else SLOW_SHARE):
            return f"{speed(trial.bandwidth)}, where its peers reach {speed(self.usual)}."
        return ""

    def next_pairs(self) -> list[Pair]:
        """Empty once every node is judged."""
        present = [node for node in self.nodes if node not in self._out]
        if len(present) == 1:
            return [] if self._by_node[present[0]] else [(present[0],)]
        good = [node for node in present if self.has_passed(node)]
        unclear = sorted(filter(self._is_unclear, present), key=lambda node: len(self._by_node[node]))
        pairs = self._matched(unclear, good)
        if sum(each.bandwidth is not None for each in self.trials) + len(pairs) < ENOUGH_PAIRS:
            taken = set(chain(*pairs))
            pairs += self._matched([node for node in good if node not in taken], [])
        return pairs

    def _matched(self, seekers: Sequence[str], helpers: Sequence[str]) -> list[Pair]:
        """Each seeker with a partner that it has not had: a helper while they last, and then a seeker."""
        # A plain dict gets slow to walk as its first keys are deleted.
        free, pairs = OrderedDict.fromkeys((*helpers, *seekers)), list[Pair]()
        for node in seekers:
            had = {node, *self._partners(node)}
            if node in free and (partner := next((each for each in free if each not in had), None)):
                del free[node], free[partner]
                pairs.append((node, partner))
        return pairs

    def _partners(self, node: str) -> list[str]:
        return [each for trial in self._by_node[node] for each in trial.pair if each != node]

    def has_passed(self, node: str) -> bool:
        return not all(map(self.fault_of, self._by_node[node]))

    def _is_unclear(self, node: str) -> bool:
        """One failure may be chance, and a failure with a suspect may be the suspect's."""
        partners = self._partners(node)
        is_named = len(partners) > 1 and any(map(self.has_passed, partners))
        # A node that has met only suspects gets more partners if it can still meet one that has passed.
        has_hope = len(partners) < (2 * PARTNERS if self._has_sound_pair else PARTNERS)
        return not self.has_passed(node) and not is_named and has_hope

    def verdict(self, node: str) -> Judgement:
        if node in self._out:
            return self._out[node]
        if not (trials := self._by_node[node]):
            return "skip", "Not tested."
        return self._passed(node, trials) if self.has_passed(node) else self._failed(node, trials)

    def _passed(self, node: str, trials: Sequence[PairTrial]) -> Judgement:
        best = max((each for each in trials if not self.fault_of(each)), key=lambda each: each.bandwidth or 0)
        if len(best.pair) == 1:
            return "warn", "Its sums are right. It has no peer in its zone, so its network was not tested."
        said = f"{speed(best.bandwidth or 0)} with {_other(best, node)}, and the sums are right."
        for trial in trials:
            if (fault := self.fault_of(trial)) and self.has_passed(partner := _other(trial, node)):
                remedy = "Check the link between them."
                return "warn", f"{said} With {partner}, which passed too: {fault} {remedy}"
        return "pass", said

    def _failed(self, node: str, trials: Sequence[PairTrial]) -> Judgement:
        proofs = [each for each in trials if len(each.pair) == 1 or self.has_passed(_other(each, node))]
        if not proofs:
            partners, fault = some(self._partners(node)), self.fault_of(trials[-1])
            return "fail", f"It failed with {partners}, and no pair tells who is at fault: {fault}"
        proof = proofs[-1]
        what = "broken" if proof.bandwidth is None else "slow"
        how = f"With {_other(proof, node)}, which is sound" if len(proof.pair) > 1 else "Alone"
        remedy = f"Take it out with `kubectl cordon {node}`."
        return "fail", f"It is {what}. {how}: {self.fault_of(proof)} {remedy}"


def _other(trial: PairTrial, node: str) -> str:
    return next((each for each in trial.pair if each != node), node)
