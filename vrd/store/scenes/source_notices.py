"""One-line notices that a source's graphs came from an older shipped model, or that it omits predicted photos."""

import shlex

from sqlalchemy import ColumnElement, Connection, exists, func, select

from vrd.store import Store
from vrd.store.scenes.prediction_sources import HAS_SCENES, PREDICTED, match_source
from vrd.store.scenes.shipped_models import get_outdated_release, read_shipped_model_name
from vrd.store.sql.schema import prediction_sources, scenes


def describe_source(store: Store, source: str) -> str | None:
    """The notice for a command that reads the graphs of `source`, if one applies."""
    with store.read() as connection:
        models = _read_models_by_source(connection)
        if source not in models:
            return None
        if get_outdated_release(models[source]):
            return _describe_outdated_source(connection, source, models)
        counts = {other: _count_omitted_photos(connection, other, [source]) for other in models.keys() - {source}}
        if not any(counts.values()):
            return None
        other = max(sorted(counts), key=counts.__getitem__)
        release = get_outdated_release(models[other])
        origin = f"{other} (vrd {release}'s shipped model)" if release else other
        model = "shipped" if release and models[source] == read_shipped_model_name() else None
        return (
            f"{source} lacks {counts[other]:,} photo(s) of {origin}; select that source to use them, or predict them "
            f"again with {_format_command(connection, other, model)}"
        )


def describe_outdated_sources(store: Store) -> list[str]:
    """A notice for each source that an older shipped model predicted."""
    with store.read() as connection:
        models = _read_models_by_source(connection)
        outdated = [source for source, model in models.items() if get_outdated_release(model)]
        return [_describe_outdated_source(connection, source, models) for source in outdated]


def _read_models_by_source(connection: Connection) -> dict[str, str]:
    query = select(*prediction_sources.c["name", "model"]).where(HAS_SCENES).order_by("name")
    return dict(connection.execute(query).all())


def _describe_outdated_source(connection: Connection, source: str, models: dict[str, str]) -> str:
    current = [name for name, model in models.items() if model == read_shipped_model_name()]
    start = f"The graphs of {source} came from vrd {get_outdated_release(models[source])}'s shipped model"
    if current and not _count_omitted_photos(connection, source, current):
        removal = f"`vrd models remove {models[source]}` removes them"
        return f"{start}; the current one, `shipped`, has predicted all of these photos, and {removal}"
    return f"{start}; predict them with the current one: {_format_command(connection, source, 'shipped')}"


def _count_omitted_photos(connection: Connection, source: str, other_sources: list[str]) -> int:
    """The number of photos of `source` that none of `other_sources` has predicted."""
    other = scenes.alias()
    is_predicted: ColumnElement[bool] = exists().where(
        other.c.image_id == scenes.c.image_id, other.c.kind == PREDICTED, other.c.source.in_(other_sources)
    )
    return connection.scalars(select(func.count()).where(match_source(source), ~is_predicted)).one()


def _format_command(connection: Connection, source: str, model: str | None) -> str:
    name = shlex.quote(source)
    command = f"`vrd predict {f'--model {model} ' if model else ''}--photos-of {name}`"
    if connection.scalar(select(exists().where(match_source(source), scenes.c.given_boxes))):
        export = f"`vrd export boxes.jsonl --source {name}`"
        return f"{command}. To reuse the given boxes, first run {export}, and add `--boxes boxes.jsonl`"
    return command
