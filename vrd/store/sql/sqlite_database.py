"""The SQL store in a SQLite file. The first write creates the file; until then the store reads as empty."""

import logging
import platform
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, StaticPool, create_engine, event

from vrd.errors import VrdError
from vrd.io.files import write_atomically
from vrd.settings import Settings
from vrd.store import migrations
from vrd.store.lock_notice import log_slow_wait
from vrd.store.sql.database import Database

log = logging.getLogger(__name__)

MIN_SQLITE_VERSION = (3, 35)  # for RETURNING
CORRUPTION_HINT = "the file is damaged; restore it from a backup"
PERMISSION_HINT = "vrd needs write permission for the file and its directory, even for reading"
ERROR_HINTS = {
    sqlite3.SQLITE_FULL: "free some space and run the command again",
    sqlite3.SQLITE_IOERR: "if the disk is full, free some space and run the command again",
    sqlite3.SQLITE_BUSY: "another program is writing to it",
    sqlite3.SQLITE_CORRUPT: CORRUPTION_HINT,
    sqlite3.SQLITE_NOTADB: CORRUPTION_HINT,
    sqlite3.SQLITE_READONLY: PERMISSION_HINT,
    sqlite3.SQLITE_CANTOPEN: PERMISSION_HINT,
}


class SqliteDatabase(Database):
    def __init__(self, file: Path, settings: Settings) -> None:
        if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
            major, minor = MIN_SQLITE_VERSION
            raise VrdError(f"this Python has SQLite {sqlite3.sqlite_version}; vrd needs {major}.{minor} or later")
        url = URL.create("sqlite", database=str(file))
        engine = create_engine(url, connect_args={"isolation_level": None, "timeout": 60}, max_overflow=-1)
        # By default, sqlite3 begins no transaction for SELECT or CREATE.
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        super().__init__("SQLite", str(file), engine, settings)
        self._file = file
        self._inode: int | None = None

    def _is_present(self) -> bool:
        try:
            status = self._file.stat()
            # Connecting to a file of zero bytes would delete its write-ahead log, which may hold data.
            inode = status.st_ino if status.st_size else None
        except FileNotFoundError:
            inode = None
        if inode != self._inode:
            # Pooled connections would keep using a file that was deleted or replaced.
            self._engine.dispose()
            self._inode, self._is_migrated = inode, False
        return inode is not None

    def describe_engine(self) -> str:
        if self.exists():
            return super().describe_engine()
        return f"SQLite {sqlite3.sqlite_version} at {self.location}, not created yet"

    def get_identities(self, connection: Connection) -> list[str]:
        return [self._get_location(), f"inode {self._file.stat().st_ino}"]

    def _get_location(self) -> str:
        return f"{self._file.resolve()} on {platform.node()}"

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with super().read() if self.exists() else _open_empty_store() as connection:
            yield connection

    @contextmanager
    def begin_migration(self) -> Iterator[Connection]:
        # Alembic alters a table by recreating it, and enforced foreign keys would cascade the deletion.
        with self._translate_errors(), self._begin_exclusive(foreign_keys=False) as connection:
            revision = migrations.read_revision(connection, self.name)
            if revision and revision != migrations.list_revisions()[-1]:
                self._write_backup(connection, self._file.with_name(f"{self._file.name}.schema-{revision}.backup"))
            yield connection

    def _write_backup(self, connection: Connection, backup_path: Path) -> None:
        driver: Any = connection.connection.driver_connection
        try:
            with write_atomically(backup_path) as temporary_path, closing(sqlite3.connect(temporary_path)) as copy:
                driver.backup(copy)
        except sqlite3.Error as error:
            raise VrdError(
                f"cannot back the store up to {backup_path} before migrating it: {self._format_error(error)}"
            ) from error
        log.warning("Migrating the store to this version of vrd; the old one is kept as %s", backup_path)

    def _begin_snapshot(self) -> Connection:
        return self._engine.connect()

    @contextmanager
    def _begin_exclusive(self, foreign_keys: bool = True) -> Iterator[Connection]:
        from filelock import FileLock

        with ExitStack() as stack:
            # A process that waits for SQLite's own lock ignores Ctrl-C.
            with log_slow_wait("another command to finish writing"):
                stack.enter_context(FileLock(f"{self._file}.lock"))
            connection = stack.enter_context(self._engine.connect())
            for setting in ("journal_mode = WAL", f"foreign_keys = {foreign_keys:d}"):
                connection.connection.cursor().execute(f"PRAGMA {setting}")
            with connection.begin():
                yield connection

    def _open_read_only_cursor(self, driver: sqlite3.Connection, statement: str, deadline: float) -> sqlite3.Cursor:
        driver.execute("PRAGMA query_only = ON")
        # The handler also lets Python process Ctrl-C during a long statement.
        driver.set_progress_handler(lambda: time.monotonic() > deadline, 1_000_000)
        return driver.execute(statement)

    def _format_error(self, error: Exception) -> str:
        hint = ERROR_HINTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
        return f"{error}: {hint}" if hint else super()._format_error(error)


@contextmanager
def _open_empty_store() -> Iterator[Connection]:
    engine = create_engine("sqlite://", poolclass=StaticPool)
    try:
        with engine.connect() as connection:
            migrations.upgrade_schema(connection)
            yield connection
    finally:
        engine.dispose()
