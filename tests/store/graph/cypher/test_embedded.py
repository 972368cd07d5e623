"""The embedded engine's errors for unsupported constructs, and its worker process."""

import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.store.examples import build_photo, run_cypher
from tests.store.graph.cypher.graphs import fill_random_store
from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.graph import query_worker
from vrd.store.scenes.writing import store_predictions

LONG_QUERY = """MATCH (a:Object), (b:Object), (c:Object), (d:Object), (e:Object), (f:Object)
RETURN sum(a.x1 * b.x1 + c.x1 * d.x1 + e.x1 * f.x1)"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(Settings(home=tmp_path_factory.mktemp("embedded"))) as opened:
        fill_random_store(opened, 40)
        yield opened


@pytest.mark.parametrize(
    ("query", "construct"),
    [
        ("MATCH (o:Object) RETURN id(o)", "the function id"),
        ("RETURN list_reverse([1])", "the function list_reverse"),
        ("RETURN duration('P1D')", "the function duration"),
        ("MATCH (i:Image) RETURN coalesce(i.taken, 0)", "a string and an integer in one column"),
        ("MATCH (o:Object) RETURN coalesce(o.row_id, 0.5) / 2", "dividing a mix of integers and floats"),
        ("MATCH (o:Object) RETURN o ORDER BY o", "ORDER BY a node"),
        ("MATCH (a:Concept)-[:PREDICATE*]->(b) RETURN count(*)", "an unbounded path"),
        ("MATCH ((a)-[:RELATION]->(b)){1,2} RETURN count(*)", "a quantified path pattern"),
        ("MATCH p = shortestPath((a:Object)-[*]->(b:Object)) WHERE length(p) > 1 RETURN p", "shortestPath"),
        ("MATCH p = (:Image)-->()-[:RELATION*0..1]->() RETURN p", "the nodes of a path"),
        ("MATCH (i:Image) RETURN reduce(n = 0, x IN [1] | COUNT { (i)-->() })", "this COUNT subquery"),
        ("MATCH (t:Tag) RETURN t.value =~ '[a-z&&[^b]]'", "the regular expression"),
        ("RETURN toInteger('0x1F')", "converting '0x1F' to a number"),
        ("MATCH (i:Image) RETURN range(1, toInteger(rand() * 3))[-1]", "rand"),
    ],
)
def test_unsupported_construct_is_named(store, query, construct):
    with pytest.raises(VrdError, match=f"^Cypher: the embedded engine does not support {construct}"):
        store.run_cypher(query)


def test_long_list_parameter_works_inside_and_outside_a_lambda(store):
    names = ["man", "it's", *map(str, range(500))]
    assert run_cypher(store, "MATCH (c:Concept) WHERE c.name IN $names RETURN c.name", names=names) == [("man",)]
    assert run_cypher(store, "RETURN [x IN ['dog', 'man', '7'] WHERE x IN $names]", names=names) == [(["man", "7"],)]


def test_crash_of_the_engine_is_an_error_and_the_next_query_works(store):
    assert run_cypher(store, "RETURN 1") == [(1,)]
    crash = threading.Timer(0.3, os.kill, [query_worker._idle_workers[-1].pid, signal.SIGSEGV])
    crash.start()
    with pytest.raises(VrdError, match="the engine crashed on this query"):
        store.run_cypher(LONG_QUERY)
    assert run_cypher(store, "RETURN 2") == [(2,)]


def test_query_that_exceeds_the_initial_cache_is_retried_with_the_default(store, monkeypatch):
    monkeypatch.setattr(query_worker, "MAX_MEMORY_MB", 32)
    query = "UNWIND range(1, 2000) AS a UNWIND range(1, 1000) AS b WITH DISTINCT a, b RETURN count(*)"
    assert run_cypher(store, query) == [(2_000_000,)]


def test_no_reader_stays_open_across_another_process_write(tmp_path):
    count_query = "MATCH (o:Object) RETURN count(*)"
    update_script = f"""
from pathlib import Path
from vrd.settings import Settings
from vrd.store import Store
with Store(Settings(home=Path({str(tmp_path)!r}))) as store:
    store.update_graph()"""
    with Store(Settings(home=tmp_path)) as store:
        store_predictions(store, "model", [build_photo("a")])
        assert run_cypher(store, count_query) == [(2,)]
        for process in (psutil.Process(), *(psutil.Process(worker.pid) for worker in query_worker._idle_workers)):
            assert not [file for file in process.open_files() if file.path.endswith("graph.lbug")]
        store_predictions(store, "model", [build_photo("b")])
        subprocess.run([sys.executable, "-c", update_script], check=True)
        assert run_cypher(store, count_query) == [(4,)]
