"""The visual relationships of Open Images (Kuznetsova et al. 2020)."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path

from tqdm import tqdm

from vrd.errors import VrdError
from vrd.io.files import read_text
from vrd.io.name_lists import split_cells
from vrd.io.read_errors import translate_parse_errors
from vrd.io.tables import normalize_field_name, read_table
from vrd.scene import SceneGraph
from vrd.vision.datasets.building import DEFAULT_IMAGE_SIDE, GraphBuilder, SkipInvalidRow
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.grouping import open_row_groups
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.split_names import assign_files_to_splits

OBJECT_COLUMNS = [name + suffix for suffix in "12" for name in ("LabelName", "XMin", "YMin", "XMax", "YMax")]
COLUMNS = ("ImageID", "RelationshipLabel", *OBJECT_COLUMNS)
ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+")


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    dataset.protocol = "visual-genome"
    files = [file for file in source.files if "class" not in file.name] or source.files
    for split, file in assign_files_to_splits(files).items():
        yield from ((split, graph) for graph in _read_graphs(file, _read_class_names(file.parent), dataset))


def _read_class_names(directory: Path) -> dict[str, str]:
    files = sorted(directory.glob("*class*.csv"))
    names = {row[0]: row[1] for file in files for row in split_cells(read_text(file).splitlines(), file) if row[1:]}
    if not names:
        raise VrdError(f"{directory} needs Open Images' class descriptions: a *class*.csv of `id,name` rows")
    return names


def _read_graphs(file: Path, names: Mapping[str, str], dataset: Dataset) -> Iterator[SceneGraph]:
    rows = (cells for _, cells in read_table(file, lambda cells: "imageid" in map(normalize_field_name, cells)))
    header = list(map(normalize_field_name, next(rows, [])))
    if missing_columns := [column for column in COLUMNS if normalize_field_name(column) not in header]:
        raise VrdError(f"{file} needs a header row that has the column {missing_columns[0]}")
    select_columns = itemgetter(*(header.index(normalize_field_name(column)) for column in COLUMNS))
    with open_row_groups() as groups, translate_parse_errors(file, "a table of Open Images relations"):
        progress = tqdm(rows, desc=file.name, unit=" rows", disable=None, leave=False)
        groups.add_rows(map(select_columns, progress), itemgetter(0))
        for name, image_rows in groups.pop_remaining():
            if ROUNDED_ID.fullmatch(name):
                raise VrdError(f"a spreadsheet has rounded an ImageID of {file} to {name}; import that column as text")
            builder = GraphBuilder(f"{name}.jpg", DEFAULT_IMAGE_SIDE, DEFAULT_IMAGE_SIDE)
            for _, predicate, *object_cells in image_rows:
                with SkipInvalidRow(dataset, "relations", builder.image):
                    if not name:
                        raise KeyError("ImageID")
                    subject = _add_object(builder, object_cells[:5], names)
                    if predicate.lower() == "is":
                        dataset.problems["attributes, which are not relations (skipped)"] += 1
                    else:
                        builder.add_relation(subject, predicate, _add_object(builder, object_cells[5:], names))
            if (graph := builder.build_graph()).labels:
                yield graph


def _add_object(builder: GraphBuilder, cells: Sequence[str], names: Mapping[str, str]) -> Hashable:
    # In a normalized coordinate, a comma can only be the decimal separator.
    box = [round(float(cell.replace(",", ".")) * DEFAULT_IMAGE_SIDE, 3) for cell in cells[1:]]
    return builder.add_object(names[cells[0]], box)
