"""`trainstack convert`."""

from pathlib import Path

import click

from trainstack import api


@click.command("convert")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option(
    "--bundle",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Use this bundle's runtimes. Without it, each job gets a runtime of its own.",
)
@click.option(
    "--own-runtime", is_flag=True, help="Give each job a runtime of its own, which restarts as it did."
)
@click.option("--strict", is_flag=True, help="Exit with 1 if there is a warning.")
def command(paths: tuple[str, ...], bundle: Path | None, own_runtime: bool, strict: bool) -> None:
    """Print a TrainJob, and any runtime that it needs, for each PyTorchJob or MPIJob.

    A FILE may be a folder, or - for stdin. On stderr each change is a note, and each field that has no equal,
    or may mean something else now, is a warning. A job that can't be converted, or whose TrainJob lint
    would refuse, is an error there, and the exit status is then 1.

    \b
    Examples:
      trainstack convert pytorchjob.yaml --bundle bundle > trainjob.yaml
      kubectl get mpijob nccl -o yaml | trainstack convert - --strict
    """
    conversion = api.convert(*paths, bundle=bundle, own_runtime=own_runtime)
    click.echo(conversion.as_yaml(), nl=False)
    for line in conversion.warnings:
        click.echo(line, err=True)
    if conversion.refusals or (strict and conversion.losses):
        raise click.exceptions.Exit(1)
