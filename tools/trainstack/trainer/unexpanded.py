"""Variables that neither the kubelet nor a shell expands, or that a shell expands to nothing."""

import re
from collections.abc import Iterator
from itertools import islice

from trainstack.trainer import kubelet, torchrun
from trainstack.trainer.commands import Command, Fault, Starter, variable_of
from trainstack.trainer.kubelet import VARIABLE_NAME
from trainstack.trainer.shell import LITERAL, before_interpreter, literal

RULE = "job/unexpanded-variable"
PER_POD = frozenset(("HOSTNAME", "RANK", "LOCAL_RANK", "JOB_COMPLETION_INDEX", "OMPI_COMM_WORLD_RANK"))
"""These differ from pod to pod, so no template fills them in, whether the pod has them or not."""
PER_JOB = frozenset(("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE"))
"""These are the same in each pod, so a template may fill them in, even inside a script."""

_LEFT = re.compile(LITERAL + r"(?:\{(\w{1,99})[^{}]{0,99}\}|(\w{1,99})|\(([^()]{1,99}|\(.{1,99}\))\))")
"""`${NAME}`, `$NAME`, `$(NAME)` and `$((A * B))`, where they stay as text."""
_SUM = "(...)"
"""It stands for the name in `$((A * B))`."""
_RUN = re.compile(rf"\$\(({VARIABLE_NAME.pattern})\)")
_COMMAND = re.compile(r"(?:hostname|date|pwd|nproc|cat|nvidia-smi)(?: [^`]{0,80})?")
_IN_BACKQUOTES = re.compile(f"`({_COMMAND.pattern})`")
_EXPANDS = re.compile(r"\b(?:eval|envsubst)\b")
_PARSED = ("nnodes", "nproc-per-node", "node-rank", "master-port", "max-restarts", "rdzv-endpoint")
"""torchrun exits if one of these has a `$`."""
_BRACED = re.compile(r"\$\{(\w+)\}")
_TESTS = ("[", "[[", "test")
_MOST_IN_A_WORD = 20

_Found = Iterator[tuple[str, Fault]]
"""Each with the name that is not expanded."""


def faults(command: Command, *, trains: bool = True, is_final: bool = False) -> list[Fault]:
    """One for each name, the gravest.

    A program that doesn't train may expand `$NAME` itself. `is_final` says that no template is filled in.
    """
    found: dict[str, Fault] = {}
    in_text = (*_in_values(command, trains), *_in_words(command, trains), *_run_by_shell(command))
    for name, fault in (*_in_options(command, is_final), *_unset(command), *in_text):
        found.setdefault(name, fault)
    return list(found.values())


def _in_options(command: Command, is_final: bool) -> _Found:
    """Those that a launcher can't parse."""
    for option, value in _parsed_options(command).items():
        text = value if command.script.has_shell else _without_shell(value)
        left = (each for each in _left_in(text) if each[3] or is_final or _has(command, _name(each)))
        if not (match := next(left, None)):
            continue
        source, values = command.source_of(option), command.environment.values
        outcome = f"{command.start.starter.name.lower()} gets it as text in {source}, and exits at once"
        # The image's entrypoint may be a shell.
        is_sure = command.replaces_entrypoint or command.script.has_shell
        if holder := next((name for name in values if match[0] in _without_shell(values[name])), None):
            message = _in_value(command, holder, match, f"So {outcome}. ")
        else:
            message = _in_word(command, match, outcome)
        yield _name(match), Fault(RULE, message, holder or source, is_fatal=is_sure)


def _unset(command: Command) -> _Found:
    """Those in torchrun's options that another kind of job would have, as a PyTorchJob has RANK."""
    if not (command.script.has_shell and command.start.starter == Starter.TORCHRUN):
        return
    tested = " ".join(word for each in command.script.commands if each[0] in _TESTS for word in each)
    for option, value in _parsed_options(command).items():
        # An empty endpoint counts as none.
        names = [] if option == "rdzv-endpoint" and _BRACED.fullmatch(value) else _BRACED.findall(value)
        for name in (each for each in names if command.lacks(each) and each not in tested):
            source = command.source_of(option)
            message = (
                f"Nothing sets ${name} in this kind of job, so it is empty in {source}, and torchrun exits "
                f"at once. {_in_place_of_unset(command, option)}"
            )
            # A template may fill in the others, which are the same in each pod.
            yield name, Fault(RULE, message, source, is_fatal=option == "node-rank")


def _in_place_of_unset(command: Command, option: str) -> str:
    if variable_of(option) in command.variables:
        return f"Leave the option out: torchrun reads {variable_of(option)}."
    if option == "rdzv-endpoint" and "PET_MASTER_ADDR" in command.variables:
        return "Write $PET_MASTER_ADDR:$PET_MASTER_PORT."
    return "Define it in the container's env."


def _parsed_options(command: Command) -> dict[str, str]:
    if command.start.starter == Starter.MPIRUN:
        return {name: command.resolve(command.options.flags.get(name, "")) for name in ("np", "npernode")}
    if command.start.starter != Starter.TORCHRUN:
        return {}
    uses_master = torchrun.backend(command) == torchrun.STATIC and not command.source_of("rdzv-endpoint")
    return {name: command.setting(name) for name in ((*_PARSED, "master-addr") if uses_master else _PARSED)}


