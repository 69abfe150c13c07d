"""The flags that say what a recipe file says, shared by every command that resolves a recipe."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from trainstack.documents import FieldPath, Location, TrainstackError
from trainstack.documents.assignments import assign
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.criteria import offered
from trainstack.recipe.layers import CRITERIA
from trainstack.recipe.model import Recipe
from trainstack.recipe.request import named_criteria
from trainstack.recipe.resolver import Resolver

F = TypeVar("F", bound=Callable[..., Any])

# A flag's names, the field of a recipe's `spec` that it sets, its metavar, and its help.
# A metavar that ends in "..." marks a flag that can be repeated.
Flag = tuple[str, str, str, str]

CATALOG_FLAGS: tuple[Flag, ...] = (
    ("--data", "data", "DIR...", "Lay a team's catalog over the built-in one."),
    ("--catalog", "catalog", "DIR", "Replace the built-in catalog, with AICR's for example."),
)
RECIPE_FLAGS: tuple[Flag, ...] = (
    ("--service", "criteria.service", "NAME", "The Kubernetes service, such as eks."),
    ("--accelerator --gpu", "criteria.accelerator", "NAME", "The GPU, such as h100."),
    ("--os", "criteria.os", "NAME", "The nodes' OS. Default: the catalog's for the service."),
    ("--intent", "criteria.intent", "NAME", "training (the built-in default) or inference."),
    ("--platform", "criteria.platform", "NAME", "kubeflow (the built-in default)."),
    ("--machine", "criteria.machine", "NAME", "The instance type. Default: the catalog's for the GPU."),
    *CATALOG_FLAGS,
    ("--with", "with", "NAME...", "Add an optional component, such as monitoring or kueue."),
    ("--trainer-version", "trainerVersion", "VERSION", "2.2, 2.3 (the default) or 2.4."),
    ("--values -f", "values", "COMPONENT:FILE...", "Merge a values file."),
    (
        "--set",
        "set",
        "COMPONENT:PATH=VALUE...",
        "Set a value as Helm does. enabled=false drops the component.",
    ),
    ("--set-string", "setString", "COMPONENT:PATH=VALUE...", "Set a value as text."),
    ("--set-json", "setJson", "COMPONENT:PATH=JSON...", "Set a value from JSON."),
    ("--system-node-selector", "scheduling.system.nodeSelector", "KEY=VALUE...", "Where controllers run."),
    (
        "--system-node-toleration",
        "scheduling.system.tolerations",
        "KEY[=VALUE][:EFFECT]...",
        "A taint that controllers tolerate.",
    ),
    (
        "--accelerated-node-selector",
        "scheduling.accelerated.nodeSelector",
        "KEY=VALUE...",
        "Where GPU pods run.",
    ),
    (
        "--accelerated-node-toleration",
        "scheduling.accelerated.tolerations",
        "KEY[=VALUE][:EFFECT]...",
        "A taint that GPU pods tolerate.",
    ),
    ("--workload-namespace", "workloadNamespaces", "NAME...", "Where TrainJobs run. Default: default."),
    ("--drop-runtime", "dropRuntimes", "NAME...", "Leave a runtime out."),
    ("--seed-secret", "seedSecret", "NAME", "Use this Secret, with a key `seed`, for Flux, and make none."),
    ("--nodes", "criteria.nodes", "N", "For AICR catalogs: the number of GPU nodes."),
    (
        "--workload-selector",
        "scheduling.workloadSelector",
        "KEY=VALUE...",
        "For AICR catalogs: labels of training pods.",
    ),
    ("--workload-gate", "scheduling.workloadGate", "TAINT", "For AICR catalogs: the taint of untuned nodes."),
)
BUNDLE_FLAGS: tuple[Flag, ...] = (
    ("--deployer -d", "deployer", "NAME", "helm (the default), chart, argocd or fluxcd."),
    ("--repo", "repo", "URL", "For argocd and fluxcd: the Git repository that will hold the bundle."),
    ("--repo-path", "repoPath", "DIR", "The bundle's folder in that repository. Default: its root."),
    ("--revision", "revision", "BRANCH", "The branch, refs/tags/TAG or commit. Default: main."),
    ("--release-name", "releaseName", "NAME", "For chart: the release. Default: kubeflow-trainer."),
    (
        "--namespace -n",
        "namespace",
        "NAME",
        "For chart: its namespace (kubeflow-system). For argocd and fluxcd: their own.",
    ),
    ("--charts", "charts", "DIR", "Pulled charts, to check values against and for the chart deployer."),
    ("--registry", "registry", "MIRROR", "Pull every image from this registry."),
)
_ALL = {flag[1].replace(".", "_"): flag for flag in (*RECIPE_FLAGS, *BUNDLE_FLAGS)}
_TOLERATION = re.compile(r"([^=:]+)(?:=([^:]*))?(?::(.+))?")


def flags(*tables: Iterable[Flag]) -> Callable[[F], F]:
    """Add flags to a command, which takes them as `**given`."""

    def decorate(function: F) -> F:
        for names, field, metavar, text in reversed([flag for table in tables for flag in table]):
            repeated = metavar.endswith("...")
            function = click.option(
                *names.split(),
                field.replace(".", "_"),
                metavar=metavar.removesuffix("..."),
                multiple=repeated,
                type=int if metavar == "N" else click.Path() if metavar.startswith("DIR") else str,
                help=text + (" Repeatable." if repeated else ""),
                shell_complete=_complete_value if field.startswith("criteria.") or field == "with" else None,
            )(function)
        return function

    return decorate


def resolver_for(given: Mapping[str, Any]) -> Resolver:
    """A resolver that lays the flags over each recipe."""
    spec: dict[str, Any] = {}
    for key, value in given.items():
        if value not in (None, ()):
            spec = assign(spec, tuple(_ALL[key][1].split(".")), _parsed(_ALL[key], value))
    return Resolver(spec, _flag_of)


def recipe_option(function: F) -> F:
    """`-r FILE`, and AICR's `--criteria FILE`, as the tuple `named`."""
    text = "The same as RECIPE."
    names = ("-r", "--recipe", "-c", "--criteria", "named")
    return click.option(*names, multiple=True, metavar="RECIPE", help=text, shell_complete=complete_recipe)(
        function
    )


