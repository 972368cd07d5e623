"""Ingest, editions, removal and look-ups on both backends. Counts are checked against the mentions and the graph."""

import csv
import json
import random
import subprocess
import sys

import pytest
from pyarrow import parquet
from sqlalchemy import event

from tests.kb.stores import CAPTIONS, STORY, read_counts, read_verified_counts
from vrd.errors import VrdError
from vrd.kb import pipeline
from vrd.kb.counts import list_corpora, read_sentence_rows
from vrd.kb.documents import remove_documents
from vrd.kb.ingest import ingest_documents
from vrd.kb.lookup import compute_corpus_sizes, look_up_triplets


def test_books_and_captions_are_counted_once_in_separate_corpora(store, write):
    files = [write("captions.csv", CAPTIONS), write("story.txt", "She sat on the bench. Tom rode a horse.")]
    expected = {
        ("books", "person", "sit on", "bench"): 1,
        ("books", "person", "ride", "horse"): 1,
        ("captions", "man", "ride", "horse"): 2,
        ("captions", "man", "feed", "horse"): 1,
        ("captions", "dog", "on", "sofa"): 1,
    }
    assert ingest_documents(store, files)[:5] == (2, 0, 6, 29, 6)
    assert ingest_documents(store, files[0].parent / "story.txt")[:2] == (0, 1)
    assert read_verified_counts(store) == expected
    assert list_corpora(store) == ["books", "captions"]
    assert [row.text for row in read_sentence_rows(store, ["books"])] == ["She sat on the bench.", "Tom rode a horse."]
    assert compute_corpus_sizes(store) == [("books", 1, 0, 2, 9, 2, 2), ("captions", 1, 0, 4, 20, 4, 3)]


def test_lookup_normalizes_any_combination_of_filters(store, write):
    ingest_documents(store, write("captions.csv", CAPTIONS))
    ride, feed = look_up_triplets(store, "Men", "horses", examples=2)
    assert ride == (
        "captions",
        "man",
        "ride",
        "horse",
        2,
        2 / 3,
        ["A man riding a horse.", "Two men are riding horses."],
    )
    assert look_up_triplets(store, predicate="feeding") == look_up_triplets(store, "man", predicate="feeds") == [feed]
    assert [entry.predicate for entry in look_up_triplets(store, object="horse", limit=1)] == ["ride"]
    assert (
        look_up_triplets(store, "man", corpora=["books"])
        == look_up_triplets(store, "'; DROP TABLE triplet_counts; --")
        == []
    )


def test_counts_exclude_captions_of_given_images(store, write):
    images = [{"id": 7, "flickr_url": "http://example.org/9900_da26cf2c9e_z.jpg"}]
    coco = {"images": images, "annotations": [{"image_id": 7, "caption": "A man riding a horse."}]}
    ingest_documents(store, [write("captions.csv", CAPTIONS), write("coco.json", json.dumps(coco))])

    def count_rides(*excluded_images):
        return read_counts(store, ["captions"], excluded_images).get(("captions", "man", "ride", "horse"), 0)

    assert [
        count_rides(),
        count_rides("photos/1.jpg"),
        count_rides("9900.jpg"),
        count_rides(7, 9900),
        count_rides(1, 2, 7),
    ] == [3, 2, 2, 2, 0]


def test_a_changed_file_or_method_replaces_its_triplets(store, write):
    ingest_documents(store, write("a.txt", "A dog on a sofa."), "mine")
    ingest_documents(store, file := write("a.txt", "A cat on a sofa.\nThe man is not wearing a hat."), "mine")
    assert read_verified_counts(store) == {("mine", "cat", "on", "sofa"): 1}
    assert ingest_documents(store, file, "mine", keep="all").documents == 1
    assert read_verified_counts(store) == {("mine", "cat", "on", "sofa"): 1}
    query = "SELECT flags, subject_words, predicate_words, object_words, object_start FROM mentions WHERE NOT counted"
    assert list(map(tuple, store.run_sql(query).rows)) == [("negated", "man", "wearing", "hat", 25)]


