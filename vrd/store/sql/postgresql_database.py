"""The SQL store on a PostgreSQL server."""

import math
import re
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, create_engine, event, func, select

from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store.lock_notice import log_slow_wait
from vrd.store.sql.bulk import ROWS_PER_STATEMENT
from vrd.store.sql.database import Database

MIN_SERVER_VERSION = 12
WRITER_LOCK_ID = int.from_bytes(b"vrd")
RESPONSE_TIMEOUT_SECONDS = 15
# Without TCP keepalives, detecting a dead peer takes two hours, during which the writer lock stays held.
KEEPALIVES = {"keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "6"}
DEFAULT_OPTIONS = {"connect_timeout": "5", "client_encoding": "utf8", **KEEPALIVES}

# The OIDs of the functions that a plan calls, including those behind operators, casts and views.
FUNCTION_OID = re.compile(r":(?:funcid|opfuncid|aggfnoid|winfnoid)\s+(\d+)")
# Only volatile functions may have side effects, but a stable one that is not built in can run dynamic SQL.
FIND_UNSAFE_FUNCTION = """
SELECT min(proname) FROM pg_catalog.pg_proc WHERE oid = ANY(%s::oid[]) AND NOT (provolatile = 'i'
    OR pronamespace = 'pg_catalog'::regnamespace AND (provolatile = 's' OR proname = ANY(%s)))"""
SAFE_VOLATILE_FUNCTIONS = ["random", "gen_random_uuid", "clock_timestamp"]
SAFE_VOLATILE_FUNCTIONS += [
    f"pg_{kind}_size" for kind in ("database", "table", "indexes", "relation", "total_relation")
]


class PostgresqlDatabase(Database):
    def __init__(self, url: URL, settings: Settings) -> None:
        url = url.set(drivername="postgresql+psycopg", query={**DEFAULT_OPTIONS, **url.query})
        # At a stricter isolation level, a writer's snapshot would predate its acquisition of the lock.
        engine = create_engine(url, isolation_level="READ COMMITTED", pool_pre_ping=True, max_overflow=-1)
        event.listen(engine, "do_connect", self._open_connection)
        address = URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        super().__init__("PostgreSQL", address.render_as_string(), engine, settings)

    def get_identities(self, connection: Connection) -> list[str]:
        query = "SELECT system_identifier, oid FROM pg_control_system(), pg_database WHERE datname = current_database()"
        return [self.location, "cluster {} database {}".format(*connection.exec_driver_sql(query).one())]

    def _open_connection(self, _dialect: object, _record: object, arguments: list[Any], options: dict[str, Any]) -> Any:
        connection = _MonitoredConnection.connect(*arguments, **options)
        if (major := connection.info.server_version // 10_000) < MIN_SERVER_VERSION:
            connection.close()
            raise VrdError(f"{self.name} is version {major}; vrd needs {MIN_SERVER_VERSION} or later")
        return connection

    def _begin_snapshot(self) -> Connection:
        return self._engine.connect().execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def _begin_exclusive(self) -> Iterator[Connection]:
        keepalives = (func.set_config(f"tcp_{name}", value, True) for name, value in KEEPALIVES.items())
        with self._engine.begin() as connection:
            with log_slow_wait("another command to finish writing"):
                connection.execute(select(*keepalives, func.pg_advisory_xact_lock(WRITER_LOCK_ID)))
            yield connection

    def _open_read_only_cursor(
        self, driver: psycopg.Connection[Any], statement: str, deadline: float
    ) -> psycopg.ServerCursor[Any]:
        """A read-only transaction still lets functions write files, take locks and terminate sessions.

        The query plan is therefore checked for such functions before the first row is fetched.
        """
        plans: list[str] = []
        driver.add_notice_handler(lambda notice: plans.append(notice.message_detail or ""))
        driver.read_only = True
        if math.isfinite(deadline):
            timeout_ms = max(1, math.ceil(1000 * (deadline - time.monotonic())))
            driver.execute("SELECT set_config('statement_timeout', %s, true)", [str(timeout_ms)])
        driver.execute("SET client_min_messages = log; SET debug_pretty_print = off; SET debug_print_plan = on")
        # A server-side cursor takes one SELECT only, so no COMMIT can end the read-only transaction.
        cursor = driver.cursor("query")
        cursor.itersize = ROWS_PER_STATEMENT
        try:
            cursor.execute(statement.encode())
            plan = " ".join(plans)
            driver.execute("SET debug_print_plan = off")
            if "PLANNEDSTMT" not in plan:
                raise VrdError(f"{self.name} does not report query plans, so vrd cannot verify that a query only reads")
            function_oids = list(set(FUNCTION_OID.findall(plan)))
            for (name,) in driver.execute(FIND_UNSAFE_FUNCTION, [function_oids, SAFE_VOLATILE_FUNCTIONS]):
                if name:
                    raise VrdError(f"SQL can only read here: leave out {name}(), which may have side effects")
        except BaseException:
            cursor.close()
            raise
        return cursor


class _MonitoredConnection(psycopg.Connection[Any]):
    """Detects an unresponsive server by opening a second connection; a timeout would also abort slow statements."""

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        try:
            wait_state = next(gen)
        except StopIteration as stop:
            return stop.value
        return super().wait(self._monitor_generator(gen, wait_state), *arguments, **options)

    def _monitor_generator(self, generator: Generator[Any, Any, Any], wait_state: Any) -> Generator[Any, Any, Any]:
        last_response_time = time.monotonic()
        while True:
            if ready := (yield wait_state):
                last_response_time = time.monotonic()
            elif time.monotonic() - last_response_time > RESPONSE_TIMEOUT_SECONDS:
                self._check_server()
                last_response_time = time.monotonic()
            try:
                wait_state = generator.send(ready)
            except StopIteration as stop:
                return stop.value

    def _check_server(self) -> None:
        try:
            psycopg.connect(
                self.info.dsn, password=self.info.password, connect_timeout=RESPONSE_TIMEOUT_SECONDS
            ).close()
        except psycopg.errors.ConnectionTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError("the server has stopped responding") from None
        except psycopg.OperationalError:
            pass  # a rejected connection shows that the server responds
