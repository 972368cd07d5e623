"""The Visual Relationship Detection dataset of Lu et al. 2016."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vrd.io.json_stream import open_json
from vrd.scene import parse_dimension
from vrd.vision.datasets.building import GraphBuilder, SkipInvalidRow, index_names, normalize_id
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.split_names import assign_files_to_splits


def find_files(_: Path, files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.with_name("predicates.json").exists()]


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    directory = source.files[0].parent
    labels, predicates = _read_names(directory / "objects.json"), _read_names(directory / "predicates.json")
    dataset.protocol = "vrd"
    dataset.extend_vocabularies(labels.values(), predicates.values())
    for split, file in assign_files_to_splits(source.files).items():
        sizes = _read_image_sizes(directory / f"{split}_image_metadata.json")
        with open_json(file, "a VRD annotation file") as stream:
            for name, rows in stream.iterate_members():
                builder = GraphBuilder(name, *sizes.get(Path(name).stem, (0, 0)))
                for row in rows:
                    with SkipInvalidRow(dataset, "relations", name):
                        subject = _add_object(builder, row["subject"], labels)
                        target = _add_object(builder, row["object"], labels)
                        builder.add_relation(subject, predicates[normalize_id(row["predicate"])], target)
                yield split, builder.build_graph()
        for parent in (directory, directory / "sg_dataset", directory.parent / "sg_dataset"):
            dataset.photo_directories.append(parent / f"sg_{split}_images")


def _read_names(file: Path) -> dict[str, str]:
    with open_json(file, "a list of names") as stream:
        return index_names(stream.iterate_records())


def _add_object(builder: GraphBuilder, item: Mapping[str, Any], labels: Mapping[str, str]) -> Hashable:
    top, bottom, left, right = map(float, item["bbox"])  # 1-based and inclusive
    return builder.add_object(labels[normalize_id(item["category"])], (left - 1, top - 1, right, bottom))


def _read_image_sizes(file: Path) -> dict[str, tuple[int, int]]:
    """Image sizes by stem, since the files disagree on extensions. The official archive has no such `file`."""
    if not file.is_file():
        return {}
    with open_json(file, "a table of image sizes") as stream:
        return {
            Path(name).stem: (parse_dimension(size["width"]), parse_dimension(size["height"]))
            for name, size in stream.iterate_members()
        }
