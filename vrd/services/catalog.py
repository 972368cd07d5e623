"""Listing a workspace's datasets and models, without importing the dataset readers or PyTorch."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from vrd.store import Store
from vrd.store.scenes.prediction_sources import count_photos_by_model, list_sources
from vrd.store.scenes.source_notices import describe_outdated_sources
from vrd.store.sql.catalog import DatasetEntry, list_datasets, list_models

__all__ = ["DatasetEntry", "describe_outdated_sources", "list_datasets"]


class StoredModel(NamedTuple):
    """`dataset`, `created` and `folder` are None for a model that was not trained in this workspace."""

    name: str
    photos: int
    dataset: str | None = None
    created: datetime | None = None
    folder: Path | None = None
    sources: dict[str, str | None] | None = None
    """The options of each of its sources."""


def list_stored_models(store: Store, *, limit: int | None = None) -> list[StoredModel]:
    """The models that only have stored predictions, by name, then those trained in the workspace, oldest first."""
    trained = [StoredModel(name, 0, dataset, created, path) for name, path, dataset, created in list_models(store)]
    with store.read() as connection:
        counts = count_photos_by_model(connection)
        others = [StoredModel(name, 0) for name in counts if all(entry.name != name for entry in trained)]
        return [
            entry._replace(photos=counts.get(entry.name, 0), sources=list_sources(connection, entry.name))
            for entry in (others + trained)[:limit]
        ]
