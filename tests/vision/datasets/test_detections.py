import json
from pathlib import Path

import pytest
from PIL import Image

from tests.vision.datasets.samples import HORSE, MAN, build_coco_data, build_scene, save_file, save_graphs, save_photo
from vrd.errors import VrdError
from vrd.services.datasets import open_dataset
from vrd.settings import Settings
from vrd.store import Store
from vrd.vision.datasets import read_dataset
from vrd.vision.datasets.aliases import apply_aliases, read_aliases
from vrd.vision.inference.given_boxes import GivenBoxes

YOLO_LINES = "0 0.25 0.3125 0.25 0.375\n1 0.5 0.625 0.5 0.75\n"
YAML_NAMES = "names:\n  0: man\n  1: horse\n"


def list_objects(graph):
    return list(zip(graph.labels, graph.boxes.round(2).tolist(), strict=True))


EXPECTED_OBJECTS = [("man", MAN), ("horse", HORSE)]


@pytest.mark.parametrize(
    ("labels", "photo", "classes", "input_paths"),
    [
        ("labels/val/7.txt", "images/val/7.jpg", "data.yaml", [".", "data.yaml", "labels", "labels/val"]),
        ("valid/labels/7.txt", "valid/images/7.png", "data.yaml", [".", "data.yaml", "valid", "valid/labels"]),
        ("labels/7.txt", "images/7.JPG", "classes.txt", [".", "labels", "labels/7.txt"]),
        ("labels/7.txt", "images/7.jpg", "labels/classes.txt", [".", "labels"]),
        ("7.txt", "7.jpg", "classes.txt", [".", "7.txt"]),
        ("obj_train_data/7.txt", "obj_train_data/7.jpg", "obj.names", [".", "obj_train_data"]),
    ],
)
def test_yolo_directory_layouts_are_detected(tmp_path, labels, photo, classes, input_paths):
    save_file(tmp_path / labels, YOLO_LINES)
    save_file(tmp_path / classes, YAML_NAMES if classes.endswith("yaml") else "man\nhorse\n\n")
    save_file(tmp_path / "README.roboflow.txt", "An export")
    photo = save_photo(tmp_path / photo)
    for path in input_paths:
        dataset = read_dataset(tmp_path / path)
        (graph,) = dataset.get_graphs()
        assert (list_objects(graph), dataset.find_photo(graph)) == (EXPECTED_OBJECTS, photo)
        assert list_objects(GivenBoxes(tmp_path / path).find_objects(str(photo), 512, 256)) == EXPECTED_OBJECTS


@pytest.mark.parametrize(
    ("lines", "description"),
    [
        ("\ufeff0\t.25 0.3125 0.25 0.375  0.9\r\n\r\n1.0 0.5 0.625 5e-1 0.75 0.3", "names: [man, horse]"),
        ("0 0.125 0.125 0.375 0.2 0.2 0.5\n1 0.25 0.25 0.75 0.25 0.75 1 0.25 1 0.8\n", YAML_NAMES),
        (YOLO_LINES.replace("\n", " 0.3 0.3 2\n"), YAML_NAMES + "kpt_shape: [1, 3]"),
    ],
)
def test_yolo_lines_may_have_confidence_polygons_or_keypoints(tmp_path, lines, description):
    exif = Image.Exif()
    exif[274] = 6
    save_photo(tmp_path / "7.jpg", size=(256, 512), exif=exif)
    save_file(tmp_path / "7.txt", lines)
    assert (
        list_objects(read_dataset(save_file(tmp_path / "data.yaml", description)).get_graphs()[0]) == EXPECTED_OBJECTS
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 0.5 0.5 0.1 0.1", "class 2 has no name"),
        ("0 0,5 0,5 0,1 0,1", "not numbers"),
        ("0 0.5 0.5 0.1", "too few"),
        ("0 64 32 192 128", "positions and confidence must be fractions"),
        ("0 0.5 0.5 0.1 nan", "positions and confidence must be fractions"),
        ("0 0.5 0.5 0.1 0.1 87", "positions and confidence must be fractions"),
    ],
)
def test_invalid_yolo_line_error_gives_file_and_line(tmp_path, line, cause):
    save_file(tmp_path / "labels" / "7.txt", YOLO_LINES + line)
    with pytest.raises(VrdError, match="--classes FILE"):
        GivenBoxes(tmp_path)
    with pytest.raises(VrdError, match=rf"7\.txt, line 3: {cause}"):
        GivenBoxes(tmp_path, classes=save_file(tmp_path / "mine.txt", "man\nhorse"))


