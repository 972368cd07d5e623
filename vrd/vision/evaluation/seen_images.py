"""The images of a dataset that are not held out from a model, according to its card."""

import logging
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import NamedTuple

from vrd.language.names import compute_image_key, compute_legacy_image_key, is_public_id
from vrd.vision.datasets import Dataset
from vrd.vision.model.card import ModelCard
from vrd.vision.model.provenance import ImageIndex, find_captioned_images, list_image_records

log = logging.getLogger(__name__)


class SeenImages(NamedTuple):
    trained: set[str]
    captioned: set[str]
    """Not trained on, but the model's priors or word vectors include their captions."""

    @property
    def images(self) -> set[str]:
        return self.trained | self.captioned


def find_seen_images(card: ModelCard, dataset: Dataset, split: str) -> SeenImages:
    graphs = dataset.get_table(split)
    index = ImageIndex(card.training_images, dataset)
    trained = {graph.image for graph in graphs if graph in index}
    if card.trained_on:
        trained.update(_match_legacy_keys(card, dataset, split))
    captioned = find_captioned_images(dataset, graphs.list_images(), card.captioned_images)
    return SeenImages(trained, captioned - trained)


def find_excluded_images(cards: Iterable[ModelCard], dataset: Dataset, split: str) -> set[str]:
    """The images that any of the models was trained on, directly or through their captions. Their count is logged."""
    excluded: set[str] = set()
    for card in cards:
        seen = find_seen_images(card, dataset, split)
        excluded |= seen.images
        if seen.captioned:
            log.info(
                "%s was trained on captions of %d image(s) of this split, such as %s. "
                "Training holds out the captions of every dataset that `vrd data add` has added before it",
                *(card.name, len(seen.captioned), min(seen.captioned)),
            )
    if excluded:
        log.info("Leaving out %d of %d images, which were trained on", len(excluded), len(dataset.split(split)))
    return excluded


def _match_legacy_keys(card: ModelCard, dataset: Dataset, split: str) -> Iterator[str]:
    """Format 1 has one entry per legacy key, which images may share; the model's own dataset disambiguates them."""
    photo_ids = set(card.trained_on.values()) - {""}
    is_own_dataset = card.dataset == dataset.name and not card.training_images
    train_images = dataset.get_table("train").list_images() if is_own_dataset else []
    train_keys = set(map(compute_legacy_image_key, train_images))

    def is_trained(name: str, photo_id: str) -> bool:
        if photo_id in photo_ids:
            return True
        if (key := compute_legacy_image_key(name)) not in card.trained_on:
            return False
        if key == compute_image_key(name) and is_public_id(key):
            return True
        return split == "train" if key in train_keys else not (photo_id and card.trained_on[key])

    graphs = dataset.get_table(split)
    return (graph.image for graph in graphs if any(starmap(is_trained, list_image_records(dataset, graph))))