def test_one_edition_is_counted_in_any_ingest_order(store, write):
    short = write("short.txt", " ".join(STORY[:90]))
    full = write("full.html", f"<html><p>{' '.join(STORY)} Tom rode a horse.</p></html>")
    other = write("other.txt", " ".join(STORY).replace("bench", "sofa"))
    for corpus, order in [("one", [short, full, other]), ("two", [other, full, short])]:
        ingest_documents(store, order, corpus)
        corpus_counts = {key[1:]: count for key, count in read_verified_counts(store).items() if key[0] == corpus}
        assert corpus_counts == {
            ("person", "sit on", "bench"): 100,
            ("person", "sit on", "sofa"): 100,
            ("person", "ride", "horse"): 1,
        }
    assert [size[1:3] for size in compute_corpus_sizes(store)] == [(2, 1), (2, 1)]
    assert remove_documents(store, [full, other], "one") == 2
    assert {key: number for key, number in read_verified_counts(store).items() if key[0] == "one"} == {
        ("one", "person", "sit on", "bench"): 90
    }


def test_many_copies_count_once_and_are_not_compared_in_pairs(store, write):
    files = [write(f"copies/{number:02}.txt", "A dog on a sofa.") for number in range(20)]
    ingest_documents(store, files[1:])
    statements = []
    with store.read() as connection:
        event.listen(connection.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    ingest_documents(store, files[0])
    assert remove_documents(store, files[:10]) == 10
    assert 0 < sum("JOIN text_fingerprints" in statement for statement in statements) < 10
    assert read_verified_counts(store) == {("captions", "dog", "on", "sofa"): 1}
    assert [size[1:3] for size in compute_corpus_sizes(store)] == [(1, 9)]


def test_remove_by_id_path_corpus_or_directory_restores_counts(store, write):
    generator, lines = random.Random(0), CAPTIONS.splitlines()
    files = [
        write(f"texts/{number}.csv", "\n".join([lines[0], *generator.choices(lines[1:], k=2 + number)]))
        for number in range(4)
    ]
    ingest_documents(store, files[0])
    before = read_verified_counts(store)
    ingest_documents(store, files[0].parent)
    ingest_documents(store, write("texts2/t.csv", "subject,predicate,object,count\nman,ride,horse,40\n"))
    assert read_verified_counts(store)["triplets", "man", "ride", "horse"] == 40
    ((second_id,),) = store.run_sql("SELECT id FROM documents WHERE path LIKE '%1.csv'").rows
    with pytest.raises(VrdError, match="no document 'missing'"):
        remove_documents(store, [files[2], "missing"])
    assert remove_documents(store, [second_id, *files[2:]]) == 3
    assert remove_documents(store, corpus="triplets") == 1
    assert read_verified_counts(store) == before
    assert remove_documents(store, [files[0].parent]) == 1
    assert read_verified_counts(store) == {}
    assert [tuple(row) for row in store.run_sql("SELECT count(*) FROM text_sentences").rows] == [(0,)]


def test_an_invalid_file_keeps_its_old_triplets_and_other_files_are_ingested(store, write, monkeypatch):
    monkeypatch.setattr(pipeline, "BATCH_CHARACTERS", 10_000)
    line = '{"caption": "A dog on a sofa."}\n'
    ingest_documents(store, write("in/a.jsonl", line))
    write("in/a.jsonl", line * 1500 + "{broken")
    write("in/b.txt", "A cat on a sofa.")
    with pytest.raises(VrdError, match=r"a\.jsonl: line 1501 is not JSON"):
        ingest_documents(store, write("in/c.bin", "\0" * 50).parent)
    assert read_verified_counts(store) == {("captions", "dog", "on", "sofa"): 1, ("captions", "cat", "on", "sofa"): 1}


def test_exported_rows_equal_the_sql_tables(setup, vrd, write, tmp_path):
    vrd("kb", "ingest", write("c.jsonl", '{"caption": "=1+1, a dog on a sofa"}\n'), write("captions.csv", CAPTIONS))
    for table in ("triplet_counts", "mentions", "documents"):
        for suffix in ("csv", "parquet"):
            assert vrd("kb", "export", tmp_path / f"{table}.{suffix}", "--table", table).status == 0
        sql_rows = json.loads(vrd("sql", f"SELECT * FROM {table}", "--format", "json").out)
        exported = parquet.read_table(tmp_path / f"{table}.parquet").to_pylist()
        assert len(exported) == len(sql_rows) > 0
        assert all(row in sql_rows for row in exported)
    with (tmp_path / "mentions.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["sentence"] == "'=1+1, a dog on a sofa"
    vrd("kb", "ingest", tmp_path / "triplet_counts.csv")
    original, reimported = json.loads(vrd("kb", "lookup", "man", "horse", "-p", "ride", "--format", "json").out)
    assert (original["corpus"], reimported["corpus"], reimported["count"]) == (
        "captions",
        "triplets",
        original["count"],
    )


def test_workers_count_correctly_in_a_script_without_a_main_guard(write, tmp_path):
    write("many.txt", "A man riding a horse.\nA dog on a sofa.\n" * 3000)
    script = """
from vrd.kb.ingest import ingest_documents
from vrd.settings import Settings
from vrd.store import Store

with Store(Settings.from_environment()) as store:
    ingest_documents(store, "many.txt", workers=2)
    print([tuple(row[1:]) for row in store.run_sql("SELECT * FROM triplet_counts ORDER BY subject").rows])
"""
    result = subprocess.run([sys.executable, write("script.py", script)], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "[('dog', 'on', 'sofa', 3000), ('man', 'ride', 'horse', 3000)]\n"
    assert result.stderr == f"Created a new workspace at {tmp_path / 'workspace' / 'vrd.sqlite'}\n"


def test_special_characters_in_names_match_literally(store, write, tmp_path, monkeypatch):
    table = "subject,predicate,object\n%,_,it's\nman,on,horse\n"
    files = [
        write(name, table + "dog,on,sofa\n" * number)
        for number, name in enumerate(["a_/1.csv", "ab/1.csv", "\udcff%.csv"])
    ]
    ingest_documents(store, files, "it's 100%")
    assert [entry[1:5] for entry in look_up_triplets(store, "%")] == [("%", "_", "it's", 3)]
    assert len(look_up_triplets(store, object="it's", corpora=["it's 100%"])) == 1
    for text in ("m%", "_", "\0", "\udcff", "\\", '"'):
        assert look_up_triplets(store, text) == look_up_triplets(store, "man", corpora=[text]) == []
        with pytest.raises(VrdError, match=r"no document|NUL"):
            remove_documents(store, [text])
    monkeypatch.chdir(tmp_path)
    assert remove_documents(store, ["a_"]) == remove_documents(store, ["\udcff%.csv"]) == 1


def test_a_directory_named_like_a_document_id_is_ambiguous(store, write, tmp_path, monkeypatch):
    ingest_documents(store, [write("first.txt", "A dog on a sofa."), write("1/second.txt", "A cat on a sofa.")])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(VrdError, match="both a path and a document's id"):
        remove_documents(store, ["1"])
    assert remove_documents(store, ["./1"]) == 1
    assert read_verified_counts(store) == {("captions", "dog", "on", "sofa"): 1}


def test_a_word_too_long_for_an_index_gives_no_triplet(store, write):
    word = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz", k=9000))
    ingest_documents(store, write("a.csv", f"caption\nA dog on a {word}.\nA cat on a sofa."))
    assert read_verified_counts(store) == {("captions", "cat", "on", "sofa"): 1}
