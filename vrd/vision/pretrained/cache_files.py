"""Cache files that are verified when they are read, so that a damaged one is computed again."""

import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from vrd.errors import VrdError
from vrd.io.files import get_cached_digest, write_atomically


def save_array(array: NDArray[Any], file: Path) -> None:
    """Write `array` in .npy format, followed by a CRC-32."""
    np.save(content := BytesIO(), np.ascontiguousarray(array))
    file.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(file, sync=False) as temporary_file:
        temporary_file.write_bytes(content.getvalue() + zlib.crc32(content.getbuffer()).to_bytes(4))


def load_array(file: Path) -> NDArray[Any] | None:
    """The array that `save_array` wrote; None if `file` is missing or corrupt."""
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        return None
    is_valid = len(content) > 4 and zlib.crc32(memoryview(content)[:-4]).to_bytes(4) == content[-4:]
    return np.load(BytesIO(content)) if is_valid else None


def ensure_cached_file(file: Path, build_content: Callable[[], bytes]) -> str:
    """The SHA-256 of `file`. If it is missing or corrupt, write it first, under a lock."""
    if digest := _get_verified_digest(file):
        return digest
    with FileLock(f"{file}.lock"):
        if digest := _get_verified_digest(file):
            return digest
        content = build_content()
        # The name is fixed, so that the next attempt replaces what a killed process left.
        partial_file = file.with_suffix(".partial")
        partial_file.unlink(missing_ok=True)
        if shutil.disk_usage(file.parent).free < len(content):
            raise VrdError(f"{file.name} needs {1 + len(content) // 10**6} MB of free space in {file.parent}")
        partial_file.write_bytes(content)
        digest = get_cached_digest(partial_file.replace(file))
        file.with_suffix(".sha256").write_text(digest)
        return digest


def _get_verified_digest(file: Path) -> str | None:
    with suppress(FileNotFoundError):
        if file.with_suffix(".sha256").read_bytes() == (digest := get_cached_digest(file)).encode():
            return digest
    return None
