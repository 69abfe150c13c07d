"""What the commands have in common."""

from collections.abc import Callable, Iterable
from typing import Any

import click

show_secrets_flag = click.option(
    "--show-secrets", is_flag=True, help="Print variables' values and credentials, which are otherwise ***."
)


def format_flag(*forms: str, short: bool = False) -> Callable[[Any], Any]:
    """`--format`, as the argument `form`. The first is the default."""
    names = ("-t", "--format") if short else ("--format",)
    return click.option(*names, "form", type=click.Choice(forms), default=forms[0], show_default=True)


def print_notes(notes: Iterable[str]) -> None:
    """Notes go to stderr, so that they never mix with a result."""
    for note in notes:
        click.echo(f"note: {note}", err=True)
