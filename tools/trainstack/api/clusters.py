"""The functions behind `preflight`, `status` and `accept`, which ask a live cluster.

The bundle is read first, so that a bad one is named without a cluster.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from trainstack.api.arguments import PathLike, checked, path_of
from trainstack.cluster import preflight as before
from trainstack.cluster import status as after
from trainstack.cluster.accept.jobs import Jobs
from trainstack.cluster.accept.run import Acceptance, AcceptOptions
from trainstack.cluster.checks import ClusterReport, Result, report_on
from trainstack.cluster.connection import connect
from trainstack.cluster.live import Live, Unreadable
from trainstack.cluster.wanted import read_wanted
from trainstack.documents import Location, TrainstackError, dump_all, dump_json
from trainstack.kube.manifest import Object
from trainstack.kube.names import dns_label

__all__ = ["ClusterReport", "accept", "accept_jobs", "preflight", "status"]

_TIMEOUT, _PAIR_TIMEOUT = 1800, 180


class AcceptJobs(list[Object]):
    """TrainJobs. `left_out` says why each node that is in none can't be tested."""

    def __init__(self, jobs: Iterable[Object], left_out: Mapping[str, str], notes: tuple[str, ...]) -> None:
        super().__init__(jobs)
        self.left_out, self.notes = left_out, notes

    def __repr__(self) -> str:
        return f"AcceptJobs({list(self)!r}, left_out={self.left_out!r}, notes={self.notes!r})"

    def as_json(self) -> str:
        return dump_json({"apiVersion": "v1", "kind": "List", "items": list(self)})

    def as_text(self) -> str:
        return dump_all(self)


@checked
def preflight(
    bundle: PathLike,
    *,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    strict: bool = False,
    show_secrets: bool = False,
) -> ClusterReport:
    """Check a cluster before an install or upgrade."""
    wanted, live = read_wanted(Path(bundle)), Live(connect(path_of(kubeconfig), context))
    return report_on(live, wanted, before.preflight(live, wanted), strict=strict, show_secrets=show_secrets)


@checked
def status(
    bundle: PathLike,
    *,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    strict: bool = False,
    show_secrets: bool = False,
) -> ClusterReport:
    """Check that a cluster holds what a bundle has."""
    wanted, live = read_wanted(Path(bundle)), Live(connect(path_of(kubeconfig), context))
    results = after.status(live, wanted, show_secrets=show_secrets)
    return report_on(live, wanted, results, strict=strict, show_secrets=show_secrets)


@checked
def accept(
    bundle: PathLike,
    *,
    namespace: str | None = None,
    runtime: str | None = None,
    nodes: Iterable[str] = (),
    floor: float | int | None = None,
    timeout: int = _TIMEOUT,
    pair_timeout: int = _PAIR_TIMEOUT,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    strict: bool = False,
    show_secrets: bool = False,
    progress: Callable[[str], None] = lambda line: None,
) -> ClusterReport:
    """Judge each idle training node by an all-reduce. `floor` is in GB/s, and times are in seconds."""
    options = _checked(
        AcceptOptions(tuple(nodes), floor, timeout, pair_timeout, progress, show_secrets), namespace
    )
    wanted = read_wanted(Path(bundle))
    jobs = Jobs(wanted, namespace, runtime, timeout)
    connection = connect(path_of(kubeconfig), context)
    live = Live(connection)
    try:
        results = tuple(Acceptance(live, wanted, jobs, options).run(connection))
    except Unreadable as error:
        results = (Result("nodes", "selection", "fail", str(error)),)
    return report_on(live, wanted, results, strict=strict, show_secrets=show_secrets)


@checked
def accept_jobs(
    bundle: PathLike,
    *,
    namespace: str | None = None,
    runtime: str | None = None,
    nodes: Iterable[str] = (),
    timeout: int = _TIMEOUT,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    progress: Callable[[str], None] = lambda line: None,
) -> AcceptJobs:
    """The TrainJobs of the first round of `accept`. It reads the nodes, and writes nothing."""
    options = _checked(AcceptOptions(tuple(nodes), None, timeout, _PAIR_TIMEOUT, progress), namespace)
    wanted = read_wanted(Path(bundle))
    jobs = Jobs(wanted, namespace, runtime, timeout)
    live = Live(connect(path_of(kubeconfig), context))
    try:
        run = Acceptance(live, wanted, jobs, options)
    except Unreadable as error:
        raise TrainstackError(str(error)) from None
    return AcceptJobs(run.first_jobs(), run.left_out, wanted.notes)


def _checked(options: AcceptOptions, namespace: str | None) -> AcceptOptions:
    if namespace is not None and (fault := dns_label(namespace)):
        raise TrainstackError(f"'{namespace}' is no namespace: a name {fault}", Location("--namespace"))
    if options.floor is not None and not (math.isfinite(options.floor) and options.floor >= 0):
        raise TrainstackError("must be a number of GB/s, or 0 for no floor", Location("--floor"))
    for flag, seconds in (("--timeout", options.timeout), ("--pair-timeout", options.pair_timeout)):
        if not 0 < seconds <= 86400:
            raise TrainstackError("must be from 1 second to 24 hours", Location(flag))
    return options
