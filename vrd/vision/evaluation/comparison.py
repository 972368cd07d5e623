"""Comparing models. Runs that differ only in their seed are aggregated into one row."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean, stdev
from typing import Any, NamedTuple

from vrd.errors import VrdError
from vrd.vision.evaluation.metrics import Report, Task
from vrd.vision.evaluation.metrics.protocols import PROTOCOLS


class Statistic(NamedTuple):
    mean: float
    deviation: float | None
    """The sample standard deviation; None for a single run."""

    @classmethod
    def from_values(cls, values: Sequence[float]) -> Statistic:
        return cls(round(mean(values), 2), round(stdev(values), 2) if len(values) > 1 else None)

    def __str__(self) -> str:
        return f"{self.mean:.2f}" + ("" if self.deviation is None else f" \N{PLUS-MINUS SIGN} {self.deviation:.2f}")


class ComparisonRow(NamedTuple):
    name: str
    seeds: int
    figures: list[Statistic]


class Comparison(NamedTuple):
    protocol: str
    metrics: list[str]
    rows: list[ComparisonRow]


def compare_reports(
    reports: Sequence[Report], all_settings: Sequence[dict[str, Any]], metrics: Sequence[str] = ()
) -> Comparison:
    """Tabulate the models' `reports`. `all_settings` has each model's recipe and dataset."""
    values = [{figure.metric: figure.value for figure in report.figures} for report in reports]
    common_metrics = [metric for metric in values[0] if all(metric in run for run in values)]
    if unknown := [metric for metric in metrics if metric not in common_metrics]:
        raise VrdError(f"there is no metric '{unknown[0]}'; choose from: {', '.join(common_metrics)}")
    metrics = list(metrics or common_metrics)
    groups = defaultdict(list)
    for settings, run in zip(all_settings, values, strict=True):
        groups[_build_row_name(settings, all_settings)].append(run)
    rows = [
        ComparisonRow(name, len(runs), [Statistic.from_values([run[metric] for run in runs]) for metric in metrics])
        for name, runs in groups.items()
    ]
    if reports[0].task is Task.GRAPH:
        return Comparison(PROTOCOLS[Task.GRAPH], metrics, rows)
    protocols = dict.fromkeys(figure.protocol for figure in reports[0].figures if figure.metric in metrics)
    return Comparison("; ".join(protocols), metrics, rows)


def _build_row_name(settings: dict[str, Any], all_settings: Sequence[dict[str, Any]]) -> str:
    """The network name, followed by the `settings` that vary among the runs of that network."""
    peers = [other for other in all_settings if other["network"] == settings["network"]]
    differing = [key for key in settings if key != "seed" and any(peer[key] != settings[key] for peer in peers)]
    return " ".join([settings["network"], *(f"{key}={_format_setting(settings[key])}" for key in differing)])


def _format_setting(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(str, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
