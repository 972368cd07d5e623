"""`vrd predict` on directories with invalid, unrelated, moved and edited files, and with `--draw`."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.services.photo_files import SMALL_MODEL
from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph
from vrd.services import prediction
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.scenes.reading import list_photos
from vrd.vision.images.photos import compute_photo_id
from vrd.vision.inference.given_boxes import GivenBoxes

RIDER = SceneGraph("", 64, 48, ["woman", "bicycle"], [[26, 4, 38, 30], [14, 17, 52, 45]], [0.91, 0.37])


@pytest.fixture
def predict(vrd, tmp_path, monkeypatch):
    """Run in `tmp_path`, with the same boxes for every photo."""
    monkeypatch.chdir(tmp_path)
    write_graphs([SceneGraph("any.jpg", 64, 48, RIDER.labels, RIDER.boxes, RIDER.scores)], tmp_path / "boxes.jsonl")
    monkeypatch.setattr(GivenBoxes, "_match_photo", lambda *_: "any.jpg")
    monkeypatch.setattr(GivenBoxes, "find_ambiguous_photos", lambda *_: {})
    common_options = ["--boxes", "boxes.jsonl", "--min-score", 0, "--format", "jsonl"]
    return lambda *options, model=SMALL_MODEL: vrd("predict", *options, "--model", model, *common_options)


def save_photo(name, shade):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 48), (shade, 120, 120)).save(name)
    return Path(name)


def read_stored_ids(vrd):
    """Each stored photo's id by its path. Asserts that SQL and the graph agree."""
    with Store(Settings.from_environment()) as store:
        rows = sorted((entry.path, entry.id) for entry in list_photos(store))
    outcome = vrd("query", "MATCH (i:Image) RETURN i.path AS path, i.id AS id", "--format", "json")
    assert sorted((row["path"], row["id"]) for row in json.loads(outcome.out)) == rows and len(dict(rows)) == len(rows)
    return {os.path.relpath(path): image for path, image in rows}


def read_drawings(directory="out"):
    return {file.name: file.read_bytes() for file in Path(directory).iterdir()}


@pytest.mark.usefixtures("cached_models")
def test_invalid_files_are_reported_other_files_skipped_and_valid_photos_stored(setup, vrd, predict):
    valid_paths = [
        "in/a b.JPG",
        "in/cafe\u0301.heic",
        os.fsdecode(b"in/caf\xe9.png"),
        f"in/{'写' * 80}.webp",
        "in/$x\n'.gif",
    ]
    for shade, name in enumerate(valid_paths):
        save_photo(name, 40 * shade)
    for file_name in ["Thumbs.db", "._a b.JPG", "clip.mp4", "a b.CR2", "empty.jpg"]:
        Path("in", file_name).touch()
    Path("in/cut.png").write_bytes(save_photo("whole.png", 7).read_bytes()[:70])
    for link, target in {"gone.jpg": "nowhere", "loop.jpg": "loop.jpg", "here": "."}.items():
        Path("in", link).symlink_to(target)
    os.mkfifo("in/pipe.jpg")
    outcome = predict("in", "in/gone.jpg", "--draw", "out", "--explain", model="shipped")
    reported = [line.split()[1] for line in outcome.err.splitlines() if line.startswith("error: ")]
    assert sorted(reported) == [f"in/{name}" for name in ["cut.png", "empty.jpg", "gone.jpg", "loop.jpg", "pipe.jpg"]]
    assert outcome.status == 1 and "Skipping 4 other file(s)" in outcome.err
    assert {json.loads(line)["image"] for line in outcome.out.splitlines()} == set(valid_paths)
    assert (
        sorted(read_stored_ids(vrd).values()) == sorted(compute_photo_id(Path(name)) for name in valid_paths)
        and len(read_drawings()) == 5
    )


def test_skipped_count_is_exact_after_copies_moves_and_edits(vrd, predict):
    def assert_prediction(*arguments, expected_paths, skipped_count):
        outcome = predict(*arguments)
        reported_counts = re.findall(r"(\d+) photo\(s\) were already stored", outcome.err)
        assert (outcome.status, reported_counts) == (0, [str(skipped_count)] if skipped_count else [])
        assert read_stored_ids(vrd) == {path: compute_photo_id(Path(path)) for path in expected_paths}

    shutil.copy(save_photo("old/a.png", 1), "old/copy.png")
    save_photo("old/b.png", 2)
    assert_prediction("old", expected_paths=["old/a.png", "old/b.png"], skipped_count=0)
    Path("old").rename("new")
    assert_prediction("new", expected_paths=["new/a.png", "new/b.png"], skipped_count=3)
    save_photo("new/copy.png", 3)
    paths = ["new/a.png", "new/b.png", "new/copy.png"]
    assert_prediction("new", expected_paths=paths, skipped_count=2)
    assert_prediction("new", "--force", expected_paths=paths, skipped_count=0)


def test_drawing_replaces_only_an_earlier_drawing_of_the_same_photo(predict):
    save_photo("monday/a.jpg", 0), save_photo("tuesday/a.jpg", 90), save_photo("tuesday/b.jpg", 180)
    user_file_content = save_photo("out/b.graph.jpg", 250).read_bytes()
    for day in ("monday", "tuesday"):
        assert predict(day, "--draw", "out").status == 0
    first = read_drawings()
    assert len(first) == 4 and first["b.graph.jpg"] == user_file_content
    assert predict("tuesday", "monday", "--draw", "out").status == 0 and read_drawings() == first
    Path("monday").rename("first day")
    save_photo("tuesday/a.jpg", 45)
    assert predict("first day", "tuesday", "--draw", "out").status == 0 and read_drawings().keys() == first.keys()


def test_run_resumed_after_an_output_error_equals_an_uninterrupted_run(setup, vrd, predict, monkeypatch):
    for number in range(5):
        save_photo(f"in/{number}/a.png", 50 * (number % 4))

    def raise_disk_full(graphs, *_):
        next(graphs)
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(prediction, "PHOTOS_PER_COMMIT", 2)
        patch.setattr(sys.modules["vrd.cli.predict"], "print_graphs", raise_disk_full)
        assert "No space left" in predict("in", "--draw", "out").err
    assert len(read_stored_ids(vrd)) == 2
    save_photo("out/.vrd-draft-killed/a.graph.jpg", 0)
    Path("out/.vrd-draft-empty").mkdir()
    resumed = predict("in", "--draw", "out").out, read_stored_ids(vrd), read_drawings()
    assert (predict("in", "--draw", "new", "--force").out, read_stored_ids(vrd), read_drawings("new")) == resumed


@pytest.mark.usefixtures("cached_models")
def test_special_characters_in_labels_and_predicates_are_preserved(setup, vrd, predict):
    labels = ["$\\frac{a}{b}$ <b>'%s\"\n\x1b[31m\u202e", "自転車 " + "very " * 40 + "long"]
    write_graphs([SceneGraph("any.jpg", 64, 48, labels, [[-1e7, 4, 38, 1e7], [14, 17, 52, 45]])], Path("boxes.jsonl"))
    Path("mine.json").write_text(json.dumps(["next to, <$>"]))
    outcome = predict(
        save_photo("a.png", 0), "--predicates", "mine.json", "--draw", "out", "--explain", model="shipped"
    )
    graph = SceneGraph.from_dict(json.loads(outcome.out))
    assert graph.labels == [label.replace("\n", " ") for label in labels]
    assert graph.predicates == ["next to, <$>"] and Image.open("out/a.graph.jpg").height == 750
    assert predict("a.png", "--predicates", "mine.json", "--explain", model="shipped").out == outcome.out
