"""Writes docs/commands.md from the command line's own help."""

from pathlib import Path

import click

from trainstack.cli.main import cli

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
_INTRODUCTION = """\
# Commands

<!-- Generated from the commands' help by `make docs`. -->

Results go to stdout, and progress and errors to stderr. For shell completion of commands, flags, recipes and
criteria, add this to `~/.bashrc`. For zsh or fish, put that shell's name in place of `bash`.

```sh
eval "$(_TRAINSTACK_COMPLETE=bash_source trainstack)"
```
"""


def reference() -> str:
    root = click.Context(cli, info_name="trainstack", terminal_width=110, **cli.context_settings)
    contexts = [root]
    for name in cli.list_commands(root):
        command = cli.get_command(root, name)
        assert command
        contexts.append(click.Context(command, info_name=name, parent=root))
    sections = [f"## {each.command_path}\n\n```text\n{each.get_help()}\n```\n" for each in contexts]
    return "\n".join([_INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
