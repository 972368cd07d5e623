"""A source of predictions is one model with one set of options: `NAME`, then `NAME.2` and so on."""

from itertools import chain, count

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from vrd.store.sql.bulk import upsert_rows
from vrd.store.sql.changes import log_changed_images
from vrd.store.sql.schema import prediction_sources, scenes

PREDICTED, ANNOTATED, GIVEN = "predicted", "annotated", "given"
BOXES_OPTION = "--boxes"

HAS_SCENES = exists().where(scenes.c.source == prediction_sources.c.name, scenes.c.kind == PREDICTED)


def has_boxes_option(options: str) -> bool:
    return options.startswith(BOXES_OPTION)


def match_model(model: str) -> ColumnElement[bool]:
    """Selects the scenes of all sources of `model`."""
    names = select(prediction_sources.c.name).where(prediction_sources.c.model == model)
    return (scenes.c.kind == PREDICTED) & scenes.c.source.in_(names)


def match_source(name: str) -> ColumnElement[bool]:
    return (scenes.c.kind == PREDICTED) & (scenes.c.source == name)


def list_sources(connection: Connection, model: str) -> dict[str, str | None]:
    """The options of each source of `model` that has scenes. None if schema 0003 did not record them."""
    query = select(*prediction_sources.c["name", "options"]).where(prediction_sources.c.model == model, HAS_SCENES)
    return dict(connection.execute(query.order_by("name")).all())


def count_photos_by_model(connection: Connection) -> dict[str, int]:
    """The number of photos that each model has a stored prediction for, ordered by model name."""
    model = prediction_sources.c.model
    query = select(model, func.count(scenes.c.image_id.distinct())).where(scenes.c.kind == PREDICTED)
    query = query.join(scenes, scenes.c.source == prediction_sources.c.name).group_by(model).order_by(model)
    return dict(connection.execute(query).all())


def activate_source(connection: Connection, model: str, options: str) -> str:
    """Find or create the source of `model` with `options`, and make it the default. Returns its name."""
    connection.execute(delete(prediction_sources).where(~HAS_SCENES))
    options_by_name = list_sources(connection, model)
    unknown = [name for name, stored in options_by_name.items() if stored is None]
    name = next((name for name, stored in options_by_name.items() if stored == options), None)
    name = name or _adopt_source(connection, model, unknown, options)
    name = name or choose_unused_name(connection, model, prediction_sources.c.name)
    last_used = connection.scalar(select(func.max(prediction_sources.c.last_used))) or 0
    upsert_rows(connection, prediction_sources, [(name, model, options, last_used + 1)])
    return name


def inherit_name(connection: Connection, model: str, name: str) -> None:
    """Give the source `name` the name of an earlier source of `model`, if it has replaced all of that one's scenes."""
    statement = delete(prediction_sources).where(prediction_sources.c.model == model, ~HAS_SCENES)
    emptied = connection.scalars(statement.returning(prediction_sources.c.name))
    if (earliest := min([name, *emptied], key=lambda text: (len(text), text))) != name:
        connection.execute(update(prediction_sources).where(prediction_sources.c.name == name).values(name=earliest))
        update_scenes(connection, match_source(name), source=earliest)


def choose_unused_name(connection: Connection, stem: str, column: ColumnElement[str]) -> str:
    names = chain([stem], (f"{stem}.{number}" for number in count(2)))
    return next(name for name in names if not connection.scalar(select(exists().where(column == name))))


def update_scenes(connection: Connection, condition: ColumnElement[bool], **values: str) -> None:
    statement = update(scenes).where(condition).values(values).returning(scenes.c.image_id)
    log_changed_images(connection, connection.scalars(statement).all())


def _adopt_source(connection: Connection, model: str, names: list[str], options: str) -> str | None:
    """Assign `options` to a source whose options are unknown, so that an upgrade does not split its graphs."""
    has_same_box_origin = scenes.c.given_boxes == has_boxes_option(options)
    for name in names:
        if connection.scalar(select(exists().where(match_source(name), has_same_box_origin))):
            other = choose_unused_name(connection, model, prediction_sources.c.name)
            upsert_rows(connection, prediction_sources, [(other, model, None, 0)])
            update_scenes(connection, match_source(name) & ~has_same_box_origin, source=other)
            return name
    return None
