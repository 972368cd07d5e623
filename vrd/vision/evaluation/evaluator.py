"""Evaluating models on one split of a dataset, under one of the papers' protocols."""

import logging
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from vrd.errors import VrdError
from vrd.io.scene_files import write_graphs
from vrd.language.names import normalize_concept
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.datasets.filtering import find_photo_paths
from vrd.vision.detection import Detector
from vrd.vision.detection.backend import MissingLabelsError
from vrd.vision.evaluation.metrics import EvaluationResult, Task, score_graphs
from vrd.vision.evaluation.predictions import (
    GIVEN_PAIR_TASKS,
    build_examples,
    classify_examples,
    predict_examples,
    predict_with_count_table,
)
from vrd.vision.evaluation.seen_images import find_excluded_images
from vrd.vision.images.photos import open_photo
from vrd.vision.inference.given_boxes import GivenBoxes
from vrd.vision.model.batch import Example
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.model.vocabulary import Vocabulary
from vrd.vision.pretrained.thread_pool import map_photos

EVALUATION_MIN_SCORE = 0.1

log = logging.getLogger(__name__)


class Evaluator:
    """Uses the annotated objects or, if the task needs detections, those in `boxes` or else from `detector`."""

    def __init__(
        self,
        dataset: Dataset,
        split: str = "test",
        task: Task | None = None,
        boxes: Path | None = None,
        detector: str | None = None,
        *,
        classes: Path | None = None,
        aliases: Path | None = None,
    ) -> None:
        self.classes, self.aliases = classes, aliases
        self.dataset, self.split, self.boxes, self.detector = dataset, split, boxes, detector
        self.graphs = [graph for graph in dataset.split(split) if graph.predicates]
        self.task = task or Task.from_protocol(dataset.protocol, detect=bool(boxes or detector))

    def evaluate_model(
        self,
        model: RelationModel,
        cache_directory: Path,
        *,
        baseline: bool = True,
        save: Path | None = None,
        excluded_images: Collection[str] | None = None,
    ) -> EvaluationResult:
        """Evaluate `model` on all images except `excluded_images`, by default those of `find_excluded_images`."""
        dataset, task, excluded = self.dataset, self.task, excluded_images
        if excluded is None:
            excluded = find_excluded_images([model.card], dataset, self.split)
        examples: Sequence[Example] = build_examples(model, dataset, self.split, task, self._objects, excluded)
        reused, single_use = (examples, ()) if task in GIVEN_PAIR_TASKS else ((), examples)
        read_regions = model.build_cache_reader(cache_directory, reused, single_use)
        if task is Task.SGCLS and not self.boxes:
            examples = classify_examples(model, examples, read_regions, dataset.labels)
        progress = tqdm(examples, desc="Scoring", unit="photo", leave=False, disable=None)
        graphs: Iterable[SceneGraph] = predict_examples(model, progress, read_regions, dataset, task)
        if save:
            graphs = list(graphs)
            write_graphs(graphs, save)
        indices = model.encode_predicates(dataset.predicates).trained_indices.tolist()
        trained = [name for name, index in zip(dataset.predicates, indices, strict=True) if index >= 0]
        withheld = bool(model.recipe.seen_predicates)
        # If the model was trained on every predicate, use the default: the most frequent predicates are "seen".
        seen = trained if len(trained) < len(dataset.predicates) else None
        report = score_graphs(dataset, self.split, graphs, task, seen, excluded)
        if not baseline or not any(graph.predicates for graph in dataset.splits.get("train", ())):
            return EvaluationResult(report, None)
        baseline_predicates = trained if withheld and trained else dataset.predicates
        baseline_graphs = predict_with_count_table(examples, dataset, task, baseline_predicates)
        return EvaluationResult(report, score_graphs(dataset, self.split, baseline_graphs, task, seen, excluded))

    @cached_property
    def _objects(self) -> dict[str, SceneGraph] | None:
        if self.boxes:
            # raw=True: low-score boxes also contribute to recall.
            given = GivenBoxes(self.boxes, self.aliases, classes=self.classes, raw=True)
            detections = {graph.image: graph for graph in given.match_graphs(self.graphs)}
            if missing := len(self.graphs) - len(detections):
                log.warning("%s lacks %d of %d images, which count as misses", self.boxes, missing, len(self.graphs))
            return detections
        return None if self.task.gives_boxes else self._detect_objects()

    def _detect_objects(self) -> dict[str, SceneGraph]:
        """The detections whose label the dataset has, with the dataset's spelling and image sizes."""
        if not any(map(self.dataset.find_photo, self.graphs)):
            raise VrdError(
                f"the task {self.task} needs detections: give them with --boxes, or the photos with --images"
            )
        photos = [photo for photo in find_photo_paths(self.dataset, self.graphs, required=True) if photo]
        try:
            detector = Detector(self.detector, EVALUATION_MIN_SCORE)
        except MissingLabelsError:
            detector = Detector(self.detector, EVALUATION_MIN_SCORE, self.dataset.labels)
        detected = map_photos(
            lambda batch: detector(list(map(open_photo, batch)), [photo.name for photo in batch]), photos
        )
        vocabulary = Vocabulary(self.dataset.labels, normalize_concept)
        objects = {}
        progress = tqdm(self.graphs, desc="Detecting", unit="photo", disable=None)
        for graph, detections in zip(progress, detected, strict=True):
            detections = detections.resized(graph.width or detections.width, graph.height or detections.height)
            indices = np.array(vocabulary.get_indices(detections.labels), int)
            detections = detections.with_objects(indices >= 0)
            detections.labels = [self.dataset.labels[index] for index in indices[indices >= 0]]
            detections.image = graph.image
            objects[graph.image] = detections
        return objects
