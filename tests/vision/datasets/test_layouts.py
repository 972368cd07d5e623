import pytest

from tests.vision.datasets import samples
from tests.vision.datasets.samples import build_scene, save_file, save_graphs
from vrd.errors import VrdError
from vrd.vision.datasets import read_dataset

LAYOUTS = [
    (samples.write_coco, "accuracy", "annotations/instances_train2017.json"),
    (samples.write_jsonl, "accuracy", "mine.jsonl"),
    (samples.write_stanford_vrd, "vrd", "json_dataset/annotations_train.json"),
    (samples.write_vg_relationships, "visual-genome", "relationships.json"),
    (samples.write_vg_scene_graphs, "visual-genome", "scene_graphs.json"),
    (samples.write_vg_sgg, "visual-genome", "VG-SGG.h5"),
    (samples.write_gqa, "visual-genome", "train_sceneGraphs.json"),
    (samples.write_psg, "visual-genome", "psg.json"),
    (samples.write_open_images, "visual-genome", "challenge-2019-train-vrd.csv"),
]


@pytest.mark.parametrize(("write_dataset", "protocol", "file"), LAYOUTS)
def test_every_layout_gives_the_same_scene(tmp_path, write_dataset, protocol, file):
    write_dataset(tmp_path)
    for path in (tmp_path, tmp_path / file):
        dataset = read_dataset(path)
        (graph,) = dataset.splits["train"]
        assert graph.width > 0
        assert graph.resized(512, 256) == build_scene()
        assert (sorted(dataset.labels), sorted(dataset.predicates)) == (["horse", "man"], ["on", "ride"])
        assert dataset.protocol == protocol


@pytest.mark.parametrize(("write_dataset", "file"), [(write_dataset, file) for write_dataset, _, file in LAYOUTS])
@pytest.mark.parametrize("corrupt", [lambda data: data[:40], lambda data: b"", lambda data: b"[1, 2]"])
def test_corrupt_file_gives_one_line_error_with_its_name(tmp_path, write_dataset, file, corrupt):
    write_dataset(tmp_path)
    path = tmp_path / file
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(VrdError, match=path.name) as error:
        read_dataset(path)
    assert "\n" not in str(error.value)


def test_invalid_rows_are_counted_and_valid_rows_are_kept(tmp_path):
    data = samples.build_coco_data()
    man = data["annotations"][0]
    data["annotations"] += [
        man | {"id": 20, "bbox": [1, 2, 3]},
        man | {"id": 21, "bbox": [1, 2, None, 4]},
        man | {"id": 22, "category_id": 77},
        man | {"category_id": 0},
        man | {"id": 23, "bbox": [50, 50, -10, 10]},
        man | {"id": 24, "bbox": [500, 50, 100, 0]},
    ]
    data["rel_annotations"] += [data["rel_annotations"][0] | {"object_id": key} for key in (20, 999, 11)]
    dataset = read_dataset(save_file(tmp_path / "set.json", data))
    assert dataset.problems == {
        "objects with a missing or invalid field or id (skipped)": 4,
        "relations with a missing or invalid field or id (skipped)": 2,
        "boxes with their corners swapped (repaired)": 1,
        "boxes without area (kept)": 1,
        "boxes that reach outside their image (kept)": 1,
        "relations of an object with itself (kept)": 1,
    }
    objects, relations, *_ = dataset.describe_problems()
    assert objects.endswith("4, such as in 7.jpg, where (1, 2, 3) is not x, y, width and height")
    assert relations.endswith("2, such as in 7.jpg, where the id '20' is unknown")
    (graph,) = dataset.get_graphs()
    assert graph.boxes[2].tolist() == [40, 50, 50, 60]
    assert graph.predicates == ["on", "ride", "on"]


def test_name_variants_are_not_merged_and_scores_are_set_to_one(tmp_path):
    graph = build_scene(labels=["Tree", "tree"], predicates=["wears", "wearing"])
    graph.relation_scores[0] = 0.5
    dataset = read_dataset(save_graphs(tmp_path / "a.jsonl", [graph]))
    assert dataset.get_graphs() == [build_scene(labels=["Tree", "tree"], predicates=["wears", "wearing"])]
    assert dataset.problems == {
        "scores other than 1 (set to 1)": 1,
        "names that differ from another only in case (kept apart)": 1,
    }


