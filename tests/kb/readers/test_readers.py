import gzip
import io
import json
import sys
import zipfile

import pytest

from vrd.errors import VrdError
from vrd.kb.readers import format_detection, sources
from vrd.kb.readers.document import NotEnglishTextError
from vrd.kb.sentences import find_word_spans, split_sentences, split_words
from vrd.kb.triplets import TextKind

SENTENCES = ["She sat on the bench in the café, and Mr. Hale stood by the door.", "He wore a hat.", "Tom rode a horse."]
PROSE = "She sat on the _bench_ in the café, and Mr. Hale\nstood by the door. He wore a hat.\n\nTom rode a horse.\n"
HEADER = "Title: The Bench\n\nAuthor: A. Writer\n\nRelease Date: May, 2001 [EBook #77]\n\n"
START, END = (f"*** {marker} OF THE PROJECT GUTENBERG EBOOK THE BENCH ***" for marker in ("START", "END"))
MODERN = (
    f"{HEADER}{START}\n\nProduced by a scanner\nand a typist\n\n{PROSE}\n[Illustration: a cat]\n\n{END}\nA licence.\n"
)
OLD = f"{HEADER}*END*THE SMALL PRINT! FOR ETEXTS*Ver.04.29.93*END*\n\n{PROSE}\nEnd of Project Gutenberg's The Bench\n"
PAGE = f"""<html><head><title>x</title><style>p {{}}</style></head><body><pre>{HEADER}{START}</pre>
<p>She sat on the <i>bench</i> in the caf&eacute;,<span class="pagenum">[12]</span> and Mr.&nbsp;Hale<br>
stood by the door. He wore a hat.</p><p>Tom rode a horse.</p><pre>{END}\nA licence.</pre></body></html>"""
CAPTIONS = ["A man, in a hat, rides a horse.", 'A sign says "café" on a wall.']


def build_zip(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


EPUB = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfile full-path="book/content.opf"/></container>',
    "book/content.opf": '<package xmlns="http://www.idpf.org/2007/opf"><item id="a" href="chapter%201.html"/>'
    '<item id="b" href="unread.html"/><itemref idref="a"/></package>',
    "book/chapter 1.html": PAGE,
}


