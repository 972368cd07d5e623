"""Writing a dataset as a directory that `read_dataset` can read."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from vrd.errors import VrdError
from vrd.io.files import TEMPORARY_PREFIX, sync_directory, sync_tree, write_atomically
from vrd.io.scene_files import write_graphs
from vrd.vision.datasets import coco
from vrd.vision.datasets.dataset import SPLITS, Dataset
from vrd.vision.datasets.description import DESCRIPTION_FILE, UNFINISHED_MARKER, write_description
from vrd.vision.datasets.layouts import detect_layout

SUFFIXES = {"jsonl": ".jsonl", "coco": ".json"}


def export_dataset(
    dataset: Dataset, directory: Path, layout: Literal["jsonl", "coco"] = "jsonl", *, replace: bool = False
) -> None:
    """Write one file per split into `directory`. Photos are not copied: the export records their directories."""
    if layout not in SUFFIXES:
        raise VrdError(f"a dataset is exported as {' or '.join(SUFFIXES)}, not as '{layout}'")
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(directory) as temporary_directory:
            temporary_directory.mkdir()
            _write_files(dataset, temporary_directory, layout)
        return
    _check_target(dataset, directory, SUFFIXES[layout], replace)
    # The directory may contain photos or other files, so replace the files one by one.
    with TemporaryDirectory(dir=directory, prefix=TEMPORARY_PREFIX) as temporary:
        _write_files(dataset, Path(temporary), layout)
        sync_tree(Path(temporary))
        (directory / UNFINISHED_MARKER).touch()
        sync_directory(directory)
        for file in list(Path(temporary).iterdir()):
            file.replace(directory / file.name)
        sync_directory(directory)
        (directory / UNFINISHED_MARKER).unlink()
    sync_directory(directory)


def _write_files(dataset: Dataset, directory: Path, layout: str) -> None:
    for split in dict.fromkeys([*SPLITS, *dataset.splits]):
        if layout == "coco":
            coco.write_split(dataset, split, directory / f"{split}.json")
        else:
            write_graphs(dataset.splits.get(split, ()), directory / f"{split}.jsonl")
    write_description(dataset, directory)


def _check_target(dataset: Dataset, directory: Path, suffix: str, replace: bool) -> None:
    if not directory.is_dir():
        raise VrdError(f"{directory} is a file; specify an output directory")
    if directory.resolve() in {file.parent for file in dataset.files}:
        raise VrdError(f"{directory} contains the dataset's own files; choose another directory")
    export_names = {DESCRIPTION_FILE, *(split + suffix for split in SPLITS)}
    existing_files = sorted(directory.glob("[!.]*.json*"))
    with suppress(VrdError):
        existing_files += detect_layout(directory)[1]
    if conflicts := [file for file in existing_files if file.parent != directory or file.name not in export_names]:
        raise VrdError(f"{conflicts[0]} could be mistaken for part of the new dataset; choose another directory")
    if existing_files and not replace:
        raise VrdError(f"{existing_files[0]} exists; choose another directory, or pass --replace")
