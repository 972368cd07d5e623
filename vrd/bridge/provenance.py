"""Which images' captions a model's word vectors, and the priors of a format 1 model, include."""

from collections import Counter
from pathlib import Path

from vrd.errors import VrdError
from vrd.kb.counts import read_count_table, read_image_mentions
from vrd.kb.embedding import read_embedded_keys
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.store import Store
from vrd.vision.datasets import Dataset
from vrd.vision.model.counts import Counts
from vrd.vision.model.provenance import (
    collect_held_out_keys,
    find_captioned_images,
    list_held_out_images,
    qualify_caption_keys,
)
from vrd.vision.model.saved_model import SavedModel
from vrd.vision.model.serialization import load_model
from vrd.vision.pretrained.vectors import Vectors


def read_vector_keys(store: Store, vectors: Vectors) -> set[str]:
    """The qualified keys of the captions that `vrd kb embed` trained `vectors` on."""
    return qualify_caption_keys(read_embedded_keys(store, Path(vectors.source), vectors.checksum))


def validate_vectors(store: Store, vectors: Vectors, dataset: Dataset) -> None:
    """Raise if `vectors` were trained on captions of the val or test images of `dataset`."""
    if images := find_captioned_images(dataset, list_held_out_images(dataset), read_vector_keys(store, vectors)):
        raise VrdError(
            f"{vectors.source} was trained on captions of {len(images):,} val or test image(s) of {dataset.name}, "
            f"such as {min(images)}; run `vrd kb embed` again once `vrd data add` has added the dataset"
        )


def infer_captioned_images(store: Store, model: SavedModel, dataset: Dataset) -> list[str]:
    """The keys of the images whose captions `model` was trained on, for a card that does not record all of them."""
    keys = read_vector_keys(store, model.vectors) | _infer_prior_keys(store, model, dataset)
    return sorted(keys.union(model.card.captioned_images, _list_shipped_keys(model)))


def _list_shipped_keys(model: SavedModel) -> list[str]:
    """The shipped model's `captioned_images`, if `model` has inherited its priors."""
    if not model.recipe.base:
        return []
    shipped = load_model(SHIPPED_MODEL_DIRECTORY)
    digests = {prior.counts.digest for prior in model.priors.values()}
    return shipped.card.captioned_images if any(p.counts.digest in digests for p in shipped.priors.values()) else []


def _infer_prior_keys(store: Store, model: SavedModel, dataset: Dataset) -> set[str]:
    """A held-out caption was read if the model's count of one of its triplets cannot come from the other text alone.

    A count above the knowledge base's total comes from other text altogether, and is no evidence.
    """
    with store.read() as connection:
        mentions = read_image_mentions(connection, collect_held_out_keys(dataset))
        rows = [row for row in mentions if row.corpus in model.priors]
    held_out: Counter[tuple[str, ...]] = Counter()
    for row in rows:
        held_out[row[:4]] += row[4]
    corpora = {row.corpus for row in rows}
    learned = _index_counts({name: model.priors[name].counts for name in corpora})
    totals = _index_counts(Counts.split_by_corpus(read_count_table(store, corpora))) if corpora else Counter()
    leaked = {key for key, count in held_out.items() if totals[key] - count < learned[key] <= totals[key]}
    return qualify_caption_keys((row.image, row.flickr_image) for row in rows if row[:4] in leaked)


def _index_counts(corpora: dict[str, Counts]) -> Counter[tuple[str, ...]]:
    """Counts by corpus, subject, predicate and object."""
    rows = ((name, *row.values()) for name, counts in corpora.items() for row in counts.to_table().to_pylist())
    return Counter({row[:4]: row[4] for row in rows})
