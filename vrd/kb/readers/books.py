"""A book's text, without Project Gutenberg's header and licence."""

import re

from vrd.kb.readers.document import Document, Passage
from vrd.kb.readers.gutenberg import find_sections
from vrd.kb.sentences import clean_text, split_sentences
from vrd.kb.triplets import TextKind

MAX_BOOK_CHARACTERS = 64_000_000
TOO_LONG_MESSAGE = f"a book may have up to {MAX_BOOK_CHARACTERS:,} characters; split the file"

CREDITS = re.compile(
    r"\A\s*+(?:Produced by|(?:This )?E-?(?:text|book) (?:was )?(?:prepared|produced)|Transcribed from)"
    r".{0,1000}?(?=\n\s*\n)",
    re.IGNORECASE | re.DOTALL,
)
LEGACY_TITLE = re.compile(
    r"Project Gutenberg(?:'s)? E-?(?:text|book),? of ([^*\n]{1,200}?)(?:,? by ([^*\n]{1,200}))?[*\n]", re.IGNORECASE
)
GUTENBERG_ID = re.compile(r"\[E(?:Book|text) ?#(\d{1,7})\]|GUTENBERG EBOOK (\d{1,7}) \*", re.IGNORECASE)
EDITORIAL_MARKUP = re.compile(r"\[(?:Illustration|Pg|Page)\b[^\]]{0,500}\]|_")


def read_prose(text: str, title: str | None = None, author: str | None = None) -> Document:
    """Parse the complete `text` of a book. `title` and `author` are defaults, for a header without them."""
    sections = list(find_sections(text))
    header = next((section.header for section in sections if section.header), "")
    bodies = (CREDITS.sub("", section.body) if section.header else section.body for section in sections)
    body = EDITORIAL_MARKUP.sub("", "\n\n".join(bodies))
    legacy_title, id_match = LEGACY_TITLE.search(header), GUTENBERG_ID.search(header)
    title = _parse_header_field(header, "Title") or title or (legacy_title and clean_text(legacy_title[1]))
    author = _parse_header_field(header, "Author") or author or (legacy_title and clean_text(legacy_title[2] or ""))
    gutenberg_id = int(id_match[1] or id_match[2]) if id_match else None
    return Document(TextKind.BOOKS, map(Passage, split_sentences(body)), title, author or None, gutenberg_id)


def _parse_header_field(header: str, name: str) -> str | None:
    match = re.search(rf"^[ \t]*{name}: *(\S.{{0,300}}$(?:\n {{2,}}\S[^:\n]*$)*)", header, re.MULTILINE)
    return clean_text(match[1]) if match else None
