"""The splits that an added dataset's photos have in the SQL store, which they keep when its files are read again."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePath

from vrd.scene import SceneGraph
from vrd.store import Store
from vrd.store.scenes.lookups import read_annotated_splits
from vrd.vision.datasets import Dataset
from vrd.vision.images.photos import compute_photo_id, normalize_photo_path


class StoredSplits:
    """Images without relations are excluded: they are in `train` only until they are annotated."""

    def __init__(self, store: Store, dataset_name: str) -> None:
        self.store, self.dataset_name = store, dataset_name

    def find_split(self, dataset: Dataset, image: str) -> str | None:
        """The stored split of `image`, by the first of its keys that has exactly one."""
        matches = (self._splits_by_key.get(key, ()) for key in _list_keys(dataset, image))
        return next((split for splits in matches if len(splits) == 1 for split in splits), None)

    @cached_property
    def _splits_by_key(self) -> dict[tuple[str, str], set[str]]:
        splits = defaultdict(set)
        for digest, path, split in read_annotated_splits(self.store, self.dataset_name):
            for key in (("path", path), ("digest", digest), ("stem", PurePath(path).stem)):
                splits[key].add(split)
        return splits


def _list_keys(dataset: Dataset, image: str) -> Iterator[tuple[str, str]]:
    yield "path", image  # stored without its photo
    if file := dataset.find_photo(SceneGraph(image)):
        yield "path", normalize_photo_path(file)
        yield "digest", compute_photo_id(file)  # moved since it was stored
    else:
        yield "stem", PurePath(image).stem
