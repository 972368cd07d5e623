"""A caption keeps its image's key, however the file spells the id."""

import json

import pytest

from vrd.errors import VrdError
from vrd.kb.readers.format_detection import open_document
from vrd.kb.readers.sources import Source

CAPTION = "A man is riding a horse."


def read_keys(file, content):
    file.write_text(content)
    with open_document(Source(file.name, file)) as document:
        return {(passage.image, passage.flickr_image) for passage in document.passages}


@pytest.mark.parametrize("column", ["photo_id", "id", "ID", "Image ID", "img_id", "picture", "Photo No.", "path"])
@pytest.mark.parametrize("value", ["17", "17.0", "017", "1.7e+01", "cam/17.jpg"])
def test_a_table_gives_the_image_key(column, value, tmp_path):
    assert read_keys(tmp_path / "a.csv", f"{column},caption\n{value},{CAPTION}\n") == {("17", None)}


@pytest.mark.parametrize(
    "content",
    [f"17,{CAPTION}\n" * 2, f"photo_id,note\n17,{CAPTION}\n", f"id,source,caption\n1,17.heic,{CAPTION}\n"],
    ids=["no header", "unknown caption column", "unknown image column"],
)
def test_a_table_without_known_column_names_gives_the_image_key(content, tmp_path):
    assert read_keys(tmp_path / "a.csv", content) == {("17", None)}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ([{"image_id": 1.0, "caption": CAPTION}], ("1", None)),
        ([{"id": 9, "photo_id": 1, "caption": CAPTION}], ("1", None)),
        ([{"image_id": 9, "file": "a.jpg", "caption": CAPTION}], ("a", None)),
        ([{"image": {"bytes": None, "path": "a.jpg"}, "caption": CAPTION}], ("a", None)),
        ([{"image": [0, 0], "image_id": 1, "caption": CAPTION}], ("1", None)),
        ([{"id": 1, "url": "https://example.org/f3a9?w=640", "caption": CAPTION}], ("f3a9", "1")),
        ([{"id": 9, "regions": [{"image_id": 1, "phrase": CAPTION}]}], ("1", None)),
        ([{"id": 1, "regions": [{"id": 9, "phrase": CAPTION}]}], ("1", None)),
        ([{"photo_id": 1.0, "subject": "man", "predicate": "ride", "object": "horse"}], ("1", None)),
        ([{"image": "a.jpg", "words": ["men", "ride"], "verbs": []}], ("a", None)),
        (
            {
                "images": [{"id": 1, "filename": "a.jpg"}],
                "annotations": [{"photo_id": 1.0, "id": 9, "caption": CAPTION}],
            },
            ("a", None),
        ),
        ([{"id": True, "caption": CAPTION}], (None, None)),
    ],
)
def test_a_json_record_gives_the_image_keys(document, expected, tmp_path):
    assert read_keys(tmp_path / "a.json", json.dumps(document)) == {expected}


def test_an_id_that_a_spreadsheet_rounded_is_refused_only_where_it_is_needed(tmp_path):
    with pytest.raises(VrdError, match=r"line 2: the image id 1.00267E\+09 was rounded"):
        read_keys(tmp_path / "a.csv", f"id,caption\n1.00267E+09,{CAPTION}\n")
    assert read_keys(tmp_path / "a.csv", f"id,image,caption\n1.00267E+09,a.jpg,{CAPTION}\n") == {("a", None)}
