"""An on-disk cache of parsed datasets, invalidated when their files change."""

import hashlib
import logging
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from vrd.io.files import TEMPORARY_PREFIX, compute_file_digest, get_file_version, write_atomically
from vrd.vision.datasets.columns import Columns
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.description import Description
from vrd.vision.datasets.table import GraphTable

CACHE_VERSION = 4
"""Increment on every change to a reader's output, including its problem messages, or to the column format."""
CHECKSUM_FILE = "checksum"
CACHE_KEY_PATTERN = re.compile(r"[0-9a-f]{32}")

log = logging.getLogger(__name__)


class CacheMetadata(Description):
    problems: dict[str, int]
    examples: dict[str, str]


def compute_cache_key(files: Iterable[Path], settings: object) -> str:
    """A cache key that changes when `settings` or one of `files` does."""
    digest = hashlib.sha256(repr((CACHE_VERSION, settings)).encode())
    for file in files:
        with suppress(OSError):
            digest.update(repr((str(file), get_file_version(file))).encode())
    return digest.hexdigest()[:32]


def load_dataset(directory: Path) -> Dataset | None:
    """The dataset cached in `directory`, or None if it is missing or fails its checksum."""
    try:
        if (directory / CHECKSUM_FILE).read_bytes() != _compute_checksum(directory):
            return None
        metadata = CacheMetadata.model_validate_json((directory / "metadata.json").read_bytes())
        columns = Columns.from_directory(directory)
        with np.load(directory / "splits.npz") as rows:
            splits = {split: GraphTable(columns, rows[split]) for split in rows}
    except OSError:
        return None
    fields = metadata.model_dump(exclude={"problems"}, by_alias=False)
    return Dataset(**fields, problems=Counter(metadata.problems), splits=dict(splits))


def save_dataset(dataset: Dataset, directory: Path) -> None:
    """Write `dataset` to `directory` atomically, after deleting older entries and stale temporary directories."""
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        for entry in directory.parent.iterdir():
            if CACHE_KEY_PATTERN.fullmatch(entry.name) or entry.name.startswith(TEMPORARY_PREFIX):
                shutil.rmtree(entry, ignore_errors=True)
        with write_atomically(directory, sync=False) as temporary_directory:
            temporary_directory.mkdir()
            dataset.get_graphs().columns.save_files(temporary_directory)
            rows: dict[str, Any] = {split: dataset.get_table(split).rows for split in dataset.splits}
            np.savez(temporary_directory / "splits.npz", **rows)
            metadata = CacheMetadata.model_validate(dataset, by_name=True)
            (temporary_directory / "metadata.json").write_text(metadata.model_dump_json(), encoding="utf-8")
            (temporary_directory / CHECKSUM_FILE).write_bytes(_compute_checksum(temporary_directory))
    except OSError as error:
        # A concurrent process may have written the entry first, or deleted this one's temporary directory.
        if not (directory.exists() or isinstance(error, FileNotFoundError)):
            log.warning("Cannot cache the dataset, so it will be parsed again next time: %s", error)


def _compute_checksum(directory: Path) -> bytes:
    return " ".join(compute_file_digest(file) for file in sorted(directory.glob("[!.]*.*"))).encode()
