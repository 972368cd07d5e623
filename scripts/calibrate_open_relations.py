"""Fitting the shipped model's scores for open relations, which no dataset annotates completely.

judged_relations.csv has model-labelled candidate relations on the val photos of everyday.
"""

import csv
import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vrd.language.names import normalize_predicate
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.detection.everyday import EverydayDetector
from vrd.vision.evaluation.matching import compute_object_ious
from vrd.vision.geometry import compute_overlaps, normalize_boxes
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.inference.scoring import PairScores
from vrd.vision.model.saved_model import SavedModel
from vrd.vision.pretrained.features import FeatureCache
from vrd.vision.training.score_calibration import fit_logistic_regression

JUDGMENTS_FILE = Path(__file__).with_name("judged_relations.csv")
SAME_BOX_IOU = 0.7
TARGET_PRECISION = 0.8

type Candidates = Sequence[tuple[SceneGraph, PairScores]]

log = logging.getLogger(__name__)


def calibrate_open_relations(model: SavedModel, cache: FeatureCache, data_directory: Path) -> None:
    """Set the open weights, the priority weights and the confident score of `model.card.calibration`."""
    dataset, detector, predictor = (
        read_dataset(data_directory / "everyday"),
        EverydayDetector(),
        RelationPredictor(model),
    )
    annotated = list(dataset.split("val"))
    photos = [Path(str(dataset.find_photo(graph))) for graph in annotated]
    cache.add_photos(photos)
    candidates = []
    for photo in photos:
        feature_map = cache.get_feature_map(photo).numpy()
        (objects,) = detector(feature_map[None])
        objects = objects.with_objects(objects.scores >= detector.min_score)
        objects.image = photo.name
        # given=True scores more pairs, so that the fit depends less on the initial priority weights.
        candidates.append((objects, predictor.score_pairs(objects, feature_map, given=True)))
    _fit_open_weights(predictor, candidates)
    _fit_priority_weights(predictor, candidates, annotated)
    _fit_confident_score(predictor, candidates)


def _fit_open_weights(predictor: RelationPredictor, candidates: Candidates) -> None:
    judgments = defaultdict(list)
    with JUDGMENTS_FILE.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            judgments[row["image"]].append(row)
    rows = []
    for objects, scores in candidates:
        relations, features, _ = predictor.truth.list_open_relations(objects, scores)
        for judgment in judgments[objects.image]:
            for index in _find_relation(relations, judgment):
                rows.append((features[index], normalize_predicate(judgment["predicate"]), judgment["is_true"] == "1"))
    features, predicates, is_true = map(np.array, zip(*rows, strict=True))
    names = np.unique(predicates)
    inputs = np.c_[features, predicates[:, None] == names]
    weights = fit_logistic_regression(inputs, is_true, np.zeros(inputs.shape[1])).round(2).tolist()
    calibration = predictor.model.card.calibration
    calibration.open_weights = weights[: features.shape[1]]
    calibration.predicate_biases = dict(zip(names.tolist(), weights[features.shape[1] :], strict=True))
    log.info("Fitted to %d judged relations: %s", len(rows), calibration.open_weights)


def _find_relation(graph: SceneGraph, judgment: Mapping[str, str]) -> list[int]:
    """The index of the relation that `judgment` describes, in a list that is empty if `graph` lacks it."""
    boxes = np.array([judgment[key].split() for key in ("subject_box", "object_box")], float)
    is_subject, is_object = compute_overlaps(boxes, normalize_boxes(graph))[0] >= SAME_BOX_IOU
    triplet, triplets = (judgment["subject"], judgment["predicate"], judgment["object"]), graph.triplets()
    indices = np.flatnonzero(is_subject[graph.pairs[:, 0]] & is_object[graph.pairs[:, 1]])
    return [index for index in indices.tolist() if triplets[index] == triplet][:1]


def _fit_priority_weights(
    predictor: RelationPredictor, candidates: Candidates, annotated: Sequence[SceneGraph]
) -> None:
    """A logistic regression for whether annotators related a pair, in either direction."""
    features, is_annotated = [], []
    for (objects, scores), graph in zip(candidates, annotated, strict=True):
        subjects, targets = (compute_object_ious(objects, graph, ())[:, ends] for ends in graph.pairs.T)
        is_related = subjects @ targets.T + targets @ subjects.T > 0
        is_annotated.append(is_related[tuple(scores.pairs.T)])
        features.append(predictor.truth.encode_priority_features(objects, scores.pairs, scores.related))
    weights = fit_logistic_regression(np.concatenate(features), np.concatenate(is_annotated), np.zeros(4))
    predictor.model.card.calibration.priority_weights = weights.round(2).tolist()


def _fit_confident_score(predictor: RelationPredictor, candidates: Candidates) -> None:
    """The lowest value at which the printed relations' mean score, their expected precision, reaches the target."""

    def compute_mean_score(percent: int) -> float:
        predictor.model.card.calibration.confident_score = percent / 100
        return np.concatenate([predictor.select_relations(*item).relation_scores for item in candidates]).mean()

    percent = bisect_left(range(100), TARGET_PRECISION, key=compute_mean_score)
    log.info("With a confident score of %.2f, the mean score is %.3f", percent / 100, compute_mean_score(percent))
