"""Detecting a dataset's layout from its path."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from vrd.errors import VrdError
from vrd.vision.datasets import (
    coco,
    coco_results,
    entities,
    gqa,
    jsonl,
    open_images,
    psg,
    stanford_vrd,
    vg_sgg,
    visual_genome,
    yolo,
    yolo_directories,
)
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.description import DESCRIPTION_FILE
from vrd.vision.datasets.image_paths import ANNOTATION_DIRECTORIES
from vrd.vision.datasets.source import Source, SplitGraphs

FileFinder = Callable[[Path, Sequence[Path]], list[Path]]
"""Takes a path and its top-level files, and returns the annotation files of one layout."""

# Label Studio writes notes.json beside YOLO labels.
IGNORED_FILES = (DESCRIPTION_FILE, "notes.json")


class Layout(NamedTuple):
    title: str
    pattern: str
    parse_dataset: Callable[[Source, Dataset], SplitGraphs]
    find_files: FileFinder | None = None
    """An additional check, for layouts that `pattern` alone does not identify."""
    list_dependencies: Callable[[Source], Iterable[Path]] = lambda _: ()
    """Further files that invalidate the cache, besides the annotation files and their sidecar files."""
    min_score: float | None = None
    """The score threshold, for layouts that may contain a detector's raw output."""

    def select_files(self, path: Path, candidates: Sequence[Path]) -> list[Path]:
        matches = [file for file in candidates if fnmatch(file.name.lower(), self.pattern.lower())]
        return self.find_files(path, matches) if self.find_files else matches


# The first match wins, so the generic layouts come last.
LAYOUTS = (
    Layout("VRD", "annotations_t*.json", stanford_vrd.parse_dataset, stanford_vrd.find_files),
    Layout("VG-SGG", "*SGG*.h5", vg_sgg.parse_dataset),
    Layout("Visual Genome", "scene_graphs*.json", visual_genome.parse_dataset),
    Layout("Visual Genome", "relationships*.json", visual_genome.parse_dataset),
    Layout("GQA", "*sceneGraphs.json", gqa.parse_dataset),
    Layout("PSG", "psg*.json", psg.parse_dataset),
    Layout("Open Images", "*vrd.csv", open_images.parse_dataset),
    Layout("JSON Lines", "*.jsonl", jsonl.parse_dataset, jsonl.find_files),
    Layout("JSON Lines", "*.json", jsonl.parse_dataset, jsonl.find_json_files),
    Layout("Flickr30k Entities", "Sentences/", entities.parse_dataset, entities.find_files),
    Layout("COCO", "*.json", coco.parse_dataset, coco.find_files, min_score=coco.MIN_SCORE),
    Layout(
        "COCO results",
        "*.json",
        coco_results.parse_dataset,
        list_dependencies=coco_results.list_source_photos,
        min_score=coco.MIN_SCORE,
    ),
    Layout(
        "YOLO",
        "labels/",
        yolo.parse_dataset,
        yolo_directories.find_label_files,
        yolo_directories.list_dependencies,
        yolo.MIN_SCORE,
    ),
    Layout("JSON Lines", "*.jsonl", jsonl.parse_dataset),
)


def get_default_name(path: Path) -> str:
    if path.name in ("data.yaml", "dataset.yaml"):
        return path.parent.name
    return path.name if path.is_dir() else path.stem.removesuffix(".tar")


def detect_layout(path: Path) -> tuple[Layout, list[Path]]:
    if not path.exists():
        raise VrdError(f"{path} does not exist")
    candidates = [path]
    if path.is_dir():
        directories = [path, *(child for child in path.glob("*/") if child.name.lower() in ANNOTATION_DIRECTORIES)]
        visible_files = (file for directory in directories for file in directory.glob("[!.]*.*"))
        candidates = sorted(file for file in visible_files if file.name not in IGNORED_FILES)
    for layout in LAYOUTS:
        if files := layout.select_files(path, candidates):
            return layout, files
    supported = ", ".join(dict.fromkeys(f"{layout.pattern} ({layout.title})" for layout in LAYOUTS))
    raise VrdError(
        f"{path} is not in a supported dataset layout; extract any archive, "
        f"and pass one of these or its directory: {supported}"
    )
