"""Positions for a drawing's labels, arrows and captions. Each takes the candidate of lowest cost, given the others.

Rectangles are `[x1, y1, x2, y2]` and points `[x, y]`, in pixels. A cost of 1 equals that of 100 px of arrow.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

type Array = NDArray[np.float64]

PASS_COUNT = 3
OVERLAP_COST = 1000
"""For text on other text. It exceeds the sum of the other costs."""
OCCLUSION_COST, CROSSING_COST = 3, 0.7
"""For an arrow that passes under another pair's text, and for one that crosses another arrow."""
TEXT_MARGIN, MIN_ARROW_LENGTH = 3, 46
DETAIL_CELL = 8
SCENERY_AREA = 0.2
FRACTIONS = (0, 0.25, 0.5, 0.75, 1)
LABEL_POSITIONS = np.array(
    [(x, y, 0, 0, 0, 0 if {x, y} & {0, 1} else 0.4) for x, y in product(FRACTIONS, repeat=2)]
    + [
        (*position, distance, cost + distance / 30)
        for distance, fraction in [*product([0], FRACTIONS), *product([24, 56], FRACTIONS[::2])]
        for *position, cost in [
            (fraction, 0, 0, -1, 0),
            (fraction, 1, 0, 1, 0.3),
            (0, fraction, -1, 0, 0.7),
            (1, fraction, 1, 0, 0.7),
        ]
    ]
)
"""Columns: x and y as fractions of a box, the direction and distance in which the label moves out of it, and a cost."""
CAPTION_POSITIONS = np.array(list(product((0.5, 0.4, 0.6, 0.3, 0.7), (0, 12, -12, 26, -26, 42, -42, 64, -64, 90, -90))))
"""A fraction of the way from subject to object, and a perpendicular offset."""


