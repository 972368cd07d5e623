"""Query validation and limits, tested on temporary files."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.store.examples import assert_graph_equals_sql, build_photo, only_embedded, only_servers, run_cypher, run_sql
from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.graph import ladybug_engine, query_worker
from vrd.store.query_validation import validate_cypher
from vrd.store.scenes.writing import store_predictions

CARTESIAN_PRODUCT = "MATCH (a:Object), (b:Object), (c:Object), (d:Object), (e:Object), (f:Object)"
REJECTED_QUERIES = [
    "LOAD FROM 'FILE' RETURN *",
    "WITH 1 AS a LOAD FROM 'FILE' RETURN *",
    "WITH 1 AS a lOaD/**/from 'FILE' RETURN *",
    "WITH 1 AS a LOAD // note\rFROM 'FILE' RETURN *",
    "WITH 1 AS a\u3000LOAD\xa0FROM 'FILE' RETURN *",
    "WITH 1 AS a LOAD\u180eFROM 'FILE' RETURN *",
    "WITH 1 AS a LOAD WITH HEADERS (a STRING) FROM 'FILE' RETURN *",
    "WITH '\\\\' AS `'` LOAD FROM 'FILE' RETURN *",
    "WITH '//' AS `a\\` LOAD CSV FROM 'file://FILE' AS row RETURN row",
    "WITH 1 AS a LIMIT 1LOAD CSV FROM 'file://FILE' AS row RETURN row",
    "WITH 1 AS a \\u004cOAD CSV FROM 'file://FILE' AS row RETURN row",
    "WITH 1 AS `a\\u0060 LOAD CSV FROM 'file://FILE' AS row RETURN row //`",
    "WITH '\\uu0027 AS a LOAD CSV FROM \"file://FILE\" AS row RETURN row //'",
    "CALL { LOAD CSV FROM 'file://FILE' AS row RETURN row } RETURN row",
    "CALL read_csv_serial('FILE') RETURN *",
    "WITH 1 AS a call `read_parquet`('FILE') RETURN *",
    "EXPLAIN CALL/**/file_info() RETURN *",
    "CALL threads = 1",
    "CALL db . labels",
    "CALL is .listed()",
    "CALL`db`.labels()",
    "RETURN apoc.text.join([], '')",
    "RETURN apoc . `date` . parse ('')",
    "RETURN `apoc.version`()",
    "RETURN plugin.date.truncate('day')",
    "COPY (RETURN 1) TO 'FILE'",
    "EXPLAIN COPY (RETURN 1) TO 'FILE'",
    "RETURN 1 /* ' */; EXPORT DATABASE 'FILE' /* ' */",
    "ATTACH 'FILE' AS other (dbtype lbug)",
    "INSTALL json",
    "LOAD EXTENSION 'FILE'",
    "SHOW SETTINGS",
    "CYPHER 25 RETURN 1",
    "EXPLAIN CYPHER 25 RETURN 1",
    "/* note */ cypher 5 RETURN 1",
    "RETURN 'open",
    "RETURN 1 /* open",
    pytest.param("RETURN 1" + " " * 100_000, id="long"),
]
VALID_QUERIES = {
    "RETURN 'LOAD FROM x; CALL db.labels() // $y' AS a": "LOAD FROM x; CALL db.labels() // $y",
    "/** don't LOAD FROM **/ RETURN 1 /* CALL x() */ + 1 // it's; fine": 2,
    "\ufeffRETURN\xa06 /\r\n2;\r\n": 3,
    "WITH 1 AS `LOAD CSV; it's` RETURN `LOAD CSV; it's`": 1,
    "WITH 1 AS load, 2 AS recall, 3 AS call WHERE recall IN [2] RETURN load + recall * call ORDER BY 1": 7,
    "WITH {call: 1, copy: 2} AS été RETURN été.call + (été.copy)": 3,
    "RETURN 'it\\'s \\u0027 \\u00e9 \\\\u0027 \"'": "it's ' é \\u0027 \"",
    "RETURN 'C:\\\\users' ": "C:\\users",
    "RETURN 'to_json($k)' + $k": 'to_json($k)"x"',
}


@pytest.fixture
def filled_store(store):
    store_predictions(store, "m", [build_photo(f"{n}") for n in range(50)])
    store.update_graph()
    return store


@pytest.mark.parametrize("query", REJECTED_QUERIES)
def test_query_with_external_access_is_rejected(query, tmp_path):
    with pytest.raises(VrdError):
        validate_cypher(query.replace("FILE", str(tmp_path / "a.csv")), ())


@pytest.mark.parametrize(
    "query",
    [
        "CALL { RETURN [1] AS a } RETURN a[0..size(a)]",
        "MATCH (n) CALL (n) { RETURN 1 AS a } RETURN date.truncate('day', a)",
    ],
)
def test_subqueries_and_builtin_functions_are_accepted(query):
    assert validate_cypher(query, ()) == query


@only_servers
def test_cypher_25_syntax_is_refused_by_a_server_that_defaults_to_it(filled_store, tmp_path):
    (file := tmp_path / "private.csv").write_text("private\n")
    for query in [
        "WITH 1 AS a SHOW SETTINGS YIELD name RETURN name",
        "WITH 1 AS a TERMINATE TRANSACTIONS 'neo4j-transaction-0' YIELD message RETURN message",
        f"""RETURN s"{{COLLECT {{ LOAD CSV FROM '{file.as_uri()}' AS row RETURN row[0] }}[0]}}" AS text""",
        "WITH 1 AS a LET b = a RETURN b",
    ]:
        with pytest.raises(VrdError, match=r"^Cypher: "):
            filled_store.run_cypher(query)


def test_valid_queries_return_expected_values(filled_store):
    for query, expected in VALID_QUERIES.items():
        assert run_cypher(filled_store, query, **({"k": '"x"'} if "$k" in query else {})) == [(expected,)], query


def test_no_mix_of_quotes_and_comments_reads_a_file(filled_store, setup, tmp_path):
    file = tmp_path / "private.csv"
    file.write_text("private\n")
    load = f'LOAD FROM "{file}" RETURN *' if setup == "embedded" else f'LOAD CSV FROM "file://{file}" AS r RETURN r'
    fragments = [
        "'",
        "`",
        "/*",
        "*/",
        "**/",
        "//",
        "\r",
        "\n",
        "\\",
        "\\\\",
        "\\u0027",
        "\\u005c",
        "\\u000a",
        " ",
        " AS a ",
    ]
    generator, success_count = random.Random(0), 0
    for _ in range(600):
        opening, closing = generator.choice([("'", "'"), ("1 /*", "*/"), ("1 AS `", "`"), ("1 //", "\n")])
        before, after = ("".join(generator.choices(fragments, k=generator.randrange(3))) for _ in range(2))
        query = f"WITH {opening}{before} AS a {load} //{after}{closing} AS b RETURN 'clean'"
        with suppress(VrdError):
            validate_cypher(query, ())
            if generator.random() < 0.1:
                try:
                    assert run_cypher(filled_store, query) == [("clean",)], query
                    success_count += 1
                except VrdError as error:
                    assert "Parser" in str(error) or "Invalid" in str(error) or "parse" in str(error), query
    assert success_count


@only_servers
def test_sql_rejects_functions_with_side_effects(filled_store):
    with filled_store.write() as connection:
        connection.exec_driver_sql("""
            CREATE VIEW locking AS SELECT pg_try_advisory_lock(1) AS held;
            CREATE OPERATOR ### (RIGHTARG = bigint, FUNCTION = pg_try_advisory_lock);
            CREATE FUNCTION claims_to_read() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END'""")
    for query in [
        "SELECT lo_export(1, 'exported')",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT pg_terminate_backend(pg_backend_pid())",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "SELECT query_to_xml('SELECT 1', true, true, '')",
        "SELECT * FROM pg_create_physical_replication_slot('left_behind')",
        'SELECT U&"pg_advisory\\005flock"(1)',
        "SELECT (1::bigint).pg_advisory_lock",
        "VALUES (1), (pg_try_advisory_lock(1)::int)",
        "SELECT 1 LIMIT pg_try_advisory_lock(1)::int",
        "SELECT (SELECT max(pg_try_advisory_lock(id)::int) OVER () FROM objects LIMIT 1)",
        "WITH a AS MATERIALIZED (SELECT pg_notify('a', 'b')) SELECT 1 FROM a",
        "SELECT * FROM locking",
        "SELECT ### 1",
        "SELECT claims_to_read()",
    ]:
        with pytest.raises(VrdError, match=r"can only read here: leave out \w+\(\)"):
            run_sql(filled_store, query)
    assert run_sql(filled_store, "SELECT count(*) FROM pg_replication_slots") == [(0,)]
    valid_query = (
        "SELECT 'lo_export(1) %s :funcid', now() > '2020-01-01', pg_table_size('images') > 0 ORDER BY random()"
    )
    assert run_sql(filled_store, valid_query) == [("lo_export(1) %s :funcid", True, True)]


