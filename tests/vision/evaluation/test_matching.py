"""Which predicted relations are true, false or not judged."""

import random
from dataclasses import replace

import numpy as np
import pytest

from tests.vision.evaluation.metrics.cases import HAT, HORSE, MAN, build_dataset, build_graph
from vrd.scene import SceneGraph
from vrd.vision.evaluation.matching import RelationMatcher, match_objects

OTHER_BOX = (300, 300, 400, 400)


def classify_relations(predicted, annotated, *train):
    matches = RelationMatcher(build_dataset(annotated, train=train), "test").match_relations(predicted, annotated)
    return np.where(matches.is_judged, matches.is_true, None).tolist()


def test_relation_is_judged_only_if_the_dataset_could_have_annotated_it():
    annotated = build_graph("a", (MAN, "ride", HORSE), (MAN, "hold", HORSE))
    train = build_graph("b", (MAN, "feed", HORSE), (MAN, "wear", HAT))
    cases = {
        (MAN, "riding", HORSE): True,
        (MAN, "holds", HORSE): True,
        (MAN, "ride", HORSE): False,  # a duplicate
        (MAN, "feed", HORSE): False,
        (MAN, "wear", HAT): False,  # the object is not annotated
        (("man", OTHER_BOX), "ride", HORSE): None,  # the subject is not annotated
        (MAN, "near", HORSE): None,
        (MAN, "ride", HAT): None,
        (HORSE, "ride", MAN): None,
        (MAN, "ride", ("forklift", HORSE[1])): None,
    }
    assert classify_relations(build_graph("a", *cases), annotated, train) == list(cases.values())


@pytest.mark.parametrize(
    ("predicted", "annotated", "other_label", "expected"),
    [
        ("Traffic_Lights", "traffic light", "hat", True),
        ("couch", "sofa", "hat", True),
        ("sofa", "couch", "hat", True),
        ("ball", "sports ball", "hat", True),
        ("table", "dining table", "hat", True),
        ("person", "woman", "person", True),
        ("woman", "person", "hat", True),
        ("couch", "sofa", "couch", True),
        ("man", "woman", "man", False),
        ("dog", "cat", "dog", False),
    ],
)
def test_labels_match_their_synonyms_unless_the_dataset_distinguishes_them(predicted, annotated, other_label, expected):
    graphs = [build_graph("a", (HORSE, "near", (label, MAN[1]))) for label in (predicted, annotated, other_label)]
    assert classify_relations(*graphs) == [expected]


@pytest.mark.parametrize(("right", "expected"), [(250, True), (249, False)])
def test_boxes_match_from_an_iou_of_one_half_in_any_frame_size(right, expected):
    predicted = build_graph("a", (MAN, "ride", ("horse", (200, 0, right, 100)))).resized(800, 200)
    assert classify_relations(predicted, build_graph("a", (MAN, "ride", HORSE))) == [expected]


def test_highest_score_takes_the_match_and_a_repeated_annotation_is_matched_once():
    annotated = build_graph("a", (MAN, "ride", HORSE), (MAN, "riding", HORSE))
    predicted = build_graph("a", (MAN, "ride", HORSE), (MAN, "ride", ("horse", (200, 0, 290, 100))))
    assert classify_relations(replace(predicted, relation_scores=[0.1, 0.9]), annotated) == [False, True]


def test_empty_graphs():
    graph, empty = build_graph("a", (MAN, "ride", HORSE)), SceneGraph("a")
    assert classify_relations(empty, graph) == []
    assert classify_relations(graph, empty) == classify_relations(graph, empty, graph) == [None]


def test_objects_match_one_to_one_by_score_then_iou():
    annotated = SceneGraph("a", 100, 100, ["woman", "man"], [(0, 0, 50, 40), (0, 0, 50, 50)])
    predicted = SceneGraph("a", 200, 200, ["person"] * 3 + ["dog"], [(0, 0, 100, 100)] * 4, [0.2, 0.9, 0.5, 1])
    assert match_objects(predicted, annotated).tolist() == [-1, 1, 0, -1]


def build_random_graph(generator, relation_count):
    """Boxes differ only in their width, so that the IoU is the ratio of two widths."""
    objects = [(label, (0, 0, width, 10)) for label in ("dog", "hat") for width in (7, 11, 17, 29)]
    relations = [(*generator.sample(objects, 2), generator.choice(["on", "near"])) for _ in range(relation_count)]
    return build_graph("a", *dict.fromkeys((subject, predicate, target) for subject, target, predicate in relations))


def classify_with_loops(predicted, annotated):
    def compute_iou(index, other):
        low, high = sorted([predicted.boxes[index, 2], annotated.boxes[other, 2]])
        return low / high * (predicted.labels[index] == annotated.labels[other])

    unmatched = list(range(len(annotated.predicates)))
    for pair, triplet in zip(predicted.pairs, predicted.triplets(), strict=True):
        has_subject = any(compute_iou(pair[0], other) >= 0.5 for other in range(len(annotated.labels)))
        ious = {
            row: min(map(compute_iou, pair, annotated.pairs[row], strict=True))
            for row in unmatched
            if annotated.predicates[row] == triplet[1]
        }
        if is_true := max(ious.values(), default=0) >= 0.5:
            unmatched.remove(max(ious, key=ious.get))
        yield bool(is_true) if has_subject and triplet in annotated.triplets() else None


def test_random_graphs_match_as_in_a_loop_in_any_order_and_at_any_threshold():
    generator, outcomes = random.Random(0), set()
    for _ in range(100):
        predicted, annotated = build_random_graph(generator, 30), build_random_graph(generator, 6)
        expected = list(classify_with_loops(predicted, annotated))
        kept = generator.sample(range(count := generator.randint(1, len(expected))), count)
        assert classify_relations(predicted.with_relations(np.array(kept)), annotated) == [expected[i] for i in kept]
        outcomes.update(expected)
    assert outcomes == {True, False, None}
