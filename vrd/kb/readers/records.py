"""Conversion of table rows and JSON objects to captions or triplets."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from vrd.errors import VrdError
from vrd.io.tables import normalize_field_name
from vrd.kb.readers.allennlp import read_prediction
from vrd.kb.readers.document import Document, Passage
from vrd.kb.readers.image_fields import MAX_NAME_CHARACTERS, Candidates, find_candidates, select_keys
from vrd.kb.sentences import clean_text
from vrd.kb.triplets import TextKind, Triplet
from vrd.language.names import normalize_concept, normalize_predicate

MAX_CAPTION_CHARACTERS = 20_000

# Field names in order of preference, normalized by `normalize_field_name`.
TEXT_FIELDS = [
    "caption",
    "captions",
    "raw",
    "phrase",
    "sentence",
    "sentences",
    "regions",
    "comment",
    "text",
    "prompt",
    "description",
    "alttext",
]
TRIPLET_FIELDS = [("subject", "head"), ("predicate", "relation", "relationship"), ("object", "tail")]

Record = Mapping[str, Any]


def has_triplet_fields(fields: Iterable[str]) -> bool:
    field_names = set(fields)
    return all(field_names.intersection(names) for names in TRIPLET_FIELDS)


def read_records(records: Iterable[tuple[str, Any]], column: str | None) -> Document:
    """A document from (location, record) pairs. The first record determines whether they are captions or triplets."""
    remaining = iter(records)
    if not (first_record := next(remaining, None)):
        raise VrdError("it contains no captions")
    fields = _normalize_fields(first_record[1])
    has_triplets = not column and (has_triplet_fields(fields) or {"verbs", "words"} <= fields.keys())

    def read_passages() -> Iterator[Passage]:
        for location, record in chain([first_record], remaining):
            try:
                if has_triplets:
                    yield _read_triplet_record(_normalize_fields(record))
                else:
                    yield from _read_captions(record, column, {})
            except VrdError as error:
                raise VrdError(f"{location}: {error}") from None
            except RecursionError:
                raise VrdError(f"{location} is nested too deeply") from None

    return Document(TextKind.TRIPLETS if has_triplets else TextKind.CAPTIONS, read_passages())


def _normalize_fields(record: Any) -> Record:
    return {normalize_field_name(name): value for name, value in record.items()} if isinstance(record, dict) else {}


def _get_first_value(fields: Record, names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def _read_captions(value: Any, column: str | None, candidates: Candidates) -> Iterator[Passage]:
    """Yield the captions in `value`. Nested ones, as in an image's regions, inherit the parent's `candidates`."""
    if isinstance(value, str):
        if text := _clean_caption(value):
            yield Passage(text, *select_keys(candidates))
    elif isinstance(value, list):
        for item in value:
            yield from _read_captions(item, column, candidates)
    elif isinstance(value, dict):
        fields = _normalize_fields(value)
        accepted_names = [normalize_field_name(column), "sentences", "regions"] if column else TEXT_FIELDS
        if not (name := next((name for name in accepted_names if name in fields), None)):
            message = f"no field is called '{column}'" if column else "name the field of the captions with --column"
            raise VrdError(f"{message}; there are {', '.join(value)[:200]}")
        yield from _read_captions(fields[name], column, find_candidates(fields) | candidates)


def _clean_caption(text: str) -> str:
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise VrdError(f"a caption is longer than {MAX_CAPTION_CHARACTERS:,} characters")
    return clean_text(text)


def _read_triplet_record(fields: Record) -> Passage:
    keys = select_keys(find_candidates(fields))
    if "verbs" in fields:
        _clean_caption(str(fields.get("words")))  # enforces the length limit
        return read_prediction(fields)._replace(image=keys.image, flickr_image=keys.flickr_image)
    parts = [clean_text(str(_get_first_value(fields, names) or "")) for names in TRIPLET_FIELDS]
    if not all(0 < len(part) <= MAX_NAME_CHARACTERS for part in parts):
        raise VrdError(
            f"a triplet needs a subject, a predicate and an object of up to {MAX_NAME_CHARACTERS} characters"
        )
    count_text = str(fields.get("count", 1)).strip().removesuffix(".0")
    if not (count_text.isascii() and count_text.isdigit() and len(count_text) < 13 and (count := int(count_text))):
        raise VrdError(f"the count '{count_text[:30]}' is not a positive integer of up to 12 digits")
    subject, predicate, target = normalize_concept(parts[0]), normalize_predicate(parts[1]), normalize_concept(parts[2])
    flags = clean_text(str(fields.get("flags") or ""))
    triplet = Triplet(subject, predicate, target, predicate, times=count, flags=flags, predicate_words=parts[1])
    text = _clean_caption(str(_get_first_value(fields, TEXT_FIELDS) or " ".join(parts)))
    return Passage(text, *keys, [triplet])
