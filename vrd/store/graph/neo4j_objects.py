"""Removing `Object` nodes from Neo4j without losing the edges, labels and properties that users gave them.

A node with user data is detached instead of deleted: it loses vrd's edges and the label `Object`. Once the new scene
graphs are written, it replaces the node of the matching object. All state is in the graph and each step is atomic, so
an interrupted update loses nothing.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import batched
from typing import Any

from vrd.store.graph.engine import OBJECT_COLUMNS
from vrd.store.graph.object_matching import ObjectNode, match_objects

log = logging.getLogger(__name__)

# A photo has hundreds of objects and relations, and a transaction must fit in the server's memory.
IMAGES_PER_TRANSACTION = 200
OBJECTS_PER_TRANSACTION = 10_000

HAS_DETACHED_OBJECTS = "EXISTS { (:VrdDetachedObject) }"
# Whether `e`, between the object `o` and `other`, is an edge that vrd wrote.
IS_OWN_EDGE = """CASE type(e)
    WHEN 'RELATION' THEN other:Vrd AND coalesce(e.source = o.source AND e.kind = o.kind, false)
    WHEN 'HAS_OBJECT' THEN other:VrdImage WHEN 'INSTANCE_OF' THEN other:VrdConcept ELSE false END"""
HAS_USER_DATA = f"""(size(labels(o)) > 2 OR any(key IN keys(o) WHERE NOT key IN {list(OBJECT_COLUMNS[2:])})
    OR EXISTS {{ (o)-[e]-(other) WHERE NOT {IS_OWN_EDGE} }})"""

# Follows a clause that binds `o` and `concept`.
DELETE_UNLESS_USER_DATA = f"""
WITH o, concept, CASE WHEN {HAS_USER_DATA} THEN elementId(o) END AS kept_id
FOREACH (_ IN CASE WHEN kept_id IS NULL THEN [1] ELSE [] END | DETACH DELETE o)
RETURN count(*), collect(DISTINCT concept), collect(DISTINCT kept_id)"""

DETACH = f"""
UNWIND $node_ids AS node_id MATCH (o) WHERE elementId(o) = node_id
WITH o, head([(i:VrdImage)-[:HAS_OBJECT]->(o) | i]) AS i, head([(o)-[:INSTANCE_OF]->(c:VrdConcept) | c]) AS c
SET o:VrdDetachedObject, o.vrd_unreported = true, o.vrd_concept = c.name,
    o.vrd_image_id = i.id, o.vrd_image_path = i.path, o.vrd_image_size = [coalesce(i.width, 0), coalesce(i.height, 0)]
REMOVE o:Object
WITH o MATCH (o)-[e]-(other) WHERE {IS_OWN_EDGE}
DELETE e"""

# Both return an image id and the fields of ObjectNode. The filter skips nodes whose values were edited by hand.
NODE_FIELDS = "elementId(o), o.row_id, o.source, o.label"
BOX = "[o.x1, o.y1, o.x2, o.y2]"
READ_DETACHED = f"""
MATCH (o:VrdDetachedObject) WHERE o.vrd_image_id IN $image_ids
    AND all(value IN {BOX} + [o.row_id] WHERE value IS :: INTEGER NOT NULL | FLOAT NOT NULL)
