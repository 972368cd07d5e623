"""Held-out splits for datasets that lack them."""

import hashlib
from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np

from vrd.vision.datasets.dataset import SPLITS, Dataset

VAL_FRACTION, TEST_FRACTION = 0.1, 0.2

type SplitLookup = Callable[[Dataset, str], str | None]
"""Returns the split that an image of a dataset was previously assigned to, if any."""


def create_missing_splits(dataset: Dataset, find_stored_split: SplitLookup | None = None) -> None:
    """Sample a missing `val` or `test` split from `train`. Each image is assigned independently of the others."""
    train = dataset.get_table("train")
    if missing := [split for split in ("val", "test") if not dataset.splits.get(split)]:

        def assign_split(image: str, relation_count: int) -> str:
            stored_split = find_stored_split(dataset, image) if find_stored_split else None
            split = stored_split or (compute_split(image) if relation_count else "train")
            return split if split in missing else "train"

        relation_counts = train.count_relations().tolist()
        splits = np.array(list(map(assign_split, train.list_images(), relation_counts, strict=True)), str)
        dataset.splits |= {split: train[splits == split] for split in ("train", *missing)}
        dataset.carved += tuple(split for split in missing if dataset.splits[split])
    dataset.splits = {split: dataset.get_table(split) for split in SPLITS}


def compute_split(image: str) -> str:
    """The split of `image` by a hash of its stem, which is the same in every layout that a photo is published in."""
    fraction = int.from_bytes(hashlib.sha256(PurePosixPath(image).stem.encode()).digest()) / 2**256
    return "val" if fraction < VAL_FRACTION else "test" if fraction >= 1 - TEST_FRACTION else "train"
