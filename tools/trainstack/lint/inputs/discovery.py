"""Sorting the paths of a run into plain files, charts and bundles."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import filterfalse
from pathlib import Path

from trainstack.bundlefile.index import INDEX_FILE, is_bundle
from trainstack.documents import Location, TrainstackError, did_you_mean
from trainstack.helm.archives import CHART_FILE, is_chart
from trainstack.helm.constants import MANIFEST_SUFFIXES

STDIN = "-"
KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class Permission(StrEnum):
    """What building a kustomization does only if `--kustomize-allow` names it."""

    REMOTE = "remote"
    HELM = "helm"
    PLUGINS = "plugins"
    OUTSIDE_FILES = "outside-files"


@dataclass(frozen=True, eq=False, repr=False)
class Found:
    """Each input once, in the order given."""

    files: Mapping[Path, bool]
    """Plain files, and whether each was named rather than found in a folder."""
    charts: tuple[Path, ...]
    bundles: tuple[Path, ...]
    skipped: tuple[Path, ...]
    stdin: bool


def discover(paths: Sequence[str | Path], excludes: Callable[[Path], bool] = lambda path: False) -> Found:
    """Search folders to any depth, except hidden ones and those of installed packages."""
    files: dict[Path, bool] = {}
    charts, bundles, skipped = [], [], []
    seen: set[tuple[int, int]] = set()

    def visit(path: Path, *, named: bool) -> None:
        if not path.exists() or excludes(path):
            skipped.append(path)
            return
        status = path.stat()
        if (status.st_dev, status.st_ino) in seen:  # It is given twice, or a link leads to it.
            return
        seen.add((status.st_dev, status.st_ino))
        is_folder = path.is_dir()
        may_be_yaml = path.suffix.lower() in MANIFEST_SUFFIXES or path.name in KUSTOMIZATION_FILES
        if is_folder and is_bundle(path) and _has_releases(path):
            bundles.append(path)
        elif (is_folder or named) and is_chart(path):
            charts.append(path)
        elif is_folder:
            for child in filterfalse(_is_foreign, sorted(path.iterdir())):
                visit(child, named=False)
        elif named or (may_be_yaml and path.is_file()):
            files[path] = named
        else:
            skipped.append(path)

    for each in paths:
        if str(each) != STDIN:
            visit(_existing(Path(each)), named=True)
    return Found(files, tuple(charts), tuple(bundles), tuple(skipped), STDIN in map(str, paths))


def kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in KUSTOMIZATION_FILES if os.path.isfile(folder / name)), None)


def kustomizations_above(files: Iterable[Path]) -> list[Path]:
    """Those in the files' folders, and in the folders above them up to the top of the git repository."""
    seen: dict[Path, Path | None] = {}
    for start in dict.fromkeys(file.parent for file in files):
        for folder in (start.resolve(), *start.resolve().parents):
            if folder in seen:
                break
            seen[folder] = kustomization_in(folder)
            if os.path.exists(folder / ".git"):
                break
    return [file for file in seen.values() if file]


def _existing(path: Path) -> Path:
    if not path.exists():
        siblings = os.listdir(path.parent) if path.parent.is_dir() else []
        remedy = did_you_mean(path.name, siblings)
        raise TrainstackError("no such file or folder", Location(str(path)), remedy)
    stands_for_folder = path.name == CHART_FILE or (path.name == INDEX_FILE and is_bundle(path.parent))
    return path.parent if stands_for_folder else path


def _has_releases(folder: Path) -> bool:
    """A file of manifests can be called bundle.yaml too, and carry an annotation of ours."""
    return b"apiVersion: trainstack/" in (folder / INDEX_FILE).read_bytes().replace(b'"', b"")


def _is_foreign(path: Path) -> bool:
    is_packages = path.name in ("node_modules", "__pycache__")
    return path.name.startswith(".") or is_packages or os.path.exists(path / "pyvenv.cfg")
