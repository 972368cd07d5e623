"""Locating Project Gutenberg's headers and licences in a text that may contain several books."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_HEADER_LENGTH = 40_000
# Headers and licences contain a BOILERPLATE_TERM at least once in this many characters.
MAX_TERM_DISTANCE = 3000

# A book may be a single line, so every pattern that matches to the end of a line has a length limit.
HEADER_START = re.compile(
    r"\ufeff|\xef\xbb\xbf"  # a byte order mark, decoded as UTF-8 or Latin-1
    r"|\*{0,40}(?:This is )?The Project Gutenberg(?:'s)? E-?(?:book|text)\b"
    r"|^[ *]{0,40}(?:Project Gutenberg(?:\S{1,3}s| E-?(?:book|text))\b|Welcome To The World of Free|Copyright laws are)"
    r"|^(?:Title|Author|Release Date):",
    re.IGNORECASE | re.MULTILINE,
)
HEADER_END = re.compile(
    r"\*(?:\*\* ?START OF TH(?:E|IS) (?:COPYRIGHTED )?PROJECT GUTENBERG(?:[^*]{0,300}\*{1,3}|.{0,300}$|)"
    r"|END\*? ?THE SMALL PRINT(?:.{0,100}(?:$|\*END\*))?)",
    re.IGNORECASE | re.MULTILINE,
)
FOOTER_START = re.compile(
    r'(?:\n[ \t*"]*+(?:This is the )?End|\*{3} ?End| (?-i:End)) of '
    r"(?:the |this )?(?:copyrighted |\w+/)?Project Gutenberg",
    re.IGNORECASE,
)
BOILERPLATE_TERM = re.compile(
    r"(?P<licence_end>hear\s+about\s+new\s+eBooks\.)|Gutenberg|\bE-?(?:book|text)|small print|^(?:Title|Author):",
    re.IGNORECASE | re.MULTILINE,
)
NON_SPACE = re.compile(r"\S")
LINE_REMAINDER = re.compile(r"[^\n*]{0,300}(?:\*+|$)", re.MULTILINE)


class Section(NamedTuple):
    """A book's text, with the header that starts at offset `start`. Text between books has an empty `header`."""

    start: int
    header: str
    body: str
    has_footer: bool


def find_sections(text: str) -> Iterator[Section]:
    """The sections of `text` in order, without footers and licences. A `body` may be blank."""
    start = body_start = 0
    for marker in [*HEADER_END.finditer(text), None]:
        limit = marker.start() if marker else len(text)
        footers = list(FOOTER_START.finditer(text, body_start, limit))
        end = _find_header_start(text, footers[-1].end() if footers else body_start, limit) if marker else limit
        for footer in footers:
            if footer.start() >= body_start:
                yield Section(start, text[start:body_start], text[body_start : footer.start()], has_footer=True)
                start = body_start = _find_footer_end(text, footer.end(), end)
        yield Section(start, text[start:body_start], text[body_start:end], has_footer=False)
        start, body_start = end, marker.end() if marker else end


def find_book_offsets(text: str) -> list[int]:
    """The offset of each book in a concatenation. The first is 0."""
    offsets, is_complete = [0], False
    if len(HEADER_END.findall(text)) > 1:
        for section in find_sections(text):
            if not section.body.strip():
                continue
            # A short body without a footer is the text between two headers of one book.
            if section.header and is_complete:
                offsets.append(section.start)
                is_complete = False
            is_complete |= section.has_footer or len(section.body) > MAX_TERM_DISTANCE
    return offsets


def _find_header_start(text: str, lower_bound: int, marker_start: int) -> int:
    """The start of the header that ends with the HEADER_END match at `marker_start`."""
    lower_bound, first_term = max(lower_bound, marker_start - MAX_HEADER_LENGTH), marker_start
    for term in reversed(list(BOILERPLATE_TERM.finditer(text, lower_bound, marker_start))):
        if first_term - term.end() > MAX_TERM_DISTANCE:
            break
        first_term = term.start()
        if term["licence_end"]:
            lower_bound = term.end()
            break
    match = HEADER_START.search(text, max(lower_bound, first_term - MAX_TERM_DISTANCE), marker_start)
    return match.start() if match else marker_start


def _find_footer_end(text: str, offset: int, upper_bound: int) -> int:
    """The end of the footer that includes `offset`, with the licence that follows it."""
    while term := BOILERPLATE_TERM.search(text, offset, min(upper_bound, offset + MAX_TERM_DISTANCE)):
        offset = term.end()
        if term["licence_end"]:
            return offset
    if not NON_SPACE.search(text, offset + MAX_TERM_DISTANCE, upper_bound):
        return upper_bound
    remainder = LINE_REMAINDER.match(text, offset, upper_bound)
    return remainder.end() if remainder else offset
