import json

import numpy as np
import pytest

from tests.vision.datasets import samples
from tests.vision.datasets.samples import build_scene, save_file, save_graphs, save_photo
from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset, Selection, derive_dataset, export_dataset, read_dataset

LABELS, PREDICATES = ["man", "tree", "trees", 'café "x"', "=1+1"], ["on", "next to", "wears", "wearing"]


def generate_graphs(seed):
    rng = np.random.default_rng(seed)
    for index in range(30):
        object_count = rng.integers(0, 6)
        relation_count, corners = rng.integers(0, 8) if object_count else 0, rng.integers(0, 200, (object_count, 2)) / 4
        yield SceneGraph(
            f"site {index % 2}/{index}.jpg",
            100,
            100,
            labels=rng.choice(LABELS, object_count).tolist(),
            boxes=np.hstack([corners, corners + 20]),
            pairs=rng.integers(0, object_count or 1, (relation_count, 2)),
            predicates=rng.choice(PREDICATES, relation_count).tolist(),
        )


def test_export_preserves_protocol_aliases_and_photo_directories(tmp_path):
    samples.write_vg_relationships(tmp_path / "vg")
    photo = save_photo(tmp_path / "vg" / "VG_100K_2" / "7.jpg")
    export_dataset(read_dataset(tmp_path / "vg"), tmp_path / "out")
    copy = read_dataset(tmp_path / "out")
    assert (copy.protocol, copy.aliases, copy.find_photo(build_scene())) == ("visual-genome", {"7.jpg": ("42",)}, photo)
    assert str(photo.parent) in json.loads((tmp_path / "out" / "vrd-dataset.json").read_bytes())["photo_folders"]
    save_file(tmp_path / "out" / "vrd-dataset.json", {"protocol": "psg"})
    with pytest.raises(VrdError, match=r"vrd-dataset\.json: protocol: .*'vrd'"):
        read_dataset(tmp_path / "out")


def test_export_overwrites_only_with_replace(tmp_path):
    source = read_dataset(save_graphs(tmp_path / "source" / "train.jsonl", [build_scene()]))
    existing_file = save_file(tmp_path / "out" / "train.jsonl", "earlier")
    for directory, layout, replace, cause in [
        ("source", "jsonl", True, "own files"),
        ("out", "jsonl", False, "--replace"),
        ("out", "coco", True, "could be mistaken"),
        ("out/train.jsonl", "jsonl", True, "is a file"),
    ]:
        with pytest.raises(VrdError, match=cause):
            export_dataset(source, tmp_path / directory, layout, replace=replace)
    assert existing_file.read_text() == "earlier"
    export_dataset(source, tmp_path / "out", replace=True)
    assert read_dataset(tmp_path / "out").get_graphs() == [build_scene()]


NAMES = ["on"] * 3 + ["On a", "is on!", "near", "near", "by", "beside", "the", "man's"]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(top=2), {"on": "on", "near": "near"}),
        (Selection(min_count=3), {"on": "on"}),
        (Selection(min_count=5, clean=True), {"on": "on", "On a": "on", "is on!": "on"}),
    ],
)
def test_names_are_selected_by_count(selection, expected):
    assert selection.build_name_mapping(NAMES) == expected


def test_aliases_merge_before_counting_and_lists_restrict(tmp_path):
    aliases = save_file(tmp_path / "aliases.txt", "\ufeffnear, By,\r\n\r\nby,beside\r\n")
    assert Selection(top=1, aliases=aliases).build_name_mapping(NAMES) == dict.fromkeys(
        ["near", "by", "beside"], "near"
    )
    list_file = save_file(tmp_path / "list.txt", "Man\nthe\nabsent\n")
    assert Selection(listed=list_file, clean=True).build_name_mapping(NAMES) == {"man's": "man"}
    with pytest.raises(VrdError, match="`word,label,label` on every line"):
        Selection(aliases=save_file(aliases, "near by\n")).build_name_mapping(NAMES)


def test_a_subset_renumbers_objects_and_drops_their_relations():
    boxes = [[0, 0, size, size] for size in (10, 20, 30, 40)]
    pairs, predicates = [(0, 1), (1, 2), (3, 2), (3, 1)], ["on", "on", "on", "by"]
    graph = SceneGraph("a.jpg", 50, 50, ["kite", "man", "man", "man"], boxes, pairs=pairs, predicates=predicates)
    source = Dataset(splits={"train": [graph]})
    subset = derive_dataset(source, Selection(top=1), Selection(top=1))
    assert subset.get_graphs() == [
        SceneGraph("a.jpg", 50, 50, ["man"] * 3, boxes[1:], None, [(0, 1), (2, 1)], ["on"] * 2)
    ]
    assert (subset.labels, subset.predicates) == (["man"], ["on"])
    with pytest.raises(VrdError, match="no relation"):
        derive_dataset(source, Selection(min_count=4), Selection())


@pytest.mark.parametrize("top", [2, 4])
def test_subsets_keep_every_image_in_its_split(tmp_path, top):
    source = read_dataset(save_graphs(tmp_path / "source" / "a.jsonl", generate_graphs(0)))
    export_dataset(derive_dataset(source, Selection(top=top), Selection(top=top)), tmp_path / "out")
    subset = read_dataset(tmp_path / "out")
    assert len(subset.labels) == top
    for split, graphs in source.splits.items():
        assert [graph.image for graph in subset.splits[split]] == [graph.image for graph in graphs]
