import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic import command
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect

from tests.store.examples import (
    assert_graph_equals_sql,
    assert_one_line_error,
    build_photo,
    fill_store,
    only_embedded,
    run_sql,
    run_with_file_size_limit,
)
from vrd.errors import VrdError
from vrd.store import Store, migrations
from vrd.store.graph.engine_factory import create_graph_engine
from vrd.store.scenes.writing import store_predictions
from vrd.store.sql.engines import create_sql_database

TABLES = ["workspace", "triplet_counts", "images", "scenes", "objects", "relations"]
COLUMNS = {"scenes": "id, image_id, kind, source, split, settings"}  # `given_boxes` is inferred by the migration
INTERRUPTED_MIGRATION = """
import os, sys
from alembic import op
from vrd.cli.main import run

op.create_table = lambda *_: {}
sys.argv[1:] = ["photos", "list"]
run()
"""


def read_tables(store):
    with Store(store.settings) as opened:
        return {table: sorted(run_sql(opened, f"SELECT {COLUMNS.get(table, '*')} FROM {table}")) for table in TABLES}


@pytest.fixture
def downgraded_rows(setup, store):
    """Downgrades a filled store to revision 0002, and returns its earlier rows."""
    with Store(store.settings) as opened:
        fill_store(opened)
    before = read_tables(store)
    with closing(create_sql_database(store.settings)) as database, database.begin_migration() as connection:
        command.downgrade(migrations.build_alembic_config(connection), "0002")
    return before


def test_newer_schema_is_rejected_without_modification(store, vrd):
    def read_state():
        with closing(create_graph_engine(store.settings)) as engine, engine.open_reader() as graph:
            files = {file.name: file.read_bytes() for file in store.settings.home.glob("*") if "-shm" not in file.name}
            return (
                graph.read_version(),
                files,
                reader.exec_driver_sql("SELECT * FROM alembic_version, changed_images").all(),
            )

    fill_store(store)
    store_predictions(store, "model", [build_photo("not yet in the graph")])
    with store.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with store.read() as reader:
        before = read_state()
        for arguments in (["query", "RETURN 1"], ["sql", "SELECT 1"], ["graph", "rebuild"], ["photos", "remove", "a"]):
            assert_one_line_error(vrd(*arguments), "newer vrd")
        with pytest.raises(VrdError, match="newer vrd"):
            store.update_graph()  # opened before the revision changed
        reader.rollback()
        assert read_state() == before


def test_older_store_is_migrated_once_by_two_commands(downgraded_rows, store, setup):
    list_command = [sys.executable, "-m", "vrd", "photos", "list"]
    processes = [
        subprocess.Popen(list_command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in range(2)
    ]
    output = "".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], output
    assert read_tables(store) == downgraded_rows
    assert_graph_equals_sql(store)
    if setup == "embedded":
        backup = store.settings.home / "vrd.sqlite.schema-0002.backup"
        assert output.count(str(backup)) == 1
        with closing(sqlite3.connect(backup)) as old:
            assert old.execute("SELECT version_num, count(*) FROM alembic_version, objects").fetchall() == [("0002", 4)]


@pytest.mark.parametrize("interruption", ["os._exit(9)", "op.execute('nonsense')"])
def test_interrupted_migration_rolls_back(downgraded_rows, store, interruption):
    assert subprocess.run(
        [sys.executable, "-c", INTERRUPTED_MIGRATION.format(interruption)], capture_output=True
    ).returncode in (1, 9)
    assert store.describe_sql_engine().endswith("schema 0002")
    with closing(create_sql_database(store.settings)) as database, database.begin_migration() as connection:
        assert "taken" not in [column["name"] for column in inspect(connection).get_columns("images")]
    assert read_tables(store) == downgraded_rows


@only_embedded
def test_migration_is_aborted_if_backup_fails(downgraded_rows, store):
    assert_one_line_error(run_with_file_size_limit(64_000, "photos", "list"), "cannot back the store up.*disk is full")
    assert not [*store.settings.home.glob("*backup*"), *store.settings.home.glob(".*")]
    assert store.describe_sql_engine().endswith("schema 0002")
    assert read_tables(store) == downgraded_rows


@only_embedded
def test_recreating_a_table_keeps_referencing_rows(downgraded_rows, store, monkeypatch):
    def upgrade_and_recreate_table(connection, original_upgrade=migrations.upgrade_schema):
        original_upgrade(connection)
        with Operations(MigrationContext.configure(connection)).batch_alter_table("scenes", recreate="always"):
            pass

    monkeypatch.setattr(migrations, "upgrade_schema", upgrade_and_recreate_table)
    assert read_tables(store) == downgraded_rows
