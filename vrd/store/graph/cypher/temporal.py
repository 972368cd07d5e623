"""Dates and times, which Ladybug holds as ISO 8601 text of a fixed width, so that they sort as text."""

import re
from datetime import datetime

from vrd.store.graph.cypher.datatypes import DATE, DATETIME, LOCAL_DATETIME, UnsupportedError

CONSTRUCTORS = {"date": DATE, "localdatetime": LOCAL_DATETIME, "datetime": DATETIME}
ISO_TEXT = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?", re.ASCII)
# The `strftime` directive of each component.
DATE_COMPONENTS = {"year": "%Y", "month": "%m", "day": "%d", "dayofweek": "%u", "week": "%V", "ordinalday": "%j"}
TIME_COMPONENTS = {"hour": "%H", "minute": "%M", "second": "%S"}


def parse_temporal(text: str) -> str:
    if not ISO_TEXT.fullmatch(text):
        raise UnsupportedError(f"the date or time {text!r}; write it as 2024-05-31 or 2024-05-31T18:30:00")
    return datetime.fromisoformat(text.removesuffix("Z")).isoformat(timespec="microseconds")


def get_component(text: str, directive: str) -> int:
    return int(datetime.fromisoformat(text).strftime(directive))


def format_temporal(text: str, constructor: str) -> str:
    if constructor == "date":
        return text[:10]
    return text.rstrip("0").removesuffix(".") + "Z" * (constructor == "datetime")
