"""The facade over a workspace's SQL store and graph."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Self

from sqlalchemy import Connection

from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store.graph.engine import GraphBusyError, GraphEngine, GraphVersion, QueryRequest
from vrd.store.graph.engine_factory import create_graph_engine
from vrd.store.graph.projection import project_changes, read_clean_version
from vrd.store.graph.query_worker import run_in_worker
from vrd.store.query_validation import validate_cypher, validate_sql
from vrd.store.results import Result
from vrd.store.sql.engines import create_sql_database

log = logging.getLogger(__name__)

MAX_TIMEOUT = 1_000_000
MAX_QUERY_ATTEMPTS = 20


class Store:
    """Connects lazily: the first read or write migrates the SQL store. Thread-safe.

    A workspace that does not exist reads as empty, and the first write creates it.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._database = create_sql_database(settings)
        self._engine: GraphEngine | None = None
        self._engine_lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()
        if self._engine:
            self._engine.close()

    def exists(self) -> bool:
        return self._database.exists()

    def require_workspace(self) -> None:
        if not self.exists():
            raise VrdError(
                f"there is no workspace at {self._database.location}: create one with `vrd kb ingest` or "
                "`vrd predict`, or set VRD_HOME"
            )

    def describe_sql_engine(self) -> str:
        """The SQL engine's name, version, location and schema revision. Connects without writing or migrating."""
        return self._database.describe_engine()

    def describe_graph_engine(self) -> str:
        """The graph engine's name, version and location. Connects without writing."""
        return self._get_graph_engine().describe_engine()

    def read(self) -> AbstractContextManager[Connection]:
        """Open a snapshot transaction on the SQL store. It never blocks on a writer, and is rolled back."""
        return self._database.read()

    def write(self) -> AbstractContextManager[Connection]:
        """Open a transaction under the writer lock. Do not nest calls, or update the graph inside one."""
        return self._database.write()

    def update_graph(self) -> None:
        """Apply all committed changes to the graph, including those of other processes."""
        if not self.exists():
            return
        with self.write() as connection:
            try:
                self._project_changes(connection)
            except GraphBusyError as error:
                log.info("The data is stored; %s, which will be updated by the next query", error)
            except VrdError as error:
                raise VrdError(
                    f"{error} (the data is committed to SQL, and the next query updates the graph)"
                ) from error

    def rebuild_graph(self, take_over: bool = False) -> None:
        """Rebuild the graph from SQL. With `take_over`, replace the graph of another workspace or an emptied store."""
        if take_over:
            self._database.recreate_if_emptied()
        self.require_workspace()
        with self.write() as connection:
            self._project_changes(connection, rebuild=True, take_over=take_over)

    def run_cypher(
        self,
        query: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        max_rows: int | None = None,
    ) -> Result:
        """Run a read-only query on a graph that includes all changes committed before the call.

        The result is truncated to `max_rows`; request one extra row to detect truncation. A `timeout`, in seconds,
        also limits memory and result size, so pass one for untrusted queries.
        """
        _validate_limits(timeout, max_rows)
        parameters = dict(parameters or {})
        request = QueryRequest(validate_cypher(query, parameters, max_rows), parameters, timeout, max_rows)
        self.require_workspace()
        with self.read() as connection:
            version = read_clean_version(connection)
        for _ in range(MAX_QUERY_ATTEMPTS):
            if version and (result := self._run_query(version, request)):
                return result
            version = self._update_graph_with_retry(timeout)
        raise VrdError("other commands keep updating the graph during this query; try again when they have finished")

    def run_sql(self, query: str, *, timeout: float | None = None) -> Result:
        """Run one SELECT. Its rows stream: read them before closing the store, and within `timeout` seconds."""
        _validate_limits(timeout)
        validate_sql(query)
        self.require_workspace()
        return self._database.run_query(query, timeout)

    def _project_changes(self, connection: Connection, rebuild: bool = False, take_over: bool = False) -> None:
        engine, identities = self._get_graph_engine(), self._database.get_identities(connection)
        project_changes(connection, engine, identities, rebuild=rebuild, take_over=take_over)

    def _update_graph_with_retry(self, timeout: float | None) -> GraphVersion | None:
        """Update the graph, retrying while a long query holds its lock. Returns the new graph version."""
        start_time, has_warned = time.monotonic(), False
        while True:
            try:
                with self.write() as connection:
                    self._project_changes(connection)
                    return read_clean_version(connection)
            except GraphBusyError as error:
                if timeout and time.monotonic() - start_time > timeout:
                    raise VrdError(f"{error}, which blocks its update; try again when it has finished") from error
                if not has_warned:
                    log.warning("Waiting, because %s", error)
                    has_warned = True
                time.sleep(0.5)  # lets other writers acquire the lock

    def _run_query(self, version: GraphVersion, request: QueryRequest) -> Result | None:
        """The result, or None if the graph's version differs from `version` at any time during the query."""
        if request.timeout or not self.settings.neo4j_url:
            return run_in_worker(self.settings, version, request)
        with self._get_graph_engine().open_reader() as graph:
            return graph.run_user_query(request, version) if graph and graph.read_version() == version else None

    def _get_graph_engine(self) -> GraphEngine:
        with self._engine_lock:
            if self._engine is None:
                self._engine = create_graph_engine(self.settings)
            return self._engine


def _validate_limits(timeout: float | None, max_rows: int | None = None) -> None:
    if not (timeout is None or 0 < timeout < MAX_TIMEOUT) or (max_rows or 0) < 0:
        raise VrdError(f"a query's timeout must lie between 0 and {MAX_TIMEOUT:,} s, and max_rows be 0 or more")
