"""Stale caches, partial writes, full disks and interruptions neither corrupt nor lose data."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.disks import simulate_full_disk
from tests.vision.datasets import samples
from tests.vision.datasets.samples import build_scene, save_file, save_graphs, save_photo
from tests.vision.datasets.test_detections import YOLO_LINES
from vrd.errors import VrdError
from vrd.services.datasets import add_dataset, open_dataset
from vrd.store.sql.catalog import list_datasets
from vrd.vision.datasets import caching, export_dataset, read_dataset

RELATIONS_QUERY = """
MATCH (i:Image)-[:HAS_OBJECT]->(s:Object)-[r:RELATION]->(o:Object)
RETURN i.id, i.path, r.source, s.label, s.x2, r.predicate, o.label
"""


def dump_store(store):
    rows = store.run_sql(
        "SELECT (SELECT count(*) FROM images), (SELECT count(*) FROM objects), count(*) FROM relations"
    ).rows
    return list(map(tuple, rows)), sorted(map(tuple, store.run_cypher(RELATIONS_QUERY).rows)), list_datasets(store)


def raise_interrupt(*_, **__):
    raise KeyboardInterrupt


def test_cache_detects_change_with_same_size_and_mtime(tmp_path):
    file, cache = save_graphs(tmp_path / "set" / "a.jsonl", [build_scene(predicates=["on"])]), tmp_path / "cache"
    read_dataset(file, cache=cache)
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # ctime has a resolution of milliseconds.
        os.utime(save_graphs(file, [build_scene(predicates=["by"])]), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_dataset(file, cache=cache).predicates == ["by"]


def test_cache_is_invalidated_by_yolo_photos_and_split_lists(tmp_path):
    root, cache = tmp_path / "set", tmp_path / "cache"
    file = save_file(root / "data.yaml", "test: lists/test.txt\nnames: [man, horse]")
    for name in "12":
        save_file(root / "labels" / f"{name}.txt", YOLO_LINES)
        save_photo(root / "images" / f"{name}.jpg")
    for name, size in [("1", None), ("2", None), ("2", (90, 60))]:
        if size:
            save_photo(root / "images" / "2.jpg", size)
        else:
            save_file(root / "lists" / "test.txt", f"images/{name}.jpg" + "\n" * int(name))
        (graph,) = read_dataset(file, cache=cache).splits["test"]
        assert (graph.image, graph.width) == (f"images/{name}.jpg", size[0] if size else 512)


def test_corrupt_cache_is_rebuilt(tmp_path):
    samples.write_coco(tmp_path / "set")
    expected = read_dataset(tmp_path / "set", cache=tmp_path / "cache")
    for file in list((tmp_path / "cache").glob("*/*")):
        content = file.read_bytes()
        for corrupt_content in (content[:-1] + bytes([content[-1] ^ 64]), content[: len(content) // 2]):
            file.unlink()
            file.write_bytes(corrupt_content)
            assert read_dataset(tmp_path / "set", cache=tmp_path / "cache") == expected
            assert caching.load_dataset(file.parent)


def test_cache_deletes_only_its_own_temporary_files(tmp_path):
    samples.write_coco(tmp_path / "set")
    temporary_file, photo = save_file(tmp_path / ".vrd-draft-x" / "half", ""), save_photo(tmp_path / "photos" / "1.jpg")
    assert read_dataset(tmp_path / "set", cache=tmp_path).get_graphs() == [build_scene()]
    assert (temporary_file.exists(), photo.exists()) == (False, True)


def test_concurrent_readers_get_same_dataset(tmp_path):
    graphs = [build_scene(f"{number}.jpg") for number in range(50)]
    expected = read_dataset(file := save_graphs(tmp_path / "set" / "a.jsonl", graphs))
    with ThreadPoolExecutor(4) as pool:
        assert all(
            dataset == expected for dataset in pool.map(lambda _: read_dataset(file, cache=tmp_path / "c"), range(12))
        )


def test_full_disk_leaves_no_partial_files(tmp_path):
    graphs = [build_scene(f"{number:0200}.jpg") for number in range(5000)]
    dataset = read_dataset(file := save_graphs(tmp_path / "set" / "a.jsonl", graphs))
    with simulate_full_disk(300_000), pytest.raises(VrdError, match=r"has no space.*TMPDIR"):
        read_dataset(file)
    with simulate_full_disk(900_000):
        assert read_dataset(file, cache=tmp_path / "cache").get_table("test") == dataset.get_table("test")
        with pytest.raises(OSError, match="out"):
            export_dataset(dataset, tmp_path / "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.jsonl", "cache", "set"]


def test_interrupted_replacing_export_is_rejected_until_rerun(tmp_path, monkeypatch):
    dataset, output_directory = (
        read_dataset(save_graphs(tmp_path / "set" / "a.jsonl", [build_scene()])),
        tmp_path / "out",
    )
    export_dataset(dataset, output_directory)
    notes, real_replace = save_file(output_directory / "notes.md", "mine"), Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(
            Path,
            "replace",
            lambda old, new: raise_interrupt() if new == output_directory / "val.jsonl" else real_replace(old, new),
        )
        with pytest.raises(KeyboardInterrupt):
            export_dataset(dataset, output_directory, replace=True)
    with pytest.raises(VrdError, match="interrupted; run it again with --replace"):
        read_dataset(output_directory)
    export_dataset(dataset, output_directory, replace=True)
    assert (read_dataset(output_directory).get_graphs(), notes.read_text()) == ([build_scene()], "mine")


def test_export_shadows_no_dataset_and_writes_only_to_its_directory(tmp_path):
    samples.write_coco(tmp_path / "set")
    with pytest.raises(VrdError, match=r"instances_train2017\.json could be mistaken"):
        export_dataset(read_dataset(tmp_path / "set"), tmp_path / "set", replace=True)
    file = save_graphs(
        tmp_path / "a.jsonl", [build_scene("../x.jpg", ["../y", "/z"]), build_scene(str(tmp_path / "w.jpg"))]
    )
    before = set(tmp_path.rglob("*"))
    export_dataset(read_dataset(file, "../name"), tmp_path / "out", "coco")
    assert {path.parent for path in set(tmp_path.rglob("*")) - before if path.is_file()} == {tmp_path / "out"}


def test_save_predictions_overwrites_only_predictions(tmp_path, vrd):
    data = save_graphs(tmp_path / "set" / "test.jsonl", [build_scene()])
    save_photo(tmp_path / "set" / "7.jpg")
    other, notes = save_graphs(tmp_path / "other.jsonl", [build_scene()]), save_file(tmp_path / "notes.txt", "mine")
    for file in (data, other, notes):
        before = file.read_bytes()
        result = vrd("eval", "--data", data, "--save-predictions", file)
        assert (result.status, "would overwrite" in result.err, file.read_bytes()) == (1, True, before)
    earlier = save_file(tmp_path / "earlier.jsonl", json.dumps(build_scene("old.jpg").to_dict()).replace("1.0", "0.5"))
    assert "Replacing the predictions" in vrd("eval", "--data", data, "--save-predictions", earlier).err
    assert json.loads(earlier.read_text())["image"] == "7.jpg"


def test_add_after_interrupt_matches_uninterrupted_add(tmp_path, store, monkeypatch):
    file, aliases = tmp_path / "farm.jsonl", save_file(tmp_path / "aliases.txt", "man: farmer")
    graphs = [build_scene("7.jpg"), build_scene("8.jpg")]
    save_photo(tmp_path / "7.jpg")
    add_dataset(store, save_graphs(file, graphs), aliases=aliases)
    expected = dump_store(store)
    steps = ["store.scenes.writing.remove_unused_images", "services.datasets.register_dataset"]
    for step in [*steps, "store.Store.update_graph"]:
        add_dataset(store, save_graphs(file, [build_scene("9.jpg")]), replace=True)
        with monkeypatch.context() as patch:
            patch.setattr(f"vrd.{step}", raise_interrupt)
            with pytest.raises(KeyboardInterrupt):
                add_dataset(store, save_graphs(file, graphs), aliases=aliases)
        add_dataset(store, file, aliases=aliases)
        assert (dump_store(store), open_dataset(store, "farm").labels) == (expected, ["farmer", "horse"])


def test_adding_moved_dataset_keeps_photos_and_aliases(tmp_path, store):
    old, new = tmp_path / "old", tmp_path / "new"
    photo = save_photo(old / "shots" / "7.jpg")
    file, aliases = (
        save_graphs(old / "set" / "farm.jsonl", [build_scene()]),
        save_file(tmp_path / "a.txt", "man: farmer"),
    )
    add_dataset(store, file, None, [photo.parent], aliases=aliases)
    counts, rows, _ = dump_store(store)
    old.rename(new)
    with pytest.raises(VrdError, match=r"no longer at .*`vrd data add PATH --name farm`"):
        open_dataset(store, "farm")
    with pytest.raises(VrdError, match="--replace"):
        add_dataset(store, save_graphs(tmp_path / "stranger" / "farm.jsonl", [build_scene(predicates=["feed"])]))
    add_dataset(store, new / "set" / "farm.jsonl")
    moved = new / "shots" / "7.jpg"
    assert dump_store(store)[:2] == (counts, [(key, str(moved), *rest) for key, _, *rest in rows])
    dataset = open_dataset(store, "farm")
    assert (dataset.find_photo(build_scene()), dataset.labels) == (moved, ["farmer", "horse"])
    assert add_dataset(store, new / "set" / "farm.jsonl", replace=True).labels == ["horse", "man"]
