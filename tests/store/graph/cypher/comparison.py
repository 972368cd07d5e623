"""Compares the embedded engine's rows with those of a real Neo4j that holds the same graph."""

import math
import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from tests.servers import reset_servers
from tests.store.graph.cypher.generator import PARAMETERS, Query
from tests.store.graph.cypher.graphs import fill_random_store
from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.graph.engine import QueryRequest

MAX_ROW_COUNT = 20_000
EMBEDDED_TIMEOUT = 30
SIGNIFICANT_DIGITS = 10  # a sum of floats depends on the order of addition


class ComparisonResult(NamedTuple):
    outcome: str
    """`equal`, `refused` (by the embedded engine), `different`, or `skipped` if Neo4j returns no result."""
    detail: str = ""
    row_count: int = 0


def normalize_value(value, sorts_lists):
    """A hashable form, in which 1 equals 1.0 but not true."""
    match value:
        case bool():
            return ("boolean", value)
        case float():
            return "NaN" if math.isnan(value) else float(f"{value:.{SIGNIFICANT_DIGITS}g}")
        case dict():
            return frozenset((key, normalize_value(item, sorts_lists)) for key, item in value.items())
        case list():
            items = [normalize_value(item, sorts_lists) for item in value]
            return ("list", frozenset(Counter(items).items()) if sorts_lists else tuple(items))
    return value


def read_queries(path):
    """One on each line. A query that ends with ORDER BY must give its rows in Neo4j's order."""
    lines = [line for line in path.read_text(encoding="utf-8").splitlines() if line and not line.startswith("//")]
    return [Query(line, bool(re.search(r"ORDER BY(?!.*(RETURN|}))", line))) for line in lines]


def find_failures(results, allowed):
    return {query: result for query, result in results.items() if result.outcome not in allowed}


class Comparator(NamedTuple):
    embedded: Store
    neo4j: Store

    def compare_query(self, query, *, sorts_lists=False, timeout=None):
        """`sorts_lists` is for a query that leaves the order of its lists open. `timeout` applies to Neo4j."""
        text, is_ordered = query
        try:
            expected = self.run_on_neo4j(text, timeout)
        except VrdError as error:
            return ComparisonResult("skipped", str(error))
        if len(expected.rows) > MAX_ROW_COUNT:
            return ComparisonResult("skipped", "too many rows")
        try:
            actual = self.embedded.run_cypher(text, PARAMETERS, timeout=EMBEDDED_TIMEOUT)
        except VrdError as error:
            return ComparisonResult("refused", str(error))
        if actual.columns != expected.columns:
            return ComparisonResult("different", f"columns {actual.columns}, expected {expected.columns}")
        actual_rows, expected_rows = (
            [tuple(normalize_value(value, sorts_lists) for value in row) for row in result.rows]
            for result in (actual, expected)
        )
        missing, extra = Counter(expected_rows) - Counter(actual_rows), Counter(actual_rows) - Counter(expected_rows)
        if missing or extra:
            counts = f"{len(actual_rows)} rows, expected {len(expected_rows)}"
            return ComparisonResult("different", f"{counts}; missing {list(missing)[:2]}, extra {list(extra)[:2]}")
        if is_ordered and actual_rows != expected_rows:
            return ComparisonResult("different", "the same rows in another order")
        return ComparisonResult("equal", row_count=len(actual_rows))

    def run_on_neo4j(self, text, timeout):
        """In this process, since a worker would connect again for each query."""
        with self.neo4j._get_graph_engine().open_reader() as graph:
            return graph.run_user_query(
                QueryRequest(text, PARAMETERS, timeout, MAX_ROW_COUNT + 1), graph.read_version()
            )


@contextmanager
def open_comparator(server_variables, directory, photo_count):
    reset_servers(server_variables)
    settings = replace(Settings.from_environment(server_variables), home=directory / "servers")
    with Store(Settings(home=directory / "embedded")) as embedded, Store(settings) as neo4j:
        for store in (embedded, neo4j):
            fill_random_store(store, photo_count)
        yield Comparator(embedded, neo4j)