def test_max_rows_is_applied_in_the_engine(filled_store):
    assert len(filled_store.run_cypher(f"{CARTESIAN_PRODUCT} RETURN a.label // all", timeout=60, max_rows=3).rows) == 3
    assert filled_store.run_cypher("UNWIND [3, 1, 2] AS n RETURN n ORDER BY n LIMIT 9;", max_rows=2).rows == [[1], [2]]


def test_long_query_times_out(filled_store, vrd):
    total = " + ".join(f"{name}.row_id" for name in "abcdef")
    outcome = vrd("query", f"{CARTESIAN_PRODUCT} WHERE ({total}) % 7 = 8 RETURN count(*)", "--timeout", 0.2)
    assert (outcome.status, "stopped after 0.2 s" in outcome.err) == (1, True), outcome.err


@only_embedded
@pytest.mark.parametrize(
    ("query", "timeout", "cause"),
    [
        (f"RETURN '{'a' * 60}' =~ '(a|aa)+b'", 0.1, "stopped after"),
        ("RETURN reverse(range(1, 100000000))[1]", 60, "(?i)memory"),
        pytest.param("RETURN " + "(" * 20_000 + "1" + ")" * 20_000, 1, "Cypher", id="nested"),
    ],
)
def test_uninterruptible_query_terminates_only_its_worker(filled_store, monkeypatch, query, timeout, cause):
    monkeypatch.setattr(query_worker, "MAX_MEMORY_MB", 400)
    with pytest.raises(VrdError, match=cause):
        filled_store.run_cypher(query, timeout=timeout)
    assert run_cypher(filled_store, "MATCH (i:Image) RETURN count(i)") == [(50,)]