@pytest.fixture
def read(tmp_path):
    def read_document(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        documents = []
        for source in sources.unpack_sources(tmp_path / name):
            with format_detection.open_document(source, **options) as document:
                document.passages = list(document.passages)
                documents.append(document)
        (only_document,) = documents
        return only_document

    return read_document


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("modern.txt", MODERN),
        ("old.txt", OLD),
        ("windows.txt", MODERN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("latin.txt", MODERN.encode("latin-1")),
        ("wide.txt", MODERN.encode("utf-16")),
        ("page.html", PAGE),
        ("deep.html", PAGE.replace("<p>Tom", "<div>" * 3000 + "<p>\fTom")),
        ("wide.epub", build_zip(EPUB | {"book/chapter 1.html": PAGE.encode("utf-16")})),
        ("wrapped.html", PAGE.replace("<body>", '<body><div class="post has-caption">')),
        ("bare.html", PAGE.replace("</head><body>", "<main>")),
        ("page", PAGE.encode("latin-1")),
        ("book.epub", build_zip(EPUB)),
        ("book.txt.gz", gzip.compress(MODERN.encode())),
        ("book.zip", build_zip({"77/77.htm": PAGE, "77/cover.jpg": b"\xff\xd8", "__MACOSX/77.htm": b"\0"})),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_every_edition_gives_the_same_sentences(read, name, content):
    book = read(name, content)
    assert [passage.text for passage in book.passages] == SENTENCES
    assert (book.kind, book.title, book.author, book.gutenberg_id) == (TextKind.BOOKS, "The Bench", "A. Writer", 77)


@pytest.mark.parametrize("book", [MODERN, OLD], ids=["modern", "old"])
@pytest.mark.parametrize("join_lines", [lambda text: text.replace("\n", " "), lambda text: " ".join(text.split())])
def test_a_single_line_book_is_read_without_its_licence(read, book, join_lines):
    content = book.replace("a typist", "a typist.").replace(PROSE, PROSE * 50)
    texts = [passage.text for passage in read("book.txt", join_lines(content)).passages]
    assert texts[-150:] == SENTENCES * 50 and len(texts) <= 151


@pytest.mark.parametrize("repeated", [*" \n\t.,\"'*-_[<a", "A.", "a-", "[Pg "])
def test_a_long_character_run_does_not_truncate_a_book(read, repeated):
    book = read("book.txt", f"{START}\n{PROSE * 400}{repeated * 30_000}\n\n{PROSE}")
    assert book.passages[-1].text == SENTENCES[-1]


def test_html_title_ignores_svg_titles(read):
    book = read("page.html", f"<title>The Bench</title><main><svg><title>Home</title></svg><p>{PROSE}</main>")
    assert (book.title, [passage.text for passage in book.passages]) == ("The Bench", SENTENCES)


def test_a_book_with_a_header_like_line_is_not_parsed_as_a_table(read):
    book = read("book.txt", f"THE BENCH\n\nText, Notes, and Index\n\n{PROSE * 3}")
    assert (book.kind, [passage.text for passage in book.passages][2:]) == (TextKind.BOOKS, SENTENCES * 3)


def test_captions_without_articles_are_english(read):
    assert len(read("a.txt", "man riding horse\ndogs catching frisbees\n" * 50).passages) == 100


def test_a_single_column_table_is_unquoted(read):
    assert [passage.text for passage in read("a.csv", "seen\n" + QUOTED.replace("7.jpg,", "")).passages] == CAPTIONS


def format_rows(template):
    return "".join(template.format(n=number, caption=caption) + "\n" for number, caption in enumerate(CAPTIONS))


QUOTED = '7.jpg,"A man, in a hat, rides a horse."\n7.jpg,"A sign says ""café"" on a wall."\n'
RECORDS = [{"image_id": 7, "caption": caption} for caption in CAPTIONS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("flickr.token", format_rows("7.jpg#{n}\t{caption}")),
        ("spaces.txt", format_rows("7.jpg#{n} {caption}")),
        ("kaggle.csv", "image_name| comment_number| comment\n" + format_rows("7.jpg| {n}| {caption}")),
        ("captions.txt", "image,caption\n" + QUOTED),
        ("unquoted.csv", "image,caption\n" + format_rows("7.jpg,{caption}")),
        (
            "excel.csv",
            ("My photos;\r\n\r\nImage ID;Caption\r\n" + format_rows("7;{caption}") + ";\r\n").encode("cp1252"),
        ),
        ("headless.csv", QUOTED),
        ("conceptual.tsv", format_rows("{caption}\thttp://example.org/7.jpg")),
        ("titled.tsv", "# Exported today\n\n" + format_rows("{caption}\t7.jpg").replace("é", "e\u0301")),
        ("broken.tsv", "photo\tcaption\n" + QUOTED.replace('g,"', 'g\t"').replace("rides ", "rides\n")),
        ("title.csv", "Captions\nimage;caption\n" + format_rows("7.jpg;{caption}")),
        ("dated.csv", "image,at,place,seen\n" + QUOTED.replace(".jpg,", ".jpg,2024-05-01 10:00,New York City,")),
        ("unicode.tsv", ("photo\twords\n" + format_rows("7\t{caption}")).encode("utf-16")),
        ("coco.json", json.dumps({"annotations": RECORDS, "images": [{"id": 7, "file_name": "007.jpg"}]}, indent=1)),
        ("lists.json", json.dumps([{"image": "val2014/COCO_val2014_007.jpg", "caption": CAPTIONS}])),
        ("regions.json", json.dumps([{"id": 7, "regions": [{"image_id": 7, "phrase": text} for text in CAPTIONS]}])),
        (
            "karpathy.json",
            json.dumps({"images": [{"filename": "7.jpg", "sentences": [{"raw": text} for text in CAPTIONS]}]}),
        ),
        ("lines.jsonl", "\n\n".join(map(json.dumps, RECORDS))),
        ("lines.gz", gzip.compress("\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"))),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_every_caption_layout_gives_the_same_captions(read, name, content):
    captions = read(name, content)
    assert captions.kind is TextKind.CAPTIONS
    assert [(passage.text, passage.image) for passage in captions.passages] == [(text, "7") for text in CAPTIONS]


def test_a_flickr_file_name_gives_its_id(read):
    captions = read("spaces.txt", format_rows("667626_1b742ab4b8.jpg#{n} {caption}"))
    assert [passage[:2] for passage in captions.passages] == [(text, "667626") for text in CAPTIONS]


def test_a_coco_photo_keeps_its_flickr_id(read):
    image = {"id": 7, "flickr_url": "http://example.org/6116/6255196340_da26cf2c9e_z.jpg"}
    assert read("c.json", json.dumps({"images": [image], "annotations": RECORDS})).passages[0][1:3] == (
        "7",
        "6255196340",
    )


def test_plain_text_kind_is_detected_unless_specified(read):
    assert read("a.txt", PROSE).kind is TextKind.BOOKS
    assert read("a.txt", PROSE.replace("\n", " ") * 100).kind is TextKind.BOOKS
    assert [passage.text for passage in read("b.txt", format_rows("{caption}")).passages] == CAPTIONS
    assert read("b.txt", format_rows("{caption}"), kind=TextKind.BOOKS).kind is TextKind.BOOKS
    assert read("a.txt", PROSE, kind=TextKind.CAPTIONS).kind is TextKind.CAPTIONS


def test_an_ambiguous_table_requires_the_column_option(read):
    table = "seen,remark\na dog on a sofa,taken last week\n"
    with pytest.raises(VrdError, match=r"--column: 1 \(seen\), 2 \(remark\)"):
        read("t.csv", table)
    for column in ("Seen", "1"):
        assert [passage.text for passage in read("t.csv", table, column=column).passages] == ["a dog on a sofa"]
    with pytest.raises(VrdError, match="no column is called 'notes'"):
        read("t.csv", table, column="notes")


def test_a_table_of_triplets_keeps_its_counts(read):
    (passage,) = read("t.csv", "Subject,Relation,Object,Count\nMen,is riding,horses,12\n").passages
    assert [(*triplet[:3], triplet.times) for triplet in passage.triplets] == [("man", "ride", "horse", 12)]


@pytest.mark.parametrize("is_console_output", [False, True])
@pytest.mark.parametrize(
    ("tagged", "expected"),
    [
        (
            "Two/ARG0 men/ARG0 in/ARG0 hats/ARG0 ride/V a/ARG1 horse/ARG1 on/ARGM-LOC sand/ARGM-LOC ./O",
            [("man", "ride", "horse", ""), ("man", "ride on", "sand", "")],
        ),
        (
            "A/ARG1 group/ARG1 of/ARG1 cats/ARG1 is/V in/ARG2 front/ARG2 of/ARG2 a/ARG2 door/ARG2",
            [("cat", "in front of", "door", "")],
        ),
        ("She/ARG0 did/O not/ARGM-NEG wear/V gloves/ARG1", [("person", "wear", "glove", "negated")]),
    ],
)
def test_allennlp_predictions_become_triplets(read, tagged, expected, is_console_output):
    words, roles = zip(*(word.split("/") for word in tagged.split()), strict=True)
    line = json.dumps({"verbs": [{"tags": [role if role == "O" else f"I-{role}" for role in roles]}], "words": words})
    (passage,) = read(
        "out", f'input 0:  {{"sentence": "x"}}\nprediction:  {line}\n' if is_console_output else line
    ).passages
    assert [(*triplet[:3], triplet.flags) for triplet in passage.triplets] == expected


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(100), "not a text file"),
        ("1.jpg\n2.jpg\n", "single words"),
        ("\n \n", "empty"),
        ("Der Hund liegt in der Küche, und die Katze sitzt auf dem Tisch.\n" * 20, "not English"),
    ],
    ids=["photo", "names", "empty", "German"],
)
def test_non_english_and_non_text_files_are_skipped(read, content, reason):
    with pytest.raises(NotEnglishTextError, match=reason):
        read("file", content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.json", json.dumps(RECORDS)[:-9], "line 1, column \\d+: invalid JSON"),
        ("cut.jsonl", json.dumps(RECORDS[0]) + '\n{"caption', "line 2 is not JSON"),
        ("other.json", '[{"remark": "a dog"}]', "record 1: .*--column; there are remark"),
        ("cut.zip", build_zip({"a.txt": PROSE})[:-30], "damaged"),
        ("cut.gz", gzip.compress(PROSE.encode())[:-12], "damaged"),
        ("bad.epub", build_zip({"META-INF/container.xml": "<"}), "not a readable EPUB"),
        ("wide.csv", "caption,image\na dog, a cat,1.jpg\n", "line 2 has 3 cells, not 2"),
        ("open.csv", 'image,caption\n1.jpg,"a dog\n2.jpg,a cat\n', "line 2: .*quotation mark"),
        ("long.csv", "caption\n" + "word " * 5000, "line 2: a caption is longer"),
        ("count.csv", "subject,predicate,object,count\nman,on,horse,1.5\n", "line 2: the count '1.5'"),
        ("half.csv", "subject,predicate,object\nman,,horse\n", "line 2: a triplet needs"),
        ("srl.jsonl", '{"words": ["a"], "verbs": [{"tags": []}]}', "not an AllenNLP prediction"),
        ("a.docx", build_zip({"[Content_Types].xml": "<a/>", "word/document.xml": "<a/>"}), "is a Word document"),
        ("a.csv", build_zip({"[Content_Types].xml": "<a/>", "xl/workbook.xml": "<a/>"}), "is an Excel workbook"),
        ("a.pdf", "%PDF-1.7\n", "is a PDF"),
        ("a.rtf", "{\\rtf1 A dog on a sofa.}", "is an RTF"),
        ("none.csv", "image,taken\n1.jpg,2024-05-01 10:00\n2.jpg,2024-05-02 10:00\n", "no column is called caption"),
        ("one.csv", "image\n1.jpg\n", "no column is called caption"),
        ("bare.csv", "man,sitting on,bench\ndog,lying on,sofa\n", "add a header"),
        ("two.csv", "caption,Caption\na dog on a sofa,a cat on a bed\n", "two columns are called 'caption'"),
        ("line.csv", "caption\n" + "a " * 600_000, "line 2 is longer"),
        ("deep.json", "[" * 100_000, "nested too deeply"),
        ("int.json", f"[{'1' * 5000}]", "4300 digits"),
        ("nest.zip", build_zip({"a.zip": build_zip({"a.txt": PROSE})}), "none inside another"),
        ("drm.epub", build_zip(EPUB | {"book/chapter 1.html": bytes(range(256))}), "DRM"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_an_invalid_file_raises_an_error_with_its_cause(read, name, content, message):
    with pytest.raises(VrdError, match=message) as raised:
        read(name, content)
    assert not isinstance(raised.value, NotEnglishTextError)


@pytest.mark.parametrize(
    ("name", "build_content", "message"),
    [
        ("huge.zip", lambda: build_zip({"a.json": f'["{"a " * 16_100_000}"]'}), "a record exceeds the limit"),
        ("big.epub", lambda: build_zip(EPUB | {"book/chapter 1.html": bytes(65_000_000)}), "a book may have up to"),
        ("bomb.gz", lambda: gzip.compress(bytes(70 << 20), 9), "unpacks to more than"),
    ],
)
def test_an_oversized_file_raises_an_error_with_its_cause(read, name, build_content, message):
    # Built here, because every pytest worker would compress these parameters during collection.
    with pytest.raises(VrdError, match=message) as raised:
        read(name, build_content())
    assert not isinstance(raised.value, NotEnglishTextError)


def test_standard_input_is_named_by_its_content(monkeypatch):
    def get_stdin_name(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text, mtime=0))))
        return next(sources.unpack_sources(sources.STANDARD_INPUT)).name

    assert get_stdin_name(b"a dog") == get_stdin_name(b"a dog") != get_stdin_name(b"a cat")


