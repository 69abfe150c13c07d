"""The programs that a container runs, as far as its command shows them. Nothing is executed.

    bash -c 'cd /app && N=2 exec torchrun --nnodes=$N train.py'

has the commands `cd /app` and `torchrun --nnodes=$N train.py`, and the assignment `N=2`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from trainstack.trainer.kubelet import OWN_ADDRESS, UNKNOWN

LITERAL = "\ue012"
"""It stands for a `$` that no shell expands: one in single quotes, or in a command that has no shell."""

SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_PREFIXES = frozenset({"exec", "time", "nohup", "export", "{", "}", "!", "do", "done", "then", "fi"})
"""Words after which a command, or nothing, follows."""
_BRANCHES = frozenset({"if", "elif", "else", "while", "until"})
_SETTERS = frozenset({"read", "for", "unset", "let", "declare", "typeset", "local", "readonly"})
"""These change the variables that they name."""
_WRAPPERS = {
    "env": "-u --unset -C --chdir",
    "timeout": "-s --signal -k --kill-after",
    "tini": "-p -e",
    "dumb-init": "-r --rewrite",
    "nice": "-n --adjustment",
    "stdbuf": "-i -o -e",
    "numactl": "-C --physcpubind -N --cpunodebind -m --membind -i --interleave -p --preferred",
    "uv run": "-p --python --with --extra --group --project --directory",
    "poetry run": "",
    "pixi run": "-e --environment",
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), "-n --name -p --prefix --cwd"),
}
"""Programs that run the rest of their arguments, each with its options that take a value."""
_INTERPRETER = re.compile(
    r"(?:ba|da|z|a|k|c|fi|s|pw)?sh|-[a-z]*c|.*\.(?:ba)?sh|.*entrypoint.*"
    r"|powershell|batch|su|sudo|watch|xargs|find|envsubst|java|ray"
)
"""A program or a flag after which the words may reach a shell, or are expanded in some other way."""
_MAX_DEPTH = 5

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_USES_ARGUMENTS = re.compile(r"\$\{?[\d@*#!]|\b(?:getopts|source|BASH_ARGV)\b|(?:^|[\s;&])\.\s")
_COUNTED = re.compile(r"(?<![\w${-])([A-Za-z_]\w*+)(?:\+\+| ?[-+]=| = )|\+\+(\w+)")
"""A variable that arithmetic changes, as in `((rank++))`."""
_SET_IN_PASSING = re.compile(r"\$\{(\w++):?=|\bprintf -v (\w+)")
_CONTINUED_COMMENT = re.compile(r"^([ \t]*+#.*)\\$", re.MULTILINE)
"""A comment ends with its line, even after a backslash."""
_ESCAPED_SPACE = re.compile(r"\\[ \t\r](?:\S|[ \t\r]*+\n)")
"""What a backslash becomes if a space follows it, or if YAML's `>` joins its line to the next."""
_HERE_DOCUMENT = re.compile(
    r"(?<!<)<<-?[ \t]*\\?(['\"]?)(\w+)\1([^\n]*)\n.*?(?:^\s*\2[ \t]*$|\Z)", re.M | re.S
)
_QUOTED = r"""'[^']*+'|"(?:\\.|[^"\\])*+"|\\."""
_SUBSTITUTED = r"\$\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)|\$\{[^}]{0,300}+\}|`[^`]*+`"
_TOKEN = re.compile(
    rf"""[ \t\r]+ | \#[^\n]*
    | (?P<redirection> &>>? | \d*[<>]+[&|]? )
    | (?P<separator> \|\| | [\n;&|()] )
    | (?P<word> (?: {_QUOTED} | {_SUBSTITUTED} | [^\s;&|()<>'"\\`] )++ )
    | (?P<stray> . )""",
    re.VERBOSE | re.DOTALL,
)
_QUOTES = re.compile(_QUOTED, re.DOTALL)
_OPEN = re.compile(f"[$`{UNKNOWN}{OWN_ADDRESS}{LITERAL}]")


@dataclass(eq=False, repr=False)
class ShellScript:
    """Its words have no quotes, and keep their `$VARIABLE`s."""

    commands: list[Sequence[str]] = field(default_factory=list)
    assignments: list[tuple[str, str]] = field(default_factory=list)
    branches: bool = False
    """Whether some of the commands may not run."""
    has_timeout: bool = False
    has_shell: bool = False
    """Whether the commands come from the text of a `-c`."""
    dropped: Sequence[str] = ()
    """The words after the text of `-c`, if that text never looks at its arguments."""
    has_escaped_space: bool = False
    """Whether a backslash that was meant to continue a line escapes a space."""
    cut_off: str = ""
    """An option that starts a line which no backslash joins to the one before."""


