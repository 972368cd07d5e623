"""An emptied SQL store is never recreated implicitly, and its graph is not modified."""

import os
import sqlite3
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import delete

from tests.store.examples import assert_one_line_error, build_photo, fill_store, only_embedded, only_servers, run_cypher
from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store import Store, migrations
from vrd.store.scenes.writing import store_predictions
from vrd.store.sql.schema import workspace

COMMANDS = [
    ["query", "RETURN 1"],
    ["sql", "SELECT 1"],
    ["photos", "list"],
    ["kb", "stats"],
    ["graph", "rebuild"],
]
IMAGE_IDS = "MATCH (i:Image) RETURN i.id ORDER BY i.id"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*")}


def create_filled_workspace():
    with Store(Settings.from_environment()) as store:
        fill_store(store)
    return store.settings


def assert_store_is_refused(vrd, settings):
    files = read_files(settings.home)
    for command in COMMANDS:
        assert_one_line_error(vrd(*command), "is empty or missing, but the workspace's graph is still in")
    with Store(settings) as store:
        for action in (lambda: store_predictions(store, "model", [build_photo("c")]), store.describe_sql_engine):
            with pytest.raises(VrdError, match="empty or missing"):
                action()
    assert read_files(settings.home) == files


@pytest.mark.parametrize("damage", ["truncated", "deleted"])
def test_emptied_sqlite_file_is_refused_until_restored(setup, vrd, monkeypatch, damage):
    monkeypatch.delenv("VRD_DATABASE_URL", raising=False)
    settings = create_filled_workspace()
    file = settings.home / "vrd.sqlite"
    backup = file.read_bytes()
    file.write_bytes(b"") if damage == "truncated" else file.unlink()
    (log_file := settings.home / "vrd.sqlite-wal").write_bytes(b"may hold the last transactions")
    assert_store_is_refused(vrd, settings)
    log_file.unlink()
    file.write_bytes(backup)
    with Store(settings) as store:
        assert run_cypher(store, IMAGE_IDS) == [("a",), ("b",)]


@only_servers
@pytest.mark.parametrize("graph", ["embedded", "neo4j"])
def test_emptied_postgresql_database_is_refused_until_taken_over(setup, vrd, monkeypatch, graph):
    if graph == "embedded":
        monkeypatch.delenv("VRD_NEO4J_URL")
    settings = create_filled_workspace()
    with psycopg.connect(os.environ["VRD_DATABASE_URL"], autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        assert_store_is_refused(vrd, settings)
        assert connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall() == []
    assert vrd("graph", "rebuild", "--take-over").status == 0
    with Store(settings) as store:
        assert run_cypher(store, IMAGE_IDS) == []


@only_embedded
def test_open_store_notices_deleted_file_and_can_take_over(store):
    fill_store(store)
    for file in store.settings.home.glob("vrd.sqlite*"):
        file.unlink()
    with pytest.raises(VrdError, match="empty or missing"):
        store_predictions(store, "model", [build_photo("c")])
    store.rebuild_graph(take_over=True)
    assert run_cypher(store, IMAGE_IDS) == []


def test_truncated_tables_are_refused(store, vrd):
    with store.write() as connection:
        connection.execute(delete(workspace))
    assert_one_line_error(vrd("query", "RETURN 1"), "has been emptied")


@only_embedded
@pytest.mark.parametrize("statement", ["SELECT 1", "PRAGMA journal_mode = WAL"])
def test_file_left_by_killed_first_write_is_initialized(store, statement):
    store.settings.home.mkdir()
    with closing(sqlite3.connect(store.settings.home / "vrd.sqlite")) as connection:
        connection.execute(statement)
    fill_store(store)
    assert run_cypher(store, IMAGE_IDS) == [("a",), ("b",)]


def test_first_write_interrupted_before_commit_recovers(store, monkeypatch):
    def upgrade_then_interrupt(connection, upgrade=migrations.upgrade_schema):
        upgrade(connection)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(migrations, "upgrade_schema", upgrade_then_interrupt)
        fill_store(store)
    with Store(store.settings) as reopened:
        fill_store(reopened)
        assert run_cypher(reopened, IMAGE_IDS) == [("a",), ("b",)]
