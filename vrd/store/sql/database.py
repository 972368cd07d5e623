"""The base class of both SQL engines: transactions, migration and error translation."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, select
from sqlalchemy.exc import DBAPIError

from vrd.errors import EngineError, VrdError
from vrd.settings import Settings
from vrd.store import migrations
from vrd.store.results import Result, build_timeout_error, convert_decimal, deduplicate_names, get_first_line
from vrd.store.sql.empty_store import EmptyStoreError, find_graph
from vrd.store.sql.schema import workspace

log = logging.getLogger(__name__)


class Database(ABC):
    """`location` is the file path or URL, without a password."""

    def __init__(self, product: str, location: str, engine: Engine, settings: Settings) -> None:
        self.location, self.name = location, f"{product} ({location})"
        self._product, self._engine, self._settings = product, engine, settings
        engine.update_execution_options(workspace_home=settings.home.absolute())  # for migrations that import files
        self._is_migrated = False

    def exists(self) -> bool:
        """Raises EmptyStoreError for a store that was deleted while its graph remains."""
        if not self._is_present():
            self.reject_if_emptied()
        return self._is_present()

    def reject_if_emptied(self) -> None:
        """Raise EmptyStoreError if the store has no schema and its graph remains."""
        if self._read_revision():
            return
        graph_location = find_graph(self._settings, self._get_location())
        # Read again, since another process may have just created both stores.
        if graph_location and not self._read_revision():
            raise EmptyStoreError(self.name, graph_location)

    def recreate_if_emptied(self) -> None:
        """Replace an emptied or deleted store by a new one, which every other method refuses to do."""
        try:
            self.reject_if_emptied()
        except EmptyStoreError:
            self._upgrade_schema()

    def close(self) -> None:
        self._engine.dispose()

    def describe_engine(self) -> str:
        self.reject_if_emptied()
        with self._translate_errors(), self._engine.connect() as connection:
            revision = migrations.read_revision(connection, self.name)
            version = ".".join(map(str, connection.dialect.server_version_info or ()))
        return f"{self._product} {version} at {self.location}, {f'schema {revision}' if revision else 'still empty'}"

    @contextmanager
    def read(self) -> Iterator[Connection]:
        self._ensure_migrated()
        with self._translate_errors(), self._begin_snapshot() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        self._ensure_migrated()
        with self._translate_errors(), self._begin_exclusive() as connection:
            migrations.read_revision(connection, self.name)  # raises if a newer vrd has migrated it meanwhile
            yield connection

    @contextmanager
    def begin_migration(self) -> Iterator[Connection]:
        """Open a write transaction without migrating first."""
        with self._translate_errors(), self._begin_exclusive() as connection:
            migrations.read_revision(connection, self.name)
            yield connection

    def run_query(self, statement: str, timeout: float | None) -> Result:
        """Run a user's read-only statement. Its rows stream on a dedicated connection."""
        rows = self._iterate_rows(statement, timeout)
        return Result(deduplicate_names(next(rows)), rows)

    @abstractmethod
    def get_identities(self, connection: Connection) -> list[str]:
        """Identifiers of this store, the readable one first. A copy shares none; a moved or restored store some."""

    @abstractmethod
    def _begin_snapshot(self) -> AbstractContextManager[Connection]:
        """Open a connection with snapshot isolation."""

    @abstractmethod
    def _begin_exclusive(self) -> AbstractContextManager[Connection]:
        """Open a transaction under the writer lock, which is released when the process exits."""

    @abstractmethod
    def _open_read_only_cursor(self, driver: Any, statement: str, deadline: float) -> Any:
        """Start `statement` on the DBAPI connection `driver`. It is interrupted at `deadline`, in monotonic time."""

    def _is_present(self) -> bool:
        """Whether there is a database to connect to."""
        return True

    def _get_location(self) -> str:
        """The first of `get_identities`, computed without a connection."""
        return self.location

    def _read_revision(self) -> str | None:
        if not self._is_present():
            return None
        with self._translate_errors(), self._engine.connect() as connection:
            revision = migrations.read_revision(connection, self.name)
            if revision and connection.scalar(select(workspace.c.id)) is None:
                raise EngineError(
                    f"{self.name} has been emptied: its table `workspace` has no row; nothing was changed. Restore it "
                    "from a backup, or drop its tables to start again"
                )
        return revision

    def _format_error(self, error: Exception) -> str:
        return get_first_line(error)

    def _iterate_rows(self, statement: str, timeout: float | None) -> Iterator[list[Any]]:
        """Yield the column names, then each row."""
        with self.read() as connection:
            driver = connection.connection.driver_connection
            connection.detach()
            deadline = time.monotonic() + (timeout or math.inf)
            try:
                with closing(self._open_read_only_cursor(driver, statement, deadline)) as cursor:
                    yield [column[0] for column in cursor.description or ()]
                    for row in cursor:
                        if time.monotonic() > deadline:
                            raise build_timeout_error("SQL", timeout)
                        yield [convert_decimal(value) for value in row]
            except self._engine.dialect.loaded_dbapi.OperationalError as error:
                if time.monotonic() > deadline:
                    raise build_timeout_error("SQL", timeout) from error
                raise

    def _ensure_migrated(self) -> None:
        """Upgrade the schema to the latest revision. Raises VrdError for a revision of a newer vrd."""
        if self._is_present() and self._is_migrated:
            return
        if self._read_revision() != migrations.list_revisions()[-1]:
            self.reject_if_emptied()
            self._upgrade_schema()
        self._is_migrated = True

    def _upgrade_schema(self) -> None:
        with self.begin_migration() as connection:
            is_new = not migrations.read_revision(connection, self.name)
            migrations.upgrade_schema(connection)
        if is_new:
            log.warning("Created a new workspace at %s", self.location)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            # Use the driver's message, since SQLAlchemy's includes the statement and its parameters.
            raise EngineError(f"{self.name}: {self._format_error(getattr(error, 'orig', error))}") from error
        except UnicodeEncodeError as error:
            text = error.object[max(0, error.start - 200) : error.end + 50]
            raise VrdError(f"{text!a} is not Unicode text; if it names a file, rename that") from error
