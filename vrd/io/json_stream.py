"""A streaming JSON parser that holds one record in memory at a time.

The standard decoder parses each record. ijson is not used: it rejects the NaN that Python writes, does not report error
positions, and can crash on a very long number.
"""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from vrd.errors import VrdError
from vrd.io.files import open_text
from vrd.io.read_errors import PARSE_ERRORS, describe_parse_error

CHUNK_CHARACTERS = 1 << 16
MAX_RECORD_CHARACTERS = 32_000_000

# Within this many characters of the buffer's end, a number or a literal such as -Infinity may be truncated.
TRUNCATION_MARGIN = 16
NON_WHITESPACE = re.compile(r"[^ \t\r\n]")
_decode_json = json.JSONDecoder().raw_decode


class JsonStream:
    def __init__(self, file: TextIO) -> None:
        self._file, self._buffer, self._offset = file, "", 0
        self._record_offset = 0  # buffer offset of the latest record, or of a syntax error
        self._lines_before = self._columns_before = 0

    def iterate_records(self) -> Iterator[Any]:
        """The items of a top-level array, or consecutive top-level values as in JSON Lines."""
        while first_character := self.peek_character():
            yield from self._iterate_items() if first_character == "[" else [self._parse_value()]

    def iterate_members(self) -> Iterator[tuple[str, Any]]:
        """The keys and values of the top-level object. An array is an iterator that is valid until the next key."""
        for _ in self._advance_through_container("{", "}"):
            if self.peek_character() != '"':
                raise self._build_syntax_error("Expecting a key in double quotes", self._offset)
            key = self._parse_value()
            self._consume_character(":")
            if self.peek_character() == "[":
                yield key, (items := self._iterate_items())
                deque(items, maxlen=0)
            else:
                yield key, self._parse_value()
        if self.peek_character():
            raise self._build_syntax_error("Expecting the end of the file", self._offset)

    def peek_character(self) -> str:
        """The next non-whitespace character, or "" at the end of the file."""
        while not (match := NON_WHITESPACE.search(self._buffer, self._offset)):
            self._offset = len(self._buffer)
            if not self._fill_buffer():
                return ""
        self._offset = match.start()
        return match[0]

    def describe_position(self) -> str:
        """The line and column at which the latest record starts."""
        lines, columns = self._compute_line_and_column(self._record_offset)
        return f"line {lines + 1}, column {columns + 1}"

    def _iterate_items(self) -> Iterator[Any]:
        return (self._parse_value() for _ in self._advance_through_container("[", "]"))

    def _advance_through_container(self, opening: str, closing: str) -> Iterator[None]:
        """Yield once at the start of each item between `opening` and `closing`. The caller parses the item."""
        self._consume_character(opening)
        if self.peek_character() == closing:
            self._consume_character(closing)
            return
        yield
        while self._consume_character("," + closing) == ",":
            yield

    def _consume_character(self, expected: str) -> str:
        if not (character := self.peek_character()) or character not in expected:
            raise self._build_syntax_error("Expecting " + " or ".join(map(repr, expected)), self._offset)
        self._offset += 1
        return character

    def _parse_value(self) -> Any:
        self.peek_character()
        while True:
            self._record_offset = self._offset
            try:
                value, end = _decode_json(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                is_near_end = error.pos > len(self._buffer) - TRUNCATION_MARGIN
                if not ((is_near_end or error.msg.startswith("Unterminated")) and self._fill_buffer()):
                    raise self._build_syntax_error(error.msg.removesuffix(" at"), error.pos) from None
            else:
                if end <= len(self._buffer) - TRUNCATION_MARGIN or not self._fill_buffer():
                    self._offset = end
                    return value

    def _fill_buffer(self) -> bool:
        """Discard consumed text and read more. The buffer grows geometrically, to limit reparsing of a long record."""
        unread = self._buffer[self._offset :]
        if (capacity := MAX_RECORD_CHARACTERS + TRUNCATION_MARGIN - len(unread)) <= 0:
            raise ValueError(f"a record exceeds the limit of {MAX_RECORD_CHARACTERS:,} characters")
        if chunk := self._file.read(min(max(CHUNK_CHARACTERS, 3 * len(unread)), capacity)):
            self._lines_before, self._columns_before = self._compute_line_and_column(self._offset)
            self._buffer, self._offset, self._record_offset = unread + chunk, 0, 0
        return bool(chunk)

    def _compute_line_and_column(self, end: int) -> tuple[int, int]:
        if (line_end := self._buffer.rfind("\n", 0, end)) < 0:
            return self._lines_before, self._columns_before + end
        return self._lines_before + self._buffer.count("\n", 0, end), end - line_end - 1

    def _build_syntax_error(self, message: str, position: int) -> ValueError:
        self._record_offset = position
        return ValueError(f"invalid JSON: {message}" if position < len(self._buffer) else "unexpected end of file")


@contextmanager
def open_json(path: Path, expected: str) -> Iterator[JsonStream]:
    """Convert a syntax error, or `PARSE_ERRORS` in the block, to a `VrdError` with the record's position."""
    with open_text(path) as file:
        stream = JsonStream(file)
        try:
            yield stream
        except UnicodeDecodeError:
            raise
        except PARSE_ERRORS as error:
            cause = describe_parse_error(error)
            raise VrdError(f"{path}, {stream.describe_position()}: not {expected}: {cause}") from None
