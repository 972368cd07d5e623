import re
from dataclasses import replace

import numpy as np
import pytest

from tests.vision.evaluation.metrics.cases import HAT, HORSE, MAN, PROTOCOL_TASKS, build_dataset, build_graph
from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.vision.evaluation.metrics import score_graphs

RIDE, ON = (MAN, "ride", HORSE), (MAN, "on", HORSE)


def test_missing_images_are_misses_and_excluded_ones_are_not_scored():
    data = build_dataset(*(build_graph(name, RIDE) for name in ("a.jpg", "b.jpg", "c.jpg")))
    predictions = [build_graph("C:\\photos\\a.jpg", RIDE), build_graph("c.jpg", ON), build_graph("other.jpg", ON)]
    report = score_graphs(data, "test", predictions, excluded_images={"old/c.jpg", "unknown.jpg"})
    assert (report["all top-1"], report.missing, report.left_out) == (50, ["b.jpg"], ["c.jpg"])


def test_directories_disambiguate_equal_file_names():
    data = build_dataset(
        build_graph("x/1.jpg", RIDE), build_graph("y/1.jpg", ON), train=[build_graph("train/1.jpg", ON)]
    )
    predictions = [build_graph("/home/y/1.jpg", ON), build_graph("x/1.jpg", RIDE), build_graph("train/1.jpg", ON)]
    assert score_graphs(data, "test", predictions, excluded_images=["train/1.jpg"]).figures[0][2:] == (100, 2)
    with pytest.raises(VrdError, match="could be"):
        score_graphs(data, "test", [build_graph("1.jpg", ON)])


@pytest.mark.parametrize(
    ("split", "names", "excluded_images", "cause"),
    [
        ("test", ["a.jpg", "photos/a.jpg"], [], "'a.jpg' twice"),
        ("test", ["a"], [], "none of the 1 predicted images.*like 'a.jpg'"),
        ("test", ["a.jpg"], ["a.jpg"], "no relations once 1 images that were trained on are left out"),
        ("dev", ["a.jpg"], [], "it has: test"),
    ],
)
def test_unscorable_predictions_are_rejected(split, names, excluded_images, cause):
    with pytest.raises(VrdError, match=cause):
        score_graphs(
            build_dataset(build_graph("a.jpg", RIDE)),
            split,
            [build_graph(name, RIDE) for name in names],
            excluded_images=excluded_images,
        )


def test_image_names_match_across_unicode_normalization_forms():
    report = score_graphs(
        build_dataset(build_graph("caf\u00e9.jpg", RIDE)), "test", [build_graph("cafe\u0301.jpg", RIDE)]
    )
    assert report["all top-1"] == 100


def test_normalized_boxes_require_an_image_size_of_one():
    truth = build_graph("a", RIDE)
    assert score_graphs(build_dataset(truth), "test", [truth.resized(1, 1)])["all top-1"] == 100
    with pytest.raises(VrdError, match="fractions of the photo"):
        score_graphs(build_dataset(truth), "test", [replace(truth, boxes=truth.boxes / 400)])


def test_equal_scores_keep_the_order_of_the_file():
    data = build_dataset(build_graph("a", RIDE))
    for order, expected in (((RIDE, ON), 100), ((ON, RIDE), 0)):
        assert (
            score_graphs(data, "test", [replace(build_graph("a", *order), relation_scores=None)])["all top-1"]
            == expected
        )


@pytest.mark.parametrize("task", PROTOCOL_TASKS)
def test_rescaled_and_rounded_predictions_still_match(task):
    shirt = ("shirt", (1, 1, 101, 101))
    truth = build_graph("a", RIDE, (shirt, "near", HAT))
    small = truth.resized(90, 57)
    assert (
        score_graphs(build_dataset(truth), "test", [replace(small, boxes=small.boxes.round())], task).figures[0].value
        == 100
    )


def build_random_graph(rng, image, relations):
    corners = np.arange(12).reshape(6, 2) * 10
    return SceneGraph(
        image,
        labels=["man", "man", "dog", "dog", "hat", "man"],
        boxes=np.hstack([corners, corners + 150]),
        pairs=rng.integers(0, 6, (relations, 2)),
        predicates=rng.choice(list("abcdefghijkl"), relations).tolist(),
        relation_scores=rng.random(relations),
    )


@pytest.mark.parametrize("task", PROTOCOL_TASKS)
@pytest.mark.parametrize("seed", range(3))
def test_metrics_are_bounded_monotonic_in_k_and_order_invariant(task, seed):
    rng = np.random.default_rng(seed)
    data = build_dataset(
        *(build_random_graph(rng, name, 8) for name in "abcdef"), train=[build_random_graph(rng, "t", 40)]
    )
    predictions = [build_random_graph(rng, name, 300) for name in "abcdef"]
    report = score_graphs(data, "test", predictions, task)
    series = {}
    for metric in report.figures:
        series.setdefault(re.sub(r"\d+$", "", metric.metric), []).append(metric.value)
    assert all(0 <= values[0] <= values[-1] <= 100 and values == sorted(values) for values in series.values())
    assert any(0 < values[0] < values[-1] for values in series.values())

    def shuffle_graph(prediction):
        order = rng.permutation(6)
        labels = [prediction.labels[index] for index in order]
        permuted = replace(
            prediction, labels=labels, boxes=prediction.boxes[order], pairs=order.argsort()[prediction.pairs]
        )
        return permuted.with_relations(rng.permutation(300))

    assert score_graphs(data, "test", map(shuffle_graph, predictions[::-1]), task) == report
    data.splits["test"] = data.splits["test"][::-1]
    assert score_graphs(data, "test", predictions, task) == report


@pytest.mark.parametrize("task", PROTOCOL_TASKS)
@pytest.mark.parametrize("seed", range(3))
def test_the_ground_truth_scores_100(task, seed):
    rng = np.random.default_rng(seed)
    truths = [build_random_graph(rng, name, 15) for name in "abcdef"]
    # With one predicate a pair and under 20 relations an image, every figure can reach 100.
    truths = [truth.with_relations(np.unique(truth.pairs, axis=0, return_index=True)[1]) for truth in truths]
    report = score_graphs(build_dataset(*truths, train=[build_random_graph(rng, "t", 9)]), "test", truths, task)
    assert {metric.value for metric in report.figures + report.per_predicate} == {100}


@pytest.mark.parametrize("task", PROTOCOL_TASKS)
def test_an_empty_prediction_scores_zero(task):
    report = score_graphs(build_dataset(build_graph("a", RIDE)), "test", [SceneGraph("a")], task)
    assert {metric.value for metric in report.figures} == {0}
