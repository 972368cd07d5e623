import json
import logging
import shutil
from dataclasses import replace
from functools import partial

import pytest
import torch
from PIL import Image

from tests.vision.synthetic_datasets import write_stacks
from vrd.errors import VrdError
from vrd.io.scene_files import read_graphs, write_graphs
from vrd.vision.datasets import read_dataset
from vrd.vision.evaluation.evaluator import Evaluator
from vrd.vision.model.recipe import load_recipe
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.model.serialization import load_model
from vrd.vision.training.training_data import TrainingData


@pytest.fixture
def small_stacks(tmp_path):
    return write_stacks(tmp_path / "small", {"train": 8, "val": 2, "test": 1})


def read_weights_file(directory):
    return (directory / "weights.safetensors").read_bytes()


def test_equal_seeds_give_equal_weights_and_different_seeds_do_not(train_model, small_stacks, tmp_path):
    for out, seed in (("first", 1), ("again", 1), ("other", 2)):
        train_model("ronnie", out, data=small_stacks, seed=seed, epochs=2)
    assert (
        read_weights_file(tmp_path / "first")
        == read_weights_file(tmp_path / "again")
        != read_weights_file(tmp_path / "other")
    )


def test_a_run_writes_its_log_and_plots_and_keeps_the_best_epoch(
    train_model, stacks_directory, feature_cache, tmp_path
):
    model = train_model(epochs=3)
    log = [json.loads(line) for line in (tmp_path / "model/metrics.jsonl").read_text().splitlines()]
    assert [row["epoch"] for row in log] == [1, 2, 3] and log[-1]["loss"] < log[0]["loss"]
    report = Evaluator(read_dataset(stacks_directory), "val").evaluate_model(model, feature_cache).model
    assert report["all top-1"] == max(row["val all top-1"] for row in log)
    assert all(Image.open(tmp_path / "model" / name).width > 300 for name in ("curves.png", "predicates.png"))


def test_fifty_photos_in_one_file_train_and_score(train_model, feature_cache, tmp_path):
    data = write_stacks(tmp_path / "mine", {"all": 50}) / "all.jsonl"
    model = train_model(data=data, width=256, prior_source="none")
    assert Evaluator(read_dataset(data)).evaluate_model(model, feature_cache).model["all top-1"] >= 80


def test_withheld_predicates_reach_neither_the_examples_nor_the_dataset_prior(stacks_directory, tiny_settings):
    training_data = TrainingData(
        load_recipe("dsr", tiny_settings | {"seen_predicates": 2}), read_dataset(stacks_directory), {}
    )
    rows = [name for graph in read_graphs(stacks_directory / "train.jsonl") for name in graph.predicates]
    rarest = min(set(rows), key=rows.count)
    assert {name for example in training_data.examples for name in example.graph.predicates} == set(rows) - {rarest}
    assert {name for counts in training_data.counts.values() for name in counts.predicates} == set(rows) - {rarest}


def test_the_cache_logs_its_size_and_is_keyed_by_photo_content(train_model, small_stacks, tmp_path, caplog):
    caplog.set_level(logging.INFO, "vrd")
    train = partial(train_model, data=small_stacks, cache_directory=tmp_path / "features", epochs=1)
    train(out="first")
    assert "Caching the features of 10 photos" in caplog.text
    caplog.clear()
    Image.new("RGB", (120, 120), "pink").save(small_stacks / "images/train-3.png")
    train(out="second")
    assert "Caching the features of 1 photos" in caplog.text
    train(out="larger", image_size=160)
    assert len(list((tmp_path / "features").iterdir())) == 2


def test_fine_tuning_changes_only_unfrozen_layers_and_is_saved(train_model, stacks_directory, tiny_settings, tmp_path):
    untrained = TrainingData(load_recipe("dsr", tiny_settings), read_dataset(stacks_directory), {}).create_model(
        "frozen"
    )
    trained: RelationModel = train_model("dsr", epochs=1, finetune=True, frozen_layers=2, backbone_learning_rate=1e-3)
    frozen, tuned = untrained.feature_extractor.backbone, trained.feature_extractor.backbone
    changed = [not torch.equal(a, b) for a, b in zip(frozen.parameters(), tuned.parameters(), strict=True)]
    assert changed[:4] == [False] * 4 and any(changed[4:])
    assert (
        load_model(tmp_path / "model").relation_model.feature_extractor.backbone.compute_fingerprint()
        == tuned.compute_fingerprint()
    )


def test_missing_photos_are_an_error_unless_pixels_are_off(train_model, stacks_directory, tmp_path):
    data = shutil.copytree(stacks_directory, tmp_path / "bare", ignore=shutil.ignore_patterns("*.png"))
    with pytest.raises(VrdError, match=r"60 of 60 photos .* pixels=false"):
        train_model(data=data)
    assert train_model(data=data, pixels=False, epochs=1).card.object_features == 0


def test_a_copy_of_a_test_photo_is_not_trained_on(stacks_directory, tiny_settings, tmp_path):
    data = shutil.copytree(stacks_directory, tmp_path / "copy")
    shutil.copy(data / "images/test-0.png", data / "images/train-7.png")
    trained = {
        graph.image
        for graph in TrainingData(
            load_recipe("default", tiny_settings), read_dataset(data), {}
        ).examples.iterate_graphs()
    }
    assert len(trained) == 59 and "train-7.png" not in trained


def test_training_images_are_excluded_from_evaluation_under_any_name(
    get_trained_model, stacks_directory, feature_cache, tmp_path
):
    model = get_trained_model("default")
    other = write_stacks(tmp_path / "other", seed=5)
    tests = list(read_graphs(other / "test.jsonl"))
    shutil.copy(stacks_directory / "images/train-0.png", other / "images" / tests[0].image)
    # A different photo with the name of a training image.
    (other / "images" / tests[1].image).replace(other / "images/train-1.png")
    write_graphs([tests[0], replace(tests[1], image="train-1.png"), *tests[2:]], other / "test.jsonl")
    write_graphs(list(read_graphs(other / "train.jsonl"))[2:], other / "train.jsonl")
    report = Evaluator(read_dataset(other)).evaluate_model(model, feature_cache).model
    assert report.left_out == [tests[0].image] and report.figures[0].counted == 19
