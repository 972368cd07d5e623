"""Loading a dataset: parsing, caching, validation and splitting."""

import errno
import logging
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import gettempdir

import numpy as np

from vrd.errors import VrdError
from vrd.scene import SceneGraph, validate_text
from vrd.vision.datasets import caching, entities
from vrd.vision.datasets.aliases import Aliases, map_labels, warn_if_unused
from vrd.vision.datasets.dataset import SPLITS, Dataset
from vrd.vision.datasets.description import apply_description, reject_unfinished_export
from vrd.vision.datasets.detections import filter_detections
from vrd.vision.datasets.image_paths import locate_photos
from vrd.vision.datasets.layouts import Layout, detect_layout, get_default_name
from vrd.vision.datasets.source import CaptionReader, Source
from vrd.vision.datasets.splitting import SplitLookup, create_missing_splits
from vrd.vision.datasets.table import GraphTable
from vrd.vision.datasets.validation import validate_dataset

# The suffixes of sidecar files, which contain class names, image sizes and split lists.
SIDECAR_SUFFIXES = (".json", ".csv", ".txt")

log = logging.getLogger(__name__)


def read_dataset(
    path: Path | str,
    name: str | None = None,
    photo_directories: Iterable[Path | str] = (),
    *,
    classes: Path | None = None,
    aliases: Aliases | None = None,
    captions: CaptionReader | None = None,
    cache: Path | None = None,
    find_stored_split: SplitLookup | None = None,
) -> Dataset:
    """Read an annotation file or directory. Photos are searched for in `photo_directories`, then near the files.

    `classes` defines the ids of YOLO labels and COCO results. With `cache`, a directory for this dataset alone, the
    files are parsed again only after they change. In sampled splits, `find_stored_split` overrides the hash rule.
    """
    path = Path(path).expanduser().resolve()
    directories = [Path(directory).expanduser().resolve() for directory in photo_directories]
    for directory in directories:
        if not directory.is_dir():
            raise VrdError(f"{directory} is not a directory of photos")
    layout, files = detect_layout(path)
    reject_unfinished_export(files[0].parent)
    source = Source(path, files, directories, classes, captions)
    dataset = _read_with_cache(layout, source, cache) if cache else _parse_source(layout, source)
    dataset.name, dataset.files = name or get_default_name(path), files
    apply_description(dataset, files[0].parent)
    if aliases:
        warn_if_unused(aliases, dataset.get_graphs().columns.labels)
        rename_labels(dataset, aliases)
    locate_photos(dataset, directories)
    validate_dataset(dataset)
    if not dataset.get_graphs().count_objects().any():
        causes = "".join(f"; {problem}" for problem in dataset.describe_problems())
        raise VrdError(f"{path}, read as {layout.title}, has no annotated objects{causes}")
    for problem in dataset.describe_problems():
        log.warning("%s: %s", dataset.name, problem)
    if not dataset.get_graphs().count_relations().any():
        message = "%s, read as %s, has objects but no relations: it can be queried, but not trained on or scored"
        log.warning(message, dataset.name, layout.title)
    create_missing_splits(dataset, find_stored_split)
    return dataset


def rename_labels(dataset: Dataset, aliases: Aliases) -> None:
    """Apply `aliases` to the labels of `dataset` in place. Labels with the same replacement are merged."""
    dataset.splits = {split: dataset.get_table(split) for split in dataset.splits}
    for columns in {dataset.get_table(split).columns for split in dataset.splits}:
        columns.labels = map_labels(columns.labels, aliases)
    dataset.labels = list(dict.fromkeys(map_labels(dataset.labels, aliases)))


def _read_with_cache(layout: Layout, source: Source, cache: Path) -> Dataset:
    directories = sorted({file.parent for file in source.files} | ({source.path} if source.path.is_dir() else set()))
    siblings = (file for directory in directories for file in directory.iterdir())
    sidecars = sorted(file for file in siblings if file.suffix.lower() in SIDECAR_SUFFIXES)
    files = [*source.files, *sidecars, *filter(None, [source.classes]), *layout.list_dependencies(source)]
    has_captions = layout.parse_dataset is entities.parse_dataset
    extractor = source.captions.get_signature() if source.captions and has_captions else None
    settings = layout.title, source.path, source.files, source.classes, extractor
    entry_directory = cache / caching.compute_cache_key(files, settings)
    if dataset := caching.load_dataset(entry_directory):
        return dataset
    dataset = _parse_source(layout, source)
    caching.save_dataset(dataset, entry_directory)
    return dataset


def _parse_source(layout: Layout, source: Source) -> Dataset:
    dataset, splits = Dataset(), array("b")

    def iterate_graphs() -> Iterator[SceneGraph]:
        for split, graph in layout.parse_dataset(source, dataset):
            splits.append(SPLITS.index(split))
            graph.image = validate_text("image", graph.image).replace("\\", "/")  # may come from a file name
            # Annotations are treated as ground truth, so drop a detector's low-score and duplicate boxes.
            if layout.min_score and not graph.predicates:
                detection_count, graph = len(graph.labels), filter_detections(graph, layout.min_score)
                dataset.problems["low-score or duplicate detections (skipped)"] += detection_count - len(graph.labels)
            yield graph

    try:
        table = GraphTable.from_graphs(iterate_graphs())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise VrdError(f"{gettempdir()} has no space to read {source.path}; free some, or set TMPDIR") from None
        raise
    dataset.splits = {split: table[np.array(splits) == index] for index, split in enumerate(SPLITS)}
    return dataset
