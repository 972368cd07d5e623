"""`vrd predict --boxes` never gives a photo the boxes of another photo with the same file name."""

import json

import pytest

from tests.services.photo_files import SMALL_MODEL
from tests.vision.datasets.samples import build_scene, save_graphs, save_photo


@pytest.mark.parametrize(
    ("entry", "photos", "expected_images", "expected_error"),
    [
        ("cam1/1.png", "in", ["in/cam1/1.png"], "'cam1/1.png' is in another directory"),
        ("cam1/1.png", "in/cam2", [], "'cam1/1.png' is in another directory"),
        ("1.png", "in", [], "the boxes of '1.png' match in/cam1/1.png and another photo"),
    ],
)
def test_boxes_match_one_photo(entry, photos, expected_images, expected_error, vrd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_photo(tmp_path / "in/cam1/1.png", color="red")
    save_photo(tmp_path / "in/cam2/1.png", color="blue")
    save_graphs(tmp_path / "boxes.jsonl", [build_scene(entry)])
    outcome = vrd("predict", photos, "--boxes", "boxes.jsonl", "--model", SMALL_MODEL, "--format", "jsonl")
    assert outcome.status == 1 and expected_error in outcome.err
    assert [json.loads(line)["image"] for line in outcome.out.splitlines()] == expected_images
