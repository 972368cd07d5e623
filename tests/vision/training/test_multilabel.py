"""What the multilabel network learns from datasets that annotate different relations."""

import json
import random
import shutil
from dataclasses import replace

import pytest
import torch

from tests.vision.speedups import disable_plots
from tests.vision.synthetic_datasets import COLOURS, build_stacked_scene, write_annotations
from vrd.errors import VrdError
from vrd.io.scene_files import write_graphs
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.model.batch import Example
from vrd.vision.model.recipe import load_recipe
from vrd.vision.model.serialization import load_model
from vrd.vision.training import validation
from vrd.vision.training.training_data import TrainingData

SETTINGS = {"pixels": False, "members": 1, "learning_rate": 5e-3}
SIZES = {"train": 48, "val": 16, "test": 1}
TOP, BOTTOM, SIDE = range(3)


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    disable_plots(monkeypatch)


def annotate_with(*relations):
    """A `build_scene` for three objects, `TOP` on `BOTTOM` and `SIDE` next to it, that annotates `relations`."""

    def build_scene(name, rng):
        x, y = rng.randint(10, 40), rng.randint(30, 70)
        boxes = [[x, y - 25, x + 25, y], [x, y, x + 25, y + 25], [x + 30, y, x + 55, y + 25]]
        pairs, predicates = [(s, o) for s, _, o in relations], [predicate for _, predicate, _ in relations]
        return SceneGraph(name, 120, 120, rng.sample(sorted(COLOURS), 3), boxes, pairs=pairs, predicates=predicates)

    return build_scene


def predict_relations(directory):
    """The scores of the default graph of a new scene, keyed by (subject, predicate, object)."""
    (graph,) = RelationPredictor(load_model(directory))([annotate_with()("new.png", random.Random(9))], None)
    rows = zip(graph.pairs.tolist(), graph.predicates, graph.relation_scores, strict=True)
    return {(subject, predicate, target): score for (subject, target), predicate, score in rows}


def test_a_pair_learns_two_predicates(train_model, tmp_path):
    relations = [(TOP, "on", BOTTOM), (TOP, "touch", BOTTOM), (SIDE, "next to", BOTTOM)]
    train_model(data=write_annotations(tmp_path / "data", annotate_with(*relations), SIZES), **SETTINGS)
    scores = predict_relations(tmp_path / "model")
    assert scores.keys() == set(relations) and min(scores.values()) > 0.8


def test_each_dataset_teaches_only_what_it_annotates(train_model, tmp_path):
    relations = [(TOP, "on", BOTTOM), (SIDE, "next to", BOTTOM)]
    first = write_annotations(tmp_path / "first", annotate_with(relations[0]), SIZES)
    second = write_annotations(tmp_path / "second", annotate_with(relations[1]), SIZES)
    model = train_model(data=first, auxiliary_data=[second], **SETTINGS)
    assert [dataset.predicates for dataset in model.card.datasets] == [["on"], ["next to"]]
    # Each relation is annotated in only half of the training photos.
    scores = predict_relations(tmp_path / "model")
    assert scores.keys() == set(relations) and min(scores.values()) > 0.8


def test_datasets_with_equal_names_and_predicates_have_their_own_cards_and_metrics(train_model, tmp_path, monkeypatch):
    def annotate_one_of_two(name, rng):
        return annotate_with((TOP, "on", rng.choice([BOTTOM, SIDE])))(name, rng)

    monkeypatch.setattr(validation, "MAX_SAMPLE_PHOTOS", SIZES["val"] - 2)
    builders = annotate_one_of_two, annotate_with((TOP, "on", BOTTOM)), annotate_one_of_two
    first, *others = (write_annotations(tmp_path / f"{n}/data", build, SIZES) for n, build in enumerate(builders))
    model = train_model(data=first, auxiliary_data=others, **SETTINGS)
    assert len(model.card.datasets) == 3
    last_row = json.loads((tmp_path / "model/metrics.jsonl").read_text().splitlines()[-1])
    assert last_row["data (2) val top-5"] == last_row["data (3) val top-5"] == 100


def test_an_auxiliary_dataset_without_usable_photos_is_an_error(stacks_directory, tiny_settings, tmp_path):
    other = write_annotations(tmp_path / "other", build_stacked_scene, {"train": 1, "val": 1, "test": 1})
    recipe, dataset = load_recipe("default", tiny_settings), read_dataset(stacks_directory)
    shutil.copy(stacks_directory / "val.jsonl", other / "train.jsonl")
    with pytest.raises(VrdError, match="every training photo of other is also in val or test of stacks"):
        TrainingData(recipe, dataset, {}, [read_dataset(other)])
    write_graphs([dataset.split("train")[0].without_relations()], other / "train.jsonl")
    with pytest.raises(VrdError, match="the train split of other has no relations"):
        TrainingData(recipe, dataset, {}, [read_dataset(other)])


def test_a_batch_of_detected_objects_without_relations_has_a_finite_loss(stacks_directory, tiny_settings):
    data = TrainingData(load_recipe("default", tiny_settings | SETTINGS), read_dataset(stacks_directory), {})
    model, graph = data.create_model("new"), replace(data.examples[0].graph.without_relations(), scores=[0.9, 0.4])
    batch = model.build_batch(
        [Example(graph, torch.tensor([[0, 1]]), is_detected=True)], model.build_photo_reader(None)
    )
    words = model.encode_predicates(data.predicates), model.encode_labels(model.card.labels)
    loss = model.network.train().compute_loss(batch, *words)
    loss.backward()
    assert 0 < loss < torch.inf
    assert all(weight.grad.isfinite().all() for weight in model.network.parameters() if weight.grad is not None)