def test_yolo_reads_declared_splits_and_photos_without_objects(tmp_path):
    save_file(tmp_path / "data.yaml", "path: /elsewhere\ntrain: ../images/a\nval: held.txt\ntest:\nnames: [no, 007]")
    save_file(tmp_path / "held.txt", "./images/b/1.jpg\n")
    for name in ("a/1", "a/2", "a/3", "b/1"):
        save_photo(tmp_path / "images" / f"{name}.jpg")
    save_file(tmp_path / "labels" / "a" / "1.txt", YOLO_LINES)
    save_file(tmp_path / "labels" / "a" / "2.txt", "")
    dataset = read_dataset(tmp_path / "data.yaml")
    assert dataset.name == tmp_path.name
    assert [[graph.labels for graph in graphs] for graphs in dataset.splits.values()] == [
        [["no", "007"], [], []],
        [[]],
        [],
    ]
    given_boxes = GivenBoxes(tmp_path)
    assert [
        len(given_boxes.find_objects(name, 9, 9).labels) for name in ("x/images/a/1.jpg", "images/b/1.jpg", "9.jpg")
    ] == [
        2,
        0,
        0,
    ]


@pytest.mark.parametrize("stem", ["test", "train12", "license_plate_1", "labels"])
@pytest.mark.parametrize("directory", [".", "labels"])
def test_label_file_with_reserved_stem_is_read(tmp_path, stem, directory):
    for name in (stem, "7"):
        save_photo(tmp_path / directory / f"{name}.jpg")
        save_file(tmp_path / directory / f"{name}.txt", YOLO_LINES)
    for name, text in [("classes", "0\n1"), ("val", "000007\n000008"), ("LICENSE", "4.0 International")]:
        save_file(tmp_path / directory / f"{name}.txt", text)
    assert [graph.labels for graph in read_dataset(tmp_path).get_graphs()] == [["0", "1"]] * 2


