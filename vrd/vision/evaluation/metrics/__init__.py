"""Scoring predicted scene graphs with the standard evaluation protocols."""

from vrd.vision.evaluation.metrics.report import EvaluationResult, Metric, PredicateMetric, Report
from vrd.vision.evaluation.metrics.scoring import score_graphs
from vrd.vision.evaluation.tasks import Task

__all__ = ["EvaluationResult", "Metric", "PredicateMetric", "Report", "Task", "score_graphs"]
