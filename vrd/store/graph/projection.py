"""Projects SQL rows into the graph. Every step is idempotent, so an interrupted update is run again."""

import hashlib
import json
import logging
from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable
from uuid import uuid4

from sqlalchemy import Connection, Double, Select, and_, cast, delete, exists, func, or_, select, update
from tqdm import tqdm

from vrd.errors import VrdError
from vrd.store.graph.engine import NODE_KEYS, SCHEMA_VERSION, Graph, GraphEngine, GraphVersion, Owner, Rows
from vrd.store.sql.bulk import ROWS_PER_STATEMENT
from vrd.store.sql.schema import (
    changed_images,
    changed_pairs,
    image_metadata,
    images,
    objects,
    relations,
    scenes,
    workspace,
)
from vrd.store.sql.text_tables import triplet_counts

log = logging.getLogger(__name__)

ROWS_PER_BATCH = 200_000
MIN_PAIRS_FOR_RELOAD = 1_000


@runtime_checkable
class SharedGraph(Protocol):
    """A graph that users can write to, which detaches the objects that hold their data instead of deleting them."""

    def reattach_objects(self) -> None: ...


def read_clean_version(connection: Connection) -> GraphVersion | None:
    """The version that an up-to-date graph has; None if the change log is not empty."""
    has_changes = or_(exists().select_from(changed_pairs), exists().select_from(changed_images))
    return None if connection.scalar(select(has_changes)) else _read_expected_version(connection)


def project_changes(
    connection: Connection, engine: GraphEngine, identities: list[str], *, rebuild: bool, take_over: bool
) -> None:
    """Update the graph, inside a write transaction on the SQL store that has `identities`."""
    expected = _read_expected_version(connection)
    # An interrupted update is resumed only for an unchanged change log. Otherwise the graph is rebuilt.
    in_progress = expected._replace(stamp=f"{expected.stamp} and part of {_hash_change_log(connection)}")
    actual = None
    if not rebuild:
        actual = engine.read_version()
        if actual and actual == read_clean_version(connection):
            return
        rebuild = actual not in (expected, in_progress)
        if rebuild and actual and actual.workspace == expected.workspace:
            log.info("The graph does not match the SQL store; rebuilding it")
    if connection.dialect.name == "postgresql":
        # With stale statistics from a large update, the planner would scan all objects for one changed photo.
        connection.exec_driver_sql("ANALYZE changed_pairs, changed_images")
    stamp = uuid4().hex
    with engine.open_writer(Owner(expected.workspace, identities), rebuild=rebuild, take_over=take_over) as graph:
        if not rebuild and graph.read_version() != actual:
            raise VrdError("another command has just written the graph; try again")
        graph.set_version(expected._replace(stamp="") if rebuild else in_progress)
        reload = rebuild or _should_reload_pairs(connection, engine.reload_fraction)
        orphan_concepts = _project_counts(connection, graph, is_full_reload=reload)
        orphan_candidates = _project_scenes(connection, graph, is_full_reload=rebuild)
        if isinstance(graph, SharedGraph):
            graph.reattach_objects()
        orphan_candidates["Concept"] |= orphan_concepts
        for label in NODE_KEYS:
            # After an interrupted update the orphan candidates are unknown, so every node is checked.
            checks_all = (rebuild or actual == in_progress) and label != "Image"
            graph.delete_orphans(label, graph.read_keys(label) if checks_all else orphan_candidates[label])
        connection.execute(update(workspace).values(graph_stamp=stamp))
        graph.set_version(_read_expected_version(connection))
    connection.execute(delete(changed_pairs))
    connection.execute(delete(changed_images))


def _read_expected_version(connection: Connection) -> GraphVersion:
    workspace_id, stamp = connection.execute(select(workspace.c.id, workspace.c.graph_stamp)).one()
    return GraphVersion(workspace_id, f"{SCHEMA_VERSION}-{stamp}")


def _hash_change_log(connection: Connection) -> str:
    summary = [connection.scalar(select(workspace.c.next_id))]
    for table in (changed_pairs, changed_images):
        ranges = (aggregate(column) for column in table.c for aggregate in (func.min, func.max))
        summary += connection.execute(select(func.count(), *ranges)).one()
    return hashlib.sha256(ascii(summary).encode()).hexdigest()[:16]


