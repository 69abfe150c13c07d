"""`trainstack render`."""

import sys
from pathlib import Path
from typing import Literal

import click

from trainstack import api
from trainstack.cli.shared import show_secrets_flag


def _only_bundle(context: click.Context, parameter: click.Parameter, given: tuple[Path, ...]) -> Path | None:
    if len(set(given)) > 1:
        raise click.UsageError(
            "--bundle is given more than once, but a job runs on one cluster. Render for each in turn."
        )
    return given[0] if given else None


@click.command("render")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option(
    "--bundle",
    type=click.Path(path_type=Path),
    metavar="DIR",
    multiple=True,
    callback=_only_bundle,
    help="Take runtimes from this bundle too.",
)
@click.option(
    "--trainer-version", metavar="VERSION", help="Such as 2.2. [default: the bundle's, else the catalog's]"
)
@click.option("--summary", is_flag=True, help="Show pods, processes, GPUs and the command, not the objects.")
@click.option("--no-secrets", is_flag=True, help="Leave out the Secrets, so that the output is reproducible.")
@click.option(
    "--format",
    "form",
    type=click.Choice(("yaml", "json")),
    help="json gives a Kubernetes List. [default: json for -o FILE.json, else yaml]",
)
@click.option(
    "--output",
    "-o",
    "target",
    type=click.Path(path_type=Path, allow_dash=True),
    metavar="PATH",
    help="Write a .yaml or .json file, or else a folder. A file that holds a key has mode 0600.",
)
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Lint's settings. [default: the nearest .trainstack-lint.yaml]",
)
@show_secrets_flag
def command(
    paths: tuple[str, ...],
    bundle: Path | None,
    trainer_version: str | None,
    summary: bool,
    no_secrets: bool,
    form: Literal["yaml", "json"] | None,
    target: Path | None,
    config: Path | None,
    show_secrets: bool,
) -> None:
    """Print the JobSets, ConfigMaps, Secrets and PodGroups that TrainJobs become.

    A FILE holds TrainJobs or runtimes. It may be a folder, or - for stdin. Findings go to stderr. If any
    job is refused or can't be rendered, nothing is printed and the exit status is 1.
    The objects are printed whole. Findings and the summary hide what may be secret.

    \b
    Examples:
      trainstack render job.yaml --bundle bundle --summary
      trainstack render runtime.yaml job.yaml | kubectl apply -f -
      trainstack render jobs/ --bundle bundle --no-secrets -o rendered/
    """
    try:
        rendered = api.render(
            *paths,
            bundle=bundle,
            trainer_version=trainer_version,
            secrets=not no_secrets,
            config=config or api.find_settings(Path()),
            show_secrets=show_secrets,
            keep_objects=False,
        )
    except api.NotRenderedError as error:
        click.echo("\n".join(error.warnings), err=True)
        raise click.exceptions.Exit(1) from None
    for line in rendered.warnings:
        click.echo(line, err=True)
    if target is None or str(target) == "-":
        sys.stdout.writelines(rendered.pieces(form or "yaml", summary=summary))
        return
    files = rendered.write(target, form, summary=summary)
    if not summary:
        click.echo(
            f"Wrote {target}" if files == [target] else f"Wrote {len(files)} files in {target}", err=True
        )
