"""Resolution of paths to regular files: directory traversal, archive unpacking and buffering of standard input."""

import gzip
import lzma
import mimetypes
import os
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from vrd.errors import VrdError
from vrd.io.files import compute_file_digest, is_hidden, list_visible_files
from vrd.io.unsupported_formats import ZIP_MEMBERS
from vrd.kb.readers.books import MAX_BOOK_CHARACTERS
from vrd.kb.readers.gutenberg import HEADER_END, find_book_offsets

STANDARD_INPUT = Path("-")
PIPE_NAME = re.compile(r"stdin:[0-9a-f]{12}")
MAX_COMPRESSION_RATIO = 100
MIN_UNPACK_LIMIT_BYTES = 64 << 20
MAX_CONCATENATION_BYTES = 4 * MAX_BOOK_CHARACTERS
SAMPLE_BYTES = 1 << 20
EPUB_INDEX = "META-INF/container.xml"
ARCHIVE_ERRORS = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
# zip, gzip, bzip2, xz, Zstandard, 7-Zip, RAR and tar
ARCHIVE_MAGIC = re.compile(
    rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|.{257}ustar", re.DOTALL
)
JSON_OR_MARKUP = re.compile(r"(?:\xef\xbb\xbf)?\s*[\[{<]")


class Source(NamedTuple):
    """A document's name and a file with its bytes. A temporary `file` is valid only until the next source is read."""

    name: str
    file: Path
    is_member: bool = False
    """Whether it is one of the documents in a zip archive or in a concatenation of books."""

    def read_version(self) -> tuple[int, str]:
        """The modification time of `file` in nanoseconds, and its digest."""
        return self.file.stat().st_mtime_ns, compute_file_digest(self.file)


def find_files(paths: Iterable[Path], on_error: Callable[[OSError], object] | None = None) -> list[Path]:
    """Every file that `paths` name, once. Directories are searched recursively, without hidden files.

    `on_error` receives the error of each unreadable directory and broken link; without it, the first is raised.
    """
    files = []
    for path in paths:
        if path != STANDARD_INPUT and not path.exists():
            hint = "; to pass literal text, pipe it to -" if " " in path.name else ""
            raise VrdError(f"{path}: no such file or directory{hint}")
        if not path.is_dir():
            files.append(path)
            continue
        errors: list[OSError] = []
        if not (directory_files := list(list_visible_files(path, on_error=errors.append))) and not errors:
            raise VrdError(f"{path}: the directory contains no files")
        files += directory_files
        for error in errors:
            if on_error is None:
                raise error
            on_error(error)
    return list({get_document_name(file): file for file in files}.values())


def get_document_name(path: Path) -> str:
    """The stored name of a file: its resolved path, independent of the working directory."""
    return os.fsencode(path.resolve()).decode(errors="backslashreplace")


def is_missing(name: str) -> bool:
    """Whether neither the file at the document path `name` nor an archive that contains it exists."""
    path = Path(name)
    return path.is_absolute() and not any(map(os.path.isfile, [path, *path.parents]))


def is_epub(file: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return EPUB_INDEX in archive.namelist()
    return False


def reject_archive(file: Path) -> None:
    """Raise if `file` is a nested or unsupported archive. It may contain text, so it must not be skipped as binary."""
    with file.open("rb") as content:
        if ARCHIVE_MAGIC.match(content.read(300)):
            raise VrdError("only zip and gzip archives are opened, and none inside another; unpack this one first")


def unpack_sources(path: Path) -> Iterator[Source]:
    """The documents in a file: itself, the content of a gzip or zip archive, or each book of a concatenation."""
    for source in _unpack_archive(path):
        yield from _split_books(source)


def _split_books(source: Source) -> Iterator[Source]:
    """Concatenated Gutenberg books, as NAME/1, NAME/2 and so on. Split as bytes, because encodings may differ."""
    with source.file.open(encoding="latin-1", newline="") as stream:
        text = stream.read(SAMPLE_BYTES)
        is_plain_book = HEADER_END.search(text) and "\0" not in text and not JSON_OR_MARKUP.match(text)
        is_splittable = is_plain_book and source.file.stat().st_size <= MAX_CONCATENATION_BYTES
        text = text + stream.read() if is_splittable else ""
    if len(offsets := find_book_offsets(text)) == 1:
        del text  # not kept in memory while the generator is suspended
        yield source
        return
    with TemporaryDirectory(prefix="vrd-") as directory:
        for number, (start, end) in enumerate(pairwise([*offsets, len(text)]), 1):
            (file := Path(directory, "book")).write_bytes(text[start:end].encode("latin-1"))
            yield Source(f"{source.name}/{number}", file, is_member=True)


def _unpack_archive(path: Path) -> Iterator[Source]:
    with TemporaryDirectory(prefix="vrd-") as directory:
        source, unpacked_file = Source(get_document_name(path), path), Path(directory, "unpacked")
        if path == STANDARD_INPUT or not path.is_file():
            source = _save_pipe(path, Path(directory, "piped"))
        max_bytes = max(MIN_UNPACK_LIMIT_BYTES, MAX_COMPRESSION_RATIO * source.file.stat().st_size)
        with source.file.open("rb") as stream:
            magic = stream.read(2)
        try:
            if magic == b"\x1f\x8b":
                with gzip.open(source.file) as content:
                    _copy_with_limit(content, unpacked_file, max_bytes)
                yield Source(source.name, unpacked_file)
            elif magic == b"PK" and (zipfile.is_zipfile(source.file) or path.suffix.lower() in (".zip", ".epub")):
                yield from _unpack_zip_members(source, unpacked_file, max_bytes)
            else:
                yield source
        except ARCHIVE_ERRORS as error:
            raise VrdError(f"the archive is damaged or locked ({error})") from None


def _save_pipe(path: Path, file: Path) -> Source:
    """Save the pipe at `path` to `file`, named by its digest so that different inputs never replace each other."""
    with file.open("wb") as output:
        if path == STANDARD_INPUT:
            shutil.copyfileobj(sys.stdin.buffer, output)
        else:
            with path.open("rb") as pipe:
                shutil.copyfileobj(pipe, output)
    return Source(f"stdin:{compute_file_digest(file)[:12]}", file)


def _unpack_zip_members(source: Source, unpacked_file: Path, max_bytes: int) -> Iterator[Source]:
    with zipfile.ZipFile(source.file) as archive:
        names = archive.namelist()
        # EPUB and Office files are zip archives too, but their members are not separate documents.
        if {EPUB_INDEX, *ZIP_MEMBERS}.intersection(names):
            yield source
            return
        _check_unpacked_size(sum(member.file_size for member in archive.infolist()), max_bytes)
        for name in sorted(set(names)):
            is_asset = (mimetypes.guess_type(name)[0] or "").startswith(("image/", "font/", "text/css"))
            if not (name.endswith("/") or is_asset or is_hidden(Path(name))):
                with archive.open(name) as content:
                    _copy_with_limit(content, unpacked_file, max_bytes)
                yield Source(f"{source.name}/{name}", unpacked_file, is_member=True)


def _copy_with_limit(content: IO[bytes] | gzip.GzipFile, file: Path, max_bytes: int) -> None:
    with file.open("wb") as output:
        while block := content.read(1 << 20):
            output.write(block)
            _check_unpacked_size(output.tell(), max_bytes)


def _check_unpacked_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise VrdError(
            f"it unpacks to more than {MAX_COMPRESSION_RATIO} times its size; if that is expected, unpack it first"
        )