class Placement:
    """Places text on a canvas of `size`, away from small `boxes`, `faces` and the detailed parts of `photo`."""

    def __init__(self, size: tuple[int, int], boxes: Array, faces: Array, photo: Image.Image | None) -> None:
        self._size, self._boxes, self._regions = np.array(size, float), boxes, np.vstack([boxes, faces])
        cell_counts = [max(1, side // DETAIL_CELL) for side in size]
        edges = (photo or Image.new("L", size)).reduce(2).convert("L").filter(ImageFilter.FIND_EDGES)
        detail = np.array(edges.resize((cell_counts[0], cell_counts[1]), Image.Resampling.BOX).filter(ImageFilter.BLUR))
        self._detail = np.minimum(detail / (2 * detail.mean() + 1), 1)
        self._texts: Array = np.empty((0, 4))
        self._curves: Array = np.empty((0, 2))

    def place_labels(self, sizes: Array, pairs: NDArray[np.int64], caption_sizes: Array) -> Array:
        """The label rectangle of each box, with room for a caption between the two labels of each of `pairs`."""
        candidates = [self._list_label_candidates(box, size) for box, size in zip(self._boxes, sizes, strict=True)]
        labels = np.array([rectangles[costs.argmin()] for rectangles, costs in candidates]).reshape(-1, 4)
        for _, index in product(range(PASS_COUNT), np.argsort(_compute_areas(self._boxes), kind="stable").tolist()):
            rectangles, costs = candidates[index]
            others = np.delete(labels, index, 0)
            costs = costs + OVERLAP_COST * _count_overlaps(rectangles, others)
            costs += _compute_arrow_costs(index, rectangles, labels, pairs, caption_sizes)
            labels[index] = rectangles[costs.argmin()]
        self._texts = labels
        return labels

    def place_arrows(self, pairs: NDArray[np.int64], caption_sizes: Array) -> tuple[Array, list[Array]]:
        """For each pair of the placed labels, a caption rectangle and the points of a curve through its center."""
        labels, steps = self._texts, np.linspace(0, 1, 24)
        options = [self._list_arrow_candidates(pair, size) for pair, size in zip(pairs, caption_sizes, strict=True)]
        curves = [_sample_curves(controls, steps) for _, controls, _ in options]
        choices = np.array([costs.argmin() for *_, costs in options], int)
        captions = np.array([option[0][choice] for option, choice in zip(options, choices, strict=True)]).reshape(-1, 4)
        points = np.array([c[choice] for c, choice in zip(curves, choices, strict=True)]).reshape(-1, len(steps), 2)
        for _, index in product(range(PASS_COUNT), range(len(pairs))):
            rectangles, _, costs = options[index]
            other_captions, other_points = np.delete(captions, index, 0), np.delete(points, index, 0)
            costs = costs + OVERLAP_COST * _count_overlaps(rectangles, other_captions)
            costs += OCCLUSION_COST * _contains(other_captions, curves[index]).any(1).sum(1)
            costs += OCCLUSION_COST * _contains(rectangles, other_points).any(1).sum(0)
            choices[index] = costs.argmin()
            captions[index], points[index] = rectangles[choices[index]], curves[index][choices[index]]
        self._texts, self._curves = np.vstack([labels, captions]), points.reshape(-1, 2)
        arrows = []
        for pair, (_, controls, _), choice in zip(pairs, options, choices, strict=True):
            curve = _sample_curves(controls[choice, None], np.linspace(0, 1, 200))[0]
            arrows.append(curve[~_contains(labels[pair], curve, margin=0).any(1)])
        return captions, arrows

    def place_extra_label(self, box: Array, size: Array) -> Array | None:
        """A rectangle on the border of `box` that overlaps no placed text or arrow, or None if there is none."""
        rectangles, costs = self._list_label_candidates(box, size)
        is_free = (_count_overlaps(rectangles, self._texts) == 0) & ~_contains(rectangles, self._curves).any(0)
        if not (is_free := is_free & (_compute_gaps(rectangles, box) < 1)).any():
            return None
        rectangle: Array = rectangles[is_free][costs[is_free].argmin()]
        self._texts = np.vstack([self._texts, rectangle])
        return rectangle

    def _list_label_candidates(self, box: Array, size: Array) -> tuple[Array, Array]:
        """Rectangles inside `box` and around it, and their costs apart from other text."""
        first, last = box[:2] + size / 2, box[2:] - size / 2
        inside = first + LABEL_POSITIONS[:, :2] * (last - first)
        outward, distances, costs = LABEL_POSITIONS[:, 2:4], LABEL_POSITIONS[:, 4:5], LABEL_POSITIONS[:, 5]
        rectangles = self._build_rectangles(inside + outward * (size + distances), size)
        if is_scenery(box, self._size):  # its border lies on other objects
            costs = 0.4 * (costs == 0) + 2 * outward.any(1)
        # A label inside a smaller box would seem to name that one.
        smaller = self._boxes[_compute_areas(self._boxes) < _compute_areas(box)]
        ambiguity = _compute_intersections(rectangles, smaller).max(1, initial=0) / size.prod()
        return rectangles, costs + self._compute_cover_costs(rectangles) + 1.5 * ambiguity

    def _list_arrow_candidates(self, pair: NDArray[np.int64], size: Array) -> tuple[Array, Array, Array]:
        """Caption rectangles, the three control points of each one's curve, and their costs apart from other arrows."""
        start, end = compute_centers(self._texts[pair])
        fractions, offsets = CAPTION_POSITIONS.T[..., None]
        angle = np.arctan2(*(end - start)[::-1])
        normal = np.array([-np.sin(angle), np.cos(angle)])
        rectangles = self._build_rectangles(start + fractions * (end - start) + offsets * normal, size)
        middle = compute_centers(rectangles) - (1 - fractions) ** 2 * start - fractions**2 * end
        controls = np.stack(np.broadcast_arrays(start, middle / (2 * fractions * (1 - fractions)), end), 1)
        curves = _sample_curves(controls, np.linspace(0, 1, 24))
        costs = (np.abs(offsets) / 50 + 2 * np.abs(fractions - 0.5))[:, 0] + self._compute_cover_costs(rectangles)
        costs += OVERLAP_COST * _count_overlaps(rectangles, self._texts)
        costs += OCCLUSION_COST * _contains(np.delete(self._texts, pair, 0), curves).any(1).sum(1)
        costs += OCCLUSION_COST * ((curves < 0) | (curves > self._size)).any((1, 2))
        # The arrowhead must fit between the caption and the object's label, and some line before the caption.
        for label, min_gap in zip(self._texts[pair], (10, 18), strict=True):
            costs += np.maximum(min_gap - _compute_gaps(rectangles, label), 0) / 1.5
        return rectangles, controls, costs

    def _build_rectangles(self, centers: Array, size: Array) -> Array:
        corners = np.round(np.maximum(np.minimum(centers - size / 2, self._size - size), 0))
        return np.hstack([corners, corners + size])

    def _compute_cover_costs(self, rectangles: Array) -> Array:
        """For the detail, and the fraction of each box and face, that `rectangles` hide."""
        fractions = _compute_intersections(rectangles, self._regions) / (_compute_areas(self._regions) + 1)
        cells = np.minimum(compute_centers(rectangles) // DETAIL_CELL, np.array(self._detail.shape[::-1]) - 1)
        return np.array(self._detail[*cells.astype(int).T[::-1]] + 5 * fractions.sum(1))


def compute_centers(rectangles: Array) -> Array:
    return (rectangles[..., :2] + rectangles[..., 2:]) / 2


def is_scenery(box: Array, size: Array) -> bool:
    """Whether `box` covers much of a photo of `size`, as the sky or a street does."""
    return bool(_compute_areas(box) > SCENERY_AREA * size.prod())


def find_overlaps(a: Array, b: Array) -> NDArray[np.bool_]:
    """(len(a), len(b)): whether the rectangles overlap."""
    return _compute_intersections(a, b) > 0


def _compute_arrow_costs(
    index: int, rectangles: Array, labels: Array, pairs: NDArray[np.int64], caption_sizes: Array
) -> Array:
    """The cost of each of `rectangles` as the label `index`, if all arrows were straight."""
    centers, steps = compute_centers(labels), np.linspace(0.05, 0.95, 12)[:, None]
    is_incident, starts = (pairs == index).any(1), compute_centers(rectangles)
    lines = centers[pairs[~is_incident]]
    midpoints, half_sizes = lines.mean(1), caption_sizes[~is_incident] / 2
    captions = np.hstack([midpoints - half_sizes, midpoints + half_sizes])
    points = lines[:, :1] + steps * (lines[:, 1:] - lines[:, :1])
    costs: Array = (
        OCCLUSION_COST / 2 * (_contains(rectangles, points).any(1).sum(0) + _count_overlaps(rectangles, captions))
    )
    for pair, size in zip(pairs[is_incident], caption_sizes[is_incident], strict=True):
        other = pair.sum() - index
        vectors, obstacles = centers[other] - starts, np.delete(labels, pair, 0)
        lengths = np.hypot(*vectors.T) + 1e-6
        # The line is hidden under half of each label and under the caption.
        hidden_sizes = ((rectangles[0, 2:] - rectangles[0, :2]) / 2, (labels[other, 2:] - labels[other, :2]) / 2, size)
        shares = np.sum([(extent / (np.abs(vectors) + 1e-6)).min(1) for extent in hidden_sizes], axis=0)
        hidden = shares.clip(max=100) * lengths
        costs += lengths / 200 + np.maximum(MIN_ARROW_LENGTH + hidden - lengths, 0).clip(max=100) / 15
        costs += OCCLUSION_COST / 2 * _contains(obstacles, starts[:, None] + steps * vectors[:, None]).any(1).sum(1)
        caption = np.hstack([starts + (vectors - size) / 2, starts + (vectors + size) / 2])
        costs += _count_overlaps(caption, np.vstack([obstacles, captions]))
        costs += CROSSING_COST * _count_crossings(starts, centers[other], lines)
    return costs


def _count_crossings(starts: Array, end: Array, lines: Array) -> NDArray[np.int64]:
    """For each of `starts`, how many of `lines` (n, 2, 2) its segment to `end` crosses."""

    def get_side(a: Array, b: Array, point: Array) -> Array:
        u, v = b - a, point - a
        return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]

    start, first, last = starts[:, None], lines[:, 0], lines[:, 1]
    separates_line = get_side(start, end, first) * get_side(start, end, last) < 0
    return np.array((separates_line & (get_side(first, last, start) * get_side(first, last, end) < 0)).sum(1))


def _sample_curves(controls: Array, steps: Array) -> Array:
    """(curves, steps, 2) points of the quadratic Bezier curves that have the (curves, 3, 2) `controls`."""
    return np.asarray(np.stack([(1 - steps) ** 2, 2 * steps * (1 - steps), steps**2], 1) @ controls)


def _contains(rectangles: Array, points: Array, margin: float = TEXT_MARGIN) -> NDArray[np.bool_]:
    """(*points.shape[:-1], rectangles): whether each point is within `margin` of each rectangle."""
    x, y, (x1, y1, x2, y2) = points[..., :1], points[..., 1:], rectangles.T
    return np.array((x >= x1 - margin) & (x <= x2 + margin) & (y >= y1 - margin) & (y <= y2 + margin))


def _count_overlaps(rectangles: Array, others: Array) -> NDArray[np.int64]:
    return np.array(find_overlaps(rectangles, others + TEXT_MARGIN * np.array([-1, -1, 1, 1])).sum(1))


def _compute_intersections(a: Array, b: Array) -> Array:
    width, height = (np.minimum(a[:, i + 2, None], b[:, i + 2]) - np.maximum(a[:, i, None], b[:, i]) for i in (0, 1))
    return np.array(np.maximum(width, 0) * np.maximum(height, 0))


def _compute_gaps(rectangles: Array, box: Array) -> Array:
    """The distance from each of `rectangles` to `box`."""
    return np.array(np.hypot(*np.maximum(np.maximum(box[:2] - rectangles[:, 2:], rectangles[:, :2] - box[2:]), 0).T))


def _compute_areas(boxes: Array) -> Array:
    return np.array((boxes[..., 2:] - boxes[..., :2]).prod(-1))
