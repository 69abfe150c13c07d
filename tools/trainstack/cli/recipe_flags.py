"""The flags that say what a recipe file says, shared by every command that resolves a recipe."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce, wraps
from typing import Any

import click
from click.shell_completion import CompletionItem

from trainstack import api
from trainstack.cli.shared import print_notes

Command = Callable[..., None]

_TOLERATION = re.compile(r"([^=:]+)(?:=([^:]*))?(?::(.+))?")


@dataclass(frozen=True, eq=False, repr=False)
class Flag:
    usage: str
    """Its names, the main one first, and then a word for its value."""
    field: str
    """Its place in a recipe's `spec`, such as `criteria.service`."""
    help: str
    gather: Callable[[Sequence[str], api.Location], Any] | None = None
    """Turns the texts of a repeatable flag into the field's value."""
    type: "click.ParamType[Any]" = click.STRING

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def parameter(self) -> str:
        """What click calls its value."""
        return self.field.replace(".", "_")


def _texts(texts: Sequence[str], where: api.Location) -> list[str]:
    return list(texts)


def _items(texts: Sequence[str], where: api.Location) -> list[str]:
    """Commas separate items too."""
    return [item.strip() for text in texts for item in text.split(",")]


def _labels(texts: Sequence[str], where: api.Location) -> dict[str, str]:
    labels: dict[str, str] = {}
    for item in _items(texts, where):
        key, equals, value = item.partition("=")
        if not equals:
            remedy = "Write it as pool=gpu, for example."
            raise api.TrainstackError(f"'{item}' is not KEY=VALUE", where, remedy)
        if labels.setdefault(key, value) != value:
            remedy = "A node's label has one: keep one."
            raise api.TrainstackError(f"'{key}' is given two values", where, remedy)
    return labels


def _tolerations(texts: Sequence[str], where: api.Location) -> list[dict[str, str]]:
    return [
        {"operator": "Exists"} if each == "*" else _toleration(each, where) for each in _items(texts, where)
    ]


def _toleration(text: str, where: api.Location) -> dict[str, str]:
    if not (match := _TOLERATION.fullmatch(text)):
        remedy = "Write KEY=VALUE:EFFECT or KEY:EFFECT."
        raise api.TrainstackError(f"'{text}' is not a toleration", where, remedy)
    key, value, effect = match.groups()
    operator = "Exists" if value is None else "Equal"
    fields = {"key": key, "operator": operator, "value": value, "effect": effect}
    return {name: each for name, each in fields.items() if each}


def _node_flags(group: str, pods: str) -> tuple[Flag, Flag]:
    flag, field = f"--{group}-node", f"scheduling.{group}"
    taint = f"A taint that {pods} tolerate."
    return (
        Flag(f"{flag}-selector KEY=VALUE", f"{field}.nodeSelector", f"Where {pods} run.", _labels),
        Flag(f"{flag}-toleration KEY[=VALUE][:EFFECT]", f"{field}.tolerations", taint, _tolerations),
    )


_PATH = click.Path()
CATALOG_FLAGS = (
    Flag("--data DIR", "data", "Lay a team's catalog over the built-in one.", _texts, _PATH),
    Flag("--catalog DIR", "catalog", "Replace the built-in catalog, with AICR's for example.", type=_PATH),
)
RECIPE_FLAGS = (
    Flag("--service NAME", "criteria.service", "The Kubernetes service, such as eks."),
    Flag("--accelerator --gpu NAME", "criteria.accelerator", "The GPU, such as h100."),
    Flag("--os NAME", "criteria.os", "The nodes' OS. Default: the catalog's for the service."),
    Flag("--intent NAME", "criteria.intent", "training (the built-in default) or inference."),
    Flag("--platform NAME", "criteria.platform", "kubeflow (the built-in default)."),
    Flag("--machine NAME", "criteria.machine", "The instance type. Default: the catalog's for the GPU."),
    *CATALOG_FLAGS,
    Flag("--with NAME", "with", "Add an optional component, such as monitoring or kueue.", _items),
    Flag("--trainer-version VERSION", "trainerVersion", "Such as 2.2. Default: the catalog's."),
    Flag("--values -f COMPONENT:FILE", "values", "Merge a values file.", _texts),
    Flag(
        "--set COMPONENT:PATH=VALUE",
        "set",
        "Set a value as Helm does. enabled=false drops the component.",
        _texts,
    ),
    Flag("--set-string COMPONENT:PATH=VALUE", "setString", "Set a value as text.", _texts),
    Flag("--set-json COMPONENT:PATH=JSON", "setJson", "Set a value from JSON.", _texts),
    *_node_flags("system", "controllers"),
    *_node_flags("accelerated", "GPU pods"),
    Flag("--workload-namespace NAME", "workloadNamespaces", "Where TrainJobs run. Default: default.", _items),
    Flag("--drop-runtime NAME", "dropRuntimes", "Leave a runtime out.", _items),
    Flag("--external COMPONENT", "external", "The cluster has it already: leave it alone.", _items),
    Flag("--registry MIRROR", "registry", "Pull every image from this registry."),
    Flag(
        "--pull-secret NAME",
        "pullSecrets",
        "A Secret with which every chart and runtime pulls images.",
        _items,
    ),
    Flag("--seed-secret NAME", "seedSecret", "Use this Secret, with a key `seed`, for Flux, and make none."),
    Flag("--nodes N", "criteria.nodes", "For AICR catalogs: the number of GPU nodes.", type=click.INT),
    Flag(
        "--workload-selector KEY=VALUE",
        "scheduling.workloadSelector",
        "For AICR catalogs: labels of training pods.",
        _labels,
    ),
    Flag(
        "--workload-gate TAINT", "scheduling.workloadGate", "For AICR catalogs: the taint of untuned nodes."
    ),
)
BUNDLE_FLAGS = (
    Flag(
        "--deployer -d NAME", "deployer", f"One of {', '.join(api.DEPLOYERS)}. Default: {api.DEPLOYERS[0]}."
    ),
    Flag("--repo URL", "repo", "For argocd and fluxcd: the Git repository that will hold the bundle."),
    Flag("--repo-path DIR", "repoPath", "The bundle's folder in that repository. Default: its root."),
    Flag("--revision BRANCH", "revision", "The branch, refs/tags/TAG or commit. Default: main."),
    Flag("--release-name NAME", "releaseName", "For chart: the release. Default: kubeflow-trainer."),
    Flag(
        "--namespace -n NAME",
        "namespace",
        "For chart: its namespace (kubeflow-system). For argocd and fluxcd: their own.",
    ),
    Flag(
        "--charts DIR",
        "charts",
        "Pulled charts, to check values against and for the chart deployer.",
        type=_PATH,
    ),
)

