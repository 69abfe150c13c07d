"""The functions behind `accept`, the one command that writes to a cluster."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from trainstack.api.arguments import Location, PathLike, TrainstackError, checked, path_of
from trainstack.cluster.accept.jobs import Jobs
from trainstack.cluster.accept.run import Acceptance, Options
from trainstack.cluster.checks import ClusterReport, Result
from trainstack.cluster.connection import connect
from trainstack.cluster.hiding import without_secrets
from trainstack.cluster.live import Live, Unreadable
from trainstack.cluster.wanted import read_wanted
from trainstack.documents import dump_all, dump_json
from trainstack.kube.names import dns_label
from trainstack.trainer.versions import notes_on

TIMEOUT, PAIR_TIMEOUT = 1800, 180


@checked
def accept(
    bundle: PathLike,
    *,
    namespace: str | None = None,
    runtime: str | None = None,
    nodes: Iterable[str] = (),
    floor: float | int | None = None,
    timeout: int = TIMEOUT,
    pair_timeout: int = PAIR_TIMEOUT,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    strict: bool = False,
    show_secrets: bool = False,
    progress: Callable[[str], None] = lambda line: None,
) -> ClusterReport:
    """Judge each idle training node by an all-reduce. `floor` is in GB/s, and times are in seconds."""
    options = _checked(Options(tuple(nodes), floor, timeout, pair_timeout, progress, show_secrets), namespace)
    wanted = read_wanted(Path(bundle))
    jobs = Jobs(wanted, namespace, runtime, timeout)
    connection = connect(path_of(kubeconfig), context)
    live = Live(connection)
    try:
        results = tuple(Acceptance(live, wanted, jobs, options).run(connection))
    except Unreadable as error:
        results = (Result("nodes", "selection", "fail", str(error)),)
    report = ClusterReport(live.server, results, strict, notes_on(wanted.index.trainer_version))
    return report if show_secrets else without_secrets(report, wanted)


@checked
def accept_jobs(
    bundle: PathLike,
    *,
    namespace: str | None = None,
    runtime: str | None = None,
    nodes: Iterable[str] = (),
    timeout: int = TIMEOUT,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    progress: Callable[[str], None] = lambda line: None,
) -> list[dict[str, Any]]:
    """The TrainJobs of the first round of `accept`. It reads the nodes, and writes nothing."""
    options = _checked(Options(tuple(nodes), None, timeout, PAIR_TIMEOUT, progress), namespace)
    wanted = read_wanted(Path(bundle))
    jobs = Jobs(wanted, namespace, runtime, timeout)
    live = Live(connect(path_of(kubeconfig), context))
    try:
        return Acceptance(live, wanted, jobs, options).first_jobs()
    except Unreadable as error:
        raise TrainstackError(str(error)) from None


def jobs_as_text(jobs: list[dict[str, Any]], form: str) -> str:
    return (
        dump_json({"apiVersion": "v1", "kind": "List", "items": jobs}) if form == "json" else dump_all(jobs)
    )


def _checked(options: Options, namespace: str | None) -> Options:
    if namespace is not None and (fault := dns_label(namespace)):
        raise TrainstackError(f"'{namespace}' is no namespace: a name {fault}", Location("--namespace"))
    if options.floor is not None and not (math.isfinite(options.floor) and options.floor >= 0):
        raise TrainstackError("must be a number of GB/s, or 0 for no floor", Location("--floor"))
    for flag, seconds in (("--timeout", options.timeout), ("--pair-timeout", options.pair_timeout)):
        if not 0 < seconds <= 86400:
            raise TrainstackError("must be from 1 second to 24 hours", Location(flag))
    return options
