"""YOLO labels: one text file per photo and one line per object, in normalized coordinates after EXIF orientation."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from vrd.errors import VrdError
from vrd.io.read_errors import translate_parse_errors
from vrd.scene import MAX_OBJECTS, SceneGraph
from vrd.vision.datasets import yolo_directories
from vrd.vision.datasets.building import DEFAULT_IMAGE_SIDE, decode_utf8_lines
from vrd.vision.datasets.classes import YAML_SUFFIXES, read_classes, read_yaml
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.yolo_directories import ImageEntry
from vrd.vision.images.photos import read_photo_size

MIN_SCORE = 0.25  # the Ultralytics default, so that its default output is not filtered
# Boxes may extend slightly beyond the photo; a larger value indicates pixel coordinates.
MAX_NORMALIZED_COORDINATE = 1.5
MAX_LABEL_BYTES = 4_000_000
FORMAT_HINT = "write a class, then center x, center y, width and height, or a polygon's points, then any confidence"


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    dataset.photo_directories.append(yolo_directories.find_base_directory(source))
    dataset.extend_vocabularies(read_classes(yolo_directories.find_class_file(source)).values(), ())
    for entry, graph in read_normalized_graphs(source):
        size = None
        with suppress(VrdError):
            size = entry.photo and read_photo_size(entry.photo)
        if not size:
            dataset.problems["images without a photo to measure (boxes in thousandths of its size)"] += 1
        graph = graph.resized(*size or (DEFAULT_IMAGE_SIDE, DEFAULT_IMAGE_SIDE))
        graph.image, graph.boxes = entry.name + ("" if entry.photo else ".jpg"), graph.boxes.round(2)
        yield entry.split, graph


def read_normalized_graphs(source: Source) -> Iterator[tuple[ImageEntry, SceneGraph]]:
    """Each entry with its graph in normalized coordinates, that is, with an image size of 1 x 1."""
    file = yolo_directories.find_class_file(source)
    classes, keypoint_value_count = read_classes(file), 0
    if file.suffix.lower() in YAML_SUFFIXES and (shape := read_yaml(file).get("kpt_shape")):
        with translate_parse_errors(file, "a data.yaml"):
            keypoint_value_count = math.prod(map(int, shape))
    for entry in yolo_directories.list_entries(source):
        objects = list(_parse_label_file(entry.label_file, classes, keypoint_value_count)) if entry.label_file else []
        labels, boxes, scores = zip(*objects, strict=True) if objects else ((), (), ())
        yield entry, SceneGraph(entry.name, 1, 1, labels, boxes, scores)


def _parse_label_file(
    file: Path, classes: Mapping[int, str], keypoint_value_count: int
) -> Iterator[tuple[str, list[float], float]]:
    with file.open("rb", buffering=0) as stream:
        if os.fstat(stream.fileno()).st_size > MAX_LABEL_BYTES:
            raise VrdError(f"{file} exceeds the limit of {MAX_LABEL_BYTES:,} bytes for a photo's labels")
        content = stream.read()
    lines = decode_utf8_lines(content, file)
    if len(lines) > MAX_OBJECTS:
        raise VrdError(f"{file} has {len(lines):,} lines; the limit is {MAX_OBJECTS:,} objects per photo")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            class_id, *values = map(float, line.split())
        except ValueError:
            raise VrdError(f"{file}, line {number}: not numbers separated by spaces; {FORMAT_HINT}") from None
        if class_id not in classes:
            id_range = f"{min(classes)} to {max(classes)}"
            raise VrdError(f"{file}, line {number}: class {class_id:g} has no name; the list of classes has {id_range}")
        del values[4 : 4 + keypoint_value_count]
        score = values.pop() if len(values) % 2 else 1.0
        if len(values) < 4:
            raise VrdError(f"{file}, line {number}: too few numbers; {FORMAT_HINT}")
        if not (all(abs(value) <= MAX_NORMALIZED_COORDINATE for value in values) and 0 <= score <= 1):
            raise VrdError(f"{file}, line {number}: positions and confidence must be fractions, from 0 to 1")
        yield classes[int(class_id)], _compute_bounding_box(values), score


def _compute_bounding_box(values: Sequence[float]) -> list[float]:
    xs, ys = values[::2], values[1::2]
    if len(values) == 4:
        x, y, width, height = values
        xs, ys = (x - width / 2, x + width / 2), (y - height / 2, y + height / 2)
    return [min(xs), min(ys), max(xs), max(ys)]
