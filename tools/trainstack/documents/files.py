"""Reading text as people save it, and replacing a file atomically."""

import codecs
import contextlib
import fcntl
import os
import re
import stat
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from trainstack.documents import limits
from trainstack.documents.errors import Location, TrainstackError, YamlError, did_you_mean

CATALOG_FOLDERS = ("overlays", "recipes", "manifests")

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_DRAFT_NAME_LENGTH = 100


@cache
def data_root() -> Path:
    """The folder that holds overlays/, recipes/, manifests/ and charts/: in the wheel, or the checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "data" if (package / "data").is_dir() else package.parent.parent


def is_built_in(file: str | Path) -> bool:
    """Whether a file is one of the built-in catalog's, as against a user's."""
    return any(Path(file).is_relative_to(data_root() / each) for each in CATALOG_FOLDERS)


def cache_folder(name: str) -> Path:
    """One part of the user's cache. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "trainstack", name)


def detect_encoding(raw: bytes) -> tuple[bytes, str]:
    """The byte order mark that `raw` starts with (or none), and its encoding."""
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return mark, encoding
    if len(raw) >= 2 and (raw[0] == 0) != (raw[1] == 0):
        return b"", "utf-16-be" if raw[0] == 0 else "utf-16-le"
    return b"", "utf-8"


def decode(raw: bytes, file: str) -> str:
    """Text without a byte order mark and with LF line ends."""
    _refuse_large(raw, Location(file))
    mark, encoding = detect_encoding(raw)
    body = raw[len(mark) :]
    try:
        text = body.decode(encoding)
    except UnicodeDecodeError as error:
        line = body[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"byte 0x{body[error.start]:02x} is not valid {encoding.upper()}"
        raise YamlError("encoding", cause, Location(file, line), "Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n")


def _refuse_large(raw: bytes, where: Location) -> None:
    if len(raw) > limits.FILE_BYTES:
        cause = f"the input is larger than the limit of {limits.FILE_BYTES // limits.MIB} MiB"
        raise YamlError("limit", cause, where, "Split it into smaller files.")


def read_bytes(path: Path, name: str | None = None) -> bytes:
    """A file's bytes, if it is within the size limit. `name` is what errors call the file."""
    where = Location(name or str(path))
    try:
        with path.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            raw = stream.read(min(size or limits.FILE_BYTES, limits.FILE_BYTES) + 1)
    except FileNotFoundError:
        raise TrainstackError("no such file", where, similar_file(path)) from None
    except OSError as error:
        raise TrainstackError(f"can't read it: {error.strerror}", where) from None
    _refuse_large(raw, where)
    return raw


def similar_file(missing: Path) -> str:
    """A remedy that suggests a file beside the missing one, or ""."""
    can_list = os.path.isdir(missing.parent) and os.access(missing.parent, os.R_OK)
    return did_you_mean(missing.name, set(os.listdir(missing.parent) if can_list else ()) - {missing.name})


def read_text(path: Path, name: str | None = None) -> str:
    """A file's text, decoded by `decode`."""
    return decode(read_bytes(path, name), name or str(path))


def replace_file(
    path: Path, content: bytes | Iterable[bytes], mode: int | None = None, *, same_owner: bool = False
) -> None:
    """Leave the old file or the new one, whole, whatever happens. The mode is kept unless one is given.

    With `same_owner`, the owner, the group and the access list are kept too, or else nothing is written.
    """
    pieces = [content] if isinstance(content, bytes) else content
    if path.is_char_device() or path.is_fifo():  # Such as /dev/stdout, which must not be replaced.
        with path.open("wb") as device:
            device.writelines(pieces)
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name[:_DRAFT_NAME_LENGTH]}.{os.urandom(4).hex()}.tmp")
    try:
        if mode is None and target.exists():
            mode = stat.S_IMODE(target.stat().st_mode)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o666 if mode is None else mode), "wb") as stream:
            with contextlib.suppress(OSError):  # Some file systems have no locks.
                fcntl.flock(stream, fcntl.LOCK_EX)
            if same_owner:
                _copy_owner(target, stream.fileno())
            if mode is not None:
                os.fchmod(stream.fileno(), mode)
            stream.writelines(pieces)
            stream.flush()
            os.fsync(stream.fileno())
            draft.replace(target)
    except OSError as error:
        cause = f"can't write it: {error.strerror}"
        raise TrainstackError(cause, Location(str(path)), "The file is unchanged.") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def can_replace(path: Path) -> bool:
    """Whether this user may put a new file, with the same owner and group, in the file's place."""
    target = path.resolve()
    if not (os.access(target, os.W_OK) and os.access(target.parent, os.W_OK)):
        return False
    status = target.stat()
    groups = (os.getegid(), *os.getgroups(), target.parent.stat().st_gid)
    return os.geteuid() == 0 or (status.st_uid == os.geteuid() and status.st_gid in groups)


def remove_drafts(paths: Iterable[Path]) -> None:
    """Remove what a killed `replace_file` left beside these files. A live one holds a lock on its draft."""
    names: dict[Path, set[str]] = {}
    for target in map(Path.resolve, paths):
        names.setdefault(target.parent, set()).add(target.name[:_DRAFT_NAME_LENGTH])
    for folder, own in names.items():
        for draft in folder.glob(".*.tmp"):
            match = re.fullmatch(r"\.(.+)\.[0-9a-f]{8}\.tmp", draft.name)
            if match and match[1] in own and draft.is_file():
                with contextlib.suppress(OSError), draft.open("r+b") as stream:
                    fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    draft.unlink()


def _copy_owner(source: Path, descriptor: int) -> None:
    old, new = source.stat(), os.fstat(descriptor)
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        os.fchown(descriptor, old.st_uid, old.st_gid)
    # An access list is an extended attribute. macOS has no such calls, and a user may not set them all.
    with contextlib.suppress(AttributeError, OSError):
        for name in os.listxattr(source):
            with contextlib.suppress(OSError):
                os.setxattr(descriptor, name, os.getxattr(source, name))
