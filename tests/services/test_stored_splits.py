"""An added dataset keeps the splits that the SQL store has, whichever rule assigned them."""

import pytest
from sqlalchemy import select, update

from tests.vision.datasets.samples import build_scene, save_graphs, save_photo
from vrd.services.datasets import add_dataset, open_dataset
from vrd.store.sql.schema import scenes
from vrd.vision.datasets.splitting import compute_split

ROTATED_SPLITS = {"train": "val", "val": "test", "test": "train"}


def get_splits(dataset):
    return {image: split for split in dataset.splits for image in dataset.get_table(split).list_images()}


def write_dataset(directory, photo_count, storage):
    for number in range(photo_count) if storage != "absent" else ():
        if not (path := directory / f"{number}.png").exists():
            target = path if storage == "files" else directory / f"targets/{number + 1}.png"
            save_photo(target, size=(8, 8), color=(number, 0, 0))
            if storage == "links":
                path.symlink_to(target.relative_to(directory))
    return save_graphs(directory / "farm.jsonl", [build_scene(f"{number}.png") for number in range(photo_count)])


@pytest.mark.parametrize("storage", ["files", "links", "absent"])
def test_stored_splits_persist_after_adding_photos_and_moving(storage, store, tmp_path):
    hashed_splits = {f"{number}.png": compute_split(f"{number}.png") for number in range(30)}
    stored_images = get_splits(add_dataset(store, write_dataset(tmp_path / "old", 20, storage)))
    with store.write() as connection:
        for scene_id, split in connection.execute(select(scenes.c.id, scenes.c.split)).all():
            connection.execute(update(scenes).where(scenes.c.id == scene_id).values(split=ROTATED_SPLITS[split]))
    expected = hashed_splits | {image: ROTATED_SPLITS[split] for image, split in stored_images.items()}

    write_dataset(tmp_path / "old", 30, storage)
    assert get_splits(open_dataset(store, "farm")) == expected
    file = (tmp_path / "old").rename(tmp_path / "new") / "farm.jsonl"
    assert get_splits(add_dataset(store, file, "farm")) == expected
    assert get_splits(open_dataset(store, "farm")) == expected
    assert get_splits(add_dataset(store, file, "farm", replace=True)) == hashed_splits


def test_photos_that_were_stored_without_relations_are_split_once_annotated(store, tmp_path):
    images = [f"{number}.png" for number in range(20)]
    add_dataset(store, save_graphs(tmp_path / "farm.jsonl", [build_scene(image, predicates=()) for image in images]))
    dataset = add_dataset(store, save_graphs(tmp_path / "farm.jsonl", map(build_scene, images)))
    assert get_splits(dataset) == {image: compute_split(image) for image in images}
    assert dataset.carved == ("val", "test")
