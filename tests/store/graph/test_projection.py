import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from benchmarks.stores import connect_to_graph
from tests.store.examples import (
    assert_graph_equals_sql,
    build_photo,
    fill_store,
    inject_before_call,
    only_servers,
    run_cypher,
    run_on_neo4j,
    run_sql,
    set_counts,
)
from vrd.store import Store
from vrd.store.graph import ladybug_graph, neo4j_graph
from vrd.store.scenes.writing import store_annotations, store_predictions, update_photos

CRASHING_UPDATE = """
import os, sys
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.graph import ladybug_graph, neo4j_graph

for graph in (ladybug_graph.LadybugGraph, neo4j_graph.Neo4jGraph):
    setattr(graph, sys.argv[1], lambda *_: os._exit(9))
Store(Settings.from_environment()).update_graph()
"""


def test_probability_is_normalized_per_pair_and_corpus(store):
    fill_store(store)
    set_counts(store, "captions", {("man", "ride", "horse"): 5})
    edges = "MATCH (:Concept {name: 'man'})-[p:PREDICATE]->(:Concept {name: 'horse'})"
    assert run_cypher(store, f"{edges} RETURN p.corpus, p.name, p.count, p.probability ORDER BY p.count") == [
        ("books", "feed", 1, 0.25),
        ("books", "ride", 3, 0.75),
        ("captions", "ride", 5, 1.0),
    ]


@pytest.mark.parametrize(
    ("setup", "bulk_threshold"),
    [("embedded", 0), ("embedded", 2), ("embedded", 200), ("servers", 0)],
    indirect=["setup"],
)
def test_graph_equals_sql_after_random_changes(store, bulk_threshold, monkeypatch):
    monkeypatch.setattr(ladybug_graph, "BULK_ROW_THRESHOLD", bulk_threshold)
    monkeypatch.setattr(neo4j_graph, "ROWS_PER_TRANSACTION", 5)
    generator = random.Random(0)
    nouns = ["man", "men", "horse", "dog", "o'clock", "café", "tree", "hat"]

    def generate_photos():
        names = generator.sample("abcdef", generator.randrange(4))
        return [
            build_photo(
                name,
                generator.choices(nouns, k=generator.randrange(4)),
                path=generator.choice("uvwxyz"),
                taken=generator.choice([None, None, "2024-05-01T10:00:00", "2025-01-31T23:59:59"]),
                metadata={generator.choice(["site", "a=b"]): generator.choice(["", *nouns])},
            )
            for name in names
        ]

    for _ in range(10):
        triplets = [
            (generator.choice(nouns), generator.choice(["on", "by"]), generator.choice(nouns)) for _ in range(4)
        ]
        set_counts(store, generator.choice("xy"), {triplet: generator.randint(1, 3) for triplet in triplets})
        store_predictions(store, generator.choice("mn"), generate_photos())
        store_annotations(store, generator.choice("mn"), generate_photos())
        update_photos(store, generate_photos())
        assert_graph_equals_sql(store)
    store.rebuild_graph()
    assert_graph_equals_sql(store)


def test_graph_equals_sql_after_most_pairs_change(store):
    fill_store(store)
    for first in (0, 700):
        set_counts(store, "books", {("man", "own", f"thing {n}"): 1 + first for n in range(first, first + 1500)})
        assert_graph_equals_sql(store)


def test_update_clears_the_change_log_and_skips_unchanged_photos(store):
    fill_store(store)
    engine_ids = "MATCH (:Image {id: 'b'})-[:HAS_OBJECT]->(o:Object) RETURN id(o) ORDER BY o.label"

    def get_engine_ids():
        with connect_to_graph(store) as connection:
            return [
                list(row) for row in (connection.run if store.settings.neo4j_url else connection.execute)(engine_ids)
            ]

    before = get_engine_ids()
    store_predictions(store, "model", [build_photo("a", ["cow"])])
    store.update_graph()
    assert get_engine_ids() == before != []
    assert run_sql(store, "SELECT image_id FROM changed_images UNION SELECT corpus FROM changed_pairs") == []


@pytest.mark.parametrize("step", ["add_predicates", "add_scenes", "delete_orphans"])
def test_query_updates_the_graph_after_a_crash(store, step):
    fill_store(store)
    set_counts(store, "books", {("man", "ride", "horse"): 4})
    store_predictions(store, "model", [build_photo("b", ["woman", "kite"], "fly")])
    assert subprocess.run([sys.executable, "-c", CRASHING_UPDATE, step]).returncode == 9
    assert_graph_equals_sql(store)


def test_deleted_graph_is_rebuilt(store):
    fill_store(store)
    if store.settings.neo4j_url:
        run_on_neo4j("MATCH (n) DETACH DELETE n")
    else:
        (store.settings.home / "graph.lbug").unlink()
    assert_graph_equals_sql(store)


@only_servers
def test_graph_that_missed_updates_is_rebuilt(store):
    with Store(replace(store.settings, neo4j_url=None)) as ladybug_store:
        fill_store(store)
        assert_graph_equals_sql(ladybug_store)
        store_predictions(ladybug_store, "model", [build_photo("a", ["cow"])])
        ladybug_store.update_graph()
    assert_graph_equals_sql(store)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_graph_ahead_of_a_restored_backup_is_rebuilt(store, tmp_path, monkeypatch, is_interrupted):
    settings = replace(store.settings, database_url=None)
    with Store(settings) as before:
        fill_store(before)
    shutil.copy(settings.home / "vrd.sqlite", tmp_path / "backup")
    for graph_class in (ladybug_graph.LadybugGraph, neo4j_graph.Neo4jGraph):
        if is_interrupted:
            inject_before_call(monkeypatch, graph_class, "delete_orphans", sys.exit)
    with Store(settings) as later, suppress(SystemExit):
        store_predictions(later, "model", [build_photo("c", ["cow"])])
        later.update_graph()
    shutil.copy(tmp_path / "backup", settings.home / "vrd.sqlite")
    with Store(settings) as restored:
        assert run_cypher(restored, "MATCH (i:Image) RETURN i.id ORDER BY i.id") == [("a",), ("b",)]


def test_queries_run_concurrently_with_writers(store):
    fill_store(store)

    def write_then_read(name):
        with Store(store.settings) as thread_store:
            store_predictions(thread_store, "model", [build_photo(name)])
            return run_cypher(
                thread_store, "MATCH (i:Image {id: $id})-[:HAS_OBJECT]->(o:Object) RETURN count(o)", id=name
            )

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(write_then_read, "uvwxyz")) == [[(2,)]] * 6
    assert_graph_equals_sql(store)
