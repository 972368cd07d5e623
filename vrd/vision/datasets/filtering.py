"""Selecting the relations and photo files of a dataset's graphs, for both training and evaluation."""

from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset


def filter_graphs(graphs: Iterable[SceneGraph], predicates: Iterable[str]) -> Iterator[SceneGraph]:
    """Apply `filter_relations` to each graph, and drop the graphs that have no relation left."""
    allowed = set(predicates)
    return (filtered for graph in graphs if (filtered := filter_relations(graph, allowed)).predicates)


def filter_relations(graph: SceneGraph, predicates: Container[str]) -> SceneGraph:
    """`graph` with only the relations whose predicate is in `predicates`."""
    mask = [name in predicates for name in graph.predicates]
    return graph if all(mask) else graph.with_relations(np.array(mask))


def find_photo_paths(dataset: Dataset, graphs: Sequence[SceneGraph], required: bool) -> list[Path | None]:
    """Each graph's photo file, which must exist if `required`; otherwise None for every graph."""
    if not required:
        return [None] * len(graphs)
    photos = [dataset.find_photo(graph) for graph in graphs]
    if missing := [graph.image for graph, photo in zip(graphs, photos, strict=True) if photo is None]:
        raise VrdError(
            f"{len(missing):,} of {len(graphs):,} photos of {dataset.name} are missing, such as {missing[0]}; "
            "pass their directory with --images, or train with --set pixels=false"
        )
    return photos
