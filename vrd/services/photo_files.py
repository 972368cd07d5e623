"""Reading photo files for the store and the front ends, which do not decode images themselves."""

from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO
from pathlib import Path

from PIL import Image

from vrd.errors import VrdError
from vrd.io.thumbnails import make_thumbnail
from vrd.store import Store
from vrd.store.scenes.edit_detection import PhotoReader, PhotoVersion, decode_path
from vrd.store.scenes.identity import PhotoResolver
from vrd.store.scenes.lookups import PhotoFiles, get_photo_files
from vrd.vision.images.photos import compute_photo_id, normalize_image, open_photo, read_photo, read_photo_size

__all__ = ["normalize_image", "open_photo"]

JPEG_CACHE_SIZE = 256
UNKNOWN_ID_MESSAGE = "no stored photo has this id"
MISSING_FILE_MESSAGE = "the photo's file is missing, or has changed since it was stored"


class PhotoNotFoundError(VrdError):
    """No stored photo has the id, or none of its files has the stored content."""


def read_digest(path: Path) -> str | None:
    """None if `path` is not a readable file."""
    try:
        return compute_photo_id(path) if path.is_file() else None
    except OSError:
        return None


def read_version(stored_path: str) -> PhotoVersion | None:
    """None if `stored_path` is not a readable photo."""
    try:
        file = read_photo(decode_path(stored_path))
        thumbnail = make_thumbnail(open_photo(file, reduced=True))
        return PhotoVersion(file.id, stored_path, read_photo_size(file), file.taken, thumbnail)
    except VrdError:
        return None


FILE_READER = PhotoReader(read_digest, read_version)


def create_resolver(files: Iterable[Path] = ()) -> PhotoResolver:
    """The resolver for one command that stores `files`. It reads the disk to recognise copies, moves and edits."""
    return PhotoResolver(files, FILE_READER)


def find_unchanged_file(files: PhotoFiles) -> Path | None:
    """One of the photo's paths whose file still has the stored content."""
    return next((decode_path(path) for path in files.paths if FILE_READER.has_content(path, files.digest)), None)


def read_jpeg(store: Store, image_id: str, max_side: int) -> bytes:
    """A stored photo as an upright JPEG. It is re-encoded, so that none of the file's metadata is included."""
    if not (files := get_photo_files(store, image_id)):
        raise PhotoNotFoundError(UNKNOWN_ID_MESSAGE)
    if not (path := find_unchanged_file(files)):
        raise PhotoNotFoundError(MISSING_FILE_MESSAGE)
    return _read_cached_jpeg(files.digest, path, files.size, max_side)


@lru_cache(maxsize=JPEG_CACHE_SIZE)
def _read_cached_jpeg(digest: str, path: Path, size: tuple[int, int], max_side: int) -> bytes:
    file = read_photo(path)
    if file.id != digest:  # changed since `find_unchanged_file` checked it
        raise PhotoNotFoundError(MISSING_FILE_MESSAGE)
    return encode_jpeg(open_photo(file, reduced=True), size, max_side)


def encode_jpeg(photo: Image.Image, size: tuple[int, int], max_side: int) -> bytes:
    """`photo` in the aspect ratio of `size`, which its boxes use. A dataset's files may have another aspect ratio."""
    width, height = size if all(size) else photo.size
    scale = min(max_side, max(photo.size)) / max(width, height)
    output_size = max(1, round(width * scale)), max(1, round(height * scale))
    photo.resize(output_size, reducing_gap=2).save(encoded := BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()
