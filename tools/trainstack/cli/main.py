"""The `trainstack` command. Each subcommand's module is loaded only when it is used."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from trainstack import __version__, api

# The module and the function of each, in the order of the help.
COMMANDS = {
    "bundle": "bundle:command",
    "recipe": "recipes:recipe",
    "list": "recipes:list_recipes",
    "explain": "recipes:explain",
    "query": "recipes:query",
    "diff": "recipes:diff",
    "lint": "lint:command",
    "render": "render:command",
    "convert": "convert:command",
    "vendor": "contents:vendor",
    "images": "contents:images",
    "verify": "contents:verify",
    "preflight": "clusters:preflight",
    "status": "clusters:status",
    "accept": "clusters:accept",
    "submit": "submit:command",
    "jobs": "jobs:jobs",
    "logs": "jobs:logs",
    "why": "jobs:why",
    "cancel": "jobs:cancel",
    "usage": "jobs:usage",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, function = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"trainstack.cli.{module}"), function)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            remedy = api.did_you_mean(args[0], COMMANDS, listing="Commands")
            ctx.fail(f"No such command '{args[0]}'. {remedy}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except api.TrainstackError as error:
            message = str(error)
        except click.UsageError as error:
            said = error.format_message()
            if (hidden := api.without_typed_secrets(said)) == said:
                raise
            raise click.UsageError(hidden, error.ctx) from None
        except UnicodeEncodeError as error:
            # What stands around the character may be a secret.
            character = error.object[error.start : error.end][:8]
            message = f"an argument with {character!a} is not valid UTF-8. Check the arguments' encoding."
        except BrokenPipeError:
            raise
        except OSError as error:
            message = str(api.TrainstackError.of(error))
        click.echo(f"error: {message}", err=True)
        raise click.exceptions.Exit(2)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="trainstack")
def cli() -> None:
    """Helm bundles for GPU training on Kubernetes, and offline checks of what they will do.

    Exit status: 0 for success, 1 for findings or a failed check, 2 for bad usage or unusable input.

    \b
    Examples:
      trainstack bundle h100-eks-training -o bundle
      trainstack lint jobs/ --bundle bundle
      trainstack render job.yaml --bundle bundle --summary
    """


def main() -> None:
    """Run the command line as a process. Output that can't be written is an error."""
    _prepare_streams()
    status = 0
    try:
        try:
            cli(prog_name="trainstack")
        except SystemExit as done:
            status = int(done.code or 0)
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError):  # Or else Python tries the rest again at its exit, and complains.
            sys.stdout.close()
        is_unread = isinstance(error, BrokenPipeError)
        if not is_unread and status != 2:  # With 2, an error was reported already.
            click.echo(f"error: can't write the output: {error.strerror}", err=True)
        status = 1 if is_unread else 2
    gc.freeze()  # Python would search everything for garbage as it exits, which only frees memory.
    raise SystemExit(status)


def _prepare_streams() -> None:
    """Python gives None for a stream that is closed. In its place comes one that fails, as that would."""
    if sys.stdin is None:
        sys.stdin = open(os.open(os.devnull, os.O_WRONLY))  # noqa: SIM115
    if sys.stdout is None:
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
