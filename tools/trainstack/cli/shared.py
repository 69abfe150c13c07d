"""What the commands have in common."""

from collections.abc import Iterable

import click

show_secrets_flag = click.option(
    "--show-secrets", is_flag=True, help="Print variables' values and credentials, which are otherwise ***."
)


def print_notes(notes: Iterable[str]) -> None:
    """Notes go to stderr, so that they never mix with a result."""
    for note in notes:
        click.echo(f"note: {note}", err=True)
