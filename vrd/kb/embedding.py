"""word2vec, trained on the text of the knowledge base."""

import hashlib
import json
import logging
import re
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

import loky
import smart_open

from vrd.errors import VrdError
from vrd.io.files import compute_file_digest, write_atomically
from vrd.kb.captions import KeyPair, read_caption_keys, validate_caption_keys
from vrd.kb.counts import read_sentence_rows, require_corpora
from vrd.language.names import WORD
from vrd.runtime.gensim_loader import import_gensim
from vrd.store import Store

log = logging.getLogger(__name__)


def train_word_vectors(
    store: Store,
    file: Path | None = None,
    corpora: Collection[str] | None = None,
    width: int = 300,
    epochs: int = 5,
    min_count: int = 5,
    held_out_keys: Collection[str] = (),
) -> Path:
    """Write vectors in word2vec's format, binary if the name has `.bin`; by default to a new file in the workspace.

    Captions with one of `held_out_keys` are skipped. The workspace records the keys of the others.
    """
    if file and (file.is_dir() or not file.parent.is_dir()):
        raise VrdError(f"{file}: the output must be a file in an existing directory")
    if file and file.is_file() and not _is_vector_file(file):
        raise VrdError(f"{file} exists and contains no word vectors; choose another output file")
    require_corpora(store, corpora)
    validate_caption_keys(store, corpora)
    word2vec = import_gensim().models.Word2Vec
    model = word2vec(vector_size=width, min_count=min_count, epochs=epochs, workers=loky.cpu_count())
    with TemporaryDirectory() as temporary_directory:
        corpus_file = Path(temporary_directory) / "sentences.txt"
        key_pairs = _write_corpus(store, corpora, set(held_out_keys), corpus_file)
        model.build_vocab(corpus_file=str(corpus_file))
        if not len(model.wv):
            raise VrdError(f"no word occurs {min_count} times in that text; add more with `vrd kb ingest PATH`")
        log.info("Training vectors for %d words on %d words of text", len(model.wv), model.corpus_total_words)
        model.train(corpus_file=str(corpus_file), total_words=model.corpus_total_words, epochs=epochs)
    if file is None:
        # Content-addressed, so that the vectors that an existing model depends on are never overwritten.
        name = f"word2vec-{hashlib.sha256(model.wv.vectors.data).hexdigest()[:8]}.bin"
        file = store.settings.home / "vectors" / name
        file.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(file) as temporary_file:
        model.wv.save_word2vec_format(str(temporary_file), binary=".bin" in file.suffixes)
        if temporary_file.is_file():
            record = _get_record_path(store, compute_file_digest(temporary_file))
            record.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(record) as temporary_record:
                temporary_record.write_text(json.dumps(sorted(key_pairs, key=str)), encoding="utf-8")
    return file


def read_embedded_keys(store: Store, file: Path, digest: str) -> list[KeyPair]:
    """The keys of the captions that `file` was trained on, found by its `digest`; none if vrd did not train it."""
    if (record := _get_record_path(store, digest)).is_file():
        return [(key, flickr_key) for key, flickr_key in json.loads(record.read_bytes())]
    # 0.1 kept no record, and trained on every caption.
    return read_caption_keys(store, None, ()) if file.resolve().parent == record.parent.resolve() else []


def _get_record_path(store: Store, digest: str) -> Path:
    return store.settings.home / "vectors" / f"captions-{digest}.json"


def _write_corpus(store: Store, corpora: Collection[str] | None, held_out_keys: set[str], file: Path) -> set[KeyPair]:
    """Write one tokenized sentence per line, and return the keys of the captions among them."""
    key_pairs = set()
    with file.open("w", encoding="utf-8") as stream:
        for text, key, flickr_key in read_sentence_rows(store, corpora):
            if key not in held_out_keys and flickr_key not in held_out_keys:
                stream.write(" ".join(WORD.findall(text.lower())) + "\n")
                key_pairs.add((key, flickr_key))
    return key_pairs - {(None, None)}


def _is_vector_file(file: Path) -> bool:
    """Whether `file` is empty or starts with a word2vec header: the word count and the dimension count."""
    with smart_open.open(file, "rb") as content:  # decompresses by suffix, as gensim compresses
        return bool(re.fullmatch(rb"(\d+ \d+\r?\n)?", content.readline(100)))
