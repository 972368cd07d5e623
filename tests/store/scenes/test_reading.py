import json
from dataclasses import replace

import pytest

from tests.store.examples import build_photo, run_sql, set_counts
from vrd.errors import VrdError
from vrd.kb.counts import read_count_table
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.store.scenes import reading as stored
from vrd.store.scenes.writing import store_annotations, store_predictions, update_photos
from vrd.store.sql import columns

NOON = "2024-05-01T12:00:00"


def test_graphs_round_trip_through_the_store(store, monkeypatch):
    monkeypatch.setattr(stored, "SCENES_PER_BATCH", 2)
    given = [
        build_photo("c", split="val", taken=NOON, metadata={"site": "é"}),
        build_photo("a", []),
        build_photo("b", ["x", "y", "z"]),
    ]
    store_annotations(store, "d", given)
    store_predictions(store, "m", [build_photo("a", ["other"])])
    c, a, b = (p._replace(graph=replace(p.graph, image=p.path), metadata=p.metadata or {}) for p in given)
    assert list(stored.read_photos(store, "d")) == [c, a, b]
    assert list(stored.read_photos(store, "d", ["b", "c", "missing", "a", "b"])) == [b, c, a]


def test_only_the_same_model_and_settings_count_as_predicted(store):
    store_annotations(store, "m", [build_photo("a")])
    store_predictions(store, "m", [build_photo("b", ["dog"])], settings="low")
    store_predictions(store, "m", [build_photo("c")], settings="high")
    store_predictions(store, "other", [build_photo("d")], settings="low")
    found = stored.read_predicted_graphs(store, "m", "low", "abcde")
    assert {image: graph.labels for image, graph in found.items()} == {"b": ["dog"]}
    assert stored.read_predicted_graphs(store, "m", "", "abcde") == {}


def test_time_and_metadata_are_preserved_unless_given(store):
    store_predictions(store, "m", [build_photo("a", taken=NOON, metadata={"site": "x", "camera": "1", "note": "old"})])
    store_predictions(store, "m", [build_photo("a", ["dog"], metadata={"site": "y"})])
    update_photos(store, [build_photo("a", ["cat"], path="/moved.jpg", metadata={"note": ""}), build_photo("unknown")])
    assert stored.list_photos(store) == [("a", "/moved.jpg", 100, 50, NOON, {"camera": "1", "site": "y"}, ["m"], 1)]
    assert run_sql(store, "SELECT label FROM objects") == [("dog",)]


def test_update_without_changes_adds_nothing_to_the_change_log(store):
    same = [build_photo("a", taken=NOON, metadata={"site": "x"})]
    store_predictions(store, "m", same)
    store.update_graph()
    update_photos(store, same)
    assert run_sql(store, "SELECT * FROM changed_images") == []


def test_default_source_is_the_last_model_or_the_only_dataset(store):
    with pytest.raises(VrdError, match="vrd predict"):
        stored.choose_source(store)
    store_annotations(store, "d", [build_photo("a"), build_photo("a"), build_photo("b")])
    assert stored.choose_source(store) == "d"
    store_annotations(store, "e", [build_photo("a")])
    with pytest.raises(VrdError, match=r"several.*d, e"):
        stored.choose_source(store)
    for name in "mnm":
        store_predictions(store, name, [build_photo("c")])
    store_annotations(store, "e", [build_photo("a")])
    assert stored.get_default_source(store) == "m"
    assert stored.list_graph_sources(store)[:3] == [("d", "annotated", 2), ("e", "annotated", 1), ("m", "predicted", 1)]
    with pytest.raises(VrdError, match=r"'x'.*d, e, m, n"):
        stored.choose_source(store, "x")


def test_photos_are_paged_by_path(store):
    store_predictions(store, "m", map(build_photo, "dbca"))
    store_annotations(store, "d", map(build_photo, "eb"))
    assert [entry.id for entry in stored.list_photos(store, "m", offset=1, limit=2)] == ["b", "c"]
    assert [entry.sources for entry in stored.list_photos(store, "d")] == [["d", "m"], ["d"]]
    assert [stored.count_photos(store, source) for source in (None, "m", "d")] == [5, 4, 2]


def test_count_table_preserves_special_strings(store, monkeypatch):
    monkeypatch.setattr(columns, "ROWS_PER_CHUNK", 2)
    assert read_count_table(store).num_rows == 0
    names = ["", "NULL", "\\N", "nan", "7", 'a "b", c', "two\nlines\r", "\\.", "馬"]
    set_counts(store, "books", {(name, "on", name): 2**40 + n for n, name in enumerate(names)})
    set_counts(store, "other", {("man", "ride", "horse"): 1})
    rows = [tuple(row.values()) for row in read_count_table(store, ["books", "100%'s"]).to_pylist()]
    assert rows == sorted(("books", name, "on", name, 2**40 + n) for n, name in enumerate(names))


def test_source_name_shipped_resolves_to_the_bundled_model(store):
    store_predictions(
        store, name := json.loads((SHIPPED_MODEL_DIRECTORY / "model.json").read_bytes())["name"], [build_photo("a")]
    )
    assert stored.choose_source(store, "shipped") == name
