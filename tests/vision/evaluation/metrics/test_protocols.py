import pytest

from tests.vision.evaluation.metrics.cases import (
    HAT,
    HORSE,
    MAN,
    build_dataset,
    build_graph,
    build_unannotated_relations,
    build_wrong_relations,
)
from vrd.vision.evaluation.metrics import score_graphs

RIDE, ON, WEAR = (MAN, "ride", HORSE), (MAN, "on", HORSE), (MAN, "wear", HAT)
PREDICATES = ["on", "ride", "wear"]


def score_image(task, truth, prediction):
    return score_graphs(
        build_dataset(build_graph("a", *truth), predicates=PREDICATES), "test", [build_graph("a", *prediction)], task
    )


def test_accuracy_is_reported_per_predicate_group():
    train = [build_graph("t", *[RIDE] * 1024, *[ON] * 1023)]
    data = build_dataset(build_graph("a", RIDE, ON, WEAR, (HORSE, "on", MAN)), train=train)
    # ride ranks 1st and on 5th, as duplicates count once; wear ranks 6th; the reversed pair has no prediction.
    prediction = build_graph("a", RIDE, RIDE, *build_wrong_relations(3), ON, *build_wrong_relations(5, MAN, HAT), WEAR)
    report = score_graphs(data, "test", [prediction])
    assert {metric.metric: (metric.value, metric.counted) for metric in report.figures} == {
        **{"all top-1": (25, 4), "all top-5": (50, 4), "all top-10": (75, 4)},
        **{"seen top-1": (33.33, 3), "seen top-5": (66.67, 3), "seen top-10": (66.67, 3)},
        **{"unseen top-1": (0, 1), "unseen top-5": (0, 1), "unseen top-10": (100, 1)},
        **{"rare top-1": (0, 3), "rare top-5": (33.33, 3), "rare top-10": (66.67, 3)},
        "harmonic top-5": (0, 4),
    }
    assert report.per_predicate == [
        ("on", "top-5", 50, 2, 1023),
        ("ride", "top-5", 100, 1, 1024),
        ("wear", "top-5", 0, 1, 0),
    ]
    custom_report = score_graphs(data, "test", [prediction], seen_predicates=["ride"])
    assert (custom_report["seen top-5"], custom_report["unseen top-5"], custom_report["harmonic top-5"]) == (
        100,
        33.33,
        50,
    )


def test_seen_predicates_are_the_50_most_frequent_with_alphabetical_ties():
    train = [build_graph("t", *build_wrong_relations(49) * 2, RIDE, ON)]
    report = score_graphs(build_dataset(build_graph("a", RIDE, ON), train=train), "test", [build_graph("a", ON)])
    assert (report["seen top-1"], report["unseen top-1"]) == (100, 0)


@pytest.mark.parametrize(
    ("task", "truth", "prediction", "expected"),
    [
        ("predicate", [RIDE, ON], [RIDE, ON], [50, 50, 100, 100]),
        # With k=1 a pair predicts once per relation; with all predicates, one prediction matches one relation.
        ("predicate", [RIDE, RIDE], [RIDE], [100, 100, 50, 50]),
        ("relationship", [RIDE, RIDE], [RIDE], [50, 50, 50, 50]),
        # Only annotated pairs are ranked in predicate detection.
        ("predicate", [RIDE], [*build_unannotated_relations(100), RIDE], [100, 100, 100, 100]),
        ("relationship", [RIDE], [*build_unannotated_relations(49), RIDE], [100, 100, 100, 100]),
        ("relationship", [RIDE], [*build_unannotated_relations(50), RIDE], [0, 100, 0, 100]),
        ("predicate", [RIDE, WEAR], [*build_wrong_relations(99), WEAR, RIDE], [50, 50, 0, 50]),
        ("relationship", [RIDE], [(HORSE, "ride", MAN)], [0, 0, 0, 0]),
    ],
)
def test_vrd_recall_follows_the_protocol(task, truth, prediction, expected):
    report = score_image(task, truth, prediction)
    assert [report[f"k={k} R@{top}"] for k in (1, 3) for top in (50, 100)] == expected


