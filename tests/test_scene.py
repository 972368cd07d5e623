import json

import numpy as np
import pytest

from vrd.errors import VrdError
from vrd.io.scene_files import read_graphs, write_graphs
from vrd.scene import SceneGraph

RECORD = {
    "image": "café 1.jpg",
    "width": 200,
    "height": 100,
    "objects": [
        {"label": "old man", "box": [10, 20, 50, 80], "score": 0.9},
        {"label": "horse", "box": [0, 50, 100, 100], "score": 0.8},
    ],
    "relations": [
        {"subject": 0, "predicate": "ride", "object": 1, "score": 0.7},
        {"subject": 1, "predicate": "under", "object": 0, "score": 0.6},
    ],
}
LINE = json.dumps(RECORD, ensure_ascii=False)


def test_path_and_numpy_sizes_are_serialized(tmp_path):
    write_graphs([SceneGraph(tmp_path / "a.jpg", *np.array([640, 480]))], tmp_path / "a.jsonl")
    assert list(read_graphs(tmp_path / "a.jsonl")) == [SceneGraph(str(tmp_path / "a.jpg"), 640, 480)]


def test_graphs_round_trip_through_a_file(tmp_path):
    write_graphs([SceneGraph.from_dict(RECORD), SceneGraph("empty.jpg")], tmp_path / "a.jsonl")
    full, empty = read_graphs(tmp_path / "a.jsonl")
    assert full.to_dict() == RECORD
    assert (empty.boxes.shape, empty.pairs.shape, empty.triplets()) == ((0, 4), (0, 2), [])


def test_sizes_scores_and_relations_are_optional():
    graph = SceneGraph.from_dict({"image": "a.jpg", "objects": [{"label": "dog", "box": [1, 2, 3, 4]}]})
    assert (graph.width, graph.scores.tolist(), graph.predicates) == (0, [1], [])
    assert graph.resized(50, 50).boxes.tolist() == [[1, 2, 3, 4]]


def test_resizing_scales_each_axis():
    assert SceneGraph.from_dict(RECORD).resized(100, 300).boxes[0].tolist() == [5, 60, 25, 240]


def test_with_relations_keeps_the_index_order():
    graph = SceneGraph.from_dict(RECORD).with_relations(np.array([1, 0]))
    assert graph.triplets() == [("horse", "under", "old man"), ("old man", "ride", "horse")]
    assert graph.relation_scores.tolist() == [0.6, 0.7]
    assert graph.without_relations().triplets() == []


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LINE + "\r\n\r\n",
        LINE.replace("old man", " old\N{NO-BREAK SPACE} man\\u0000"),
        LINE.replace("[10, 20, 50, 80]", '["10", "20", "50.0", 80]').replace('"subject": 1', '"subject": 1.0'),
        LINE.replace("200", '"200.0"'),
        json.dumps(RECORD, indent=2),
        json.dumps([RECORD], indent=2),
        LINE.encode("utf-16"),
        LINE.encode("cp1252"),
    ],
)
def test_encoding_and_formatting_variants_are_read(tmp_path, text):
    (tmp_path / "a.jsonl").write_bytes(text.encode() if isinstance(text, str) else text)
    assert [graph.to_dict() for graph in read_graphs(tmp_path / "a.jsonl")] == [RECORD]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"object": 1', '"object": 2', "index of one of the 2 objects"),
        ('"object": 1', '"object": -1', "index of one of the 2 objects"),
        ('"object": 1', '"object": 0.5', "index of one of the 2 objects"),
        ("0.7", "NaN", "relation scores must be finite"),
        ("200", "Infinity", "inf is not a width"),
        ("200", "-200", "negative"),
        ('"horse"', "null", "'label' must be text"),
        ('"box"', '"bbox"', "'box' is missing"),
        ("}]}", "}],}", "invalid JSON"),
        ("}]}", "}]", "unexpected end of file"),
        ("[10,", "[1e300,", "below 1,000,000,000"),
        ("200", "3000000000", "past the limit"),
        ("horse", "h" * 1001, "past the limit of 1,000 characters"),
        ("horse", "horse \\ud83d", "broken Unicode"),
        ("1.jpg", "1\\u0000.jpg", "holds a null"),
        ('"relations"', '"relationships"', "write 'relations' in place of 'relationships'"),
        ('"score": 0.7', '"confidence": 0.7', "write 'score' in place of 'confidence'"),
    ],
)
def test_invalid_record_error_gives_the_line_number(tmp_path, old, new, cause):
    (tmp_path / "a.jsonl").write_text(f"{LINE}\n{LINE.replace(old, new)}", encoding="utf-8")
    with pytest.raises(VrdError, match=f"a.jsonl, line 2.*{cause}"):
        list(read_graphs(tmp_path / "a.jsonl"))


def test_interrupted_write_preserves_the_existing_file(tmp_path):
    def generate_then_interrupt():
        yield SceneGraph("b.jpg")
        raise KeyboardInterrupt

    write_graphs([SceneGraph("a.jpg")], file := tmp_path / "a.jsonl")
    with pytest.raises(KeyboardInterrupt):
        write_graphs(generate_then_interrupt(), file)
    assert (list(read_graphs(file)), list(tmp_path.iterdir())) == ([SceneGraph("a.jpg")], [file])