@only_embedded
def test_long_query_does_not_block_writers(filled_store, monkeypatch):
    monkeypatch.setattr(ladybug_engine, "WRITE_LOCK_TIMEOUT_SECONDS", 0.05)
    with ladybug_engine.LadybugEngine(filled_store.settings.home).open_reader():
        store_predictions(filled_store, "m", [build_photo("new")])
        filled_store.update_graph()
        with pytest.raises(VrdError, match="try again"):
            filled_store.run_cypher("RETURN 1", timeout=0.01)
    assert_graph_equals_sql(filled_store)


def test_threads_share_a_store(filled_store):
    barrier = threading.Barrier(20)

    def write_and_query(index):
        with filled_store.read():
            barrier.wait()
        if index % 10 == 0:
            store_predictions(filled_store, "m", [build_photo(f"{index}", ["cat", "mat"])])
        return run_cypher(
            filled_store, "MATCH (:Image {id: $id})-[:HAS_OBJECT]->(o) RETURN min(o.label)", id=f"{index}"
        )

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(write_and_query, range(20))) == [[("horse" if n % 10 else "cat",)] for n in range(20)]


def test_threads_share_a_workspace_that_does_not_exist():
    def count_images(_):
        with store.read() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM images").scalar()

    with Store(Settings.from_environment()) as store, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_images, range(4))) == [0] * 4
