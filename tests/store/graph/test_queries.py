import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.store.examples import (
    assert_graph_equals_sql,
    assert_one_line_error,
    build_photo,
    run_cypher,
    run_sql,
    set_counts,
)
from vrd.errors import VrdError
from vrd.store.graph import ladybug_graph
from vrd.store.scenes.writing import store_annotations, store_predictions

MANUAL = (Path(__file__).parents[3] / "docs" / "queries.md").read_text()


@pytest.fixture
def filled_store(store):
    set_counts(store, "books", {("man", "ride", "horse"): 3, ("man", "feed", "horse"): 1})
    store_predictions(store, "model", [build_photo("a", ["person", "horse"], path="/photos/paddock.jpg")])
    store_annotations(store, "pets", [build_photo("b", ["man", "horse"], split="train")])
    return store


def parse_records(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_every_documented_query_returns_rows(filled_store):
    queries = re.findall(r"```(cypher|sql)\n(.*?)```", MANUAL, re.DOTALL)
    assert {language for language, _ in queries} == {"cypher", "sql"}
    for language, query in queries:
        assert (run_cypher if language == "cypher" else run_sql)(filled_store, query), query


def test_nodes_edges_and_paths_are_equal_on_both_engines(filled_store):
    man, horse = {"name": "man"}, {"name": "horse"}
    ride = {"corpus": "books", "count": 3, "name": "ride", "probability": 0.75}
    image = {"height": 50, "id": "a", "path": "/photos/paddock.jpg", "width": 100}
    assert run_cypher(filled_store, "MATCH p = (s:Concept)-[e:PREDICATE {name: 'ride'}]->(o) RETURN s, e, p, [o]") == [
        (man, ride, [man, ride, horse], [horse])
    ]
    assert run_cypher(filled_store, "MATCH (n) WHERE n.id = 'a' RETURN n") == [(image,)]
    hops = "MATCH (:Image {id: 'a'})-[e*2..2]->(:Object) RETURN e"
    assert run_cypher(filled_store, hops) == [
        ([{}, {"kind": "predicted", "predicate": "ride", "score": 0.75, "source": "model"}],)
    ]


def test_text_sorts_by_code_point(store):
    names = ["Zebra", "apple", "a b", "ab", "", "été", "馬", "！", "🐎", "a" * 30 + "b", "a" * 30, "a" * 30 + "B"]  # noqa: RUF001
    store_predictions(store, "m", [build_photo(str(n), [], path=f"/{name}") for n, name in enumerate(names)])
    paths = sorted((f"/{name}",) for name in names)
    query = "MATCH (i:Image) RETURN i.path ORDER BY i.width DESC, i.path"
    assert run_cypher(store, query) == paths
    assert run_cypher(store, f"{query} LIMIT 5") == paths[:5]
    assert run_cypher(store, f"{query} DESC LIMIT 5") == paths[:-6:-1]


def test_sums_are_native_numbers_and_duplicate_columns_are_renamed(filled_store, vrd):
    cypher_query = "MATCH ()-[p:PREDICATE]->() RETURN sum(p.count) AS n, avg(p.count) AS mean"
    sql_query = "SELECT sum(count) AS n, avg(count) AS mean FROM triplet_counts WHERE corpus LIKE 'b%'"
    for command in (["query", cypher_query], ["sql", sql_query]):
        assert vrd(*command, "--format", "jsonl").out == '{"n": 4, "mean": 2.0}\n'
    assert parse_records(vrd("sql", "SELECT 1 AS a, 2 AS a;", "--format", "json")) == [{"a": 1, "a_2": 2}]


def test_parameters_are_json_or_else_text(filled_store, vrd):
    parameters = {"a": "0.5", "b": "x'}) DELETE n; //=", "c": '"7"', "d": '["p", "q"]', "e": "NaN"}
    options = [part for name, value in parameters.items() for part in ("--param", f"{name}={value}")]
    query = "RETURN $a AS a, $b AS b, $c AS c, $d AS d, $e AS e, '$f;' AS f; // $g"
    assert parse_records(vrd("query", query, *options, "--format", "json")) == [
        {"a": 0.5, "b": parameters["b"], "c": "7", "d": ["p", "q"], "e": "NaN", "f": "$f;"}
    ]


def test_invalid_queries_give_one_line_errors(filled_store, vrd):
    for command, cause in [
        (["query", "MATCH (n RETURN n"], "Invalid input"),
        (["query", "RETURN $name"], "--param name="),
        (["query", "RETURN 1", "--param", "name"], "NAME=VALUE"),
        (["query", "RETURN $n", "--param", f"n={10**40}"], "Cypher"),
        (["query", ""], "one statement"),
        (["sql", "SELECT colour FROM images"], "colour"),
        (["sql", ""], "one statement"),
        (["sql", "SELECT '\udce9'"], "not Unicode"),
        (["sql", "SELECT 1\0, 2"], "NUL"),
        (["query", "RETURN '\udce9'"], "not Unicode"),
        (["query", "RETURN $a", "--param", 'a=["\\udce9"]'], "not Unicode"),
        (["query", "RETURN $a", "--param", "a=" + "[" * 5000 + "]" * 5000], "nested"),
        (["query", "RETURN $a", "--param", "a=" + "[" * 500_000 + "]" * 500_000], "nested"),
        (["photos", "remove", "~nobody-at-all.jpg"], "no stored photo"),
    ]:
        assert_one_line_error(vrd(*command), cause)


def test_queries_cannot_write(filled_store, vrd, tmp_path):
    file = tmp_path / "written.csv"
    for command, statement in [
        ("query", "MATCH (n) DETACH DELETE n"),
        ("query", "MATCH (i:Image) SET i.path = 'x' RETURN i"),
        ("query", "CREATE (:Concept {name: 'x'})"),
        ("query", f"COPY (MATCH (i:Image) RETURN i.path) TO '{file}'"),
        ("query", f"RETURN 1; COPY (MATCH (i:Image) RETURN i.path) TO '{file}'"),
        ("sql", "DELETE FROM objects"),
        ("sql", "WITH one AS (SELECT 1) DELETE FROM objects"),
        ("sql", "WITH gone AS (DELETE FROM objects RETURNING id) SELECT * FROM gone"),
        ("sql", "SELECT 1; COMMIT; DELETE FROM objects"),
        ("sql", f"VACUUM INTO '{file}'"),
    ]:
        assert_one_line_error(vrd(command, statement), ".")
    assert not file.exists()
    assert run_sql(filled_store, "SELECT count(*) FROM objects") == [(4,)]
    assert_graph_equals_sql(filled_store)
    store_predictions(filled_store, "still writable", [build_photo("c")])


def test_sql_rows_are_streamed(filled_store):
    infinite_query = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers) SELECT n FROM numbers"
    rows = filled_store.run_sql(infinite_query).rows
    assert [next(rows), next(rows)] == [[1], [2]]


