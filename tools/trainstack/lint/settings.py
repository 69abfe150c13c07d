"""The settings of a run, and the file that a team keeps them in."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from trainstack.documents import (
    API_VERSION,
    Document,
    FieldPath,
    Location,
    TrainstackError,
    did_you_mean,
    dig,
    format_path,
    read_file,
    spelling,
)
from trainstack.lint import registry
from trainstack.lint.model import DEFAULT_TRAINER_VERSION, TRAINER_VERSIONS, Finding, Rule

SETTINGS_FILES = (".trainstack-lint.yaml", ".trainstack-lint.yml")

Level = Literal["error", "warning", "on", "off"]

_LEVELS: dict[str, Level] = {"error": "error", "warning": "warning", "true": "on", "false": "off"}
_KEYS = ("apiVersion", "kind", "strict", "complete", "trainerVersion", "crds", "exclude", "rules", "ignore")
_IGNORE_KEYS = ("rules", "files", "objects", "reason")


class Ignore(NamedTuple):
    """Rules that are not reported in some files, or for some objects. Patterns are globs."""

    rules: frozenset[str]
    files: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    """How to judge the inputs. File patterns are relative to `root`."""

    strict: bool = False
    complete: bool = False
    trainer_version: str | None = None
    """None means the bundle's version, else the default."""
    crds: tuple[Path, ...] = ()
    levels: Mapping[str, Level] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    ignore: tuple[Ignore, ...] = ()
    root: Path = Path()

    def is_on(self, rule: Rule) -> bool:
        return self.levels.get(rule.id, "off" if rule.opt_in else "on") != "off"

    def with_level(self, patterns: Iterable[str], level: Level, where: Location) -> "Settings":
        """These settings with some rules, or families such as `job/*`, at another level."""
        levels = {id: level for pattern in patterns for id in _rule_ids(pattern, where)}
        return replace(self, levels={**self.levels, **levels})

    def excludes(self, path: Path) -> bool:
        return self._matches(str(path), self.exclude)

    def ignores(self, finding: Finding) -> bool:
        return any(
            finding.rule in entry.rules
            and (not entry.files or self._matches(finding.file, entry.files))
            and (not entry.objects or any(fnmatchcase(finding.object, each) for each in entry.objects))
            for entry in self.ignore
        )

    def _matches(self, file: str, patterns: tuple[str, ...]) -> bool:
        """Whether a pattern names the file or a folder above it; without a slash, at any depth."""
        if not patterns:
            return False
        name = f"/{Path(os.path.relpath(file, self.root)).as_posix()}/"
        return any(fnmatchcase(name, glob) for pattern in patterns for glob in _globs(pattern))


def trainer_version(text: str, where: Location) -> str:
    """The minor version that `2.3`, `2.3.0` or `v2.3.1` means."""
    match = re.fullmatch(r"v?(\d+\.\d+)(?:\.\d+.*)?", text.strip())
    if not match or match[1] not in TRAINER_VERSIONS:
        raise TrainstackError(
            f"unknown Trainer version '{text}'", where, f"Choose {', '.join(TRAINER_VERSIONS)}."
        )
    return match[1]


def closest_trainer_version(chart_version: str | None) -> str:
    """The known version by whose rules a bundle is checked. A team may pin a chart that is newer or older."""
    if not (match := re.match(r"v?(\d+)\.(\d+)", chart_version or "")):
        return DEFAULT_TRAINER_VERSION
    numbers = (int(match[1]), int(match[2]))
    older = [each for each in TRAINER_VERSIONS if tuple(map(int, each.split("."))) <= numbers]
    return older[-1] if older else TRAINER_VERSIONS[0]


def find_settings(start: Path) -> Path | None:
    """The settings file in `start`, or in a folder above it up to the top of the git repository."""
    for folder in (start.resolve(), *start.resolve().parents):
        found = [folder / name for name in SETTINGS_FILES if (folder / name).is_file()]
        if len(found) > 1:
            raise TrainstackError(
                f"there is also a {found[1].name}", Location(str(found[0])), "Keep one of them."
            )
        if found:
            return Path(os.path.relpath(found[0]))
        if (folder / ".git").exists():
            break
    return None


