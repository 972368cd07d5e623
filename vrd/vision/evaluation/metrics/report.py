"""The result types of scoring."""

from dataclasses import dataclass
from typing import NamedTuple

from vrd.vision.evaluation.tasks import Task


class Metric(NamedTuple):
    protocol: str
    metric: str
    value: float
    """To two decimals; in percent, except for `relations per photo`."""
    counted: int
    """The sample size: annotated relations, unless the protocol averages over images or another unit."""


class PredicateMetric(NamedTuple):
    predicate: str
    metric: str
    value: float
    relations: int
    in_training: int


@dataclass(frozen=True)
class Report:
    task: Task
    figures: list[Metric]
    per_predicate: list[PredicateMetric]
    """The split's predicates, most frequent first."""
    missing: list[str]
    """Images without a prediction. Their relations count as misses."""
    left_out: list[str]
    """Images of the split that the caller excluded from scoring."""

    def __getitem__(self, metric: str) -> float:
        """A metric's value by name: `report["all top-5"]`."""
        return {entry.metric: entry.value for entry in self.figures}[metric]


class EvaluationResult(NamedTuple):
    model: Report
    count_table: Report | None
