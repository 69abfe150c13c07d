"""`trainstack status`."""

from typing import Any

import click

from trainstack.cli.cluster_flags import cluster_flags, run_checks


@click.command("status")
@cluster_flags
def command(**flags: Any) -> None:
    """Check that a live cluster holds what a bundle has. It only reads.

    It checks the releases, the readiness of their controllers, and whether a runtime or another object of the
    bundle's is missing or has drifted. Exits 1 if a check fails, and 2 if the cluster can't be reached.

    \b
    Examples:
      trainstack status bundle
      trainstack status bundle --kubeconfig production.yaml --format json
    """
    from trainstack.cluster.status import status

    run_checks(status, flags)
