"""Timing commands and functions, with their peak memory."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import psutil


class Timing(NamedTuple):
    seconds: float
    peak_mb: float | None = None
    stderr: str = ""
    """What a command wrote to stderr."""

    def scale(self, factor: float) -> Timing:
        """A sample's timing, scaled to the whole of the work."""
        return Timing(self.seconds * factor, self.peak_mb)


class Row(NamedTuple):
    """The timing of one task, and of its baseline on the same input."""

    task: str
    interface: str  # CLI or Python
    input: str
    timing: Timing
    baseline: Timing | None = None
    note: str = ""


@dataclass
class BenchmarkContext:
    data: Path
    scratch: Path
    small: bool = False
    """Whether to leave out the large inputs."""
    photo_count: int | None = None
    """The number of photos to time prediction on, in place of that benchmark's default."""

    def create_directory(self) -> Path:
        """Create an empty directory under `scratch`."""
        return Path(mkdtemp(dir=self.scratch))

    def run_vrd(
        self, home: Path, *arguments: object, variables: Mapping[str, str] | None = None, output: Path | None = None
    ) -> Timing:
        """Run a vrd command in a workspace, with no VRD_* variable but `variables`."""
        return self.run_python(
            "-m", "vrd", *arguments, variables={"VRD_HOME": str(home), **(variables or {})}, output=output
        )

    def run_python(
        self, *arguments: object, variables: Mapping[str, str] | None = None, output: Path | None = None
    ) -> Timing:
        """Run Python in a subprocess, and write its stdout to `output`."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("VRD_")}
        command = [sys.executable, *map(str, arguments)]
        start = time.perf_counter()
        with (output or Path(os.devnull)).open("wb") as stdout:
            process = psutil.Popen(
                command, env=environment | dict(variables or {}), stdout=stdout, stderr=subprocess.PIPE
            )
        with _sample_memory(process) as samples:
            _, errors = process.communicate()
            seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{errors.decode()}")
        peak = max(samples) if len(samples) > 3 else None  # a short run can end between samples
        return Timing(seconds, peak, errors.decode())


def time_call(function: Callable[[], object], repeats: int = 1) -> Timing:
    """The minimum time of `repeats` calls, and the increase in this process's resident memory."""
    seconds = []
    with _sample_memory(psutil.Process()) as samples:
        for _ in range(repeats):
            start = time.perf_counter()
            function()
            seconds.append(time.perf_counter() - start)
    return Timing(min(seconds), max(samples) - samples[0])


@contextmanager
def _sample_memory(process: psutil.Process) -> Iterator[list[float]]:
    """Sample the resident memory of `process` and its children in MB, five times a second."""
    samples, done = [], threading.Event()

    def sample_memory() -> None:
        total = 0
        with suppress(psutil.Error):
            total = sum(member.memory_info().rss for member in [process, *process.children(recursive=True)])
        samples.append(total / 1e6)

    def sample_until_done() -> None:
        while not done.wait(0.2):
            sample_memory()

    sample_memory()
    sampler = threading.Thread(target=sample_until_done)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
        sample_memory()
