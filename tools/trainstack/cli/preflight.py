"""`trainstack preflight`."""

from typing import Any

import click

from trainstack.cli.cluster_flags import cluster_flags, run_checks


@click.command("preflight")
@cluster_flags
def command(**flags: Any) -> None:
    """Check a live cluster before an install or upgrade. It only reads.

    It checks the recipe's constraints, the GPU nodes and their fabric, another Trainer or JobSet, and what
    an upgrade would do to Trainer's CRDs. Exits 1 if a check fails, and 2 if the cluster can't be reached.

    \b
    Examples:
      trainstack preflight bundle && bundle/install.sh
      trainstack preflight bundle --context production --format json
    """
    from trainstack.cluster.preflight import preflight

    run_checks(preflight, flags)
