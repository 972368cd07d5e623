"""Queries for parts of the stored scenes (ids, labels, splits, metadata) that do not build `SceneGraph`s."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, exists, func, select

from vrd.store import Store
from vrd.store.scenes.prediction_sources import ANNOTATED, PREDICTED
from vrd.store.scenes.reading import count_photos, match_photos_of
from vrd.store.sql.bulk import ROWS_PER_STATEMENT, split_batches
from vrd.store.sql.schema import image_contents, image_files, image_metadata, images, objects, relations, scenes


class NameCounts(NamedTuple):
    concepts: dict[str, int]
    predicates: dict[str, int]
    max_per_scene: int
    """The highest number of objects, or of relations, in one scene."""


class PhotoFiles(NamedTuple):
    """The stored size and content digest of a photo, and the paths at which it was last seen."""

    size: tuple[int, int]
    digest: str
    paths: Sequence[str]


def list_photo_ids(
    store: Store,
    source: str,
    *,
    metadata: Mapping[str, str],
    since: str | None = None,
    until: str | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> tuple[Sequence[str], int]:
    """One page of the ids of the matching photos of `source`, ordered by path, and the total number of matches.

    `since` and `until` are inclusive prefixes of ISO 8601 times, such as "2024-05".
    """
    tag, taken = image_metadata.c, images.c.taken
    conditions: list[ColumnElement[bool]] = [
        exists().where(tag.image_id == images.c.id, tag.key == key, tag.value == value)
        for key, value in metadata.items()
    ]
    if since:
        conditions.append(taken >= since)
    if until:
        conditions.append(func.substr(taken, 1, len(until)) <= until)
    query = select(images.c.id).where(*conditions, match_photos_of(source))
    with store.read() as connection:
        ids = connection.scalars(query.order_by(images.c.path, images.c.id).offset(offset).limit(limit)).all()
        if conditions:
            return ids, connection.scalars(select(func.count()).select_from(query.subquery())).one()
    return ids, count_photos(store, source)


def find_photo_ids(store: Store, texts: Iterable[str]) -> dict[str, str]:
    """Map each of `texts` that is a stored photo's id or path to that photo's id."""
    ids: dict[str, str] = {}
    with store.read() as connection:
        for batch in split_batches(texts):
            for column in (images.c.path, images.c.id):
                ids.update(connection.execute(select(column, images.c.id).where(column.in_(batch))).all())
    return ids


def get_photo_files(store: Store, image_id: str) -> PhotoFiles | None:
    """None if no photo has the id `image_id`."""
    query = select(*images.c["width", "height"], image_contents.c.digest).join(image_contents)
    with store.read() as connection:
        row = connection.execute(query.where(images.c.id == image_id)).first()
        paths = connection.scalars(select(image_files.c.path).where(image_files.c.image_id == image_id)).all()
    return PhotoFiles((row.width, row.height), row.digest, paths) if row else None


def list_photo_paths(store: Store, source: str) -> Sequence[str]:
    """The sorted paths of the photos that `source` has a graph of."""
    with store.read() as connection:
        return connection.scalars(select(images.c.path).where(match_photos_of(source)).order_by("path")).all()


def has_capture_times(store: Store) -> bool:
    with store.read() as connection:
        return connection.scalars(select(exists().where(images.c.taken.is_not(None)))).one()


def list_metadata_keys(store: Store, source: str) -> list[str]:
    """The sorted metadata keys of the photos that `source` has a graph of."""
    in_source = image_metadata.c.image_id.in_(select(scenes.c.image_id).where(scenes.c.source == source))
    with store.read() as connection:
        return list(connection.scalars(select(image_metadata.c.key).where(in_source).distinct().order_by("key")))


def list_metadata_values(store: Store, limit: int) -> dict[str, list[str]]:
    """The first `limit` distinct values of each metadata key, sorted."""
    tag = image_metadata.c
    values = select(tag.value).distinct().order_by(tag.value).limit(limit)
    with store.read() as connection:
        keys = connection.scalars(select(tag.key).distinct().order_by(tag.key)).all()
        return {key: list(connection.scalars(values.where(tag.key == key))) for key in keys}


def count_names(connection: Connection, source: str) -> NameCounts:
    """How often each concept and each predicate occurs in the graphs of `source`."""
    in_source = scenes.c.source == source
    concepts, predicates = (
        dict(connection.execute(select(name, func.count()).join(scenes).where(in_source).group_by(name)).all())
        for name in (objects.c.concept, relations.c.predicate)
    )
    sizes = (select(func.count()).where(t.c.scene_id == scenes.c.id).scalar_subquery() for t in (objects, relations))
    max_sizes = connection.execute(select(*map(func.max, sizes)).where(in_source)).one()
    return NameCounts(concepts, predicates, max(size or 0 for size in max_sizes))


def list_annotated_labels(store: Store, dataset_name: str) -> set[str]:
    query = select(objects.c.label).join(scenes).where(scenes.c.kind == ANNOTATED, scenes.c.source == dataset_name)
    with store.read() as connection:
        return set(connection.scalars(query.distinct()))


def read_annotated_splits(store: Store, dataset_name: str) -> Iterator[tuple[str, str, str]]:
    """Yield (digest, path, split) for each image of the dataset that has relations."""
    query = (
        select(image_contents.c.digest, images.c.path, scenes.c.split)
        .select_from(scenes.join(images).join(image_contents))
        .where(scenes.c.kind == ANNOTATED, scenes.c.source == dataset_name)
        .where(exists().where(relations.c.scene_id == scenes.c.id))
    )
    with store.read() as connection:
        yield from connection.execute(query)


def read_unannotated_relations(store: Store, source: str, min_score: float) -> Iterator[tuple[str, str, str, str]]:
    """Yield (subject, predicate, object, path) for the predictions of `source` on photos that no dataset annotates."""
    query = _select_unannotated_relations(source, min_score).order_by(relations.c.id)
    with store.read() as connection:
        yield from connection.execute(query.execution_options(yield_per=ROWS_PER_STATEMENT))


def has_unannotated_relations(store: Store, source: str, min_score: float) -> bool:
    with store.read() as connection:
        return connection.scalars(select(_select_unannotated_relations(source, min_score).exists())).one()


def _select_unannotated_relations(source: str, min_score: float) -> Select[str, str, str, str]:
    subjects, targets, annotated = objects.alias(), objects.alias(), scenes.alias()
    return (
        select(subjects.c.label, relations.c.predicate, targets.c.label, images.c.path)
        .select_from(relations.join(scenes).join(images))
        .join(subjects, subjects.c.id == relations.c.subject_id)
        .join(targets, targets.c.id == relations.c.object_id)
        .where(scenes.c.source == source, scenes.c.kind == PREDICTED, relations.c.score >= min_score)
        .where(~exists().where(annotated.c.image_id == scenes.c.image_id, annotated.c.kind == ANNOTATED))
    )
