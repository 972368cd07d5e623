"""The embedded stores on a disk that is full, corrupt or read-only."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.store.examples import (
    assert_graph_equals_sql,
    assert_one_line_error,
    build_photo,
    fill_store,
    only_embedded,
    run_cypher,
    run_sql,
    run_with_file_size_limit,
)
from vrd.store import Store
from vrd.store.scenes.writing import store_predictions

pytestmark = only_embedded

COUNT_IMAGES = "MATCH (i:Image) RETURN count(i) AS photos"


@pytest.fixture
def home(store):
    with Store(store.settings) as opened:
        fill_store(opened)
        store_predictions(opened, "many", [build_photo(str(n), path=f"/many/{n}.jpg") for n in range(1000)])
    return store.settings.home


def test_sqlite_reports_full_disk(home, store, vrd):
    assert_one_line_error(run_with_file_size_limit(64_000, "photos", "remove", "/many"), "SQLite.*disk is full")
    assert run_sql(store, "SELECT count(*) FROM images") == [(1002,)]
    assert vrd("photos", "remove", "/many").status == 0
    assert run_cypher(store, COUNT_IMAGES) == [(2,)]


@pytest.mark.parametrize("command", [["query", COUNT_IMAGES], ["graph", "rebuild"]])
def test_ladybug_reports_full_disk(home, store, vrd, command):
    assert_one_line_error(run_with_file_size_limit(200_000, *command), "Ladybug.*free some space")
    assert vrd(*command).status == 0
    assert_graph_equals_sql(store)


@pytest.mark.parametrize("offset", [0, 100, 20_000])
def test_corrupt_sqlite_file_is_reported_and_not_modified(home, vrd, offset):
    file = home / "vrd.sqlite"
    corrupt_bytes = file.read_bytes()[:offset].ljust(file.stat().st_size, b"?")
    file.write_bytes(corrupt_bytes)
    for command in (["photos", "list"], ["graph", "rebuild"]):
        assert_one_line_error(vrd(*command), "vrd.sqlite.*damaged")
    assert file.read_bytes() == corrupt_bytes


@pytest.mark.parametrize("name", ["graph.lbug", "graph.intact"])
def test_corrupt_graph_is_rebuilt(store, name):
    fill_store(store)
    file = store.settings.home / name
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\xff"))
    assert_graph_equals_sql(store)


def test_read_only_workspace_reports_permission_error(home, store):
    store.update_graph()
    store.close()
    # Root ignores file permissions unless it drops this capability.
    drop_privileges = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if drop_privileges and not shutil.which("setpriv"):
        pytest.skip("setpriv is required to apply file permissions to root")
    for path in (*home.iterdir(), home):
        path.chmod(0o555)
    process = subprocess.run(
        [*drop_privileges, sys.executable, "-m", "vrd", "query", COUNT_IMAGES], capture_output=True, text=True
    )
    home.chmod(0o755)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "write permission" in process.stderr


def test_open_store_reads_a_recreated_workspace(store):
    fill_store(store)
    assert run_cypher(store, COUNT_IMAGES) == [(2,)]
    shutil.rmtree(store.settings.home)
    with Store(store.settings) as other:
        store_predictions(other, "model", [build_photo("only")])
    assert run_sql(store, "SELECT id FROM images") == run_cypher(store, "MATCH (i:Image) RETURN i.id") == [("only",)]
