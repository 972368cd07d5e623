"""`vrd train --from`, on multilabel models and on a model of vrd 0.1."""

import random
import shutil
from pathlib import Path

import pytest

from tests.vision.speedups import disable_plots, share_exported_graphs
from tests.vision.synthetic_datasets import build_stacked_scene, write_annotations, write_stacks
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.images.photos import open_photo
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.model.serialization import load_model
from vrd.vision.training import score_calibration
from vrd.vision.training.fine_tuning import Rehearsal, build_fine_tuning_recipe, extend_base_predicates
from vrd.vision.training.training_data import TrainingData

RELEASED_FIXTURES = Path(__file__).parents[2] / "formats/0.1"


@pytest.fixture(scope="module")
def base_directory(train_into, tmp_path_factory):
    """A model with pixels, whose second dataset has no photos."""
    directory = tmp_path_factory.mktemp("base")
    other = write_annotations(directory / "other", build_stacked_scene, {"train": 20, "val": 4, "test": 1})
    train_into(directory / "model", auxiliary_data=[other], members=1, learning_rate=5e-3)
    return directory / "model"


@pytest.fixture
def fine_tune(vrd, monkeypatch):
    disable_plots(monkeypatch)
    share_exported_graphs(monkeypatch)

    def run_command(base, data, *settings):
        outcome = vrd("train", "--from", base, "--data", data, *(f"--set={setting}" for setting in settings))
        assert outcome.status == 0, outcome.err
        return Path(outcome.out.strip())

    return run_command


def build_site_scene(name, rng):
    """A bolt in a crate or far from it: new labels and predicates."""
    x, is_inside = rng.randint(0, 30), rng.random() < 0.5
    boxes = [[x + 15, 75, x + 25, 85] if is_inside else [x + 70, 5, x + 80, 15], [x, 60, x + 40, 100]]
    predicates = ["inside" if is_inside else "far from"]
    return SceneGraph(name, 120, 120, ["bolt", "crate"], boxes, pairs=[(0, 1)], predicates=predicates)


def compute_top_relation_accuracy(model_directory, data):
    """The fraction of the test photos whose top relation is the annotated one or its inverse."""
    annotated = read_dataset(data).split("test")
    graphs = RelationPredictor(load_model(model_directory))([graph.without_relations() for graph in annotated], None)
    hit_count = 0
    for graph, truth in zip(graphs, annotated, strict=True):
        ((subject, predicate, target),) = truth.triplets()
        inverse = target, {"on": "under", "under": "on"}.get(predicate), subject
        hit_count += graph.triplets()[:1] in (truth.triplets(), [inverse])
    return hit_count / len(graphs)


def test_base_predicates_keep_their_indices_under_a_new_spelling():
    extended = extend_base_predicates(["on", "ride", "wear"], ["weld", "riding", "rides", "wears", "wear"])
    assert extended == ["on", "riding", "wear", "weld", "rides", "wears"]


def test_new_predicates_are_learned_and_the_base_predicates_are_retained(
    base_directory, fine_tune, stacks_directory, tmp_path
):
    site = write_annotations(tmp_path / "site", build_site_scene, {"train": 32, "val": 2, "test": 20})
    tuned = fine_tune(base_directory, site, "pixels=false")
    assert compute_top_relation_accuracy(tuned, site) >= 0.9
    assert compute_top_relation_accuracy(tuned, stacks_directory) >= 0.9
    card, base = load_model(tuned).card, load_model(base_directory).card
    assert card.datasets[0].predicates == ["far from", "inside", "next to", "on", "under"]
    assert card.datasets[1:] == base.datasets[1:] and not card.datasets[0].has_pixels


@pytest.mark.parametrize("predicate", ["on", "inside"])
def test_rehearsal_penalizes_a_raised_direct_logit_of_a_base_or_a_new_predicate(
    predicate, base_directory, tmp_path, monkeypatch
):
    site = write_annotations(tmp_path / "site", build_site_scene, {"train": 8, "val": 1, "test": 1})
    base = load_model(base_directory).relation_model
    data = TrainingData(build_fine_tuning_recipe(base.recipe, {"pixels": False}), read_dataset(site), {}, base=base)
    model = data.create_model("new")
    batch, run_network = model.build_batch(data.examples[:], model.build_photo_reader(None)), model.run_network

    def compute_loss(logit_offset):
        def run_with_offset(*inputs):
            output = run_network(*inputs)
            output.direct[:, data.predicates.index(predicate)] += logit_offset
            return output

        monkeypatch.setattr(model, "run_network", run_with_offset)
        return Rehearsal(model, base).compute_loss(batch, model.encode_predicates(data.predicates), random.Random(0))

    assert compute_loss(10) > compute_loss(0) + 1


@pytest.mark.parametrize(("val_count", "is_kept"), [(0, True), (9, True), (10, False)])
def test_the_base_calibration_is_kept_unless_val_is_large_enough(
    val_count, is_kept, base_directory, fine_tune, tmp_path, monkeypatch
):
    monkeypatch.setattr(score_calibration, "MIN_RECALIBRATION_RELATIONS", 10)
    sizes = {"train": 3} | ({"val": val_count, "test": 1} if val_count else {})
    site = write_annotations(tmp_path / "site", build_site_scene, sizes)
    assert len(read_dataset(site).splits["val"]) == val_count
    card = load_model(fine_tune(base_directory, site, "pixels=false", "epochs=1")).card
    base = load_model(base_directory).card
    assert card.temperature == base.temperature != 1
    assert (card.calibration == base.calibration) == is_kept


def test_a_model_without_pixels_can_be_fine_tuned_with_them(train_model, fine_tune, tiny_settings, tmp_path):
    train_model(pixels=False, epochs=1, members=1)
    data = write_stacks(tmp_path / "new", {"train": 4, "val": 1, "test": 1}, seed=4)
    settings = "pixels=true", f"backbone_weights={tiny_settings['backbone_weights']}", "epochs=1"
    model = load_model(fine_tune(tmp_path / "model", data, *settings))
    dataset, predictor = read_dataset(data), RelationPredictor(model)
    graph = dataset.split("test")[0]
    maps = model.backbone([open_photo(data / "images" / name) for name in ("test-0.png", "val-0.png")])
    first, second = (predictor.score_pairs(graph.without_relations(), feature_map).direct for feature_map in maps)
    assert (first != second).any()


def test_a_released_model_is_fine_tuned_as_its_own_network(fine_tune, tmp_path):
    base = shutil.copytree(RELEASED_FIXTURES / "default", tmp_path / "released")
    site = write_annotations(tmp_path / "site", build_site_scene, {"train": 32, "val": 2, "test": 20})
    model = load_model(fine_tune(base, site, "pixels=false", "learning_rate=5e-3"))
    assert model.recipe.network == "default" and not model.exported
    assert model.card.calibration == load_model(base).card.calibration
    predictor, graphs = RelationPredictor(model), read_dataset(site).split("test")
    predicted = predictor([graph.without_relations() for graph in graphs], None)
    assert [graph.predicates[:1] for graph in predicted] == [graph.predicates for graph in graphs]
