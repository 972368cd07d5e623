"""Variants of a file (encoding, number format, platform) give the same result, or an error that names the cause."""

import json
import math
import sys
import zipfile

import pytest

from tests.vision.datasets import samples, test_grounded_captions
from tests.vision.datasets.samples import build_coco_data, build_scene, save_file, save_graphs, save_photo
from tests.vision.datasets.test_detections import YOLO_LINES, build_results
from tests.vision.datasets.test_layouts import LAYOUTS
from vrd.bridge.grounding import CAPTION_READER
from vrd.errors import VrdError
from vrd.vision.datasets import read_dataset
from vrd.vision.datasets.classes import read_classes
from vrd.vision.inference.given_boxes import GivenBoxes


def add_nan_fields(record):
    return record | {"area": math.nan, "hash": 2**70} if {"bbox", "x"} & record.keys() else record


@pytest.mark.parametrize("write_dataset", [write_dataset for write_dataset, _, file in LAYOUTS if ".json" in file])
@pytest.mark.parametrize(
    ("decoder_options", "encoding"),
    [
        ({"parse_int": str, "parse_float": str}, "utf-8-sig"),
        ({"parse_int": float}, "utf-16"),
        ({"parse_int": lambda number: f"{number}.0"}, "cp1252"),
        ({"object_hook": add_nan_fields}, "utf-8"),
    ],
)
def test_number_formats_and_encodings_give_same_dataset(tmp_path, write_dataset, decoder_options, encoding):
    write_dataset(tmp_path)
    expected = read_dataset(tmp_path)
    for file in tmp_path.rglob("*.json*"):
        content = json.loads(file.read_bytes(), **decoder_options)
        file.write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
    assert read_dataset(tmp_path) == expected


def test_nan_is_skipped_in_annotations_and_rejected_in_results(tmp_path):
    data = build_coco_data()
    data["annotations"] += [data["annotations"][0] | {"id": 1, "bbox": [math.nan, 0, 1, math.inf]}]
    dataset = read_dataset(save_file(tmp_path / "a" / "set.json", data))
    assert (dataset.get_graphs(), "1, such as in 7.jpg, where (nan" in dataset.describe_problems()[0]) == (
        [build_scene()],
        True,
    )
    rows = [*build_results(), build_results()[0] | {"score": math.nan}]
    with pytest.raises(VrdError, match=r"results\.json, line 6, column 1: .*nan is not a score"):
        GivenBoxes(save_file(tmp_path / "results.json", "[\n" + ",\n".join(map(json.dumps, rows)) + "]"))


def test_coco_rejects_duplicate_ids_and_accepts_null_ids(tmp_path):
    data = build_coco_data()
    with pytest.raises(VrdError, match="two images have the id 3"):
        read_dataset(save_file(tmp_path / "set.json", data | {"images": data["images"] * 2}))
    without_ids = data | {"annotations": [row | {"id": None} for row in data["annotations"]], "rel_annotations": None}
    assert read_dataset(save_file(tmp_path / "set.json", without_ids)).get_graphs() == [build_scene(predicates=[])]


@pytest.mark.parametrize("content", [[build_scene().to_dict()], build_scene().to_dict()])
def test_scene_graphs_are_read_from_json_file(tmp_path, content):
    file = save_file(tmp_path / "mine.json", json.dumps(content, indent=2, sort_keys=True))
    assert read_dataset(tmp_path).get_graphs() == [build_scene()]
    assert GivenBoxes(file).find_objects("7.jpg", 0, 0) == build_scene(predicates=[])


def test_layout_detection_prefers_annotations_to_predictions(tmp_path):
    prediction = build_scene(predicates=["feed"])
    prediction.relation_scores[0] = 0.5
    save_graphs(tmp_path / "predictions.jsonl", [prediction])
    assert read_dataset(tmp_path).predicates == ["feed"]
    samples.write_coco(tmp_path)
    assert read_dataset(tmp_path).get_graphs() == [build_scene()]


def test_normalized_given_boxes_are_rejected(tmp_path):
    graph = build_scene().resized(1, 1)
    graph.width = graph.height = 0
    with pytest.raises(VrdError, match="fractions of the photo"):
        GivenBoxes(save_graphs(tmp_path / "a.jsonl", [graph]))


def test_photos_with_nfd_names_are_found(tmp_path):
    photo = save_photo(tmp_path / "images" / "cafe\u0301.jpg")
    save_file(tmp_path / "labels" / "caf\u00e9.txt", YOLO_LINES)
    yolo = read_dataset(save_file(tmp_path / "data.yaml", "names: [man, horse]"))
    jsonl = read_dataset(save_graphs(tmp_path / "a.jsonl", [build_scene("C:\\set\\caf\u00e9.jpg")]))
    for dataset in (yolo, jsonl):
        assert [(dataset.find_photo(graph), graph.labels) for graph in dataset.get_graphs()] == [
            (photo, ["man", "horse"])
        ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such a name")
def test_non_unicode_file_name_is_reported(tmp_path):
    save_file(tmp_path / "labels" / "caf\udce9.txt", YOLO_LINES)
    with pytest.raises(VrdError, match=r"caf.*broken Unicode; rename it"):
        read_dataset(save_file(tmp_path / "data.yaml", "names: [man, horse]"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "café \r\n2 euro\r\n"),
        ("classes.txt", "0: café\n1: 2 euro"),
        ("classes.txt", "0\tcafé\n1\t2 euro"),
        ("data.yaml", "names:\xa0[café, 2 euro]"),
    ],
)
def test_class_list_formats_are_parsed(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_classes(tmp_path / name) == {0: "café", 1: "2 euro"}


@pytest.mark.parametrize(
    ("name", "text", "cause"), [("a.txt", "1. man\n2. horse", "count from 1"), ("a.yaml", "names:\n\t0: man", "line 2")]
)
def test_invalid_class_list_is_rejected(tmp_path, name, text, cause):
    with pytest.raises(VrdError, match=f"{name} is not .*{cause}"):
        read_classes(save_file(tmp_path / name, text))


def test_zip_with_backslash_paths_is_read(tmp_path):
    directory = test_grounded_captions.write_entities(tmp_path / "entities")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(directory / "Annotations" / "7.xml", "Annotations\\7.xml")
        archive.writestr("Sentences\\7.txt", test_grounded_captions.CAPTIONS)
    assert read_dataset(tmp_path / "a.zip", captions=CAPTION_READER).get_graphs() == [
        test_grounded_captions.EXPECTED_GRAPH
    ]
