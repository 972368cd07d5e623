"""Records from JSON (COCO, Karpathy, Visual Genome, any list) and JSON Lines, streamed."""

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

from vrd.errors import VrdError
from vrd.io.json_stream import JsonStream
from vrd.io.read_errors import describe_parse_error
from vrd.io.tables import normalize_field_name
from vrd.kb.readers.image_fields import Rank, format_id, rank_field
from vrd.kb.readers.tables import read_numbered_lines

# What `allennlp predict` prints around each result when it has no output file.
ALLENNLP_INPUT = re.compile(r"input \d+: ")
ALLENNLP_RESULT = "prediction:"
JSON_START = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{"\]]|input \d+: +\{)')
WRAPPER_KEYS = {"images", "annotations", "data"}


def read_json_records(stream: TextIO, head: str) -> Iterator[tuple[str, Any]]:
    """Yield (location, record) pairs. `head` is the start of the text in `stream`."""
    if _is_json_lines(head):
        return _read_json_lines(stream)
    if not head.lstrip().startswith("["):
        return _read_wrapped_records(stream)
    # Validate first, so that a syntax error near the end is not reported after hours of extraction.
    deque(_read_array_items(stream), maxlen=0)
    return _read_array_items(stream)


def _is_json_lines(head: str) -> bool:
    first_line, _, rest = head.lstrip().partition("\n")
    try:
        record = json.loads(ALLENNLP_INPUT.sub("", first_line, count=1))
    except ValueError, RecursionError:
        return False
    return isinstance(record, dict) and bool(rest.strip() or not WRAPPER_KEYS & record.keys())


def _read_json_lines(stream: TextIO) -> Iterator[tuple[str, Any]]:
    for location, line in read_numbered_lines(stream):
        if not ALLENNLP_INPUT.match(line):
            try:
                yield location, json.loads(line.removeprefix(ALLENNLP_RESULT))
            except (ValueError, RecursionError) as error:
                raise VrdError(f"{location} is not JSON ({error})") from None


def _read_wrapped_records(stream: TextIO) -> Iterator[tuple[str, Any]]:
    """The records of a top-level object: Karpathy's images contain their sentences, COCO's annotations an image id."""
    images_by_id, has_records = {}, False
    for location, image in _read_array_items(stream, "images"):
        if isinstance(image, dict) and "sentences" in image:
            has_records = True
            yield location, image
        elif isinstance(image, dict):
            fields = {name: value for name, value in image.items() if rank_field(normalize_field_name(name))}
            images_by_id[format_id(image.get("id"))] = fields
    for key in ("annotations", "data"):
        for location, record in [] if has_records else _read_array_items(stream, key):
            has_records = True
            yield location, _join_image(record, images_by_id) if isinstance(record, dict) else record
    if not has_records:
        raise VrdError(
            "no captions under 'annotations', 'images' or 'data'; a list of records or JSON Lines also works"
        )


def _join_image(annotation: dict[str, Any], images: dict[str, dict[str, Any]]) -> dict[str, Any]:
    id_fields = (name for name in annotation if rank_field(normalize_field_name(name)) is Rank.IMAGE_ID)
    image_id = next((format_id(annotation[name]) for name in id_fields), "")
    return images.get(image_id, {}) | annotation if image_id else annotation


def _read_array_items(stream: TextIO, key: str | None = None) -> Iterator[tuple[str, Any]]:
    """The items of the top-level array, or of the array under `key` in the top-level object."""
    stream.seek(0)
    values = JsonStream(stream)
    arrays = (value for name, value in values.iterate_members() if name == key and isinstance(value, Iterator))
    try:
        for number, item in enumerate(chain.from_iterable(arrays) if key else values.iterate_records(), 1):
            yield f"record {number}", item
    except UnicodeDecodeError:
        raise
    except (ValueError, RecursionError) as error:
        raise VrdError(f"{values.describe_position()}: {describe_parse_error(error)}") from None
