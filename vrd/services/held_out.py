"""The val and test images of a workspace's datasets, whose captions no prior or word vector may include."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from vrd.errors import VrdError
from vrd.kb.captions import has_image_keys
from vrd.kb.embedding import train_word_vectors
from vrd.services.datasets import open_dataset
from vrd.store import Store
from vrd.store.sql.catalog import list_datasets
from vrd.vision.datasets import Dataset
from vrd.vision.model.provenance import collect_held_out_keys

log = logging.getLogger(__name__)


def read_held_out_keys(store: Store, open_datasets: Sequence[Dataset] = ()) -> set[str]:
    """The caption keys of the val and test images of `open_datasets` and of every dataset of the workspace.

    No dataset is opened if no caption names an image.
    """
    if not has_image_keys(store):
        return set()
    keys = set().union(*map(collect_held_out_keys, open_datasets))
    for entry in list_datasets(store):
        if any(entry.name == dataset.name and _is_read_from(dataset, entry.path) for dataset in open_datasets):
            continue
        try:
            keys |= collect_held_out_keys(open_dataset(store, entry.name))
        except VrdError as error:
            # Evaluation still excludes each image whose captions the model was trained on.
            log.warning("Cannot hold out the captions of the dataset '%s': %s", entry.name, error)
    return keys


def embed_text(store: Store, file: Path | None = None, corpora: Collection[str] | None = None, **settings: int) -> Path:
    """`train_word_vectors`, without the captions of the workspace's val and test images."""
    return train_word_vectors(store, file, corpora, held_out_keys=read_held_out_keys(store), **settings)


def _is_read_from(dataset: Dataset, path: Path) -> bool:
    return any(file.is_relative_to(path) for file in dataset.files)
