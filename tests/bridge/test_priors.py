import json

import pytest

from vrd.bridge.priors import read_text_counts
from vrd.errors import VrdError
from vrd.kb.ingest import ingest_documents
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.model.provenance import collect_held_out_keys


@pytest.fixture
def dataset():
    splits = {"train": "1000001.jpg", "val": "1000002_1b742ab4b8_o.jpg", "test": "VG_100K/77.jpg"}
    return Dataset(
        "mine",
        splits={split: [SceneGraph(name)] for split, name in splits.items()},
        aliases={"VG_100K/77.jpg": ("391",)},
    )


def test_prior_excludes_captions_of_held_out_images(store, dataset, tmp_path):
    (tmp_path / "flickr.token").write_text(
        "1000001.jpg#0\tA man is riding a horse.\n1000002.jpg#0\tA man is riding a horse.\n"
        "1000002.jpg#1\tA man is feeding a horse.\n1000003.jpg#0\tA dog is chasing a ball.\n"
    )
    coco = {"images": [{"id": 391}], "annotations": [{"image_id": 391, "caption": "A cat is sitting on a chair."}]}
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    ingest_documents(store, [tmp_path / "flickr.token", tmp_path / "coco.json"], workers=1)
    ((corpus, counts),) = read_text_counts(store, held_out=collect_held_out_keys(dataset)).items()
    rows = {tuple(row.values()) for row in counts.to_table().to_pylist()}
    assert (corpus, rows) == ("captions", {("man", "ride", "horse", 1), ("dog", "chase", "ball", 1)})
    with pytest.raises(VrdError, match="no corpus 'books'; it has: captions"):
        read_text_counts(store, ["books"])


def test_empty_knowledge_base_error_suggests_ingest(store):
    with pytest.raises(VrdError, match="vrd kb ingest"):
        read_text_counts(store)
