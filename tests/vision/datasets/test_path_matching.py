"""A path in annotations, boxes or predictions never selects a photo in another directory."""

import pytest

from tests.vision.datasets.samples import build_scene, save_file, save_graphs, save_photo
from vrd.errors import VrdError
from vrd.io.path_matching import PathIndex
from vrd.vision.datasets import read_dataset
from vrd.vision.evaluation.metrics import score_graphs
from vrd.vision.inference.given_boxes import GivenBoxes

YOLO_LINE = "0 0.5 0.5 0.2 0.2\n"


@pytest.mark.parametrize(
    ("indexed_paths", "query", "expected"),
    [
        (["cam1/1.jpg"], "/site/cam1/1.jpg", ["cam1/1.jpg"]),
        (["cam1/1.jpg"], "/site/cam2/1.jpg", []),
        (["cam1/1.jpg"], "/site/webcam1/1.jpg", []),
        (["day1/cam1/1.jpg"], "day2/cam1/1.jpg", []),
        (["cam1/1.jpg", "cam2/1.jpg"], "1.jpg", ["cam1/1.jpg", "cam2/1.jpg"]),
        (["cam1/1.jpg", "1.jpg"], "1.jpg", ["1.jpg"]),
        (["cam1/1.jpg", "1.jpg"], "site/cam1/1.jpg", ["cam1/1.jpg"]),
        (["..\\cam1\\.\\cafe\u0301.jpg"], "cam1/x/../caf\u00e9.jpg", ["..\\cam1\\.\\cafe\u0301.jpg"]),
        (["A.jpg"], "a.jpg", []),
        (["1.jpg"], "", []),
    ],
)
def test_one_path_must_be_a_suffix_of_the_other(indexed_paths, query, expected):
    assert PathIndex((path, path) for path in indexed_paths).find_best_matches(query) == expected


def test_find_all_returns_equal_then_longer_then_shorter_paths():
    paths = ["1.jpg", "site/cam1/1.jpg", "cam2/1.jpg", "cam1/1.jpg"]
    index = PathIndex((path, path) for path in paths)
    assert index.find_all_matches("cam1/1.jpg") == ["cam1/1.jpg", "site/cam1/1.jpg", "1.jpg"]


def test_ignore_case_matches_any_case():
    assert PathIndex([("Cam1/A.JPG", 7)], ignore_case=True).find_best_matches("cam1/a.jpg") == [7]


def test_given_boxes_do_not_match_another_directory(tmp_path, monkeypatch):
    boxes = GivenBoxes(save_graphs(tmp_path / "boxes.jsonl", [build_scene("cam1/1.jpg")]))
    for camera in ("cam1", "cam2"):
        save_photo(tmp_path / camera / "1.jpg")
    monkeypatch.chdir(tmp_path / "cam2")
    assert boxes.find_objects("../cam1/1.jpg", 0, 0).labels == build_scene("cam1/1.jpg").labels
    for path in ("1.jpg", "../cam2/1.jpg", str(tmp_path / "cam2/1.jpg")):
        assert not boxes.has_entry(path)
        with pytest.raises(VrdError, match=r"'cam1/1\.jpg' is in another directory"):
            boxes.find_objects(path, 0, 0)


def test_yolo_labels_do_not_match_another_directory(tmp_path):
    save_file(tmp_path / "classes.txt", "cup\n")
    save_file(tmp_path / "labels/cam1/1.txt", YOLO_LINE)
    save_file(tmp_path / "labels/cam1/empty.txt", "")
    save_photo(tmp_path / "images/cam1/unlabelled.jpg")
    boxes = GivenBoxes(tmp_path / "labels")
    paths = ["copy/cam1/1.jpg", "cam2/1.jpg", "cam1/empty.png", "images/cam1/unlabelled.jpg"]
    assert [(boxes.has_entry(path), boxes.find_objects(path, 10, 10).labels) for path in paths] == [
        (True, ["cup"]),
        (False, []),
        (True, []),
        (False, []),
    ]


def test_one_entry_is_not_scored_for_two_images(tmp_path):
    boxes = GivenBoxes(save_graphs(tmp_path / "boxes.jsonl", [build_scene("1.jpg")]))
    assert [graph.image for graph in boxes.match_graphs([build_scene("cam1/1.jpg"), build_scene("1.jpg")])] == ["1.jpg"]
    with pytest.raises(VrdError, match=r"'1\.jpg' could be 'cam1/1\.jpg' or 'cam2/1\.jpg'"):
        list(boxes.match_graphs([build_scene("cam1/1.jpg"), build_scene("cam2/1.jpg")]))


def test_a_prediction_is_not_scored_against_another_directory(tmp_path):
    save_graphs(tmp_path / "train.jsonl", [build_scene("0.jpg")])
    save_graphs(tmp_path / "test.jsonl", [build_scene("cam1/1.jpg"), build_scene("cam1/2.jpg")])
    report = score_graphs(read_dataset(tmp_path), "test", [build_scene("cam2/1.jpg"), build_scene("site/cam1/2.jpg")])
    assert report.missing == ["cam1/1.jpg"]


@pytest.mark.parametrize("prefix", ["", "C:/old/site/"])
def test_an_annotation_does_not_match_a_photo_in_another_directory(prefix, tmp_path, caplog):
    save_photo(tmp_path / "images/1.jpg")
    expected = save_photo(tmp_path / "images/cam2/1.jpg")
    dataset = read_dataset(save_graphs(tmp_path / "a.jsonl", [build_scene(f"{prefix}cam{n}/1.jpg") for n in (1, 2)]))
    assert [dataset.find_photo(graph) for graph in dataset.get_graphs()] == [None, expected]
    assert f"images/1.jpg for {prefix}cam1/1.jpg" in caplog.text


def test_yolo_labels_match_their_own_images_directory(tmp_path):
    save_file(tmp_path / "set/classes.txt", "cup\n")
    for camera in ("cam1", "cam2", "cam3"):
        save_file(tmp_path / f"set/labels/{camera}/1.txt", YOLO_LINE)
    photos = [save_photo(tmp_path / path) for path in ("cam1/1.jpg", "cam2/images/1.png")]
    dataset = read_dataset(tmp_path / "set", photo_directories=[photo.parent for photo in photos])
    assert [dataset.find_photo(graph) for graph in dataset.get_graphs()] == [*photos, None]
