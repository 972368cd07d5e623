"""GQA's scene graphs (Hudson and Manning 2019)."""

from typing import Any

from tqdm import tqdm

from vrd.io.json_stream import open_json
from vrd.scene import SceneGraph
from vrd.vision.datasets.building import GraphBuilder, SkipInvalidRow, convert_to_xyxy, normalize_id
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.split_names import assign_files_to_splits


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    dataset.protocol = "visual-genome"
    for split, file in assign_files_to_splits(source.files).items():
        with open_json(file, "a file of GQA scene graphs") as stream:
            records = tqdm(stream.iterate_members(), desc=file.name, unit=" images", disable=None, leave=False)
            yield from ((split, _parse_graph(name, record, dataset)) for name, record in records)


def _parse_graph(name: str, record: Any, dataset: Dataset) -> SceneGraph:
    builder = GraphBuilder(f"{name}.jpg", record["width"], record["height"])
    for key, item in record["objects"].items():
        with SkipInvalidRow(dataset, "objects", builder.image):
            builder.add_object(item["name"], convert_to_xyxy(item["x"], item["y"], item["w"], item["h"]), key)
    for key, item in record["objects"].items():
        for row in item.get("relations") or ():
            with SkipInvalidRow(dataset, "relations", builder.image):
                builder.add_relation(key, row["name"], normalize_id(row["object"]))
    return builder.build_graph()
