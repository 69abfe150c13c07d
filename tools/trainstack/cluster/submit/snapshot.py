"""Packs the chosen files into one archive."""

import io
import stat
import tarfile

from trainstack.cluster.submit.files import Entry, Selection
from trainstack.documents import Location, TrainstackError
from trainstack.documents.limits import MIB

MOST_PACKED = 24 * MIB
"""The archive lies in etcd, which holds 2 GiB by default."""
MOST_UNPACKED = 200 * MIB
_LISTED = 5


def pack(selection: Selection) -> bytes:
    """A tar.gz. It stops as soon as that is past the limit."""
    if sum(each.status.st_size for each in selection.entries) > MOST_UNPACKED:
        raise _too_large(selection, f"it holds more than {size_in_words(MOST_UNPACKED)}")
    packed = _Bounded(_too_large(selection, f"it packs to more than {size_in_words(MOST_PACKED)}"))
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        for entry in selection.entries:
            member = _member(entry)
            content = (selection.folder / entry.name).read_bytes() if member.isfile() else b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def size_in_words(size: int) -> str:
    return f"{size / MIB:,.1f} MiB".replace(".0 ", " ") if size >= MIB else f"{-(-size // 1024)} KiB"


def _member(entry: Entry) -> tarfile.TarInfo:
    """It has no owner, and of the mode only the run bit."""
    member = tarfile.TarInfo(entry.name)
    member.mtime = int(entry.status.st_mtime)
    member.mode = 0o755 if entry.status.st_mode & 0o111 else 0o644
    if entry.link:
        member.type, member.linkname = tarfile.SYMTYPE, entry.link
    elif stat.S_ISDIR(entry.status.st_mode):
        member.type = tarfile.DIRTYPE
    return member


class _Bounded(io.BytesIO):
    def __init__(self, refusal: TrainstackError) -> None:
        super().__init__()
        self._refusal = refusal

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        if self.tell() + len(data) > MOST_PACKED:
            raise self._refusal
        return super().write(data)


def _too_large(selection: Selection, fact: str) -> TrainstackError:
    largest = sorted(selection.entries, key=lambda each: -each.status.st_size)[:_LISTED]
    listed = ", ".join(f"{each.name} ({size_in_words(each.status.st_size)})" for each in largest)
    cause = f"{fact}, which is the limit. The largest files are {listed}"
    remedy = "List what the job doesn't need in .gitignore, and keep data on the team's volume."
    return TrainstackError(cause, Location(str(selection.folder)), remedy)
