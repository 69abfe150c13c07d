"""The arguments and the output that `preflight` and `status` share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from trainstack.cluster.checks import Result
    from trainstack.cluster.live import Live
    from trainstack.cluster.wanted import Wanted

_PARAMETERS = (
    click.argument("bundle", type=click.Path(path_type=Path)),
    click.option(
        "--kubeconfig",
        metavar="FILE",
        type=click.Path(path_type=Path),
        help="Default: $KUBECONFIG, else ~/.kube/config.",
    ),
    click.option(
        "--context",
        metavar="NAME",
        envvar="HELM_KUBECONTEXT",
        help="Default: $HELM_KUBECONTEXT, as for install.sh, else the current context.",
    ),
    click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True),
    click.option("--strict", is_flag=True, help="Exit 1 on a warning too."),
)


def cluster_flags(function: Callable[..., None]) -> Callable[..., None]:
    for parameter in reversed(_PARAMETERS):
        function = parameter(function)
    return function


def run_checks(checks: "Callable[[Live, Wanted], Iterable[Result]]", flags: dict[str, Any]) -> None:
    """Print the report and exit. The bundle is read first, so a bad one is named without a cluster."""
    from trainstack.cluster.checks import Report
    from trainstack.cluster.connection import connect
    from trainstack.cluster.live import Live
    from trainstack.cluster.wanted import read_wanted

    wanted = read_wanted(flags["bundle"])
    live = Live(connect(flags["kubeconfig"], flags["context"]))
    report = Report(live.server, tuple(checks(live, wanted)), flags["strict"])
    click.echo(report.as_json() if flags["form"] == "json" else report.as_text(), nl=False)
    raise click.exceptions.Exit(0 if report.ok else 1)
