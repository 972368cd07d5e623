"""Users' edges, labels and properties on `Object` nodes in Neo4j."""

import itertools
from contextlib import suppress

import pytest

from tests.store.examples import assert_graph_equals_sql, only_servers, run_cypher, run_on_neo4j
from vrd.scene import SceneGraph
from vrd.services.removal import remove_photos
from vrd.store.graph import consistency, neo4j_objects
from vrd.store.graph.neo4j_graph import Neo4jGraph
from vrd.store.graph.object_matching import ObjectNode, match_objects
from vrd.store.scenes.writing import StoredPhoto, store_predictions

# (label, x1) of boxes that are 20 pixels wide.
ORIGINAL = [("man", 0), ("man", 30), ("horse", 60), ("hat", 0)]
SHIFTED = [("hat", 2), ("horse", 62), ("man", 32), ("man", 2)]
ADD_USER_DATA = """
MATCH (first:Object {label: 'man', x1: 0.0}), (second:Object {label: 'man', x1: 30.0}), (horse:Object {label: 'horse'})
CREATE (:Person {name: 'Ann'})-[:IS {since: 2020}]->(first), (first)-[:OWNS]->(horse)
SET second.name = 'Bob', horse:Verified"""
READ_USER_DATA = """
MATCH (:Person {name: 'Ann'})-[:IS {since: 2020}]->(first)-[:OWNS]->(horse:Verified), (second:Vrd {name: 'Bob'})
UNWIND [first, second, horse] AS o RETURN o.label, o.x1, o:Object ORDER BY o.x1"""


def store_objects(store, objects, source="model"):
    """Store photo `a`, whose objects are related in a cycle."""
    labels, boxes = [label for label, _ in objects], [[x, 0, x + 20, 20] for _, x in objects]
    pairs = [(index, (index + 1) % len(objects)) for index in range(len(objects))]
    graph = SceneGraph("a", 100, 50, labels=labels, boxes=boxes, pairs=pairs, predicates=["near"] * len(pairs))
    store_predictions(store, source, [StoredPhoto("a", "/photos/a.jpg", graph)])


@pytest.fixture
def annotated_store(store):
    store_objects(store, ORIGINAL)
    store.update_graph()
    run_on_neo4j(ADD_USER_DATA)
    return store


@pytest.fixture
def warnings(monkeypatch):
    messages = []
    monkeypatch.setattr(neo4j_objects.log, "warning", lambda text, *values: messages.append(text % values))
    return messages


@only_servers
def test_user_data_is_reattached_to_matching_objects(annotated_store, warnings):
    store = annotated_store
    store_objects(store, SHIFTED, "other")
    store_objects(store, SHIFTED)
    for update in (store.update_graph, store.rebuild_graph):
        update()
        assert run_cypher(store, READ_USER_DATA) == [("man", 2, True), ("man", 32, True), ("horse", 62, True)]
        assert_graph_equals_sql(store)
    [(properties,)] = run_cypher(store, "MATCH (o:Verified) RETURN o")
    assert properties["source"] == "model" and not [key for key in properties if key.startswith("vrd_")]
    assert warnings == []


@only_servers
def test_unmatched_object_is_kept_reported_once_and_restored(annotated_store, warnings):
    store = annotated_store
    store_objects(store, [("man", 2), ("cow", 60), ("man", 75)])
    for update in (store.update_graph, store.rebuild_graph):
        update()
        assert run_cypher(store, READ_USER_DATA) == [("man", 2, True), ("man", 30, False), ("horse", 60, False)]
        assert_graph_equals_sql(store)
    [warning] = warnings
    assert warning.startswith("2 object(s)") and "'horse' in /photos/a.jpg" in warning
    remove_photos(store, ["a"])
    assert run_cypher(store, READ_USER_DATA) == [("man", 2, False), ("man", 30, False), ("horse", 60, False)]
    assert run_cypher(store, "MATCH (i:Image) RETURN i.id") == [] and warnings[1].startswith("1 object(s)")
    store_objects(store, SHIFTED, "other")
    assert run_cypher(store, READ_USER_DATA) == [("man", 2, True), ("man", 32, True), ("horse", 62, True)]


@only_servers
def test_users_relation_edge_is_kept(annotated_store):
    run_on_neo4j("MATCH (a {label: 'hat'}), (b:Verified) CREATE (a)-[:RELATION {predicate: 'on', source: 'me'}]->(b)")
    annotated_store.rebuild_graph()
    assert run_cypher(annotated_store, "MATCH (a:Object)-[{source: 'me'}]->(b:Object) RETURN a.label") == [("hat",)]
    assert consistency.find_differences(annotated_store) == []


@only_servers
@pytest.mark.parametrize("update", ["update_graph", "rebuild_graph"])
def test_update_interrupted_after_any_object_transaction_loses_nothing(annotated_store, monkeypatch, warnings, update):
    store, original_run = annotated_store, Neo4jGraph._run_transaction
    for interrupt_index in itertools.count():
        transaction_indices = itertools.count()

        def run_then_interrupt(graph, statement, indices=transaction_indices, index=interrupt_index, **parameters):
            rows = original_run(graph, statement, **parameters)
            if "Object" in statement and next(indices) == index:
                raise KeyboardInterrupt
            return rows

        offset = interrupt_index % 3
        store_objects(store, [(label, x + offset) for label, x in ORIGINAL])
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Neo4jGraph, "_run_transaction", run_then_interrupt)
            getattr(store, update)()
            break
        assert run_cypher(store, READ_USER_DATA) == [(label, x + offset, True) for label, x in ORIGINAL[:3]]
        assert run_cypher(store, "MATCH (o:Object)-[:RELATION]->(:Object) RETURN count(DISTINCT o), count(*)") == [
            (4, 4)
        ]
    assert interrupt_index >= 5 and warnings == []


def build_node(node_id, box, *, row_id=0, source="model", label="man", image_size=(100, 100)):
    return ObjectNode(node_id, row_id, source, label, label, box, image_size)


@pytest.mark.parametrize(
    ("new_objects", "expected"),
    [
        ([build_node("far", [4, 0, 14, 10])], None),
        ([build_node("diagonal", [20, 20, 30, 30])], None),
        ([build_node("other class", [0, 0, 10, 10], label="cow")], None),
        ([build_node("resized", [0, 0, 30, 30], image_size=(300, 300))], "resized"),
        ([build_node("near", [2, 0, 12, 10]), build_node("nearest", [1, 0, 11, 10])], "nearest"),
        ([build_node("other source", [0, 0, 10, 10], source="b"), build_node("own", [2, 0, 12, 10])], "own"),
        ([build_node("duplicate", [0, 0, 10, 10]), build_node("same row", [0, 0, 10, 10], row_id=7)], "same row"),
    ],
)
def test_matching_criteria(new_objects, expected):
    assert match_objects([build_node("old", [0, 0, 10, 10], row_id=7)], new_objects).get("old") == expected


def test_matching_is_one_to_one():
    old_objects = [build_node("near", [2, 0, 12, 10]), build_node("nearest", [1, 0, 11, 10])]
    assert match_objects(old_objects, [build_node("new", [0, 0, 10, 10])]) == {"nearest": "new"}
