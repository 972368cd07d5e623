"""Logs a warning when acquiring a lock is slow."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

log = logging.getLogger(__name__)

WARNING_DELAY_SECONDS = 1.5


@contextmanager
def log_slow_wait(description: str) -> Iterator[None]:
    """Log `Waiting for <description>` if the block runs for more than WARNING_DELAY_SECONDS."""
    timer = Timer(WARNING_DELAY_SECONDS, log.warning, ["Waiting for %s", description])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
