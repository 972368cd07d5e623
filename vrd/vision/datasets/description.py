"""The metadata file of an exported dataset, for the fields that JSON Lines and COCO lack."""

import json
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from vrd.errors import VrdError
from vrd.io.files import read_text
from vrd.io.read_errors import translate_parse_errors
from vrd.vision.datasets.dataset import Dataset, Protocol

DESCRIPTION_FILE = "vrd-dataset.json"
UNFINISHED_MARKER = ".vrd-unfinished"
"""A marker file that exists while an export replaces another, file by file."""


class Description(BaseModel, extra="forbid", from_attributes=True, serialize_by_alias=True):
    protocol: Protocol = "accuracy"
    carved: tuple[str, ...] = ()
    photo_directories: list[Path] = Field([], alias="photo_folders")  # the key in stored files
    labels: list[str] = []
    predicates: list[str] = []
    aliases: dict[str, tuple[str, ...]] = {}


def write_description(dataset: Dataset, directory: Path) -> None:
    description = Description.model_validate(dataset, by_name=True)
    (directory / DESCRIPTION_FILE).write_text(description.model_dump_json(indent=1), encoding="utf-8")


def reject_unfinished_export(directory: Path) -> None:
    if (directory / UNFINISHED_MARKER).exists():
        raise VrdError(f"the export to {directory} was interrupted; run it again with --replace")


def apply_description(dataset: Dataset, directory: Path) -> None:
    file = directory / DESCRIPTION_FILE
    if not file.is_file():
        return
    with translate_parse_errors(file, "valid JSON"):
        content = json.loads(read_text(file))
    try:
        description = Description.model_validate(content)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
        raise VrdError(f"{file}: {'.'.join(map(str, error['loc']))}: {error['msg']}") from None
    if "protocol" in description.model_fields_set:
        dataset.protocol = description.protocol
    dataset.carved += tuple(split for split in description.carved if dataset.splits.get(split))
    dataset.photo_directories += [directory / path for path in description.photo_directories]
    dataset.aliases |= description.aliases
    with translate_parse_errors(file, "a description of a dataset"):
        dataset.extend_vocabularies(description.labels, description.predicates)
