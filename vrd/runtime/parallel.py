"""Submitting tasks to threads, processes or a cluster, and collecting the results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import NamedTuple


class Workers[Task, Result](NamedTuple):
    """A pool that runs one function: `submit` starts a task, and `size` tasks run concurrently."""

    submit: Callable[[Task], Future[Result]]
    size: int


def batch_by_size[Task](items: Iterable[Task], get_size: Callable[[Task], int], limit: int) -> Iterator[list[Task]]:
    """Group `items` into batches. A batch ends with the item that takes its total `get_size` above `limit`."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + get_size(item)) > limit:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def collect_in_order[Key, Result](
    submitted: Iterable[tuple[Key, Future[Result]]], buffer_size: int
) -> Iterator[tuple[Key, Result]]:
    """Yield each key with its future's result, consuming the lazy `submitted` at most `buffer_size` items in advance.

    Unlike `Executor.map(buffersize=)`, this accepts any futures: Ray's, and completed ones that bypass the pool.
    """
    pending: deque[tuple[Key, Future[Result]]] = deque()
    for item in submitted:
        pending.append(item)
        if len(pending) > buffer_size:
            key, future = pending.popleft()
            yield key, future.result()
    for key, future in pending:
        yield key, future.result()


def create_completed_future[Result](result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future
