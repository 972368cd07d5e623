"""A run's history: one row of metrics for each completed epoch of each stage."""

import json
from pathlib import Path
from typing import Any

from vrd.vision.model.serialization import write_bytes_atomically

SELECTION, FINAL = "selection", "final"

type History = list[dict[str, Any]]


def get_stage_rows(history: History, stage: str) -> History:
    return [row for row in history if row.get("stage", FINAL) == stage]


def get_best_row(history: History, stage: str, metric: str) -> dict[str, Any]:
    """Ties go to the strictest metric, which is the first, and then to the last epoch.

    With five predicates or fewer, top-5 is always 100.
    """
    rows = get_stage_rows(history, stage)
    strictest_metric = next(name for name in rows[0] if name.startswith("val "))
    return max(rows, key=lambda row: (row[metric], row[strictest_metric], row["epoch"]))


def write_metrics(history: History, directory: Path) -> None:
    write_bytes_atomically("".join(json.dumps(row) + "\n" for row in history).encode(), directory / "metrics.jsonl")
