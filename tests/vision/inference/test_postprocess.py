"""From a network's scores to the printed relations, on hand-made scores."""

import numpy as np
import pytest
from scipy.special import logit

from vrd.scene import SceneGraph
from vrd.vision.inference.choices import Choices
from vrd.vision.inference.postprocess import MAX_RELATIONS, SHORT_GRAPH_RELATIONS, select_relations
from vrd.vision.inference.scoring import PairScores
from vrd.vision.inference.truth import OpenRelations, TruthEstimator
from vrd.vision.model.card import Calibration, DatasetCard, ModelCard
from vrd.vision.pretrained.vectors import Vectors

PREDICATES = ["ride", "near", "sit astride", "eat"]
DIRECTIONS = {"ride": [1, 0, 0], "near": [0, 1, 0], "sit astride": [0.95, 0, 0.31], "eat": [0, 0, 1]}
VECTORS = Vectors("none", "", {name: np.array(vector) for name, vector in DIRECTIONS.items()})
CALIBRATION = Calibration(min_score=0.5, confident_score=0.7)


def build_graph(labels, rows=(), side=30, score=1.0):
    """`rows` are (subject, predicate, object, score)."""
    boxes = [[index, 0, index + side, side] for index in range(len(labels))]
    relations = [(row[0], row[2]) for row in rows], [row[1] for row in rows], [row[3] for row in rows]
    return SceneGraph("a", 100, 100, labels, boxes, [score] * len(labels), *relations)


def select_rows(labels, covered_rows, open_rows, priorities=None, given=False):
    priorities = np.array(priorities or [0.1] * len(open_rows))
    open_relations = OpenRelations(build_graph(labels, open_rows), None, priorities)
    graph = select_relations(build_graph(labels, covered_rows), open_relations, CALIBRATION, given)
    assert graph.labels == labels
    rows = zip(graph.pairs.tolist(), graph.predicates, graph.relation_scores.tolist(), strict=True)
    return [(subject, predicate, target, score) for (subject, target), predicate, score in rows]


def test_a_pair_has_several_covered_predicates_but_no_inverse_and_no_generic_one():
    covered = [(0, "hold", 1, 0.8), (0, "eat", 1, 0.6)]
    assert select_rows(["person", "sandwich"], covered, [(0, "have", 1, 0.9), (1, "near", 0, 0.95)]) == covered
    assert select_rows(["person", "sandwich"], covered, [(0, "wrap", 1, 0.7)])[1] == (0, "wrap", 1, 0.7)


def test_a_pair_has_one_open_predicate_which_a_weak_covered_one_does_not_displace():
    rows = select_rows(["person", "bench"], [(0, "sit on", 1, 0.2)], [(0, "near", 1, 0.8), (1, "near", 0, 0.75)])
    assert rows == [(0, "near", 1, 0.8), (0, "sit on", 1, 0.2)]


@pytest.mark.parametrize(("label", "predicate", "score"), [("tree", "near", 0.6), ("leg", "have", 0.95)])
def test_a_weak_or_anatomical_relation_only_fills_a_short_graph(label, predicate, score):
    labels, weak = ["person", label, *["cup"] * SHORT_GRAPH_RELATIONS], (0, predicate, 1, score)
    confident = [(0, "near", index, 0.8) for index in range(2, len(labels))]
    assert weak in select_rows(labels, [], [weak, *confident[1:]])
    assert select_rows(labels, [], [weak, *confident]) == confident
    assert weak in select_rows(labels, [], [weak, *confident], given=True)


def test_a_full_graph_prefers_covered_relations_and_then_priority_to_score():
    labels = [f"thing {index}" for index in range(30)]
    covered, rows = [(0, "hold", 1, 0.5)], [(0, "near", index, 1 - index / 1000) for index in range(2, 30)]
    priorities = [index / 100 for index in range(2, 30)]
    assert select_rows(labels, covered, rows, priorities) == rows[1 - MAX_RELATIONS :] + covered
    assert select_rows(labels, covered, rows, priorities, given=True) == rows + covered


def test_a_repeated_triplet_does_not_fill_a_graph():
    windows = [(index, "on", 0, 0.9) for index in range(2, 32)]
    rows = select_rows(["building", "tree", *["window"] * 30], [], [*windows, (1, "near", 0, 0.8)])
    assert len(rows) == MAX_RELATIONS and rows[-1] == (1, "near", 0, 0.8)


def create_estimator(datasets=(), offered=PREDICATES):
    """`datasets` are (subjects, objects, predicates)."""
    cards = [DatasetCard(name="", has_pixels=False, subjects=s, objects=o, predicates=p) for s, o, p in datasets]
    return TruthEstimator(ModelCard(dataset="", datasets=cards), Choices(PREDICATES, offered, VECTORS))


def build_scores(*probabilities, direct=None):
    """The scores of the pair (0, 1), with a row of `probabilities` for each dataset."""
    related = np.full((len(probabilities), 1), 0.5, np.float32)
    return PairScores(np.array([[0, 1]]), related, np.array(probabilities, np.float32)[:, None], direct)


def score_open_relation(probabilities, offered=PREDICATES, **objects):
    graph = build_graph(["man", "horse"], **objects)
    relations = create_estimator(offered=offered).list_open_relations(graph, build_scores(probabilities)).graph
    return relations.predicates[0], relations.relation_scores[0]


def test_an_open_score_rises_with_synonyms_and_object_scores():
    predicate, score = score_open_relation([0.4, 0.3, 0.3, 0])
    assert predicate == "ride" and score > score_open_relation([0.4, 0.3, 0, 0.3])[1]
    assert score > 0.5 > score_open_relation([0.4, 0.3, 0.3, 0], score=0.6)[1]


def test_a_restricted_predicate_list_keeps_its_spelling_and_inflates_no_score():
    assert score_open_relation([0, 0, 1, 0], ["riding"]) == ("riding", pytest.approx(0.95, abs=0.05))
    assert score_open_relation([1, 0, 0, 0], ["eat"]) == ("eat", 0)


def test_the_first_dataset_decides_only_the_relations_that_it_annotates():
    everything = ["person"], ["horse", "camel"], PREDICATES
    estimator = create_estimator([(["person"], ["horse"], ["ride", "eat"]), everything])
    scores = build_scores([1, 0, 0, 0.1], [1, 0, 0, 0], direct=logit(np.array([[0.2, 0.9, 0.9, 0.6]])))
    horse, camel = build_graph(["woman", "horses"]), build_graph(["woman", "camel"])
    covered, _ = estimator.list_covered_relations(horse, scores, 10)
    assert covered.predicates == ["eat", "ride"] and covered.relation_scores == pytest.approx([0.6, 0.2])
    assert estimator.list_open_relations(horse, scores).graph.relation_scores == 0
    assert not estimator.list_covered_relations(camel, scores, 10)[0].predicates
    assert estimator.list_open_relations(camel, scores).graph.relation_scores > 0.9


def test_a_dataset_that_lacks_a_label_does_not_choose_the_predicate():
    estimator = create_estimator([([], [], []), (["person"], ["horse"], []), (["person"], ["cake"], [])])
    scores = build_scores([0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1])
    graphs = (build_graph(["person", label]) for label in ("horse", "cake"))
    assert [estimator.list_open_relations(graph, scores).graph.predicates for graph in graphs] == [["ride"], ["eat"]]
