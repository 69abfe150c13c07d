"""`trainstack lint`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trainstack import api
from trainstack.cli.shared import format_flag, print_notes, show_secrets_flag

_PATH = click.Path(path_type=Path)


def _explain(context: click.Context, _: click.Parameter, rule: str | bool | None) -> None:
    if rule and not context.resilient_parsing:
        click.echo(api.describe_rules(rule if isinstance(rule, str) else None), nl=False)
        context.exit()


def _complete_rule(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    return [id for id in api.rule_ids() if id.startswith(start)]


def _repeatable(*names: str, help: str, **more: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(*names, multiple=True, help=f"{help} Repeatable.", **more)


_RULE: dict[str, Any] = {"metavar": "RULE", "shell_complete": _complete_rule}
_PRINTS: dict[str, Any] = {"callback": _explain, "is_eager": True, "expose_value": False}


@click.command("lint")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@format_flag(*api.REPORT_FORMATS)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Make the safe repairs in place, and report what remains.")
@_repeatable("--bundle", type=_PATH, metavar="DIR", help="Join jobs with this bundle's runtimes and machine.")
@click.option(
    "--complete", is_flag=True, help="The inputs are everything: a missing runtime, or a ${VAR}, is an error."
)
@_repeatable("--crds", type=_PATH, help="A file or folder of CRDs to enforce.")
@click.option(
    "--trainer-version", metavar="VERSION", help="Such as 2.2. [default: the bundle's, else the catalog's]"
)
@click.option(
    "--charts", type=_PATH, metavar="DIR", help="A bundle's upstream charts, as folders or archives."
)
@_repeatable("--values", "-f", metavar="FILE", help="A chart's values, as for helm.")
@_repeatable("--set", "set_values", metavar="PATH=VALUE", help="As for helm.")
@_repeatable("--set-string", metavar="PATH=TEXT", help="As for helm.")
@_repeatable("--set-json", metavar="PATH=JSON", help="As for helm.")
@_repeatable("--set-file", metavar="PATH=FILE", help="As for helm.")
@click.option("--release-name", metavar="NAME", help="The name that a chart is rendered with.")
@click.option(
    "--namespace", "-n", metavar="NAME", help="The namespace that a chart is rendered in. [default: default]"
)
@click.option(
    "--kube-version",
    metavar="VERSION",
    default=api.DEFAULT_KUBE_VERSION,
    show_default=True,
    help="The cluster's version, as charts see it.",
)
@_repeatable("--api-versions", metavar="GROUP/VERSION", help="More APIs that the cluster has.")
@_repeatable(
    "--kustomize-allow",
    type=click.Choice(api.KUSTOMIZE_PERMISSIONS),
    help="What building a kustomization may fetch, run or read.",
)
@click.option(
    "--config", type=_PATH, metavar="FILE", help="The settings. [default: the nearest .trainstack-lint.yaml]"
)
@_repeatable("--enable", help="Switch on a rule, such as an opt-in one.", **_RULE)
@_repeatable("--disable", help="Switch off a rule, or a family as 'job/*'.", **_RULE)
@show_secrets_flag
@click.option("--explain", help="Print a rule's text and examples, and exit.", **_RULE, **_PRINTS)
@click.option("--list-rules", is_flag=True, help="List the rules, and exit.", **_PRINTS)
def command(paths: tuple[str, ...], form: str, config: Path | None, **keywords: Any) -> None:
    """Check manifests, charts, kustomizations, recipes and bundles.

    A PATH is a file, a folder, a chart (a folder or a .tgz), a bundle, or - for stdin. The exit status is 1
    if there is an error, or with --strict any finding.

    \b
    Examples:
      trainstack lint jobs/ --bundle bundle
      trainstack lint ./chart --values prod.yaml --set image.tag=v2
      trainstack lint bundle --charts pulled/ --strict
      trainstack lint . --bundle bundles/east --bundle bundles/west
      envsubst < job.yaml | trainstack lint - --complete --format github
      trainstack lint --explain hook/deleted-on-success
    """
    report = api.lint(*paths, config=config or api.find_settings(Path()), **keywords)
    click.echo(api.format_report(report, form), nl=False)
    if form not in ("text", "json"):
        print_notes(report.notes)
        click.echo(api.report_summary(report), err=True)
    raise click.exceptions.Exit(int(report.failed))
