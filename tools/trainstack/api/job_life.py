"""The functions behind `jobs`, `logs`, `why`, `cancel` and `usage`. A team member's rights will do.

`job` is `[NAMESPACE/]NAME`, where the name may also be an id that `jobs` gave. `since` is in seconds.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from trainstack.api.arguments import PathLike, checked, path_of
from trainstack.cluster.connection import Connection, connect
from trainstack.cluster.jobs.cancel import Cancellation, cancel_job
from trainstack.cluster.jobs.history import History
from trainstack.cluster.jobs.listing import JobList, JobRow, list_jobs
from trainstack.cluster.jobs.logs import JobLogs, LogLine
from trainstack.cluster.jobs.reading import Reading
from trainstack.cluster.jobs.usage import Usage, usage_of
from trainstack.cluster.live import Forbidden, Live, Unreadable
from trainstack.cluster.why.diagnose import diagnose
from trainstack.cluster.why.model import Cause, Diagnosis, State
from trainstack.documents import Location, TrainstackError
from trainstack.kube.names import dns_label, dns_subdomain
from trainstack.resident.recorder.hours import DAY

__all__ = [
    "Cancellation",
    "Cause",
    "Diagnosis",
    "JobList",
    "JobLogs",
    "JobRow",
    "LogLine",
    "Usage",
    "cancel",
    "jobs",
    "logs",
    "usage",
    "why",
]

_LONGEST = 3650 * DAY


@checked
def jobs(
    *,
    namespace: str | None = None,
    all_namespaces: bool = False,
    since: int = DAY,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
) -> JobList:
    """The TrainJobs that wait or run, and those that ended in the last `since` seconds, deleted or not."""
    _check_scope(namespace, all_namespaces, since)
    with on_cluster(kubeconfig, context) as (_, live):
        return list_jobs(History(live, "" if all_namespaces else namespace or live.namespace), since)


@checked
def usage(
    *,
    namespace: str | None = None,
    all_namespaces: bool = False,
    since: int = 7 * DAY,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
) -> Usage:
    """The GPU hours of the last `since` seconds. From the namespace `default`, of all teams if it may."""
    _check_scope(namespace, all_namespaces, since)
    with on_cluster(kubeconfig, context) as (_, live):
        is_whole = all_namespaces or (not namespace and live.namespace == "default" and _sees_all_jobs(live))
        return usage_of(History(live, "" if is_whole else namespace or live.namespace), since)


@checked
def logs(
    job: str,
    *,
    namespace: str | None = None,
    attempt: int | None = None,
    follow: bool = False,
    tail: int | None = None,
    pod: str = "",
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    show_secrets: bool = False,
    progress: Callable[[str], None] = lambda line: None,
) -> JobLogs:
    """The lines of all a job's pods, or of those with `pod` in their names. `tail` counts each pod's."""
    namespace, name = _split(job, namespace)
    _check_counts(attempt=attempt, tail=tail)
    with on_cluster(kubeconfig, context) as (_, live):
        history = History(live, namespace or live.namespace)
        reading = Reading(history, history.find(name), pod, tail)
        explain = partial(_holdup, history, name, show_secrets) if follow else None
        return JobLogs(reading, attempt, explain, show_secrets, progress)


def _holdup(history: History, name: str, show_secrets: bool) -> str:
    """The first line of `why`, and its remedy if someone has to act."""
    present = History(history.live.afresh(), history.namespace)
    try:
        found = diagnose(present, name, None, show_secrets=show_secrets)
    except (TrainstackError, Unreadable):  # The job may just have gone, and its logs matter more.
        return ""
    if found.state not in (State.WAITING, State.STUCK, State.HUNG):
        return ""
    remedy = found.causes[0].remedy if found.state is not State.WAITING else ""
    return f"{found.as_text().splitlines()[0]} {remedy}".rstrip()


@checked
def why(
    job: str,
    *,
    namespace: str | None = None,
    attempt: int | None = None,
    kubeconfig: PathLike | None = None,
    context: str | None = None,
    show_secrets: bool = False,
) -> Diagnosis:
    """Find the cause of the state of a TrainJob or a JobSet, or of the end of one of its attempts."""
    namespace, name = _split(job, namespace)
    _check_counts(attempt=attempt)
    with on_cluster(kubeconfig, context) as (_, live):
        return diagnose(History(live, namespace or live.namespace), name, attempt, show_secrets=show_secrets)


@checked
def cancel(
    job: str, *, namespace: str | None = None, kubeconfig: PathLike | None = None, context: str | None = None
) -> Cancellation:
    """Stop a job, which gets its time to save. It returns at once. A job that has ended is left as it is."""
    namespace, name = _split(job, namespace)
    with on_cluster(kubeconfig, context) as (connection, live):
        history = History(live, namespace or live.namespace)
        return cancel_job(connection, history, history.find(name))


@contextmanager
def on_cluster(kubeconfig: PathLike | None, context: str | None) -> Iterator[tuple[Connection, Live]]:
    connection = connect(path_of(kubeconfig), context)
    try:
        yield connection, Live(connection)
    except Unreadable as error:
        remedy = "Name a namespace of your own with --namespace." if isinstance(error, Forbidden) else ""
        raise TrainstackError(str(error).rstrip("."), remedy=remedy) from None


def _sees_all_jobs(live: Live) -> bool:
    try:
        live.read("/apis/trainer.kubeflow.org/v1alpha1/trainjobs?limit=1", "list trainjobs")
    except Forbidden:
        return False
    return True


def _split(job: str, namespace: str | None) -> tuple[str | None, str]:
    *given, name = job.split("/")
    if len(given) > 1 or any(map(dns_subdomain, (*given, name))):
        raise TrainstackError(f"'{job}' is not the name of a job", remedy="Write JOB or NAMESPACE/JOB.")
    if given and namespace not in (None, given[0]):
        cause = f"it says {namespace}, and the job's name says {given[0]}"
        raise TrainstackError(cause, Location("--namespace"), "Give the namespace once.")
    check_namespace(namespace)
    return given[0] if given else namespace, name


def check_namespace(namespace: str | None) -> None:
    if namespace and (fault := dns_label(namespace)):
        raise TrainstackError(f"'{namespace}' is no namespace: a name {fault}", Location("--namespace"))


def _check_scope(namespace: str | None, all_namespaces: bool, since: int) -> None:
    check_namespace(namespace)
    if namespace and all_namespaces:
        raise TrainstackError(
            "it can't go with --all-namespaces", Location("--namespace"), "Give one of them."
        )
    if not 0 <= since <= _LONGEST:
        raise TrainstackError("must be from 0 to 3650 days", Location("--since"))


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 0:
            raise TrainstackError("must be 0 or more", Location(f"--{name}"))
