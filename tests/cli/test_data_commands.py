import json

import pytest

from tests.vision.datasets import samples
from tests.vision.datasets.samples import build_scene, save_graphs, save_photo
from vrd.errors import VrdError
from vrd.services.datasets import add_dataset, open_dataset
from vrd.settings import Settings
from vrd.store import Store
from vrd.vision.datasets import read_dataset
from vrd.vision.images.photos import compute_photo_id

ANNOTATED_RELATIONS_QUERY = """
MATCH (i:Image)-[:HAS_OBJECT]->(s:Object)-[r:RELATION {kind: 'annotated'}]->(o:Object)
RETURN i.id, r.source, s.label, r.predicate, o.label ORDER BY r.predicate
"""


def test_annotations_are_queryable_and_adding_again_replaces_them(tmp_path, store):
    photo, file = save_photo(tmp_path / "7.jpg"), tmp_path / "farm.jsonl"
    for predicates in (["on", "ride"], ["feed"]):
        add_dataset(store, save_graphs(file, [build_scene(predicates=predicates)]))
        expected = [(compute_photo_id(photo), "farm", "man", predicate, "horse") for predicate in predicates]
        assert list(map(tuple, store.run_cypher(ANNOTATED_RELATIONS_QUERY).rows)) == expected


def test_a_dataset_is_opened_by_name_by_path_or_as_the_only_one(tmp_path):
    first, second = (save_graphs(tmp_path / name / "farm.jsonl", [build_scene()]) for name in "ab")
    photo = save_photo(tmp_path / "elsewhere" / "7.jpg")
    with Store(Settings.from_environment()) as store:
        with pytest.raises(VrdError, match="no dataset; add one with `vrd data add PATH`"):
            open_dataset(store, None)
        add_dataset(store, first, "one", [photo.parent])
        for reference in (None, "one", str(first)):
            dataset = open_dataset(store, reference)
            assert (dataset.name, dataset.find_photo(build_scene())) == ("one", photo)
        assert open_dataset(store, str(second)).name == "farm"
        add_dataset(store, second)
        second.unlink()
        for reference, cause in [(None, "several.*farm, one"), ("two", "neither.*farm, one"), ("farm", "no longer at")]:
            with pytest.raises(VrdError, match=cause):
                open_dataset(store, reference)


def test_reusing_a_dataset_name_requires_replace(tmp_path, vrd):
    first = save_graphs(tmp_path / "a" / "farm.jsonl", [build_scene()])
    second = save_graphs(tmp_path / "b" / "farm.jsonl", [build_scene(predicates=["feed"])])
    assert vrd("data", "add", first).status == 0
    refused = vrd("data", "add", second)
    assert (refused.status, "--replace" in refused.err) == (1, True)
    assert (
        vrd("data", "add", samples.save_file(second.with_name("bad.jsonl"), "{"), "--name", "farm", "--replace").status
        == 1
    )
    listed = {"name": "farm", "images": 1, "objects": 2, "relations": 2, "path": str(first)}
    assert json.loads(vrd("data", "list", "--format", "json").out) == [listed]
    assert vrd("data", "add", second, "--replace").status == 0
    assert json.loads(vrd("data", "list", "--format", "json").out) == [listed | {"relations": 1, "path": str(second)}]


def test_add_derive_and_export(tmp_path, vrd):
    samples.write_open_images(tmp_path / "source")
    added = vrd("data", "add", tmp_path / "source", "--name", "farm")
    assert "attributes, which are not relations (skipped): 1" in added.err
    assert "photos not found: 1, such as 7.jpg" in added.err
    derived = vrd("data", "derive", "farm", tmp_path / "small", "--top-predicates", 1, "--format", "json")
    assert [(row["split"], row["relations"]) for row in json.loads(derived.out)] == [
        ("train", 1),
        ("val", 0),
        ("test", 0),
    ]
    assert vrd("data", "export", tmp_path / "small", tmp_path / "coco", "--to", "coco").status == 0
    assert read_dataset(tmp_path / "coco" / "train.json").get_graphs()[0].triplets() == [("man", "on", "horse")]