def resolve_one(recipes: Iterable[str | None], given: Mapping[str, Any]) -> Recipe:
    """The one recipe that a command names, or that its flags describe. Its remarks go to stderr."""
    names = [each for each in recipes if each is not None]
    if len(names) > 1:
        raise click.UsageError(f"This command takes one recipe, and was given {', '.join(names)}.")
    recipe = resolver_for(given)(names[0] if names else None)
    for remark in recipe.remarks:
        click.echo(f"note: {remark}", err=True)
    return recipe


def complete_recipe(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    names = [CompletionItem(name) for name in named_criteria(_catalog_so_far(ctx)) if name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


def _complete_value(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    catalog, key = _catalog_so_far(ctx), (param.name or "").removeprefix("criteria_")
    values = offered(catalog)[key] if key in CRITERIA else sorted(catalog.mixins) if key == "with" else []
    return [value for value in values if value.startswith(typed)]


def _catalog_so_far(ctx: click.Context) -> Catalog:
    try:
        replacement = ctx.params.get("catalog")
        return Catalog(
            Path(replacement) if replacement else None, [Path(each) for each in ctx.params.get("data") or ()]
        )
    except TrainstackError:
        return Catalog()


def _flag_of(path: FieldPath) -> str:
    field = ".".join(map(str, path)) + "."
    return next(
        (names.split()[0] for names, own, _, _ in _ALL.values() if field.startswith(f"{own}.")), "flags"
    )


def _parsed(flag: Flag, value: Any) -> Any:
    """A flag's value as a recipe file would hold it."""
    names, _, metavar, _ = flag
    if not isinstance(value, tuple):
        return value
    if metavar.startswith(("COMPONENT", "DIR")):
        return list(value)
    items, where = [item.strip() for each in value for item in each.split(",")], Location(names)
    if metavar.startswith("KEY["):
        return [_toleration(item, where) for item in items]
    return _labels(items, where) if metavar.startswith("KEY=") else items


def _labels(items: list[str], where: Location) -> dict[str, str]:
    labels: dict[str, str] = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not equals:
            raise TrainstackError(f"'{item}' is not KEY=VALUE", where, "Write it as pool=gpu, for example.")
        if labels.setdefault(key, value) != value:
            raise TrainstackError(f"'{key}' is given two values", where, "A node's label has one: keep one.")
    return labels


def _toleration(text: str, where: Location) -> dict[str, str]:
    if text == "*":
        return {"operator": "Exists"}
    if not (match := _TOLERATION.fullmatch(text)):
        raise TrainstackError(f"'{text}' is not a toleration", where, "Write KEY=VALUE:EFFECT or KEY:EFFECT.")
    key, value, effect = match.groups()
    fields = {
        "key": key,
        "operator": "Exists" if value is None else "Equal",
        "value": value,
        "effect": effect,
    }
    return {name: each for name, each in fields.items() if each}
