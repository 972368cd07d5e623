import json
import pickle
import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from tests.vision.datasets import samples
from tests.vision.datasets.samples import build_scene, save_file, save_graphs, save_photo
from tests.vision.datasets.test_derive_and_export import generate_graphs
from tests.vision.datasets.test_layouts import LAYOUTS
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset, GraphTable, export_dataset, read_dataset


@pytest.mark.parametrize("seed", range(3))
def test_a_table_behaves_as_a_list_of_its_graphs(monkeypatch, seed):
    monkeypatch.setattr("vrd.vision.datasets.table.IMAGES_PER_CHUNK", 4)
    graphs = list(generate_graphs(seed))
    table = GraphTable.from_graphs(iter(graphs))
    assert (list(table), table[-1], table[np.int64(3)]) == (graphs, graphs[-1], graphs[3])
    assert list(pickle.loads(pickle.dumps(table[20:3:-2]))) == graphs[20:3:-2]
    assert list(GraphTable.from_sequences([table[25:], table[:2]])) == graphs[25:] + graphs[:2]
    assert table[5:].count_predicates() == Counter(name for graph in graphs[5:] for name in graph.predicates)
    labels, predicates = table.columns.labels, table.columns.predicates
    triplets = [(labels[s], predicates[p], labels[o]) for s, p, o in table[::-1].get_triplet_ids()]
    assert triplets == [triplet for graph in graphs[::-1] for triplet in graph.triplets()]
    for graph in table:
        graph.boxes += 1
    assert list(table) == graphs
    with pytest.raises(IndexError):
        table[30]


@pytest.mark.parametrize("layout", ["jsonl", "coco"])
def test_memory_does_not_grow_with_the_relations(tmp_path, monkeypatch, layout):
    monkeypatch.setattr("vrd.vision.datasets.table.IMAGES_PER_CHUNK", 10)
    peaks = []
    for relation_count in (20, 100):
        graphs = [build_scene(f"{number}.jpg", predicates=["on"] * relation_count) for number in range(300)]
        source = Dataset(labels=["man", "horse"], predicates=["on"], splits={"train": graphs})
        export_dataset(source, tmp_path / str(relation_count), layout)
        read_dataset(tmp_path / str(relation_count))  # Warm-up: the first read grows the interpreter's own tables.
        tracemalloc.start()
        read_dataset(tmp_path / str(relation_count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # A relation's two indices, name and score alone would be 32 bytes.
    assert peaks[1] - peaks[0] < 300 * 80 * 16


def test_coco_rows_may_come_in_any_order(tmp_path):
    source = read_dataset(save_graphs(tmp_path / "a.jsonl", generate_graphs(0)))
    export_dataset(source, tmp_path / "out", "coco")
    data = json.loads((tmp_path / "out" / "train.json").read_text())
    for rows in ("annotations", "rel_annotations"):
        random.Random(0).shuffle(data[rows])
    data["annotations"] += [data["annotations"][0] | {"image_id": 999}, "nothing"]
    save_file(tmp_path / "out" / "train.json", dict(reversed(data.items())))
    copy = read_dataset(tmp_path / "out")
    assert [sorted(g.triplets()) for g in copy.get_graphs()] == [sorted(g.triplets()) for g in source.get_graphs()]
    assert copy.problems["objects with a missing or invalid field or id (skipped)"] == 2


@pytest.mark.parametrize("write_dataset", [write_dataset for write_dataset, *_ in LAYOUTS])
def test_cached_dataset_equals_parsed_dataset(tmp_path, monkeypatch, write_dataset):
    (source := tmp_path / "source").mkdir()
    write_dataset(source)
    expected = read_dataset(source)
    assert read_dataset(source, cache=tmp_path / "cache") == expected
    monkeypatch.delattr("vrd.vision.datasets.loading._parse_source")
    assert read_dataset(source, cache=tmp_path / "cache") == expected


def test_cached_dataset_reflects_changed_files_and_photos(tmp_path):
    source, cache = tmp_path / "source", tmp_path / "cache"
    samples.write_stanford_vrd(source)
    assert read_dataset(source, cache=cache).get_graphs() == [build_scene()]
    save_file(source / "json_dataset" / "predicates.json", ["by", "feed"])
    assert read_dataset(source, cache=cache).get_graphs() == [build_scene(predicates=["by", "feed"])]
    save_photo(source / "sg_dataset" / "sg_train_images" / "7.gif", size=(600, 300))
    assert read_dataset(source, cache=cache).get_graphs()[0].width == 600
    (cache_entry,) = cache.iterdir()
    (cache_entry / "boxes.npy").write_bytes(b"")
    assert read_dataset(source, cache=cache) == read_dataset(source)


def test_repairs_are_counted_on_cached_reads(tmp_path):
    file = save_graphs(tmp_path / "a.jsonl", [SceneGraph("a.jpg", 50, 50, ["man"], [[30, 30, 10, 10]], [0.5])])
    first, *others = (read_dataset(file, cache=tmp_path / "cache") for _ in range(3))
    assert (others, first.problems.total()) == ([first, first], 2)
