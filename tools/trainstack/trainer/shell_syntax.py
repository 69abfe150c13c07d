"""Command lines that are written for a shell and have none, or that their shell splits wrongly."""

import re
from collections.abc import Iterator, Sequence

from trainstack.trainer.commands import Command, Fault, Starter
from trainstack.trainer.shell import SHELLS, before_interpreter, program

RULE = "job/shell-syntax"

_NO_PROGRAM = re.compile(r"[\w./-]+\s+\S|[A-Za-z_]\w*=")
_OPERATORS = ("&&", "||", "2>&1")
_SIGNS = ("|", ";", ">", ">>", "<", "2>", "&>")
"""Operators too, if a program or a file follows. Else they may be an option's value, as in `--sep ';'`."""
_SEVERAL_WORDS = re.compile(r"(?:--?[\w-]+(?:=\S*+(?=\s+-|.*\.py))?|\S+\.py)\s+\S")
_NO_SCRIPT_NAME = re.compile(r"\s|\.(?:py|sh)$|^--?\w")
"""One word after the text of `-c` may be meant as its `$0`, unless it has this."""


def faults(command: Command) -> Iterator[Fault]:
    if command.replaces_entrypoint and command.words:  # The image's entrypoint may be a shell.
        yield from _without_shell(command)
    dropped = command.script.dropped
    if len(dropped) > 1 or any(map(_NO_SCRIPT_NAME.search, dropped)):
        message = (
            "The shell runs only the first word after -c as its script, and the other args are dropped. "
            "Join them into one word."
        )
        yield Fault(RULE, message, dropped[-1][:20])
    if command.script.has_escaped_space:
        message = (
            "A backslash has a space after it, so it continues no line, and the program gets the space as an "
            "argument. Remove the space, or write `|` in place of YAML's `>`, which joins lines."
        )
        yield Fault(RULE, message, "\\")
    elif option := command.script.cut_off:
        message = (
            f"The line before {option} doesn't end in a backslash, so the program doesn't get that option, "
            "and the shell runs it as a command. Add one, with no comment or empty line after it."
        )
        yield Fault(RULE, message, option)


def _without_shell(command: Command) -> Iterator[Fault]:
    if _NO_PROGRAM.match(command.words[0]):
        message = (
            "No shell runs, so the whole first word is taken for a program's name, and none starts. "
            "Split the command into words, or run it with `bash -c`."
        )
        yield Fault(RULE, message, "", is_fatal=True)
    elif program(command.words[0]) in SHELLS and _NO_PROGRAM.match("".join(command.words[1:2])):
        message = (
            "Without -c, the shell takes the script's text for a file's name, and exits. Put -c before it."
        )
        yield Fault(RULE, message, command.words[1][:20], is_fatal=True)
    elif operator := _operator(before_interpreter(command.words)):
        message = (
            f"No shell runs, so {operator} and all that follows are arguments of the first program. "
            "Run the command with `bash -c`, as one word."
        )
        yield Fault(RULE, message, operator)
    elif word := next(filter(_SEVERAL_WORDS.match, _starters_own(command)), None):
        message = (
            f"No shell splits the words, so {command.start.starter.name.lower()} gets several as one "
            "argument, and exits. Make each a word of its own."
        )
        yield Fault(RULE, message, word[:20], is_fatal=True)


def _operator(words: Sequence[str]) -> str | None:
    for word, following in zip(words, (*words[1:], "-"), strict=False):
        if word in _OPERATORS or (word in _SIGNS and not following.startswith("-")):
            return word
    return None


def _starters_own(command: Command) -> list[str]:
    """The options that python or a launcher reads itself, and the name of what it runs."""
    arguments = () if command.script.has_shell else command.start.arguments
    count = 0 if command.start.starter == Starter.PYTHON else len(arguments) - len(command.options.rest)
    values = set(command.options.flags.values())
    return [each[:1000] for each in arguments[: count + 1] if each not in values]
