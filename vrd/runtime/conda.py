"""Installing conda-forge packages that PyPI lacks. Requires no conda installation."""

import asyncio
import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from vrd.errors import VrdError
from vrd.runtime.child_processes import exit_with_parent
from vrd.settings import get_cache_directory

log = logging.getLogger(__name__)

CHANNEL = "conda-forge"
REQUEST_TIMEOUT_SECONDS = 600  # by default, py-rattler waits indefinitely on a stalled connection


def install_packages(*specs: str, dependencies: bool = True, cache: Path | None = None) -> Path:
    """Install `specs` under `cache` (default: the user's cache) and return the prefix. Only the first call downloads.

    With `dependencies` it is a conda prefix, with programs in `bin/`. Without, the packages are only extracted: a pure
    Python package's files are in `site-packages/`.
    """
    digest = hashlib.sha256(repr((specs, dependencies)).encode()).hexdigest()[:8]
    prefix = (cache or get_cache_directory()) / "conda" / f"{re.split(r'[^a-z0-9_-]', specs[0])[0]}-{digest}"
    # Programs embed their prefix, so it cannot be built in a temporary directory and renamed.
    completion_marker = prefix / ".complete"
    if completion_marker.exists():
        return prefix
    try:
        with FileLock(f"{prefix}.lock"):
            if not completion_marker.exists():
                _fetch_in_subprocess(prefix, dependencies, specs)
                completion_marker.touch()
    except OSError as error:
        raise VrdError(f"cannot write to {prefix.parent} ({error.strerror}); set XDG_CACHE_HOME to move it") from None
    return prefix


def _fetch_in_subprocess(prefix: Path, dependencies: bool, specs: tuple[str, ...]) -> None:
    log.info("Fetching %s from %s (first use only)", ", ".join(specs), CHANNEL)
    shutil.rmtree(prefix, ignore_errors=True)
    request = json.dumps([os.getpid(), CHANNEL, REQUEST_TIMEOUT_SECONDS, str(prefix), dependencies, specs])
    command = [sys.executable, "-P", "-m", __name__, request]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        cause = " ".join((process.stdout or process.stderr).split()) or "the download process was terminated"
        cause = cause.replace("error decoding response body", "the download was interrupted")
        raise VrdError(f"cannot fetch {', '.join(specs)} from {CHANNEL} into {prefix.parent}: {cause}")


async def _fetch_packages(channel: str, timeout: int, prefix: str, dependencies: bool, specs: list[str]) -> None:
    import rattler
    from rattler.networking import RetryMiddleware
    from rattler.package_streaming import download_and_extract

    client = rattler.Client([RetryMiddleware(max_retries=2)], timeout=timeout)
    gateway = rattler.Gateway(client=client)
    if dependencies:
        solution = await rattler.solve([channel], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(solution, prefix, show_progress=False, client=client)
        return
    for spec in specs:
        subdir_records = await gateway.query([channel], [rattler.Subdir.current(), "noarch"], [spec], recursive=False)
        if not (records := [record for subdir in subdir_records for record in subdir]):
            raise LookupError("no such package")
        newest = max(records, key=lambda record: (record.version, record.build_number))
        # py-rattler does not enforce an expected digest, so compare it here.
        digest, _ = await download_and_extract(client, newest.url, Path(prefix))
        if newest.sha256 not in (digest, None):
            raise ValueError("the download is corrupt (SHA-256 mismatch)")


if __name__ == "__main__":
    # py-rattler's threads can abort the interpreter during shutdown, so exit with `os._exit`.
    parent_pid, *fetch_arguments = json.loads(sys.argv[1])
    exit_with_parent(parent_pid)  # the parent holds the file lock
    try:
        asyncio.run(_fetch_packages(*fetch_arguments))
    except Exception as error:  # py-rattler's errors have no narrower base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)
