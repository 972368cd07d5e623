"""Sample data and assertion helpers for tests of a store."""

import os
import re
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
from sqlalchemy import delete

from tests.servers import create_neo4j_driver
from vrd.scene import SceneGraph
from vrd.store.scenes.writing import StoredPhoto, store_predictions
from vrd.store.sql.bulk import insert_rows
from vrd.store.sql.changes import log_changed_pairs
from vrd.store.sql.text_tables import triplet_counts

only_servers = pytest.mark.parametrize("setup", ["servers"], indirect=True)
only_embedded = pytest.mark.parametrize("setup", ["embedded"], indirect=True)

OBJECTS = "scenes s JOIN objects o ON o.scene_id = s.id"
EQUIVALENT_QUERIES = {
    "MATCH (c:Concept) RETURN c.name": """
        SELECT subject FROM triplet_counts UNION SELECT object FROM triplet_counts UNION SELECT concept FROM objects""",
    "MATCH (s:Concept)-[p:PREDICATE]->(o:Concept) RETURN p.corpus, s.name, p.name, o.name, p.count, p.probability": """
        SELECT *, CAST(count AS DOUBLE PRECISION) / sum(count) OVER (PARTITION BY corpus, subject, object)
        FROM triplet_counts""",
    "MATCH (i:Image) RETURN i.id, i.path, i.width, i.height, i.taken": "SELECT * FROM images",
    "MATCH (i:Image)-[:HAS_TAG]->(t:Tag) RETURN i.id, t.key, t.value": "SELECT * FROM image_metadata",
    "MATCH (t:Tag) RETURN t.key, t.value": "SELECT DISTINCT key, value FROM image_metadata",
    "MATCH (o:Object) RETURN o.row_id": "SELECT id FROM objects",
    """MATCH (i:Image)-[:HAS_OBJECT]->(o:Object)-[:INSTANCE_OF]->(c:Concept)
    RETURN i.id, c.name, o.row_id, o.label, o.score, o.x1, o.y1, o.x2, o.y2, o.kind, o.source""": f"""
        SELECT image_id, concept, o.id, label, score, x1, y1, x2, y2, kind, source FROM {OBJECTS}""",
    "MATCH (s:Object)-[r:RELATION]->(o:Object) RETURN s.row_id, r.predicate, o.row_id, r.score, r.kind, r.source": """
        SELECT subject_id, predicate, object_id, score, kind, source
        FROM scenes s JOIN relations r ON r.scene_id = s.id""",
}


def run_cypher(store, query, **parameters):
    return [tuple(row) for row in store.run_cypher(query, parameters).rows]


def run_sql(store, query):
    return [tuple(row) for row in store.run_sql(query).rows]


def run_on_neo4j(statement):
    """Run `statement` directly on the test server, as another client would."""
    with create_neo4j_driver(os.environ) as driver:
        driver.execute_query(statement)


def assert_graph_equals_sql(store):
    for cypher_query, sql_query in EQUIVALENT_QUERIES.items():
        assert Counter(run_cypher(store, cypher_query)) == Counter(run_sql(store, sql_query)), cypher_query


def assert_one_line_error(outcome, cause):
    assert (outcome.status, outcome.out) == (1, "")
    assert re.fullmatch(f"error: .*({cause}).*\n", outcome.err), outcome.err


def run_with_file_size_limit(max_bytes, *arguments):
    """Run a command whose writes fail, as on a full disk, beyond `max_bytes` bytes of any file."""
    set_limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes}, {max_bytes}))"
    code = f"import resource, vrd.cli.main; {set_limit}; vrd.cli.main.run()"
    process = subprocess.run([sys.executable, "-B", "-c", code, *map(str, arguments)], capture_output=True, text=True)
    return SimpleNamespace(status=process.returncode, out=process.stdout, err=process.stderr)


def fill_store(store):
    set_counts(store, "books", {("man", "ride", "horse"): 3, ("man", "feed", "horse"): 1, ("cat", "on", "mat"): 2})
    store_predictions(store, "model", [build_photo("a"), build_photo("b", ["dog", "ball"], "chase")])
    store.update_graph()


def inject_before_call(monkeypatch, owner, method, action):
    """Call `action` once, before the next call of the attribute `method` of `owner`."""
    original = getattr(owner, method)

    def call_with_action(*arguments, **options):
        monkeypatch.setattr(owner, method, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, call_with_action)


def set_counts(store, corpus, counts):
    """Replace the counts of `corpus` with `{(subject, predicate, object): count}`."""
    table = triplet_counts
    with store.write() as connection:
        removal = (
            delete(table).where(table.c.corpus == corpus).returning(*table.c["subject", "predicate", "object", "count"])
        )
        before = {(tuple(triplet), count) for *triplet, count in connection.execute(removal)}
        insert_rows(connection, table, [(corpus, *triplet, count) for triplet, count in counts.items()])
        log_changed_pairs(connection, [(corpus, s, o) for (s, _, o), _ in before ^ set(counts.items())])


def build_photo(name, labels=("man", "horse"), predicate="ride", *, path=None, size=(100, 50), split=None, **fields):
    """A photo whose every box is its top-left quarter, and whose first object is related to the second."""
    has_relation = len(labels) > 1
    graph = SceneGraph(
        name,
        *size,
        labels=labels,
        boxes=[[0, 0, size[0] / 2, size[1] / 2]] * len(labels),
        pairs=[(0, 1)] * has_relation,
        predicates=[predicate] * has_relation,
        relation_scores=[0.75] * has_relation,
    )
    return StoredPhoto(name, path or f"/photos/{name}.jpg", graph, split, **fields)
