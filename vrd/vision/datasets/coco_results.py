"""COCO results: a list of `image_id`, `category_id`, `bbox` and `score`, whose ids are defined in another file."""

import logging
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from vrd.errors import VrdError
from vrd.io.json_stream import open_json
from vrd.io.read_errors import translate_parse_errors
from vrd.language.names import compute_image_key
from vrd.scene import SceneGraph
from vrd.vision.datasets.building import GraphBuilder, convert_to_xyxy, normalize_id, validate_box, validate_score
from vrd.vision.datasets.classes import COCO, COCO_CLASSES, read_classes
from vrd.vision.datasets.coco import CocoIndex, is_json_object, read_index
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.grouping import open_row_groups
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.split_names import assign_files_to_splits
from vrd.vision.datasets.yolo_directories import list_photos

COCO_LABELS_BY_ID = {str(class_id): name for class_id, name in COCO_CLASSES.items()}
FORMAT_DESCRIPTION = "a list of COCO results"
CLASSES_HINT = "name the COCO annotation file that they refer to with --classes FILE"

log = logging.getLogger(__name__)


class ImageDetections(NamedTuple):
    graph: SceneGraph
    has_file_name: bool
    """Whether `graph.image` is a file name. Otherwise it is an id: the photo's number or its stem."""


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    photos_by_key: dict[str, list[tuple[Path, str]]] = {}
    for directory in _get_photo_directories(source):
        for photo in list_photos([directory]):
            name = photo.relative_to(directory).as_posix()
            photos_by_key.setdefault(compute_image_key(photo.name), []).append((photo, name))
    for split, file in assign_files_to_splits(source.files).items():
        for graph, has_file_name in read_results(file, source.classes):
            if not has_file_name:
                default_name = f"{graph.image:0>12}.jpg" if graph.image.isdigit() else f"{graph.image}.jpg"
                candidates = photos_by_key.get(compute_image_key(graph.image), [])
                graph.image = _resolve_photo_name(graph.image, candidates) or default_name
            yield split, graph


def list_source_photos(source: Source) -> list[Path]:
    return list_photos(_get_photo_directories(source))


def _get_photo_directories(source: Source) -> list[Path]:
    return [*source.photo_directories] or [source.files[0].parent]


def _resolve_photo_name(image: str, candidates: list[tuple[Path, str]]) -> str | None:
    # A symlinked directory gives one photo two paths.
    names = list(dict.fromkeys({file.resolve(): name for file, name in candidates}.values()))
    if len(names) > 1:
        raise VrdError(f"the image id {image} could be {names[0]} or {names[1]}; {CLASSES_HINT}")
    return names[0] if names else None


def read_results(file: Path, classes: Path | None) -> Iterator[ImageDetections]:
    """Each image's detections. An image that only the annotation file lists has no objects."""
    categories: set[str] = set()

    def parse_row(item: Any) -> tuple[Any, ...]:
        categories.add(category := normalize_id(item["category_id"]))
        box, score = validate_box(convert_to_xyxy(*item["bbox"])), validate_score(item.get("score", 1))
        return normalize_id(item["image_id"]), category, box, score, item.get("file_name")

    with open_row_groups() as groups, translate_parse_errors(file, FORMAT_DESCRIPTION):
        with open_json(file, FORMAT_DESCRIPTION) as stream:
            groups.add_rows(map(parse_row, stream.iterate_records()), key=lambda row: row[0])
        index = _resolve_index(file, classes, groups.extents.keys(), sorted(categories))
        for key in dict.fromkeys([*index.images, *groups.extents]):
            rows = groups.pop_rows(key)
            name, width, height = index.images.get(key) or (rows[0][-1], 0, 0)
            builder = GraphBuilder(name or key, width, height)
            for row_index, (_, category, box, score, _) in enumerate(rows):
                builder.add_object(index.labels[category], box, row_index, score)
            yield ImageDetections(builder.build_graph(), bool(name))


def _resolve_index(file: Path, classes: Path | None, images: Collection[str], categories: Collection[str]) -> CocoIndex:
    if classes and classes.suffix.lower() != ".json":
        return CocoIndex({}, _read_labels_from_list(file, classes, categories), {})
    if classes:
        if missing_id := _find_missing_id(index := read_index(classes), images, categories):
            raise VrdError(f"{file} has {missing_id}, which {classes} does not list")
        return index
    siblings = {other: parsed for other in sorted(file.parent.glob("*.json")) if (parsed := _try_read_index(other))}
    compatible = {other: index for other, index in siblings.items() if not _find_missing_id(index, images, categories)}
    interpretations = {repr([*map(i.images.get, images), *map(i.labels.get, categories)]) for i in compatible.values()}
    if len(interpretations) > 1:
        raise VrdError(f"the ids of {file} fit {' and '.join(other.name for other in compatible)}; {CLASSES_HINT}")
    for other, index in compatible.items():
        log.info("The ids of %s are those of %s", file.name, other.name)
        return index
    for other, index in siblings.items():
        missing_id = _find_missing_id(index, images, categories)
        raise VrdError(f"{file} has {missing_id}, which {other.name} does not list; {CLASSES_HINT}")
    if unknown_ids := sorted(set(categories) - COCO_LABELS_BY_ID.keys()):
        raise VrdError(f"{file} has the category id {unknown_ids[0]}, which is not one of COCO's; {CLASSES_HINT}")
    log.warning("Assuming that %s uses COCO's own classes, where 1 is person. Otherwise, %s", file, CLASSES_HINT)
    return CocoIndex({}, COCO_LABELS_BY_ID, {})


def _try_read_index(file: Path) -> CocoIndex | None:
    """The index of `file` if it is a COCO file with categories, else None."""
    try:
        return index if is_json_object(file) and (index := read_index(file)).labels else None
    except VrdError:
        return None


def _find_missing_id(index: CocoIndex, images: Collection[str], categories: Collection[str]) -> str | None:
    missing_ids = [f"the category id {key}" for key in categories if key not in index.labels]
    missing_ids += [f"the image id {key}" for key in images if index.images and key not in index.images]
    return missing_ids[0] if missing_ids else None


def _read_labels_from_list(file: Path, classes: Path, categories: Collection[str]) -> Mapping[str, str]:
    """Labels by category id. Tools number a class list from 0 or from 1: exactly one must cover `categories`."""
    if str(classes) == COCO and COCO_LABELS_BY_ID.keys() >= set(categories):
        return COCO_LABELS_BY_ID
    names = read_classes(classes)
    offsets = (0, 1) if 0 in names else (0,)
    numberings = [{str(class_id + offset): name for class_id, name in names.items()} for offset in offsets]
    compatible = [labels for labels in numberings if labels.keys() >= set(categories)]
    if not compatible:
        raise VrdError(f"{file} has category ids that {classes} has no name for; {CLASSES_HINT}")
    if len(compatible) > 1 and categories:
        raise VrdError(
            f"the category ids of {file} could count the names of {classes} from 0 or from 1; {CLASSES_HINT}"
        )
    return compatible[0]
