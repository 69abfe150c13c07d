"""The commands that work on a bundle's folder: `vendor`, `images` and `verify`."""

from functools import partial
from pathlib import Path

import click

from trainstack import api
from trainstack.cli.shared import format_flag, print_notes

_PATH = click.Path(path_type=Path)


@click.command("vendor")
@click.argument("bundle", type=_PATH)
@click.option(
    "--charts",
    metavar="DIR",
    type=_PATH,
    help="Take the charts, unpacked or as .tgz, from this folder, and pull none.",
)
@click.option("--plain-http", is_flag=True, help="Reach OCI registries without TLS. Loopback needs no flag.")
@click.option("--update", is_flag=True, help="Ignore the lock and the cache, and lock the charts anew.")
def vendor(bundle: Path, charts: Path | None, plain_http: bool, update: bool) -> None:
    """Pull a bundle's upstream charts into it and lock their digests, so that it installs with no network.

    A chart that no longer matches its lock, in the bundle or at its source, is an error.
    After any error the bundle is as it was.

    \b
    Examples:
      trainstack vendor bundle
      trainstack vendor bundle --charts pulled-charts
    """
    progress = partial(click.echo, err=True)
    releases = api.vendor(bundle, charts=charts, plain_http=plain_http, update=update, progress=progress)
    print_notes(releases.notes)
    for release in releases:
        click.echo(f"{release.digest}  {release.archive}")
    click.echo(f"{bundle} holds all its charts.", err=True)


@click.command("images")
@click.argument("bundle", type=_PATH)
@format_flag("text", "json", "cyclonedx")
@click.option("--charts", metavar="DIR", type=_PATH, help="Pulled charts, if it is not vendored.")
@click.option(
    "--registry", metavar="MIRROR", help="Also print where `bundle --registry` looks for each image."
)
@click.option("--strict", is_flag=True, help="Exit 1 if a release could not be looked into.")
def images(bundle: Path, form: str, charts: Path | None, registry: str | None, strict: bool) -> None:
    """List a bundle's images, including those that its operators start.

    An upstream chart must be vendored or in --charts. One that is neither is named on stderr.

    \b
    Examples:
      trainstack images bundle
      trainstack images bundle --charts pulled-charts --format cyclonedx
      trainstack images bundle --strict --registry registry.example.com/mirror
    """
    found = api.images(bundle, charts=charts, registry=registry)
    click.echo(found.formatted(form), nl=False)
    print_notes(found.notes)
    for each in found.unchecked:
        click.echo(f"warning: the list may lack images of {each.release}: {each.reason}", err=True)
    raise click.exceptions.Exit(1 if strict and found.unchecked else 0)


@click.command("verify")
@click.argument("bundle", type=_PATH)
@format_flag("text", "json")
def verify(bundle: Path, form: str) -> None:
    """Report a bundle's changed, missing and extra files. Exits 1 if there are any.

    \b
    Examples:
      trainstack verify bundle
    """
    drift = api.verify(bundle)
    print_notes(drift.notes)
    if form == "json":
        click.echo(drift.as_json(), nl=False)
    else:
        click.echo("\n".join(drift.lines()) or f"{bundle} matches its checksums.")
    raise click.exceptions.Exit(1 if drift.lines() else 0)
