"""Gets a release's chart from a folder, the cache or its repository, and holds it to its lock."""

import contextlib
import gzip
import hashlib
import io
import ipaddress
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from trainstack.bundle.lock import Locked
from trainstack.bundlefile.index import Release, digest_of
from trainstack.documents import Location, TrainstackError, parse, spelling
from trainstack.documents.files import cache_folder, read_bytes, replace_file
from trainstack.documents.programs import run_program
from trainstack.documents.version import Version, same_release
from trainstack.helm.archives import CHART_FILE, unpack
from trainstack.helm.chart import Chart
from trainstack.helm.loading import ChartEntry, find_chart, list_charts, load_chart
from trainstack.helm.render import helm_error, require_helm
from trainstack.kube.manifest import maps_in

_PULL_SECONDS = 300
# The bundle has the chart already, so a repository that is out of reach must not hold the run up.
_RECHECK_SECONDS = 20


@dataclass(frozen=True)
class Supply:
    """`charts` is the folder of --charts. With `fresh`, neither the lock nor the cache counts."""

    charts: Path | None = None
    plain_http: bool = False
    fresh: bool = False
    recheck: bool = True
    """Whether a chart that the bundle holds is compared with its repository's."""
    fresh_flag: str = "--update"
    progress: Callable[[str], None] = lambda text: None
    note: Callable[[str], None] = lambda text: None

    def archive(self, release: Release, locked: Locked | None) -> bytes:
        """The chart's archive. One that differs from `locked` is an error."""
        locked = None if self.fresh else locked
        if self.charts:
            return self._from_folder(self.charts, release, locked)
        if locked and locked.archive:
            if self.recheck:
                self._recheck(release, locked)
            return locked.archive
        archive = None if self.fresh else _read_cached(release)
        if archive and (not locked or digest_of(archive) == locked.release.digest):
            self.progress("from the cache")
            return archive
        self.progress(f"pulling {_address(release)}")
        archive = _pull(release, self.plain_http, _PULL_SECONDS)
        _check_identity(release, open_archive(archive, _address(release)))
        archive = self._held_to(locked, archive, _address(release))
        _write_cached(release, archive)
        return archive

    @cached_property
    def _entries(self) -> list[ChartEntry]:
        return list_charts(self.charts) if self.charts else []

    def _from_folder(self, folder: Path, release: Release, locked: Locked | None) -> bytes:
        if path := find_chart(self._entries, release.chart_name, release.version):
            self.progress(f"from {path}")
            chart = load_chart(path)
            # Helm refuses a chart that lacks a declared dependency, even one that is switched off.
            if missing := [each.key for each in chart.dependencies if not each.chart]:
                cause = f"the chart lacks its subcharts {', '.join(missing)}, so it would not install"
                raise TrainstackError(cause, Location(chart.label), "Run `helm dependency build` in it.")
            return self._held_to(locked, pack(chart) if path.is_dir() else read_bytes(path), str(path))
        if locked and locked.archive:
            self.progress("kept")
            return locked.archive
        others = ", ".join(each.version for each in self._entries if each.name == release.chart_name)
        remedy = f"It has version {others}." if others else "Add it, unpacked or as a .tgz."
        cause = f"this folder has no chart {release.chart_name} {release.version}"
        raise TrainstackError(cause, Location(str(folder)), remedy)

    def _recheck(self, release: Release, locked: Locked) -> None:
        self.progress(f"comparing with {_address(release)}")
        try:
            archive = _pull(release, self.plain_http, _RECHECK_SECONDS)
        except TrainstackError as error:
            self.note(f"kept, but not compared: {error.cause}")
        else:
            self._held_to(locked, archive, _address(release))

    def _held_to(self, locked: Locked | None, archive: bytes, source: str) -> bytes:
        """Another packing of the same files is the same chart."""
        if not locked or digest_of(archive) == locked.release.digest:
            return archive
        release, held = locked.release, locked.archive
        if held and open_archive(archive, source).files == open_archive(held, source).files:
            return held
        cause = (
            f"{release.chart_name} {release.version} no longer matches its lock:"
            f" its digest is {digest_of(archive)}, and the lock has {release.digest}"
        )
        remedy = f"Find out why it changed. To accept it, pass {self.fresh_flag}."
        raise TrainstackError(cause, Location(source), remedy)


