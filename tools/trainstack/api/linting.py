"""The function behind `lint`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from trainstack.api.arguments import PathLike, checked, path_of
from trainstack.documents import Location, TrainstackError, did_you_mean
from trainstack.helm.constants import DEFAULT_KUBE_VERSION
from trainstack.kube.violations import Violation
from trainstack.lint.formats import FORMATS as REPORT_FORMATS
from trainstack.lint.formats import format_report, report_summary
from trainstack.lint.inputs.discovery import STDIN, Permission
from trainstack.lint.inputs.plain import read_stdin
from trainstack.lint.model import Finding, Gap, Report
from trainstack.lint.reference import describe_rules
from trainstack.lint.registry import all_rules as rule_ids
from trainstack.lint.runner import Linter, LintOptions
from trainstack.lint.settings import find_settings, settings_of

__all__ = [
    "DEFAULT_KUBE_VERSION",
    "KUSTOMIZE_PERMISSIONS",
    "REPORT_FORMATS",
    "Finding",
    "Gap",
    "Report",
    "describe_rules",
    "find_settings",
    "format_report",
    "lint",
    "report_summary",
    "rule_ids",
]

KUSTOMIZE_PERMISSIONS = tuple(each.value for each in Permission)


@checked
def lint(
    *paths: PathLike,
    bundle: str | os.PathLike[str] | Iterable[PathLike] | None = None,
    charts: PathLike | None = None,
    crds: Iterable[PathLike] = (),
    trainer_version: str | None = None,
    complete: bool = False,
    strict: bool = False,
    config: PathLike | None = None,
    enable: Iterable[str] = (),
    disable: Iterable[str] = (),
    fix: bool = False,
    values: Iterable[PathLike] = (),
    set_values: Iterable[str] = (),
    set_string: Iterable[str] = (),
    set_json: Iterable[str] = (),
    set_file: Iterable[str] = (),
    release_name: str | None = None,
    namespace: str | None = None,
    kube_version: str = DEFAULT_KUBE_VERSION,
    api_versions: Iterable[str] = (),
    kustomize_allow: Iterable[str] = (),
    show_secrets: bool = False,
) -> Report:
    """Check files, folders, charts, recipes or bundles. `bundle` is one path or several.

    A settings file is read only if `config` names it.
    """
    settings = settings_of(config, trainer_version)
    settings = settings.with_level(disable, "off", Location("--disable"))
    settings = settings.with_level(enable, "on", Location("--enable"))
    settings = replace(
        settings,
        strict=settings.strict or strict,
        complete=settings.complete or complete,
        crds=(*settings.crds, *map(Path, crds)),
        show_secrets=show_secrets,
    )
    sets = {"--set": set_values, "--set-string": set_string, "--set-json": set_json, "--set-file": set_file}
    bundles = [bundle] if isinstance(bundle, str | os.PathLike) else bundle or ()
    names, values_files = [os.fspath(each) for each in paths], [os.fspath(each) for each in values]
    options = LintOptions(
        names,
        settings,
        bundles=[Path(each) for each in bundles],
        charts=path_of(charts),
        values=values_files,
        set_flags=[(flag, text) for flag, texts in sets.items() for text in texts],
        release_name=release_name,
        namespace=namespace,
        kube_version=kube_version,
        api_versions=tuple(api_versions),
        kustomize_allow=frozenset(map(_permission, kustomize_allow)),
        stdin=_stdin(names, values_files, fix=fix),
    )
    report, fixable = _check(options)
    if not (fix or fixable):
        return report
    from trainstack.lint.fix import apply_fixes, with_fixable  # A clean run needn't load it.

    return apply_fixes(report, fixable, lambda: _check(options)) if fix else with_fixable(report, fixable)


def _check(options: LintOptions) -> tuple[Report, dict[Finding, Violation]]:
    linter = Linter(options)
    reading = linter.read()
    if reading.recipes:
        from trainstack.api.recipe_checks import check_recipes  # It loads the command `bundle`.

        reading = check_recipes(reading, linter.found.files, options.settings.excludes)
    return linter.check(reading)


def _permission(name: str) -> Permission:
    if name not in KUSTOMIZE_PERMISSIONS:
        remedy = did_you_mean(name, KUSTOMIZE_PERMISSIONS, listing="Valid")
        raise TrainstackError(f"'{name}' can't be allowed", Location("--kustomize-allow"), remedy)
    return Permission(name)


def _stdin(paths: Sequence[str], values: Sequence[str], *, fix: bool) -> bytes:
    if STDIN in paths and STDIN in values:
        raise TrainstackError("stdin can be an input or a values file, not both")
    if STDIN in paths and fix:
        raise TrainstackError("--fix can't change stdin", remedy="Name the file instead.")
    return read_stdin() if STDIN in (*paths, *values) else b""
