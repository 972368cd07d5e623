"""`Predictor`: reuse of stored graphs, interruption, determinism and explanations."""

import csv
import json
import pickle
import shutil
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from PIL.ExifTags import IFD, Base
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_fpn

from tests.services.photo_files import SMALL_MODEL
from tests.vision.synthetic_datasets import write_stacks
from vrd.io.files import compute_file_digest
from vrd.io.scene_files import read_graphs, write_graphs
from vrd.scene import SceneGraph
from vrd.services import prediction
from vrd.services.prediction import Predictor
from vrd.services.relation_setup import create_relation_predictor
from vrd.settings import SHIPPED_MODEL_DIRECTORY, Settings
from vrd.store import Store
from vrd.store.scenes.reading import list_photos
from vrd.vision.geometry import compute_overlaps
from vrd.vision.images.photos import read_photo
from vrd.vision.inference.pipeline import Job
from vrd.vision.model.serialization import load_model
from vrd.vision.pretrained.thread_pool import start_thread_workers

COFFEE = Path(str(files("skimage") / "data/coffee.png"))


@pytest.fixture(scope="module")
def model(load_cached_model):
    return load_cached_model(SHIPPED_MODEL_DIRECTORY)


@pytest.fixture(scope="module")
def small_model(load_cached_model):
    return load_cached_model(SMALL_MODEL)


@pytest.fixture
def embedded_store():
    with Store(Settings.from_environment()) as store:
        yield store


@pytest.fixture
def stacks(tmp_path):
    return write_stacks(tmp_path / "stacks", {"test": 3})


@pytest.fixture
def run(embedded_store, small_model, stacks, monkeypatch):
    """Predict the photos of `stacks`. Returns the graphs, and the names of the photos that were not skipped."""

    def run_predictor(min_score=0, **options):
        predictor, seen = Predictor(embedded_store, small_model, boxes=stacks / "test.jsonl", min_score=min_score), []
        graphs = predictor.pipeline.predict_graphs

        def record_and_predict(photos, frames):
            seen.extend(Path(frame.image).stem for frame in frames)
            return graphs(photos, frames)

        monkeypatch.setattr(predictor.pipeline, "predict_graphs", record_and_predict)
        return list(predictor.predict_files(sorted((stacks / "images").iterdir()), **options)), sorted(seen)

    return run_predictor


def edit_boxes(stacks, edit):
    graphs = list(read_graphs(stacks / "test.jsonl"))
    edit(graphs)
    write_graphs(graphs, stacks / "test.jsonl")


def test_only_what_has_changed_is_predicted_again(run, stacks, tmp_path):
    first, all_names = run()
    assert len(all_names) == 3 and all(graph.predicates for graph in first)
    assert run(draw=tmp_path / "drawn") == (first, []) and len(list((tmp_path / "drawn").iterdir())) == 3
    assert run(force=True) == (first, all_names)
    Image.new("RGB", (120, 120)).save(stacks / "images/test-0.png")
    edit_boxes(stacks, lambda graphs: graphs[1].labels.reverse())
    assert run()[1] == ["test-0", "test-1"]
    assert run(min_score=0.01)[1] == all_names


def test_an_interrupted_run_keeps_what_it_committed(run, embedded_store, small_model, stacks, monkeypatch):
    monkeypatch.setattr(prediction, "PHOTOS_PER_COMMIT", 2)
    predictor = Predictor(embedded_store, small_model, boxes=stacks / "test.jsonl", min_score=0)
    graphs = predictor.predict_files(sorted(stacks.glob("images/*")))
    next(graphs)
    graphs.close()
    assert run()[1] == ["test-2"]


def test_renamed_photo_and_its_replacement_are_both_stored(run, embedded_store, stacks, monkeypatch):
    run()
    moved, replaced = stacks / "images/z.png", stacks / "images/test-0.png"
    replaced.rename(moved)
    Image.new("RGB", (120, 120)).save(replaced)
    edit_boxes(stacks, lambda graphs: graphs.append(graphs[0].from_dict(graphs[0].to_dict() | {"image": "z.png"})))
    monkeypatch.setattr(prediction, "PHOTOS_PER_COMMIT", 2)
    assert run()[1] == ["test-0"]
    assert [photo.path for photo in list_photos(embedded_store)] == sorted(map(str, stacks.glob("images/*")))
    assert run()[1] == []


def test_graph_is_independent_of_batch_and_thread_count(embedded_store, model, tmp_path, monkeypatch):
    Image.open(COFFEE).crop((150, 0, 450, 400)).save(tmp_path / "tall.png")
    predictor = Predictor(embedded_store, model)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    _, batched_graph = predictor.predict_files([tmp_path / "tall.png", COFFEE])
    in_memory = predictor.predict_graph(Image.open(COFFEE).convert("RGBA"), str(COFFEE))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (single_graph,) = predictor.predict_files([COFFEE], force=True)
    assert "cup" in single_graph.labels and single_graph == batched_graph
    assert in_memory.triplets() == single_graph.triplets()
    np.testing.assert_allclose(in_memory.boxes, single_graph.boxes, atol=1)


