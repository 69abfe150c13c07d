"""The table of rule families, and each rule's page.

A rule's page is `rules/pages/FAMILY/NAME.md`: a one-sentence summary, a blank line, why it
matters, then `## Wrong` and `## Right`. The fenced blocks of each section are run as a test:
Wrong must give this rule, and Right no finding at all. A block's info string says how::

    ```yaml                          a plain file
    ```yaml args="--complete"        with these arguments of `trainstack lint`
    ```yaml file=chart/values.yaml   at this path; a section may have several blocks

A folder named `chart` becomes a chart. Without `args`, or if they start with an option, the
input is that chart, else the example's whole folder. `--bundle bundle` is h100-eks-training.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from trainstack.documents import did_you_mean
from trainstack.lint.model import Problem, Rule, Run, Unchecked

FAMILIES = (
    "yaml",
    "schema",
    "admission",
    "hook",
    "release",
    "job",
    "values",
)
"""The modules of `lint.rules`, in the order of the reference."""

PAGES = Path(__file__).parent / "rules" / "pages"


class Family(Protocol):
    """What a module of `lint.rules` provides."""

    RULES: tuple[Rule, ...]

    def check(self, run: Run) -> Iterator[Problem | Unchecked]: ...


def family(name: str) -> Family:
    return cast(Family, import_module(f"trainstack.lint.rules.{name}"))


@cache
def all_rules() -> Mapping[str, Rule]:
    """Every rule by id."""
    return {rule.id: rule for name in FAMILIES for rule in family(name).RULES}


def select(pattern: str) -> tuple[str, ...]:
    """The ids that a rule id or `FAMILY/*` stands for. Empty if it is unknown."""
    if pattern.endswith("/*"):
        return tuple(id for id in all_rules() if id.startswith(pattern[:-1]))
    return (pattern,) if pattern in all_rules() else ()


def unknown_rule(pattern: str) -> str:
    """The message for a rule id that does not exist."""
    same_name = [id for id in all_rules() if id.partition("/")[2] == pattern.rpartition("/")[2]]
    # A whole family is no answer to the slip in one rule's name.
    means_family = "*" in pattern or not pattern.partition("/")[2]
    choices = [f"{name}/*" for name in FAMILIES] if means_family else list(all_rules())
    hint = f"Did you mean '{same_name[0]}'?" if same_name else did_you_mean(pattern, choices)
    return f"There is no rule '{pattern}'. {hint or 'Run `trainstack lint --list-rules`.'}"


@cache
def page(rule_id: str) -> str:
    """A rule's text, in Markdown."""
    return (PAGES / f"{rule_id}.md").read_text(encoding="utf-8")


def summary(rule_id: str) -> str:
    """The first paragraph of a rule's page, on one line."""
    return " ".join(page(rule_id).partition("\n\n")[0].split())
