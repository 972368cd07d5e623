"""Read-only Cypher and SQL queries, and graph maintenance. Importing this module does not import SQLAlchemy."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from vrd.errors import VrdError
from vrd.services.stores import Store
from vrd.store.results import Result


def run_cypher(
    store: Store,
    query: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    limit: int | None = None,
    timeout: float | None = None,
) -> Result:
    """Return at most `limit` rows. A `timeout`, in seconds, also limits the query's memory and the result's size."""
    return store.run_cypher(query, parameters, timeout=timeout, max_rows=limit)


def run_sql(store: Store, query: str, *, limit: int | None = None, timeout: float | None = None) -> Result:
    """Stream at most `limit` rows of one SELECT. Read them before closing `store`, and within `timeout` seconds."""
    if limit is not None and limit < 0:
        raise VrdError(f"`limit` must be 0 or more, not {limit}")
    columns, rows = store.run_sql(query, timeout=timeout)
    return Result(columns, islice(rows, limit))


def rebuild_graph(store: Store, take_over: bool = False) -> None:
    """Rebuild the graph from SQL. `take_over` replaces the graph of another workspace or of an emptied SQL store."""
    store.rebuild_graph(take_over)


def check_connection(store: Store) -> None:
    """Raise `VrdError` if the SQL store is unreachable or unusable. Nothing is written or migrated."""
    store.describe_sql_engine()