def test_directories_are_searched_without_hidden_files(tmp_path):
    for name in ("b.txt", "deep/a.txt", ".git/config", ".DS_Store"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert sources.find_files([tmp_path, tmp_path / "b.txt"]) == [tmp_path / "b.txt", tmp_path / "deep/a.txt"]
    (tmp_path / "shelf").mkdir()
    (tmp_path / "shelf/linked").symlink_to(tmp_path / "deep")
    (tmp_path / "shelf/loop").symlink_to(tmp_path)
    assert sources.find_files([tmp_path / "shelf"]) == [tmp_path / "shelf/linked/a.txt"]


def test_typography_does_not_change_the_words():
    plain, curly = (
        "'Don't,' said the boys' aunt--it's Tom's.",
        "\u2018Don\u2019t,\u2019 said the boys\u2019 aunt\u2014it\u2019s Tom\u2019s.",
    )
    words = ['"', "Do", "n't", ",", '"', "said", "the", "boys", "'", "aunt", "--", "it", "'s", "Tom", "'s", "."]
    assert split_words(plain) == split_words(curly) == words
    assert curly[slice(*find_word_spans(curly)[9])] == "aunt"


def test_long_sentences_are_split_and_control_characters_removed():
    assert max(map(len, split_sentences("and so on " * 1000))) <= 2000
    assert list(split_sentences("A\0dog\x1b ran.")) == ["A dog ran."]