def _read_cached(release: Release) -> bytes | None:
    """An earlier pull, from the user's cache. One that is damaged counts as missing."""
    try:
        seal, _, archive = read_bytes(cache_folder("charts") / _seal(release)).partition(b"\n")
    except (TrainstackError, OSError):
        return None
    return archive if seal == _seal(release, archive).encode() else None


def _write_cached(release: Release, archive: bytes) -> None:
    file = cache_folder("charts") / _seal(release)
    with contextlib.suppress(TrainstackError, OSError):  # The cache only saves time.
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, f"{_seal(release, archive)}\n".encode() + archive, 0o644)


def _seal(release: Release, archive: bytes = b"") -> str:
    address = f"{_address(release)} {release.version}\n"
    return hashlib.sha256(address.encode(errors="replace") + archive).hexdigest()


def open_archive(archive: bytes, label: str) -> Chart:
    return Chart(unpack(archive, Location(label)), label, packed=True)


def _check_identity(release: Release, chart: Chart) -> None:
    """Helm takes a repository's word for what an archive holds. It reads a version of 1.2 as 1.2.x."""
    wanted, served = Version.parse(release.version) or (), Version.parse(chart.version) or ()
    in_series = 0 < len(wanted) < len(served) and served[: len(wanted)] == wanted
    if chart.name != release.chart_name or not (in_series or same_release(chart.version, release.version)):
        cause = f"asked for {release.chart_name} {release.version}, it served {chart.name} {chart.version}"
        raise TrainstackError(cause, Location(chart.label), "Tell whoever runs the repository.")


def _address(release: Release) -> str:
    """Where a release's chart comes from, without its version."""
    return f"{release.repo}/{release.chart}" if release.repo else release.chart or ""


def _pull(release: Release, plain_http: bool, timeout: float) -> bytes:
    """The archive that the repository serves now. Helm brings the user's proxies and logins."""
    helm = require_helm("pull a chart (or pass --charts DIR)")
    errors = []
    with tempfile.TemporaryDirectory(prefix="trainstack-") as scratch:
        for source, env in _sources(helm, release, scratch, plain_http):
            flags = [f"--destination={scratch}", f"--version={release.version}"]
            outcome = run_program(helm, ["pull", *flags, *source], timeout, env)
            files = [each for each in Path(scratch).iterdir() if each.is_file()]
            if not outcome.code and files:
                return read_bytes(files[0])
            errors.append(helm_error(outcome))
    remedy = "Check the address and the network, or pass --charts DIR."
    if "HTTP response to HTTPS client" in errors[0]:
        remedy = "For a registry without TLS, vendor with --plain-http."
    raise TrainstackError(f"can't pull {_address(release)} {release.version}: {errors[0]}", remedy=remedy)


def _sources(
    helm: str, release: Release, scratch: str, plain_http: bool
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Helm's arguments and environment for each way to reach the chart, to be tried in turn."""
    # Helm's own cache may be stale, damaged or read-only.
    apart = {
        "HELM_CACHE_HOME": f"{scratch}/cache",
        "HELM_REPOSITORY_CACHE": f"{scratch}/cache/repository",
        "HELM_REPOSITORY_CONFIG": f"{scratch}/cache/none.yaml",
    }
    chart = release.chart or ""
    if release.repo:
        yield [f"--repo={release.repo}", "--", chart], apart
        # Only the name from `helm repo add` brings a private repository's login along.
        listed = parse(run_program(helm, ["repo", "list", "--output=yaml"]).stdout, "helm repo list")
        for known in (each for document in listed for each in maps_in(document.data)):
            if spelling(known.get("url")).rstrip("/") == release.repo:
                name = spelling(known.get("name"))
                run_program(helm, ["repo", "update", "--", name])
                yield ["--", f"{name}/{chart}"], {}
        return
    # A registry on loopback may speak either protocol.
    if plain_http or _is_loopback(chart):
        yield ["--plain-http", "--", chart], apart
    if not plain_http:
        yield ["--", chart], apart


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def pack(chart: Chart) -> bytes:
    """An archive of the chart. Unlike `helm package`, it has no times, so its digest is repeatable."""
    buffer = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=buffer, mode="wb", mtime=0) as zipped,
        tarfile.TarFile(None, "w", zipped) as tar,
    ):
        for name in sorted(chart.files, key=lambda each: (each != CHART_FILE, each)):
            member = tarfile.TarInfo(f"{chart.name}/{name}")
            member.size = len(chart.files[name])
            tar.addfile(member, io.BytesIO(chart.files[name]))
    return buffer.getvalue()
