"""The image keys of the captions in the knowledge base."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

from sqlalchemy import exists, or_, select

from vrd.errors import VrdError
from vrd.kb.counts import match_corpora
from vrd.kb.extraction.options import VERSION
from vrd.kb.readers.format_detection import open_document
from vrd.kb.readers.sources import Source
from vrd.kb.triplets import TextKind
from vrd.store import Store
from vrd.store.sql.text_tables import mentions, text_documents, text_sentences

type KeyPair = tuple[str | None, str | None]
"""A caption's `image` and `flickr_image`."""

log = logging.getLogger(__name__)


def has_image_keys(store: Store) -> bool:
    """Whether any caption names its image."""
    columns = text_sentences.c.image, text_sentences.c.flickr_image
    with store.read() as connection:
        return any(connection.scalar(select(exists().where(column.is_not(None)))) for column in columns)


def read_caption_keys(store: Store, corpora: Collection[str] | None, held_out_keys: Collection[str]) -> list[KeyPair]:
    """The keys of the captions that add to the counts of `corpora` and have none of `held_out_keys`."""
    view, excluded = mentions.c, set(held_out_keys)
    has_key = or_(view.image.is_not(None), view.flickr_image.is_not(None))
    query = select(view.image, view.flickr_image).where(has_key, view.counted, match_corpora(view.corpus, corpora))
    with store.read() as connection:
        rows = connection.execute(query.distinct())
        return [(row.image, row.flickr_image) for row in rows if excluded.isdisjoint(row)]


def validate_caption_keys(store: Store, corpora: Collection[str] | None) -> None:
    """Raise if an earlier reader stored captions without their file's image ids, so that none can be held out."""
    documents, sentences = text_documents.c, text_sentences.c
    query = select(documents.path, documents.corpus, documents.method).where(
        match_corpora(documents.corpus, corpora),
        documents.kind != TextKind.BOOKS,
        documents.edition_of.is_(None),
        ~documents.method.contains(f"version {VERSION}."),
        ~exists().where(sentences.document_id == documents.id, sentences.image.is_not(None)),
    )
    with store.read() as connection:
        outdated_documents = connection.execute(query).all()
    for path, corpus, method in outdated_documents:
        column = re.search(r", column (.*?)(?:, kind \w+)?$", method)
        try:
            with open_document(Source(path, Path(path)), column[1] if column else None) as document:
                has_keys = any(passage.image for passage in document.passages)
        except OSError, VrdError:
            log.warning("%s is stored without image ids and cannot be reread, so none of its text is held out", path)
            continue
        if has_keys:
            raise VrdError(
                f"an earlier vrd stored {path} without its image ids, so its captions of val and test images cannot "
                f"be held out; ingest it again with --corpus {corpus}"
            )
