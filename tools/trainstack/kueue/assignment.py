"""Whether an idle ClusterQueue has flavors and quota for all the pods of a job at once.

Each set of pods gets one flavor in each resource group that it asks something of. The two sets of a pod group
get the same. We try every way to choose, so "no" holds whichever flavor Kueue prefers.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from math import prod

from trainstack.documents.trees import grouped
from trainstack.kube.quantity import Quantity
from trainstack.kueue import topology
from trainstack.kueue.flavors import Cause, Flavor, Misfit, PodSet, ResourceGroup, misfit_of
from trainstack.kueue.setup import Queue
from trainstack.trainer.resources import Amounts, combine, scheduled_requests

_PODS = "pods"
_ONE = Quantity(10**9)
_MOST_CHOICES = 4096
_SMALLER = "Make the job smaller, or raise the quota."


@dataclass(frozen=True, eq=False, repr=False)
class _Share:
    """What some pods ask of one resource group, and the flavors that would take them."""

    pods: PodSet
    """Those of them that ask the most."""
    amounts: Amounts
    flavors: list[Flavor]
    refusals: list[Misfit]
    """Why the other flavors don't."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What is known of a job in one queue."""

    misfits: list[Misfit]
    """Each by itself keeps the job out."""
    is_sure: bool
    """False if the job needs quota that is not at hand, or has too many choices to try."""


def uncovered(queue: Queue, pod_sets: Sequence[PodSet]) -> Iterator[Misfit]:
    """Once for all the resources that the pods request, and the queue has no quota for."""
    asked = {x: pods for pods in pod_sets for x, amount in pods.requests.items() if amount * pods.count}
    if names := sorted(asked.keys() - queue.covered):
        fact = f"The job requests {', '.join(names)}, and {_coverage(queue)}"
        remedy = "Add quotas to the queue, or remove the requests."
        yield Misfit(Cause.UNCOVERED, asked[names[0]], fact, remedy, resource=names[0])


def stalled(queue: Queue, pod_sets: Sequence[PodSet]) -> Iterator[Misfit]:
    """Kueue stops at a set that has requests and gets no flavor, and never reaches the later sets."""
    earlier = (pods for unit in _units(pod_sets)[:-1] for pods in unit)
    if pods := next((each for each in earlier if _gets_no_flavor(queue, each)), None):
        fact = (
            f"The pods of '{pods.name}' request only {', '.join(sorted(pods.requests))}, and "
            f"{_coverage(queue)}. Kueue then stops short of the job's other pods"
        )
        remedy = f"Give the queue a quota for `{_PODS}`."
        yield Misfit(Cause.UNCOVERED, pods, fact, remedy, resource=min(pods.requests))


def _coverage(queue: Queue) -> str:
    covered = ", ".join(sorted(queue.covered))
    return f"the ClusterQueue '{queue.name}' covers {f'only {covered}' if covered else 'nothing'}"


def _gets_no_flavor(queue: Queue, pods: PodSet) -> bool:
    return bool(pods.requests) and queue.covered.isdisjoint((*pods.requests, _PODS))


def _units(pod_sets: Sequence[PodSet]) -> list[list[PodSet]]:
    """The sets that get their flavors together."""
    keys = (pods.annotations.get(topology.GROUP_NAME, at) for at, pods in enumerate(pod_sets))
    return list(grouped(zip(keys, pod_sets, strict=True)).values())


def fit(queue: Queue, pod_sets: Sequence[PodSet]) -> Fit:
    """The sets are in Kueue's order. Resources that the queue doesn't cover are left out."""
    is_mixed = any(flavor.lacks_topology for group in queue.groups for flavor in group.flavors)
    units = _units(pod_sets)
    table = [[_share(group, unit, is_mixed) for group in queue.groups] for unit in units]
    misfits = [_without_flavor(x) for row in table for x in row if x.amounts and not x.flavors and x.refusals]
    # After a set that gets no flavor, Kueue leaves the topology aside.
    if not misfits and not any(_gets_no_flavor(queue, pods) for pods in pod_sets):
        rows = zip(units, table, strict=True)
        misfits = [x for unit, row in rows for pods in unit for x in _unplaceable(queue, pods, row)]
    is_sure = True
    for column in () if misfits else zip(*table, strict=True):
        shares = [each for each in column if each.amounts and each.flavors]
        misfits += list(_too_large(queue, shares)) or _unpackable(queue, shares)
        is_sure = is_sure and _packs(shares, borrows_freely=False)
    return Fit(misfits, is_sure)


def _share(group: ResourceGroup, unit: list[PodSet], is_mixed: bool) -> _Share:
    parts = {pods: _asked_of(group, pods) for pods in unit}
    amounts: Amounts = {}
    for part in parts.values():
        amounts = combine(amounts, part)
    flavors, refusals = [], []
    for flavor in group.flavors if amounts else ():
        found = (misfit_of(flavor, pods, group, is_mixed=is_mixed) for pods in unit)
        if refusal := next(filter(None, found), None):
            refusals.append(refusal)
        else:
            flavors.append(flavor)
    largest = max(unit, key=lambda pods: sum(each.nanos for each in parts[pods].values()))
    return _Share(largest, amounts, flavors, refusals)


