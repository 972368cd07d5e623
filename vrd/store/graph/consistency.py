"""Compares the graph with SQL. It shares no queries with the projection, so that it can detect its bugs."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import Connection, text

from vrd.errors import VrdError
from vrd.store.graph.engine import restrict_to_vrd_nodes
from vrd.store.graph.projection import read_clean_version
from vrd.store.results import convert_decimal
from vrd.store.store import Store

# Both stores are compared one key range at a time, to bound memory.
KEYS_PER_PAGE = {"images": 10_000, "triplet_counts": 200_000}
LAST_KEY = "\U0010ffff"
MAX_ATTEMPTS = 3
MAX_EXAMPLE_LENGTH = 200


class Comparison(NamedTuple):
    """Equivalent Cypher and SQL queries for one entity type, paginated by the column `key` of `table`."""

    name: str
    cypher_query: str
    sql_query: str
    table: str = "images"
    key: str = "id"


CYPHER_IMAGE_RANGE = "WHERE i.id >= $low AND i.id < $high"
SQL_IMAGE_RANGE = "WHERE image_id >= :low AND image_id < :high"
COMPARISONS = [
    Comparison(
        "photos",
        f"MATCH (i:Image) {CYPHER_IMAGE_RANGE} RETURN i.id, i.path, i.width, i.height, i.taken",
        "SELECT id, path, width, height, taken FROM images WHERE id >= :low AND id < :high",
    ),
    Comparison(
        "tags",
        f"MATCH (i:Image)-[:HAS_TAG]->(t:Tag) {CYPHER_IMAGE_RANGE} RETURN i.id, t.key, t.value",
        f"SELECT image_id, key, value FROM image_metadata {SQL_IMAGE_RANGE}",
    ),
    Comparison(
        "objects",
        f"""MATCH (i:Image)-[:HAS_OBJECT]->(o:Object)-[:INSTANCE_OF]->(c:Concept) {CYPHER_IMAGE_RANGE}
        RETURN i.id, o.label, c.name, o.row_id, o.score, o.x1, o.y1, o.x2, o.y2, o.kind, o.source""",
        f"""SELECT image_id, label, concept, o.id, score, x1, y1, x2, y2, kind, source
        FROM scenes s JOIN objects o ON o.scene_id = s.id {SQL_IMAGE_RANGE}""",
    ),
    Comparison(
        "relations",
        f"""MATCH (i:Image)-[:HAS_OBJECT]->(s:Object)-[r:RELATION]->(o:Object) {CYPHER_IMAGE_RANGE}
        AND r.source = s.source AND r.kind = s.kind
        RETURN i.id, s.row_id, r.predicate, o.row_id, r.score, r.kind, r.source""",
        f"""SELECT image_id, subject_id, predicate, object_id, score, kind, source
        FROM scenes s JOIN relations r ON r.scene_id = s.id {SQL_IMAGE_RANGE}""",
    ),
    Comparison(
        "predicates",
        """MATCH (s:Concept)-[p:PREDICATE]->(o:Concept) WHERE s.name >= $low AND s.name < $high
        AND p.corpus IS NOT NULL RETURN s.name, p.name, o.name, p.corpus, p.count, p.probability""",
        """SELECT subject, predicate, object, corpus, count, CAST(count AS DOUBLE PRECISION)
        / CAST(sum(count) OVER (PARTITION BY subject, object, corpus) AS DOUBLE PRECISION)
        FROM triplet_counts WHERE subject >= :low AND subject < :high""",
        "triplet_counts",
        "subject",
    ),
]
# Nodes that the queries above cannot reach.
ORPHAN_QUERIES = {
    "objects": "MATCH (n:Object) WHERE NOT EXISTS {MATCH (:Image)-[:HAS_OBJECT]->(n)} RETURN count(*)",
    "concepts": "MATCH (n:Concept) WHERE NOT EXISTS {MATCH (n)-[]-()} RETURN count(*)",
    "tags": "MATCH (n:Tag) WHERE NOT EXISTS {MATCH (n)-[]-()} RETURN count(*)",
}
# On a shared Neo4j, users' edges keep an Image node after its photo is removed.
USER_REFERENCED_IMAGES = """MATCH (i:Image)-[e]-(other) WHERE NOT (other:Vrd AND type(e) IN ['HAS_OBJECT', 'HAS_TAG'])
RETURN DISTINCT i.id"""


def find_differences(store: Store) -> list[str]:
    """Update the graph, and return a message for each difference from SQL."""
    for _ in range(MAX_ATTEMPTS):
        store.run_cypher("RETURN 1")
        with store.read() as connection:
            version = read_clean_version(connection)
            differences = [line for comparison in COMPARISONS for line in _compare_rows(store, connection, comparison)]
        orphans = {name: _query_graph(store, query)[0][0] for name, query in ORPHAN_QUERIES.items()}
        differences += [f"{name}: {count:,} orphan nodes in the graph" for name, count in orphans.items() if count]
        with store.read() as connection:
            if not differences or (version and version == read_clean_version(connection)):
                return differences
    raise VrdError("other commands keep updating the stores; try again when they have finished")


def _compare_rows(store: Store, connection: Connection, comparison: Comparison) -> Iterator[str]:
    may_retain = store.settings.neo4j_url and comparison is COMPARISONS[0]
    retained_ids = {row[0] for row in _query_graph(store, USER_REFERENCED_IMAGES)} if may_retain else ()
    counts: Counter[str] = Counter()
    examples: dict[str, object] = {}
    for low, high in pairwise(["", *_find_page_starts(connection, comparison), LAST_KEY]):
        rows = connection.execute(text(comparison.sql_query), {"low": low, "high": high})
        sql_rows = Counter(tuple(map(convert_decimal, row)) for row in rows)
        graph_rows = Counter(_query_graph(store, comparison.cypher_query, low=low, high=high))
        extra = Counter({row: count for row, count in (graph_rows - sql_rows).items() if row[0] not in retained_ids})
        for side, unmatched in (("SQL", sql_rows - graph_rows), ("the graph", extra)):
            if unmatched:
                counts[side] += unmatched.total()
                examples.setdefault(side, next(iter(unmatched)))
    for side, count in counts.items():
        yield f"{comparison.name}: {count:,} only in {side}, such as {examples[side]!s:.{MAX_EXAMPLE_LENGTH}}"


def _find_page_starts(connection: Connection, comparison: Comparison) -> list[str]:
    key = comparison.key
    numbered = f"SELECT {key} AS start, row_number() OVER (ORDER BY {key}) AS n FROM {comparison.table}"
    query = text(f"SELECT DISTINCT start FROM ({numbered}) AS numbered WHERE n % :size = 0 ORDER BY start")
    return list(connection.scalars(query, {"size": KEYS_PER_PAGE[comparison.table]}))


def _query_graph(store: Store, query: str, **parameters: str) -> list[tuple[object, ...]]:
    return [tuple(row) for row in store.run_cypher(restrict_to_vrd_nodes(query, store.settings), parameters).rows]
