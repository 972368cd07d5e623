"""The exported ONNX graphs compute what the PyTorch network computes, and need no PyTorch."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch

from tests.vision.hub import write_encoder
from tests.vision.synthetic_datasets import COLOURS, build_stacked_scene, write_annotations
from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.inference.scoring import OnnxScorer
from vrd.vision.model.batch import Example
from vrd.vision.model.counts import Counts
from vrd.vision.model.prior import Prior
from vrd.vision.model.recipe import load_recipe
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.training.training_data import TrainingData

CONCEPTS = [*COLOURS, *map(str, range(16))]
LARGE_TEXT = {"books": Counts.from_triplets(dict.fromkeys(product(CONCEPTS, ["on", "next", "beneath"], CONCEPTS), 1))}
"""Enough triplets for a text estimator."""
NEW_COUNTS = Counts.from_triplets({("cup", "beneath", "book"): 5, ("box", "on", "lamp"): 2})
MODELS = {"pixels and estimator": (True, LARGE_TEXT), "neither": (False, {})}


@pytest.fixture(scope="module")
def create_model(stacks_directory, tiny_settings, tmp_path_factory):
    """An untrained model of two datasets, of which the second has no photos."""
    other = write_annotations(tmp_path_factory.mktemp("data") / "other", build_stacked_scene, {"train": 9})

    def create_from_settings(name, **settings):
        pixels, text = MODELS[name]
        recipe = load_recipe("default", tiny_settings | {"pixels": pixels} | settings)
        return TrainingData(recipe, read_dataset(stacks_directory), text, [read_dataset(other)]).create_model(name)

    return create_from_settings


@pytest.fixture(scope="module")
def get_random_model(create_model):
    @cache
    def create_random_model(name):
        model = create_model(name)
        model.card.temperature, model.card.untrained_bonus = 1.5, 0.7
        torch.manual_seed(0)
        with torch.no_grad():
            for weight in model.network.parameters():  # Many are initially zero, which would hide their terms.
                weight += 0.03 * torch.randn_like(weight)
        return model.to_saved_model()

    return create_random_model


def build_random_objects(count, rng):
    starts = rng.uniform(0, 80, (count, 2))
    boxes, labels = np.c_[starts, starts + rng.uniform(5, 40, (count, 2))], rng.choice([*COLOURS, "mug"], count)
    return SceneGraph("a.png", 120, 120, labels.tolist(), boxes, rng.uniform(0.2, 1, count))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("replaces_priors", [False, True])
@pytest.mark.parametrize(
    ("object_count", "max_pairs", "predicates"),
    [(2, 1, ["on"]), (5, 100, ["next to", "beneath", "on", "under"]), (12, 30, ["under", "beneath", "on to"] * 3)],
)
def test_onnx_and_pytorch_give_equal_scores(
    name, replaces_priors, object_count, max_pairs, predicates, get_random_model
):
    saved, rng = get_random_model(name), np.random.default_rng(object_count)
    graph, model = build_random_objects(object_count, rng), RelationModel.from_saved_model(saved)
    assert bool(model.network.text.reader) == (name == "pixels and estimator")
    priors = {"notes": Prior(NEW_COUNTS, saved.vectors)} if replaces_priors else None
    model.network.set_priors(priors or {})
    map_shape = saved.card.object_features, object_count, 4
    feature_map = rng.normal(size=map_shape).astype(np.float16) if saved.recipe.pixels else None

    scorer = OnnxScorer(saved, predicates, priors)
    scores = scorer(graph, feature_map, max_pairs, lambda _graph, _pairs, related: (-related[0]).argsort())

    assert len({*map(tuple, scores.pairs)}) == min(max_pairs, object_count * (object_count - 1))
    assert (scores.pairs[:, 0] != scores.pairs[:, 1]).all()
    read_regions = model.build_feature_map_reader(lambda _: torch.from_numpy(feature_map))
    for source in range(2):
        batch = model.build_batch([Example(graph, torch.from_numpy(scores.pairs), source=source)], read_regions)
        with torch.no_grad():
            output = model.run_network(batch, model.encode_predicates(predicates))
        probabilities = model.network.compute_log_scores(output, saved.card.temperature, detect=False).exp()
        np.testing.assert_allclose(scores.probabilities[source], probabilities.cpu(), rtol=1e-3, atol=1e-6)
        np.testing.assert_allclose(scores.related[source], output.detection.exp()[:, 0].cpu(), rtol=1e-3)
        if source == 0:
            np.testing.assert_allclose(scores.direct, output.direct.cpu(), atol=1e-3)


def test_exported_graphs_depend_on_neither_weights_nor_training_settings(create_model, get_random_model):
    """`share_exported_graphs` relies on this."""
    untrained = create_model("pixels and estimator", seed=1, epochs=3, flips=False, image_size=64)
    assert untrained.network.export_graphs() == get_random_model("pixels and estimator").exported


def test_a_saved_model_predicts_without_importing_pytorch(train_model, stacks_directory, tmp_path):
    settings = {"pixels": False, "epochs": 1, "reading_steps": 1, "prior_source": "kb"}
    train_model(text=LARGE_TEXT, vectors=str(write_encoder(tmp_path / "encoder")), **settings)
    # "pillow" is a class of the default detector, and is in neither the dataset nor the text.
    objects = replace(read_dataset(stacks_directory).split("test")[0].without_relations(), labels=["cup", "pillow"])
    write_graphs([objects], tmp_path / "boxes.jsonl")
    arguments = [stacks_directory / "images" / objects.image, "--boxes", tmp_path / "boxes.jsonl", "--min-score", "0"]
    command = [sys.executable, "-X", "importtime", "-m", "vrd", "predict", *arguments, "--model", tmp_path / "model"]
    result = subprocess.run([*command, "--format", "json"], capture_output=True, text=True)
    assert result.returncode == 0 and json.loads(result.stdout)[0]["relations"], result.stderr[-2000:]
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in modules and "torch" not in modules
