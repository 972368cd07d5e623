import pytest

from vrd.language.names import (
    Visibility,
    compute_image_key,
    get_hypernyms,
    get_visibility,
    normalize_concept,
    normalize_predicate,
)


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("men", "man"),
        ("Women", "woman"),
        ("people", "person"),
        ("glasses", "glasses"),
        ("glass", "glass"),
        ("sunglass", "sunglasses"),
        ("jeans", "jeans"),
        ("hi_vis", "hi vis"),
        (" Traffic  Lights ", "traffic light"),
        ("the horses", "horse"),
        ("T-Shirts", "t-shirt"),
        ("skis", "ski"),
        ("bus", "bus"),
        ("buses", "bus"),
        ("benches", "bench"),
        ("puppies", "puppy"),
        ("cookies", "cookie"),
        ("wolves", "wolf"),
        ("leaves", "leaf"),
        ("shoes", "shoe"),
        ("specimen", "specimen"),
        ("hoverboards", "hoverboard"),
        ("猫", "猫"),
        ("?", "?"),
    ],
)
def test_concept_normalization_is_singular_and_idempotent(label, name):
    assert normalize_concept(label) == normalize_concept(name) == name


@pytest.mark.parametrize(
    ("phrase", "name"),
    [
        ("in the front of", "in front of"),
        ("wears", "wear"),
        ("WEARING", "wear"),
        ("has", "have"),
        ("is sitting on", "sit on"),
        ("lying on", "lie on"),
        ("staring at", "stare at"),
        ("swinging", "swing"),
        ("riding", "ride"),
        ("parked_on", "park on"),
        ("left of", "left of"),
        ("taller than", "taller than"),
        ("is", "be"),
    ],
)
def test_predicate_normalization_lemmatizes_and_is_idempotent(phrase, name):
    assert normalize_predicate(phrase) == normalize_predicate(name) == name


@pytest.mark.parametrize(
    ("name", "hypernym"),
    [
        ("man", "person"),
        ("girl", "person"),
        ("skateboarder", "person"),
        ("tennis player", "person"),
        ("tiger", "animal"),
        ("tree", "plant"),
        ("couch", "sofa"),
        ("bike", "bicycle"),
        ("jacket", "clothing"),
    ],
)
def test_hypernyms_follow_the_most_common_sense(name, hypernym):
    assert hypernym in get_hypernyms(name)


def test_hypernyms_are_nearest_first_and_separate_people_from_animals():
    assert get_hypernyms("puppy").index("dog") < get_hypernyms("puppy").index("animal")
    assert "person" not in get_hypernyms("dog")
    assert "animal" not in get_hypernyms("man")
    assert get_hypernyms("zzyzx") == ()


def test_visibility_distinguishes_concrete_from_abstract_nouns():
    assert get_visibility("idea") is Visibility.NEVER
    assert get_visibility("kitchen table") is Visibility.USUALLY
    assert get_visibility("zzyzx") is Visibility.SOMETIMES


@pytest.mark.parametrize(
    "names",
    [
        [391895, "COCO_val2014_000000391895.jpg", "val2014/000000391895.jpg"],
        [
            1002674143,
            "1002674143_1b742ab4b8.jpg",
            "1002674143.jpg#3",
            "http://example.org/1/1002674143_1b742ab4b8_z.jpg",
        ],
        [2323401, "VG_100K/2323401.jpg", "VG_100K\\2323401.JPG"],
        ["site_12", "photos/site_12.png"],
    ],
)
def test_every_name_of_a_photo_has_one_key(names):
    assert {compute_image_key(name) for name in names} == {str(names[0])}


@pytest.mark.parametrize(
    "template",
    [
        "20240506_18151{}.jpg",
        "20240506_18151234{}.jpg",
        "20240506_171501234{}.jpg",
        "1715012345_00000{}.jpg",
        "240506_18151{}_a.jpg",
        "1_171501234{}.jpg",
        "2008_00000{}.jpg",
        "PXL_20240506_18151234{}.MP.jpg",
        "Screenshot 2024-05-06 at 18.15.{}.png",
    ],
)
def test_camera_file_names_have_distinct_keys(template):
    assert compute_image_key(template.format(1)) != compute_image_key(template.format(2))


def test_a_key_ignores_url_syntax_and_unicode_normalization():
    assert (
        compute_image_key("https://example.org/caf%C3%A9%201.jpg?size=a/b")
        == compute_image_key("cafe\u0301 1.jpg")
        == "café 1"
    )