@pytest.mark.parametrize("linked", ["images", "labels", "images/val", "labels/val"])
def test_yolo_directories_may_be_symlinks(tmp_path, linked):
    root = save_file(tmp_path / "set" / "data.yaml", YAML_NAMES).parent
    for split in ("train", "val"):
        save_photo(root / "images" / split / "7.png")
        save_file(root / "labels" / split / "7.txt", YOLO_LINES)
    (root / linked).symlink_to((root / linked).rename(tmp_path / "disk"))
    (root / linked / "back").symlink_to(root)
    (root / linked / "up").symlink_to(tmp_path)
    graphs = read_dataset(root).get_graphs()
    assert [(g.image, list_objects(g)) for g in graphs] == [
        ("images/train/7.png", EXPECTED_OBJECTS),
        ("images/val/7.png", EXPECTED_OBJECTS),
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("input_path", [".", "7.txt"])
def test_non_utf8_yolo_labels_raise_encoding_error(tmp_path, encoding, input_path):
    (tmp_path / "7.txt").write_bytes(YOLO_LINES.encode(encoding))
    with pytest.raises(VrdError, match=r"7\.txt is not .*UTF-8"):
        GivenBoxes(tmp_path / input_path, classes=Path("coco"))


def test_yolo_labels_match_photos_in_separate_directory(tmp_path):
    labels, cache = save_file(tmp_path / "run" / "labels" / "a.b.txt", YOLO_LINES).parent, tmp_path / "cache"
    coco = Path("coco")
    given_boxes = GivenBoxes(labels, classes=coco)
    assert list_objects(given_boxes.find_objects("photos/a.b.png", 512, 256)) == [("person", MAN), ("bicycle", HORSE)]
    with pytest.raises(VrdError, match="need the size"):
        given_boxes.find_objects("a.b.png", 0, 0)
    assert read_dataset(labels, classes=coco, cache=cache).get_graphs()[0].width == 1000
    photo = save_photo(tmp_path / "photos" / "a.b.png")
    dataset = read_dataset(labels, photo_directories=[photo.parent], classes=coco, cache=cache)
    assert (dataset.get_graphs()[0].boxes.tolist(), dataset.find_photo(dataset.get_graphs()[0])) == (
        [MAN, HORSE],
        photo,
    )


def build_results(image=3, man=9, horse=0):
    rows = [(man, [64, 32, 128, 96], 0.9), (man, [66, 32, 128, 96], 0.8), (horse, [128, 64, 256, 192], 0.6)]
    rows.append((horse, [0, 0, 9, 9], 0.05))
    return [
        {"image_id": image, "category_id": category_id, "bbox": box, "score": score} for category_id, box, score in rows
    ]


def test_coco_results_use_annotation_ids_and_are_filtered_unless_raw(tmp_path):
    file, annotations = (
        save_file(tmp_path / "results.json", build_results()),
        save_file(tmp_path / "gt.json", build_coco_data()),
    )
    assert list_objects(GivenBoxes(file).find_objects("photos/7.jpg", 512, 256)) == EXPECTED_OBJECTS
    assert GivenBoxes(file, raw=True).find_objects("7.jpg", 0, 0).scores.tolist() == [0.9, 0.8, 0.6, 0.05]
    assert GivenBoxes(file).find_objects("3.jpg", 0, 0) is None
    assert list_objects(GivenBoxes(annotations).find_objects("7.jpg", 512, 256)) == EXPECTED_OBJECTS
    dataset = read_dataset(file)
    assert (list_objects(dataset.get_graphs()[0]), dataset.problems["low-score or duplicate detections (skipped)"]) == (
        EXPECTED_OBJECTS,
        2,
    )
    save_file(tmp_path / "other.json", build_coco_data() | {"images": [{"id": 3, "file_name": "8.jpg"}]})
    with pytest.raises(VrdError, match=r"fit gt\.json and other\.json.*--classes"):
        GivenBoxes(file)
    assert list_objects(GivenBoxes(file, classes=annotations).find_objects("7.jpg", 512, 256)) == EXPECTED_OBJECTS
    with pytest.raises(VrdError, match=r"image id 4, which .*gt\.json does not list"):
        GivenBoxes(save_file(file, build_results(image=4)), classes=annotations)


def test_coco_results_default_to_coco_classes_and_numeric_file_names(tmp_path, caplog):
    file = save_file(tmp_path / "results.json", build_results(139, man=1, horse=19.0))
    for name in ("000000000139.jpg", "a/COCO_val2014_000000000139.jpg", "139.png"):
        assert list_objects(GivenBoxes(file).find_objects(name, 512, 256)) == [("person", MAN), ("horse", HORSE)]
    assert "COCO's own classes" in caplog.text
    save_photo(tmp_path / "images" / "139.png")
    assert [(graph.image, graph.width) for graph in read_dataset(file).get_graphs()] == [("images/139.png", 512)]
    (tmp_path / "again").symlink_to(tmp_path / "images")
    assert read_dataset(file).get_graphs().list_images() == ["images/139.png"]
    with pytest.raises(VrdError, match="category id 0, which is not one of COCO's"):
        GivenBoxes(save_file(file, build_results("farm")))


def test_class_list_base_index_is_inferred_from_results(tmp_path):
    file, classes = tmp_path / "results.json", save_file(tmp_path / "classes.txt", "man\nhorse")
    for first_id in (0, 1):
        given_boxes = GivenBoxes(save_file(file, build_results("farm", first_id, first_id + 1)), classes=classes)
        assert list_objects(given_boxes.find_objects("farm.jpg", 512, 256)) == EXPECTED_OBJECTS
    with pytest.raises(VrdError, match="from 0 or from 1"):
        GivenBoxes(save_file(file, build_results("farm", 1, 1)), classes=classes)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# Site\r\nHi_Vis : safety vest\r\n\r\nvest: 'waistcoat' # not ours",
        "hi_vis = safety vest\nvest -> waistcoat",
        '{"hi_vis": "safety vest", "vest": "waistcoat"}',
        "safety vest, hivis,\nhivis,hi_vis\n,,\nwaistcoat,vest",
        "From,To\nhi_vis,safety vest\nvest,waistcoat\nhat,",
        "sep=;\nsafety vest;hivis;hi_vis\n;;\nwaistcoat;vest;",
        "safety vest\thi_vis\nwaistcoat\tvest",
    ],
)
def test_alias_file_formats_are_parsed(tmp_path, text):
    aliases = read_aliases(save_file(tmp_path / "aliases.txt", text))
    assert apply_aliases(build_scene(labels=["hi_vis", "Vest"]), aliases) == build_scene(
        labels=["safety vest", "waistcoat"]
    )


