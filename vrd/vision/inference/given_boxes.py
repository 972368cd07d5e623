"""Reading user-supplied objects: manual annotations, or the output of an external detector."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from vrd.errors import VrdError
from vrd.io.path_matching import PathIndex, split_path
from vrd.io.scene_files import read_graphs
from vrd.language.names import compute_image_key
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset, GraphTable, coco, coco_results, jsonl, yolo, yolo_directories
from vrd.vision.datasets.aliases import apply_aliases, read_aliases, warn_if_unused
from vrd.vision.datasets.classes import YAML_SUFFIXES
from vrd.vision.datasets.detections import filter_detections
from vrd.vision.datasets.source import Source
from vrd.vision.images.photos import compute_photo_id

log = logging.getLogger(__name__)


class GivenBoxes:
    """Objects from JSON Lines scene graphs (relations are ignored), YOLO labels, or COCO annotations or results.

    `classes` is the data.yaml, classes.txt or COCO annotation file that the ids refer to. Unless `raw` is set,
    low-score and duplicate boxes are removed from YOLO and COCO detections.
    """

    def __init__(
        self, file: Path, aliases: Path | None = None, *, classes: Path | None = None, raw: bool = False
    ) -> None:
        self.file, self._aliases = file, read_aliases(aliases)
        self._min_score: float | None = None
        # Maps a photo's path to its entry name, for formats whose entries lack the full file name.
        self._to_entry_name: Callable[[str], str] = str
        self._without_label_file: set[str] = set()
        self._graphs = GraphTable.from_graphs(self._read_graphs(classes))
        columns = self._graphs.columns
        if 0 < columns.boxes.max(initial=0) <= 1 and (columns.sizes != 1).all():
            raise VrdError(f"the boxes of {file} are fractions of the photo; give them in pixels")
        if raw:
            self._min_score = None
        self._rows: dict[str, int] = {}
        for row, image in enumerate(self._graphs.list_images()):
            if self._rows.setdefault(image, row) != row:
                raise VrdError(f"{file} lists the image '{image}' twice; keep one line per image")
        self._index = PathIndex((name, name) for name in self._rows)
        warn_if_unused(self._aliases, columns.labels)

    def find_objects(self, image: str, width: int, height: int) -> SceneGraph | None:
        """The objects of the photo at the path `image`, rescaled to `width` and `height` unless those are 0."""
        name = self._match_photo(image)
        if (graph := self._get_objects(name)) is not None:
            return self._resize_graph(graph, image, width, height)
        if same_file_name := self._index.find_best_matches(Path(image).name):
            raise VrdError(
                f"{image} is not among the images of {self.file}: '{same_file_name[0]}' is in another directory; "
                "a path there must be the end of its photo's path"
            )
        return None

    def has_entry(self, image: str) -> bool:
        """Whether the file lists the photo at the path `image`. If not, `find_objects` may return an empty graph."""
        return (name := self._match_photo(image)) is not None and name not in self._without_label_file

    def match_graphs(self, graphs: Iterable[SceneGraph]) -> Iterator[SceneGraph]:
        """The objects for each of `graphs` that has an entry, rescaled to that graph's size."""
        graphs = list(graphs)
        names = {graph.image: self._match_name(graph.image) for graph in graphs}
        # An entry that equals an image's name matches no other image.
        names = {image: name if name == image or name not in names else None for image, name in names.items()}
        owners: dict[str, str] = {}
        matched = False
        for graph in graphs:
            if (name := names[graph.image]) and (owner := owners.setdefault(name, graph.image)) != graph.image:
                raise VrdError(f"{self.file}: '{name}' could be '{owner}' or '{graph.image}'; give its directory too")
            if (objects := self._get_objects(name)) is not None:
                matched = matched or bool(objects.labels)
                yield self._resize_graph(objects, graph.image, graph.width, graph.height)
        if not matched:
            raise VrdError(f"{self.file} has objects for none of the images that are scored")

    def find_ambiguous_photos(self, photos: Sequence[Path]) -> dict[Path, str]:
        """Those of `photos` that match the same entry as a photo with other content, each with that entry's name."""
        photos_by_entry: dict[str, list[Path]] = defaultdict(list)
        for photo in photos:
            with suppress(VrdError):  # `find_objects` raises the same error later
                if os.access(photo, os.R_OK) and (name := self._match_photo(str(photo))):
                    photos_by_entry[name].append(photo)
        return {
            photo: name
            for name, matches in photos_by_entry.items()
            if len(matches) > 1 and len(set(map(compute_photo_id, matches))) > 1
            for photo in matches
        }

    def _match_photo(self, image: str) -> str | None:
        """Match by absolute path, since directories disambiguate photos. A symbolic link keeps its own file name."""
        path = Path(image).absolute()
        return self._match_name(str(path)) or self._match_name(str(Path(os.path.realpath(path.parent), path.name)))

    def _match_name(self, image: str) -> str | None:
        names = self._index.find_best_matches(image) or self._index.find_best_matches(self._to_entry_name(image))
        if len(names) > 1:
            raise VrdError(f"'{image}' could be '{names[0]}' or '{names[1]}'; give the image's directory too")
        return next(iter(names), None)

    def _resize_graph(self, graph: SceneGraph, image: str, width: int, height: int) -> SceneGraph:
        if graph.width == graph.height == 1 and not (width and height):
            raise VrdError(f"the boxes of {self.file} are fractions, so they need the size of {image}, or the photo")
        graph = graph.resized(width or graph.width, height or graph.height)
        graph.image = image
        return graph

    def _get_objects(self, name: str | None) -> SceneGraph | None:
        if name:
            graph = apply_aliases(self._graphs[self._rows[name]].without_relations(), self._aliases)
            return filter_detections(graph, self._min_score) if self._min_score else graph
        # Detectors write no entry for a photo without detections.
        return None if self._to_entry_name is str else SceneGraph("")

    def _read_graphs(self, classes: Path | None) -> Iterator[SceneGraph]:
        file, suffix = self.file, self.file.suffix.lower()
        if not file.exists():
            raise VrdError(f"{file} does not exist")
        if labels := yolo_directories.find_label_files(path := file.resolve()):
            self._min_score, self._to_entry_name = yolo.MIN_SCORE, _to_label_key
            for entry, graph in yolo.read_normalized_graphs(Source(path, labels, classes=classes)):
                graph.image = _to_label_key(entry.name) if entry.photo else entry.name
                if not entry.label_file:
                    self._without_label_file.add(graph.image)
                yield graph
        elif file.is_dir() or suffix in YAML_SUFFIXES:
            raise VrdError(f"{file} has no YOLO label files; pass their directory, or a COCO or JSON Lines file")
        elif suffix != ".json" or jsonl.contains_graphs(file):
            yield from read_graphs(file)
        elif coco.is_json_object(file):
            self._min_score, dataset = coco.MIN_SCORE, Dataset()
            yield from coco.read_graphs(file, dataset)
            for problem in dataset.describe_problems():
                log.warning("%s: %s", file, problem)
        else:
            self._min_score = coco.MIN_SCORE
            for graph, has_file_name in coco_results.read_results(file, classes):
                if not has_file_name:
                    graph.image, self._to_entry_name = compute_image_key(f"{graph.image}.jpg"), compute_image_key
                yield graph


def _to_label_key(image: str) -> str:
    """The key shared by a photo's path and its label file's: no extension, and no `images/` or `labels/` component."""
    *directories, file_name = split_path(image) or ("",)
    return "/".join([*yolo_directories.remove_layout_directories(directories), PurePosixPath(file_name).stem])
