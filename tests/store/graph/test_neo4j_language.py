"""Statements run as Cypher 5, although the test server defaults to Cypher 25."""

from datetime import UTC, date, datetime

import pytest

from tests.store.examples import fill_store, only_servers
from vrd.errors import VrdError
from vrd.store.graph import neo4j_engine
from vrd.store.graph.engine import QueryRequest
from vrd.store.graph.engine_factory import create_graph_engine

pytestmark = only_servers


@pytest.fixture
def run_query(store):
    """Run a query on the engine itself, so that the guard cannot reject it first."""
    fill_store(store)
    engine = create_graph_engine(store.settings)
    with engine.open_reader() as graph:
        yield lambda query: graph.run_user_query(QueryRequest(query, {}), graph.read_version()).rows
    engine.close()


def test_user_query_is_parsed_as_cypher_5(run_query):
    with pytest.raises(VrdError, match=r"Cypher: .*(LET|Invalid input)"):
        run_query("LET x = 1 RETURN x")
    assert run_query("PROFILE RETURN 1") == [[1]]
    assert run_query("EXPLAIN RETURN 1") == []


@pytest.mark.parametrize(
    ("query", "position"),
    [("RETURN x", "line 1, column 8 (offset: 7)"), ("WITH 1 AS y\nRETURN x", "line 2, column 8 (offset: 19)")],
)
def test_error_position_excludes_language_prefix(run_query, query, position):
    with pytest.raises(VrdError) as caught:
        run_query(query)
    assert position in str(caught.value)


def test_dates_are_returned_as_python_types(run_query):
    [[day, instant]] = run_query("RETURN date('2024-05-06'), datetime('2024-05-06T07:08:09Z')")
    assert (type(day), day) == (date, date(2024, 5, 6))
    assert (type(instant), instant) == (datetime, datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC))


def test_server_below_minimum_version_is_refused(store, monkeypatch):
    monkeypatch.setattr(neo4j_engine, "MIN_SERVER_VERSION", (9999, 1))
    with pytest.raises(VrdError, match=r"too old: vrd needs Neo4j 9999\.1 or later"):
        store.describe_graph_engine()
