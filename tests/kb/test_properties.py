"""Property tests on seeded random documents that include shared text, copies and editions."""

import random
import shutil
import zipfile

import pytest

from tests.kb.stores import CAPTIONS, STORY, read_snapshot, read_verified_counts
from vrd.kb import pipeline
from vrd.kb.counts import list_corpora
from vrd.kb.documents import remove_documents
from vrd.kb.ingest import ingest_documents


def write_random_documents(write, generator):
    header, *rows = CAPTIONS.splitlines()
    texts = [("csv", "\n".join([header, *generator.choices(rows, k=generator.randint(1, 4))])) for _ in range(3)]
    starts = generator.sample(range(0, 35, 5), 3)
    texts += [("txt", " ".join(STORY[start : start + generator.choice([5, 65, 70])])) for start in starts]
    texts += [
        ("csv", f"subject,predicate,object,count\nman,ride,horse,{generator.randint(1, 9)}"),
        generator.choice(texts),
    ]
    return [write(f"texts/{number}.{suffix}", text) for number, (suffix, text) in enumerate(texts)]


def remove_all_corpora(store):
    for corpus in list_corpora(store):
        remove_documents(store, corpus=corpus)
    assert read_snapshot(store) == ({}, [], [], [[0], [0]])


@pytest.mark.parametrize("seed", range(2))
def test_result_is_independent_of_order_batch_size_and_worker_count(store, write, monkeypatch, seed):
    files = write_random_documents(write, generator := random.Random(seed))
    ingest_documents(store, files, workers=1)
    expected = read_snapshot(store)
    remove_all_corpora(store)
    generator.shuffle(files)
    monkeypatch.setattr(pipeline, "BATCH_CHARACTERS", generator.randint(1, 500))
    split_index = generator.randint(4, 6)
    ingest_documents(store, files[:split_index], workers=1 + seed)
    ingest_documents(store, files[split_index - 2 :], workers=1)
    assert read_snapshot(store) == expected


@pytest.mark.parametrize("seed", range(2, 4))
def test_remove_undoes_ingest(store, write, seed):
    files = write_random_documents(write, generator := random.Random(seed))
    generator.shuffle(files)
    ingest_documents(store, files[:4], "mixed")
    expected = read_snapshot(store)
    ingest_documents(store, files, "mixed")
    assert read_snapshot(store) != expected
    assert remove_documents(store, files[6:]) + remove_documents(store, files[4:6]) == 4
    assert read_snapshot(store) == expected


def test_files_that_move_and_change_count_once(store, write, tmp_path):
    write_random_documents(write, random.Random(4))
    ingest_documents(store, tmp_path / "texts")
    before = read_verified_counts(store)
    ingest_documents(store, shutil.move(tmp_path / "texts", tmp_path / "moved"))
    assert read_verified_counts(store) == before
    for file in (tmp_path / "moved").glob("[0-2].csv"):
        file.write_text(file.read_text() + "\n9.jpg,A cat on a bed.")
    ingest_documents(store, tmp_path / "moved")
    changed = read_snapshot(store)
    remove_all_corpora(store)
    ingest_documents(store, tmp_path / "moved")
    assert read_snapshot(store) == changed


def test_a_changed_archive_counts_only_its_current_members(store, tmp_path):
    for member, text in [("v1/a.txt", "A dog on a sofa."), ("v2/a.txt", "A dog on a sofa.\nA cat on a bed.")]:
        with zipfile.ZipFile(tmp_path / "texts.zip", "w") as archive:
            archive.writestr(member, text)
        ingest_documents(store, tmp_path / "texts.zip")
    assert read_verified_counts(store) == {("captions", "dog", "on", "sofa"): 1, ("captions", "cat", "on", "bed"): 1}
