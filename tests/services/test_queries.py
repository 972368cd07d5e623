"""Row limits and timeouts of Cypher and SQL queries."""

import pytest

from tests.search.scenes import build_photo
from vrd.errors import VrdError
from vrd.services.queries import run_cypher, run_sql
from vrd.store.scenes.writing import store_predictions

INFINITE_SERIES = "WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series)"


@pytest.fixture
def populated_store(store):
    store_predictions(store, "model", [build_photo(name, "dog") for name in "abc"])
    return store


def read_first_column(result):
    return [row[0] for row in result.rows]


def test_limit_truncates_rows(populated_store):
    for run_query, query in [
        (run_cypher, "MATCH (i:Image) RETURN i.id AS id ORDER BY id"),
        (run_sql, "SELECT id FROM images ORDER BY id"),
    ]:
        for limit, expected in [(None, ["a", "b", "c"]), (2, ["a", "b"]), (0, [])]:
            result = run_query(populated_store, query, limit=limit)
            assert (result.columns, read_first_column(result)) == (["id"], expected)
        with pytest.raises(VrdError, match="0 or more"):
            run_query(populated_store, query, limit=-1)


def test_sql_rows_stream_until_limit_or_timeout(populated_store):
    all_rows, row_count = f"{INFINITE_SERIES} SELECT n FROM series", f"{INFINITE_SERIES} SELECT count(*) FROM series"
    assert read_first_column(run_sql(populated_store, all_rows, limit=3, timeout=60)) == [1, 2, 3]
    for query in (all_rows, row_count):
        with pytest.raises(VrdError, match=r"stopped after 0\.2 s"):
            read_first_column(run_sql(populated_store, query, timeout=0.2))
    assert read_first_column(run_sql(populated_store, "SELECT count(*) FROM images")) == [3]
