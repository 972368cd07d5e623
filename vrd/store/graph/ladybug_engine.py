"""Opening and locking the file of an embedded Ladybug database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from zlib import crc32

import ladybug
from filelock import ReadWriteLock, Timeout

from vrd.errors import EngineError
from vrd.store.graph.engine import EMBEDDED_GRAPH_FILE, GraphBusyError, GraphVersion, Owner
from vrd.store.graph.ladybug_graph import SCHEMA, LadybugGraph
from vrd.store.lock_notice import log_slow_wait
from vrd.store.results import get_first_line

LADYBUG_VERSION = str(ladybug.__version__)
# A cached plan can crash the process, or return the rows of its previous execution.
DISABLE_PLAN_CACHE = "CALL enable_cached_prepared_statement = 'NONE'"
# After a failed checkpoint, as on a full disk, another checkpoint on close crashes the process.
DISABLE_CHECKPOINT_ON_CLOSE = "CALL force_checkpoint_on_close = false"
WRITE_LOCK_TIMEOUT_SECONDS = 2
# Each open graph reserves this much address space. The default, 8 TB, exhausts it at 16 threads.
MAX_DATABASE_BYTES = 1 << 40
# Opening takes time in proportion to the cache size, whose default is most of the memory.
VERSION_CACHE_MB = 256


class LadybugEngine:
    """Opens the file for each operation, under vrd's own lock, since Ladybug's readers take none."""

    reload_fraction = 0.02

    def __init__(self, home: Path, cache_mb: int = 0) -> None:
        self._home, self._cache_mb = home, cache_mb
        self._file = home / EMBEDDED_GRAPH_FILE
        # Deleted during a write, so that a file left incomplete by a crash is never opened.
        self._fingerprint_file = home / "graph.intact"

    def describe_engine(self) -> str:
        if self._file.exists():
            self.read_version()
        return f"Ladybug {LADYBUG_VERSION} in {self._file}"

    def read_version(self) -> GraphVersion | None:
        with LadybugEngine(self._home, VERSION_CACHE_MB).open_reader() as graph:
            return graph.read_version() if graph else None

    def close(self) -> None:
        """No file stays open between operations."""

    @contextmanager
    def open_reader(self) -> Iterator[LadybugGraph | None]:
        with self._create_lock() as lock:
            with log_slow_wait("another command to finish writing the graph"):
                lock.acquire_read()
            if self._is_valid():
                with self._open_graph(read_only=True) as graph:
                    yield graph
            else:
                yield None

    @contextmanager
    def open_writer(self, owner: Owner, *, rebuild: bool, take_over: bool) -> Iterator[LadybugGraph]:
        with self._create_lock() as lock:
            try:
                lock.acquire_write(timeout=WRITE_LOCK_TIMEOUT_SECONDS)
            except Timeout:
                raise GraphBusyError("a long query is reading the graph") from None
            self._fingerprint_file.unlink(missing_ok=True)
            if rebuild:
                for path in self._home.glob(f"{self._file.name}*"):  # with its log and shadow files
                    path.unlink()
            with self._open_graph(read_only=False) as graph:
                graph.run_statement(DISABLE_CHECKPOINT_ON_CLOSE)
                if rebuild:
                    graph.run_statement(SCHEMA)
                yield graph
                graph.run_statement("CHECKPOINT")
            self._fingerprint_file.write_bytes(self._compute_fingerprint())

    def _compute_fingerprint(self) -> bytes:
        """Changes with the Ladybug version, the schema and the file, since a corrupt file can return wrong rows."""
        status = self._file.stat()
        return f"{LADYBUG_VERSION} {crc32(SCHEMA.encode())} {status.st_size} {status.st_mtime_ns}".encode()

    def _is_valid(self) -> bool:
        with suppress(FileNotFoundError):
            return self._fingerprint_file.read_bytes() == self._compute_fingerprint()
        return False

    @contextmanager
    def _create_lock(self) -> Iterator[ReadWriteLock]:
        self._home.mkdir(parents=True, exist_ok=True)
        file = self._home / "graph.lock"
        try:
            with closing(ReadWriteLock(file, is_singleton=False)) as lock:
                yield lock
        except sqlite3.Error as error:
            hint = "vrd needs free space and write permission there; if the file is damaged, delete it"
            raise EngineError(f"cannot lock {file}: {error}; {hint}") from error

    @contextmanager
    def _open_graph(self, read_only: bool) -> Iterator[LadybugGraph]:
        try:
            database = ladybug.Database(
                self._file, read_only=read_only, buffer_pool_size=self._cache_mb << 20, max_db_size=MAX_DATABASE_BYTES
            )
            with database, ladybug.Connection(database) as connection:
                connection.execute(DISABLE_PLAN_CACHE)
                yield LadybugGraph(connection)
        except RuntimeError as error:
            _, is_io_error, cause = get_first_line(error).rpartition("IO exception: ")
            hint = "`vrd graph rebuild` recreates it"
            if is_io_error and not read_only:
                hint = "if the disk is full, free some space and run the command again"
            raise EngineError(f"Ladybug ({self._file}): {cause}; {hint}") from error
