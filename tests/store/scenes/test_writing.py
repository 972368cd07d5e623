import pytest

from tests.store.examples import OBJECTS, assert_graph_equals_sql, build_photo, run_cypher, run_sql
from vrd.errors import VrdError
from vrd.store.scenes.writing import store_annotations, store_predictions


def read_labels(store):
    return run_sql(store, f"SELECT image_id, source, label FROM {OBJECTS} ORDER BY 1, 2, 3")


def test_every_object_is_stored_and_linked_to_its_concept(store):
    store_predictions(store, "m", [build_photo("a", ["men", "horses", "glasses"]), build_photo("empty", [])])
    linked = "MATCH (o:Object {kind: 'predicted', source: 'm'})-[:INSTANCE_OF]->(c:Concept)"
    assert run_cypher(store, f"{linked} RETURN o.label, c.name ORDER BY o.label") == [
        ("glasses", "glasses"),
        ("horses", "horse"),
        ("men", "man"),
    ]
    related = "MATCH (s:Object)-[r:RELATION]->(o:Object) RETURN s.label, r.predicate, o.label, r.score"
    assert run_cypher(store, related) == [("men", "ride", "horses", 0.75)]
    assert run_cypher(store, "MATCH (i:Image) RETURN i.id ORDER BY i.id") == [("a",), ("empty",)]


def test_prediction_replaces_only_that_models_graph(store):
    store_annotations(store, "m", [build_photo("a", ["truth"])])
    store_predictions(store, "other", [build_photo("a", ["cat"])])
    store_predictions(store, "m", [build_photo("a")])
    store_predictions(store, "m", [build_photo("a", ["dog"])])
    assert read_labels(store) == [("a", "m", "dog"), ("a", "m", "truth"), ("a", "other", "cat")]
    assert run_sql(store, "SELECT * FROM relations") == []


def test_moved_or_copied_photo_is_one_image(store):
    store_predictions(store, "m", [build_photo("a", ["dog"], path="/old.jpg")])
    store_predictions(
        store, "m", [build_photo("a", ["dog"], path="/copy.jpg"), build_photo("a", ["dog"], path="/new.jpg")]
    )
    assert run_sql(store, "SELECT id, path FROM images") == [("a", "/new.jpg")]
    assert read_labels(store) == [("a", "m", "dog")]


def test_edited_photo_keeps_its_id_and_loses_its_computed_graphs(store):
    for model in ("m", "other"):
        store_predictions(store, model, [build_photo("before", path="/a.jpg")])
    store.update_graph()
    store_predictions(store, "m", [build_photo("after", ["dog"], path="/a.jpg")])
    assert read_labels(store) == [("before", "m", "dog")]
    assert_graph_equals_sql(store)


def test_storing_a_dataset_replaces_all_its_graphs(store):
    store_annotations(
        store, "d", [build_photo("a", split="train"), build_photo("b", split="train"), build_photo("c", split="test")]
    )
    store_predictions(store, "m", [build_photo("b")])
    store_annotations(store, "d", [build_photo("c", split="val"), build_photo("c", split="test")])
    assert run_sql(store, "SELECT image_id, split FROM scenes WHERE kind = 'annotated' ORDER BY id") == [
        ("c", "val"),
        ("c", "test"),
    ]
    assert run_sql(store, "SELECT id FROM images ORDER BY id") == [("b",), ("c",)]


def test_failed_dataset_write_is_rolled_back(store):
    def generate_then_fail():
        yield build_photo("b")
        raise OSError("unreadable")

    store_annotations(store, "d", [build_photo("a", ["dog"])])
    with pytest.raises(OSError, match="unreadable"):
        store_annotations(store, "d", generate_then_fail())
    assert read_labels(store) == [("a", "d", "dog")]


@pytest.mark.parametrize("order", [1, -1])
def test_boxes_are_scaled_to_the_file_size_in_either_write_order(store, order):
    for write, size in [(store_annotations, (400, 100)), (store_predictions, (200, 200))][::order]:
        write(store, "source", [build_photo("a", ["dog"], size=size)])
        store.update_graph()
    boxes = "MATCH (i:Image)-[:HAS_OBJECT]->(o:Object) RETURN i.width, i.height, o.x2, o.y2"
    assert run_cypher(store, boxes) == [(200, 200, 100, 100)] * 2


@pytest.mark.parametrize("setup", ["servers"], indirect=True)
def test_bulk_insert_avoids_sequential_scans_with_stale_statistics(store):
    def count_sequential_scans():
        with store.write() as connection:
            connection.exec_driver_sql("SELECT pg_stat_force_next_flush()")
        return run_sql(store, "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'scenes'")[0][0]

    store_predictions(store, "m", [build_photo("first")])
    with store.write() as connection:
        connection.exec_driver_sql("ANALYZE")
    before = count_sequential_scans()
    store_predictions(store, "m", [build_photo(f"{number}") for number in range(100)])
    assert count_sequential_scans() - before < 10


def test_non_unicode_file_name_is_rejected(store):
    with pytest.raises(VrdError, match=r"caf.*rename"):
        store_predictions(store, "m", [build_photo("a", path="/caf\udce9.jpg")])
