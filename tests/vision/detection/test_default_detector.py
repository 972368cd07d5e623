"""The default detector, with its real weights."""

import socket
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from vrd.vision.detection import Detector, is_detector_backbone
from vrd.vision.detection.everyday import select_objects
from vrd.vision.geometry import compute_overlaps
from vrd.vision.images.photos import open_photo
from vrd.vision.pretrained.owl_vit import ImageTower

COFFEE, ROCKET = (open_photo(files("skimage") / "data" / name) for name in ("coffee.png", "rocket.jpg"))


@pytest.fixture(scope="module")
def detector():
    return Detector()


@pytest.fixture(scope="module")
def feature_maps():
    return ImageTower(576)([COFFEE])


def test_detects_the_cup_from_computed_or_passed_feature_maps(detector, feature_maps):
    (graph,) = detector([COFFEE], ["coffee.png"])
    assert (graph.image, graph.width, graph.height) == ("coffee.png", *COFFEE.size)
    iou, _ = compute_overlaps(graph.boxes, np.array([[172, 17, 410, 305]]))
    assert iou[graph.labels.index("cup")] > 0.5
    assert graph.scores.tolist() == sorted(graph.scores, reverse=True) and graph.scores[-1] >= detector.min_score
    assert detector([COFFEE], ["coffee.png"], feature_maps) == [graph]


def test_only_the_same_tower_is_shared():
    tower = ImageTower(576)
    assert is_detector_backbone(tower)
    tower.image_size = 448
    assert not any(map(is_detector_backbone, [tower, None, lambda photos: None]))


def test_boxes_lie_inside_photos_of_any_shape():
    photos = [Image.new("RGB", size, "white") for size in [(1, 1), (3000, 2)]]
    for photo, graph in zip(photos, Detector(min_score=0)(photos, ["a", "b"]), strict=True):
        assert (graph.width, graph.height) == photo.size
        assert (graph.boxes >= 0).all() and (graph.boxes <= photo.size * 2).all()
        assert (graph.boxes[:, 2:] > graph.boxes[:, :2]).all()


def test_a_cached_detector_opens_no_connection(detector, monkeypatch):
    calls = []

    def reject_connection(*arguments):
        calls.append(arguments)
        raise OSError("offline")

    monkeypatch.setattr(socket, "getaddrinfo", reject_connection)
    monkeypatch.setattr(socket.socket, "connect", reject_connection)
    monkeypatch.setattr(socket.socket, "send", reject_connection)  # for connections that are already open
    assert "cup" in Detector()([COFFEE], ["a"])[0].labels and not calls


def test_labels_select_classes_in_the_users_spelling(detector, feature_maps):
    filtered_detector = Detector(labels=[" Cups", "zebra"])
    assert filtered_detector([COFFEE], ["a"], feature_maps)[0].labels == ["Cups"]
    assert detector.fingerprint == Detector().fingerprint
    assert len({detector.fingerprint, filtered_detector.fingerprint, Detector(min_score=0.123).fingerprint}) == 3


def test_labels_may_be_words_outside_the_built_in_classes(detector):
    assert "rocket" not in detector.labels
    assert Detector(min_score=0, labels=["forklift", "rocket"])([ROCKET], ["a"])[0].labels[0] == "rocket"


def test_an_object_gets_one_box_and_one_label():
    rows = [
        ("table", 0.9, [0, 0.5, 1, 1]),
        ("desk", 0.8, [0, 0.5, 1, 0.95]),
        ("table", 0.7, [0, 0.5, 0.4, 1]),
        ("cup", 0.6, [0.1, 0.5, 0.2, 0.6]),
        ("cup", 0.5, [0.15, 0.5, 0.25, 0.6]),
    ]
    labels, scores, boxes = zip(*rows, strict=True)
    names = sorted(set(labels))
    classes = np.array(list(map(names.index, labels)))
    assert select_objects(names, classes, np.array(scores), np.array(boxes), 0.75).scores.tolist() == [0.9, 0.6, 0.5]
