"""Aligning external predictions with the dataset's image names and pixel coordinates."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vrd.errors import VrdError
from vrd.io.path_matching import PathIndex
from vrd.scene import SceneGraph


class ImageNameIndex:
    """Finds a dataset's image by path. Among equally good matches, one in `preferred` takes precedence."""

    def __init__(self, names: Iterable[str], preferred: Collection[str]) -> None:
        self.names, self.preferred = names, preferred

    @cached_property
    def _index(self) -> PathIndex[str]:
        return PathIndex((name, name) for name in self.names)

    def find_image(self, name: str) -> str | None:
        if name in self.preferred:
            return name
        candidates = self._index.find_best_matches(name)
        preferred = [candidate for candidate in candidates if candidate in self.preferred]
        if len(preferred) > 1:
            raise VrdError(f"'{name}' could be '{preferred[0]}' or '{preferred[1]}'; give the image's directory too")
        return next(iter(preferred or candidates), None)


def require_pixel_boxes(predicted: NDArray[np.float64], annotated: NDArray[np.float64]) -> None:
    if 0 < predicted.max(initial=0) <= 1 < annotated.max(initial=0):
        raise VrdError("the predicted boxes are fractions of the photo; give them in pixels")


def align_prediction(prediction: SceneGraph, truth: SceneGraph, *, given_objects: bool) -> SceneGraph:
    """Rescale `prediction` to the size of `truth`. With `given_objects`, snap rounded boxes to the annotated ones."""
    tolerance = 0.5
    size, true_size = (prediction.width, prediction.height), (truth.width, truth.height)
    if all(size) and all(true_size) and size != true_size:
        tolerance = max(1, truth.width / prediction.width, truth.height / prediction.height)
        prediction = prediction.resized(*true_size)
    if not given_objects or not prediction.labels or np.array_equal(prediction.boxes, truth.boxes):
        return prediction
    distances = np.abs(prediction.boxes[:, None] - truth.boxes).max(axis=2)  # (predicted, annotated)
    distances[np.array(prediction.labels)[:, None] != np.array(truth.labels)] = np.inf
    is_close = distances.min(axis=1, keepdims=True) < tolerance
    return replace(prediction, boxes=np.where(is_close, truth.boxes[distances.argmin(axis=1)], prediction.boxes))
