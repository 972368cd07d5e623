"""Extraction workers: a local process pool or a Ray cluster."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

import loky

from vrd.errors import VrdError
from vrd.kb.extraction.extractors import extract_batch
from vrd.kb.extraction.options import ExtractionMethod
from vrd.kb.triplets import TextKind, Triplet
from vrd.runtime.child_processes import exit_with_parent
from vrd.runtime.cluster import FileBundle, open_cluster_workers
from vrd.runtime.parallel import Workers, create_completed_future

BYTES_PER_WORKER = 200_000  # less text is extracted faster than a worker process starts
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

Task = tuple[list[str], TextKind]
Triplets = list[list[Triplet]]


def choose_process_count(byte_count: int) -> int:
    """The number of processes for `byte_count` bytes of text, at most one per core."""
    return int(min(loky.cpu_count(), 1 + byte_count // BYTES_PER_WORKER))


def open_workers(
    method: ExtractionMethod, process_count: int, ray: str | None
) -> AbstractContextManager[Workers[Task, Triplets]]:
    if ray:
        return open_cluster_workers(ray, _build_remote_factory(method))
    return _open_process_pool(method, process_count)


def _extract_task(method: ExtractionMethod, task: Task) -> Triplets:
    return extract_batch(*task, method)


def _build_remote_factory(method: ExtractionMethod) -> Callable[[], Callable[[Task], Triplets]]:
    """A serializable factory that copies the model file to a cluster node and returns the task function."""
    model_file = FileBundle(method.model)
    return lambda: partial(_extract_task, replace(method, model=model_file.extract_files()))


@contextmanager
def _open_process_pool(method: ExtractionMethod, process_count: int) -> Iterator[Workers[Task, Triplets]]:
    pool, has_submitted = None, False

    def submit_task(task: Task) -> Future[Triplets]:
        nonlocal pool, has_submitted
        # loky restarts a worker that grows by 300 MB after its first task, so the first task must load the model.
        if not task[0]:
            return create_completed_future([])
        # A small first batch runs in this process: the size of a pipe or an archive is not known in advance.
        if pool is None and process_count > 1 and (has_submitted or sum(map(len, task[0])) > BYTES_PER_WORKER // 2):
            # loky, unlike multiprocessing, does not run the caller's script again in each worker.
            pool = loky.ProcessPoolExecutor(
                process_count, initializer=_initialize_worker, initargs=(os.getpid(),), env=SINGLE_THREAD_ENVIRONMENT
            )
        has_submitted = True
        extract = partial(_extract_task, method, task)
        return pool.submit(extract) if pool else create_completed_future(extract())

    try:
        yield Workers(submit_task, process_count)
    except loky.BrokenProcessPool:
        raise VrdError("a worker process was killed, possibly out of memory; try fewer --workers") from None
    finally:
        if pool:
            pool.shutdown(kill_workers=True)


def _initialize_worker(parent_pid: int) -> None:
    exit_with_parent(parent_pid)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    # spaCy would import torch, which the rules never use, at 600 MB a process.
    sys.modules["torch"] = None  # type: ignore[assignment]
