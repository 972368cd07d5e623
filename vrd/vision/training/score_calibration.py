"""Fitting a model's relation scores and its default threshold on validation photos, through prediction's own code."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset, GraphTable
from vrd.vision.evaluation.matching import RelationMatcher, find_distinct_relations
from vrd.vision.images.photos import open_photo
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.inference.scoring import PairScores
from vrd.vision.model.batch import Example
from vrd.vision.model.box_limits import MAX_BOXES
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.model.saved_model import SavedModel
from vrd.vision.training.detected_objects import CachedDetection
from vrd.vision.training.training_data import TrainingData
from vrd.vision.training.validation import Validator

MIN_DETECTED_RELATIONS = 50
"""With fewer true relations among the detector's objects, the annotated objects are used instead."""
MIN_RECALIBRATION_RELATIONS = 200
"""With fewer val relations, a fine-tuned model keeps the calibration of its base."""
MAX_TORCH_BOXES = 100
"""RONNIE and DSR hold region features for all pairs of a photo, which for `MAX_BOXES` boxes is several GB."""
CANDIDATES_PER_PHOTO = 500
WEIGHT_PENALTY = 1.0

type Candidates = list[tuple[SceneGraph, PairScores]]

log = logging.getLogger(__name__)


def build_calibrated_model(
    model: RelationModel,
    data: TrainingData,
    validator: Validator,
    detection: CachedDetection,
) -> SavedModel:
    """The model to save, with its score calibration and its default threshold."""
    saved = model.to_saved_model()
    saved.relation_model = model  # It has the same weights, and its backbone is already loaded.
    max_box_count = MAX_BOXES if saved.exported else MAX_TORCH_BOXES
    examples = [example for example in validator.calibration_examples if len(example.boxes) <= max_box_count]
    relation_count = sum(len(example.relations) for example in examples)
    if data.base and relation_count < MIN_RECALIBRATION_RELATIONS:
        message = "Keeping the calibration of %s: val has %d relation(s), and a new one needs %d"
        log.info(message, data.base.card.name, relation_count, MIN_RECALIBRATION_RELATIONS)
        return saved
    if examples:
        calibrate_scores(saved, build_judged_dataset(data), examples, detection)
    return saved


def calibrate_scores(
    model: SavedModel, dataset: Dataset, examples: Sequence[Example], detection: CachedDetection
) -> None:
    """Set `model.card.calibration` from `examples`, which are annotated photos of the val split of `dataset`."""
    predictor, matcher = RelationPredictor(model, min_score=0), RelationMatcher(dataset, "val")
    annotated = [example.graph for example in examples]

    def score_photos(graphs: Sequence[SceneGraph]) -> tuple[Candidates, NDArray[np.float64], NDArray[np.bool_]]:
        """The photos' scored pairs, and the features and the truth of the relations that the annotations judge."""
        candidates, features, is_true = [], [], []
        for graph, example in zip(graphs, examples, strict=True):
            scores = predictor.score_pairs(graph, _get_feature_map(model, example.photo, detection))
            relations, rows = predictor.truth.list_covered_relations(graph, scores, CANDIDATES_PER_PHOTO)
            matches = matcher.match_relations(relations, example.graph)
            candidates.append((graph, scores))
            features.append(rows[matches.is_judged])
            is_true.append(matches.is_true[matches.is_judged])
        return candidates, np.concatenate(features), np.concatenate(is_true)

    scored, origin = None, "detected"
    if detection.is_available:
        scored = score_photos(detection.detect_objects([Path(str(example.photo)) for example in examples]))
    if not scored or scored[2].sum() < MIN_DETECTED_RELATIONS:
        scored, origin = score_photos([graph.without_relations() for graph in annotated]), "annotated"
    candidates, features, is_true = scored
    calibration = model.card.calibration
    calibration.weights = fit_logistic_regression(features, is_true, predictor.truth.get_weights()).round(4).tolist()

    graphs = [predictor.select_relations(graph, scores) for graph, scores in candidates]
    matches = list(map(matcher.match_relations, graphs, annotated, strict=True))
    scores = np.concatenate(
        [graph.relation_scores[match.is_judged] for graph, match in zip(graphs, matches, strict=True)]
    )
    is_true = np.concatenate([match.is_true[match.is_judged] for match in matches])
    relation_count = sum(len(find_distinct_relations(graph)) for graph in annotated)
    if is_true.any():
        calibration.min_score = select_threshold(scores, is_true, relation_count, model.recipe.recall_weight)
    printed = is_true[scores >= calibration.min_score]
    precision, recall = (100 * printed.sum() / max(count, 1) for count in (len(printed), relation_count))
    message = "Default --min-score %g: val precision %.1f, recall %.1f, on the %s objects"
    log.info(message, calibration.min_score, precision, recall, origin)


def fit_logistic_regression(
    features: NDArray[np.float64], is_true: NDArray[np.bool_], initial_weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Maximum likelihood, with a penalty that keeps the weights near `initial_weights` when there are few rows."""

    def compute_loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits, offsets = features @ weights, weights - initial_weights
        loss = WEIGHT_PENALTY * offsets @ offsets - log_expit(np.where(is_true, logits, -logits)).sum()
        return loss, 2 * WEIGHT_PENALTY * offsets + (expit(logits) - is_true) @ features

    return np.asarray(minimize(compute_loss, initial_weights, jac=True, method="L-BFGS-B").x)


def select_threshold(
    scores: NDArray[np.float64], is_true: NDArray[np.bool_], relation_count: int, beta: float
) -> float:
    """The threshold that maximizes F-beta, which for calibrated scores is max F / (1 + beta^2) (Lipton et al. 2014).

    This varies much less between samples than the score at which the maximum occurs.
    """
    true_counts = is_true[(-scores).argsort(kind="stable")].cumsum()
    ratios = true_counts / (beta**2 * relation_count + np.arange(1, len(scores) + 1))
    return max(round(float(ratios.max()), 2), 0.01)


def build_judged_dataset(data: TrainingData) -> Dataset:
    """The first dataset. Its train split decides which relations are judged, so it must have no unseen predicate."""
    if not data.recipe.seen_predicates:
        return data.validation
    train_graphs = GraphTable.from_graphs(data.examples.iterate_graphs(0))
    return replace(data.validation, splits=data.validation.splits | {"train": train_graphs})


def _get_feature_map(model: SavedModel, photo: Path | None, detection: CachedDetection) -> NDArray[np.float16] | None:
    if not photo:
        return None
    if model.recipe.finetune:
        extractor = model.relation_model.feature_extractor
        return np.asarray(extractor.compute_feature_arrays([open_photo(photo, reduced=True)])[0])
    return detection.get_feature_map(photo)
