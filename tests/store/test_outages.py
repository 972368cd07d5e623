"""Server outages, unresponsive servers, and conflicts between writers."""

import logging
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.store.examples import (
    assert_graph_equals_sql,
    assert_one_line_error,
    build_photo,
    fill_store,
    inject_before_call,
    only_servers,
    run_cypher,
    run_sql,
    set_counts,
)
from tests.store.relay import Relay
from vrd.cli.process import silence_libraries
from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store import Store, lock_notice
from vrd.store.graph import neo4j_engine, neo4j_graph
from vrd.store.graph.neo4j_graph import Neo4jGraph
from vrd.store.scenes.writing import store_predictions
from vrd.store.sql import postgresql_database
from vrd.store.sql.bulk import insert_rows
from vrd.store.sql.schema import changed_images


def start_relay(variable, monkeypatch):
    prefix, port, suffix = re.fullmatch(r"(.*:)(\d+)(/\w+|)", os.environ[variable]).groups()
    with closing(Relay(int(port))) as relay:
        monkeypatch.setenv(variable, f"{prefix}{relay.port}{suffix}")
        yield relay


@pytest.fixture
def postgresql_relay(store, monkeypatch):
    yield from start_relay("VRD_DATABASE_URL", monkeypatch)


@pytest.fixture
def neo4j_relay(store, monkeypatch):
    yield from start_relay("VRD_NEO4J_URL", monkeypatch)


@pytest.fixture
def relayed_store(store, postgresql_relay, neo4j_relay, monkeypatch):
    """The workspace of `store`, filled and connected through the relays."""
    monkeypatch.setattr(neo4j_engine, "MAX_RETRY_SECONDS", 0)
    monkeypatch.setattr(neo4j_engine, "MAX_IDLE_SECONDS", 0)
    with Store(Settings.from_environment()) as opened:
        fill_store(opened)
        yield opened


@only_servers
def test_disconnect_during_write_rolls_back(relayed_store, postgresql_relay, capsys, monkeypatch):
    def generate_rows():
        for number in range(200_000):
            if number == 20_000:
                postgresql_relay.drop_connections()
            yield (str(number),)

    monkeypatch.setattr(logging.root, "handlers", [])  # as in a command
    silence_libraries()
    with pytest.raises(VrdError, match=r"^PostgreSQL .*(closed|lost).*$"), relayed_store.write() as connection:
        insert_rows(connection, changed_images, generate_rows())
    postgresql_relay.resume_forwarding()
    assert run_sql(relayed_store, "SELECT * FROM changed_images") == []
    assert capsys.readouterr().err == ""


@only_servers
def test_disconnect_while_streaming_rows_raises(relayed_store, postgresql_relay, capsys, monkeypatch):
    rows = relayed_store.run_sql("SELECT generate_series(1, 100000)").rows
    assert next(rows) == [1]
    postgresql_relay.drop_connections()
    monkeypatch.setattr(logging.root, "handlers", [])  # as in a command
    silence_libraries()
    with pytest.raises(VrdError, match=r"^PostgreSQL .*(closed|lost).*$"):
        list(rows)
    assert capsys.readouterr().err == ""


@only_servers
def test_disconnect_during_cypher_query_raises(relayed_store, neo4j_relay, monkeypatch):
    inject_before_call(monkeypatch, neo4j_graph, "_convert_value", neo4j_relay.drop_connections)
    with pytest.raises(VrdError, match=r"^Neo4j .*does not answer.*$"):
        relayed_store.run_cypher("UNWIND range(1, 100000) AS n RETURN n")


@only_servers
@pytest.mark.parametrize("server", ["postgresql", "neo4j"])
def test_update_recovers_after_disconnect(relayed_store, server, request, monkeypatch, vrd):
    relay = request.getfixturevalue(f"{server}_relay")
    set_counts(relayed_store, "books", {("man", "ride", "horse"): 4})
    store_predictions(relayed_store, "model", [build_photo("b", ["woman", "kite"], "fly")])
    inject_before_call(monkeypatch, Neo4jGraph, "upsert_images", relay.drop_connections)
    with pytest.raises(VrdError, match=f"(?i)^{server} .*$"):
        relayed_store.update_graph()
    assert_one_line_error(vrd("query", "RETURN 1"), "PostgreSQL|Neo4j")
    relay.resume_forwarding()
    assert_graph_equals_sql(relayed_store)


