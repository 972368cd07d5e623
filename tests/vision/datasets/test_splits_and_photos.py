import random

import pytest
from PIL import Image

from tests.vision.datasets.samples import build_coco_data, build_scene, save_file, save_graphs, save_photo
from vrd.errors import VrdError
from vrd.vision.datasets import read_dataset


def build_scenes(numbers):
    return [build_scene(f"{number}.jpg") for number in numbers]


def get_split_images(dataset):
    return {split: {graph.image for graph in graphs} for split, graphs in dataset.splits.items()}


@pytest.mark.parametrize(("photo_count", "sizes"), [(50, [39, 3, 8]), (3, [2, 0, 1])])
def test_split_assignment_is_independent_of_row_order(tmp_path, photo_count, sizes):
    graphs = build_scenes(range(photo_count))
    splits = get_split_images(read_dataset(save_graphs(tmp_path / "test" / "a.jsonl", graphs)))
    assert list(map(len, splits.values())) == sizes
    assert len(set.union(*splits.values())) == photo_count
    random.Random(0).shuffle(graphs)
    assert get_split_images(read_dataset(save_graphs(tmp_path / "b.jsonl", graphs))) == splits


def test_a_photos_split_does_not_depend_on_the_other_photos(tmp_path):
    all_splits = get_split_images(read_dataset(save_graphs(tmp_path / "all.jsonl", build_scenes(range(2000)))))
    assert [len(images) / 2000 for images in all_splits.values()] == pytest.approx([0.7, 0.1, 0.2], abs=0.02)
    for photo_count in (1, 2, 3, 10, 100, 500):
        graphs = build_scenes(random.Random(photo_count).sample(range(2000), photo_count))
        splits = get_split_images(read_dataset(save_graphs(tmp_path / "subset.jsonl", graphs)))
        assert all(images <= all_splits[split] for split, images in splits.items()), photo_count


def test_only_a_carved_val_counts_as_training_data_for_test(tmp_path):
    save_graphs(tmp_path / "train.jsonl", build_scenes(range(20)))
    save_graphs(tmp_path / "test.jsonl", build_scenes([100]))
    dataset = read_dataset(tmp_path)
    assert (dataset.carved, len(dataset.get_training_graphs("test")), len(dataset.get_training_graphs("val"))) == (
        ("val",),
        20,
        19,
    )
    save_graphs(tmp_path / "Validation.jsonl", build_scenes([200]))
    dataset = read_dataset(tmp_path)
    assert (dataset.carved, len(dataset.get_training_graphs("test")), get_split_images(dataset)["val"]) == (
        (),
        20,
        {"200.jpg"},
    )


def test_an_image_in_two_splits_is_not_trained_on(tmp_path):
    save_graphs(tmp_path / "train.jsonl", build_scenes([1, 2]))
    save_graphs(tmp_path / "test.jsonl", build_scenes([2]))
    dataset = read_dataset(tmp_path)
    assert get_split_images(dataset) == {"train": {"1.jpg"}, "val": set(), "test": {"2.jpg"}}
    assert dataset.problems == {"duplicate images (skipped)": 1}
    with pytest.raises(VrdError, match="no images in a split 'val'; it has: train, test"):
        dataset.split("val")


@pytest.mark.parametrize(
    ("annotations", "photo"),
    [
        ("{}/_annotations.coco.json", "{}/7.jpg"),
        ("{}/labels.json", "{}/images/7.jpg"),
        ("{}.json", "images/{}/7.jpg"),
        ("annotations/instances_{}2017.json", "{}2017/7.jpg"),
    ],
)
def test_splits_may_have_photos_with_same_file_name(tmp_path, annotations, photo):
    photos = [save_photo(tmp_path / photo.format(split)) for split in ("train", "valid", "test")]
    for split in ("train", "valid", "test"):
        save_file(tmp_path / annotations.format(split), build_coco_data())
    dataset = read_dataset(tmp_path)
    assert [dataset.find_photo(graph) for graph in dataset.get_graphs()] == photos


def test_photos_are_found_in_default_and_specified_directories(tmp_path):
    paths = ["set/1.jpg", "set/images/sub/2.jpg", "a/3.jpg", "b/4.jpg"]
    photos = {save_photo(tmp_path / path) for path in paths}
    file = save_graphs(
        tmp_path / "set" / "a.jsonl", map(build_scene, ["1.jpg", "sub\\2.jpg", "3.jpg", "b/4.jpg", "5.jpg"])
    )
    dataset = read_dataset(file, photo_directories=[tmp_path / "a", tmp_path / "b"])
    assert {dataset.find_photo(graph) for graph in dataset.get_graphs()} == photos | {None}
    with pytest.raises(VrdError, match="not a directory of photos"):
        read_dataset(file, photo_directories=[tmp_path / "c"])


def test_missing_size_is_read_from_photo_with_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    save_photo(tmp_path / "1.jpg", size=(300, 600), exif=exif)
    save_file(tmp_path / "2.jpg", "not a photo")
    graphs = build_scenes([1, 2])
    for graph in graphs:
        graph.width = graph.height = 0
    dataset = read_dataset(save_graphs(tmp_path / "a.jsonl", graphs))
    assert [(graph.width, graph.height) for graph in dataset.get_graphs()] == [(600, 300), (0, 0)]
    assert dataset.problems == {"photos that cannot be opened (annotations kept)": 1}
