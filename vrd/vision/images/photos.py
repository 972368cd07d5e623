"""Finding, identifying and opening photos."""

import hashlib
import logging
import os
import re
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import IFD, Base

from vrd.errors import VrdError
from vrd.io.files import get_cached_digest, is_hidden
from vrd.vision.images.color_conversion import convert_to_opaque_8bit, convert_to_srgb
from vrd.vision.images.opening import MAX_PIXELS, open_image

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".gif", ".webp", ".avif", ".heic", ".heif", ".hif", ".bmp", ".tif", ".tiff"}
)
RAW_SUFFIXES = frozenset({".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".pef", ".raf", ".rw2", ".srw"})
"""Camera raw formats. Many are valid TIFF files whose first frame is a thumbnail."""
DRAWING_SUFFIX = ".graph.jpg"
ID_LENGTH = 32
MAX_PHOTO_BYTES = 2_000_000_000
MIN_DECODED_SIDE = 1000
"""Larger than any backbone's or detector's input, so a photo of at least twice this size is decoded downscaled."""
DECODE_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, ArithmeticError),
    *(struct.error, Image.DecompressionBombError),
    UserWarning,  # for corrupt tags, if the host program turns warnings into errors
)
ORIENTATION_TRANSPOSES: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation. `ImageOps.exif_transpose` also rewrites the other tags, and fails on a corrupt one."""

log = logging.getLogger(__name__)


class PhotoFile(NamedTuple):
    """A photo's encoded content, read once so that any thread or worker can decode it."""

    image: str
    content: bytes
    id: str
    taken: str | None


def find_photos(paths: Iterable[Path]) -> list[Path]:
    """The files in `paths` and the photos under the directories in `paths`, without duplicates.

    Broken symlinks and unreadable directories are included, so that reading them reports the error.
    """
    photos_by_path: dict[str, Path] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise VrdError(f"{path} does not exist")
        for photo in _list_directory_photos(path) if os.path.isdir(path) else [path]:  # noqa: PTH112 - it never raises
            photos_by_path.setdefault(normalize_photo_path(photo), photo)
    return list(photos_by_path.values())


def _list_directory_photos(directory: Path) -> list[Path]:
    photos: list[Path] = []
    skipped: list[str] = []
    for parent, subdirectories, files in os.walk(directory, onerror=lambda error: photos.append(Path(error.filename))):
        subdirectories[:] = [name for name in subdirectories if not is_hidden(Path(name))]
        skipped += [f"{name} (a link)" for name in subdirectories if os.path.islink(Path(parent, name))]  # noqa: PTH114
        for file in map(Path, files):
            if is_hidden(file) or file.name.endswith(DRAWING_SUFFIX):
                continue
            # A broken link without a suffix may have led to a directory of photos.
            if file.suffix.lower() in PHOTO_SUFFIXES or not (file.suffix or (parent / file).exists()):
                photos.append(parent / file)
            else:
                skipped.append(file.suffix.lower() or file.name)
    if skipped:
        log.info("Skipping %d other file(s) in %s: %s", len(skipped), directory, ", ".join(sorted(set(skipped))[:8]))
    if not photos:
        raise VrdError(f"{directory} contains no photos ({', '.join(sorted(PHOTO_SUFFIXES))})")
    return sorted(photos)


def normalize_photo_path(path: Path) -> str:
    """Absolute, with the directory resolved: a symbolic link keeps its own name. Non-Unicode bytes are escaped."""
    return str(Path(os.path.realpath(path.parent), path.name)).encode(errors="backslashreplace").decode()


def compute_photo_id(path: Path) -> str:
    """A hash of the file's content, so that a photo keeps its identity when it is moved or copied."""
    return get_cached_digest(path)[:ID_LENGTH]


def read_photo(path: Path) -> PhotoFile:
    """A photo's bytes, id and capture time, without decoding it."""
    # Parse the header first, so that a video is rejected before it is read into memory.
    with _open_checked_image(path) as image:
        taken, content = read_capture_time(image), path.read_bytes()
    return PhotoFile(str(path), content, hashlib.sha256(content).hexdigest()[:ID_LENGTH], taken)


