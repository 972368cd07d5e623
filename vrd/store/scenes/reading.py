"""Reading a workspace's stored photos, sources and scene graphs."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, exists, func, select, true

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.store import Store
from vrd.store.scenes.prediction_sources import HAS_SCENES, PREDICTED, match_model
from vrd.store.scenes.shipped_models import RELEASED_MODELS, read_shipped_model_name
from vrd.store.scenes.writing import StoredPhoto, read_photo_metadata
from vrd.store.sql.bulk import split_batches
from vrd.store.sql.schema import image_contents, image_files, images, objects, prediction_sources, relations, scenes

SCENES_PER_BATCH = 1_000


class Source(NamedTuple):
    """A model with one set of options (`kind` is predicted), a dataset (annotated), or only boxes (given)."""

    name: str
    kind: str
    photos: int


class PhotoEntry(NamedTuple):
    id: str
    path: str
    width: int
    height: int
    taken: str | None
    metadata: dict[str, str]
    sources: list[str]
    """The models and datasets that have a graph of it."""
    file_count: int
    """The number of its known paths, including copies and links. 0 if other photos have overwritten them all."""


def list_graph_sources(store: Store) -> list[Source]:
    """The models and datasets that have graphs in the store, ordered by name."""
    key = scenes.c["source", "kind"]
    query = select(*key, func.count(scenes.c.image_id.distinct())).group_by(*key).order_by(*key)
    with store.read() as connection:
        return [Source._make(row) for row in connection.execute(query)]


def get_default_source(store: Store) -> str | None:
    """The source that predicted last, else the only dataset, else None."""
    source = prediction_sources.c
    latest = select(source.name).where(HAS_SCENES).order_by(source.last_used.desc()).limit(1)
    with store.read() as connection:
        names = connection.scalars(latest).all() or connection.scalars(select(scenes.c.source).distinct()).all()
    return names[0] if len(names) == 1 else None


def choose_source(store: Store, name: str | None = None) -> str:
    """Return `name`, or the default source if it is None. Raises `VrdError` if that source has no stored graphs."""
    store.require_workspace()
    chosen = name or get_default_source(store)
    with store.read() as connection:
        if chosen and connection.scalar(select(exists().where(scenes.c.source == chosen))):
            return chosen
        if name == "shipped" and (shipped := _find_shipped_source(connection)):
            return shipped
    if not (choices := ", ".join(source.name for source in list_graph_sources(store))):
        raise VrdError("no scene graphs are stored; add some with `vrd predict PHOTOS` or `vrd data add PATH`")
    problem = f"no graphs of '{name}' are stored" if name else "several datasets are stored"
    raise VrdError(f"{problem}; choose a --source from: {choices}")


def _find_shipped_source(connection: Connection) -> str | None:
    """A source of the newest shipped model that has graphs: the one with the model's name, else the last used."""
    source = prediction_sources.c
    query = select(source.name).where(HAS_SCENES).order_by(source.name != source.model, source.last_used.desc())
    models = read_shipped_model_name(), *reversed(RELEASED_MODELS)
    return next(filter(None, (connection.scalar(query.where(source.model == model)) for model in models)), None)


def read_predicted_graphs(
    store: Store, model_name: str, settings: str, digests: Iterable[str]
) -> dict[str, SceneGraph]:
    """The graphs that `model_name` predicted with `settings`, by digest. Each one's `image` is its stored path."""
    query = select(image_contents.c.image_id, image_contents.c.digest).where(image_contents.c.digest.in_(list(digests)))
    with store.read() as connection:
        by_id = dict(connection.execute(query).all())
    has_same_settings = match_model(model_name) & (scenes.c.settings == settings)
    return {by_id[photo.id]: photo.graph for photo in _read_matching_photos(store, has_same_settings, by_id)}


def read_photos(store: Store, source: str, ids: Iterable[str] | None = None) -> Generator[StoredPhoto]:
    """Stream a model's or dataset's graphs: all, in the order they were stored, or those of `ids`, in that order."""
    return _read_matching_photos(store, scenes.c.source == source, ids)


def list_photos(
    store: Store, source: str | None = None, *, offset: int = 0, limit: int | None = None
) -> list[PhotoEntry]:
    """One page of the stored photos, ordered by path: all, or those that `source` has a graph of."""
    return _read_entries(store, match_photos_of(source), offset, limit)


