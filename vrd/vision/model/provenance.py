"""Tracking which images are held out, and which a model was trained on, directly or through captions."""

from collections.abc import Collection, Iterable, Iterator
from itertools import starmap
from pathlib import Path

from vrd.io.path_matching import PathIndex, split_path
from vrd.language.names import compute_image_key, compute_legacy_image_key, is_coco_name, is_public_id
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.datasets.split_names import infer_directory_split
from vrd.vision.images.photos import compute_photo_id

COCO_PREFIX = "coco:"
"""Marks a caption key as a COCO id, so that it does not match an unrelated `139.jpg`."""


type ImageRecord = tuple[str, str]
"""An image's name in its dataset, with directories, or an alias; and its photo id, empty without a file."""


def list_image_records(dataset: Dataset, graph: SceneGraph) -> list[ImageRecord]:
    photo_id = compute_photo_id(photo) if (photo := dataset.find_photo(graph)) else ""
    return [(name, photo_id) for name in _list_names(dataset, graph.image)]


def list_held_out_images(dataset: Dataset) -> list[str]:
    return [image for split in dataset.splits if split != "train" for image in dataset.get_table(split).list_images()]


def collect_caption_keys(dataset: Dataset, images: Iterable[str]) -> set[str]:
    """Every key under which a knowledge base, of this release or of 0.1, may store captions of `images`."""
    names = (name for image in images for name in _list_names(dataset, image))
    return {key for name in names for key in (compute_image_key(name), compute_legacy_image_key(name))}


def collect_held_out_keys(dataset: Dataset) -> set[str]:
    """The caption keys of the val and test images."""
    return collect_caption_keys(dataset, list_held_out_images(dataset))


def qualify_caption_keys(key_pairs: Iterable[tuple[str | None, str | None]]) -> set[str]:
    """The keys that a model card records for captions with these `image` and `flickr_image` columns."""
    keys = set()
    for key, flickr_key in key_pairs:
        # Only COCO gives a photo a short id beside its Flickr id.
        is_coco_id = key and key.isdecimal() and not is_public_id(key) and is_public_id(flickr_key or "")
        keys.update([f"{COCO_PREFIX}{key}" if is_coco_id else key, flickr_key])
    return {key for key in keys if key}


def find_captioned_images(dataset: Dataset, images: Iterable[str], qualified_keys: Collection[str]) -> set[str]:
    """Those of `images` that one of `qualified_keys`, from `qualify_caption_keys`, may name."""
    keys = set(qualified_keys)

    def is_captioned(image: str) -> bool:
        coco_names = [*filter(is_coco_name, [image]), *dataset.aliases.get(image, ())]
        coco_keys = {COCO_PREFIX + compute_image_key(name) for name in coco_names}
        return not keys.isdisjoint(coco_keys | collect_caption_keys(dataset, [image]))

    return set(filter(is_captioned, images)) if keys else set()


class ImageIndex:
    """Tests whether an image of `dataset` is the same photo as one of `records`, which may come from any dataset."""

    def __init__(self, records: Collection[ImageRecord], dataset: Dataset) -> None:
        self._dataset = dataset
        self._dataset_names = set(map(_remove_home, dataset.get_graphs().list_images()))
        self._photo_ids = {photo_id for _, photo_id in records}
        self._index = PathIndex((_get_key_path(name), (name, photo_id)) for name, photo_id in records)

    def __contains__(self, graph: SceneGraph) -> bool:
        records = list_image_records(self._dataset, graph) if self._photo_ids else []
        return any(starmap(self._has_record, records))

    def _has_record(self, name: str, photo_id: str) -> bool:
        if photo_id and photo_id in self._photo_ids:
            return True
        return any(self._match_public_id(name)) or any(self._match_path(name, photo_id))

    def _match_public_id(self, name: str) -> Iterator[bool]:
        """A public id identifies a photo at any size and path, unless one dataset has it in two directories."""
        key = compute_image_key(name)
        if is_public_id(key) or is_coco_name(name):
            for other, _ in self._index.find_all_matches(key):
                is_distinct = other in self._dataset_names and _list_directories(other) != _list_directories(name)
                yield (is_public_id(key) or is_coco_name(other)) and not is_distinct

    def _match_path(self, name: str, photo_id: str) -> Iterator[bool]:
        """Without both files to compare, two names match if one path is a suffix of the other."""
        for other, other_id in self._index.find_all_matches(_get_key_path(name)):
            is_distinct = other != name and other in self._dataset_names
            yield not (photo_id and other_id) and not is_distinct


def _list_names(dataset: Dataset, image: str) -> list[str]:
    return [_remove_home(image), *dataset.aliases.get(image, ())]


def _remove_home(image: str) -> str:
    """A model card must not contain the user's account name."""
    return image.removeprefix(f"{Path.home().as_posix()}/") if image.startswith("/") or ":" in image else image


def _get_key_path(name: str) -> str:
    """`name` with its file name replaced by its `compute_image_key`."""
    return f"{name.rpartition('/')[0]}/{compute_image_key(name)}"


def _list_directories(name: str) -> list[str]:
    """The directories of `name`, except split names: `train/` and `test/` may contain the same photo."""
    return [part for part in split_path(_get_key_path(name))[:-1] if not infer_directory_split(part)]
