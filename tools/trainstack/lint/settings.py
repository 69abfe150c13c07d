"""The settings of a run, and the file that a team keeps them in."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from trainstack.documents import Location, TrainstackError, did_you_mean, read_file, spelling, without_nulls
from trainstack.documents.schema import Schema
from trainstack.kube.manifest import Locator, below
from trainstack.lint import registry
from trainstack.trainer.versions import TrainerVersion, named

SETTINGS_FILES = (".trainstack-lint.yaml", ".trainstack-lint.yml")

SCHEMA = Schema(Path(__file__).with_name("settings.schema.json"))

Level = Literal["error", "warning", "on", "off"]

# YAML reads an unquoted `on` as true.
_SWITCHES: dict[str, Level] = {"true": "on", "false": "off"}


@dataclass(frozen=True, eq=False, repr=False)
class Ignore:
    """Rules that are not reported in some files, or for some objects. Patterns are globs."""

    rules: frozenset[str]
    files: tuple[str, ...] | None = None
    objects: tuple[str, ...] | None = None
    """None matches everything, and an empty list nothing."""


@dataclass(frozen=True, eq=False, repr=False)
class ChartUse:
    """One way in which a team installs a chart."""

    chart: Path
    values: tuple[Path, ...] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)
    set_files: Mapping[str, Path] = field(default_factory=dict)
    release_name: str | None = None
    namespace: str | None = None
    locate: Locator = lambda path: Location("")
    """Finds the entry's fields in the settings file."""


@dataclass(frozen=True, eq=False, repr=False)
class LintSettings:
    """How to judge the inputs. File patterns are relative to `root`."""

    strict: bool = False
    complete: bool = False
    trainer_version: TrainerVersion | None = None
    """None means the bundle's version, else the default."""
    crds: tuple[Path, ...] = ()
    levels: Mapping[str, Level] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    ignore: tuple[Ignore, ...] = ()
    bundles: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    """For each pattern, the bundles that those files are checked against."""
    charts: tuple[ChartUse, ...] = ()
    root: Path = Path()
    show_secrets: bool = False
    """Only a flag sets it, so that no file in a repository can."""

    def is_on(self, rule: str) -> bool:
        level = self.levels.get(rule)
        return level != "off" if level else not registry.page(rule).opt_in

    def with_level(self, patterns: Iterable[str], level: Level, where: Location) -> "LintSettings":
        """These settings with some rules, or families such as `job/*`, at another level."""
        levels = {id: level for pattern in patterns for id in _rule_ids(pattern, where)}
        return replace(self, levels={**self.levels, **levels})

    def excludes(self, path: Path) -> bool:
        return self._matches(str(path), self.exclude)

    def ignores(self, rule: str, file: str, title: str) -> bool:
        """`title` is the object's `Kind/name`, if there is an object."""
        return any(
            rule in entry.rules
            and (entry.files is None or self._matches(file, entry.files))
            and (entry.objects is None or any(fnmatchcase(title, each) for each in entry.objects))
            for entry in self.ignore
        )

    def bundles_of(self, file: str) -> tuple[Path, ...] | None:
        """The bundles of the longest pattern that names the file. None if no pattern does."""
        matching = [pattern for pattern in self.bundles if self._matches(file, (pattern,))]
        return self.bundles[max(matching, key=len)] if matching else None

    def uses_of(self, chart: Path) -> list[ChartUse]:
        return [use for use in self.charts if use.chart.resolve() == chart.resolve()]

    def _matches(self, file: str, patterns: tuple[str, ...]) -> bool:
        """Whether a pattern names the file or a folder above it; without a slash, at any depth."""
        if not patterns:
            return False
        name = f"/{Path(os.path.relpath(file, self.root)).as_posix()}/"
        return any(fnmatchcase(name, glob) for pattern in patterns for glob in _globs(pattern))


def find_settings(start: Path) -> Path | None:
    """The settings file in `start`, or in a folder above it up to the top of the git repository."""
    for folder in (start.resolve(), *start.resolve().parents):
        found = [folder / name for name in SETTINGS_FILES if (folder / name).is_file()]
        if len(found) > 1:
            cause = f"there is also a {found[1].name}"
            raise TrainstackError(cause, Location(str(found[0])), "Keep one of them.")
        if found:
            return Path(os.path.relpath(found[0]))
        if (folder / ".git").exists():
            break
    return None


