"""Inferring splits from the names of annotation files and directories."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from vrd.errors import VrdError

log = logging.getLogger(__name__)

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def assign_files_to_splits(files: Sequence[Path]) -> dict[str, Path]:
    """One file per split, by a word in its name or else its directory's. A single file defaults to `train`."""
    has_multiple_directories = len({file.parent for file in files}) > 1
    candidates: dict[str, list[Path]] = {}
    for file in files:
        words = [*re.findall("[a-z]+", file.stem.lower()), file.parent.name.lower() if has_multiple_directories else ""]
        if splits := [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS]:
            candidates.setdefault(splits[0], []).append(file)
    selected = {
        split: require_single_file([file for file in split_files if file.stem.lower() in SPLIT_WORDS] or split_files)
        for split, split_files in (candidates or {"train": list(files)}).items()
    }
    if skipped_names := [file.name for file in files if file not in selected.values()]:
        log.info("Skipping %s, which is not one of the splits", ", ".join(skipped_names))
    return selected


def infer_directory_split(name: str) -> str | None:
    """The split for a directory `name` such as `val2017`, `train_0` or `test_images`, or None."""
    return SPLIT_WORDS.get(re.sub(r"[_-]?(\d+|images)$", "", name.lower()))


def require_single_file(files: Sequence[Path]) -> Path:
    if len(files) > 1:
        raise VrdError(f"ambiguous input: {files[0]} or {files[1]}; specify one file, or move the other")
    return files[0]
