"""Rerunning a command that was killed, or ran out of disk space, gives the result of an uninterrupted run.

`--trials N` repeats each test at N seeded random points.
"""

import random
import time
from typing import NamedTuple

import pytest

from tests.faults.processes import Command
from tests.faults.snapshots import take_snapshot
from vrd.kb.documents import delete_documents, documents
from vrd.settings import Settings
from vrd.store import Store


class Baseline(NamedTuple):
    out: str
    snapshot: dict
    duration: float
    largest_file_bytes: int


@pytest.fixture(params=["ingest", "train", "annotate", "predict", "update graph"])
def command_name(request):
    return request.param


@pytest.fixture
def prepare_command(command_name, reset_workspace, vrd, inputs, model, train_command, monkeypatch):
    """A function that resets the workspace to its state before the command, and returns the command's arguments."""
    # All tests use one path, since a cached baseline contains it.
    monkeypatch.setenv("VRD_HOME", str(inputs.with_name("interrupted-workspace")))

    def prepare_ingest():
        assert vrd("kb", "ingest", inputs / "tables/0.csv").status == 0
        return ["kb", "ingest", inputs / "tables", inputs / "captions", "--workers", 1]

    def prepare_train():
        return train_command

    def prepare_annotate():
        assert vrd("data", "add", inputs / "stacks/val.jsonl", "--name", "stacks").status == 0
        return ["data", "add", inputs / "stacks", "--name", "stacks", "--replace"]

    def prepare_predict():
        photos = sorted(inputs.glob("stacks/images/test-*"))
        return ["predict", *photos, "--model", model, "--boxes", inputs / "stacks/test.jsonl", "--format", "jsonl"]

    def prepare_update_graph():
        assert vrd("kb", "ingest", inputs / "tables").status == vrd("data", "add", inputs / "stacks").status == 0
        with Store(Settings.from_environment()) as store, store.write() as connection:
            delete_documents(connection, documents.path == str(inputs / "tables/3.csv"))
        return ["query", "MATCH (:Concept)-[p:PREDICATE]->(:Concept) RETURN sum(p.count)"]

    steps = {
        "ingest": prepare_ingest,
        "train": prepare_train,
        "annotate": prepare_annotate,
        "predict": prepare_predict,
        "update graph": prepare_update_graph,
    }

    def reset_and_prepare():
        reset_workspace()
        return steps[command_name]()

    return reset_and_prepare


@pytest.fixture(scope="module")
def baseline_cache():
    return {}


@pytest.fixture
def baseline(baseline_cache, command_name, setup, prepare_command, tmp_path):
    """The result of an uninterrupted run, computed once per command and configuration."""
    if (key := (command_name, setup)) not in baseline_cache:
        command = Command(prepare_command(), tmp_path)
        start_time = time.monotonic()
        status, out, err = command.wait_for_exit()
        duration = time.monotonic() - start_time
        assert status == 0, err
        file_sizes = [file.stat().st_size for file in Settings.from_environment().home.rglob("*")]
        baseline_cache[key] = Baseline(out, take_snapshot(), duration, max(file_sizes, default=0))
    return baseline_cache[key]


def test_rerun_after_kill_equals_uninterrupted_run(prepare_command, baseline, vrd, tmp_path, request):
    duration = baseline.duration
    generator, kill_count = random.Random(request.node.name), 0
    while kill_count < request.config.getoption("--trials"):
        arguments, delay = prepare_command(), generator.uniform(0.1, 1) * duration
        if not Command(arguments, tmp_path).kill_after_delay(delay):
            duration = delay  # The command finished before the kill.
            continue
        kill_count += 1
        rerun = vrd(*arguments)
        assert (rerun.status, rerun.out) == (0, baseline.out), f"killed after {delay:.2f} s: {rerun.err}"
        assert take_snapshot() == baseline.snapshot, f"killed after {delay:.2f} s"


# The file size limit does not apply to the servers; tests/store covers their faults.
@pytest.mark.parametrize("setup", ["embedded"], indirect=True)
def test_rerun_after_full_disk_equals_uninterrupted_run(prepare_command, baseline, vrd, tmp_path, request):
    generator = random.Random(request.node.name)
    for _ in range(request.config.getoption("--trials")):
        max_bytes = int(50_000 * (baseline.largest_file_bytes / 50_000) ** generator.uniform(0, 0.9))
        arguments = prepare_command()
        status, _, err = Command(arguments, tmp_path, max_file_bytes=max_bytes).wait_for_exit()
        assert status == 1 and "Traceback" not in err, f"with {max_bytes} bytes: {err}"
        assert any(cause in err.splitlines()[-1].lower() for cause in ("disk", "too large")), err
        rerun = vrd(*arguments)
        assert (rerun.status, rerun.out) == (0, baseline.out), f"with {max_bytes} bytes: {rerun.err}"
        assert take_snapshot() == baseline.snapshot, f"with {max_bytes} bytes"
