"""The install order of components, also where a team's own stands in for a built-in one."""

from collections.abc import Mapping

from trainstack.bundlefile.roles import Role
from trainstack.documents import did_you_mean
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.draft import Draft


def install_order(
    enabled: Mapping[str, Draft], drafts: Mapping[str, Draft], ranks: Mapping[str, int]
) -> list[str]:
    """Repeatedly the first component, by rank (0 unless given) and name, whose dependencies are placed."""
    for draft in enabled.values():
        _check_dependencies(draft, enabled, drafts)
    waiting = {
        name: {
            **{k: v for k, v in draft.order["after"].items() if k in enabled},
            **draft.order["dependencyRefs"],
        }
        for name, draft in sorted(enabled.items(), key=lambda each: (ranks.get(each[0], 0), each[0]))
    }
    order: list[str] = []
    while ready := next((name for name, needs in waiting.items() if not needs.keys() & waiting.keys()), None):
        order.append(ready)
        del waiting[ready]
    if waiting:
        walk = [next(iter(waiting))]
        while walk[-1] not in walk[:-1]:
            walk.append(next(name for name in waiting[walk[-1]] if name in waiting))
        circle = " -> ".join(walk[walk.index(walk[-1]) :])
        raise waiting[walk[-2]][walk[-1]].error(f"dependencies form a cycle: {circle}", "Remove one of them.")
    return order


def _check_dependencies(draft: Draft, enabled: Mapping[str, Draft], drafts: Mapping[str, Draft]) -> None:
    for name, mention in draft.order["dependencyRefs"].items():
        if name not in drafts:
            remedy = did_you_mean(name, drafts, listing="This recipe has")
            raise mention.error(f"'{draft.name}' depends on '{name}', which is not in this recipe", remedy)
        if name not in enabled:
            switch = drafts[name].origin("enabled").location
            cause = f"'{draft.name}' depends on '{name}', which is disabled by {switch}"
            raise mention.error(cause, f"Enable it, or also pass --set {draft.name}:enabled=false.")


def check_after(draft: Draft, drafts: Mapping[str, Draft], catalog: Catalog) -> None:
    """`after` may name a component that this recipe lacks, but not one that doesn't exist."""
    for name, mention in draft.order["after"].items():
        if name not in drafts and not catalog.knows(name):
            raise mention.error(f"unknown component '{name}'", did_you_mean(name, catalog.registry))


def fill_roles(enabled: Mapping[str, Draft], drafts: Mapping[str, Draft]) -> dict[str, Draft]:
    """What waits for a disabled component now waits for the one in its role. Returns those stand-ins."""
    _refuse_two_trainers(enabled)
    holders = {draft.role: draft for draft in enabled.values() if draft.role}
    stand_ins = {
        name: holders[role]
        for name, draft in drafts.items()
        if name not in enabled and (role := draft.role) and role in holders
    }
    for draft in enabled.values():
        for waits_for in draft.order.values():
            for name in sorted(waits_for.keys() & stand_ins.keys()):
                mention = waits_for.pop(name)
                if stand_ins[name] is not draft:
                    waits_for.setdefault(stand_ins[name].name, mention)
    return stand_ins


def _refuse_two_trainers(enabled: Mapping[str, Draft]) -> None:
    trainers = [draft for draft in enabled.values() if draft.role is Role.TRAINER]
    if len(trainers) > 1:
        first, second = trainers[:2]
        raise second.first_mention.error(
            f"'{first.name}' and '{second.name}' both install Trainer, and both would act on every job",
            "name",
            remedy=f"Keep one, for example with --set {first.name}:enabled=false.",
        )
