"""Workspaces with graphs of an older shipped model. Two small models stand for the older and the current one."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.search.scenes import build_photo
from tests.services.photo_files import OTHER_MODEL, SMALL_MODEL, create_image, save_image, write_boxes
from vrd.services.gallery import get_gallery_page
from vrd.store.scenes import shipped_models
from vrd.store.scenes.reading import choose_source, read_photos
from vrd.store.scenes.source_notices import describe_source
from vrd.store.scenes.writing import store_predictions

OLD, NEW = (json.loads((path / "model.json").read_bytes())["name"] for path in (SMALL_MODEL, OTHER_MODEL))
OLD_ORIGIN = f"The graphs of {OLD} came from vrd 0.1's shipped model"


@pytest.fixture(autouse=True)
def replace_shipped_model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(shipped_models.RELEASED_MODELS, OLD, "0.1")
    for module in ("vrd.store.scenes.shipped_models", "vrd.services.models"):
        monkeypatch.setattr(f"{module}.SHIPPED_MODEL_DIRECTORY", OTHER_MODEL)
    shipped_models.read_shipped_model_name.cache_clear()
    yield
    shipped_models.read_shipped_model_name.cache_clear()


def get_gallery_notes(store, phrase):
    filters = {"source": None, "where": [], "since": None, "until": None}
    return get_gallery_page(store, phrase, **filters, offset=0, limit=9, timeout=60).notes


def test_older_graphs_stay_searchable_with_one_notice(store, vrd):
    store_predictions(store, OLD, [build_photo("a", "cup/on/dining table")])
    search = vrd("search", "cup on a table", "--source", "shipped")
    assert "/photos/a.jpg" in search.out
    for outcome in (search, vrd("export", "all.jsonl"), vrd("models", "list")):
        assert outcome.err.count(OLD_ORIGIN) == 1 and f"`vrd predict --model shipped --photos-of {OLD}`" in outcome.err
    assert get_gallery_notes(store, "") == get_gallery_notes(store, "cup") == [describe_source(store, OLD)]


def test_partial_prediction_reports_the_omitted_photos(store, vrd):
    photos = [build_photo(name, "dog") for name in "abc"]
    store_predictions(store, OLD, photos)
    store_predictions(store, NEW, photos[:1])
    assert choose_source(store) == choose_source(store, "shipped") == NEW
    assert f"{NEW} lacks 2 photo(s) of {OLD} (vrd 0.1's" in vrd("search", "dog").err
    assert vrd("search", "dog", "--source", OLD).out.count(".jpg") == 3
    store_predictions(store, NEW, photos)
    assert describe_source(store, NEW) is None and f"`vrd models remove {OLD}`" in vrd("models", "list").err
    store_predictions(store, "trained", photos[:1])
    assert describe_source(store, "trained").endswith(f"`vrd predict --photos-of {min(OLD, NEW)}`")


def test_suggested_commands_keep_given_boxes_and_metadata(store, vrd):
    paths = [save_image(create_image(seed), f"in/{name}.jpg") for seed, name in enumerate("abc")]
    write_boxes("given.jsonl", paths)
    Path("sites.csv").write_text("photo,site\na.jpg,north\n")
    vrd("predict", "in", "--model", SMALL_MODEL, "--boxes", "given.jsonl", "--metadata", "sites.csv")
    before = list(read_photos(store, OLD))
    Path("in/c.jpg").unlink()
    predict, export, boxes = map(shlex.split, re.findall("`(.+?)`", describe_source(store, OLD)))
    assert vrd(*export[1:]).status == 0
    outcome = vrd(*predict[1:], *boxes)
    assert outcome.status == 0 and f"1 photo(s) of {OLD}, such as" in outcome.err
    after = list(read_photos(store, NEW))
    assert list(read_photos(store, OLD)) == before and after[0].metadata == {"site": "north"}
    assert [photo.graph.without_relations() for photo in after] == [p.graph.without_relations() for p in before[:2]]


def test_photos_of_rejects_a_source_without_files(store, vrd):
    store_predictions(store, OLD, [build_photo("a", "dog")])
    assert "give their new paths" in vrd("predict", "--photos-of", OLD).err
    assert "no graphs of 'other'" in vrd("predict", "--photos-of", "other").err
    assert vrd("predict").status == 2
