"""COCO JSON: plain detection annotations, or with `rel_categories` and `rel_annotations` as in SGG-Benchmark."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from vrd.io.json_stream import open_json
from vrd.io.read_errors import translate_parse_errors
from vrd.scene import SceneGraph, normalize_name, parse_dimension, validate_text
from vrd.vision.datasets.building import (
    GraphBuilder,
    SkipInvalidRow,
    convert_to_xyxy,
    normalize_id,
    record_skipped_rows,
)
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.grouping import RowGroups, open_row_groups
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.split_names import assign_files_to_splits

MIN_SCORE = 0.5


class CocoIndex(NamedTuple):
    """A COCO file's images (file name, width, height), labels and predicates, by id."""

    images: Mapping[str, tuple[str, int, int]]
    labels: Mapping[str, str]
    predicates: Mapping[str, str]


def is_json_object(file: Path) -> bool:
    with open_json(file, "JSON") as stream:
        return stream.peek_character() == "{"


def find_files(_: Path, files: Sequence[Path]) -> list[Path]:
    """Prefer `instances_*` files, because COCO's `annotations/` also contains captions and keypoints."""
    object_files = list(filter(is_json_object, files))
    return [file for file in object_files if file.name.startswith("instances_")] or object_files


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    for split, file in assign_files_to_splits(source.files).items():
        yield from ((split, graph) for graph in read_graphs(file, dataset))


def read_index(file: Path, **row_groups: RowGroups) -> CocoIndex:
    """Stream `file`, whose sections may be in any order. Sections named in `row_groups` are grouped by image id."""
    sections: dict[str, dict[str, Any]] = {}
    with open_json(file, "COCO JSON") as stream:
        for section, items in stream.iterate_members():
            if section in row_groups:
                row_groups[section].add_rows(items or (), _get_image_id)
            elif section in ("images", "categories", "rel_categories"):
                sections[section] = entries = {}
                for item in items or ():
                    if (key := normalize_id(item["id"])) in entries:
                        raise ValueError(f"two {section} have the id {key}")
                    entries[key] = _parse_image(item) if section == "images" else normalize_name("name", item["name"])
    with translate_parse_errors(file, "COCO JSON"):
        # A file that is read only for its class names needs no `images` section.
        images = sections["images"] if row_groups else sections.get("images", {})
        return CocoIndex(images, sections["categories"], sections.get("rel_categories", {}))


def read_graphs(file: Path, dataset: Dataset) -> Iterator[SceneGraph]:
    with open_row_groups() as objects, open_row_groups() as relations, translate_parse_errors(file, "COCO JSON"):
        images, labels, predicates = read_index(file, annotations=objects, rel_annotations=relations)
        dataset.extend_vocabularies(labels.values(), predicates.values())
        for key, name_and_size in images.items():
            builder = GraphBuilder(*name_and_size)
            for index, item in enumerate(objects.pop_rows(key)):
                with SkipInvalidRow(dataset, "objects", builder.image):
                    label, box = labels[normalize_id(item["category_id"])], convert_to_xyxy(*item["bbox"])
                    object_key = index if item.get("id") is None else normalize_id(item["id"])
                    builder.add_object(label, box, object_key, item.get("score", 1))
            for item in relations.pop_rows(key):
                with SkipInvalidRow(dataset, "relations", builder.image):
                    predicate = predicates[normalize_id(item["predicate_id"])]
                    builder.add_relation(normalize_id(item["subject_id"]), predicate, normalize_id(item["object_id"]))
            yield builder.build_graph()
        for kind, orphans in (("objects", objects), ("relations", relations)):
            for key, rows in orphans.pop_remaining():
                example = f"those of the image id {key}, which {file.name} does not list"
                record_skipped_rows(dataset, kind, example, len(rows))


def _parse_image(item: Any) -> tuple[str, int, int]:
    name = validate_text("file_name", item["file_name"])
    return name, parse_dimension(item.get("width")), parse_dimension(item.get("height"))


def _get_image_id(item: Any) -> str:
    return normalize_id(item.get("image_id") if isinstance(item, dict) else None)


def write_split(dataset: Dataset, split: str, path: Path) -> None:
    labels = {name: number for number, name in enumerate(dataset.labels, 1)}
    predicates = {name: number for number, name in enumerate(dataset.predicates, 1)}
    graphs = dataset.splits.get(split, ())
    sections: dict[str, Iterable[object]] = {
        "images": (
            {"id": n, "file_name": g.image, "width": g.width, "height": g.height} for n, g in enumerate(graphs, 1)
        ),
        "annotations": _build_annotations(graphs, labels),
        "categories": ({"id": number, "name": name} for name, number in labels.items()),
        "rel_categories": ({"id": number, "name": name} for name, number in predicates.items()),
        "rel_annotations": _build_relation_annotations(graphs, predicates),
    }
    with path.open("w", encoding="utf-8") as file:
        file.write('{"info": ' + json.dumps({"description": f"{dataset.name}, {split}"}))
        for name, items in sections.items():
            file.write(f', "{name}": [')
            file.writelines(", " * bool(number) + json.dumps(item) for number, item in enumerate(items))
            file.write("]")
        file.write("}")


def _build_annotations(graphs: Iterable[SceneGraph], labels: Mapping[str, int]) -> Iterator[object]:
    ids = count(1)
    for image_id, graph in enumerate(graphs, 1):
        objects = zip(graph.labels, graph.boxes.tolist(), graph.scores.tolist(), strict=True)
        for label, (x1, y1, x2, y2), score in objects:
            geometry = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            keys = {"id": next(ids), "image_id": image_id, "category_id": labels[label]}
            yield keys | geometry | _build_score_field(score)


def _build_relation_annotations(graphs: Iterable[SceneGraph], predicates: Mapping[str, int]) -> Iterator[object]:
    ids, first_object = count(1), 1
    for image_id, graph in enumerate(graphs, 1):
        pairs, scores = (graph.pairs + first_object).tolist(), graph.relation_scores.tolist()
        for (subject, target), predicate, score in zip(pairs, graph.predicates, scores, strict=True):
            triplet = {"subject_id": subject, "predicate_id": predicates[predicate], "object_id": target}
            yield {"id": next(ids), "image_id": image_id, **triplet, **_build_score_field(score)}
        first_object += len(graph.labels)


def _build_score_field(score: float) -> dict[str, float]:
    """The `score` field, omitted for annotations, whose score is 1."""
    return {} if score == 1 else {"score": score}
