"""Datasets several times the size of flickr-relations, for showing how time and memory grow."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from vrd.vision.datasets import GraphTable, export_dataset, read_dataset


def write_repeated_dataset(
    data: Path,
    directory: Path,
    copy_count: int,
    layout: Literal["jsonl", "coco"] = "coco",
    distinct_photos: bool = False,
) -> Path:
    """Write `copy_count` copies of each flickr-relations graph into `directory`, under new names, and return it.

    Photos are links to the originals, so one copy's cached features serve all. With `distinct_photos` each is a file
    with a content of its own, as a store and a feature cache would meet them.
    """
    source, photos = read_dataset(data / "flickr-relations"), directory / "images"
    photos.mkdir(parents=True)

    def repeat_graphs(graphs):
        for graph in graphs:
            original = source.find_photo(graph)
            for copy in range(copy_count):
                name = f"copy{copy}-{graph.image}"
                if distinct_photos:
                    # Decoders stop at a JPEG's end mark.
                    (photos / name).write_bytes(original.read_bytes() + name.encode())
                else:
                    (photos / name).symlink_to(original)
                yield replace(graph, image=name)

    splits = {split: GraphTable.from_graphs(repeat_graphs(graphs)) for split, graphs in source.splits.items()}
    export_dataset(replace(source, splits=splits, photo_directories=[], files=[]), directory, layout)
    return directory