@pytest.mark.parametrize("text", ["", "a: b\na: c", "a: b\nc", "a:", "a b", '{"a": 1}', '{"a": "b", "a": "c"}'])
def test_invalid_alias_file_is_rejected(tmp_path, text):
    with pytest.raises(VrdError, match=r"aliases\.txt is not a list of aliases"):
        read_aliases(save_file(tmp_path / "aliases.txt", text))


def test_added_boxes_are_queryable_keep_their_aliases_and_cannot_be_trained_on(tmp_path, vrd):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2020:05:17 09:30:00"
    save_photo(tmp_path / "site" / "7.jpg", exif=exif)
    save_file(tmp_path / "site" / "7.txt", YOLO_LINES)
    classes, aliases = (
        save_file(tmp_path / "names.txt", "hi_vis\nhorse"),
        save_file(tmp_path / "a.txt", "hi_vis: safety vest"),
    )
    added = vrd("data", "add", tmp_path / "site", "--classes", classes, "--aliases", aliases)
    assert (added.status, "can be queried, but not trained on" in added.err) == (0, True)
    aliases.unlink()
    with Store(Settings.from_environment()) as store:
        rows = store.run_cypher(
            "MATCH (i:Image)-[:HAS_OBJECT]->(o:Object) RETURN o.label, i.taken ORDER BY o.label"
        ).rows
        assert list(map(tuple, rows)) == [(label, "2020-05-17T09:30:00") for label in ("horse", "safety vest")]
        assert open_dataset(store, "site").get_graphs()[0].labels == ["safety vest", "horse"]
    trained = vrd("train", "--prior-source", "none")
    assert (trained.status, "no relations" in trained.err) == (1, True)


def test_eval_keeps_low_score_boxes_and_applies_aliases(tmp_path, vrd):
    data = save_graphs(tmp_path / "set" / "test.jsonl", [build_scene(labels=["rider", "horse"], predicates=["ride"])])
    save_photo(tmp_path / "set" / "7.jpg")
    boxes = save_file(tmp_path / "results.json", [row | {"score": 0.1} for row in build_results(7, man=1, horse=19)])
    aliases = save_file(tmp_path / "aliases.txt", "rider: man\nperson: man")
    scored = vrd("eval", "--data", data, "--task", "sgdet", "--boxes", boxes, "--aliases", aliases, "--format", "json")
    assert {row["metric"]: row["model"] for row in json.loads(scored.out)}["R@100"] == 100
