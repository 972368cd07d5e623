"""Listing, hashing, decoding and atomically writing files."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BufferedIOBase, TextIOWrapper
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, TextIO, cast

from vrd.errors import VrdError

ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
ENCODING_SAMPLE_BYTES = 8 << 20
MAX_LIST_CHARACTERS = 32_000_000
TEMPORARY_PREFIX = ".vrd-draft-"


class NotTextError(VrdError):
    """A file's content is binary."""


def _raise_error(error: OSError) -> None:
    raise error


def list_visible_files(
    directory: Path,
    suffixes: Container[str] | None = None,
    on_error: Callable[[OSError], object] = _raise_error,
    ancestors: Sequence[Path] = (),
) -> Iterator[Path]:
    """The files in and below `directory`, sorted. Symbolic links are followed, except those to an ancestor.

    `on_error` receives the error of each unreadable directory, and of each broken link that may match `suffixes`.
    """
    real_path = Path(os.path.realpath(directory))
    if not os.path.lexists(directory) or any(parent.is_relative_to(real_path) for parent in ancestors):
        return
    try:
        children = sorted(directory.iterdir(), key=attrgetter("name"))
    except OSError as error:
        on_error(error)
        return
    for child in children:
        if is_hidden(Path(child.name)):
            continue
        matches = suffixes is None or child.suffix.lower() in suffixes
        try:
            mode = child.stat().st_mode
        except OSError as error:
            if matches or not child.suffix:  # a name without a suffix may be a directory
                on_error(error)
            continue
        if stat.S_ISDIR(mode):
            yield from list_visible_files(child, suffixes, on_error, [*ancestors, real_path])
        elif matches and stat.S_ISREG(mode):
            yield child


def is_hidden(path: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_file_version(path: Path) -> tuple[int, ...]:
    """A key that changes whenever the file does. It includes ctime, which unlike mtime a copy cannot preserve."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def get_cached_digest(path: Path) -> str:
    """`compute_file_digest`, cached until the file changes."""
    return _compute_versioned_digest(str(path.absolute()), get_file_version(path))


@lru_cache(maxsize=1 << 18)
def _compute_versioned_digest(path: str, _version: tuple[int, ...]) -> str:
    return compute_file_digest(Path(path))


@contextmanager
def decode_stream(content: IO[bytes] | BufferedIOBase, name: object, newline: str | None = None) -> Iterator[TextIO]:
    """Decode the seekable `content` in the detected one of `ENCODINGS`. Error messages refer to it as `name`."""
    import chardet

    sample = content.read(ENCODING_SAMPLE_BYTES)
    content.seek(0)
    encoding = chardet.detect(sample, max_bytes=ENCODING_SAMPLE_BYTES, include_encodings=ENCODINGS)["encoding"]
    if not encoding:
        raise NotTextError(f"{name} is not a text file")
    try:
        with TextIOWrapper(cast(Any, content), encoding.replace("ascii", "utf-8"), newline=newline) as text:
            yield text
    except UnicodeDecodeError:
        raise VrdError(f"{name} mixes text encodings; save it as UTF-8") from None


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[TextIO]:
    with path.open("rb") as content, decode_stream(content, path, newline) as text:
        yield text


def read_text(path: Path) -> str:
    """The whole text of a small file, such as a recipe or a list of names, up to `MAX_LIST_CHARACTERS`."""
    with open_text(path) as file:
        text = file.read(MAX_LIST_CHARACTERS + 1)
    if len(text) > MAX_LIST_CHARACTERS:
        raise VrdError(f"{path} exceeds the limit of {MAX_LIST_CHARACTERS:,} characters")
    return text


@contextmanager
def write_atomically(path: Path, *, sync: bool = True) -> Iterator[Path]:
    """A temporary path for a file or a new directory, which is renamed to `path` if the block does not raise.

    With `sync`, a power failure leaves the old or the new content. Caches that verify a checksum can skip that cost.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path  # a pipe or a device, such as /dev/stdout
        return
    target = path.resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=TEMPORARY_PREFIX) as temporary_directory:
            yield (temporary_path := Path(temporary_directory, target.name))
            if sync:
                sync_tree(temporary_path)
            with suppress(OSError):  # the target may not exist, or its file system may lack permission bits
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        if sync:
            for directory in target.parents:  # the caller may have just created any of them
                sync_directory(directory)
                if directory.is_mount():
                    break
    except OSError as error:
        if error.errno and (not error.filename or TEMPORARY_PREFIX in str(error.filename)):
            error.filename, error.filename2 = str(path), None  # report `path`, not the temporary path
        raise


def sync_tree(path: Path) -> None:
    """Flush a file, or a directory and everything in it, to disk."""
    if path.is_dir():
        for child in path.iterdir():
            sync_tree(child)
        sync_directory(path)
    else:
        _sync_path(path, os.O_RDWR)  # Windows flushes only a writable descriptor


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, so that a file created or renamed in it survives a power failure."""
    try:
        _sync_path(directory, os.O_RDONLY)
    except OSError as error:
        # EACCES: Windows, or a write-only directory. EINVAL: a file system that cannot sync directories.
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def list_temporary_directories(directory: Path) -> list[Path]:
    """The temporary directories of `write_atomically` in `directory`: in use, or left by a killed process."""
    return list(directory.glob(f"{TEMPORARY_PREFIX}*"))