@pytest.mark.parametrize(
    ("subject", "both_boxes", "union_box"),
    [
        (("man", (0, 0, 50, 100)), 100, 100),
        (("man", (0, 0, 49, 100)), 0, 100),
        (("man", (0, 0, 100, 201)), 0, 0),
        (("man", (90, 90, 10, 10)), 0, 100),
        (("boy", (0, 0, 100, 100)), 0, 0),
    ],
)
def test_boxes_match_at_an_iou_of_one_half(subject, both_boxes, union_box):
    prediction = [(subject, "ride", HORSE)]
    assert score_image("relationship", [RIDE], prediction)["k=1 R@50"] == both_boxes
    assert score_image("sgdet", [RIDE], prediction)["R@50"] == both_boxes
    assert score_image("phrase", [RIDE], prediction)["k=1 R@50"] == union_box


def test_a_prediction_matches_one_relation_in_vrd_and_all_overlapping_in_visual_genome():
    def build_ride_relation(left):
        return ("man", (left, 0, left + 100, 100)), "ride", HORSE

    # IoU reaches 0.5 within 33 pixels: 20 overlaps both relations and matches 30, the only one that 60 overlaps.
    truth = [build_ride_relation(0), build_ride_relation(30)]
    assert score_image("relationship", truth, [build_ride_relation(20), build_ride_relation(60)])["k=1 R@50"] == 50
    assert score_image("relationship", truth, [build_ride_relation(60), build_ride_relation(20)])["k=1 R@50"] == 100
    assert score_image("sgdet", truth, [build_ride_relation(20)])["R@20"] == 100


def test_zero_shot_filters_only_the_truth_and_counts_a_carved_val_as_training():
    fields = {"train": [build_graph("t", RIDE)], "val": [build_graph("v", ON)], "predicates": PREDICATES}
    truth, prediction = build_graph("a", RIDE, ON, WEAR), build_graph("a", RIDE, *build_wrong_relations(48), ON, WEAR)
    given, carved = (
        score_graphs(build_dataset(truth, carved=c, **fields), "test", [prediction], "predicate")
        for c in ((), ("val",))
    )
    assert (given["zero-shot k=3 R@50"], carved["zero-shot k=3 R@50"], carved["zero-shot k=3 R@100"]) == (50, 0, 100)


def test_visual_genome_averages_over_images_then_predicates():
    truths = build_graph("a", RIDE, ON, WEAR, (HORSE, "wear", HAT)), build_graph("b", WEAR), build_graph("no relations")
    data = build_dataset(
        *truths, train=[build_graph("t", RIDE, WEAR)], predicates=[*PREDICATES, "absent"], protocol="visual-genome"
    )
    report = score_graphs(
        data, "test", [build_graph("a", RIDE, ON, WEAR), build_graph("b", *build_unannotated_relations(20), WEAR)]
    )
    # Image a recalls 2 of 4 relations with the graph constraint and 3 without; b's one relation ranks 21st.
    assert [report[name] for name in ("R@20", "R@50", "ng-R@20", "ng-R@100")] == [25, 75, 37.5, 87.5]
    # ride 1; on 0, or 1 without the constraint; wear (1/2 + 1) / 2; absent 0.
    assert (report["mR@50"], report["ng-mR@50"]) == (43.75, 68.75)
    assert (report["zero-shot R@50"], report["zero-shot ng-R@50"]) == (0, 50)
    assert report.per_predicate[0] == ("wear", "R@100", 75, 3, 1)
    assert report.figures[0] == ("Visual Genome PredCls, graph constraint", "R@20", 25, 2)
    assert report.figures[-1] == ("Visual Genome PredCls, no graph constraint", "zero-shot ng-R@100", 50, 1)


@pytest.mark.parametrize("task", ["accuracy", "predicate", "predcls"])
def test_unseen_metrics_are_omitted_without_a_training_set(task):
    metrics = [metric.metric for metric in score_image(task, [RIDE], [RIDE]).figures]
    assert metrics
    assert not [name for name in metrics if name.startswith(("zero-shot", "unseen", "rare"))]
