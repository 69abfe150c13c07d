"""Before an install: is this the cluster that the bundle was made for, and is the way clear?"""

from collections.abc import Iterator
from functools import partial

from trainstack.cluster import collisions, pod_security
from trainstack.cluster.admission import check_admission
from trainstack.cluster.checks import Result, attempt
from trainstack.cluster.constraints import check_constraints
from trainstack.cluster.external import external_state
from trainstack.cluster.live import Live, Unreadable
from trainstack.cluster.machines import check_machines, in_use
from trainstack.cluster.needs import check_needs
from trainstack.cluster.nodes import training_nodes
from trainstack.cluster.releases import reset_values, unfinished_release
from trainstack.cluster.runtime_upgrades import fixed_runtimes, queued_jobs
from trainstack.cluster.upgrades import trainer_upgrade
from trainstack.cluster.wanted import Wanted
from trainstack.kube.manifest import Object


def preflight(live: Live, wanted: Wanted) -> Iterator[Result]:
    yield from _machines(live, wanted)
    for component in wanted.index.external:
        yield from attempt("external", component.name, partial(external_state, live, wanted, component))
    yield from _collisions(live, wanted)
    yield from _upgrades(live, wanted)
    yield from check_needs(live, wanted, installed=False)
    yield from check_admission(live, wanted, installed=False)


def _machines(live: Live, wanted: Wanted) -> Iterator[Result]:
    nodes: list[Object] = []
    try:
        nodes, outcome = training_nodes(live, wanted.index)
    except Unreadable as error:
        outcome = "fail", str(error)
    yield from check_constraints(live, wanted.index, in_use(nodes))
    yield Result("nodes", "selection", *outcome)
    if nodes:
        yield from check_machines(live, wanted, nodes, installed=False)


def _collisions(live: Live, wanted: Wanted) -> Iterator[Result]:
    if trainer := wanted.trainer:
        yield from attempt("collision", "Trainer", partial(collisions.other_trainer, live, wanted, trainer))
        yield from attempt("collision", "JobSet", partial(collisions.other_jobset, live, wanted, trainer))
    for release in wanted.index.releases:
        if release.path:
            judge = partial(collisions.foreign_objects, live, wanted, release)
            yield from attempt("collision", release.name, judge)
        elif release != trainer:
            copy = partial(collisions.other_copy, live, wanted, release)
            yield from attempt("collision", release.name, copy, optional=True)


def _upgrades(live: Live, wanted: Wanted) -> Iterator[Result]:
    if trainer := wanted.trainer:
        yield from attempt("upgrade", "Trainer", partial(trainer_upgrade, live, wanted, trainer))
    yield from attempt("upgrade", "runtimes", partial(fixed_runtimes, live, wanted), optional=True)
    yield from attempt("upgrade", "queued jobs", partial(queued_jobs, live, wanted), optional=True)
    for namespace in pod_security.namespaces(wanted):
        judge = partial(pod_security.replaced_labels, live, wanted, namespace)
        yield from attempt("labels", namespace.name, judge, optional=True)
    for release in wanted.index.releases:
        if not wanted.index.traits.is_gitops:
            yield from attempt("upgrade", release.name, partial(unfinished_release, live, wanted, release))
        yield from attempt(
            "values", release.name, partial(reset_values, live, wanted, release), optional=True
        )
