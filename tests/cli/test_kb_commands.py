import io
import json
import subprocess
import sys

import pytest

from vrd.io.csv_output import write_csv


@pytest.fixture
def captions(tmp_path):
    (tmp_path / "captions.txt").write_text("Two men are sitting on a wooden bench.\nThe tail of a dog\n")
    return tmp_path / "captions.txt"


def test_extract_prints_both_forms_and_stores_nothing(vrd, captions, tmp_path):
    bench, tail = map(json.loads, vrd("kb", "extract", captions, "--format", "jsonl").out.splitlines())
    assert list(bench.values())[:4] == ["Two men are sitting on a wooden bench.", "man", "sit on", "bench"]
    assert [tail[part] for part in ("subject", "predicate", "object")] == ["dog", "have", "tail"]
    assert [tail[f"written_{part}"] for part in ("subject", "predicate", "object")] == ["tail", "of", "dog"]
    assert not (tmp_path / "workspace").exists()


def test_keep_all_adds_the_words_and_their_offsets(vrd, captions):
    bench = json.loads(vrd("kb", "extract", captions, "--keep", "all", "--format", "json").out)[0]
    for part, words in [("subject", "men"), ("predicate", "sitting on"), ("object", "bench")]:
        assert bench[f"{part}_words"] == bench["text"][bench[f"{part}_start"] : bench[f"{part}_end"]] == words


def test_binary_file_is_skipped_with_reason(vrd, captions, tmp_path):
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(100))
    outcome = vrd("kb", "ingest", tmp_path)
    assert outcome.status == 0
    assert "photo.png: not a text file" in outcome.err
    assert "Two men are sitting" in vrd("kb", "lookup", "-o", "benches").out
    explicit_outcome = vrd("kb", "ingest", tmp_path / "photo.png", captions, "--corpus", "named")
    assert explicit_outcome.status == 1 and "Documents read: 1" in explicit_outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ingest", "missing.txt"], "missing.txt: no such file"),
        (["ingest", "captions.txt", "--corpus", ""], "a corpus's name"),
        (["extract", "captions.txt", "--model", "captions.txt"], "is not an extractor"),
        (["extract", "captions.txt", "--model", "m.onnx", "--extractor", "rules"], "the rules use no model"),
        (["lookup"], "give a subject"),
        (["lookup", "man", "riding", "horse"], "--predicate"),
        (["remove"], "name the documents"),
        (["remove", "--corpus", "poems"], "no corpus 'poems'"),
        (["export", "counts.xlsx"], ".csv or .parquet"),
        (["export", "counts.csv", "--corpus", "poems"], "no corpus 'poems'"),
        (["embed", "captions.txt"], "exists and contains no word vectors"),
        (["train-extractor", "captions.txt", "--out", "captions.txt"], "exists and is not an extractor"),
        (["train-extractor", "captions.txt", "--out", "m.onnx"], "not FACTUAL's"),
    ],
)
def test_invalid_arguments_give_one_line_error(vrd, captions, monkeypatch, arguments, message):
    monkeypatch.chdir(captions.parent)
    outcome = vrd("kb", *arguments)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert message in outcome.err


def test_output_has_no_terminal_escapes_or_spreadsheet_formulas(vrd, tmp_path):
    caption_file, pdf_file = tmp_path / "\x1b[2J.jsonl", tmp_path / "\x1b[2J.pdf"
    caption_file.write_text(json.dumps({"caption": "=1\x1b]0;x\x07 \x9b\r=2 a dog on a sofa"}))
    pdf_file.write_text("%PDF-1")
    for output_format in ("table", "csv", "jsonl"):
        outcome = vrd("kb", "extract", caption_file, pdf_file, "--format", output_format)
        assert "sofa" in outcome.out and (outcome.out + outcome.err).replace("\n", "").isprintable()
    write_csv(written := io.StringIO(newline=""), ["text"], [["a\r=1"], ["@b"]], line_end="\n")
    assert written.getvalue() == 'text\n"a\r=1"\n\'@b\n'


def test_ingest_and_lookup_import_neither_torch_nor_spacy(captions):
    for arguments in (["ingest", captions], ["lookup", "man"]):
        command = [sys.executable, "-X", "importtime", "-m", "vrd", "kb", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert not {line.split("|")[-1].strip() for line in imports.splitlines()} & {"torch", "spacy"}
