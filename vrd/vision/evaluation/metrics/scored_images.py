"""The images of a split that are scored, and the prediction for each."""

import logging
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset, GraphTable
from vrd.vision.evaluation.metrics.alignment import ImageNameIndex

log = logging.getLogger(__name__)


class ScoredImages:
    """The images of `split` that have `min_relation_count` relations and are not in `excluded_images`."""

    def __init__(self, dataset: Dataset, split: str, excluded_images: Collection[str], min_relation_count: int) -> None:
        graphs = GraphTable.from_graphs(dataset.split(split))
        self._split_label = f"the {split} split of {dataset.name}"
        self._indices = indices = {image: index for index, image in enumerate(graphs.list_images())}
        all_images = (image for split_name in dataset.splits for image in dataset.get_table(split_name).list_images())
        self._names = ImageNameIndex(all_images, preferred=indices)
        excluded = indices.keys() & {self._names.find_image(name) for name in excluded_images}
        rows = np.array([index for name, index in indices.items() if name not in excluded], int)
        self.table = graphs[rows[graphs.count_relations()[rows] >= min_relation_count]]
        if not self.table.count_relations().any():
            reason = f"once {len(excluded):,} images that were trained on are left out; score other photos"
            raise VrdError(f"{self._split_label} has no relations {reason if excluded else 'to score'}")
        self.excluded = sorted(excluded)
        self.missing = {name: index for index, name in enumerate(self.table.list_images())}
        """The index in `table` of each image that `match_predictions` has not yielded."""

    def match_predictions(self, predictions: Iterable[SceneGraph]) -> Iterator[tuple[int, SceneGraph]]:
        """The predictions for the scored images, each with its image's index in `table`."""
        matched: set[str] = set()
        skipped_count = 0
        for prediction in predictions:
            name = self._names.find_image(prediction.image)
            if name is None or name not in self._indices:
                skipped_count += 1
            elif name in matched:
                raise VrdError(f"the predictions contain the image '{name}' twice; keep one graph per image")
            else:
                matched.add(name)
                if name in self.missing:
                    yield self.missing.pop(name), prediction
        if not matched:
            raise VrdError(
                f"none of the {skipped_count:,} predicted images is in {self._split_label}, "
                f"whose names are like '{min(self._indices)}'"
            )
        if skipped_count:
            log.warning("%d predicted images are not in %s and were skipped", skipped_count, self._split_label)
        if self.missing:
            log.warning(
                "%d of %d images have no prediction and count as misses: %s, ...",
                *(len(self.missing), len(self.table), next(iter(self.missing))),
            )
