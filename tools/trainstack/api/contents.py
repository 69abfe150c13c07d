"""The functions behind `vendor` and `verify`, which work on a bundle's folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trainstack.api.arguments import PathLike, checked, path_of
from trainstack.bundle import checksums
from trainstack.bundle.checksums import CHECKSUMS_FILE, Drift
from trainstack.bundlefile.index import Release, read_index
from trainstack.documents import TrainstackError
from trainstack.trainer.versions import notes_on

__all__ = ["Drift", "vendor", "verify"]


class Vendored(tuple[Release, ...]):
    """The releases whose charts a bundle holds, each with `archive` and `digest`."""

    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Vendored({tuple(self)!r}, notes={self.notes!r})"


@checked
def vendor(
    bundle: PathLike,
    *,
    charts: PathLike | None = None,
    plain_http: bool = False,
    update: bool = False,
    progress: Callable[[str], None] = lambda text: None,
) -> Vendored:
    """Put a bundle's upstream charts into it."""
    from trainstack.bundle import vendor as vendoring
    from trainstack.bundle.supply import Supply

    notes = list(notes_on_bundle(Path(bundle)))
    supply = Supply(path_of(charts), plain_http, fresh=update, progress=progress, note=notes.append)
    releases = Vendored(vendoring.vendor(Path(bundle), supply))
    releases.notes = tuple(notes)
    return releases


@checked
def verify(bundle: PathLike) -> Drift:
    """The files of a bundle that are changed, missing or extra."""
    folder = Path(bundle)
    if not (folder / CHECKSUMS_FILE).exists():
        read_index(folder)  # Explains a folder that is no bundle at all.
    drift, notes = checksums.verify(folder), list(notes_on_bundle(folder))
    # A checkout or an archive does these to a bundle's files.
    remedy = "`trainstack bundle` repairs that, with no --force."
    if converted := checksums.with_crlf(folder, drift.changed):
        cause = f"{len(converted)} of the changed files only have CRLF line ends, as from autocrlf."
        notes.append(f"{cause} {remedy}")
    if scripts := checksums.not_executable(folder):
        notes.append(f"Not executable: {', '.join(scripts)}. {remedy}")
    return replace(drift, notes=tuple(notes))


def notes_on_bundle(bundle: Path) -> tuple[str, ...]:
    """What is to be said of its Trainer version. A damaged index is left for the command to report."""
    try:
        return notes_on(read_index(bundle).trainer_version)
    except TrainstackError:
        return ()
