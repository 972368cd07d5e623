"""A Neo4j database that holds users' data, or that two workspaces try to use."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psycopg
import pytest

from tests.store.examples import (
    assert_graph_equals_sql,
    build_photo,
    fill_store,
    only_servers,
    run_cypher,
    run_on_neo4j,
    set_counts,
)
from vrd.errors import VrdError
from vrd.services.removal import remove_model, remove_photos
from vrd.store import Store
from vrd.store.scenes.writing import store_predictions

pytestmark = only_servers

CREATE_USER_NODES = """
CREATE (i:Image {id: 'a', path: '/photos/a.jpg'})-[:HAS_OBJECT]->(o:Object {label: 'man', row_id: 2}),
(o)-[:INSTANCE_OF]->(c:Concept {name: 'man'})-[:PREDICATE {corpus: 'books'}]->(:Concept {name: 'horse'}),
(o)-[:RELATION]->(o), (i)-[:HAS_TAG]->(:Tag {key: 'k', value: 'v', pair: '["k", "v"]'}), (:Concept {name: 'cat'})"""
CREATE_USER_EDGES = """MATCH (i:Vrd:Image {id: 'a'}), (c:Vrd:Concept {name: 'cat'}), (theirs WHERE NOT theirs:Vrd)
CREATE (theirs)-[:SHOWS]->(i), (i)-[:HAS_OBJECT]->(theirs), (i)-[:HAS_TAG]->(theirs), (c)-[:PREDICATE]->(theirs)"""
READ_USER_DATA = """MATCH (n WHERE NOT n:Vrd AND NOT n:VrdWorkspace) OPTIONAL MATCH (n)-[e]-(other)
RETURN elementId(n), labels(n), n, elementId(e), elementId(other) ORDER BY elementId(n), elementId(e)"""


def open_sqlite_store(store, home):
    return Store(replace(store.settings, database_url=None, home=home))


def test_user_nodes_and_edges_are_preserved(store):
    run_on_neo4j(CREATE_USER_NODES)
    fill_store(store)
    run_on_neo4j(CREATE_USER_EDGES)
    user_data = run_cypher(store, READ_USER_DATA)
    assert len(user_data) == 6 * 4 + 9
    for change in (
        lambda: store_predictions(store, "model", [build_photo("a", ["cow"], metadata={"k": "v"})]),
        store.rebuild_graph,
        lambda: set_counts(store, "books", {}),
        lambda: remove_photos(store, ["a"]),
        lambda: remove_model(store, "model"),
        store.rebuild_graph,
    ):
        change()
        assert run_cypher(store, READ_USER_DATA) == user_data


def test_user_properties_on_vrd_nodes_are_preserved_and_not_matched_as_keys(store):
    store_predictions(store, "model", [build_photo("a", []), build_photo("b", []), build_photo("c")])
    store.update_graph()
    run_on_neo4j("MATCH (i:Image), (c:Concept) SET i.name = 'beach', c.id = 'new'")
    store_predictions(store, "model", [build_photo("new", ["beach"])])
    assert_graph_equals_sql(store)
    store.rebuild_graph()
    assert_graph_equals_sql(store)
    assert run_cypher(store, "MATCH (i:Image {name: 'beach'}) RETURN count(i)") == [(3,)]


def assert_rejected_until_takeover(first, second, cause):
    store_predictions(second, "model", [build_photo("z")])
    for attempt in (second.update_graph, second.rebuild_graph, lambda: second.run_cypher("RETURN 1")):
        with pytest.raises(VrdError, match=cause):
            attempt()
    assert_graph_equals_sql(first)
    second.rebuild_graph(take_over=True)
    assert_graph_equals_sql(second)
    with pytest.raises(VrdError, match=cause):
        first.run_cypher("RETURN 1")


def test_second_workspace_is_refused(store, tmp_path):
    fill_store(store)
    with open_sqlite_store(store, tmp_path / "second") as second:
        assert_rejected_until_takeover(store, second, "another workspace")


def test_copied_workspace_is_refused_but_a_moved_one_is_not(store, tmp_path):
    with open_sqlite_store(store, tmp_path / "first") as first:
        fill_store(first)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    (tmp_path / "first").rename(tmp_path / "moved")
    with open_sqlite_store(store, tmp_path / "moved") as moved, open_sqlite_store(store, tmp_path / "copy") as copy:
        store_predictions(moved, "model", [build_photo("c")])
        assert_rejected_until_takeover(moved, copy, "another copy of this workspace")


def test_copied_postgresql_database_is_refused(store):
    with Store(store.settings) as first:
        fill_store(first)
    url = store.settings.database_url
    with psycopg.connect(url, dbname="template1", autocommit=True) as server:
        server.execute("CREATE DATABASE copied TEMPLATE postgres")
        try:
            with Store(replace(store.settings, database_url=url.replace("/postgres", "/copied"))) as copy:
                assert_rejected_until_takeover(store, copy, "another copy of this workspace")
        finally:
            server.execute("DROP DATABASE copied WITH (FORCE)")


def test_exactly_one_of_concurrent_workspaces_claims_the_graph(store, tmp_path):
    for name in ("vrd_workspace", "vrd_image_key"):
        run_on_neo4j(f"DROP CONSTRAINT {name} IF EXISTS")
    barrier = threading.Barrier(3)

    def start_workspace(name):
        with open_sqlite_store(store, tmp_path / name) as thread_store:
            store_predictions(thread_store, "model", [build_photo(name)])
            barrier.wait()
            try:
                return run_cypher(thread_store, "MATCH (i:Image) RETURN i.id") == [(name,)]
            except VrdError as error:
                return "refused" if "another workspace" in str(error) else error

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(start_workspace, "xyz"), key=str) == [True, "refused", "refused"]
