"""Plots of a training run."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vrd.io.files import write_atomically
from vrd.vision.evaluation.metrics import Report

MAX_PLOTTED_PREDICATES = 50


def plot_curves(history: Sequence[Mapping[str, float]], metric: str, file: Path) -> None:
    """Plot the training loss and the validation `metric` by epoch."""
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    panels: Sequence[Axes] = figure.subplots(1, 2)
    for axes, name in zip(panels, ("loss", metric), strict=True):
        axes.plot([row["epoch"] for row in history], [row[name] for row in history], marker="o")
        axes.set(xlabel="epoch", title=name)
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
    _save_figure(figure, file)


def plot_predicates(report: Report, file: Path) -> None:
    """Plot the recall of the `MAX_PLOTTED_PREDICATES` most frequent predicates."""
    metric = report.per_predicate[0].metric
    rows = [row for row in report.per_predicate if row.metric == metric][:MAX_PLOTTED_PREDICATES]
    figure = Figure(figsize=(7, 1.2 + 0.2 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(rows)), [row.value for row in rows])
    axes.set_yticks(range(len(rows)), [f"{row.predicate} ({row.relations})" for row in rows], parse_math=False)
    axes.set(xlabel=f"val {metric} (%)", xlim=(0, 100), ylim=(len(rows), -1), title="Predicates (annotated relations)")
    _save_figure(figure, file)


def _save_figure(figure: Figure, file: Path) -> None:
    # Matplotlib warns about very long names, and about glyphs that the font lacks.
    with write_atomically(file) as temporary_file, warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(temporary_file, dpi=100)
