"""The options of an evaluation, and the task that they select."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vrd.errors import VrdError
from vrd.services.datasets import DatasetSource
from vrd.vision.datasets import Dataset
from vrd.vision.evaluation.tasks import Task

log = logging.getLogger(__name__)


class EvaluationSetup(NamedTuple):
    """The dataset split to score on, the task, and the options that it shares with `vrd predict`."""

    data: DatasetSource = None
    split: str = "test"
    task: Task | None = None
    boxes: Path | None = None
    classes: Path | None = None
    aliases: Path | None = None
    detector: str | None = None
    photo_directories: Sequence[Path] = ()
    labels: Sequence[str] | None = None
    predicates: Path | Sequence[str] | None = None
    min_score: float | None = None

    def list_graph_options(self) -> list[str]:
        """The given options that only the task `graph` uses."""
        options = {"--labels": self.labels, "--predicates": self.predicates, "--min-score": self.min_score}
        return [name for name, value in options.items() if value is not None]

    def validate_options(self) -> None:
        if self.classes and not self.boxes:
            raise VrdError("--classes names the ids in --boxes; for a dataset's class ids, pass it to `vrd data add`")
        if not (task := self.task) or task is Task.GRAPH:
            return
        if options := self.list_graph_options():
            raise VrdError(f"the task {task} does not use {options[0]}; omit it, or pass --task graph")
        if (self.boxes and task.gives_labels) or (self.detector and (self.boxes or task.gives_boxes)):
            unused = "--detector" if self.detector else "--boxes"
            raise VrdError(f"the task {task} already has input boxes, so {unused} would not be used")

    def select_task(self, dataset: Dataset, uses_pixels: bool) -> Task:
        """`task`, else `graph` if `vrd predict` could run on the split, else the task of the dataset's protocol."""
        if self.task:
            return self.task
        has_photos = any(map(dataset.find_photo, dataset.split(self.split)))
        if has_photos or (self.boxes and not uses_pixels) or self.detector or self.list_graph_options():
            return Task.GRAPH
        task = Task.from_protocol(dataset.protocol, detect=bool(self.boxes))
        log.info(
            "The %s split of %s has no photos, so the task is %s; to score the printed graph, give them with --images",
            *(self.split, dataset.name, task),
        )
        return task
