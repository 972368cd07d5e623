"""Shared by the dataset readers: building a scene graph row by row, and counting invalid rows."""

import math
import reprlib
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vrd.errors import VrdError
from vrd.io.read_errors import PARSE_ERRORS, describe_parse_error
from vrd.scene import MAX_PIXELS, InvalidGraphError, SceneGraph, normalize_name, parse_dimension, validate_text
from vrd.vision.datasets.dataset import Dataset

MAX_ROWS = 100_000
"""The maximum number of objects or of relations per image, in the layouts that list them row by row."""
DEFAULT_IMAGE_SIDE = 1000
"""The width and height assumed for a photo of unknown size whose boxes are normalized to 0..1."""


class TooManyRowsError(InvalidGraphError):
    def __init__(self, image: str) -> None:
        super().__init__(f"the image {image} exceeds the limit of {MAX_ROWS:,} rows")


def normalize_id(value: object) -> str:
    """An id as a canonical string, since tools write the same id as 7, 7.0, "7" and "7.0"."""
    if type(value) is int:
        return str(value)
    text = str(value)
    return text[:-2] if text[-2:] == ".0" and text[:-2].isdigit() else text


def index_names(names: Iterable[object]) -> dict[str, str]:
    """The validated `names`, keyed by their index as a string."""
    return {str(index): normalize_name("name", name) for index, name in enumerate(names)}


def decode_utf8_lines(content: bytes, file: Path) -> list[str]:
    """Decode `content` as UTF-8. With one small file per photo, encoding detection would dominate the read time."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:  # UTF-16 without a BOM would decode as UTF-8.
            return content.decode("utf-8-sig").rstrip().splitlines()
    raise VrdError(f"{file} is not text in UTF-8; save it as UTF-8")


def record_skipped_rows(dataset: Dataset, row_kind: str, example: str, count: int = 1) -> None:
    problem = f"{row_kind} with a missing or invalid field or id (skipped)"
    dataset.problems[problem] += count
    dataset.examples.setdefault(problem, example)


@dataclass
class SkipInvalidRow:
    """A context manager that suppresses the exception of an invalid row and counts it in `dataset.problems`."""

    dataset: Dataset
    row_kind: str
    image: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, _traceback: object) -> bool:
        if not isinstance(error, PARSE_ERRORS) or isinstance(error, TooManyRowsError):
            return False
        record_skipped_rows(self.dataset, self.row_kind, f"in {self.image}, where {describe_parse_error(error)}")
        return True


@dataclass
class GraphBuilder:
    """Accumulates one image's rows, with caller-defined object keys. An invalid row raises one of `PARSE_ERRORS`."""

    image: str
    width: int | None = None
    height: int | None = None
    _indices: dict[Hashable, int] = field(default_factory=dict)
    _labels: list[str] = field(default_factory=list)
    _boxes: list[list[float]] = field(default_factory=list)
    _scores: list[float] = field(default_factory=list)
    _pairs: list[tuple[int, int]] = field(default_factory=list)
    _predicates: list[str] = field(default_factory=list)

    def add_object(self, label: str, box: Sequence[float], key: Hashable = None, score: float = 1) -> Hashable:
        """Add an object unless `key` exists, and return `key`, which defaults to the label and box."""
        label, corners, score = normalize_name("label", label), validate_box(box), validate_score(score)
        key = (label, *corners) if key is None else key
        if key not in self._indices:
            if len(self._boxes) == MAX_ROWS:
                raise TooManyRowsError(self.image)
            self._labels.append(label)
            self._indices[key] = len(self._boxes)
            self._boxes.append(corners)
            self._scores.append(score)
        elif (self._labels[self._indices[key]], self._boxes[self._indices[key]]) != (label, corners):
            raise ValueError(f"two objects have the id {key}")
        return key

    def add_relation(self, subject: Hashable, predicate: str, target: Hashable) -> None:
        """Add a relation between the objects with the keys `subject` and `target`."""
        pair = self._indices[subject], self._indices[target]
        if len(self._pairs) == MAX_ROWS:
            raise TooManyRowsError(self.image)
        self._predicates.append(normalize_name("predicate", predicate))
        self._pairs.append(pair)

    def build_graph(self) -> SceneGraph:
        image = validate_text("image", self.image)
        width, height = parse_dimension(self.width), parse_dimension(self.height)
        return SceneGraph(image, width, height, self._labels, self._boxes, self._scores, self._pairs, self._predicates)


def validate_box(box: Sequence[float | str]) -> list[float]:
    corners = list(map(float, box))
    if len(corners) != 4 or not math.hypot(*corners) < MAX_PIXELS:
        raise ValueError(f"{reprlib.repr(box)} is not a box")
    return corners


def validate_score(value: float | str) -> float:
    if not math.isfinite(score := float(value)):
        raise ValueError(f"{value} is not a score")
    return score


def convert_to_xyxy(*box: float) -> tuple[float, float, float, float]:
    """Convert a box from (x, y, width, height) to (x1, y1, x2, y2)."""
    if len(box) != 4:
        raise ValueError(f"{reprlib.repr(box)} is not x, y, width and height")
    x, y, width, height = map(float, box)
    return x, y, x + width, y + height
