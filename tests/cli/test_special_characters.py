"""Special characters are preserved or escaped in every listing, search and export."""

import csv
import json
import re
import shlex
import unicodedata
from io import StringIO

import networkx
import pytest
from lxml import html
from pyarrow import parquet
from rich.cells import cell_len

from tests.special_characters import SPECIAL_STRINGS, XML_SAFE_STRINGS, store_special_strings
from vrd.errors import VrdError
from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph
from vrd.search.ranking import search_by_phrase

embedded = pytest.mark.parametrize("setup", ["embedded"], indirect=True)

BIDI_CONTROL_CLASSES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
NAME = "=<b>'馬\" $x {x} %s"


def assert_no_control_characters(text):
    categories = {unicodedata.category(character) for character in text.replace("\n", "")}
    assert not categories & {"Cc", "Cs", "Zl", "Zp"} and not BIDI_CONTROL_CLASSES & set(
        map(unicodedata.bidirectional, text)
    )


def parse_spreadsheet_csv(text):
    """Assert that no cell is a formula, and return the rows without their escaping apostrophes."""
    rows = list(csv.reader(StringIO(text, newline="")))
    assert not [
        cell for row in rows for cell in row if re.match(r"\s*[=+@-]", cell) and not re.match(r"-[\d.]+$", cell)
    ]
    return [[re.sub(r"^'(?=\s*[=+@-])", "", cell) for cell in row] for row in rows]


def list_rows(vrd, *command):
    """Return the rows of `command`, after asserting that all output formats agree."""
    outcomes = {
        output_format: vrd(*command, "--format", output_format) for output_format in ("json", "jsonl", "csv", "table")
    }
    for output_format, outcome in outcomes.items():
        assert outcome.status == 0, outcome.err
        assert_no_control_characters(outcome.err + outcome.out * (output_format != "csv"))
    rows = json.loads(outcomes["json"].out, parse_constant=pytest.fail)
    assert rows and [json.loads(line) for line in outcomes["jsonl"].out.splitlines()] == rows

    header, *cells = parse_spreadsheet_csv(outcomes["csv"].out)
    for row, texts in zip(rows, cells, strict=True):
        assert {key: value for key, value in row.items() if isinstance(value, str)}.items() <= set(
            zip(header, texts, strict=True)
        )

    _, rule, *lines = outcomes["table"].out.splitlines()
    assert len(lines) == len(rows)
    for line in lines:
        gaps = {cell_len(line[: gap.start()]) for gap in re.finditer("(?=  )", line)}
        assert {gap.start() for gap in re.finditer("  ", rule) if gap.start() < cell_len(line)} <= gaps, line
    return rows


def test_photo_listings_preserve_special_strings(store, vrd):
    photos = store_special_strings(store)
    assert [(row["path"], row["metadata"]) for row in list_rows(vrd, "photos", "list")] == [
        (photo.path, photo.metadata) for photo in photos
    ]
    assert [row["name"] for row in list_rows(vrd, "models", "list")] == SPECIAL_STRINGS[-1:]
    for command in [
        ("sql", "SELECT predicate AS p, id FROM relations WHERE predicate <> 'hold' ORDER BY id"),
        ("query", "MATCH (s)-[r:RELATION]->(:Object {label: 'horse'}) RETURN r.predicate AS p, s ORDER BY s.row_id"),
    ]:
        assert [row["p"] for row in list_rows(vrd, *command)] == SPECIAL_STRINGS
    hits = list_rows(vrd, "search", "man * horse", "--limit", 99)
    assert [hit["relations"][0]["predicate"] for hit in hits] == SPECIAL_STRINGS


