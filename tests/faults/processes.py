"""Runs commands in child processes, forked from a server that has preloaded the slow imports."""

import multiprocessing
import os
import signal
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import mkdtemp

from tests.disks import simulate_full_disk
from vrd.cli.main import run

FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(
    [
        __name__,
        *("vrd.services.prediction", "vrd.services.training", "vrd.kb.ingest", "vrd.kb.extraction.neural.extractor"),
        *(
            "vrd.store.graph.ladybug_engine",
            "vrd.store.graph.neo4j_graph",
            "alembic.command",
            "psycopg",
            "torch._dynamo",
        ),
        "matplotlib.figure",
    ]
)
TIMEOUT_SECONDS = 300


class Command:
    """Starts immediately. With `largest_file`, a write beyond that many bytes fails, as on a full disk."""

    def __init__(self, arguments, directory, max_file_bytes=None):
        self.log_directory = Path(mkdtemp(dir=directory, prefix="command-"))
        job = (list(map(str, arguments)), dict(os.environ), self.log_directory, max_file_bytes)
        self.process = FORK_SERVER.Process(target=_run_command, args=job)
        self.process.start()

    def wait_for_exit(self):
        """The exit status, stdout and stderr."""
        self.process.join(TIMEOUT_SECONDS)
        assert not self.kill_after_delay(0), "the command hangs"
        return self.process.exitcode, (self.log_directory / "out").read_text(), (self.log_directory / "err").read_text()

    def kill_after_delay(self, seconds):
        """Kill the process after `seconds`. Returns whether it was still running."""
        self.process.join(seconds)
        self.process.kill()
        self.process.join()
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.exitcode == -signal.SIGKILL


def _run_command(arguments, variables, log_directory, max_file_bytes):
    os.setpgid(0, 0)
    os.environ.clear()
    os.environ.update(variables)
    for stream, name in ((sys.stdout, "out"), (sys.stderr, "err")):
        os.dup2(os.open(log_directory / name, os.O_WRONLY | os.O_CREAT), stream.fileno())
    sys.argv = ["vrd", *arguments]
    with simulate_full_disk(max_file_bytes) if max_file_bytes else nullcontext():
        run()