def get_photo_entry(store: Store, image_id: str) -> PhotoEntry | None:
    return next(iter(_read_entries(store, images.c.id == image_id)), None)


def list_photo_sources(store: Store, image_id: str) -> dict[str, str]:
    """The kind of each source that has a graph of the photo: predicted ones first, most recently used first."""
    last_used = select(prediction_sources.c.last_used).where(prediction_sources.c.name == scenes.c.source)
    query = select(scenes.c.source, scenes.c.kind).where(scenes.c.image_id == image_id)
    query = query.order_by(scenes.c.kind != PREDICTED, last_used.scalar_subquery().desc(), scenes.c.id.desc())
    with store.read() as connection:
        return dict(connection.execute(query).all())


def count_photos(store: Store, source: str | None = None) -> int:
    """The total number of photos that `list_photos` returns for `source`."""
    of_source = select(func.count(scenes.c.image_id.distinct())).where(scenes.c.source == source)
    with store.read() as connection:
        return connection.scalars(of_source if source else select(func.count()).select_from(images)).one()


def match_photos_of(source: str | None) -> ColumnElement[bool]:
    """Selects the images that `source` has a graph of, or all images if it is None."""
    return exists().where(scenes.c.image_id == images.c.id, scenes.c.source == source) if source else true()


def _read_entries(
    store: Store, condition: ColumnElement[bool], offset: int = 0, limit: int | None = None
) -> list[PhotoEntry]:
    file_count = select(func.count()).where(image_files.c.image_id == images.c.id).scalar_subquery()
    query = select(images, file_count).where(condition)
    entries = []
    with store.read() as connection:
        page = connection.execute(query.order_by(images.c.path, images.c.id).offset(offset).limit(limit)).all()
        for rows in split_batches(page):
            ids = [row.id for row in rows]
            metadata, names = read_photo_metadata(connection, ids), defaultdict(set)
            sources = select(scenes.c.image_id, scenes.c.source).where(scenes.c.image_id.in_(ids))
            for image_id, name in connection.execute(sources):
                names[image_id].add(name)
            entries += [PhotoEntry._make([*row[:-1], metadata[row.id], sorted(names[row.id]), row[-1]]) for row in rows]
    return entries


def _read_matching_photos(
    store: Store, condition: ColumnElement[bool], ids: Iterable[str] | None
) -> Generator[StoredPhoto]:
    query = select(scenes.c.id.label("scene"), scenes.c.split, images).join_from(scenes, images).where(condition)
    with store.read() as connection:
        if ids is None:
            query = query.order_by(scenes.c.id).execution_options(yield_per=SCENES_PER_BATCH)
            with connection.execute(query) as result:
                for rows in result.partitions():
                    yield from _build_photos(connection, rows)
            return
        for batch in split_batches(dict.fromkeys(ids), SCENES_PER_BATCH):
            positions = {image: index for index, image in enumerate(batch)}
            rows = connection.execute(query.where(scenes.c.image_id.in_(batch))).all()
            yield from _build_photos(connection, sorted(rows, key=lambda row: (positions[row.id], row.scene)))


def _build_photos(connection: Connection, rows: Sequence[Any]) -> Iterator[StoredPhoto]:
    objects_by_scene = _read_rows_by_scene(connection, objects, scene_ids := [row.scene for row in rows])
    relations_by_scene = _read_rows_by_scene(connection, relations, scene_ids)
    metadata = read_photo_metadata(connection, [row.id for row in rows])
    for scene, split, image, path, width, height, taken in rows:
        object_rows, relation_rows = objects_by_scene[scene], relations_by_scene[scene]
        index = {row[0]: number for number, row in enumerate(object_rows)}
        graph = SceneGraph(
            path,
            width,
            height,
            labels=[row.label for row in object_rows],
            boxes=[row[-4:] for row in object_rows],
            scores=[row.score for row in object_rows],
            pairs=[(index[row.subject_id], index[row.object_id]) for row in relation_rows],
            predicates=[row.predicate for row in relation_rows],
            relation_scores=[row.score for row in relation_rows],
        )
        yield StoredPhoto(image, path, graph, split, taken, metadata[image])


def _read_rows_by_scene(connection: Connection, table: Table, scene_ids: Sequence[int]) -> dict[int, list[Any]]:
    grouped = defaultdict(list)
    for row in connection.execute(select(table).where(table.c.scene_id.in_(scene_ids)).order_by("scene_id", "id")):
        grouped[row.scene_id].append(row)
    return grouped
