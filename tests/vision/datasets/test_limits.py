import io
import tarfile

import h5py
import pytest

from tests.vision.datasets import samples
from tests.vision.datasets.samples import build_coco_data, build_scene, save_file, save_graphs
from vrd.errors import VrdError
from vrd.vision.datasets import read_dataset

# YAML alias expansion: each level references the previous one nine times.
NESTED_YAML_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
OBJECT = '{"label": "a", "box": [0, 0, 9, 9]}'


@pytest.mark.parametrize(
    ("name", "build_text", "cause"),
    [
        ("a.jsonl", lambda: '{"image": "' + "x" * 32_000_100, "line 1, column 1: .*limit of 32,000,000 characters"),
        ("a.jsonl", lambda: f'{{"image": "a", "objects": [{",".join([OBJECT] * 10_001)}]}}', "10,001 objects"),
        ("a.jsonl", lambda: "[" * 1_000_000, "nested too deeply"),
        ("a.json", lambda: '{"info":' * 1_000_000, "nested too deeply"),
        ("data.yaml", lambda: "names:\n" + "- " * 2000, "nested too deeply"),
        ("data.yaml", lambda: "#" * 1_000_001, "limit of 1,000,000 characters"),
        ("data.yaml", lambda: NESTED_YAML_ALIASES + "names: *a30", "'name' must be text"),
        ("data.yaml", lambda: NESTED_YAML_ALIASES + "names: [a]\npath: *a30", "'path' must be text"),
        ("data.yaml", lambda: NESTED_YAML_ALIASES + "names: [a]\nval: *a30", "'val' must be text"),
    ],
)
def test_file_exceeding_limit_is_rejected(tmp_path, name, build_text, cause):
    save_file(tmp_path / "labels" / "7.txt", "0 0.5 0.5 0.1 0.1")
    with pytest.raises(VrdError, match=f"{name}.*{cause}") as error:
        read_dataset(save_file(tmp_path / name, build_text()))
    assert len(str(error.value)) < 500


def test_yolo_file_exceeding_object_limit_is_rejected(tmp_path):
    save_file(tmp_path / "classes.txt", "man")
    save_file(tmp_path / "7.txt", "0 0.5 0.5 0.1 0.1\n" * 10_001)
    with pytest.raises(VrdError, match=r"7\.txt has 10,001 lines"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    "write_dataset", [samples.write_coco, samples.write_stanford_vrd, samples.write_open_images, samples.write_gqa]
)
def test_row_limit_raises_instead_of_skipping_rows(tmp_path, monkeypatch, write_dataset):
    for module in ("building", "grouping"):
        monkeypatch.setattr(f"vrd.vision.datasets.{module}.MAX_ROWS", 1)
    write_dataset(tmp_path)
    with pytest.raises(VrdError, match=r"the image \S+ exceeds the limit of 1 rows"):
        read_dataset(tmp_path)


def test_large_ids_and_overlong_file_names_are_accepted(tmp_path):
    data = build_coco_data()
    for row in data["annotations"] + data["rel_annotations"]:
        row["image_id"] = data["images"][0]["id"] = 10**40
    assert read_dataset(save_file(tmp_path / "a.json", data)).get_graphs() == [build_scene()]
    (tmp_path / "train").mkdir()
    dataset = read_dataset(save_graphs(tmp_path / "a.jsonl", [build_scene("x" * 900)]))
    assert dataset.find_photo(dataset.get_graphs()[0]) is None


@pytest.mark.parametrize(
    ("table", "content", "cause"),
    [
        ("labels", {"shape": (10**11, 1), "dtype": "i8", "chunks": True}, "'labels' exceeds the limit"),
        ("img_to_last_rel", {"data": [-1, 10**15]}, "points past the end"),
        ("split", {"data": [0, -1]}, "must hold 0, 1 or 2"),
    ],
)
def test_invalid_h5_table_is_rejected(tmp_path, table, content, cause):
    samples.write_vg_sgg(tmp_path)
    with h5py.File(tmp_path / "VG-SGG.h5", "r+") as file:
        del file[table]
        file.create_dataset(table, **content)
    with pytest.raises(VrdError, match=rf"VG-SGG\.h5.*{cause}"):
        read_dataset(tmp_path)


def test_archive_exceeding_expansion_ratio_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("vrd.vision.datasets.entities.EXPANSION_CHECK_MIN_BYTES", 0)
    member = tarfile.TarInfo("zeros")
    member.size = 2_000_000
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    with pytest.raises(VrdError, match="100 times its size"):
        read_dataset(tmp_path / "a.tar.gz")
