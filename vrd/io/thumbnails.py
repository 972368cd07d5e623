"""Thumbnails that distinguish an edited photo from a different one. See `benchmarks/photo_identity.py`."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL import Image

SIDE, COMPARED_SIDE, HASH_SIDE = 32, 16, 8
MIN_CROP_SIDE = SIDE // 2
MIN_CONTRAST = 1.0  # standard deviation, in grey levels
ALIGNED_SIMILARITY = 0.95  # above this, the crop search is skipped
SLIGHT_CROP_SIMILARITY = 0.3  # the lowest uncropped similarity that is expected after a slight crop

type Pixels = NDArray[np.float32]


def make_thumbnail(image: Image.Image) -> bytes:
    """`SIDE` x `SIDE` grey levels, regardless of the aspect ratio of `image`."""
    from PIL import Image

    return image.resize((SIDE, SIDE), Image.Resampling.BOX).convert("L").tobytes()


def is_blank(thumbnail: bytes) -> bool:
    return bool(_decode_thumbnail(thumbnail).std() < MIN_CONTRAST)


def compute_hashes(thumbnail: bytes) -> NDArray[np.int64]:
    """A 64-bit perceptual hash for each of the 8 orientations, the upright one first."""
    step = SIDE // HASH_SIDE
    means = _decode_thumbnail(thumbnail).reshape(HASH_SIDE, step, HASH_SIDE, step).mean((1, 3))
    cells = _list_orientations(means).reshape(8, -1)
    return np.packbits(cells > np.median(cells[0]), axis=1).view("<i8")[:, 0]


def compare_thumbnails(first: bytes, second: bytes, slight_crops_only: bool = False) -> tuple[float, bool]:
    """The highest gradient correlation over crops and orientations, and whether the untransformed pair has it.

    `slight_crops_only` skips the search of crops, which takes most of the time, for dissimilar images.
    """
    uncropped = _compute_oriented_gradients(second) @ _compute_gradients(_downsample_thumbnail(first))
    aligned, best = float(uncropped[0]), float(uncropped.max())
    if best < ALIGNED_SIMILARITY and (best >= SLIGHT_CROP_SIMILARITY or not slight_crops_only):
        best = max(_search_crops(first, second), _search_crops(second, first))
    return best, best < aligned + 1e-3


def _search_crops(whole: bytes, part: bytes) -> float:
    windows = _build_windows()
    crops = np.einsum("aij,bkj->abik", windows @ _decode_thumbnail(whole), windows, optimize=True)
    return float((_compute_gradients(crops) @ _compute_oriented_gradients(part).T).max())


def _compute_oriented_gradients(thumbnail: bytes) -> Pixels:
    return _compute_gradients(_list_orientations(_downsample_thumbnail(thumbnail)))


@cache
def _build_windows() -> Pixels:
    """(windows, COMPARED_SIDE, SIDE): matrices that each resample one interval of an axis. The first spans the axis."""
    intervals = [(start, size) for size in range(SIDE, MIN_CROP_SIDE - 1, -2) for start in range(SIDE - size + 1)]
    edges = np.array([np.linspace(start, start + size, COMPARED_SIDE + 1) for start, size in intervals], np.float32)
    coverage = np.diff((edges[..., None] - np.arange(SIDE, dtype=np.float32)).clip(0, 1), axis=1)
    return np.asarray(coverage / coverage.sum(2, keepdims=True))


def _downsample_thumbnail(thumbnail: bytes) -> Pixels:
    window = _build_windows()[0]
    return np.asarray(window @ _decode_thumbnail(thumbnail) @ window.T)


def _compute_gradients(pixels: Pixels) -> Pixels:
    """The unit-length gradient vector of each image in the last two axes of `pixels`."""
    parts = [np.diff(pixels, axis=axis).reshape(*pixels.shape[:-2], -1) for axis in (-1, -2)]
    gradients = np.concatenate(parts, axis=-1)
    # Compressed, so that one strong edge, such as a horizon or a pasted label, does not dominate.
    gradients /= np.sqrt(np.abs(gradients) + 1)
    return np.asarray(gradients / np.linalg.norm(gradients, axis=-1, keepdims=True).clip(min=1e-3))


def _list_orientations(pixels: Pixels) -> Pixels:
    return np.stack([np.rot90(side, turns) for side in (pixels, pixels.T) for turns in range(4)])


def _decode_thumbnail(thumbnail: bytes) -> Pixels:
    return np.frombuffer(thumbnail, np.uint8).reshape(SIDE, SIDE).astype(np.float32)
