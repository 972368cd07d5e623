"""Validation of a search's metadata and time filters."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from numbers import Real
from typing import NamedTuple

from sqlalchemy import Connection, exists, func, select

from vrd.errors import VrdError
from vrd.store import Store
from vrd.store.sql.schema import image_metadata

Time = str | date | None
Where = Mapping[str, object] | Iterable[str]
"""A mapping of keys to values, or strings of the form KEY=VALUE."""

INVALID_CHARACTERS = re.compile("[\0\ud800-\udfff]")


class Filters(NamedTuple):
    """`since` and `until` are prefixes of ISO times, such as "2024-05"."""

    source: str
    tags: Mapping[str, str]
    since: str | None
    until: str | None
    excluded_ids: Sequence[str] = ()


def validate_filters(store: Store, source: str, where: Where, since: Time, until: Time) -> Filters:
    tags: dict[str, str] = {}
    with store.read() as connection:
        for condition in where.items() if isinstance(where, Mapping) else where:
            key, value = _parse_condition(connection, condition)
            if tags.setdefault(key, value) != value:
                raise VrdError(f"a photo has one value of '{key}'; run one search per value")
    return Filters(source, tags, _format_time_prefix(since), _format_time_prefix(until))


def _parse_condition(connection: Connection, condition: str | tuple[str, object]) -> tuple[str, str]:
    """Return the stored key and required value of `condition`. A key may contain `=`, as in "helmet (1=yes)"."""
    candidates: list[tuple[object, object]]
    if isinstance(condition, str):
        offsets = [match.start() for match in re.finditer("=", condition)]
        candidates = [(condition[:offset].strip(), condition[offset + 1 :].strip()) for offset in offsets if offset]
    else:
        candidates = [condition]
    if not candidates:
        raise VrdError(f"a metadata condition must be KEY=VALUE, not {condition!r}")
    keys = image_metadata.c.key
    for key, value in candidates:
        if not (isinstance(key, str) and isinstance(value, str | Real)) or INVALID_CHARACTERS.search(f"{key}{value}"):
            raise VrdError(f"a metadata condition needs a text key and one text or number as value, not {condition!r}")
        key, value = (unicodedata.normalize("NFC", str(text)) for text in (key, value))
        if connection.scalar(select(exists().where(keys == key))):
            values = image_metadata.c.value
            spelling_query = select(values).distinct().where(keys == key, func.lower(values) == func.lower(value))
            if (spellings := connection.scalars(spelling_query).all()) and value not in spellings:
                raise VrdError(f"no photo has {key}={value}; did you mean {key}={min(spellings)}?")
            return key, value
    known_keys = ", ".join(connection.scalars(select(keys).distinct().order_by(keys)))
    hint = f"there are: {known_keys}" if known_keys else "add some with `vrd predict --metadata FILE.csv`"
    raise VrdError(f"no photo has the metadata '{candidates[0][0]}'; {hint}")


def _format_time_prefix(time: Time) -> str | None:
    """Return `time` as an ISO prefix of the same precision, so that `until="2024-05"` includes all of May."""
    if not time:
        return None
    if isinstance(time, datetime):
        time = time.isoformat(timespec="seconds")
    text = str(time).strip().replace(" ", "T")
    try:
        parsed = datetime.fromisoformat(text + "0000-01-01T00:00:00"[len(text) :])
    except ValueError:
        parsed = None
    if parsed and parsed.tzinfo:
        raise VrdError(f"cameras record local time, so give '{time}' without a time zone")
    if not parsed or len(text) not in (4, 7, 10, 13, 16, 19) or not parsed.isoformat().startswith(text):
        raise VrdError(f"'{time}' is not a time like 2024, 2024-05, 2024-05-31 or 2024-05-31T18:30")
    return text
