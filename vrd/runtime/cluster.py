"""Running a function on a Ray cluster, whose nodes need neither the store nor the driver's files."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from vrd.errors import VrdError, require_library
from vrd.io.files import list_visible_files
from vrd.runtime.parallel import Workers

MAX_RETRIES = 5
CONNECT_TIMEOUT_SECONDS = 5

log = logging.getLogger(__name__)


class FileBundle:
    """An in-memory copy of a file or directory for a worker, plus any sibling file with `sidecar_suffix`."""

    def __init__(self, path: Path, sidecar_suffix: str | None = None) -> None:
        path = Path(os.path.abspath(path))  # noqa: PTH100 - resolving a symlink could change the suffix
        files = list(list_visible_files(path)) if path.is_dir() else [path]
        if sidecar_suffix and path.with_suffix(sidecar_suffix).is_file():
            files.append(path.with_suffix(sidecar_suffix))
        self._name = path.name
        self._contents = {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files}

    def extract_files(self) -> Path:
        """Write the files to a temporary directory that lives as long as this object, and return the path."""
        self._directory = TemporaryDirectory(prefix="vrd-")
        while self._contents:
            name, content = self._contents.popitem()
            file = Path(self._directory.name, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        return Path(self._directory.name, self._name)


@contextmanager
def open_cluster_workers[Task, Result](
    address: str, create_function: Callable[[], Callable[[Task], Result]], use_gpus: bool = False
) -> Iterator[Workers[Task, Result]]:
    """A worker for each core or GPU. Each calls `create_function` once, and applies its result to every task.

    A task whose worker dies is retried on another, so it must have no side effects.
    """
    require_library("ray", "--ray")
    import ray

    with ExitStack() as stack:
        # A connection that the caller opened is left open.
        if not ray.is_initialized():
            # Ray prints node failures on stdout, among the results, and has no public setting to disable that.
            ray._private.worker._worker_logs_enabled = False
            stack.callback(setattr, ray._private.worker, "_worker_logs_enabled", True)
            stack.callback(ray.shutdown)  # before connecting: a refused connection is left half-initialized
            _connect_to_cluster(address)
        resources = ray.cluster_resources()
        gpu_count = int(resources.get("GPU", 0)) * use_gpus
        if not (worker_count := gpu_count or int(resources.get("CPU", 0))):
            raise VrdError(f"the Ray cluster at {address} has no CPU cores; start a worker node")
        log.info("Working on %d %s of the Ray cluster", worker_count, "GPU(s)" if gpu_count else "core(s)")
        # Without `max_calls=0`, a GPU worker would exit after every task and reload its networks.
        make_remote = ray.remote(num_cpus=1, num_gpus=min(gpu_count, 1), max_retries=MAX_RETRIES, max_calls=0)
        remote_function = make_remote(_run_task)

        def submit_task(task: Task) -> Future[Result]:
            future: Future[Result] = remote_function.remote(shared_state, task).future()
            return future

        try:
            # The reference is nested in a list so that Ray does not resolve it for every task.
            shared_state = [ray.put(create_function), version("vrd")]
            yield Workers(submit_task, worker_count)
        except ray.exceptions.RayError as error:
            raise _convert_ray_error(error) from error


def _connect_to_cluster(address: str) -> None:
    import ray
    from ray._private.services import get_ray_address_from_environment

    try:
        # Validate the address before `ray.init`, which retries a stopped cluster for minutes, and for "local" (also in
        # RAY_ADDRESS) starts a cluster whose dashboard probes cloud metadata addresses. No public API resolves "auto".
        resolved_address = get_ray_address_from_environment(address, None) if address == "auto" else address
        if "://" in resolved_address:
            raise ValueError("Ray Client is not supported; run vrd on one of the cluster's machines")
        url = urlsplit(f"//{resolved_address}")
        if not url.hostname or not url.port:
            raise ValueError(f"'{resolved_address}' is neither HOST:PORT nor auto")
        socket.create_connection((url.hostname, url.port), CONNECT_TIMEOUT_SECONDS).close()
        ray.init(resolved_address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        hint = "; `ray start --head --disable-usage-stats` starts one" if isinstance(error, OSError) else ""
        raise VrdError(f"cannot join a Ray cluster at {address} ({' '.join(str(error).split())}){hint}") from None


def _convert_ray_error(error: Exception) -> VrdError:
    cause = getattr(error, "cause", error)
    if isinstance(cause, VrdError):
        return VrdError(f"on a Ray worker: {cause}")
    # The cause is the last line of a traceback, but the first line of Ray's own multi-line errors.
    lines = str(cause).strip().splitlines() or [""]
    summary = lines[-1] if "Traceback" in str(cause) else lines[0]
    return VrdError(
        f"a task failed on the Ray cluster ({type(cause).__name__}: {summary}); "
        "every node needs this version of vrd, and rerunning the command resumes from the stored results"
    )


def _run_task(shared_state: list[Any], task: Any) -> Any:
    return _load_function(*shared_state)[0](task)


@lru_cache(maxsize=1)
def _load_function(factory_reference: Any, expected_version: str) -> tuple[Any, Any]:
    """The task function and its factory, which stays referenced so that its temporary files are not deleted."""
    import ray

    if version("vrd") != expected_version:  # Ray checks only the Ray and Python versions
        raise VrdError(
            f"{socket.gethostname()} has vrd {version('vrd')}, and needs {expected_version} like this machine"
        )
    create_function = ray.get(factory_reference)
    return create_function(), create_function
