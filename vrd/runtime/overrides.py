"""Temporary changes to other libraries' process-wide settings, for those that have no per-call option."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Lock


def share_override(apply: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager[None]]:
    """Like `contextmanager`, for concurrent threads: the first to enter runs the setup, and the last the cleanup."""
    lock, cleanup, user_count = Lock(), ExitStack(), 0

    @contextmanager
    def enter_override() -> Iterator[None]:
        nonlocal user_count
        with lock:
            if not user_count:
                cleanup.enter_context(contextmanager(apply)())
            user_count += 1
        try:
            yield
        finally:
            with lock:
                user_count -= 1
                if not user_count:
                    cleanup.close()

    return enter_override
