"""`trainstack jobs`, `logs`, `why`, `cancel` and `usage`. Each flag is a keyword of the API, or formats."""

import sys
from typing import Any

import click

from trainstack import api
from trainstack.cli.shared import (
    Command,
    connection_flags,
    format_flag,
    print_notes,
    print_result,
    show_secrets_flag,
    time_flag,
)

_job_argument = click.argument("job", metavar="[NAMESPACE/]JOB")
_namespace_flag = click.option("-n", "--namespace", metavar="NAME", help="Default: that of the context.")
_all_flag = click.option("-A", "--all-namespaces", is_flag=True, help="Those of every namespace.")


def _job_flags(command: Command) -> Command:
    return _job_argument(_namespace_flag(connection_flags(format_flag("text", "json")(command))))


@click.command("jobs")
@_namespace_flag
@_all_flag
@time_flag("--since", "1d", "Also list the jobs that ended within this time.")
@connection_flags
@format_flag("text", "json")
def jobs(form: str, **flags: Any) -> None:
    """List TrainJobs, with their states and their places in the queue. It changes nothing.

    A state is queued, starting, running, hung, complete, failed or cancelled.

    \b
    Examples:
      trainstack jobs
      trainstack jobs -A --since 0 --format json
    """
    print_result(api.jobs(**flags), form)


@click.command("logs")
@click.option("--attempt", type=int, metavar="N", help="From 0. Default: the last that has started.")
@click.option("-f", "--follow", is_flag=True, help="Wait for the start, and go on until the job has ended.")
@click.option("--tail", type=int, metavar="N", help="Only the last lines of each pod.")
@click.option("--pod", metavar="TEXT", default="", help="Only the pods with this in their names.")
@click.option("--timestamps", is_flag=True, help="Begin each line with its time.")
@_job_flags
@show_secrets_flag
def logs(form: str, timestamps: bool, **flags: Any) -> None:
    """Print the output of all a job's pods, also after the job is deleted. It changes nothing.

    Each line has its pod's name. JSON has one object on each line. Exits 0 whatever the job's state is.

    \b
    Examples:
      trainstack logs pretrain --follow
      trainstack logs llm/pretrain --attempt 0 --pod node-0-1 --tail 50
    """
    print_logs(flags.pop("job"), form, timestamps, **flags)


def print_logs(job: str, form: str, timestamps: bool = False, **flags: Any) -> "api.JobLogs":
    def note(text: str) -> None:
        sys.stdout.flush()
        print_notes([text])

    sys.stdout.flush()
    lines = api.logs(job, **flags, progress=note)
    for line in lines:
        sys.stdout.write(line.as_json() if form == "json" else line.as_text(with_time=timestamps))
        if flags["follow"]:
            sys.stdout.flush()
    return lines


@click.command("why")
@click.option("--attempt", type=int, metavar="N", help="Say how this attempt ended. They count from 0.")
@_job_flags
@show_secrets_flag
def why(form: str, **flags: Any) -> None:
    """Say why a TrainJob or JobSet waits, is stuck, hangs or has failed. It changes nothing.

    It follows the job through its queue, Jobs, pods, events and nodes, and prints the root cause first.
    For a job that is gone, it reads the record. Exits 0 if the job runs or has succeeded, and else 1.

    \b
    Examples:
      trainstack why llm/pretrain
      trainstack why pretrain --attempt 0 --format json
    """
    print_result(api.why(**flags), form)


@click.command("cancel")
@_job_flags
def cancel(form: str, **flags: Any) -> None:
    """Stop a job. Its program gets SIGTERM and its time to save, and its record and logs are kept.

    It deletes the TrainJob, and returns at once. A job that has ended is left as it is.

    \b
    Examples:
      trainstack cancel pretrain
    """
    print_result(api.cancel(**flags), form)


@click.command("usage")
@time_flag("--since", "7d", "How far back to count.")
@_namespace_flag
@_all_flag
@connection_flags
@format_flag("text", "json", "csv")
def usage(form: str, **flags: Any) -> None:
    """Report GPU hours by team and user, and the nodes on which jobs fail first. It changes nothing.

    From the namespace `default`, it covers all teams if you may read them.

    \b
    Examples:
      trainstack usage
      trainstack usage -A --since 30d --format csv
    """
    result = api.usage(**flags)
    if form == "csv":  # It has no place for them.
        print_notes(f"From {each.start} to {each.end}: {each.message}" for each in result.gaps)
    print_result(result, form)
