"""Runs Cypher in a child process, so that an engine crash is an exception and limits are enforced by killing it.

The engines' own limits are insufficient: Ladybug neither interrupts nor counts the memory of one long function call,
deep nesting overflows its stack, and Neo4j returns values of any size. A worker is reused, but it reopens the graph
for each query, since a Ladybug reader that stays open across a write returns wrong rows.
"""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import IO, cast

from vrd.errors import VrdError
from vrd.runtime.child_processes import exit_with_parent
from vrd.settings import Settings
from vrd.store.graph.engine import CacheFullError, GraphVersion, QueryRequest
from vrd.store.graph.engine_factory import create_graph_engine
from vrd.store.results import Result, build_timeout_error

MAX_MEMORY_MB = 2_000
MAX_RESULT_MB = 50
MAX_IDLE_WORKERS = 4
GRACE_SECONDS = 1
"""How long after the timeout the engine may take to stop by itself."""
TIMEOUT_EXIT_CODE = 1  # faulthandler's

type Reply = Result | Exception | None

_idle_workers: deque[subprocess.Popen[bytes]] = deque()


def prestart_worker(settings: Settings) -> None:
    """Let a worker import the embedded engine while the caller imports SQLAlchemy."""
    if not settings.neo4j_url and not _idle_workers:
        _idle_workers.append(_start_worker("vrd.store.graph.ladybug_engine"))


def run_in_worker(settings: Settings, version: GraphVersion, request: QueryRequest) -> Result | None:
    """Run `request` in a worker. Returns None if the graph's version differs from `version`."""
    # Through a pipe, since the settings hold passwords.
    message = pickle.dumps((replace(settings, home=settings.home.absolute()), version, request, MAX_MEMORY_MB))
    worker = _acquire_worker()
    try:
        with _limit_memory(worker) if request.timeout else nullcontext():
            _send_message(cast(IO[bytes], worker.stdin), message)
            reply: Reply = pickle.load(cast(IO[bytes], worker.stdout))
    except EOFError, BrokenPipeError, pickle.UnpicklingError:
        exit_code = worker.wait()
        _stop_worker(worker)
        if request.timeout and exit_code == TIMEOUT_EXIT_CODE:
            raise build_timeout_error("Cypher", request.timeout) from None
        raise VrdError(
            f"Cypher: the engine crashed on this query (exit code {exit_code}); the graph is unchanged"
        ) from None
    except BaseException:
        _stop_worker(worker)
        raise
    if len(_idle_workers) < MAX_IDLE_WORKERS:
        _idle_workers.append(worker)
    else:
        _stop_worker(worker)
    if isinstance(reply, Exception):
        raise reply
    return reply


def _start_worker(*preloaded_modules: str) -> subprocess.Popen[bytes]:
    code = f"import {', '.join([__name__, *preloaded_modules])}; {__name__}.serve_queries({os.getpid()})"
    command = [sys.executable, "-P", "-c", code]
    # In a process group of its own, Ctrl-C reaches only the parent, which ends the worker if it is busy.
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)


def _acquire_worker() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (worker := _idle_workers.pop()).poll() is not None:
            _stop_worker(worker)
        return worker
    return _start_worker()


def _stop_worker(worker: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), worker:
        worker.kill()


@atexit.register
def _stop_idle_workers() -> None:
    while _idle_workers:
        _stop_worker(_idle_workers.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle_workers.clear)


@contextmanager
def _limit_memory(worker: subprocess.Popen[bytes]) -> Iterator[None]:
    import psutil

    finished, exceeded = threading.Event(), threading.Event()

    def poll_memory() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(worker.pid)
            initial_bytes = process.memory_info().rss  # a reused worker may still hold an earlier query's memory
            while not finished.wait(0.02):
                if process.memory_info().rss - initial_bytes > MAX_MEMORY_MB * 1e6:
                    exceeded.set()
                    process.kill()

    poller = threading.Thread(target=poll_memory, daemon=True)
    poller.start()
    try:
        yield
    finally:
        finished.set()
        poller.join()
        if exceeded.is_set():
            raise VrdError(f"Cypher: stopped at {MAX_MEMORY_MB:,} MB of memory; narrow the query") from None


def _send_message(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(message)
    pipe.flush()


def serve_queries(parent_pid: int) -> None:
    """The worker's main loop: read requests from stdin, and write each reply to stdout."""
    exit_with_parent(parent_pid)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keeps an engine's output out of the reply stream
    with suppress(EOFError, BrokenPipeError):
        while True:
            _send_message(replies, _build_reply(*pickle.load(sys.stdin.buffer)))


def _run_query(settings: Settings, version: GraphVersion, request: QueryRequest, cache_mb: int) -> Result | None:
    with closing(create_graph_engine(settings, cache_mb)) as engine, engine.open_reader() as graph:
        if not graph or graph.read_version() != version:
            return None
        with _exit_after(request.timeout + GRACE_SECONDS) if request.timeout else nullcontext():
            return graph.run_user_query(request, version)


def _build_reply(settings: Settings, version: GraphVersion, request: QueryRequest, memory_mb: int) -> bytes:
    reply: Reply
    try:
        try:  # Ladybug opens several times faster with a small cache than with its default, most of the memory
            reply = _run_query(settings, version, request, cache_mb=memory_mb // 2 if request.timeout else memory_mb)
        except CacheFullError:
            if request.timeout:
                raise
            reply = _run_query(settings, version, request, cache_mb=0)
    except Exception as error:
        reply = error
    message = pickle.dumps(reply)
    if request.timeout and len(message) > MAX_RESULT_MB * 1e6:
        return pickle.dumps(VrdError(f"Cypher: the result is larger than {MAX_RESULT_MB} MB; narrow the query"))
    return message


@contextmanager
def _exit_after(seconds: float) -> Iterator[None]:
    """Exit the process if the block runs for more than `seconds`. faulthandler's timer does not need the GIL."""
    with open(os.devnull, "w") as traceback_file:  # noqa: PTH123
        faulthandler.dump_traceback_later(seconds, exit=True, file=traceback_file)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