def _in_words(command: Command, trains: bool) -> _Found:
    """Those that a program gets as text."""
    undefined = {name for word in command.written for name in command.environment.undefined(word)}
    has_shell = command.script.has_shell
    words = command.start.arguments if has_shell else list(map(_without_shell, command.words))
    is_settled = has_shell or command.replaces_entrypoint
    for word in before_interpreter(words):
        for match in () if re.search(r"[$`\n]", word) else _left_in(word):
            name = _name(match)
            if not match[3]:
                is_meant = trains and is_settled and " " not in word and _has(command, name)
            elif command.is_as_typed:
                is_meant = _has(command, name)
            elif _needs_shell(match):
                is_meant = is_settled and not has_shell
            else:
                is_meant = name in undefined and bool(VARIABLE_NAME.fullmatch(name))
            if is_meant:
                message = _in_word(command, match, "the program gets it as text")
                yield name, Fault(RULE, message, match[0].replace(LITERAL, "$"))


def _in_values(command: Command, trains: bool) -> _Found:
    """Those in `env`, unless the command sets the variable anew or may expand its value."""
    environment = command.environment
    values = {name: value for name, value in environment.values.items() if "$" in value or "`" in value}
    if not values:
        return
    pasted = {name for word in command.written for name in kubelet.references(word)}
    changed = {name for name, _ in command.set_variables}
    is_plain = trains and not command.mentions(_EXPANDS)
    for variable, value in values.items():
        stays = is_plain and not (variable in pasted and command.script.has_shell)
        for match in () if variable in changed else _left_in(_without_shell(value)):
            name = _name(match)
            if _needs_shell(match):
                is_meant = stays
            elif match[3]:
                is_variable = name in environment.values or (trains and VARIABLE_NAME.fullmatch(name))
                is_meant = bool(is_variable) and name in environment.missing[variable]
            else:
                is_meant = stays and name != variable and _has(command, name)
            if is_meant and (match[3] or not re.search(r"\s", value)):
                yield name, Fault(RULE, _in_value(command, variable, match), variable)


def _run_by_shell(command: Command) -> _Found:
    script = command.script
    functions = {each[0] for each in script.commands}
    words = [*(word for each in script.commands for word in each), *(text for _, text in script.assignments)]
    for name in {name: None for word in words for name in _RUN.findall(word) if name not in functions}:
        message = (
            f"The kubelet doesn't put in $({name}), so the shell runs {name} as a command, which gives "
            f"nothing. Write ${{{name}}}, and see that the variable is set."
        )
        yield name, Fault(RULE, message, f"$({name})")


def _left_in(text: str) -> Iterator[re.Match[str]]:
    return islice(_LEFT.finditer(text), _MOST_IN_A_WORD)


def _without_shell(text: str) -> str:
    """Text that no shell reads, with a command in backquotes written as `$(COMMAND)`."""
    return literal(_IN_BACKQUOTES.sub(r"$(\1)", text))


def _name(match: re.Match[str]) -> str:
    name = match[1] or match[2] or match[3]
    return _SUM if name.startswith("(") else name


def _needs_shell(match: re.Match[str]) -> bool:
    """Whether it is arithmetic or a well-known command, and no part of a longer script."""
    is_work = match[3] and (_name(match) == _SUM or _COMMAND.fullmatch(match[3]))
    return bool(is_work) and not re.search(r"\s", _LEFT.sub("", match.string))


def _has(command: Command, name: str) -> bool:
    return name in command.variables or name in PER_POD


def _in_word(command: Command, match: re.Match[str], outcome: str) -> str:
    """The cause, the outcome and the remedy."""
    name, has_shell = _name(match), command.script.has_shell
    is_defined = name in command.environment.values
    if has_shell:
        written = f"$({name.partition(' ')[0]})" if match[3] else f"${name}"
        return f"The shell doesn't expand {written} in single quotes, so {outcome}. Use double quotes."
    if not match[3]:
        can_refer = is_defined and not command.is_as_typed
        remedy = f"Write $({name}), which the kubelet expands." if can_refer else "Run it with `bash -c`."
        return f"No shell runs to expand ${name}, so {outcome}. {remedy}"
    if not VARIABLE_NAME.fullmatch(name):
        return f"No shell runs to expand $({name.partition(' ')[0]}), so {outcome}. Run it with `bash -c`."
    if command.is_as_typed:
        return f"submit passes $({name}) on as it is typed, so {outcome}. Use `bash -c` and ${{{name}}}."
    if is_defined:
        return f"$$ keeps the kubelet from expanding $({name}), so {outcome}. Write one $."
    return f"The container's env doesn't define $({name}), so {outcome}. Define it there."


def _in_value(command: Command, variable: str, match: re.Match[str], outcome: str = "") -> str:
    name, names = _name(match).partition(" ")[0], list(command.environment.values)
    is_above = name in names[: names.index(variable)]
    export = f"export {variable} in `bash -c`."
    if not match[3]:
        can_refer = is_above and not command.is_as_typed
        remedy = f"Write $({name}), which the kubelet expands." if can_refer else f"Instead, {export}"
        return f"Nothing expands ${name} in the value of {variable}. {outcome}{remedy}"
    if name == variable or is_above or command.is_as_typed or not VARIABLE_NAME.fullmatch(name):
        return f"$({name}) stays as text in the value of {variable}. {outcome}Instead, {export}"
    cause = "is defined only after it" if name in names else "is not in env"
    fact = f"$({name}) stays as text in the value of {variable}, as {name} {cause}."
    return f"{fact} {outcome}Define {name} above it, or {export}"
