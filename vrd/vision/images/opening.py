"""`Image.open` for HEIC and for photos above Pillow's pixel limit, leaving Pillow's settings as the host set them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO

import pillow_heif
from PIL import Image, UnidentifiedImageError

from vrd.runtime.overrides import share_override

FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF", "TIFF", "JPEG2000")
"""Detected by content. PostScript is excluded because Pillow would run Ghostscript on it."""
MAX_PIXELS = 500_000_000


@contextmanager
def open_image(content: IO[bytes]) -> Iterator[Image.Image]:
    """The image with only its header read. Raises DecompressionBombError above MAX_PIXELS."""
    try:
        image = _read_header(content)
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        with _raise_pixel_limit():
            image = _read_header(content)
    with image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        with _raise_pixel_limit() if _needs_higher_pixel_limit(image) else nullcontext():
            yield image


def _read_header(content: IO[bytes]) -> Image.Image:
    try:
        return Image.open(content, formats=FORMATS)
    except UnidentifiedImageError:
        # Not `register_heif_opener`, which would make the host's own `Image.open` accept HEIF.
        content.seek(0)
        if not pillow_heif.is_supported(content):
            raise
    return pillow_heif.HeifImageFile(content)  # type: ignore[no-untyped-call]


def _needs_higher_pixel_limit(image: Image.Image) -> bool:
    """Pillow checks the limit again when it decodes TIFF, and half the limit when it decodes AVIF."""
    limit = Image.MAX_IMAGE_PIXELS
    if limit is None or image.format not in ("TIFF", "AVIF"):
        return False
    # A limit of MAX_PIXELS is another thread's override, which may end before this image is decoded.
    return limit == MAX_PIXELS or image.width * image.height > limit // 2


@share_override
def _raise_pixel_limit() -> Iterator[None]:
    original = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = original and max(original, MAX_PIXELS)
    yield
    Image.MAX_IMAGE_PIXELS = original
