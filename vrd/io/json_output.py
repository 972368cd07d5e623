"""Serializing query results as strict JSON that is safe to print on a terminal."""

import json
import re
from datetime import date, time
from math import isfinite

UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, line separators, bidirectional controls and surrogates."""


def format_json(value: object) -> str:
    """`value` as one line of JSON. NaN, infinities, dates and times become strings, and bytes hexadecimal strings."""
    try:
        text = _encode_json(value)
    except ValueError, TypeError:
        text = _encode_json(_to_serializable(value))
    return text if text.isprintable() else UNSAFE_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def to_text(value: object) -> str:
    """The string form of a `value` that has no JSON type."""
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _to_serializable(value: object) -> object:
    match value:
        case float() if not isfinite(value):
            return json.dumps(value)
        case dict():
            return {to_text(key): _to_serializable(item) for key, item in value.items()}
        case list() | tuple():
            return [_to_serializable(item) for item in value]
    return value


_encode_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=to_text).encode
