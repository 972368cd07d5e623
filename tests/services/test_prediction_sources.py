"""One source for each model and set of options, and the data that remains after replacing or removing graphs."""

import json
from importlib.resources import files
from pathlib import Path

import pytest

from tests.services.photo_files import OTHER_MODEL, SMALL_MODEL, create_image, save_image, write_boxes
from tests.store.examples import assert_graph_equals_sql, build_photo, run_sql
from vrd import Workspace
from vrd.scene import SceneGraph
from vrd.store.scenes.reading import get_default_source, list_photos, read_photos
from vrd.store.scenes.writing import store_predictions
from vrd.store.sql.schema import prediction_sources
from vrd.vision.model.serialization import load_model

MODEL_NAME = "dsr-255d574f"


@pytest.fixture
def predict(vrd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_boxes("boxes.jsonl", [save_image(create_image(seed), f"in/{name}.jpg") for seed, name in enumerate("ab")])
    return lambda *options: vrd("predict", "--model", SMALL_MODEL, "--boxes", "boxes.jsonl", *options)


def list_sources(store):
    return {Path(entry.path).stem: entry.sources for entry in list_photos(store)}


def test_other_options_create_a_separate_source_and_log_replacements(store, predict, vrd):
    default_min_score = load_model(SMALL_MODEL).card.calibration.min_score
    assert "replaced" not in predict("in").err + predict("in", "--force", "--min-score", default_min_score).err
    partial = predict("in/a.jpg", "--min-score", 0.1).err
    assert f"had a graph in {MODEL_NAME} from other options" in partial and f"the source {MODEL_NAME}.2" in partial
    assert list_sources(store) == {"a": [f"{MODEL_NAME}.2"], "b": [MODEL_NAME]}
    (model,) = json.loads(vrd("models", "list", "--format", "json").out)
    assert (model["photos"], model["sources"]) == (
        2,
        {MODEL_NAME: "--boxes", f"{MODEL_NAME}.2": "--boxes --min-score 0.1"},
    )
    assert_graph_equals_sql(store)
    predict("in", "--min-score", 0.1)
    assert list_sources(store) == {"a": [MODEL_NAME], "b": [MODEL_NAME]}
    assert_graph_equals_sql(store)


def test_default_source_is_the_last_used_even_if_every_photo_was_skipped(store, predict):
    predict("in")
    predict("in", "--model", OTHER_MODEL)
    assert get_default_source(store) != MODEL_NAME
    assert "2 photo(s) were already stored" in predict("in").err and get_default_source(store) == MODEL_NAME


def test_detection_preserves_given_boxes(tmp_path, caplog):
    coffee = Path(str(files("skimage") / "data/coffee.png"))
    with Workspace() as workspace:
        predictor = workspace.predictor(SMALL_MODEL)
        given = predictor.predict(coffee, SceneGraph("", labels=["lamp"], boxes=[[1, 2, 30, 40]]))
        detected = predictor.predict(coffee)
        assert f"keep their given boxes in {MODEL_NAME}" in caplog.text and "cup" in detected.labels
        assert list(workspace.photos.graphs(source=MODEL_NAME)) == [given] and list(workspace.photos.graphs()) == [
            detected
        ]


def test_source_with_unknown_options_is_adopted_without_its_given_boxes(store):
    store_predictions(store, "m", [build_photo("a"), build_photo("b"), build_photo("given")])
    with store.write() as connection:
        connection.execute(prediction_sources.update().values(options=None))
        connection.exec_driver_sql("UPDATE scenes SET given_boxes = TRUE WHERE image_id = 'given'")
    store_predictions(store, "m", [build_photo("a"), build_photo("given")], options="--min-score 0.5")
    assert list_sources(store) == {"a": ["m"], "b": ["m"], "given": ["m", "m.2"]}


def test_removing_a_model_preserves_metadata_and_given_boxes(store, predict, vrd):
    Path("sites.csv").write_text("photo,site\na.jpg,north\n")
    predict("in/a.jpg", "--metadata", "sites.csv", "--min-score", 0)
    (before,) = read_photos(store, MODEL_NAME)
    assert before.graph.predicates and f"{MODEL_NAME}-boxes" in vrd("models", "remove", MODEL_NAME).err
    assert list(read_photos(store, f"{MODEL_NAME}-boxes")) == [before._replace(graph=before.graph.without_relations())]
    assert json.loads(vrd("models", "list", "--format", "json").out) == []
    assert_graph_equals_sql(store)
    assert vrd("photos", "remove", "in", "--source", f"{MODEL_NAME}-boxes").status == 0
    assert [(entry.metadata, entry.sources) for entry in list_photos(store)] == [({"site": "north"}, [])]
    assert vrd("photos", "remove", "in").status == 0 and list_photos(store) == []
    assert_graph_equals_sql(store)


def test_boxes_without_an_entry_replace_no_graph(store, predict):
    predict("in")
    Path("labels").mkdir()
    Path("labels/classes.txt").write_text("lamp\n")
    Path("labels/other.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    outcome = predict("in", "--boxes", "labels")
    assert outcome.status == 1 and "has boxes for none of these photos" in outcome.err
    Path("labels/other.txt").rename("labels/a.txt")
    save_image(create_image(2), "in/c.jpg")
    errors = predict("in", "--boxes", "labels").err
    assert "a.jpg, had other given boxes" in errors and "b.jpg, keep their given boxes" in errors
    stored = {Path(entry.path).stem: entry.graph.labels for entry in read_photos(store, MODEL_NAME)}
    assert stored == {"a": ["lamp"], "b": ["cup", "book"], "c": []}
    assert run_sql(store, "SELECT count(DISTINCT source) FROM scenes") == [(1,)]


def test_score_outside_0_to_1_is_rejected(predict):
    write_boxes("boxes.jsonl", ["in/a.jpg"], scores=[90, 10])
    outcome = predict("in/a.jpg")
    assert outcome.status == 1 and "has the score 90; scores must be from 0 to 1" in outcome.err
