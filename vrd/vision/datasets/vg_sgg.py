"""`VG-SGG.h5`, the 150-label, 50-predicate Visual Genome of Xu et al. 2017."""

import json
import logging
from pathlib import Path

import numpy as np

from vrd.errors import VrdError
from vrd.io.files import read_text
from vrd.io.read_errors import translate_parse_errors
from vrd.scene import normalize_name
from vrd.vision.datasets.building import GraphBuilder, SkipInvalidRow
from vrd.vision.datasets.dataset import SPLITS, Dataset
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.split_names import require_single_file
from vrd.vision.datasets.visual_genome import read_image_data

log = logging.getLogger(__name__)

LONG_SIDE = 1024
CORRUPT_PHOTOS = {"1592.jpg", "1722.jpg", "4616.jpg", "4617.jpg"}
VALIDATION_IMAGES = 5000
MAX_TABLE_BYTES = 200_000_000
SPAN_TABLES = ("img_to_first_box", "img_to_last_box", "img_to_first_rel", "img_to_last_rel")
TABLES = ("split", *SPAN_TABLES, "boxes_1024", "labels", "relationships", "predicates")


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    file = require_single_file(source.files)
    sizes = read_image_data(file.parent, dataset)
    labels, predicates = _read_vocabularies(file)
    dataset.extend_vocabularies(labels.values(), predicates.values())
    with translate_parse_errors(file, "a VG-SGG file"):
        tables = _read_tables(file)
        split_indices = _assign_splits(tables, dataset)
        spans = (tables[key].tolist() for key in SPAN_TABLES)
        rows = zip(_list_images(file, sizes, len(split_indices)), split_indices, *spans, strict=True)
        for (name, size), split_index, first_box, last_box, first_relation, last_relation in rows:
            if first_box < 0 or first_relation < 0:
                dataset.problems["images without relations (skipped, as is standard for VG-SGG)"] += 1
                continue
            builder, scale = GraphBuilder(name, *size), max(size) / LONG_SIDE or 1
            centers, extents = np.hsplit(tables["boxes_1024"][first_box : last_box + 1], 2)
            corners = centers - extents // 2  # the file stores the center rounded down
            for row, box in enumerate((np.hstack([corners, corners + extents]) * scale).tolist(), first_box):
                with SkipInvalidRow(dataset, "objects", name):
                    builder.add_object(labels[tables["labels"].item(row)], box, key=row)
            for row in range(first_relation, last_relation + 1):
                with SkipInvalidRow(dataset, "relations", name):
                    subject, target = tables["relationships"][row].tolist()
                    builder.add_relation(subject, predicates[tables["predicates"].item(row)], target)
            yield SPLITS[split_index], builder.build_graph()


def _assign_splits(tables: dict[str, np.ndarray], dataset: Dataset) -> list[int]:
    """Each row's index into `SPLITS`. By convention, `val` is the first training images that have relations."""
    split_indices = tables["split"].copy()
    usable = (tables["img_to_first_box"] >= 0) & (tables["img_to_first_rel"] >= 0)
    train = np.flatnonzero(usable & (split_indices == 0))
    # A small subset would have too few training images left, so it is split by hash instead.
    if 1 not in split_indices[usable] and len(train) > 2 * VALIDATION_IMAGES:
        split_indices[train[:VALIDATION_IMAGES]], dataset.carved = 1, ("val",)
    return list(split_indices.tolist())


def _read_tables(file: Path) -> dict[str, np.ndarray]:
    import h5py

    try:
        with h5py.File(file) as h5_file:
            # A compressed or unallocated HDF5 table can be far larger than its file.
            if oversized_tables := [key for key in TABLES if h5_file[key].nbytes > MAX_TABLE_BYTES]:
                raise ValueError(f"its table '{oversized_tables[0]}' exceeds the limit of {MAX_TABLE_BYTES:,} bytes")
            tables = {key: h5_file[key][:] for key in TABLES}
    except (OSError, KeyError) as error:
        raise ValueError(error.args[-1]) from None
    for last, rows in (("img_to_last_box", "boxes_1024"), ("img_to_last_rel", "relationships")):
        if tables[last].max(initial=-1) >= len(tables[rows]):
            raise ValueError(f"its table '{last}' points past the end of '{rows}'")
    if not np.isin(tables["split"], range(len(SPLITS))).all():
        raise ValueError("its table 'split' must hold 0, 1 or 2")
    return tables


def _read_vocabularies(file: Path) -> list[dict[int, str]]:
    candidates = sorted(file.parent.glob("*dicts*.json"))
    if not candidates:
        raise VrdError(f"{file} needs its dictionary, {file.stem}-dicts.json, beside it")
    same_stem = [path for path in candidates if path.stem.replace("-dicts", "") == file.stem]
    dictionary_file = require_single_file(same_stem or candidates)
    with translate_parse_errors(dictionary_file, "a VG-SGG dictionary"):
        data = json.loads(read_text(dictionary_file))
        tables = (data["idx_to_label"], data["idx_to_predicate"])
        return [
            dict(sorted((int(key), normalize_name("name", name)) for key, name in table.items())) for table in tables
        ]


def _list_images(file: Path, sizes: dict[str, tuple[int, int]], row_count: int) -> list[tuple[str, tuple[int, int]]]:
    """Each row's image name and size. The file stores neither: its rows are in the order of `image_data.json`."""
    if not sizes:
        log.warning("There is no image_data.json beside %s, so its images have no names, sizes or photos", file)
        return [(f"row-{row}", (0, 0)) for row in range(row_count)]
    images = [(name, size) for name, size in sizes.items() if name not in CORRUPT_PHOTOS]
    if len(images) != row_count:
        raise VrdError(f"{file} has {row_count:,} images, but the image_data.json beside it lists {len(images):,}")
    return images
