"""Which fields of a record identify its image."""

import re
from collections.abc import Mapping
from decimal import Decimal
from enum import IntEnum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from vrd.errors import VrdError
from vrd.io.tables import normalize_field_name
from vrd.kb.sentences import clean_text
from vrd.language.names import compute_image_key

MAX_NAME_CHARACTERS = 200

IMAGE_NAME = re.compile(r"(?:https?://\S+|\S+\.(?:jpe?g|png|gif|webp|bmp|tiff?|avif|hei[cf])(?:#\d+)?)$", re.IGNORECASE)
SCIENTIFIC_NOTATION = re.compile(r"\d(?:\.(?P<decimals>\d+))?(?P<mark>[eE])\+(?P<exponent>\d\d)")
IMAGE_NOUN = "(?:image|img|photo|photograph|picture|pic|frame)"


class Rank(IntEnum):
    """How reliably a field gives the name that a dataset has for the image; lower is better."""

    COCO_ID = auto()
    FILE_NAME = auto()
    IMAGE = auto()
    IMAGE_ID = auto()
    PATH = auto()
    PHOTO_VALUE = auto()
    """A field of any other name whose value is an image's file name."""
    FLICKR = auto()
    URL = auto()
    GENERIC_ID = auto()
    """It may also number the rows or the captions."""


# Matched against field names normalized by `normalize_field_name`.
FIELD_PATTERNS = {
    Rank.COCO_ID: "coco(?:image)?id",
    Rank.FILE_NAME: f"{IMAGE_NOUN}?filename|{IMAGE_NOUN}(?:name|file|path|filepath)",
    Rank.IMAGE: IMAGE_NOUN,
    Rank.IMAGE_ID: f"(?:{IMAGE_NOUN}|file|media|asset|vg|vgimage)(?:id|key|uid|uuid|no|nr|num|number)",
    Rank.PATH: "file|filepath|path",
    Rank.FLICKR: "flickr(?:url|image|id|photoid)",
    Rank.URL: f"(?:{IMAGE_NOUN}|coco|photoimage)?(?:url|uri|link|src)",
    Rank.GENERIC_ID: "id|key|uid|uuid|name",
}

type Candidates = dict[Rank, str]
"""The value of the first field of each rank."""


class ImageKeys(NamedTuple):
    image: str | None = None
    flickr_image: str | None = None


@lru_cache(maxsize=1000)
def rank_field(field: str) -> Rank | None:
    return next((rank for rank, pattern in FIELD_PATTERNS.items() if re.fullmatch(pattern, field)), None)


def find_candidates(fields: Mapping[str, Any]) -> Candidates:
    candidates: Candidates = {}
    for field, value in fields.items():
        rank = rank_field(field)
        if isinstance(value, dict) and rank is Rank.IMAGE:  # such as {"image": {"path": "1.jpg"}}
            nested_fields = {normalize_field_name(name): item for name, item in value.items()}
            candidates = find_candidates(nested_fields) | candidates
            continue
        if isinstance(value, str) and "://" not in value and IMAGE_NAME.match(value):
            rank = Rank.FILE_NAME if rank else Rank.PHOTO_VALUE
        if rank and (name := format_id(value)):
            candidates.setdefault(rank, name)
    return candidates


def select_keys(candidates: Candidates) -> ImageKeys:
    """The best key, and a second one under which a dataset may know the image."""
    if not candidates:
        return ImageKeys()
    key = _parse_key(candidates[best_rank := min(candidates)])
    if Rank.FLICKR in candidates:
        return ImageKeys(key, _parse_key(candidates[Rank.FLICKR]))
    # A downloaded file is named after either its URL or its id.
    second_key = _parse_key(candidates.get(Rank.GENERIC_ID if best_rank is Rank.URL else Rank.URL, ""))
    return ImageKeys(key, second_key if second_key != key else None)


def format_id(value: object) -> str:
    """A name or an id as text, in which 7, 7.0 and "7.0" are equal; empty for any other value."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return re.sub(r"^(\d+)\.0+$", r"\1", clean_text(str(value))) if type(value) in (str, int) else ""


def _parse_key(name: str) -> str | None:
    if match := SCIENTIFIC_NOTATION.fullmatch(name):
        # Spreadsheets round to six digits and write "E"; R and NumPy write "e" and keep every digit.
        if match["mark"] == "E" and len(match["decimals"] or "") < int(match["exponent"]):
            raise VrdError(f"the image id {name} was rounded by a spreadsheet; export that column as text")
        name = str(int(Decimal(name)))
    return compute_image_key(name)[-MAX_NAME_CHARACTERS:] or None
