"""The contract that every network and ablation must meet, and each network's specific behavior."""

from copy import deepcopy
from dataclasses import replace
from functools import cache
from math import log

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.overrides import TorchFunctionMode

from tests.vision.speedups import disable_plots
from tests.vision.synthetic_datasets import write_stacks
from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.vision.datasets import read_dataset
from vrd.vision.evaluation.evaluator import Evaluator
from vrd.vision.evaluation.metrics import Task
from vrd.vision.images.photos import open_photo
from vrd.vision.model.batch import build_all_pairs_example
from vrd.vision.model.counts import Counts
from vrd.vision.model.networks import NETWORKS
from vrd.vision.model.networks.network import NetworkOutput
from vrd.vision.model.recipe import load_recipe
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.model.serialization import load_model
from vrd.vision.training.training_data import TrainingData

TEXT = {"books": Counts.from_triplets({("cup", "on", "book"): 5, ("box", "beneath", "lamp"): 2})}
BOXES = [[10, 10, 40, 40], [10, 40, 40, 70], [60, 50, 110, 100]]
GRAPH = SceneGraph("a.png", 120, 120, ["cup", "book", "lamp"], BOXES, [0.9, 0.5, 1.0])
# Training time grows with the size of the default network's ensemble.
QUICK_TRAINING = {
    "default": {"learning_rate": 5e-3, "members": 2},
    "ronnie": {"learning_rate": 5e-3},
    "dsr": {"learning_rate": 5e-3},
}
ABLATIONS = [
    *(("ronnie", {key: False}) for key in ("object_attention", "box_encoding", "pair_geometry", "pixels")),
    ("ronnie", {"subject_object_attention": False}),
    ("ronnie", {"prior_source": "none"}),
    *(("dsr", {"location": location}) for location in ("S1", "none")),
    *(("dsr", {"loss": loss}) for loss in ("CE", "SM")),
    ("dsr", {"appearance": "V1"}),
    ("dsr", {"semantics": False}),
    ("dsr", {"pixels": False}),
    ("dsr", {"prior_source": "none"}),
    ("default", {"pixels": False}),
    ("default", {"flips": False}),
    ("default", {"prior_source": "none"}),
]


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    disable_plots(monkeypatch)


def compute_pair_scores(model: RelationModel, graph, stacks, predicates=None, detect=True):
    read_regions = model.build_photo_reader(lambda _: open_photo(stacks / "images/test-0.png"))
    ((example, scores),) = model.score_examples(
        [build_all_pairs_example(graph)], read_regions, predicates or model.card.predicates, detect
    )
    return dict(zip(map(tuple, example.pairs.tolist()), scores.numpy(), strict=True))


