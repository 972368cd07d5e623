"""Locating a dataset's photos."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.split_names import SPLIT_WORDS, infer_directory_split
from vrd.vision.datasets.table import GraphTable
from vrd.vision.images.photos import read_photo_size

ANNOTATION_DIRECTORIES = {"annotations", "json_dataset", "scenegraphs", "sentences", *SPLIT_WORDS}
PHOTO_DIRECTORIES = (".", "images", "photos")
ABSOLUTE_PATH = re.compile(r"([A-Za-z]:)?/")


def locate_photos(dataset: Dataset, photo_directories: Sequence[Path]) -> None:
    """Set the search path: `photo_directories`, then the layout's directories, then those near the annotations."""
    parents = sorted({file.parent for file in dataset.files})
    roots = [parent.parent if parent.name.lower() in ANNOTATION_DIRECTORIES else parent for parent in parents]
    # With one annotation directory per split, omit them: one split's photo could match another split's name.
    bases = parents + roots if len(parents) == 1 else roots
    nearby_directories = [base / name for base in bases for name in PHOTO_DIRECTORIES]
    directories = dict.fromkeys([*photo_directories, *dataset.photo_directories, *nearby_directories])
    dataset.photo_directories = [directory for directory in directories if directory.is_dir()]
    _relocate_absolute_names(dataset)
    for directory in dataset.photo_directories:
        _prefix_split_directories(dataset, directory)
    _report_directory_mismatches(dataset)
    _fill_missing_sizes(dataset)


def _relocate_absolute_names(dataset: Dataset) -> None:
    """If the common directory of the absolute names does not exist, the dataset has moved: make them relative to it."""
    graphs = dataset.get_graphs()
    rows = zip(graphs.rows.tolist(), graphs.list_images(), strict=True)
    names = {row: name for row, name in rows if ABSOLUTE_PATH.match(name)}
    root = "".join(os.path.commonprefix(list(names.values())).rpartition("/")[:2])  # noqa: RUF071 - cut at a slash
    if root and not os.path.isdir(root):  # noqa: PTH112 - accepts overlong paths
        for row, name in names.items():
            if dataset.find_photo(SceneGraph(relative_name := name.removeprefix(root))):
                _rename_image(dataset, graphs, row, relative_name)


def _prefix_split_directories(dataset: Dataset, parent: Path) -> None:
    """Prefix each image name with its split's directory in `parent`, because each split may have its own `1.jpg`."""
    for directory in sorted([*parent.glob("*/"), *parent.glob("*/images/")]):
        relative_path = directory.relative_to(parent)
        if not (split := infer_directory_split(relative_path.parts[0])):
            continue
        graphs = dataset.get_table(split)
        for row, name in zip(graphs.rows.tolist(), graphs.list_images(), strict=True):
            if not Path(name).is_absolute() and os.path.isfile(directory / name):  # noqa: PTH113 - accepts overlong paths
                _rename_image(dataset, graphs, row, (relative_path / name).as_posix())


def _rename_image(dataset: Dataset, graphs: GraphTable, row: int, new_name: str) -> None:
    if (name := graphs.columns.images[row]) in dataset.aliases:
        dataset.aliases[new_name] = dataset.aliases.pop(name)
    graphs.columns.images[row] = new_name


def _report_directory_mismatches(dataset: Dataset) -> None:
    """Count the images that have no photo although a file of their name exists under other directories."""
    problem = "photos whose directories differ from the annotated path (not used; correct the paths or --images)"
    for name in dataset.get_graphs().list_images():
        directory, _, file_name = name.rpartition("/")
        is_missing = directory and not dataset.find_photo(SceneGraph(name))
        if is_missing and (other := dataset.find_photo(SceneGraph(file_name))):
            dataset.problems[problem] += 1
            dataset.examples.setdefault(problem, f"{other} for {name}")


def _fill_missing_sizes(dataset: Dataset) -> None:
    """Fill in each missing image size from the photo, after EXIF orientation."""
    graphs = dataset.get_graphs()
    graphs_without_size = graphs[np.flatnonzero(graphs.columns.sizes[graphs.rows].min(axis=1) == 0)]
    for row, graph in zip(graphs_without_size.rows, graphs_without_size, strict=True):
        if path := dataset.find_photo(graph):
            try:
                graphs.columns.sizes[row] = read_photo_size(path)
            except VrdError:
                dataset.problems["photos that cannot be opened (annotations kept)"] += 1