def _should_reload_pairs(connection: Connection, fraction: float) -> bool:
    changed_count = connection.scalars(select(func.count()).select_from(changed_pairs)).one()
    if changed_count <= MIN_PAIRS_FOR_RELOAD:
        return False
    return changed_count > fraction * connection.scalars(select(func.count()).select_from(triplet_counts)).one()


def _project_counts(connection: Connection, graph: Graph, is_full_reload: bool) -> set[str]:
    """Returns the concepts that may now have no edges."""
    counts = triplet_counts.c
    total = func.sum(counts["count"]).over(partition_by=(counts.subject, counts.object, counts.corpus))
    probability = cast(counts["count"], Double) / cast(total, Double)
    edges = select(counts.subject, counts.object, counts.predicate, counts["count"], probability, counts.corpus)
    if is_full_reload:
        orphan_candidates = graph.read_keys("Concept")
        graph.clear_predicates()
    else:
        orphan_candidates = set()
        changed = select(changed_pairs).distinct()
        for pairs in _iterate_batches(connection, changed, "changed pairs"):
            graph.remove_predicates(pairs)
            orphan_candidates.update(name for _, *concepts in pairs for name in concepts)
        keys = changed.subquery()
        edges = edges.join_from(keys, triplet_counts, and_(*(counts[column.name] == column for column in keys.c)))
    for rows in _iterate_batches(connection, edges, "predicates"):
        used_concepts = {name for row in rows for name in row[:2]}
        graph.add_concepts(used_concepts)
        graph.add_predicates(rows)
        orphan_candidates -= used_concepts
    return orphan_candidates


def _project_scenes(connection: Connection, graph: Graph, is_full_reload: bool) -> dict[str, set[str]]:
    """Returns the keys of the nodes that may now have no edges, by label."""
    photos, tags = select(images), select(image_metadata)
    scene_ids = select(scenes.c.id).order_by(scenes.c.id)
    if is_full_reload:
        removed_ids, orphan_candidates = graph.read_keys("Image"), set()
        graph.clear_objects()
    else:
        changed = select(changed_images)
        removed_ids = set(connection.scalars(changed))
        orphan_candidates = graph.remove_objects(removed_ids) if removed_ids else set()
        photos = photos.where(images.c.id.in_(changed))
        tags = tags.where(image_metadata.c.image_id.in_(changed))
        scene_ids = scene_ids.where(scenes.c.image_id.in_(changed))
    unlinked_tags = graph.remove_tags(removed_ids) if removed_ids else set()
    for rows in _iterate_batches(connection, photos, "images"):
        graph.upsert_images(rows)
        removed_ids.difference_update(row[0] for row in rows)
    for rows in _iterate_batches(connection, tags, "tags"):
        graph.add_tags([(image, json.dumps(pair, ensure_ascii=False), *pair) for image, *pair in rows])
    for rows in _iterate_batches(connection, scene_ids, "scenes", ROWS_PER_STATEMENT):
        orphan_candidates -= _add_scenes(connection, graph, [scene for (scene,) in rows])
    return {"Image": removed_ids, "Concept": orphan_candidates, "Tag": unlinked_tags}


def _add_scenes(connection: Connection, graph: Graph, scene_ids: list[int]) -> set[str]:
    """Returns the concepts of the added objects."""
    source_columns = scenes.c["kind", "source"]
    object_columns = objects.c["concept", "id", "label", "score", "x1", "y1", "x2", "y2"]
    object_query = select(scenes.c.image_id, *object_columns, *source_columns).join_from(scenes, objects)
    object_query = object_query.where(objects.c.scene_id.in_(scene_ids)).order_by(objects.c.scene_id)
    relation_query = select(*relations.c["subject_id", "object_id", "predicate", "score"], *source_columns)
    relation_query = relation_query.join_from(scenes, relations).where(relations.c.scene_id.in_(scene_ids))
    object_rows = connection.execute(object_query).all()
    if used_concepts := {row[1] for row in object_rows}:
        graph.add_concepts(used_concepts)
        graph.add_scenes(object_rows, connection.execute(relation_query).all())
    return used_concepts


def _iterate_batches(
    connection: Connection, query: Select[*tuple[Any, ...]], description: str, batch_size: int = ROWS_PER_BATCH
) -> Iterator[Rows]:
    with (
        connection.execute(query.execution_options(yield_per=batch_size)) as result,
        tqdm(desc=f"Graph: {description}", unit=" rows", disable=None, leave=False, delay=1) as progress,
    ):
        for rows in result.partitions():
            yield rows
            progress.update(len(rows))