def read_settings(file: Path) -> Settings:
    """The settings in a file. An unknown key or rule id is an error."""
    documents = read_file(file)
    if len(documents) > 1:
        raise TrainstackError("a settings file holds one document", documents[1].locate())
    return _SettingsFile(documents[0]).read(file.parent) if documents else Settings(root=file.parent)


class _SettingsFile(NamedTuple):
    document: Document

    def read(self, root: Path) -> Settings:
        data = self._map((), _KEYS)
        for key, expected in (("apiVersion", API_VERSION), ("kind", "LintSettings")):
            if data.get(key, expected) != expected:
                raise self._error((key,), f"must be {expected}")
        version = data.get("trainerVersion")
        return Settings(
            strict=self._typed(("strict",), bool, "true or false"),
            complete=self._typed(("complete",), bool, "true or false"),
            trainer_version=version
            and trainer_version(spelling(version), self.document.locate(("trainerVersion",))),
            crds=tuple(root / path for path in self._texts(("crds",))),
            levels=self._levels(),
            exclude=self._texts(("exclude",)),
            ignore=tuple(
                self._ignore(("ignore", at)) for at in range(len(self._typed(("ignore",), list, "a list")))
            ),
            root=root,
        )

    def _levels(self) -> dict[str, Level]:
        levels: dict[str, Level] = {}
        rules = self._typed(("rules",), dict, "a map of rule ids")
        # A family comes first, so that a rule's own entry wins.
        for pattern in sorted(rules, key=lambda pattern: not pattern.endswith("/*")):
            written = {"on": "true", "off": "false"}.get(spelling(rules[pattern]), spelling(rules[pattern]))
            if written not in _LEVELS:
                raise self._error(("rules", pattern), "must be error, warning, on or off")
            levels |= dict.fromkeys(
                _rule_ids(pattern, self.document.locate(("rules", pattern))), _LEVELS[written]
            )
        return levels

    def _ignore(self, path: FieldPath) -> Ignore:
        self._map(path, _IGNORE_KEYS)
        patterns = self._texts((*path, "rules"))
        if not patterns:
            raise self._error(path, "needs `rules`")
        where = self.document.locate((*path, "rules"))
        rules = frozenset(id for pattern in patterns for id in _rule_ids(pattern, where))
        return Ignore(rules, self._texts((*path, "files")), self._texts((*path, "objects")))

    def _map(self, path: FieldPath, keys: tuple[str, ...]) -> dict[str, Any]:
        fields: dict[str, Any] = self._typed(path, dict, "a map")
        for key in fields:
            if key not in keys:
                remedy = did_you_mean(key, keys, listing="Keys")
                raise TrainstackError(f"unknown key '{key}'", self.document.locate((*path, key)), remedy)
        return fields

    def _texts(self, path: FieldPath) -> tuple[str, ...]:
        value = dig(self.document.data, *path)
        items = [value] if isinstance(value, str) else self._typed(path, list, "a list of strings")
        if not all(isinstance(item, str) for item in items):
            raise self._error(path, "must be a list of strings")
        return tuple(items)

    def _typed(self, path: FieldPath, kind: type, name: str) -> Any:
        value = dig(self.document.data, *path)
        if value is not None and not isinstance(value, kind):
            raise self._error(path, f"must be {name}")
        return kind() if value is None else value

    def _error(self, path: FieldPath, demand: str) -> TrainstackError:
        return TrainstackError(f"{format_path(path) or 'the file'} {demand}", self.document.locate(path))


def _rule_ids(pattern: str, where: Location) -> tuple[str, ...]:
    if not (ids := registry.select(pattern)):
        raise TrainstackError(registry.unknown_rule(pattern), where)
    return ids


def _globs(pattern: str) -> tuple[str, ...]:
    core = pattern.removeprefix("./").strip("/")
    anchored = "/" in pattern.rstrip("/")
    return (f"/{core}/*", f"/{core.replace('**/', '')}/*") if anchored else (f"*/{core}/*",)
