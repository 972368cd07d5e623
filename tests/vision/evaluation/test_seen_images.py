"""Which images of a split count as trained on, or as captioned in the training text."""

from pathlib import Path

import pytest

from vrd.scene import SceneGraph
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.vision.datasets import Dataset
from vrd.vision.evaluation.seen_images import find_seen_images
from vrd.vision.model.card import ModelCard
from vrd.vision.model.provenance import collect_held_out_keys, list_image_records, qualify_caption_keys
from vrd.vision.model.serialization import read_verified_card


@pytest.fixture
def build_dataset(tmp_path):
    """Each image is a name, or a name and its file's content."""

    def build_image_dataset(name, **splits):
        dataset = Dataset(name, photo_directories=[tmp_path / name])
        for split, images in splits.items():
            pairs = [(image, "") if isinstance(image, str) else image for image in images]
            dataset.splits[split] = [SceneGraph(image) for image, _ in pairs]
            for image, content in pairs:
                if content:
                    (file := tmp_path / name / image).parent.mkdir(parents=True, exist_ok=True)
                    file.write_text(content)
        return dataset

    return build_image_dataset


def build_card(dataset):
    records = [record for graph in dataset.split("train") for record in list_image_records(dataset, graph)]
    return ModelCard(dataset=dataset.name, training_images=records)


@pytest.mark.parametrize("has_photos", [True, False])
@pytest.mark.parametrize(
    ("train_name", "test_name"),
    [
        ("20240506_070809.jpg", "20240506_181512.jpg"),
        ("20240506_070809123.jpg", "20240506_181512456.jpg"),
        ("2008_000001.jpg", "2008_000002.jpg"),
        ("cam1/1.jpg", "cam2/1.jpg"),
        ("train/IMG_0001.JPG", "test/IMG_0001.JPG"),
        ("1.jpg", "cam2/1.jpg"),
        ("cam1/20240506.jpg", "cam2/20240506.jpg"),
        ("cam1/1715012345.jpg", "cam2/1715012345.jpg"),
        ("train/20240506181512.jpg", "test/20240506181512.jpg"),
    ],
)
def test_distinct_photos_of_one_dataset_are_held_out(train_name, test_name, has_photos, build_dataset):
    dataset = build_dataset("a", train=[(train_name, "x" * has_photos)], test=[(test_name, "y" * has_photos)])
    card = build_card(dataset)
    assert find_seen_images(card, dataset, "test").images == set()
    assert find_seen_images(card, dataset, "train").trained == {train_name}


@pytest.mark.parametrize(
    ("trained", "evaluated", "is_seen"),
    [
        ([("cam1/1.jpg", "x"), ("cam2/1.jpg", "y")], ("copy.jpg", "x"), True),
        ([("1.jpg", "x")], ("1.jpg", "y"), False),
        ([("1715012345678.jpg", "x")], ("1715012345678.jpg", "y"), False),
        ([("cam1/1.jpg", "")], ("cam2/1.jpg", ""), False),
        ([("VG_100K/77.jpg", "")], ("77.jpg", "y"), True),
        ([("77.jpg", "x")], ("VG_100K/77.jpg", ""), True),
        ([("a/1002674143.jpg", "x")], ("b/1002674143_1b742ab4b8_z.jpg", "resized"), True),
        ([("000000000139.jpg", "x")], ("COCO_val2014_000000000139.jpg", "resized"), True),
        ([("000000000139.jpg", "x")], ("139.jpg", "y"), False),
    ],
)
def test_a_photo_of_another_dataset_is_identified(trained, evaluated, is_seen, build_dataset):
    card = build_card(build_dataset("a", train=trained))
    assert bool(find_seen_images(card, build_dataset("b", test=[evaluated]), "test").trained) == is_seen


def test_a_card_does_not_contain_the_home_directory(build_dataset):
    dataset = build_dataset("a", train=[f"{Path.home().as_posix()}/absent/1.jpg"])
    assert build_card(dataset).training_images == [("absent/1.jpg", "")]
    assert len(find_seen_images(build_card(dataset), dataset, "train").trained) == 1


def test_the_keys_of_a_format_1_card_still_identify_its_images(build_dataset):
    card = ModelCard(dataset="a", trained_on={"20240506": "", "1": "", "1002674143": ""})
    train_names = ["20240506_070809.jpg", "cam1/1.jpg", "1002674143.jpg"]
    own = build_dataset("a", train=train_names, test=["20240506_181512.jpg", "cam2/1.jpg", "1002674143_1b742ab4b8.jpg"])
    assert find_seen_images(card, own, "test").trained == {"1002674143_1b742ab4b8.jpg"}
    assert find_seen_images(card, own, "train").trained == set(train_names)
    assert find_seen_images(card, build_dataset("b", test=train_names), "test").trained == set(train_names)


def test_held_out_keys_include_those_that_0_1_stored(build_dataset):
    dataset = build_dataset("a", train=["20240101_120000.jpg"], test=["20240506_181512.jpg"])
    assert collect_held_out_keys(dataset) == {"20240506_181512", "20240506"}


def test_a_coco_caption_matches_only_coco_names(build_dataset):
    card = ModelCard(dataset="a", captioned_images=sorted(qualify_caption_keys([("139", "9465969541"), ("7", None)])))
    dataset = build_dataset("b", test=["000000000139.jpg", "139.jpg", "9465969541_0123456abc.jpg", "5.jpg", "7.jpg"])
    dataset.aliases["5.jpg"] = ("139",)
    assert find_seen_images(card, dataset, "test").captioned == set(dataset.get_table("test").list_images()) - {
        "139.jpg"
    }


def test_the_shipped_model_records_its_flickr_captions_and_matches_no_other_names(build_dataset):
    card = ModelCard.model_validate(read_verified_card(SHIPPED_MODEL_DIRECTORY))
    dataset = build_dataset("b", test=["000000000139.jpg", "1000092795.jpg", "139.jpg", "1.jpg"])
    assert card.captions_recorded
    assert find_seen_images(card, dataset, "test").captioned == {"1000092795.jpg"}
