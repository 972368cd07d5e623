"""The interface of the named detectors' backends, and their common score scale."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from vrd.errors import VrdError
from vrd.scene import SceneGraph

DEFAULT_MIN_SCORE = 0.7
"""The default score threshold. Each backend rescales its scores to suit this value."""


class MissingLabelsError(VrdError):
    """A text-prompted detector was created without labels."""


class DetectorBackend(Protocol):
    labels: list[str]
    fingerprint: str

    def __call__(self, photos: Sequence[Image.Image]) -> list[SceneGraph]:
        """Each photo's unfiltered detections, in pixel coordinates."""


def rescale_scores(scores: ArrayLike, threshold: float) -> NDArray[np.float64]:
    """Shift `scores` in log-odds space so that `threshold` maps to `DEFAULT_MIN_SCORE`, preserving their order."""

    def to_odds(probabilities: ArrayLike) -> NDArray[np.float64]:
        clipped = np.asarray(probabilities, np.float64).clip(1e-9, 1 - 1e-9)
        return np.asarray(clipped / (1 - clipped))

    shifted_odds = to_odds(DEFAULT_MIN_SCORE) * (to_odds(scores) / to_odds(threshold))
    return np.divide(shifted_odds, 1 + shifted_odds)


def convert_to_xyxy(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Convert DETR's [center x, center y, w, h] to [x1, y1, x2, y2]."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
