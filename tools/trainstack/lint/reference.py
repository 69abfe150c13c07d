"""The rules' own texts, as `--explain`, `--list-rules` and docs/rules.md show them.

`python -m trainstack.lint.reference > docs/rules.md` writes the reference.
"""

import re
import shlex
from dataclasses import dataclass

from trainstack.documents import TrainstackError
from trainstack.lint import registry

_FENCE = re.compile(r"^```(\w*)(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
_INTRODUCTION = """\
# Lint rules

<!-- Generated from the rules' pages by `python -m trainstack.lint.reference`. -->

`trainstack lint --explain RULE` prints any one of these. [lint.md](lint.md) says how to switch a rule
off or change its severity. The tests run every example. In them, `bundle` is the folder that
`trainstack bundle h100-eks-training -o bundle` writes.
"""


@dataclass(frozen=True)
class Example:
    """One fenced block of a page."""

    text: str
    file: str | None
    arguments: list[str]


def examples(rule_id: str, section: str) -> list[Example]:
    """The blocks under `## Wrong` or `## Right`."""
    body = registry.page(rule_id).text.partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    return [_example(match) for match in _FENCE.finditer(body)]


def describe_rules(pattern: str | None = None) -> str:
    """The page of a rule, those of a family such as `hook/*`, or with None a line for each rule."""
    if not pattern:
        rules = registry.all_rules()
        width = max(map(len, rules))
        return "".join(f"{id:{width}}  {_level(id):13}  {registry.page(id).summary}\n" for id in rules)
    if not (ids := registry.select(pattern)):
        raise TrainstackError(registry.unknown_rule(pattern))
    return "\n".join(_section(id, 1) for id in ids)


def reference() -> str:
    """The text of docs/rules.md."""
    rules = registry.all_rules()
    rows = "".join(
        f"| [{rule}](#{rule.replace('/', '')}) | {_level(rule)} | {registry.page(rule).summary} |\n"
        for rule in rules
    )
    table = f"| Rule | Severity | Finds |\n|---|---|---|\n{rows}"
    return "\n".join((_INTRODUCTION, table, *(_section(rule, 2) for rule in rules)))


def _level(rule: str) -> str:
    page = registry.page(rule)
    return f"{page.severity}, opt-in" if page.opt_in else page.severity


def _section(rule: str, depth: int) -> str:
    page = _FENCE.sub(_captioned, registry.page(rule).text)
    page = re.sub(r"^## (?=Wrong$|Right$)", "#" * (depth + 1) + " ", page, flags=re.MULTILINE)
    return f"{'#' * depth} {rule}\n\nSeverity: {_level(rule)}.\n\n{page}"


def _example(match: re.Match[str]) -> Example:
    options = dict(word.split("=", 1) for word in shlex.split(match[2]))
    return Example(match[3], options.get("file"), shlex.split(options.get("args", "")))


def _captioned(match: re.Match[str]) -> str:
    """A block with its file and arguments as a caption, since Markdown hides an info string."""
    example = _example(match)
    parts = [f"`{example.file}`"] if example.file else []
    parts += [f"linted with `{shlex.join(example.arguments)}`"] if example.arguments else []
    caption, block = ", ".join(parts), f"```{match[1]}\n{example.text}```"
    return f"{caption[0].upper()}{caption[1:]}:\n\n{block}" if caption else block


if __name__ == "__main__":
    print(reference(), end="")
