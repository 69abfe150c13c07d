"""`trainstack preflight`, `status` and `accept`. Each flag but `--format` is a keyword of the API."""

from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from pathlib import Path
from typing import Any

import click

from trainstack import api
from trainstack.cli.shared import (
    Command,
    connection_flags,
    ending_as_on_ctrl_c,
    format_flag,
    print_result,
    show_secrets_flag,
    time_flag,
)


def _cluster_flags(command: Command) -> Command:
    """Those of a command that checks a cluster against a bundle."""
    command = click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")(command)
    return click.argument("bundle", type=click.Path(path_type=Path))(
        connection_flags(format_flag("text", "json")(command))
    )


def _time_flag(flag: str, keyword: str, help: str) -> Callable[[Command], Command]:
    return time_flag(flag, f"{signature(api.accept).parameters[keyword].default // 60}m", help)


@click.command("preflight")
@_cluster_flags
@show_secrets_flag
def preflight(form: str, **flags: Any) -> None:
    """Check a live cluster before an install or upgrade. It changes nothing.

    It checks the recipe's constraints, the GPU nodes, whether the runtimes' pods would be admitted, what is
    installed already, and what an upgrade would reset or do to Trainer's CRDs.
    Exits 1 if a check fails, and 2 if the cluster can't be reached.

    \b
    Examples:
      trainstack preflight bundle && bundle/install.sh
      trainstack preflight bundle --context production --format json
    """
    print_result(api.preflight(**flags), form)


@click.command("status")
@_cluster_flags
@show_secrets_flag
def status(form: str, **flags: Any) -> None:
    """Check that a live cluster holds what a bundle has. It changes nothing.

    It checks the releases, the readiness of their controllers, and whether a runtime or another object of the
    bundle's is missing or has drifted. As `preflight` does, it checks the GPU nodes and the runtimes' pods.
    Exits 1 if a check fails, and 2 if the cluster can't be reached.

    \b
    Examples:
      trainstack status bundle
      trainstack status bundle --kubeconfig production.yaml --format json
    """
    print_result(api.status(**flags), form)


@click.command("accept")
@_cluster_flags
@click.option(
    "-n", "--namespace", metavar="NAME", help="Default: a workload namespace, and no team's if it can."
)
@click.option("--runtime", metavar="NAME", help="Default: the torch runtime that takes a whole node.")
@click.option("--node", "nodes", metavar="NAME", multiple=True, help="Test only these nodes. Repeatable.")
@click.option(
    "--floor",
    type=float,
    metavar="GB/S",
    help="The least bus bandwidth, or 0 for none. Default: the machine's.",
)
@_time_flag("--timeout", "timeout", "The deadline of the whole run.")
@_time_flag("--pair-timeout", "pair_timeout", "How long a pair has, once its pods run.")
@click.option("--dry-run", is_flag=True, help="Print the jobs of the first round, and make none.")
@show_secrets_flag
def accept(form: str, dry_run: bool, **flags: Any) -> None:
    """Run an all-reduce on pairs of idle nodes, and name those that are slow or broken.

    It checks the sums, the bus bandwidth and the transport, through the bundle's torch runtime.
    It makes TrainJobs and removes them, after Ctrl-C too.
    Exits 1 if a check fails, and 2 if the cluster can't be reached.

    \b
    Examples:
      trainstack accept bundle
      trainstack accept bundle --node gpu-7 --node gpu-8 --floor 350
    """
    with ending_as_on_ctrl_c():
        if dry_run:
            taken = {name: flags[name] for name in flags.keys() & signature(api.accept_jobs).parameters}
            print_result(api.accept_jobs(**taken, progress=_say), form)
        else:
            print_result(api.accept(**flags, progress=_say), form)


def _say(line: str) -> None:
    """A terminal that has closed must not keep the jobs from being removed."""
    with suppress(OSError):
        click.echo("".join(char if char.isprintable() else " " for char in line), err=True)
