"""The stores and models of every release open in this version without data loss."""

import gzip
import json
import shutil
from pathlib import Path

import psycopg
import pytest

from tests.formats.queries import NETWORKS, QUERY_COMMANDS, RESULTS_FILE, compute_scores
from vrd.services.datasets import open_dataset
from vrd.settings import Settings
from vrd.store import Store

FIXTURE_DIRECTORIES = sorted(file.parent for file in Path(__file__).parent.glob(f"*/{RESULTS_FILE}"))
assert FIXTURE_DIRECTORIES
pytestmark = pytest.mark.parametrize("fixture_directory", FIXTURE_DIRECTORIES, ids=lambda directory: directory.name)


def read_gzip(file):
    return gzip.decompress(file.read_bytes())


def load_fixture_store(fixture_directory, settings):
    shutil.copytree(fixture_directory / "datasets", settings.home / "datasets")
    if settings.database_url:
        with psycopg.connect(settings.database_url) as connection:
            connection.execute(read_gzip(fixture_directory / "postgresql.sql.gz"))
    else:
        (settings.home / "vrd.sqlite").write_bytes(read_gzip(fixture_directory / "vrd.sqlite.gz"))


def test_released_store_returns_recorded_rows_and_accepts_writes(fixture_directory, setup, vrd, tmp_path):
    load_fixture_store(fixture_directory, settings := Settings.from_environment())
    for name, expected in json.loads(read_gzip(fixture_directory / RESULTS_FILE))[setup].items():
        outcome = vrd(*QUERY_COMMANDS[name], "--format", "json")
        assert expected and sorted(json.loads(outcome.out), key=str) == sorted(expected, key=str), name

    (tmp_path / "more.csv").write_text("caption\nA cup is on a book.\n")
    assert vrd("kb", "ingest", tmp_path / "more.csv").status == 0
    assert json.loads(vrd("kb", "lookup", "cup", "book", "--format", "json").out)[0]["count"] == 2
    assert vrd("data", "add", fixture_directory / "stacks").status == 0
    with Store(settings) as store:
        assert "mug" in {label for graph in open_dataset(store, "stacks").get_table("train") for label in graph.labels}
    assert vrd("doctor").status == 0


@pytest.mark.parametrize("network", NETWORKS)
def test_released_model_reproduces_recorded_scores(fixture_directory, network, vrd, tmp_path):
    expected = json.loads(read_gzip(fixture_directory / RESULTS_FILE))[network]
    # A backbone's features are rounded differently from one processor to the next.
    tolerance = 1e-3 if "pixels=false" in NETWORKS[network] else 0.02
    assert max(expected.values()) - min(expected.values()) > 10 * tolerance
    assert compute_scores(vrd, fixture_directory, network, tmp_path) == pytest.approx(expected, abs=tolerance)
