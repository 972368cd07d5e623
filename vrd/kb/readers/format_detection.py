"""Detection of a file's format and language from its content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean
from typing import TextIO

from vrd.errors import VrdError
from vrd.io.files import NotTextError, decode_stream
from vrd.io.unsupported_formats import reject_unsupported_format
from vrd.kb.readers import books, gutenberg, markup
from vrd.kb.readers.document import Document, NotEnglishTextError
from vrd.kb.readers.json_files import JSON_START, read_json_records
from vrd.kb.readers.records import read_records
from vrd.kb.readers.sources import Source, is_epub, reject_archive
from vrd.kb.readers.tables import read_numbered_lines, read_table_records
from vrd.kb.triplets import TextKind
from vrd.language.lexicon import load_word_list
from vrd.language.names import is_noun, normalize_concept
from vrd.language.word_classes import parse_word_set

HEAD_CHARACTERS = 200_000

HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body|!--|p>|div|h1)", re.IGNORECASE)
# Matches lines unlike captions, which are one sentence per line, in the present tense and the third person.
NARRATIVE_LINE = re.compile(
    r"\b(?:I|[Ss]he|[Hh]e|[Yy]ou|[Ww]e|was|were|had|did|would|said|sat|stood|rode|took|went|came|ran|wore|saw)\b"
    r"""|^The \w+ \w+ed (?:the|an?|his|her)\b|[a-z]{3}[.?!]["\u201d]? +["\u201c]?[A-Z]"""
    r"|(?:[,;]|\b(?:the|an?|and|of|to|in|on|with|his|that))\s*$"
)
ENGLISH_STOP_WORDS = parse_word_set("the a and of to in on with is are was that it he she his her i you at for had")


@contextmanager
def open_document(source: Source, column: str | None = None, kind: TextKind | None = None) -> Iterator[Document]:
    """Open `source` with the reader for its format. For plain text, `kind` overrides the detected kind."""
    reject_unsupported_format(source.file, "it")
    if is_epub(source.file):
        yield _validate_english(markup.read_epub(source.file))
        return
    try:
        with source.file.open("rb") as content, decode_stream(content, "it") as stream:
            yield _validate_english(_read_document(stream, source.name, column, kind))
    except NotTextError:
        reject_archive(source.file)
        raise NotEnglishTextError("not a text file") from None


def _read_document(stream: TextIO, name: str, column: str | None, kind: TextKind | None) -> Document:
    head = stream.read(HEAD_CHARACTERS)
    if not head.strip():
        raise NotEnglishTextError("the file is empty")
    if JSON_START.match(head) or name.lower().endswith((".json", ".jsonl")):
        return read_records(read_json_records(stream, head), column)
    if HTML_START.match(head) or name.lower().endswith((".html", ".htm", ".xhtml")):
        return markup.read_html(_read_book_text(stream))
    if kind is TextKind.BOOKS or gutenberg.HEADER_END.search(head):
        return books.read_prose(_read_book_text(stream))
    if rows := read_table_records(stream, head, name, column):
        return read_records(rows, column)
    lines = [line for line in head.splitlines() if line.strip()]
    if kind is None and fmean(len(line) > 1000 or bool(NARRATIVE_LINE.search(line)) for line in lines) > 0.2:
        return books.read_prose(_read_book_text(stream))
    return read_records(read_numbered_lines(stream), None)


def _read_book_text(stream: TextIO) -> str:
    stream.seek(0)
    text = stream.read(books.MAX_BOOK_CHARACTERS + 1)
    if len(text) > books.MAX_BOOK_CHARACTERS:
        raise VrdError(books.TOO_LONG_MESSAGE)
    return text


def _validate_english(document: Document) -> Document:
    passages = iter(document.passages)
    sample = list(islice(passages, 1000))
    if not sample:
        raise NotEnglishTextError("it contains no text")
    if document.kind is not TextKind.TRIPLETS:
        words = " ".join(passage.text for passage in sample).lower().split()
        if len(words) == len(sample):
            raise NotEnglishTextError("it contains single words, not sentences or captions")
        if len(words) > 100 and not _is_english(words):
            raise NotEnglishTextError("not English")
    return replace(document, passages=chain(sample, passages))


def _is_english(words: list[str]) -> bool:
    # Stop words are about 25% of English text, and at most 5% of text in related languages.
    if fmean(word in ENGLISH_STOP_WORDS for word in words) >= 0.08:
        return True
    # Captions may omit stop words: "man riding horse".
    return fmean(word in load_word_list("verbs") or is_noun(normalize_concept(word)) for word in words) > 0.7