def test_vrd_keeps_duplicate_rows_and_reads_size_files(tmp_path):
    samples.write_stanford_vrd(tmp_path, predicates=[0, 0, -1])
    save_file(tmp_path / "json_dataset" / "train_image_metadata.json", {"7.gif": {"width": 600, "height": 300}})
    dataset = read_dataset(tmp_path)
    (graph,) = dataset.get_graphs()
    assert (graph.predicates, graph.width, dataset.problems.total()) == (["on", "on"], 600, 1)


def test_visual_genome_adds_unrelated_objects_and_external_ids(tmp_path):
    samples.write_vg_relationships(tmp_path)
    objects = [samples.VG_MAN, samples.VG_MAN | {"object_id": 8, "name": "sky"}]
    save_file(tmp_path / "objects.json", [{"image_id": 3, "objects": []}, {"image_id": 7, "objects": objects}])
    dataset = read_dataset(tmp_path)
    (graph,) = dataset.get_graphs()
    assert (graph.labels, graph.triplets()) == (["man", "sky", "horse"], build_scene().triplets())
    assert dataset.aliases == {"7.jpg": ("42",)}


def test_vg_sgg_validates_on_its_first_usable_images(tmp_path, monkeypatch):
    monkeypatch.setattr("vrd.vision.datasets.vg_sgg.VALIDATION_IMAGES", 2)
    samples.write_vg_sgg(tmp_path, image_count=5)
    assert [graph.image for graph in read_dataset(tmp_path).splits["val"]] == ["7.jpg", "10001.jpg"]


def test_vg_sgg_requires_matching_image_data_to_name_images(tmp_path):
    samples.write_vg_sgg(tmp_path)
    save_file(tmp_path / "image_data.json", samples.IMAGE_DATA)
    with pytest.raises(VrdError, match=r"has 2 images, but the image_data\.json beside it lists 1"):
        read_dataset(tmp_path)
    (tmp_path / "image_data.json").unlink()
    (graph,) = read_dataset(tmp_path).get_graphs()
    assert (graph.image, graph.width, graph.boxes[0].tolist()) == ("row-1", 0, [128, 64, 384, 256])


def test_psg_holds_out_its_test_images(tmp_path):
    samples.write_psg(tmp_path, test_image_ids=[99])
    assert read_dataset(tmp_path).splits == {"train": [], "val": [], "test": [build_scene()]}


def test_open_images_reads_spreadsheet_csv_variants(tmp_path):
    samples.write_open_images(tmp_path)
    expected, file = read_dataset(tmp_path), tmp_path / "challenge-2019-train-vrd.csv"
    assert expected.problems == {"attributes, which are not relations (skipped)": 1}
    text = file.read_text()
    file.write_text(text.replace(",", ", ").replace("ImageID", "imageid") + ",,,\n", "utf-8-sig", newline="\r\n")
    assert read_dataset(tmp_path) == expected
    file.write_text("Relations\n\n" + text.replace(",", ";").replace(".", ","), "utf-16")
    save_file(tmp_path / "challenge-2019-classes-vrd.csv", "/m/1;man\n/m/2;horse\n")
    assert read_dataset(tmp_path) == expected
    for old, new, cause in [("\n7,", "\n5.95E+126,", "has rounded an ImageID"), ("XMin2", "", "the column XMin2")]:
        file.write_text(text.replace(old, new))
        with pytest.raises(VrdError, match=cause):
            read_dataset(tmp_path)


def test_unreadable_dataset_reports_cause(tmp_path):
    with pytest.raises(VrdError, match="does not exist"):
        read_dataset(tmp_path / "absent")
    with pytest.raises(VrdError, match=r"not in a supported dataset layout.*psg\*\.json"):
        read_dataset(tmp_path)
    with pytest.raises(VrdError, match="fractions of the photo"):
        read_dataset(save_graphs(tmp_path / "a.jsonl", [build_scene().resized(1, 1)]))
    save_graphs(tmp_path / "b.jsonl", [build_scene()])
    with pytest.raises(VrdError, match=r"ambiguous input: .*a\.jsonl or .*b\.jsonl"):
        read_dataset(tmp_path)
