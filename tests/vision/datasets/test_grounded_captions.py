import shutil

import pytest

from tests.vision.datasets.samples import HORSE, MAN, save_file, save_photo
from vrd.bridge.grounding import CAPTION_READER
from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.services.datasets import open_dataset
from vrd.settings import Settings
from vrd.store import Store
from vrd.vision.datasets import read_dataset

CAPTIONS = """[/EN#1/people A man] in [/EN#3/clothing a red hat] is riding [/EN#2/animals a brown horse] .
[/EN#1/people The man] rides [/EN#2/animals a horse] on [/EN#5/scene a beach] .

[/EN#1/people A cowboy] is not feeding [/EN#2/animals the horse] .
[/EN#4/vehicles/other Two fire trucks] .
"""
HAT, TRUCKS = [100, 32, 140, 50], [400, 0, 500, 60]
EXPECTED_GRAPH = SceneGraph(
    "7.jpg",
    512,
    256,
    ["man", "hat", "horse", "fire truck"],
    [MAN, HAT, HORSE, TRUCKS],
    pairs=[(0, 1), (0, 2)],
    predicates=["in", "ride"],
)


def write_entities(directory, image="7"):
    boxes = [(1, MAN), (2, HORSE), (3, HAT), (4, [400, 0, 440, 50]), (4, [450, 10, 500, 60]), (9, HAT)]
    objects = "".join(
        f"<object><name>{entity}</name><bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for entity, (x1, y1, x2, y2) in boxes
    )
    size, beach = "<size><width>512</width><height>256</height></size>", "<object><name>5</name></object>"
    save_file(directory / "Annotations" / f"{image}.xml", f"<annotation>{size}{objects}{beach}</annotation>")
    save_file(directory / "Sentences" / f"{image}.txt", "\ufeff" + CAPTIONS.replace("\n", "\r\n"))
    return directory


@pytest.mark.parametrize("archive", [None, "gztar", "zip"])
def test_triplets_between_boxed_phrases_become_relations(tmp_path, archive):
    path = write_entities(tmp_path / "entities")
    save_file(path / "Sentences" / "8.txt", CAPTIONS)
    if archive:
        path = shutil.make_archive(path, archive, tmp_path, "entities")
    dataset = read_dataset(path, captions=CAPTION_READER)
    assert (dataset.name, list(dataset.get_graphs())) == ("entities", [EXPECTED_GRAPH])
    assert dataset.problems == {"images that lack either their boxes or their captions (skipped)": 1}


def test_official_splits_are_preserved(tmp_path):
    for image, split in (("1", "train"), ("2", "test"), ("3", "val")):
        save_file(write_entities(tmp_path, image) / f"{split}.txt", image)
    splits = read_dataset(tmp_path, captions=CAPTION_READER).splits
    assert [graphs.list_images() for graphs in splits.values()] == [["1.jpg"], ["3.jpg"], ["2.jpg"]]


def test_captions_are_extracted_once_and_can_be_exported(tmp_path, vrd, monkeypatch):
    photo = save_photo(tmp_path / "photos" / "7.jpg", size=(224, 224))
    assert vrd("data", "add", write_entities(tmp_path / "entities"), "--images", photo.parent).status == 0
    monkeypatch.delattr("vrd.bridge.grounding.extract_batch")
    with Store(Settings.from_environment()) as store:
        assert open_dataset(store, None).get_graphs() == [EXPECTED_GRAPH]
    assert vrd("data", "export", "entities", tmp_path / "out").status == 0
    copy = read_dataset(tmp_path / "out")
    assert (copy.get_graphs(), copy.find_photo(EXPECTED_GRAPH)) == ([EXPECTED_GRAPH], photo)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_non_utf8_captions_raise_encoding_error(tmp_path, encoding):
    text = CAPTIONS + "A café ." * (encoding == "cp1252")
    (write_entities(tmp_path) / "Sentences" / "7.txt").write_bytes(text.encode(encoding))
    with pytest.raises(VrdError, match=r"7\.txt is not .*UTF-8"):
        read_dataset(tmp_path, captions=CAPTION_READER)


def test_unreadable_entities_input_reports_cause(tmp_path):
    directory = write_entities(tmp_path / "entities")
    with pytest.raises(VrdError, match="use `vrd data add`"):
        read_dataset(directory)
    for content, cause in [("<annotation>", r"7\.xml is not"), (" " * 1_000_001, r"7\.xml exceeds the limit")]:
        save_file(directory / "Annotations" / "7.xml", content)
        with pytest.raises(VrdError, match=cause):
            read_dataset(directory, captions=CAPTION_READER)
    with pytest.raises(VrdError, match="not a valid archive"):
        read_dataset(save_file(tmp_path / "a.tar.gz", "text"), captions=CAPTION_READER)
