"""Training examples with the default detector's objects in place of the annotated ones."""

import shutil
from importlib.resources import files
from pathlib import Path

import pytest

from tests.vision.hub import flip_bit
from vrd.cli.demo import SAMPLES
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.detection import everyday
from vrd.vision.model.batch import build_training_example
from vrd.vision.model.card import DatasetCard
from vrd.vision.model.recipe import load_recipe
from vrd.vision.training.detected_objects import CachedDetection, build_detected_examples, transfer_relations
from vrd.vision.training.training_data import TrainingData

PREDICATES = {"hold": 0, "drink": 1, "ride": 2}
DATASET = DatasetCard(
    name="", has_pixels=True, subjects=["person"], objects=["cup", "horse", "person"], predicates=list(PREDICATES)
)
ANNOTATED = SceneGraph(
    *("a.png", 200, 100, ["woman", "cup", "horse"], [[0, 0, 80, 100], [60, 40, 100, 60], [120, 0, 200, 100]]),
    pairs=[(0, 1), (0, 1), (0, 2)],
    predicates=list(PREDICATES),
)
DETECTIONS = [
    ("cup", [0.3, 0.42, 0.5, 0.6], 0.9),  # the annotated cup
    ("person", [0, 0, 0.42, 1], 0.8),  # the woman
    ("person", [0.5, 0, 0.6, 0.5], 0.7),  # not annotated
    ("horse", [0.9, 0.8, 1, 1], 0.6),  # too small to be the annotated horse
    ("lamp", [0.6, 0, 1, 1], 0.5),  # never an object in DATASET
]


def transfer_to(detections):
    labels, boxes, scores = zip(*detections, strict=True) if detections else ((), (), ())
    annotated = build_training_example(ANNOTATED, Path("a.png"), PREDICATES, negative_count=3)
    return transfer_relations(annotated, SceneGraph("", 1, 1, labels, boxes, scores), DATASET)


def test_matched_objects_take_the_relations_and_only_annotatable_pairs_are_negatives():
    example = transfer_to(DETECTIONS)
    assert example.pairs.tolist() == [[1, 0], [1, 2], [1, 3]]
    assert example.relations.tolist() == [[0, PREDICATES["hold"]], [0, PREDICATES["drink"]]]
    assert example.is_detected and example.photo == Path("a.png")
    assert example.graph.scores.tolist() == [score for _, _, score in DETECTIONS]


@pytest.mark.parametrize(("indices", "expected"), [([], []), ([1], []), ([0, 2], []), ([1, 3], [[0, 1]])])
def test_detections_without_an_annotated_pair_have_no_relations(indices, expected):
    example = transfer_to([DETECTIONS[index] for index in indices])
    assert example.pairs.tolist() == expected and example.relations.shape == (0, 2)


@pytest.fixture
def build_sample_data(tiny_settings):
    dataset = read_dataset(SAMPLES / "dataset", photo_directories=[Path(str(files("skimage") / "data"))])
    return lambda **settings: TrainingData(
        load_recipe("default", {"vectors": tiny_settings["vectors"]} | settings), dataset, {}
    )


def test_the_default_backbone_gives_examples_with_detected_objects(build_sample_data, feature_cache):
    data = build_sample_data()
    model = data.create_model("new")
    examples = build_detected_examples(data.examples, model.card.datasets[0], CachedDetection(model, feature_cache))
    assert any(len(example.relations) for example in examples)
    assert all(example.is_detected and (example.graph.scores < 1).all() for example in examples)


@pytest.mark.parametrize(("settings", "uses_detector"), [({}, True), ({"pixels": False}, False)])
def test_the_run_id_depends_on_the_detector_if_training_uses_it(
    settings, uses_detector, build_sample_data, tmp_path, monkeypatch
):
    original_id, weights_file = build_sample_data(**settings).run_id, Path(shutil.copy(everyday.WEIGHTS_FILE, tmp_path))
    flip_bit(weights_file, weights_file.stat().st_size // 2)
    monkeypatch.setattr(everyday, "WEIGHTS_FILE", weights_file)
    assert (build_sample_data(**settings).run_id != original_id) == uses_detector
