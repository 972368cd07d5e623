"""Validation for all layouts: problems are counted, and repaired where that is safe."""

import numpy as np

from vrd.errors import VrdError
from vrd.vision.datasets.dataset import SPLITS, Dataset
from vrd.vision.datasets.table import GraphTable

# In pixels. Datasets round their coordinates, and some are 1-based.
BORDER_TOLERANCE = 2


def validate_dataset(dataset: Dataset) -> None:
    """Remove duplicate images, reorder swapped box corners, and complete the vocabularies."""
    _remove_duplicate_images(dataset)
    graphs, max_coordinate = dataset.get_graphs(), 0.0
    for chunk in graphs.iterate_chunks():
        dataset.problems.update(_repair_rows(chunk))
        max_coordinate = chunk.columns.boxes[chunk.get_object_rows()].max(initial=max_coordinate)
    labels, predicates = graphs.count_labels(), graphs.count_predicates()
    dataset.extend_vocabularies(sorted(labels), sorted(predicates))
    case_variant_count = sum(len(names) - len({name.casefold() for name in names}) for names in (labels, predicates))
    dataset.problems["names that differ from another only in case (kept apart)"] = case_variant_count
    dataset.problems = +dataset.problems
    if labels and max_coordinate <= 1:
        raise VrdError(f"the boxes of {dataset.name} are fractions of the photo; give them in pixels")


def _remove_duplicate_images(dataset: Dataset) -> None:
    names: set[str] = set()
    # Test first: an image that is listed in two splits must not be trained on.
    for split in reversed(SPLITS):
        graphs = dataset.get_table(split)
        is_new = np.zeros(len(graphs), bool)
        for index, name in enumerate(graphs.list_images()):
            is_new[index] = name not in names
            names.add(name)
        dataset.problems["duplicate images (skipped)"] += int(np.count_nonzero(~is_new))
        dataset.splits[split] = graphs[is_new]


def _repair_rows(graphs: GraphTable) -> dict[str, int]:
    """Repair `graphs` and count the problems. Only invalid rows are written, so that few pages are copied."""
    columns, objects, relations = graphs.columns, graphs.get_object_rows(), graphs.get_relation_rows()
    first, second = np.hsplit(columns.boxes[objects], 2)
    low, high = np.minimum(first, second), np.maximum(first, second)
    sizes = np.repeat(columns.sizes[graphs.rows], graphs.count_objects(), axis=0)
    overflow = np.maximum(-low, high - np.where(sizes, sizes, np.inf))
    swapped = (first > second).any(axis=1)
    score_masks = columns.scores[objects] != 1, columns.relation_scores[relations] != 1
    columns.boxes[objects[swapped]] = np.hstack([low, high])[swapped]
    columns.scores[objects[score_masks[0]]] = columns.relation_scores[relations[score_masks[1]]] = 1
    problem_masks = {
        "boxes with their corners swapped (repaired)": swapped,
        "boxes without area (kept)": (low == high).any(axis=1),
        "boxes that reach outside their image (kept)": (overflow > BORDER_TOLERANCE).any(axis=1),
        "relations of an object with itself (kept)": np.equal(*columns.pairs[relations].T),
        "scores other than 1 (set to 1)": np.concatenate(score_masks),
    }
    return {problem: int(np.count_nonzero(mask)) for problem, mask in problem_masks.items()}