def open_photo(source: Path | PhotoFile, reduced: bool = False) -> Image.Image:
    """Decode a photo to sRGB with EXIF orientation applied. With `reduced`, a large photo may be downscaled."""
    with _open_checked_image(source) as image:
        if reduced:
            image.draft(None, (MIN_DECODED_SIDE, MIN_DECODED_SIDE))
        return normalize_image(image, reduced)


def read_photo_size(source: Path | PhotoFile) -> tuple[int, int]:
    """The photo's width and height after EXIF orientation."""
    with _open_checked_image(source) as image:
        # Pillow has already applied the orientation to a TIFF's size.
        swaps_axes = image.format != "TIFF" and _read_orientation(image) in (5, 6, 7, 8)
        return (image.height, image.width) if swaps_axes else image.size


def normalize_image(image: Image.Image, reduced: bool = False) -> Image.Image:
    """An sRGB copy of the first frame, with EXIF orientation applied, transparency on white, and no metadata."""
    image.load()  # applies the orientation of a TIFF or HEIC
    photo = convert_to_opaque_8bit(image)
    if reduced and (factor := min(photo.size) // MIN_DECODED_SIDE) > 1:
        photo = photo.reduce(factor)
    photo = convert_to_srgb(photo, image.info.get("icc_profile"))
    photo.info = {}
    transpose = ORIENTATION_TRANSPOSES.get(_read_orientation(image))
    return photo if transpose is None else photo.transpose(transpose)


def _read_orientation(image: Image.Image) -> object:
    with suppress(*DECODE_ERRORS):
        return image.getexif().get(Base.Orientation)
    return None


def read_capture_time(image: Image.Image) -> str | None:
    """The EXIF capture time in ISO 8601: the camera's local time, with its UTC offset if recorded."""
    # Cameras without a clock write zeros or blanks, and corrupt EXIF must not make a photo unreadable.
    with suppress(*DECODE_ERRORS):
        # Bypass the PNG override, which decodes the pixels to find trailing EXIF data.
        tags = Image.Image.getexif(image).get_ifd(IFD.Exif)
        for time_tag, offset_tag in [
            (Base.DateTimeOriginal, Base.OffsetTimeOriginal),
            (Base.DateTimeDigitized, Base.OffsetTimeDigitized),
        ]:
            if parts := re.match(r"([1-9]\d{3})\D(\d\d)\D(\d\d)\D(\d\d:\d\d:\d\d)", str(tags.get(time_tag))):
                zone = re.match(r"[+-][01]\d:[0-5]\d", str(tags.get(offset_tag)))
                timestamp = "{}-{}-{}T{}".format(*parts.groups()) + (zone[0] if zone else "")
                return datetime.fromisoformat(timestamp).isoformat()
    return None


@contextmanager
def _open_checked_image(source: Path | PhotoFile) -> Iterator[Image.Image]:
    """Open `source` and check the limits. A decoding error in the block becomes a `VrdError` that names the file."""
    name = source.image if isinstance(source, PhotoFile) else source
    try:
        with _open_content(source) as content, open_image(content) as image:
            yield image
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise VrdError(f"{name} exceeds the limit of {MAX_PIXELS // 10**6} megapixels; scale it down") from None
    except UnidentifiedImageError:
        raise VrdError(f"{name} is corrupt, or is not a photo in a supported format") from None
    except MemoryError:
        raise VrdError(f"{name} does not fit in memory; scale it down") from None
    except DECODE_ERRORS as error:
        raise VrdError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _open_content(source: Path | PhotoFile) -> IO[bytes]:
    if isinstance(source, PhotoFile):
        return BytesIO(source.content)
    status = source.stat()
    if stat.S_ISFIFO(status.st_mode):
        raise VrdError(f"{source} is a pipe; save the photo as a file")
    if source.suffix.lower() in RAW_SUFFIXES:
        raise VrdError(f"{source} is a camera's raw file; export it as a JPEG")
    if status.st_size > MAX_PHOTO_BYTES:
        raise VrdError(f"{source} exceeds the limit of {MAX_PHOTO_BYTES // 10**9} GB for a photo")
    return source.open("rb")
