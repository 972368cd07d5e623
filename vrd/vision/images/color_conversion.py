"""Converting any bit depth, color space and transparency to the 8-bit sRGB that the networks were trained on."""

from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

WHITE_LEVELS = (1, 255, 65535)
"""Candidate white levels for float and 32-bit integer images, which do not declare their range."""
SRGB_TOLERANCE = 1.0  # mean absolute difference, in 8-bit levels


def convert_to_opaque_8bit(image: Image.Image) -> Image.Image:
    """Convert `image` to 8-bit RGB, L or CMYK, compositing any transparency onto white."""
    if image.mode.startswith(("I", "F")):
        # `Image.convert` would clip to 8 bits instead of scaling.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        peak = 65535 if image.mode.startswith("I;16") else values.max(initial=0)
        white_level = next((level for level in WHITE_LEVELS if peak < 2 * level), peak)
        return Image.fromarray((values * (255 / white_level)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def convert_to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """An sRGB copy of the opaque 8-bit `image`, converted from the ICC `profile` if that is valid."""
    transform = _build_srgb_transform(profile, image.mode) if isinstance(profile, bytes) else None
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(maxsize=16)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The transform to sRGB, or None if `profile` is corrupt, does not fit `mode`, or is equivalent to sRGB."""
    try:
        transform = ImageCms.buildTransform(BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    probe = Image.frombytes(mode, (256, 1), np.random.default_rng(0).bytes(256 * len(mode)))
    difference = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(difference).mean() > SRGB_TOLERANCE else None
