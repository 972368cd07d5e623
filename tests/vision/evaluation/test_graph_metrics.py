"""The metrics of the task `graph`, against values computed by hand."""

import random
from dataclasses import replace

import pytest

from tests.vision.evaluation.metrics.cases import HAT, HORSE, MAN, build_dataset, build_graph
from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.vision.evaluation.graph_metrics import MISS_CAUSES, score_printed_graphs

DOG, SADDLE = ("dog", (300, 300, 400, 400)), ("saddle", (220, 0, 280, 30))
ANNOTATED = build_graph(
    "a", (MAN, "ride", HORSE), (MAN, "feed", HORSE), (MAN, "wear", HAT), (HORSE, "wear", SADDLE), (MAN, "feed", DOG)
)
DATASET = build_dataset(ANNOTATED, train=[build_graph("t", (MAN, "lead", HORSE), (MAN, "wearing", HAT))])
CANDIDATES = {
    (MAN, "riding", HORSE): 0.9,  # true
    (MAN, "lead", HORSE): 0.8,  # false
    (HAT, "near", HORSE): 0.7,  # not judged
    (MAN, "wear", HAT): 0.5,  # true
    (MAN, "feed", DOG): 0.4,  # true, but not printed
}
PREDICTED = replace(build_graph("a", *CANDIDATES), relation_scores=list(CANDIDATES.values()))


def test_figures():
    report = score_printed_graphs(DATASET, "test", [PREDICTED], min_score=0.5)
    assert {figure.metric: (figure.value, figure.counted) for figure in report.figures} == {
        "precision": (66.67, 3),
        "recall": (40, 5),
        "F1": (50, 5),
        "AP": (48.33, 5),  # (1/1 + 2/3 + 3/4) / 5
        "mean precision": (66.67, 3),
        "mean recall": (50, 3),
        "mean F1": (55.56, 3),
        "mean AP": (66.67, 3),
        "missed: object not found": (20, 5),  # the saddle
        "missed: pair not chosen": (20, 5),  # the dog
        "missed: wrong predicate": (20, 5),  # feeding the horse
        "object recall": (80, 5),
        "relations per photo": (4, 1),
        "photos with a relation": (100, 1),
        "not judged": (25, 4),
    }


def test_per_predicate_rows():
    rows = {}
    for row in score_printed_graphs(DATASET, "test", [PREDICTED], min_score=0.5).per_predicate:
        rows.setdefault((row.predicate, row.relations, row.in_training), []).append(row.value)
    # precision, recall, F1, AP, the three miss causes, judged
    assert list(rows.items()) == [
        (("feed", 2, 0), [0, 0, 0, 50, 0, 50, 50, 0]),
        (("wear / wearing", 2, 1), [100, 50, 66.67, 50, 50, 0, 0, 1]),
        (("ride", 1, 0), [100, 100, 100, 100, 0, 0, 0, 1]),
        (("lead", 0, 1), [0, 0, 0, 0, 0, 0, 0, 1]),
    ]


def test_relation_in_the_opposite_direction_is_a_wrong_predicate():
    dataset = build_dataset(build_graph("a", (MAN, "on", HORSE)))
    report = score_printed_graphs(dataset, "test", [build_graph("a", (HORSE, "under", MAN))])
    assert (report["missed: wrong predicate"], report["not judged"], report["precision"]) == (100, 100, 0)


def test_ap_does_not_depend_on_the_order_of_equal_scores():
    relations = [(MAN, "ride", HORSE), (MAN, "lead", HORSE)]
    graphs = [replace(build_graph("a", *order), relation_scores=None) for order in (relations, relations[::-1])]
    assert [score_printed_graphs(DATASET, "test", [graph])["AP"] for graph in graphs] == [10, 10]


def test_images_without_relations_are_scored_and_excluded_ones_are_not():
    graphs = {name: build_graph(name, (MAN, "ride", HORSE)) for name in "abcd"}
    dataset = build_dataset(graphs["a"], graphs["b"].without_relations(), graphs["c"], graphs["d"])
    report = score_printed_graphs(dataset, "test", [graphs[name] for name in "abd"], excluded_images=["d"])
    assert (report.missing, report.left_out) == (["c"], ["d"])
    assert report["precision"] == report["recall"] == report["missed: object not found"] == 50
    assert report["photos with a relation"] == 66.67


def test_invalid_input_is_rejected():
    with pytest.raises(VrdError, match="fractions of the photo"):
        score_printed_graphs(DATASET, "test", [replace(PREDICTED.resized(1, 1), width=0, height=0)])
    with pytest.raises(VrdError, match="no relations to score"):
        score_printed_graphs(build_dataset(SceneGraph("a")), "test", [PREDICTED])


def test_threshold_equals_truncating_the_graphs_and_every_miss_has_one_cause():
    generator = random.Random(0)

    def build_random_graph(image, relation_count):
        pairs = [generator.sample([MAN, HORSE, HAT, DOG], 2) for _ in range(relation_count)]
        graph = build_graph(image, *((subject, generator.choice(["on", "near"]), target) for subject, target in pairs))
        return replace(graph, relation_scores=[round(generator.random(), 1) for _ in pairs])

    for _ in range(30):
        dataset = build_dataset(*(build_random_graph(image, generator.randint(1, 5)) for image in "abc"))
        candidates, threshold = [build_random_graph(image, generator.randint(0, 9)) for image in "abc"], 0.5
        printed = [graph.with_relations(graph.relation_scores >= threshold) for graph in candidates]
        report = score_printed_graphs(dataset, "test", candidates, threshold)
        for figure in score_printed_graphs(dataset, "test", printed).figures:
            assert figure.value <= report[figure.metric] if "AP" in figure.metric else figure in report.figures
        assert report["AP"] == score_printed_graphs(dataset, "test", candidates)["AP"]
        assert report["recall"] + sum(report[f"missed: {cause}"] for cause in MISS_CAUSES) == pytest.approx(
            100, abs=0.03
        )
        perfect = score_printed_graphs(dataset, "test", dataset.split("test"))
        assert perfect["recall"] == perfect["mean recall"] == 100
