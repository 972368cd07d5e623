"""The per-photo thread pool: one worker per core, in which every library runs single-threaded.

No core idles during decoding or between layers, and results do not depend on the thread count.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import batched, chain

import loky
from threadpoolctl import threadpool_limits

from vrd.runtime.overrides import share_override
from vrd.runtime.parallel import Workers

PHOTOS_PER_GPU_BATCH = 16
GPU_BYTES_PER_THREAD = 6 << 30
CUDA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

_current_thread = threading.local()
_original_torch_thread_counts: list[int] = []


@cache
def has_cuda() -> bool:
    """Whether PyTorch can use an NVIDIA GPU. PyTorch is imported only if the driver is installed."""
    try:
        ctypes.CDLL(CUDA_DRIVER)
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def get_batch_size() -> int:
    """1 on a CPU, where batching is no faster and would make rounding depend on the other photos in the batch."""
    return PHOTOS_PER_GPU_BATCH if has_cuda() else 1


def get_thread_count() -> int:
    """The number of threads that the caller may use: 1 in a worker, else `OMP_NUM_THREADS` or the number of cores."""
    if _is_worker():
        return 1
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (requested.isdecimal() and int(requested)) or int(loky.cpu_count())


@contextmanager
def start_thread_workers[Task, Result](function: Callable[[Task], Result]) -> Iterator[Workers[Task, Result]]:
    """Workers that run `function` on the threads of the pool."""
    with _open_thread_pool() as (pool, thread_count):
        yield Workers(partial(pool.submit, partial(_run_task, function)), thread_count)


def map_photos[Task, Result](
    function: Callable[[Sequence[Task]], Iterable[Result]], photos: Sequence[Task]
) -> Iterator[Result]:
    """Apply `function` to batches of `photos` in the pool, and yield each photo's result in order."""
    batches = batched(photos, get_batch_size(), strict=False)
    with _open_thread_pool() as (pool, thread_count):
        yield from chain.from_iterable(pool.map(partial(_run_task, function), batches, buffersize=2 * thread_count))


def limit_torch_threads() -> None:
    """In a worker, make PyTorch single-threaded if it is imported. Code that imports it during a task calls this."""
    if not _is_worker() or "torch" not in sys.modules:
        return
    import torch

    # A thread's first PyTorch call copies the process-wide thread count, so it must precede `set_num_threads`.
    if (thread_count := torch.get_num_threads()) > 1:
        _original_torch_thread_counts.append(thread_count)
        torch.set_num_threads(1)


def _is_worker() -> bool:
    return getattr(_current_thread, "is_worker", False)


def _run_task[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    _current_thread.is_worker = True
    limit_torch_threads()
    return function(task)


@contextmanager
def _open_thread_pool() -> Iterator[tuple[ThreadPoolExecutor, int]]:
    thread_count = get_thread_count()
    if has_cuda():
        import torch

        gpu_bytes = torch.cuda.get_device_properties().total_memory
        thread_count = min(thread_count, max(2, gpu_bytes // GPU_BYTES_PER_THREAD))
    pool = ThreadPoolExecutor(thread_count)
    with _limit_library_threads():
        try:
            yield pool, thread_count
        finally:
            pool.shutdown(cancel_futures=True)


@share_override
def _limit_library_threads() -> Iterator[None]:
    """Make BLAS single-threaded. Afterwards, restore its and PyTorch's process-wide thread counts."""
    with threadpool_limits(1, "blas"):
        yield
    while _original_torch_thread_counts:
        sys.modules["torch"].set_num_threads(_original_torch_thread_counts.pop())