def test_queries_do_not_import_unused_libraries(filled_store, setup):
    filled_store.update_graph()
    unused_modules = {"ladybug"} if setup == "servers" else {"neo4j", "psycopg", "numpy", "pyarrow"}
    graph_modules = {"neo4j", "ladybug", "numpy"}
    for command, extra_modules in [
        (["query", "RETURN 1"], set()),
        (["sql", "SELECT 1"], graph_modules),
        (["kb", "lookup", "men", "horse"], graph_modules),
    ]:
        process = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "vrd", *command], capture_output=True, text=True
        )
        imported = set(re.findall(r"\| +(\w+)", process.stderr))
        assert process.returncode == 0
        assert "sqlalchemy" in imported
        assert not imported & {"torch", "spacy", "alembic", *unused_modules, *extra_modules}


@pytest.mark.parametrize(
    ("setup", "bulk_threshold"), [("embedded", 0), ("embedded", 200), ("servers", 0)], indirect=["setup"]
)
def test_special_strings_round_trip_through_the_graph(store, bulk_threshold, monkeypatch):
    monkeypatch.setattr(ladybug_graph, "BULK_ROW_THRESHOLD", bulk_threshold)
    long_text = random.Random(0).randbytes(990).hex()
    texts = [
        "'}) DELETE n //",
        '"',
        "\\",
        "\\N",
        "\\.",
        "a\tb\r\n",
        "$id %s :id ?",
        "[1, 2]",
        '{"a": 1}',
        "null",
        "7",
        long_text,
    ]
    texts += ["\\x41", "to_json($id)", "2024-01-01", "123e4567-e89b-12d3-a456-426614174000", "🐎\x7f\uffff"]
    store_predictions(store, "m", [build_photo("first")])
    store.update_graph()
    set_counts(store, "'\\", {(text, text[:50], "b"): 1 for text in texts})
    store_predictions(
        store, "$m", [build_photo(text[:50], [text, "b"], text, path=text, metadata={"k": text}) for text in texts]
    )
    assert_graph_equals_sql(store)
    tagged = "MATCH (i:Image)-[:HAS_TAG]->(t:Tag) WHERE t.value = $text RETURN i.path, $text"
    for text in texts:
        assert run_cypher(store, tagged, text=text) == [(text, text)]
    for text in ("7\0", "x" * 300_000):
        assert run_cypher(store, tagged, text=text) == []


def test_text_unsupported_by_one_engine_is_rejected_by_all(filled_store):
    for text, cause in [("a\0b", "NUL"), ("é" * 1001, "2,000 bytes"), ("caf\udce9", "not Unicode")]:
        for invalid_photo in (
            build_photo("c", [text]),
            build_photo("c", predicate=text),
            build_photo("c", path=text),
            build_photo("c", metadata={"k": text}),
        ):
            with pytest.raises(VrdError, match=cause):
                store_predictions(filled_store, "m", [invalid_photo])
    assert run_sql(filled_store, "SELECT count(*) FROM images") == [(2,)]