def test_text_and_dataset_listings_preserve_special_strings(setup, vrd, tmp_path):
    records = [
        {"text": f"A man rides {text}", "subject": "man", "predicate": "ride", "object": "horse"}
        for text in SPECIAL_STRINGS
    ]
    (captions := tmp_path / f"{NAME}\x1b[2J.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert vrd("kb", "ingest", captions, "--corpus", NAME).status == 0
    assert [row["corpus"] for row in list_rows(vrd, "kb", "stats")] == [NAME]
    (entry,) = list_rows(vrd, "kb", "lookup", "man", "horse", "--corpus", NAME, "--examples", 99)
    sentences = {row["text"] for row in list_rows(vrd, "kb", "extract", captions, "--workers", 1)}
    assert {f"A man rides {text}" for text in SPECIAL_STRINGS[:11]} <= set(entry["examples"]) == sentences

    (directory := tmp_path / f"{NAME}\x1b[2J").mkdir()
    graphs = [
        SceneGraph(f"a{t}.jpg", 9, 9, [t, "cup"], [[0, 0, 5, 5]] * 2, None, [(0, 1)], [t]) for t in SPECIAL_STRINGS
    ]
    write_graphs(graphs, directory / "test.jsonl")
    assert list_rows(vrd, "data", "add", directory, "--name", NAME)[0]["dataset"] == NAME
    assert [(row["name"], row["path"]) for row in list_rows(vrd, "data", "list")] == [(NAME, str(directory))]
    rows = list_rows(vrd, "eval", "--predictions", directory / "test.jsonl", "--per-predicate")
    assert set(SPECIAL_STRINGS[:11]) <= {row["predicate"] for row in rows}


def test_non_json_values_are_serialized_as_strings(store, vrd):
    store_special_strings(store, ["text"])
    (row,) = list_rows(vrd, "query", "RETURN [0.0 / 0.0] AS odd, -1.0 / 0.0 AS low, date('2024-05-01') AS day")
    assert row == {"odd": ["NaN"], "low": "-Infinity", "day": "2024-05-01"}
    content = "CAST('hi' AS BYTEA)" if store.settings.database_url else "CAST('hi' AS BLOB)"
    assert list_rows(vrd, "sql", f"SELECT {content} AS content") == [{"content": "6869"}]


def test_search_phrases_and_filters_accept_special_strings(store, vrd):
    for photo, text in zip(store_special_strings(store), SPECIAL_STRINGS, strict=True):
        if text == unicodedata.normalize("NFC", text):
            result = search_by_phrase(
                store, "man * horse", source=SPECIAL_STRINGS[-1], where={"note": text, text: "yes"}
            )
            assert [hit.id for hit in result.hits] == [photo.id] and f"'{text}" not in result.queries[0].cypher
        try:
            assert search_by_phrase(store, f"man holding {text}").total <= len(SPECIAL_STRINGS)
        except VrdError as error:
            assert "search" in str(error)
    for text in ("helmet (1=yes)", SPECIAL_STRINGS[0], SPECIAL_STRINGS[-1]):
        options = ["man * horse", "--where", f"{text}=yes", "--where", f"note={text}"]
        printed = vrd("search", *options, "--cypher").out
        assert_no_control_characters(printed)
        _, *command = shlex.split(printed.split("\nvrd ")[0].replace("\\\n", ""))
        assert [row["id"] for row in json.loads(vrd(*command, "--format", "json").out)] == [
            f"p{SPECIAL_STRINGS.index(text)}"
        ]


def test_exports_preserve_special_strings(store, vrd, tmp_path):
    def export_file(name):
        assert vrd("export", tmp_path / name).status == 0
        return tmp_path / name

    photos = store_special_strings(store)
    records = [json.loads(line) for line in export_file("all.jsonl").read_text().splitlines()]
    assert records == [photo.graph.to_dict() | {"id": photo.id, "metadata": photo.metadata} for photo in photos]
    coco = json.loads(export_file("all.json").read_bytes())
    assert {item["name"] for item in coco["rel_categories"]} == {"hold", *SPECIAL_STRINGS}
    table = parquet.read_table(export_file("all.parquet")).to_pydict()
    assert table["predicate"][::2] == table["object_label"][1::2] == table["metadata_note"][::2] == SPECIAL_STRINGS
    header, *rows = parse_spreadsheet_csv(export_file("all.csv").read_bytes().decode("utf-8-sig"))
    assert [header, *rows] == [
        list(table),
        *(["" if v is None else str(v) for v in row] for row in zip(*table.values(), strict=True)),
    ]
    failed_export = vrd("export", tmp_path / "all.graphml")
    assert (failed_export.status, "control character" in failed_export.err) == (1, True)

    store_special_strings(store, XML_SAFE_STRINGS)
    assert vrd("photos", "remove", photos[-1].id).status == 0
    graph = networkx.read_graphml(export_file("all.graphml"))
    for number, text in enumerate(XML_SAFE_STRINGS):
        assert (graph.nodes[f"i{number}o2"]["label"], graph.nodes[f"i{number}"][f"metadata_{text}"]) == (text, "yes")


@embedded
def test_notebook_html_escapes_labels(store):
    for photo, text in zip(store_special_strings(store, SPECIAL_STRINGS[:12]), SPECIAL_STRINGS, strict=False):
        drawing = html.fromstring(photo.graph._repr_html_())
        assert [cell.text for cell in drawing.iter("td")][:3] == ["man", text, "horse"]
        assert not drawing.findall(".//img") and "mathjax_ignore" in drawing.classes
