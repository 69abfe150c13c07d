"""Reading charts from folders and archives, and finding one in a folder of pulled charts."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from trainstack.documents import Location, TrainstackError, read_text
from trainstack.documents.files import read_bytes
from trainstack.documents.version import same_release
from trainstack.helm.archives import CHART_FILE, is_chart, unpack, within_limit
from trainstack.helm.chart import Chart


@dataclass(frozen=True, eq=False, repr=False)
class ChartEntry:
    """A chart in a folder of charts."""

    name: str
    version: str
    path: Path


def load_chart(path: Path) -> Chart:
    """The chart in a folder, less what .helmignore names, or in an archive."""
    where = Location(str(path))
    if not path.is_dir():
        return Chart(unpack(read_bytes(path), where), str(path), packed=True)
    if not is_chart(path):
        raise TrainstackError(f"not a chart: it has no {CHART_FILE}", where)
    lines = read_text(path / ".helmignore").splitlines() if (path / ".helmignore").is_file() else []
    ignore = [line for line in map(str.strip, lines) if line and not line.startswith(("#", "!"))]
    files: dict[str, bytes] = {}
    size = 0
    for name in _walk(path, "", ["templates/.?*", *ignore], (path.resolve(),)):
        files[name] = read_bytes(path / name)
        size = within_limit(size + len(files[name]), where)
    return Chart(files, str(path))


def list_charts(folder: Path) -> list[ChartEntry]:
    """The charts, unpacked or not, that lie in `folder`, or the chart that it is."""
    if not folder.exists():
        raise TrainstackError("no such folder", Location(str(folder)), "Name a folder of pulled charts.")
    paths = [folder] if is_chart(folder) else sorted(filter(is_chart, folder.iterdir()))
    entries = []
    for path in paths:  # Of a folder, only the metadata is read.
        metadata = {CHART_FILE: read_bytes(path / CHART_FILE)} if path.is_dir() else None
        chart = Chart(metadata, str(path)) if metadata else load_chart(path)
        entries.append(ChartEntry(chart.name, chart.version, path))
    return entries


def find_chart(entries: Iterable[ChartEntry], name: str, version: str | None) -> Path | None:
    """The chart of this name and version. A leading `v` makes no difference."""
    for entry in entries:
        if entry.name == name and (not version or same_release(entry.version, version)):
            return entry.path
    return None


def _walk(root: Path, prefix: str, ignore: list[str], ancestors: tuple[Path, ...]) -> Iterator[str]:
    """File names below `prefix`. Links are followed, as Helm follows them, but never in a circle."""
    for child in sorted(os.listdir(root / prefix)):
        name = prefix + child
        path = root / name
        is_folder = path.is_dir()
        if child == ".git" or any(_matches(pattern, name, is_folder) for pattern in ignore):
            continue
        if is_folder and path.resolve() not in ancestors:
            yield from _walk(root, f"{name}/", ignore, (*ancestors, path.resolve()))
        elif path.is_file():
            yield name


def _matches(pattern: str, name: str, is_folder: bool) -> bool:
    if pattern.endswith("/") and not is_folder:
        return False
    pattern = pattern.rstrip("/")
    if "/" not in pattern:
        return fnmatchcase(name.rpartition("/")[2], pattern)
    pattern = pattern.lstrip("/")
    return pattern.count("/") == name.count("/") and fnmatchcase(name, pattern)
