"""The file that `--save-predictions` names."""

import logging
from pathlib import Path

from vrd.errors import VrdError
from vrd.vision.datasets import Dataset
from vrd.vision.datasets.jsonl import contains_predictions

log = logging.getLogger(__name__)


def validate_output_file(file: Path, dataset: Dataset, boxes: Path | None) -> None:
    """Fail before the evaluation starts if `file` cannot be written, or is not a file of earlier predictions."""
    if file.is_dir() or not file.parent.is_dir():
        raise VrdError(f"--save-predictions needs a file path in an existing directory, not {file}")
    if not (file.is_file() and file.stat().st_size):
        return
    if boxes and file.samefile(boxes):
        raise VrdError("--save-predictions would overwrite the --boxes file; choose another file")
    if file.resolve() in dataset.files or not contains_predictions(file):
        raise VrdError(f"--save-predictions would overwrite {file}, which has no predictions; choose another file")
    log.info("Replacing the predictions in %s", file)
