"""Reading word2vec and GloVe files."""

import bz2
import gzip
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from vrd.errors import VrdError
from vrd.io.files import NotTextError, decode_stream
from vrd.runtime.gensim_loader import import_gensim

MAX_WORDS, MAX_DIMENSIONS, MAX_LINE_LENGTH = 20_000_000, 8192, 1_000_000
HEADER = re.compile(r"\s*(\d{1,30})\s+(\d{1,30})\s*")
NUMBER = re.compile(r"[-+]?[\d.]*\d(e[-+]?\d+)?", re.IGNORECASE)

VectorTable = Mapping[str, NDArray[np.float32]]


def read_word_vectors(path: Path) -> VectorTable:
    """Each word's vector. The file may be compressed, and is binary if it has `.bin` in its name."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    opener: Any = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix.lower(), open)
    with opener(path, "rb") as content:
        if ".bin" in suffixes:
            return _read_binary_vectors(content, path)
        try:
            with decode_stream(content, path) as file:
                return _read_text_vectors(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), path)
        except NotTextError:
            raise VrdError(f"{path} is not text; unzip it or, if it is binary word2vec, end its name in .bin") from None


def _read_binary_vectors(content: IO[bytes], path: Path) -> VectorTable:
    if not (header := HEADER.fullmatch(content.readline(100).decode("latin-1"))):
        raise VrdError(f"{path} is not binary word2vec; a text file must not have .bin in its name")
    _check_size(int(header[1]), int(header[2]), path)
    # The word2vec tool truncates long words, even within a UTF-8 sequence.
    table = import_gensim().models.KeyedVectors.load_word2vec_format(path, binary=True, unicode_errors="replace")
    return dict(zip(table.index_to_key, table.vectors, strict=True))


def _read_text_vectors(lines: Iterable[str], path: Path) -> VectorTable:
    table: dict[str, NDArray[np.float32]] = {}
    expected_count = width = word_count = 0
    for line_number, line in enumerate(lines, 1):
        # Split on spaces and tabs only: other whitespace occurs within words.
        if not (parts := list(filter(None, line.rstrip().replace("\t", " ").split(" ")))):
            continue
        if not width:
            # word2vec starts with a line of two numbers, and GloVe with its first word.
            header = HEADER.fullmatch(line)
            expected_count, width = map(int, header.groups()) if header else (0, len(parts) - 1)
            _check_size(expected_count, width, path)
            if header:
                continue
        # A few of GloVe's words have spaces in them.
        word, word_count = parts[:-width], word_count + 1
        try:
            if not word or (len(word) > 1 and NUMBER.fullmatch(word[-1])):
                raise ValueError(f"it has {len(parts) - 1}")
            if not np.isfinite(vector := np.array(parts[-width:], np.float32)).all():
                raise ValueError("one is not finite")
        except ValueError as error:
            raise VrdError(f"{path}, line {line_number}: expected a word and {width} numbers ({error!s:.80})") from None
        table.setdefault(" ".join(word), vector)
        _check_size(word_count, width, path)
    if not word_count or word_count < expected_count:
        raise VrdError(f"{path} is truncated: it ends after {word_count:,} words")
    return table


def _check_size(word_count: int, width: int, path: Path) -> None:
    if width < 2:
        raise VrdError(f"{path} does not start with a word and its numbers, with spaces between them")
    if word_count > MAX_WORDS or width > MAX_DIMENSIONS:
        raise VrdError(f"{path} exceeds the limit of {MAX_WORDS:,} words with {MAX_DIMENSIONS:,} numbers each")
