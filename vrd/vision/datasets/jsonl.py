"""vrd's own format: a scene graph per line."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from vrd.errors import VrdError
from vrd.io.json_stream import open_json
from vrd.io.scene_files import read_graphs
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.split_names import assign_files_to_splits

SAMPLE_GRAPHS = 20
GRAPH_KEYS, COCO_KEYS = {"image", "objects"}, {"images", "annotations", "categories", "category_id"}


def find_files(path: Path, files: Sequence[Path]) -> list[Path]:
    """`files`, unless `path` is a directory and all are predictions, which may accompany another layout."""
    return [] if path.is_dir() and all(map(contains_predictions, files)) else list(files)


def find_json_files(path: Path, files: Sequence[Path]) -> list[Path]:
    return find_files(path, files) if all(map(contains_graphs, files)) else []


def parse_dataset(source: Source, _: Dataset) -> SplitGraphs:
    for split, file in assign_files_to_splits(source.files).items():
        yield from ((split, graph) for graph in read_graphs(file))


def contains_graphs(file: Path) -> bool:
    """Whether the .json `file` contains vrd scene graphs rather than COCO data."""
    with suppress(VrdError), open_json(file, "JSON") as stream:
        # Read only the first keys, since a whole COCO object may not fit in memory.
        is_array = stream.peek_character() == "["
        keys = next(stream.iterate_records(), ()) if is_array else (key for key, _ in stream.iterate_members())
        return next((key in GRAPH_KEYS for key in keys if key in GRAPH_KEYS | COCO_KEYS), False)
    return False


def contains_predictions(file: Path) -> bool:
    """Whether one of the first `SAMPLE_GRAPHS` graphs in `file` has a score other than 1."""
    with suppress(VrdError):
        sample = islice(read_graphs(file), SAMPLE_GRAPHS)
        return any((graph.scores != 1).any() or (graph.relation_scores != 1).any() for graph in sample)
    return False
