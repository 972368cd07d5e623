"""The default detector's objects in a dataset's photos, so that training sees the boxes that prediction sees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from vrd.scene import SceneGraph
from vrd.vision.detection import is_detector_backbone
from vrd.vision.detection.everyday import EverydayDetector
from vrd.vision.detection.everyday_classes import normalize_class
from vrd.vision.evaluation.matching import match_objects
from vrd.vision.model.batch import Example
from vrd.vision.model.card import DatasetCard
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.pretrained.features import FeatureCache
from vrd.vision.pretrained.thread_pool import map_photos
from vrd.vision.training.examples import TrainingExamples

MAX_UNRELATED_PAIRS, CONTEXT_OBJECTS = 32, 12


class CachedDetection:
    """Runs the default detector's head on the model's cached feature maps, if the two share their backbone."""

    def __init__(self, model: RelationModel, cache_directory: Path) -> None:
        self._model, self._cache_directory = model, cache_directory
        self.is_available = model.recipe.pixels and is_detector_backbone(model.feature_extractor.backbone.tower)

    @cached_property
    def _cache(self) -> FeatureCache:
        return FeatureCache(self._cache_directory, self._model.feature_extractor)

    def get_feature_map(self, photo: Path) -> NDArray[np.float16]:
        self._cache.add_photos([photo])
        return self._cache.get_feature_map(photo).numpy()

    def detect_objects(self, photos: Sequence[Path]) -> list[SceneGraph]:
        """Each photo's objects at the default threshold, in a 1 x 1 frame."""
        detector = EverydayDetector()
        self._cache.add_photos(photos)
        graphs = map_photos(
            lambda batch: detector(np.stack([self._cache.get_feature_map(photo) for photo in batch])), photos
        )
        progress = tqdm(graphs, "Detecting", len(photos), unit="photo", leave=False, disable=None)
        return [graph.with_objects(graph.scores >= detector.min_score) for graph in progress]


def build_detected_examples(
    examples: TrainingExamples, dataset: DatasetCard, detection: CachedDetection
) -> list[Example]:
    """A second example for each training photo of the first dataset in which the detector finds a subject."""
    photos = {index: Path(str(photo)) for index, (source, _, photo) in enumerate(examples.entries) if not source}
    detections = zip(photos, detection.detect_objects(list(photos.values())), strict=True)
    transferred = (transfer_relations(examples[index], objects, dataset) for index, objects in detections)
    return [example for example in transferred if len(example.pairs)]


def transfer_relations(annotated: Example, detections: SceneGraph, dataset: DatasetCard) -> Example:
    """An example with `detections` as its objects, and the relations of the annotated objects that they match.

    Its unrelated pairs are those that the annotators could have related: the subject is an annotated object, and
    `dataset` has both labels in these roles.
    """
    matches = match_objects(detections, annotated.graph)
    detection_indices = np.full(len(annotated.boxes), -1)
    detection_indices[matches[matches >= 0]] = np.flatnonzero(matches >= 0)
    pair_indices, predicates = annotated.relations.numpy().T
    ends = detection_indices[annotated.pairs.numpy()[pair_indices]]
    is_found = (ends >= 0).all(1)
    related, related_indices = np.unique(ends[is_found], axis=0, return_inverse=True)

    classes = np.array(list(map(normalize_class, detections.labels)), str)
    is_unrelated = np.outer(np.isin(classes, dataset.subjects) & (matches >= 0), np.isin(classes, dataset.objects))
    np.fill_diagonal(is_unrelated, False)
    is_unrelated[tuple(related.T)] = False
    unrelated = np.argwhere(is_unrelated)
    unrelated = unrelated[(-detections.scores[unrelated].prod(1)).argsort(kind="stable")[:MAX_UNRELATED_PAIRS]]
    pairs, relations = np.concatenate([related, unrelated]), np.c_[related_indices, predicates[is_found]]
    # Training time is quadratic in the number of objects, so keep only the best of those that are in no pair.
    kept = np.union1d(pairs, np.arange(len(matches))[:CONTEXT_OBJECTS])
    graph, pairs = replace(detections.with_objects(kept), image=annotated.graph.image), kept.searchsorted(pairs)
    return Example(graph, torch.from_numpy(pairs), annotated.photo, torch.from_numpy(relations), is_detected=True)
