"""The shapes and texts of a scene graph's drawing, for both the JPEG and a notebook's SVG."""

import re
from collections import Counter, defaultdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFont

from vrd.io.object_names import number_duplicates
from vrd.scene import SceneGraph
from vrd.vision.images.drawing_placement import Array, Placement, compute_centers, find_overlaps, is_scenery

MAX_NAME_LENGTH = 40
MAX_ARROWS, MAX_UNRELATED_LABELS = 30, 20  # More would obscure the photo.
UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")
"""Whitespace, control characters, bidirectional controls and surrogates."""
COLORS = (
    *("#ffd23f", "#4cc9f0", "#ff8fab", "#80ed99", "#ffa552", "#b9a2ff"),
    *("#3fe0d0", "#f78df8", "#cdeb5a", "#8fb4ff", "#ff7b6b", "#e8cfa8"),
)
PHOTO_BRIGHTNESS = 0.87  # keeps the light colors visible on snow and sky
DARK_COLOR, LIGHT_COLOR = "#14181f", "#ffffff"
SUBDUED_COLOR, SUBDUED_BACKGROUND, HALO_COLOR = "#ffffff90", "#14181f90", "#14181f80"
LABEL_FONT_SIZE, CAPTION_FONT_SIZE, SUBDUED_FONT_SIZE = 15, 14, 12
PADDING = (10, 6)
ARROWHEAD_LENGTH = 12

type Pair = tuple[int, int]


class Line(NamedTuple):
    points: Array
    color: str
    width: float


class Polygon(NamedTuple):
    points: Array
    color: str


class Text(NamedTuple):
    """`text`, centered on a `rectangle` that is filled with `background`."""

    text: str
    rectangle: Array
    color: str
    background: str
    font_size: int


class Layout(NamedTuple):
    """Draw `lines`, `arrowheads` and `texts` in this order."""

    lines: list[Line]
    arrowheads: list[Polygon]
    texts: list[Text]
    names: list[str]
    colors: dict[int, str]
    """By index, for the objects that are not subdued."""


