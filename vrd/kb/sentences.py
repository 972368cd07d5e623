"""Sentence splitting and tokenization, shared by both extractors."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator

MAX_SENTENCE_CHARACTERS = 2000
MAX_CLAUSE_WORDS = 100
MAX_WRAP_CHARACTERS = 200_000  # textwrap takes quadratic time on one long word

ABBREVIATED_TITLES = ["Mr", "Mrs", "Ms", "Dr", "St", "Mme", "Mlle", "Capt", "Col", "Gen", "Rev", "Prof", "Messrs"]
UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
INVISIBLE = re.compile(r"[\xad\u200b]|\x1b\[[\d;]*m")
PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
SENTENCE_BREAK = re.compile(
    r"[.!?](?<!\b[A-HJ-Z]\.)"
    + "".join(rf"(?<!\b{title}\.)" for title in ABBREVIATED_TITLES)
    + r"""["'\u2019\u201d)\]]*( )(?=["'`\u2018\u201c(\[]*[A-Z])"""
)

# Each replacement is a single character, so that offsets are preserved.
PUNCTUATION_TRANSLATION = str.maketrans("\u2018\u2019\xb4`\u201c\u201d\u2010\u2011\u2013", "''''\"\"--\u2014")
CLITIC = r"(?i:s|re|ve|ll|d|m)\b"
NEGATIVE_CLITIC = r"[Nn]'[Tt]\b"
AUXILIARY = "is|are|was|were|do|does|did|has|have|had|could|would|should|must"  # of "isnt" and the like
COVERING_PARTICIPLE = r"(?:covered|filled|lined|capped|topped)\b"  # "snow-covered" is split, as it is a relation
WORD = re.compile(
    r"(?! )(?:[a-z]++(?<!nt)(?<!cannot)(?=[ ,])"  # fast paths for spaces and plain words; they change no match
    rf"|(?:{'|'.join(ABBREVIATED_TITLES)})\.|(?:[A-Z]\.){{2,}}|[Nn]o\.(?= ?\d)"
    rf"|[Cc]an(?=not\b)|[A-Za-z]+(?={NEGATIVE_CLITIC})|{NEGATIVE_CLITIC}"
    rf"|(?i:{AUXILIARY})(?=nt\b)|(?<=\w)'{CLITIC}|(?<= )'s\b"
    rf"|[^\W_]+(?:(?:-(?!{COVERING_PARTICIPLE})|'(?!{CLITIC}))[^\W_]+)*|--+|(?!-{COVERING_PARTICIPLE})[^\s_])"
)
QUOTING_APOSTROPHE = re.compile(r"(?<![^\W_]s)'(?![^\W_])|(?<![^\W_])'(?!s\b)")
TOKEN_REPLACEMENTS = {"\u2014": "--", "---": "--", "----": "--", "nt": "n't", "N'T": "n't"}
CLAUSE_TERMINATORS = frozenset(".;:!?")


def clean_text(text: str) -> str:
    """`text` in NFC, with whitespace collapsed and without control characters, which databases may reject."""
    printable = text if text.isprintable() else UNPRINTABLE.sub(" ", INVISIBLE.sub("", text))
    return " ".join(unicodedata.normalize("NFC", printable).split())


def split_sentences(prose: str) -> Iterator[str]:
    """The sentences of paragraphs whose lines may be wrapped."""
    for paragraph in map(clean_text, PARAGRAPH_BREAK.split(prose)):
        start = 0
        for end in [*(match.start(1) for match in SENTENCE_BREAK.finditer(paragraph)), len(paragraph)]:
            if end - start > MAX_SENTENCE_CHARACTERS:
                for offset in range(start, end, MAX_WRAP_CHARACTERS):
                    chunk = paragraph[offset : min(end, offset + MAX_WRAP_CHARACTERS)]
                    yield from textwrap.wrap(chunk, MAX_SENTENCE_CHARACTERS)
            elif end > start:
                yield paragraph[start:end]
            start = end + 1


def split_words(text: str) -> list[str]:
    """Tokenize `text` into words and punctuation, with quotation marks and dashes normalized."""
    return [TOKEN_REPLACEMENTS.get(word, word) for word in WORD.findall(_normalize_punctuation(text))]


def find_word_spans(text: str) -> list[tuple[int, int]]:
    """The (start, end) character offsets of each token of `split_words(text)`."""
    return [match.span() for match in WORD.finditer(_normalize_punctuation(text))]


def count_words(text: str) -> int:
    """The number of space-separated words in a `clean_text` result."""
    return text.count(" ") + 1


def split_clauses(words: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Split `words` at CLAUSE_TERMINATORS and at MAX_CLAUSE_WORDS. Yields (start index, clause)."""
    start = 0
    for end in [*(index + 1 for index, word in enumerate(words) if word in CLAUSE_TERMINATORS), len(words)]:
        for clause_start in range(start, end, MAX_CLAUSE_WORDS):
            yield clause_start, words[clause_start : min(end, clause_start + MAX_CLAUSE_WORDS)]
        start = end


def _normalize_punctuation(text: str) -> str:
    text = text if text.isascii() and "`" not in text else text.translate(PUNCTUATION_TRANSLATION)
    return QUOTING_APOSTROPHE.sub('"', text) if "'" in text else text