def _asked_of(group: ResourceGroup, pods: PodSet) -> Amounts:
    each = pods.requests | {_PODS: _ONE}
    return {name: each[name] * pods.count for name in group.covered if name in each}


def _without_flavor(share: _Share) -> Misfit:
    """A level is the cause only if it is that of every flavor."""
    first = next((each for each in share.refusals if each.cause != Cause.LEVEL), share.refusals[0])
    return replace(first, fact=_facts(share.refusals))


def _facts(refusals: Sequence[Misfit]) -> str:
    return "; ".join(dict.fromkeys(each.fact for each in refusals))


def _unplaceable(queue: Queue, pods: PodSet, row: list[_Share]) -> Iterator[Misfit]:
    """Kueue places pods by what they request, in the topology of exactly one of their flavors."""
    if not (pods.template and pods.count and (queue.places_pods or topology.request_in(pods.annotations))):
        return
    used = [each for each in row if each.amounts]
    bound = [each for each in used if {flavor.has_topology for flavor in each.flavors} == {True}]
    if len(bound) > 1:
        one, other = (min(each.amounts) for each in bound[:2])
        fact = f"they need a topology, and {one} and {other} are in two resource groups, each with its own"
        yield Misfit(Cause.NODES, pods, fact, "Cover both in one resource group.")
    elif not scheduled_requests(pods.template["spec"]) and bound:
        fact = "it places pods in a topology by what they request, and they request nothing"
        yield Misfit(Cause.NODES, pods, fact, "Give them a request, such as cpu.", ("spec", "containers"))
    elif all(flavor.lacks_topology for each in used for flavor in each.flavors):
        fact = "they need a topology, and request nothing that a flavor with one covers"
        yield Misfit(Cause.NODES, pods, fact, "Request one of the queue's resources.")


def _too_large(queue: Queue, shares: list[_Share]) -> Iterator[Misfit]:
    """Each resource of which the job, or one set of its pods, needs more than there is."""
    for name in dict.fromkeys(name for share in shares for name in share.amounts):
        users = [each for each in shares if name in each.amounts]
        for part in (users, *([each] for each in users)):
            flavors = list({flavor.name: flavor for each in part for flavor in each.flavors}.values())
            limits = [most for flavor in flavors if (most := flavor.most.get(name)) is not None]
            asked = sum((each.amounts[name] for each in part), Quantity())
            most = sum(limits) if part is users else max(limits, default=0)
            if len(limits) == len(flavors) and asked.nanos > most:
                borrows = sum(limits) > sum(flavor.nominal[name] for flavor in flavors)
                fact = (
                    f"The job needs {name}: {asked} at once, and the ClusterQueue '{queue.name}' "
                    "can give at most "
                    f"{Quantity(most, asked.notation)}{'' if part is users else ' of one flavor'}"
                    f"{', borrowing included' if borrows else ''}"
                )
                largest = max(part, key=lambda each: each.amounts[name])
                yield _over_quota(largest, fact)
                break


def _over_quota(share: _Share, fact: str) -> Misfit:
    others = f", as {_facts(share.refusals)}" if share.refusals else ""
    return Misfit(Cause.QUOTA, share.pods, fact + others, _SMALLER)


def _unpackable(queue: Queue, shares: list[_Share]) -> list[Misfit]:
    """There is enough of each resource, but maybe not in the same flavor, or not for all sets together."""
    if prod(len(each.flavors) for each in shares) > _MOST_CHOICES or _packs(shares, borrows_freely=True):
        return []
    asked = " and ".join(f"{_braced(each.amounts)} for '{each.pods.name}'" for each in shares)
    notations = {name: amount.notation for each in shares for name, amount in each.amounts.items()}
    offers = []
    for flavor in {flavor.name: flavor for each in shares for flavor in each.flavors}.values():
        limits = {name: most for name in notations if (most := flavor.most.get(name)) is not None}
        amounts = {name: Quantity(most, notations[name]) for name, most in limits.items()}
        offers.append(f"{_braced(amounts)} in '{flavor.name}'")
    fact = (
        f"The job needs {asked}, each from one flavor, and the ClusterQueue '{queue.name}' can give at most "
        + " and ".join(offers)
    )
    return [_over_quota(max(shares, key=lambda each: each.pods.count), fact)]


def _packs(shares: list[_Share], *, borrows_freely: bool) -> bool:
    """Whether some choice of flavors fits. Queues that are not at hand lend either anything or nothing."""

    def holds(choice: tuple[Flavor, ...]) -> bool:
        used: Counter[tuple[str, str]] = Counter()
        for share, flavor in zip(shares, choice, strict=True):
            for name, amount in share.amounts.items():
                used[flavor.name, name] += amount.nanos
                most = flavor.most.get(name)
                if most is None and not borrows_freely:
                    most = flavor.nominal.get(name)
                if most is not None and used[flavor.name, name] > most:
                    return False
        return True

    return any(map(holds, islice(product(*(each.flavors for each in shares)), _MOST_CHOICES)))


def _braced(amounts: Amounts) -> str:
    return "{" + ", ".join(f"{name}: {amount}" for name, amount in amounts.items()) + "}"
