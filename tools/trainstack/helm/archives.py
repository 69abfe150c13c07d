"""Telling a chart on disk, and reading its archive in memory and within Helm's limit."""

import io
import zlib
from pathlib import Path

from trainstack.documents import Location, TrainstackError, limits

CHART_FILE = "Chart.yaml"
ARCHIVE_SUFFIXES = (".tgz", ".tar.gz")
# Helm's own limit on an unpacked chart.
CHART_BYTES = 100 * limits.MIB


def is_chart(path: Path) -> bool:
    """Whether `path` is a chart's folder, or named like a chart's archive."""
    return (path / CHART_FILE).is_file() or (path.name.endswith(ARCHIVE_SUFFIXES) and path.is_file())


def unpack(archive: bytes, where: Location) -> dict[str, bytes]:
    """The files of a chart's archive, without its top folder. Nothing is written to disk."""
    import gzip  # These two are slow to load, and most runs open no archive.
    import tarfile

    files: dict[str, bytes] = {}
    size = 0
    try:
        # tarfile's own streaming gzip reader fails on the extra header field that Helm writes.
        with tarfile.open(fileobj=gzip.GzipFile(fileobj=io.BytesIO(archive)), mode="r|") as tar:
            for member in tar:
                size = within_limit(size + member.size + tarfile.BLOCKSIZE, where)
                parts = [part for part in member.name.split("/") if part not in ("", ".")][1:]
                if ".." in parts:
                    raise TrainstackError(f"the archive's '{member.name}' lies outside the chart", where)
                if member.isfile() and parts and (stream := tar.extractfile(member)):
                    files["/".join(parts)] = stream.read()
    except (tarfile.TarError, zlib.error, EOFError, OSError) as error:
        raise TrainstackError(f"not a chart archive: {error}", where, "Pull or package it again.") from None
    if CHART_FILE not in files:
        raise TrainstackError(f"not a chart archive: it has no {CHART_FILE}", where)
    return files


def within_limit(size: int, where: Location) -> int:
    if size > CHART_BYTES:
        cause = f"the chart is larger than Helm's limit of {CHART_BYTES // limits.MIB} MiB"
        raise TrainstackError(cause, where, "List what it doesn't need in .helmignore.")
    return size