_SIGNING = "trainstack doesn't sign bundles. Sign checksums.txt with your own tool."
_PUSHING = "trainstack doesn't push bundles to a registry. Push the folder with your own tool."
_SNAPSHOTS = "trainstack doesn't read cluster snapshots. Give criteria, then run `trainstack preflight`."
# AICR's flags for what trainstack lacks, and what to do instead. With no remedy, the command goes on.
_LACKING = {
    "--snapshot -s VALUE": _SNAPSHOTS,
    "--kubeconfig -k VALUE": _SNAPSHOTS,
    "--attest": _SIGNING,
    "--certificate-identity-regexp VALUE": _SIGNING,
    "--insecure-tls": _PUSHING,
    "--plain-http": _PUSHING,
    "--image-refs VALUE": _PUSHING,
    "--debug": None,
    "--log-json": None,
}


def spec_flags(*flags: Flag) -> Callable[[Command], Command]:
    """Add flags to a command, which takes them all as its one argument `spec`."""

    def decorate(function: Command) -> Command:
        @wraps(function)
        def with_spec(**arguments: object) -> None:
            spec = _spec({flag: arguments.pop(flag.parameter) for flag in flags})
            function(spec=spec, **arguments)

        for flag in reversed(flags):
            *names, metavar = flag.usage.split()
            click.option(
                *names,
                flag.parameter,
                metavar=metavar,
                multiple=bool(flag.gather),
                type=flag.type,
                help=flag.help + (" Repeatable." if flag.gather else ""),
                shell_complete=_complete_value if flag.type is click.STRING else None,
            )(with_spec)
        return with_spec

    return decorate


def _spec(given: Mapping[Flag, Any]) -> api.Spec:
    data: dict[str, Any] = {}
    for flag, value in given.items():
        if value not in (None, ()):
            *parents, key = flag.field.split(".")
            fields = reduce(lambda outer, name: outer.setdefault(name, {}), parents, data)
            fields[key] = flag.gather(value, api.Location(flag.name)) if flag.gather else value

    def flag_of(path: Sequence[str | int]) -> str:
        field = ".".join(map(str, path)) + "."
        return next((flag.name for flag in given if field.startswith(f"{flag.field}.")), "flags")

    return api.Spec(data, flag_of)


def aicr_flags(function: Command) -> Command:
    """Add the hidden flags that only tell AICR's users what to do instead."""
    for usage, remedy in _LACKING.items():
        names, is_flag = usage.removesuffix(" VALUE").split(), not usage.endswith(" VALUE")
        answer = partial(_answer, remedy)
        click.option(*names, is_flag=is_flag, hidden=True, expose_value=False, callback=answer)(function)
    return function


def _answer(remedy: str | None, ctx: click.Context, param: click.Parameter, value: object) -> None:
    if value and not ctx.resilient_parsing:
        if remedy:
            raise api.TrainstackError("this AICR flag is not supported", api.Location(param.opts[0]), remedy)
        print_notes([f"trainstack has no {param.opts[0]}, so it does nothing."])


def complete_recipe(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    names = [CompletionItem(name) for name in _offer_so_far(ctx).recipes if name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


def _complete_value(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    values = _offer_so_far(ctx).choices.get(param.opts[0].removeprefix("--"), ())
    return [value for value in values if value.startswith(typed)]


def _offer_so_far(ctx: click.Context) -> "api.Offer":
    try:
        return api.list_recipes(_spec({flag: ctx.params.get(flag.parameter) for flag in CATALOG_FLAGS}))
    except api.TrainstackError:
        return api.list_recipes()


def recipe_option(function: Command) -> Command:
    """`-r FILE`, and AICR's `--criteria FILE`, as the tuple `named`."""
    names = ("-r", "--recipe", "-c", "--criteria", "named")
    option = click.option(
        *names, multiple=True, metavar="RECIPE", help="The same as RECIPE.", shell_complete=complete_recipe
    )
    return option(function)