@cache
def load_font(size: int) -> ImageFont.FreeTypeFont:
    # Matplotlib's font covers more scripts than Pillow's. Locate the file without the slow import.
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    return ImageFont.truetype(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def group_by_pair(graph: SceneGraph) -> dict[Pair, list[tuple[str, float]]]:
    """Each pair's printable predicates with their scores. Pairs and predicates are in order of descending score."""
    groups = defaultdict(list)
    for index in np.argsort(-graph.relation_scores, kind="stable"):
        subject, target = graph.pairs[index].tolist()
        groups[subject, target].append((truncate_name(graph.predicates[index]), graph.relation_scores[index].item()))
    return dict(groups)


def truncate_name(name: str) -> str:
    line = UNPRINTABLE.sub(" ", name).strip()
    return line if len(line) <= MAX_NAME_LENGTH else line[: MAX_NAME_LENGTH - 1] + "\N{HORIZONTAL ELLIPSIS}"


def compute_layout(graph: SceneGraph, size: tuple[int, int], photo: Image.Image | None) -> Layout:
    """Lay out `graph`, whose boxes are in the pixels of a canvas of `size`. No two texts overlap.

    A related pair gets one arrow between its objects' labels, with one caption. The other objects are subdued.
    """
    corners = graph.boxes.clip(0, size * 2).reshape(-1, 2, 2)
    boxes, names = np.sort(corners, 1).reshape(-1, 4), number_duplicates(list(map(truncate_name, graph.labels)))
    groups = list(group_by_pair(graph).items())[:MAX_ARROWS]
    captions = [truncate_name(", ".join(dict.fromkeys(name for name, _ in group))) for _, group in groups]
    by_score = np.argsort(-graph.scores, kind="stable").tolist()
    related = list(dict.fromkeys(index for pair, _ in groups for index in pair)) or by_score[:MAX_UNRELATED_LABELS]
    pairs = np.array([[related.index(index) for index in pair] for pair, _ in groups], np.int64).reshape(-1, 2)
    colors = dict(zip(related, _choose_colors(boxes[related]), strict=True))
    unrelated = [index for index in by_score if index not in colors]

    placement = Placement(size, boxes[related], _estimate_faces(boxes[[n == "person" for n in graph.labels]]), photo)
    caption_sizes = _measure_texts(captions, CAPTION_FONT_SIZE)
    label_sizes = _measure_texts([names[index] for index in related], LABEL_FONT_SIZE)
    labels = placement.place_labels(label_sizes, pairs, caption_sizes)
    caption_rectangles, curves = placement.place_arrows(pairs, caption_sizes)

    layout = Layout([Line(_trace_box(boxes[index]), SUBDUED_COLOR, 1) for index in unrelated], [], [], names, colors)
    for index, label in zip(related, labels, strict=True):
        center, color = compute_centers(label), colors[index]
        leader = np.array([center, center.clip(boxes[index, :2], boxes[index, 2:])])
        width = 1.5 if is_scenery(boxes[index], np.array(size)) else 2.5
        layout.lines.extend([Line(_trace_box(boxes[index]), color, width), Line(leader, color, 2)])
        _add_text(layout, Text(names[index], label, DARK_COLOR, color, LABEL_FONT_SIZE))
    for caption, rectangle, curve in zip(captions, caption_rectangles, curves, strict=True):
        _add_arrow(layout, curve)
        _add_text(layout, Text(caption, rectangle, LIGHT_COLOR, DARK_COLOR, CAPTION_FONT_SIZE))
    for index in unrelated[:MAX_UNRELATED_LABELS]:
        extra = placement.place_extra_label(boxes[index], _measure_texts([names[index]], SUBDUED_FONT_SIZE)[0])
        if extra is not None:
            _add_text(layout, Text(names[index], extra, LIGHT_COLOR, SUBDUED_BACKGROUND, SUBDUED_FONT_SIZE))
    return layout


def _estimate_faces(people: Array) -> Array:
    """A square at the top center of each person's box."""
    sides = ((people[:, 2:] - people[:, :2]) * (0.6, 0.3)).min(1)
    centers, tops = compute_centers(people)[:, 0], people[:, 1]
    return np.stack([centers - sides / 2, tops, centers + sides / 2, tops + sides], 1)


def _choose_colors(boxes: Array) -> list[str]:
    """For each box, the color that the fewest overlapping boxes have, and then the fewest boxes."""
    colors: list[str] = []
    for overlaps in find_overlaps(boxes, boxes):
        nearby, total = Counter(c for c, overlap in zip(colors, overlaps, strict=False) if overlap), Counter(colors)
        colors.append(min((nearby[color], total[color], rank, color) for rank, color in enumerate(COLORS))[-1])
    return colors


def _measure_texts(texts: list[str], font_size: int) -> Array:
    sizes = [(round(load_font(font_size).getlength(text)), font_size) for text in texts]
    return np.asarray(np.array(sizes, float).reshape(-1, 2) + PADDING)


def _trace_box(box: Array) -> Array:
    return box[[[0, 1], [2, 1], [2, 3], [0, 3], [0, 1]]]


def _add_text(layout: Layout, text: Text) -> None:
    """A text that found no free position is omitted."""
    placed = np.array([other.rectangle for other in layout.texts]).reshape(-1, 4)
    if not find_overlaps(text.rectangle[None], placed).any():
        layout.texts.append(text)


def _add_arrow(layout: Layout, curve: Array) -> None:
    shaft = curve[np.hypot(*(curve - curve[-1:]).T) >= ARROWHEAD_LENGTH - 2][::-1][::4][::-1]
    if not len(shaft):
        return
    tip = curve[-1]
    backward = (shaft[-1] - tip) * ARROWHEAD_LENGTH / np.hypot(*(shaft[-1] - tip))
    side = 0.45 * backward[::-1] * (1, -1)
    shaft = np.vstack([curve[:1], shaft])
    layout.lines.extend([Line(shaft, HALO_COLOR, 4.5), Line(shaft, LIGHT_COLOR, 2)])
    layout.arrowheads.append(Polygon(np.array([tip, tip + backward + side, tip + backward - side]), LIGHT_COLOR))