@only_servers
def test_open_store_reconnects_after_server_restart(relayed_store, postgresql_relay, neo4j_relay):
    for relay in (postgresql_relay, neo4j_relay):
        relay.drop_connections()
        relay.resume_forwarding()
    assert run_cypher(relayed_store, "MATCH (i:Image) RETURN count(i)") == [(2,)]


@only_servers
def test_update_retries_through_short_outage(relayed_store, neo4j_relay, monkeypatch):
    store_predictions(relayed_store, "model", [build_photo("c")])
    inject_before_call(
        monkeypatch,
        Neo4jGraph,
        "upsert_images",
        lambda: (neo4j_relay.drop_connections(), threading.Timer(0.3, neo4j_relay.resume_forwarding).start()),
    )
    monkeypatch.setattr(neo4j_engine, "MAX_RETRY_SECONDS", 30)
    with Store(relayed_store.settings) as retrying_store:
        retrying_store.update_graph()
    assert run_sql(relayed_store, "SELECT * FROM changed_images") == []


@only_servers
def test_unresponsive_server_times_out_but_slow_statement_does_not(
    relayed_store, postgresql_relay, neo4j_relay, monkeypatch
):
    monkeypatch.setattr(postgresql_database, "RESPONSE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(neo4j_engine, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with relayed_store.read() as connection:
        connection.exec_driver_sql("SELECT pg_sleep(1.3)")
    neo4j_relay.pause_forwarding()
    with (
        Store(relayed_store.settings) as short_timeout_store,
        pytest.raises(VrdError, match=r"^Neo4j .*does not answer.*$"),
    ):
        short_timeout_store.run_cypher("RETURN 1")
    with pytest.raises(VrdError, match="stopped responding"), relayed_store.write() as connection:
        postgresql_relay.pause_forwarding()
        connection.exec_driver_sql("SELECT 1")
    for relay in (postgresql_relay, neo4j_relay):
        relay.resume_forwarding()
    store_predictions(relayed_store, "model", [build_photo("c")])
    assert_graph_equals_sql(relayed_store)


@only_servers
@pytest.mark.parametrize("step", ["claim_ownership", "set_version", "remove_objects", "add_scenes"])
def test_writer_that_lost_its_lock_cannot_corrupt_the_graph(store, relayed_store, postgresql_relay, monkeypatch, step):
    def run_competing_writer():
        postgresql_relay.drop_connections()
        store_predictions(store, "model", [build_photo("a", ["newest", "horse"])])
        store.update_graph()

    store_predictions(relayed_store, "model", [build_photo("a", ["older", "horse"])])
    inject_before_call(monkeypatch, Neo4jGraph, step, run_competing_writer)
    with pytest.raises(VrdError):
        relayed_store.update_graph()
    assert_graph_equals_sql(store)


@only_servers
def test_query_is_retried_after_concurrent_update(store, monkeypatch):
    def run_partial_update():
        store_predictions(store, "model", [build_photo("a", ["cow", "hay"])])
        inject_before_call(monkeypatch, Neo4jGraph, "add_scenes", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            store.update_graph()

    fill_store(store)
    inject_before_call(monkeypatch, Neo4jGraph, "run_user_query", run_partial_update)
    assert run_cypher(store, "MATCH (o:Object) RETURN count(o)") == [(4,)]


def test_blocked_writer_logs_a_warning(store, monkeypatch, vrd):
    fill_store(store)
    monkeypatch.setattr(lock_notice, "WARNING_DELAY_SECONDS", 0.05)
    warning_logged = threading.Event()
    monkeypatch.setattr(lock_notice.log, "filters", [lambda _: warning_logged.set() or True])
    with ThreadPoolExecutor(1) as pool, store.write():
        warning_logged.clear()
        removal = pool.submit(vrd, "photos", "remove", "a")
        assert warning_logged.wait(60)
        time.sleep(0.05)
        assert not removal.done()
    assert removal.result().status == 0
    assert "Waiting for another command to finish writing\n" in removal.result().err
