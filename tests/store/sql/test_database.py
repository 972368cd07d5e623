import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select, update

from tests.store.examples import only_servers, run_sql
from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store import Store, migrations
from vrd.store.sql import catalog, postgresql_database, sqlite_database
from vrd.store.sql.bulk import insert_rows, upsert_rows
from vrd.store.sql.schema import images, metadata, workspace
from vrd.store.sql.text_tables import triplet_counts

ROOT = Path(__file__).parents[3]
SPECIAL_STRINGS = [
    "",
    "\\N",
    "tab\tand\nnewline",
    "'); DROP TABLE images; --",
    "%s :name ?",
    "Zebra",
    "été",
    "馬",
    "🐎",
]


def run_alembic(*arguments):
    subprocess.run([sys.executable, "-m", "alembic", *arguments], cwd=ROOT, check=True)


def test_migrated_schema_matches_metadata(store):
    with store.write() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_file_name_order_matches_alembic_history():
    history = ScriptDirectory(str(migrations.DIRECTORY)).walk_revisions()
    assert migrations.list_revisions() == [script.revision for script in history][::-1]


def test_alembic_command_works_on_the_same_store(setup):
    run_alembic("upgrade", "head")
    run_alembic("check")
    run_alembic("downgrade", "base")
    run_alembic("upgrade", "0001")
    with Store(Settings.from_environment()) as store:
        assert run_sql(store, "SELECT * FROM alembic_version") == [(migrations.list_revisions()[-1],)]


def test_engine_versions_are_reported_without_writing(store, setup):
    sql_engine, graph_engine = ("PostgreSQL", "Neo4j") if setup == "servers" else ("SQLite", "Ladybug")
    for _ in range(2):
        assert re.fullmatch(rf"{sql_engine} [\d.]+ .*, (not created yet|still empty)", store.describe_sql_engine())
        assert re.fullmatch(rf"{graph_engine} [\d.]+ .*", store.describe_graph_engine())
    assert not store.settings.home.exists()
    catalog.register_model(store, "m", Path(), "d")
    assert store.describe_sql_engine().endswith(f", schema {migrations.list_revisions()[-1]}")


def test_bulk_insert_preserves_text_and_sorts_by_code_point(store):
    with store.write() as connection:
        insert_rows(connection, images, ((name, name, 1, 1, None) for name in SPECIAL_STRINGS))
    assert run_sql(store, "SELECT path FROM images ORDER BY path") == [(name,) for name in sorted(SPECIAL_STRINGS)]


def test_upsert_replaces_or_merges(store):
    key, count = ("books", "man", "ride", "horse"), triplet_counts.c["count"]
    with store.write() as connection:
        upsert_rows(connection, triplet_counts, [(*key, 1)])
        upsert_rows(connection, triplet_counts, [(*key, 5)])
        upsert_rows(connection, triplet_counts, [(*key, 2)], lambda new: {"count": count + new["count"]})
    assert run_sql(store, "SELECT * FROM triplet_counts") == [(*key, 7)]


def test_failed_write_gives_one_line_error_and_rolls_back(store):
    with pytest.raises(VrdError, match=r"(?i)^.*unique.*$"), store.write() as connection:
        insert_rows(connection, images, [("a", "/a", 1, 1, None)])
        insert_rows(connection, images, [("a", "/b", 1, 1, None)])
    assert run_sql(store, "SELECT * FROM images") == []


def test_concurrent_writers_are_serialized_including_first_migration(setup):
    def increment_ten_times(_):
        with Store(Settings.from_environment()) as store:
            for _ in range(10):
                with store.write() as connection:
                    next_id = connection.scalar(select(workspace.c.next_id))
                    connection.execute(update(workspace).values(next_id=next_id + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_ten_times, range(4)))
    with Store(Settings.from_environment()) as store:
        assert run_sql(store, "SELECT next_id FROM workspace") == [(41,)]


@only_servers
def test_writer_uses_read_committed_regardless_of_server_default(store):
    url = f"{store.settings.database_url}?options=-cdefault_transaction_isolation%3Dserializable"
    with (
        Store(replace(store.settings, database_url=url)) as serializable_store,
        serializable_store.write() as connection,
    ):
        assert connection.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"


def test_unsupported_engine_version_is_rejected(store, monkeypatch):
    monkeypatch.setattr(postgresql_database, "MIN_SERVER_VERSION", 99)
    monkeypatch.setattr(sqlite_database, "MIN_SQLITE_VERSION", (99, 0))
    with pytest.raises(VrdError, match=r"(PostgreSQL|SQLite).* vrd needs 99"):
        Store(store.settings).describe_sql_engine()


def test_reader_keeps_its_snapshot_and_does_not_block_on_a_writer(store):
    catalog.register_model(store, "m", Path(), "d")
    with store.read() as reader:
        with store.write() as writer:
            insert_rows(writer, images, [("a", "/a", 1, 1, None)])
            assert reader.execute(select(images)).all() == []
        assert reader.execute(select(images)).all() == []


def test_missing_workspace_reads_as_empty_and_is_not_created(vrd):
    settings = Settings.from_environment()
    with Store(settings) as store:
        assert catalog.list_datasets(store) == []
        store.update_graph()
    for command in (["sql", "SELECT 1"], ["query", "RETURN 1"], ["graph", "rebuild"]):
        outcome = vrd(*command)
        assert outcome.status == 1
        assert "no workspace" in outcome.err
    assert not settings.home.exists()


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg2"])
def test_any_postgresql_url_uses_psycopg(servers, scheme):
    url = servers["VRD_DATABASE_URL"].replace("postgresql", scheme, 1)
    with Store(replace(Settings.from_environment(), database_url=url)) as store, store.read() as connection:
        assert connection.dialect.driver == "psycopg"


def test_catalog_stores_datasets_and_returns_the_latest_model(store, tmp_path):
    assert catalog.get_latest_model(store) is None
    for name in ("b", "a", "b"):
        catalog.register_model(store, name, Path(os.path.relpath(tmp_path / name)), "pets")
    assert [model.name for model in catalog.list_models(store)] == ["a", "b"]
    assert catalog.get_latest_model(store) == catalog.get_model(store, "b")
    assert catalog.get_latest_model(store).directory == tmp_path / "b"

    pets = catalog.DatasetEntry("pets", tmp_path, [tmp_path / "photos"], 3, 9, 4)
    with store.write() as connection:
        catalog.register_dataset(connection, pets._replace(images=1))
        catalog.register_dataset(connection, pets)
    assert catalog.list_datasets(store) == [pets]
    assert catalog.get_dataset(store, "cars") is None
