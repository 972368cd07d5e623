"""The identity of a stored photo after its file is copied, moved, edited or linked."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import ImageDraw, ImageEnhance, ImageOps

from tests.formats.test_formats import load_fixture_store
from tests.services.photo_files import OTHER_MODEL, SMALL_MODEL, create_image, save_image, write_boxes
from tests.store.examples import assert_graph_equals_sql, run_sql
from vrd.io.thumbnails import make_thumbnail
from vrd.store.scenes.edit_detection import Edit, PhotoVersion, classify_edit
from vrd.store.scenes.reading import list_photos

MORNING, NOON = "2024:05:06 07:08:09", "2024:05:06 12:08:09"
ORIGINAL = create_image(0)
BRIGHTER, CROPPED = ImageEnhance.Brightness(ORIGINAL).enhance(1.2), ORIGINAL.crop((30, 10, 150, 90))
RETOUCHED = ORIGINAL.copy()
ImageDraw.Draw(RETOUCHED).rectangle((10, 10, 50, 40), "red")


@pytest.fixture
def predict(vrd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_predict(path, site=None, model=SMALL_MODEL):
        Path("sites.csv").write_text(f"photo,site\n{path},{site}\n")
        options = ["--metadata", "sites.csv"] if site else []
        outcome = vrd("predict", path, "--model", model, "--boxes", write_boxes("boxes.jsonl", [path]), *options)
        assert outcome.status == 0, outcome.err
        return outcome.err

    return run_predict


def list_sites(store):
    return sorted((Path(entry.path).name, entry.metadata.get("site", "")) for entry in list_photos(store))


@pytest.mark.parametrize(
    ("image", "path", "times", "expected"),
    [
        (BRIGHTER, "a1.jpg", (None, None), Edit.ALIGNED),
        (RETOUCHED, "renamed.jpg", (MORNING, None), Edit.ALIGNED),
        (CROPPED, "a1.jpg", (None, None), Edit.REFRAMED),
        (ImageOps.mirror(ORIGINAL), "renamed.jpg", (None, None), Edit.REFRAMED),
        (ORIGINAL.crop((0, 0, 30, 30)), "a1.jpg", (MORNING, MORNING), Edit.REFRAMED),
        (ORIGINAL, "a1.jpg", (MORNING, NOON), Edit.ALIGNED),  # a corrected clock
        (RETOUCHED, "a1.jpg", (MORNING, NOON), None),  # a fixed camera's next exposure
        (RETOUCHED, "a2.jpg", (None, None), None),  # the next frame of a video
        (create_image(1), "a1.jpg", (None, None), None),
        (create_image(1), "a1.jpg", ("2000:01:01 00:00:00",) * 2, None),  # a camera without a clock
        (create_image(1), "renamed.jpg", (MORNING, MORNING), None),
    ],
)
def test_classify_edit_distinguishes_edits_from_other_photos(image, path, times, expected):
    before, after = (time and time.replace(" ", "T") for time in times)
    old = PhotoVersion("old", "a1.jpg", ORIGINAL.size, before, make_thumbnail(ORIGINAL))
    new = PhotoVersion("new", path, image.size, after, make_thumbnail(image))
    assert classify_edit(old, new, path == old.path) == expected


def test_edited_and_moved_photo_keeps_its_id_and_metadata(store, predict):
    predict(save_image(ORIGINAL, "a.jpg"), "north")
    (before,) = list_photos(store)
    assert "were edited" in predict(save_image(CROPPED, "a.jpg"))
    Path("a.jpg").unlink()
    predict(save_image(ImageOps.grayscale(CROPPED), "archive/b.png"))
    assert list_photos(store) == [before._replace(path=str(Path("archive/b.png").absolute()), width=120, height=80)]
    assert_graph_equals_sql(store)


def test_copies_and_links_do_not_change_the_stored_path(store, predict, vrd):
    Path("link.jpg").symlink_to(save_image(create_image(1), "target.jpg"))
    predict("link.jpg")
    predict(save_image(ORIGINAL, "a.jpg"), "north")
    for name in ("copy.jpg", "backup.jpg"):
        predict(shutil.copy("a.jpg", name))
    assert vrd("photos", "remove", "backup.jpg").status == 0
    assert list_sites(store) == [("a.jpg", "north"), ("link.jpg", "")]
    assert "new photos with the same metadata" in predict(save_image(BRIGHTER, "copy.jpg"))
    assert vrd("photos", "remove", "link.jpg").status == 0
    assert list_sites(store) == [("a.jpg", "north"), ("copy.jpg", "north")]
    assert_graph_equals_sql(store)


def test_overwriting_a_file_with_another_photo_preserves_the_old_record(store, predict, vrd):
    predict(save_image(ORIGINAL, "IMG_1.jpg", MORNING), "north")
    (old,) = list_photos(store)
    assert f"(id {old.id}), were overwritten" in predict(save_image(RETOUCHED, "IMG_1.jpg", NOON))
    assert list_sites(store) == [("IMG_1.jpg", ""), ("IMG_1.jpg", "north")]
    assert vrd("photos", "remove", "IMG_1.jpg").status == 0
    assert list_photos(store) == [old._replace(file_count=0)]
    predict(save_image(ORIGINAL, "archive/first.jpg", MORNING))
    assert list_sites(store) == [("first.jpg", "north")]


def test_given_boxes_follow_a_resize_and_stay_with_the_uncropped_version(store, predict):
    predict(save_image(ORIGINAL, "a.jpg"), "north", OTHER_MODEL)
    predict(save_image(ORIGINAL.resize((320, 240)), "a.jpg"))
    assert run_sql(store, "SELECT x1 FROM objects WHERE label = 'cup'") == [(80,), (80,)]
    assert "for its given or annotated boxes" in predict(save_image(CROPPED, "a.jpg"))
    assert sorted((entry.width, len(entry.sources)) for entry in list_photos(store)) == [(120, 1), (320, 2)]
    assert list_sites(store) == [("a.jpg", "north")] * 2


def test_dataset_annotation_resolves_to_the_edited_photo(store, predict, vrd):
    predict(save_image(ORIGINAL, "farm/a.jpg"), "north")
    write_boxes("farm/train.jsonl", ["a.jpg"])
    for image in (ORIGINAL, BRIGHTER):
        save_image(image, "farm/a.jpg")
        assert vrd("data", "add", "farm").status == 0
    assert list_sites(store) == [("a.jpg", "north")] and "farm" in list_photos(store)[0].sources


def test_migrated_store_has_identities_given_boxes_and_aliases(store, predict):
    frozen = SMALL_MODEL.parent
    load_fixture_store(frozen, store.settings)
    before = {entry.id: entry.metadata for entry in list_photos(store)}
    assert {entry.file_count for entry in list_photos(store)} == {1}
    assert run_sql(store, "SELECT source FROM scenes WHERE given_boxes") == [("dsr-255d574f",)]
    assert json.loads(run_sql(store, "SELECT CAST(aliases AS TEXT) FROM datasets")[0][0]) == {"cup": "mug"}
    assert "had other given boxes" in predict(shutil.copy(frozen / "stacks/images/test-0.png", "moved.png"))
    assert {entry.id: entry.metadata for entry in list_photos(store)} == before
    assert ("moved.png", "north") in list_sites(store)
    assert run_sql(store, "SELECT name, options FROM prediction_sources") == [("dsr-255d574f", "--boxes")]