def read(command_line: Sequence[str]) -> ShellScript:
    """What can't be parsed becomes the command `?`, which like any unknown program may do anything."""
    script = ShellScript()
    _add(script, list(map(literal, command_line)), depth=0)
    return script


def is_known(text: str) -> bool:
    """Whether it has no part that only the pod will know, and no `$`."""
    return not _OPEN.search(text)


def before_interpreter(words: Sequence[str]) -> list[str]:
    """The words that no further shell is likely to read."""
    return list(takewhile(lambda word: not _INTERPRETER.fullmatch(program(word)[:99]), words))


def program(word: str) -> str:
    """`python3` of `/usr/bin/python3`."""
    return word.rpartition("/")[2]


def _add(script: ShellScript, words: Sequence[str], depth: int) -> None:
    for at, word in enumerate(words):
        if assignment := _ASSIGNMENT.fullmatch(word):
            script.assignments.append((assignment[1], assignment[2]))
        elif word in _BRANCHES:
            script.branches = True
        elif program(word) in SHELLS and depth < _MAX_DEPTH and (inline := _inline(words[at + 1 :])):
            _add_script(script, inline[0], inline[1:], depth + 1)
            return
        elif depth < _MAX_DEPTH and (wrapped := _wrapped(words[at:])):
            script.has_timeout |= program(word) == "timeout"
            _add(script, wrapped, depth + 1)
            return
        elif program(word) not in _PREFIXES:
            script.branches |= word == "case"
            script.commands.append(words[at:])
            if word in _SETTERS:
                script.assignments += ((each.partition("=")[0], UNKNOWN) for each in words[at + 1 :])
            return


def _wrapped(words: Sequence[str]) -> Sequence[str]:
    """`python train.py` of `timeout -k 5 3h python train.py`. Empty if the program wraps nothing."""
    name, at = program(words[0]), 1
    if name not in _WRAPPERS and len(words) > 1:
        name, at = f"{name} {words[1]}", 2
    if name not in _WRAPPERS:
        return ()
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in _WRAPPERS[name].split() else 1
    return words[at + 1 :] if name == "timeout" else words[at:]


def _inline(arguments: Sequence[str]) -> Sequence[str]:
    """Of a shell's arguments, the text of `-c` and those after it."""
    has_text = False
    for at, word in enumerate(arguments):
        if word.startswith(("-", "+")):
            has_text |= "c" in word and not word.startswith("--")
        elif not (at and re.fullmatch(r"[-+][a-z]*o", arguments[at - 1])):
            return arguments[at:] if has_text else ()
    return ()


def _add_script(script: ShellScript, word: str, after: Sequence[str], depth: int) -> None:
    """The first word after the text is the script's `$0`, and the others are its arguments."""
    text, script.has_shell = word.replace(LITERAL, "$"), True
    if after and not _USES_ARGUMENTS.search(text):
        script.dropped = after
    changed = (*_COUNTED.finditer(text), *_SET_IN_PASSING.finditer(text))
    script.assignments += ((each[1] or each[2], UNKNOWN) for each in changed)
    is_expanded = "$" in word  # By an outer shell, to which this one's quotes are plain text.
    lines = _CONTINUED_COMMENT.sub(r"\1", _HERE_DOCUMENT.sub(r"\3", text))
    for words in _split(script, lines.replace("\\\n", "")):
        own = [each.replace(LITERAL, "$") for each in words] if is_expanded else words
        given = [each for one in own for each in (after[1:] if one in ("$@", "${@}") else (one,))]
        _add(script, given, depth)


def _split(script: ShellScript, text: str) -> Iterator[list[str]]:
    words: list[str] = []
    is_target, brackets = False, 0
    for token in _TOKEN.finditer(f"{text}\n"):
        if token.lastgroup == "stray":
            script.branches = True
            yield ["?"]
            return
        if token.lastgroup == "separator":
            script.branches |= token[0] == "||"
            # Options are in their place in an array, and as the patterns of a `case`.
            if words and words[0].startswith("--") and not brackets and token[0] not in (")", "|"):
                script.cut_off = script.cut_off or words[0].partition("=")[0]
            brackets = max(brackets + (token[0] == "(") - (token[0] == ")"), 0)
            yield words
            words = []
        elif token.lastgroup == "word" and not is_target:
            script.has_escaped_space |= bool(_ESCAPED_SPACE.match(token.string, token.start()))
            words.append(_QUOTES.sub(_unquoted, token[0]))
        if token.lastgroup:
            is_target = token.lastgroup == "redirection"


def _unquoted(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith("\\"):
        return literal(text[1:])
    if text.startswith("'"):
        return literal(text[1:-1])
    return re.sub(r'\\(["\\$`])', lambda escape: literal(escape[1]), text[1:-1])


def literal(text: str) -> str:
    """The text, for a place where no shell expands it."""
    return text.replace("$", LITERAL)
