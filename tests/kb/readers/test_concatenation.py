"""Several Project Gutenberg books in one file or pipe."""

import io
import sys

import pytest

from tests.kb.stores import read_verified_counts
from vrd.errors import VrdError
from vrd.kb.documents import remove_documents
from vrd.kb.ingest import ingest_documents
from vrd.kb.readers.format_detection import open_document
from vrd.kb.readers.sources import unpack_sources

LICENCE = "Project Gutenberg's terms. The clerk put the paper on the desk.\n\nWrite to hear about new eBooks.\n"
FIRST, SECOND = "She sat on the bench in the café.", "Tom rode a horse to the café."


def build_book(title, text, style="modern"):
    header = f"The Project Gutenberg eBook of {title}\n\nThe editor wore a hat.\n\nTitle: {title}\n\n"
    if style == "old":
        return f"{header}*END*THE SMALL PRINT! FOR ETEXTS*END*\n\n{text}\n\nEnd of Project Gutenberg's {title}\n"
    start, end = (f"*** {marker} OF THE PROJECT GUTENBERG EBOOK {title} ***" for marker in ("START", "END"))
    return f"{header}{start}\n\n{text}\n\n{end}\n" + (f"\n{LICENCE}" if style == "modern" else "")


def read_documents(path, content):
    path.write_bytes(content)
    documents = []
    for source in unpack_sources(path):
        with open_document(source) as document:
            documents.append((document.title, [passage.text for passage in document.passages]))
    return documents


@pytest.mark.parametrize("first_style", ["modern", "old", "no licence"])
@pytest.mark.parametrize("second_style", ["modern", "old"])
@pytest.mark.parametrize("encodings", [("utf-8", "utf-8-sig"), ("latin-1", "utf-8")])
def test_each_book_is_a_document_in_its_own_encoding(tmp_path, first_style, second_style, encodings):
    first = build_book("One", FIRST, first_style).rstrip().encode(encodings[0])
    second = build_book("Two", SECOND, second_style).replace("\n", "\r\n").encode(encodings[1])
    assert read_documents(tmp_path / "all.txt", first + second) == [("One", [FIRST]), ("Two", [SECOND])]


@pytest.mark.parametrize(("template", "encoding"), [("{}", "utf-16"), ("<html><pre>{}</pre></html>\n", "utf-8")])
def test_books_that_cannot_be_split_as_bytes_are_one_document(tmp_path, template, encoding):
    books = [template.format(build_book(*book)).encode(encoding) for book in [("One", FIRST), ("Two", SECOND)]]
    assert read_documents(tmp_path / "all.txt", b"".join(books)) == [("One", [FIRST, SECOND])]


def test_text_before_and_after_a_book_is_kept(tmp_path):
    content = f"He opened the gate.\n{build_book('One', FIRST)}{SECOND}\n".encode()
    assert read_documents(tmp_path / "all.txt", content) == [("One", ["He opened the gate.", FIRST, SECOND])]


def test_piped_books_all_count_and_a_repeated_one_counts_once(store, monkeypatch):
    content = "".join(build_book(*book) for book in [("A", "Tom rode a horse."), ("B", "She sat on the bench.")] * 2)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert ingest_documents(store, "-").documents == 4
    assert read_verified_counts(store) == {
        ("books", "person", "ride", "horse"): 1,
        ("books", "person", "sit on", "bench"): 1,
    }
    ((path,),) = store.run_sql("SELECT path FROM documents WHERE id = 1").rows
    assert remove_documents(store, [path.removesuffix("/1")]) == 4


def test_a_file_that_gains_and_loses_books_counts_its_current_content(store, write):
    books = [
        build_book("A", "Tom rode a horse."),
        build_book("B", "She sat on the bench."),
        build_book("C", "He wore a hat."),
    ]
    for content, expected in [
        (books[:1], {"horse"}),
        (books[1:], {"bench", "hat"}),
        (None, {"bench", "hat"}),
        (books[:1], {"horse"}),
    ]:
        if content:
            ingest_documents(store, write("all.txt", "".join(content)))
        else:
            with pytest.raises(VrdError, match="not JSON"):
                ingest_documents(store, write("all.txt", '{"caption": "A dog on a sofa."}\n{broken'))
        assert {key[3] for key in read_verified_counts(store)} == expected