RETURN o.vrd_image_id, {NODE_FIELDS}, o.vrd_concept, {BOX}, o.vrd_image_size"""
READ_CURRENT = f"""
MATCH (i:VrdImage)-[:HAS_OBJECT]->(o:Vrd:Object)-[:INSTANCE_OF]->(c:VrdConcept) WHERE i.id IN $image_ids
RETURN i.id, {NODE_FIELDS}, c.name, {BOX}, [i.width, i.height]"""

# The subquery runs once per match and sees the earlier runs' edges, so a relation between two matches moves twice.
REATTACH = f"""
UNWIND $matches AS node_ids
CALL {{
    WITH node_ids
    MATCH (kept) WHERE elementId(kept) = node_ids[0]
    MATCH (i:VrdImage)-[:HAS_OBJECT]->(o)-[:INSTANCE_OF]->(c:VrdConcept)
    WHERE elementId(o) = node_ids[1] AND NOT {HAS_USER_DATA}
    CREATE (i)-[:HAS_OBJECT]->(kept)-[:INSTANCE_OF]->(c)
    WITH kept, o, properties(o) AS new_properties
    CALL {{
        WITH kept, o MATCH (o)-[e:RELATION]->(other)
        CREATE (kept)-[copy:RELATION]->(other) SET copy = properties(e)
    }}
    CALL {{
        WITH kept, o MATCH (other)-[e:RELATION]->(o)
        CREATE (other)-[copy:RELATION]->(kept) SET copy = properties(e)
    }}
    DETACH DELETE o
    SET kept:Object, kept += new_properties
    REMOVE kept:VrdDetachedObject, kept.vrd_unreported, kept.vrd_concept,
        kept.vrd_image_id, kept.vrd_image_path, kept.vrd_image_size
}}"""

UNREPORTED = "MATCH (o:VrdDetachedObject) WHERE o.vrd_unreported"


class Neo4jObjects:
    """The object removals of one update. `run_transaction` runs a write statement and returns its rows."""

    def __init__(self, run_transaction: Callable[..., list[list[Any]]]) -> None:
        self._run_transaction = run_transaction
        self.has_detached = False
        self._changed_image_ids: set[str] | None = set()  # None: all images

    def remove_image_objects(self, image_ids: Collection[str]) -> set[str]:
        """Remove the objects of these images, and return their concepts."""
        if self._changed_image_ids is not None:
            self._changed_image_ids.update(image_ids)
        match = """UNWIND $image_ids AS id
        MATCH (:VrdImage {id: id})-[:HAS_OBJECT]->(o:Vrd:Object)-[:INSTANCE_OF]->(c:VrdConcept)
        WITH o, c.name AS concept"""
        batches = batched(image_ids, IMAGES_PER_TRANSACTION, strict=False)
        return {concept for batch in batches for concept in self._remove_objects(match, image_ids=batch)[1]}

    def remove_all_objects(self) -> None:
        self._changed_image_ids = None
        match = f"MATCH (o:Vrd:Object) WITH o, null AS concept LIMIT {OBJECTS_PER_TRANSACTION}"
        while self._remove_objects(match)[0]:
            pass

    def reattach_objects(self) -> None:
        """Restore the changed images' detached objects that have a match, and report the newly unmatched ones."""
        if not self.has_detached:
            return
        changed = self._changed_image_ids
        detached = self._run_transaction("MATCH (o:VrdDetachedObject) RETURN DISTINCT o.vrd_image_id")
        image_ids = (image_id for (image_id,) in detached if changed is None or image_id in changed)
        for batch in batched(image_ids, IMAGES_PER_TRANSACTION, strict=False):
            old, new = self._read_objects(READ_DETACHED, batch), self._read_objects(READ_CURRENT, batch)
            matches = [pair for image_id in old for pair in match_objects(old[image_id], new[image_id]).items()]
            self._run_transaction(REATTACH, matches=matches)
        self._log_unmatched_objects()

    def _remove_objects(self, match: str, **parameters: Any) -> tuple[int, list[str]]:
        """Delete or detach the objects that the clause `match` binds. Returns their count and their concepts."""
        [[object_count, concepts, kept_ids]] = self._run_transaction(match + DELETE_UNLESS_USER_DATA, **parameters)
        if kept_ids:
            self._run_transaction(DETACH, node_ids=kept_ids)
            self.has_detached = True
        return object_count, concepts

    def _read_objects(self, statement: str, image_ids: Collection[str]) -> dict[str, list[ObjectNode]]:
        objects_by_image = defaultdict(list)
        for image_id, *fields in self._run_transaction(statement, image_ids=image_ids):
            objects_by_image[image_id].append(ObjectNode(*fields))
        return objects_by_image

    def _log_unmatched_objects(self) -> None:
        query = f"{UNREPORTED} RETURN count(o), min([o.label, o.vrd_image_path])"
        [[object_count, example]] = self._run_transaction(query)
        if not object_count:
            return
        log.warning(
            "%d object(s) with your own edges, labels or properties in Neo4j are no longer in their photo's graph, "
            "such as '%s' in %s. Their nodes are kept: MATCH (o:VrdDetachedObject) RETURN o",
            object_count,
            *example,
        )
        for _ in range(0, object_count, OBJECTS_PER_TRANSACTION):
            self._run_transaction(f"{UNREPORTED} WITH o LIMIT {OBJECTS_PER_TRANSACTION} REMOVE o.vrd_unreported")
