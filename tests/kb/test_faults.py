"""Concurrent ingests, killed processes, files that change during ingest, and outputs on a full disk."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from tests.disks import simulate_full_disk
from tests.kb.stores import CAPTIONS, STORY, read_snapshot, read_verified_counts
from vrd.errors import VrdError
from vrd.kb import pipeline
from vrd.kb.documents import remove_documents
from vrd.kb.embedding import train_word_vectors
from vrd.kb.export import export_table
from vrd.kb.extraction import workers
from vrd.kb.ingest import ingest_documents
from vrd.kb.lookup import compute_corpus_sizes
from vrd.runtime.gensim_loader import import_gensim
from vrd.store import Store


def run_during_extraction(monkeypatch, action):
    """Call `action` once, after the first batch has been processed and before the second is extracted."""
    extract, calls = workers.extract_batch, []

    def extract_after_action(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            action()
        return extract(*arguments)

    monkeypatch.setattr(pipeline, "BATCH_CHARACTERS", 50)
    monkeypatch.setattr(workers, "extract_batch", extract_after_action)


def test_concurrent_ingest_is_not_blocked_by_extraction_and_counts_once(store, write, monkeypatch):
    files = [write("a.csv", CAPTIONS), write("b.txt", " ".join(STORY[:3])), write("c.txt", "A dog on a sofa.")]
    ingest_documents(store, files, "mine")
    expected = read_snapshot(store)
    remove_documents(store, corpus="mine")
    executor = ThreadPoolExecutor(1)
    with Store(store.settings) as other_store:
        run_during_extraction(
            monkeypatch, lambda: executor.submit(ingest_documents, other_store, files[::-2], "mine").result(timeout=120)
        )
        assert ingest_documents(store, files[:2], "mine")[:2] == (1, 1)
    assert read_snapshot(store) == expected


def test_a_file_that_changes_while_it_is_read_is_not_recorded(store, write, monkeypatch):
    file = write("a.txt", "A dog on a sofa.\n" * 1500)
    run_during_extraction(monkeypatch, lambda: write("a.txt", "A cat on a sofa.\n"))
    with pytest.raises(VrdError, match="changed while it was read"):
        ingest_documents(store, file, workers=1)
    assert compute_corpus_sizes(store) == []
    ingest_documents(store, file)
    assert read_verified_counts(store) == {("captions", "cat", "on", "sofa"): 1}


@contextmanager
def start_ingest(file):
    """Start `vrd kb ingest` on `file`, and yield its process and one of its workers."""
    command = [sys.executable, "-m", "vrd", "kb", "ingest", file, "--workers", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not (
            worker_processes := [child for child in process.children() if "LokyProcess" in " ".join(child.cmdline())]
        ):
            assert process.poll() is None
            time.sleep(0.02)
        yield process, worker_processes[0]


def test_killed_worker_gives_one_error_line_and_killed_command_leaves_no_workers(vrd, write):
    file = write("many.txt", "A man riding a horse.\n" * 6000)
    with start_ingest(file) as (process, worker):
        worker.kill()
        errors = process.communicate(timeout=120)[1]
    assert (process.returncode, errors.count("\n")) == (1, 1) and "a worker process was killed" in errors
    with start_ingest(file) as (process, worker):
        process.kill()
        process.communicate(timeout=120)  # returns only when every process that inherited the pipe has exited
    assert vrd("kb", "ingest", file, "--workers", 1).status == 0
    assert "man,ride,horse,6000," in vrd("kb", "lookup", "man", "--format", "csv").out


def test_outputs_are_atomic_and_never_overwrite_an_input(store, write, tmp_path):
    import_gensim()  # downloads it before the file size limit applies
    ingest_documents(store, captions := write("in.csv", CAPTIONS))
    (tmp_path / "out").mkdir()
    for name in ("m.csv", "m.parquet", "w.bin"):
        file = write(f"out/{name}", "1 1\nold")
        with simulate_full_disk(400), pytest.raises(OSError, match="too large"):
            train_word_vectors(store, file, min_count=1) if name == "w.bin" else export_table(
                store, "mentions", file, replace=True
            )
    assert [file.read_text() for file in (tmp_path / "out").iterdir()] == ["1 1\nold"] * 3
    with pytest.raises(VrdError, match="is a document of the knowledge base"):
        export_table(store, "mentions", captions, replace=True)
    with pytest.raises(VrdError, match="pass --replace"):
        export_table(store, "mentions", tmp_path / "out/m.csv")
    assert captions.read_text() == CAPTIONS