class FixedRandomState(TorchFunctionMode):
    """Reseeds before every PyTorch call, so that initial weights and dropout masks do not depend on earlier draws."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            generator.manual_seed(0)
        return function(*args, **kwargs or {})


@pytest.fixture(scope="module")
def train_and_score(train_into, stacks_directory, tmp_path_factory):
    """Train for one epoch under `FixedRandomState`, and return the scores of one pair."""
    data = write_stacks(tmp_path_factory.mktemp("small"), {"train": 6, "val": 2, "test": 1})

    def compute_scores(network, **settings):
        with FixedRandomState():
            model = train_into(tmp_path_factory.mktemp(network), network, data=data, epochs=1, **settings)
        return compute_pair_scores(model, GRAPH, stacks_directory)[0, 1]

    return compute_scores


@pytest.fixture(scope="module")
def get_unablated_scores(train_and_score):
    return cache(train_and_score)


def create_untrained_model(network, stacks, tiny_settings, **settings):
    training_data = TrainingData(load_recipe(network, tiny_settings | settings), read_dataset(stacks), {})
    return training_data, training_data.create_model("new")


@pytest.mark.parametrize("network", ["default", "ronnie", "dsr"])
def test_a_network_learns_reloads_and_is_invariant_to_object_order(
    network, train_model, stacks_directory, feature_cache, tmp_path
):
    model = train_model(network, text=TEXT, prior_source="kb", epochs=6, **QUICK_TRAINING[network])
    result = Evaluator(read_dataset(stacks_directory)).evaluate_model(model, feature_cache)
    assert result.model["all top-1"] >= 90 > 60 > result.count_table["all top-1"]

    scores = compute_pair_scores(model, GRAPH, stacks_directory)
    assert all(((row > 0) & (row <= 1)).all() for row in scores.values())
    reloaded = compute_pair_scores(load_model(tmp_path / "model").relation_model, GRAPH, stacks_directory)
    reversed_graph = replace(GRAPH, labels=GRAPH.labels[::-1], boxes=GRAPH.boxes[::-1], scores=GRAPH.scores[::-1])
    reordered = compute_pair_scores(model, reversed_graph, stacks_directory)
    for (subject, target), row in scores.items():
        np.testing.assert_array_equal(reloaded[subject, target], row)
        np.testing.assert_allclose(reordered[2 - subject, 2 - target], row, rtol=1e-3)

    assert compute_pair_scores(model, SceneGraph("a.png", 120, 120), stacks_directory) == {}
    assert compute_pair_scores(model, SceneGraph("a.png", 120, 120, ["cup"], BOXES[:1]), stacks_directory) == {}
    assert len(compute_pair_scores(model, replace(GRAPH, labels=["mug", "Books", "never met"]), stacks_directory)) == 6


@pytest.mark.parametrize(("network", "ablation"), ABLATIONS, ids=str)
def test_every_ablation_trains_and_changes_the_scores(network, ablation, train_and_score, get_unablated_scores):
    scores = train_and_score(network, **ablation)
    assert np.isfinite(scores).all()
    assert not np.allclose(get_unablated_scores(network), scores)


@pytest.mark.parametrize("network", ["default", "ronnie", "dsr"])
def test_extra_random_draws_alone_do_not_change_the_scores(network, train_and_score, get_unablated_scores, monkeypatch):
    """The control for the ablation test, which would otherwise pass for a setting that has no effect."""
    expected, network_id = get_unablated_scores(network), load_recipe(network).network

    class ExtraDraws(NETWORKS[network_id]):
        def __init__(self, *args):
            torch.rand(100)
            super().__init__(*args)

        def compute_loss(self, *args):
            torch.rand(100)
            return super().compute_loss(*args)

    monkeypatch.setitem(NETWORKS, network_id, ExtraDraws)
    assert np.allclose(expected, train_and_score(network))


def test_members_sets_the_size_of_an_ensemble_in_which_every_member_counts(get_trained_model, stacks_directory):
    # Not one of ABLATIONS: members differ only in their random numbers, so under FixedRandomState they are equal.
    ensemble, single = get_trained_model("default", members=3), get_trained_model("default", members=1)
    ensemble_scores, single_scores = (
        compute_pair_scores(model, GRAPH, stacks_directory)[0, 1] for model in (ensemble, single)
    )
    assert np.isfinite(single_scores).all()
    assert not np.allclose(ensemble_scores, single_scores)
    assert (len(ensemble.network.members), len(single.network.members)) == (3, 1)
    for index in range(3):
        reduced = deepcopy(ensemble)
        del reduced.network.members[index]
        assert not np.allclose(ensemble_scores, compute_pair_scores(reduced, GRAPH, stacks_directory)[0, 1])


@pytest.mark.parametrize("network", ["default", "ronnie"])
def test_an_untrained_predicate_is_scored_by_its_embedding(network, train_model, stacks_directory):
    model = train_model(network, epochs=6, prior_source="none", **QUICK_TRAINING[network])
    scores = compute_pair_scores(model, GRAPH, stacks_directory, ["on", "beneath", "next to"], detect=False)
    assert (scores[0, 1].argmax(), scores[1, 0].argmax()) == (0, 1)


def test_dsr_gives_no_score_to_a_predicate_it_has_no_weights_for(get_trained_model, stacks_directory):
    scores = compute_pair_scores(get_trained_model("dsr"), GRAPH, stacks_directory, ["On", "beneath"])[0, 1]
    assert scores[0] > 0 == scores[1]


def test_dsr_detection_score_adds_the_log_prior_and_both_log_confidences(stacks_directory, tiny_settings):
    _, model = create_untrained_model("dsr", stacks_directory, tiny_settings, prior_source="none")
    model.card.temperature = 2.0
    output = NetworkOutput(torch.tensor([[3.0]]), torch.tensor([[log(0.25)]]))
    assert model.network.compute_log_scores(output, 2.0, detect=True).item() == pytest.approx(1.5 + log(0.25))
    given, detected = (
        torch.tensor(compute_pair_scores(model, GRAPH, stacks_directory, detect=d)[0, 1]).logit() for d in (False, True)
    )
    assert (detected - given).tolist() == pytest.approx([log(1 / 3) + log(0.9) + log(0.5)] * 3, abs=1e-5)


def test_ronnie_loss_weights_its_three_terms(stacks_directory, tiny_settings):
    training_data, model = create_untrained_model(
        "ronnie", stacks_directory, tiny_settings, pixels=False, loss_weights=[2, 3, 5], unrelated_pairs=0
    )
    network, predicates = model.network, model.encode_predicates(training_data.predicates)
    example = training_data.examples[0]
    truth = predicates.vectors[example.relations[0, 1]]
    with torch.no_grad():
        for head in (network.object_head, network.predicate_head, network.related_head, network.embedding_head):
            head.weight.zero_(), head.bias.zero_()
        network.embedding_head.bias -= truth
    loss = network.compute_loss(model.build_batch([example], model.build_photo_reader(None)), predicates, None)
    # Uniform over 4 labels, 3 predicates and related or not; the embedding has a cosine of -1 with its target.
    assert loss.item() == pytest.approx(2 * log(4) + 3 * (log(3) + log(2)) + 5 * 2, rel=1e-4)


def test_ronnie_scores_by_the_softmax_of_cosines(stacks_directory, tiny_settings):
    _, model = create_untrained_model("ronnie", stacks_directory, tiny_settings, pixels=False, head="embedding")
    vectors = torch.from_numpy(model.vectors(["on", "under"]))
    with torch.no_grad():
        model.network.embedding_head.weight.zero_()
        model.network.embedding_head.bias.copy_(7 * vectors[0])
    expected = (-cross_entropy(torch.tensor([1, vectors[0] @ vectors[1]]), torch.tensor(0))).exp().item()
    assert compute_pair_scores(model, GRAPH, stacks_directory, ["on", "under"], detect=False)[0, 1][0] == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("network", ["default", "ronnie"])
def test_objects_are_classified_from_pixels_without_seeing_their_labels(
    network, train_model, stacks_directory, feature_cache
):
    backbone = {"backbone": "facebook/dinov2-small", "backbone_weights": "", "image_size": 84}
    model = train_model(network, epochs=8, **backbone, **QUICK_TRAINING[network])
    dataset = read_dataset(stacks_directory)
    graph = dataset.splits["test"][0]
    read_regions = model.build_photo_reader(lambda _: open_photo(dataset.find_photo(graph)))
    mislabeled = build_all_pairs_example(replace(graph, labels=graph.labels[::-1]))
    assert model.classify_objects(mislabeled, read_regions, dataset.labels).labels == graph.labels
    assert Evaluator(dataset, task=Task.SGCLS).evaluate_model(model, feature_cache).model["R@20"] >= 70


@pytest.mark.parametrize(("network", "settings"), [("dsr", {}), ("ronnie", {"pixels": False})])
def test_sgcls_is_rejected_for_a_model_that_cannot_classify_objects(
    network, settings, get_trained_model, stacks_directory, feature_cache
):
    with pytest.raises(VrdError, match="with --boxes"):
        Evaluator(read_dataset(stacks_directory), task=Task.SGCLS).evaluate_model(
            get_trained_model(network, **settings), feature_cache
        )
