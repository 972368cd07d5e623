"""The change log. A writer records here, in its own transaction, which rows the graph must reload."""

from collections.abc import Iterable

from sqlalchemy import Connection

from vrd.store.sql.bulk import insert_rows
from vrd.store.sql.schema import changed_images, changed_pairs


def log_changed_pairs(connection: Connection, pairs: Iterable[tuple[str, str, str]]) -> None:
    """Log that the counts of these (corpus, subject, object) pairs were updated or deleted."""
    insert_rows(connection, changed_pairs, set(pairs))


def log_changed_images(connection: Connection, image_ids: Iterable[str]) -> None:
    """Log that these photos or their scene graphs were updated or deleted."""
    insert_rows(connection, changed_images, ((image_id,) for image_id in set(image_ids)))