def settings_of(config: str | os.PathLike[str] | None, trainer_version: str | None) -> LintSettings:
    """What `--config` and `--trainer-version` say."""
    settings = LintSettings() if config is None else read_settings(Path(config))
    if trainer_version is None:
        return settings
    return replace(settings, trainer_version=named(trainer_version, Location("--trainer-version")))


def read_settings(file: Path) -> LintSettings:
    """The settings in a file. An unknown key or rule id is an error."""
    documents, root = read_file(file), file.parent
    if len(documents) > 1:
        raise TrainstackError("a settings file holds one document", documents[1].locate())
    if not documents:
        return LintSettings(root=root)
    data, locate = without_nulls(documents[0].data, keep=("overrides",)), documents[0].locate
    SCHEMA.check(data, "settings", locate)
    version, rules, bundles = data.get("trainerVersion"), data.get("rules", {}), data.get("bundles", {})
    trainer = named(spelling(version), locate(("trainerVersion",))) if version else None
    settings = LintSettings(data.get("strict", False), data.get("complete", False), trainer, root=root)
    # A family comes first, so that a rule's own entry wins.
    for pattern in sorted(rules, key=lambda pattern: not pattern.endswith("/*")):
        level = _SWITCHES.get(spelling(rules[pattern]), rules[pattern])
        settings = settings.with_level([pattern], level, locate(("rules", pattern)))
    ignored, charts = enumerate(documents[0].data.get("ignore") or ()), enumerate(data.get("charts", ()))
    ignore = tuple(_ignore(entry, locate(("ignore", at, "rules"))) for at, entry in ignored)
    for pattern in bundles:
        if "/" in pattern.rstrip("/") and not set(pattern) & set("*?["):
            _existing(root, pattern.lstrip("/"), locate(("bundles", pattern)))
    return replace(
        settings,
        crds=tuple(root / path for path in _texts(data, "crds")),
        exclude=_texts(data, "exclude"),
        ignore=ignore,
        bundles={pattern: tuple(root / each for each in _texts(bundles, pattern)) for pattern in bundles},
        charts=tuple(_chart_use(entry, root, below(locate, ("charts", at))) for at, entry in charts),
    )


def _ignore(entry: Mapping[str, Any], where: Location) -> Ignore:
    rules = frozenset(id for pattern in _texts(entry, "rules") for id in _rule_ids(pattern, where))
    return Ignore(rules, *(_texts(entry, key) if key in entry else None for key in ("files", "objects")))


def _chart_use(entry: Mapping[str, Any], root: Path, locate: Locator) -> ChartUse:
    return ChartUse(
        _existing(root, entry["path"], locate(("path",))),
        tuple(root / each for each in _texts(entry, "values")),
        entry.get("overrides", {}),
        {key: root / name for key, name in entry.get("setFile", {}).items()},
        entry.get("releaseName"),
        entry.get("namespace"),
        locate,
    )


def _existing(root: Path, name: str, where: Location) -> Path:
    """A misspelt path would otherwise just never match."""
    path = root / name
    if not os.path.exists(path):
        siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        remedy = did_you_mean(path.name, siblings) or "Paths are relative to the settings file."
        raise TrainstackError(f"there is no file or folder '{name}'", where, remedy)
    return path


def _texts(fields: Mapping[str, Any], key: str) -> tuple[str, ...]:
    """One text counts as a list of one, and a null as an empty list."""
    value = fields.get(key)
    return (value,) if isinstance(value, str) else tuple(value or ())


def _rule_ids(pattern: str, where: Location) -> tuple[str, ...]:
    if not (ids := registry.select(pattern)):
        raise TrainstackError(registry.unknown_rule(pattern), where)
    return ids


def _globs(pattern: str) -> tuple[str, ...]:
    if pattern in (".", "./"):
        return ("/*",)
    core = pattern.removeprefix("./").strip("/")
    anchored = "/" in pattern.rstrip("/")
    return (f"/{core}/*", f"/{core.replace('**/', '')}/*") if anchored else (f"*/{core}/*",)
