"""The val examples of a training run, and the metrics that select its best epoch."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean
from typing import NamedTuple

from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.datasets.filtering import find_photo_paths
from vrd.vision.evaluation.metrics import Report, Task, score_graphs
from vrd.vision.evaluation.predictions import build_examples, predict_examples
from vrd.vision.model.batch import Example, RegionReader, build_annotated_pairs_example, build_training_example
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.training.calibration import KEPT_FRACTIONS, fit_bonus
from vrd.vision.training.history import SELECTION
from vrd.vision.training.training_data import TrainingData

MAX_SAMPLE_PHOTOS, NEGATIVE_PAIRS = 500, 24
VALIDATION_METRICS = {Task.ACCURACY: "all top-5", Task.PREDICATE: "k={predicates} R@50", Task.PREDCLS: "R@50"}
SELECTION_METRIC, MEAN_METRIC = "val harmonic top-5", "val mean over datasets"
KEPT_FRACTION_KEY = "seen_accuracy_kept"


class AuxiliarySample(NamedTuple):
    source: int
    dataset: Dataset
    """Its val split has only the images of `examples`."""
    examples: list[Example]


class Validator:
    def __init__(self, model: RelationModel, data: TrainingData, stage: str) -> None:
        self._model, self._data, self._stage, dataset = model, data, stage, data.validation
        self._task = Task.ACCURACY if stage == SELECTION else Task.from_protocol(dataset.protocol)
        self.calibration_examples = _build_calibration_examples(dataset, data.recipe.pixels)
        """A sample of the first dataset's val photos, with their relations. Empty if val has no relations."""
        self._examples = build_examples(model, dataset, "val", self._task) if self.calibration_examples else []
        samples = (_build_auxiliary_sample(data, source) for source in range(1, len(data.datasets)))
        self.auxiliary_samples = [sample for sample in samples if sample.examples]
        self._main_metric = "val " + VALIDATION_METRICS[self._task].format(predicates=len(dataset.predicates))
        final_metric = MEAN_METRIC if self.auxiliary_samples else self._main_metric
        self.metric = SELECTION_METRIC if stage == SELECTION else final_metric
        """The key of `compute_metrics` that selects the epoch."""

    def iterate_examples(self) -> Iterator[Example]:
        return chain(self.calibration_examples, self._examples, *(item.examples for item in self.auxiliary_samples))

    def score_first_dataset(self, read_regions: RegionReader) -> Report:
        data = self._data
        predictions = predict_examples(self._model, self._examples, read_regions, data.validation, self._task)
        seen_predicates = data.predicates if data.recipe.seen_predicates else None
        return score_graphs(data.validation, "val", predictions, self._task, seen_predicates)

    def compute_metrics(self, read_regions: RegionReader) -> dict[str, float]:
        """In the selection stage, this first fits the model's bonus for untrained predicates."""
        if not self._examples:
            return {}
        metrics = {}
        if self._stage == SELECTION:
            setting = self._data.recipe.seen_accuracy_kept
            fractions = KEPT_FRACTIONS if setting == "auto" else [setting]
            metrics[KEPT_FRACTION_KEY] = fit_bonus(self._model, self.calibration_examples, read_regions, fractions)
        metrics |= {f"val {metric.metric}": metric.value for metric in self.score_first_dataset(read_regions).figures}
        # The position in --data distinguishes datasets that have the same name.
        accuracies = {
            f"{sample.dataset.name} ({sample.source + 1}) val top-5": self._score_sample(sample, read_regions)
            for sample in self.auxiliary_samples
        }
        if accuracies:
            metrics |= accuracies | {MEAN_METRIC: round(fmean([metrics[self._main_metric], *accuracies.values()]), 2)}
        return metrics

    def _score_sample(self, sample: AuxiliarySample, read_regions: RegionReader) -> float:
        predictions = predict_examples(self._model, sample.examples, read_regions, sample.dataset, Task.ACCURACY)
        return score_graphs(sample.dataset, "val", predictions, Task.ACCURACY)[VALIDATION_METRICS[Task.ACCURACY]]


def _sample_val_graphs(dataset: Dataset) -> list[SceneGraph]:
    return list(islice((graph for graph in dataset.get_table("val") if graph.predicates), MAX_SAMPLE_PHOTOS))


def _build_calibration_examples(dataset: Dataset, pixels: bool) -> list[Example]:
    graphs = _sample_val_graphs(dataset)
    indices = {name: index for index, name in enumerate(dataset.predicates)}
    return [
        build_training_example(graph, photo, indices, NEGATIVE_PAIRS)
        for graph, photo in zip(graphs, find_photo_paths(dataset, graphs, pixels), strict=True)
    ]


def _build_auxiliary_sample(data: TrainingData, source: int) -> AuxiliarySample:
    """The annotated pairs of an auxiliary dataset's val split, which may have no photos."""
    dataset, pixels = data.datasets[source], data.recipe.pixels
    graphs = _sample_val_graphs(dataset)
    examples = [build_annotated_pairs_example(graph, dataset.find_photo(graph) if pixels else None) for graph in graphs]
    return AuxiliarySample(source, replace(dataset, splits=dataset.splits | {"val": graphs}), examples)
