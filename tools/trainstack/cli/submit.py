"""`trainstack submit`. Each flag is a keyword of the API, but for `--follow` and `--format`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from trainstack import api
from trainstack.cli.jobs import print_logs
from trainstack.cli.shared import (
    connection_flags,
    ending_as_on_ctrl_c,
    format_flag,
    print_notes,
    print_result,
)

_INTERRUPTED = 130


class _Submit(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Without `--` before them, the words are a script and its arguments."""
        typed = list(args)
        rest = super().parse_args(ctx, args)
        words = ctx.params.get("words") or ()
        if words and typed[-len(words) - 1 : -len(words)] != ["--"]:
            ctx.params |= {"script": words[0], "words": words[1:]}
        return rest


def _variable(text: str) -> tuple[str, str]:
    name, is_given, value = text.partition("=")
    if not (is_given or name in os.environ):
        raise click.BadParameter("write NAME=VALUE, or the NAME of a variable that is set here.")
    return name, value if is_given else os.environ[name]


@click.command("submit", cls=_Submit, context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, metavar="(-- COMMAND... | SCRIPT [ARG]...)")
@click.option("-n", "--namespace", metavar="NAME", help="Default: that of the context.")
@click.option("--name", metavar="NAME", help="It gets a suffix if a job has had it before.")
@click.option("--nodes", type=int, metavar="N", help="Default: the script's, else 1.")
@click.option("--gpus", type=int, metavar="N", help="Of each node, or 0. Default: the script's, else all.")
@click.option("--runtime", metavar="NAME", help="Default: the one that fits the command and the GPUs.")
@click.option("--image", metavar="IMAGE", help="Default: the script's, else the runtime's.")
@click.option(
    "--env", type=_variable, multiple=True, metavar="K=V", help="K alone takes its value from here."
)
@click.option("--priority", metavar="CLASS", help="In the queue: low, normal or high.")
@click.option("--time", metavar="TIME", help="The limit, as 90m, 2h, or Slurm's 1-12:00:00.")
@click.option(
    "--dir", type=Path, default=".", metavar="FOLDER", help="The folder to send. Default: this one."
)
@click.option(
    "--include", multiple=True, metavar="PATH", help="Send it, though it is ignored or looks like a key."
)
@click.option("--volume", metavar="NAME", help="The team's volume that keeps what the job writes, or none.")
@click.option("--dry-run", is_flag=True, help="Print the objects, and submit nothing.")
@click.option(
    "-f", "--follow", is_flag=True, help="Show why it waits, then its logs. Exit 1 unless it completes."
)
@connection_flags
@format_flag("text", "json")
def command(words: tuple[str, ...], env: Any, follow: bool, form: str, **flags: Any) -> None:
    """Run a command, or a Slurm batch script, in a snapshot of this folder.

    Options come first. The words after the script, or after `--`, arrive as they are typed.

    \b
    Examples:
      trainstack submit --nodes 2 -- torchrun train.py
      trainstack submit --follow --gpus 0 -- python prepare.py --out /data/tokens
      trainstack submit --image nvcr.io/nvidia/pytorch:25.08-py3 train.sbatch --epochs 3
    """
    if follow and flags["dry_run"]:
        raise click.UsageError("--dry-run makes no job that --follow could follow. Give one of them.")
    made = None
    try:
        with ending_as_on_ctrl_c():
            made = api.submit(*words, env=dict(env), **flags)
            print_result(made, form)
            if follow:
                _follow(made.job, form, {key: flags[key] for key in ("kubeconfig", "context")})
    except KeyboardInterrupt as interruption:
        print_notes(
            [_goes_on(made.job)] if made else getattr(interruption, "__notes__", ["Nothing was submitted."])
        )
        raise click.exceptions.Exit(_INTERRUPTED) from None
    except api.TrainstackError:
        print_notes([_goes_on(made.job)] if made else ())
        raise


def _follow(job: str, form: str, login: dict[str, Any]) -> None:
    if print_logs(job, form, follow=True, attempt=0, **login).state == "complete":
        print_notes([f"{job} has completed."])
        return
    with suppress(api.TrainstackError):  # Without a recorder, nothing is known of a job that was deleted.
        click.echo(api.why(job, **login).as_text(), err=True, nl=False)
    raise click.exceptions.Exit(1)


def _goes_on(job: str) -> str:
    return f"{job} goes on. `trainstack logs -f {job}` follows it, and `trainstack cancel {job}` stops it."
