"""Scores are probabilities, and the default threshold maximizes F-beta."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from tests.vision.speedups import disable_plots
from tests.vision.synthetic_datasets import build_stacked_scene, write_annotations
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.model.batch import build_training_example
from vrd.vision.model.card import Calibration
from vrd.vision.model.serialization import load_model, save_model
from vrd.vision.training import score_calibration
from vrd.vision.training.score_calibration import calibrate_scores, fit_logistic_regression, select_threshold

TRUE_WEIGHTS, INITIAL_WEIGHTS = np.array([-1.0, 0.5, 2.0]), np.array([0.0, 1.0, 0.0])


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    disable_plots(monkeypatch)


@pytest.mark.parametrize(
    ("row_count", "expected", "tolerance"), [(20_000, TRUE_WEIGHTS, 0.1), (2, INITIAL_WEIGHTS, 0.5)]
)
def test_logistic_regression_moves_to_the_true_weights_as_rows_are_added(row_count, expected, tolerance):
    rng = np.random.default_rng(0)
    features = np.c_[np.ones(row_count), rng.normal(size=(row_count, 2))]
    is_true = rng.random(row_count) < expit(features @ TRUE_WEIGHTS)
    assert fit_logistic_regression(features, is_true, INITIAL_WEIGHTS) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("beta", [0.5, 1, 2])
@pytest.mark.parametrize("missed_count", [0, 30_000])
def test_the_threshold_maximizes_f_beta_of_calibrated_scores(beta, missed_count):
    rng = np.random.default_rng(0)
    scores = rng.random(50_000)
    is_true = rng.random(len(scores)) < scores
    relation_count = is_true.sum() + missed_count
    # Above the threshold t, a fraction 1 - t of the scores is printed, and (1 - t^2) / 2 is printed and true.
    thresholds = np.linspace(0, 1, 1000)
    f_scores = (1 - thresholds**2) / (beta**2 * relation_count / len(scores) + 1 - thresholds)
    expected = thresholds[f_scores.argmax()]
    assert select_threshold(scores, is_true, relation_count, beta) == pytest.approx(expected, abs=0.011)


def build_ambiguous_scene(name, rng):
    """A scene with "next to" or "on". 3 of 10 "on" relations are annotated as "touch" instead."""
    while (graph := build_stacked_scene(name, rng)).predicates == ["under"]:
        pass
    return replace(graph, predicates=["touch"]) if graph.predicates == ["on"] and rng.random() < 0.3 else graph


@pytest.mark.parametrize("network", ["default", "ronnie", "dsr"])
def test_scores_match_the_frequency_of_true_relations(network, train_model, tmp_path):
    data = write_annotations(tmp_path / "data", build_ambiguous_scene, {"train": 150, "val": 150, "test": 300})
    train_model(network, data=data, pixels=False, prior_source="none", epochs=5, learning_rate=5e-3)
    model, annotated = load_model(tmp_path / "model"), read_dataset(data).split("test")
    predicted = RelationPredictor(model, min_score=0.2)([graph.without_relations() for graph in annotated], None)
    rows = [
        (triplet[1], score, triplet in truth.triplets())
        for graph, truth in zip(predicted, annotated, strict=True)
        for triplet, score in zip(graph.triplets(), graph.relation_scores, strict=True)
    ]
    predicates, scores, is_true = map(np.array, zip(*rows, strict=True))
    assert is_true.sum() > 150
    assert scores.mean() == pytest.approx(is_true.mean(), abs=0.05)
    if network != "dsr":  # Its ranking loss does not order scores by probability across predicates.
        assert scores[predicates == "on"].mean() == pytest.approx(0.7, abs=0.12)


def test_the_stored_threshold_is_the_default_of_predict(get_trained_model, stacks_directory, vrd, tmp_path):
    model = get_trained_model("default").to_saved_model()
    assert model.card.calibration.weights and model.card.calibration.min_score != Calibration().min_score

    def predict_scores(*options):
        photos = [stacks_directory / f"images/test-{index}.png" for index in range(5)]
        outcome = vrd("predict", *photos, "--boxes", stacks_directory / "test.jsonl", "--format", "json", *options)
        return sorted(relation["score"] for graph in json.loads(outcome.out) for relation in graph["relations"])

    save_model(model, tmp_path / "fitted")
    assert load_model(tmp_path / "fitted").card.calibration == model.card.calibration
    all_scores = predict_scores("--model", tmp_path / "fitted", "--min-score", 0)
    model.card = model.card.model_copy(deep=True)
    for threshold in (model.card.calibration.min_score, all_scores[-2]):
        model.card.calibration.min_score = threshold
        save_model(model, tmp_path / str(threshold))
        expected = [score for score in all_scores if score >= threshold]
        assert predict_scores("--model", tmp_path / str(threshold)) == expected != all_scores


def test_val_photos_with_too_many_boxes_leave_the_default_calibration(train_model, monkeypatch):
    monkeypatch.setattr(score_calibration, "MAX_BOXES", 1)
    assert train_model(pixels=False, epochs=1).card.calibration == Calibration()


class SparseDetection:
    """Finds no object or one object in each photo."""

    is_available = True

    def detect_objects(self, photos):
        return [SceneGraph("", 1, 1, ["cup"], [[0, 0, 1, 1]]).with_objects(slice(n % 2)) for n in range(len(photos))]


def test_annotated_objects_calibrate_a_model_if_the_detector_finds_no_pairs(train_model, stacks_directory, tmp_path):
    expected = train_model(pixels=False, epochs=1).card.calibration
    model, dataset = load_model(tmp_path / "model"), read_dataset(stacks_directory)
    model.card.calibration = Calibration()
    examples = [
        build_training_example(graph, None, dict.fromkeys(dataset.predicates, 0), 0) for graph in dataset.split("val")
    ]
    calibrate_scores(model, dataset, examples, SparseDetection())
    assert model.card.calibration == expected != Calibration()