def test_large_rotated_jpeg_gets_full_resolution_boxes_and_is_not_stored(embedded_store, model, tmp_path):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    Image.open(COFFEE).resize((3000, 2000)).rotate(90, expand=True).save(tmp_path / "large.jpg", exif=exif)
    graph = Predictor(embedded_store, model, aliases=write_text(tmp_path / "words", "cup: mug")).predict_graph(
        tmp_path / "large.jpg"
    )
    assert (graph.width, graph.height) == (3000, 2000) and not list_photos(embedded_store)
    iou, _ = compute_overlaps(graph.boxes / 5, np.array([[172, 17, 410, 305]]))
    assert iou[graph.labels.index("mug")] > 0.5


def test_serialized_pipeline_includes_its_detector_and_word_vectors(embedded_store, tmp_path, monkeypatch):
    # Loading would first construct the two larger architectures; tests/vision/detection covers that search.
    monkeypatch.setattr("vrd.vision.detection.faster_rcnn.ARCHITECTURES", ["fasterrcnn_mobilenet_v3_large_fpn"])
    directory = tmp_path / "own"
    directory.mkdir()
    torch.manual_seed(0)
    network = fasterrcnn_mobilenet_v3_large_fpn(weights=None, weights_backbone=None, num_classes=3)
    network.roi_heads.box_predictor.cls_score.bias.data = torch.tensor([0.0, 0, 9])
    torch.save(network.state_dict(), directory / "mine.pth")
    write_text(directory / "mine.txt", "hardhat\nzzyzx\n")
    model = load_model(SHIPPED_MODEL_DIRECTORY)
    words = write_text(directory / "glove.txt", "zzyzx" + " 0.5" * model.vectors(["cup"]).shape[1])
    model.vectors.source, model.vectors.checksum = str(words), compute_file_digest(words)
    pipeline = Predictor(embedded_store, model, detector=str(directory / "mine.pth"), min_score=0).pipeline
    serialized, jobs = pickle.dumps(pipeline.build_remote_factory()), [Job(read_photo(COFFEE), None, None, draw=None)]
    with start_thread_workers(pipeline) as workers:
        (expected,) = workers.submit(jobs).result()
    shutil.rmtree(directory)
    create_pipeline = pickle.loads(serialized)
    assert create_pipeline()(jobs) == [expected] and set(expected.graph.labels) == {"zzyzx"}


def write_text(file, text):
    file.write_text(text)
    return file


def test_time_and_metadata_are_stored_even_for_a_skipped_photo(setup, vrd, stacks, tmp_path):
    photo, exif = stacks / "images/test-0.png", Image.Exif()
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = "2024:05:06 07:08:09"
    Image.open(photo).save(photo, exif=exif.tobytes())
    for site, skipped in [("north", False), ("south", True)]:
        table = write_text(tmp_path / "sites.csv", f"File,Site\ntest-0.png,{site}\n")
        outcome = vrd("predict", photo, "--boxes", stacks / "test.jsonl", "--metadata", table, "--model", SMALL_MODEL)
        assert outcome.status == 0 and ("already stored" in outcome.err) == skipped
        with Store(Settings.from_environment()) as store:
            assert [entry[4:6] for entry in list_photos(store)] == [("2024-05-06T07:08:09", {"site": site})]


@pytest.mark.usefixtures("cached_models")
def test_explanations_are_keys_in_json_and_columns_in_csv(vrd, stacks):
    command = ["predict", stacks / "images/test-0.png", "--boxes", stacks / "test.jsonl", "--min-score", 0, "--explain"]
    relation = json.loads(vrd(*command, "--format", "jsonl").out)["relations"][0]
    row = next(csv.DictReader(vrd(*command, "--format", "csv").out.splitlines()))
    assert float(row["picture"]) == relation["picture"] > 0 and relation["sentences"] == []
    assert relation["text"] and all(corpus in row["text"] for corpus in relation["text"])


def test_given_box_score_scales_relation_scores(embedded_store, model):
    boxes = [[260, 40, 380, 300], [140, 170, 520, 390]]
    certain = SceneGraph("coffee.png", 600, 400, ["woman", "bicycle"], boxes)
    predictor = Predictor(embedded_store, model, min_score=0)
    graphs = [predictor.predict_graph(COFFEE, objects=replace(certain, scores=[1, score])) for score in (1, 0.9, 0.1)]
    highest, high, low = (graph.relation_scores.max(initial=0) for graph in graphs)
    assert highest > high > 0.1 > low and graphs[2].scores.tolist() == [1, 0.1]


def test_fingerprint_depends_on_weights_and_options_not_on_the_model_name(embedded_store):
    model = load_model(SHIPPED_MODEL_DIRECTORY)

    def compute_fingerprint(**options):
        return create_relation_predictor(embedded_store, model, **options).fingerprint

    seen = [compute_fingerprint(), compute_fingerprint(predicates=["ride"]), compute_fingerprint(min_score=0.5)]
    assert create_relation_predictor(embedded_store, load_model(SHIPPED_MODEL_DIRECTORY)).fingerprint == seen[0]
    model.card.temperature *= 2
    seen.append(compute_fingerprint())
    model.weights[min(model.weights)] += 1
    assert len({*seen, compute_fingerprint()}) == 5
