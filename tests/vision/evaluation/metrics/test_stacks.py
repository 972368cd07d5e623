import numpy as np
import pytest

from tests.vision.evaluation.metrics.cases import PROTOCOL_TASKS, build_dataset
from vrd.scene import SceneGraph
from vrd.vision.evaluation.metrics import score_graphs


def generate_random_graphs(rng, max_relations):
    """Few distinct names, boxes and scores, so that ties, duplicates, empty graphs and zero-area boxes are common."""
    for number in range(25):
        object_count = rng.integers(0, 6)
        relation_count = rng.integers(0, max_relations) if object_count else 0
        corners = rng.integers(0, 2, (object_count, 2)) * 2.2
        yield SceneGraph(
            f"{number}.jpg",
            labels=rng.choice(["man", "on"], object_count).tolist(),
            boxes=np.hstack([corners, corners + rng.choice([0, 10, 10, 10], (object_count, 1))]),
            pairs=rng.integers(0, object_count or 1, (relation_count, 2)),
            predicates=rng.choice(["on", "by", *"abcdefgh"], relation_count).tolist(),
            relation_scores=rng.integers(0, 5, relation_count),
        )


@pytest.mark.parametrize("task", PROTOCOL_TASKS)
@pytest.mark.parametrize("seed", range(3))
def test_batched_scoring_equals_per_image_scoring_in_any_order(monkeypatch, task, seed):
    rng = np.random.default_rng(seed)
    data = build_dataset(*generate_random_graphs(rng, 12), train=list(generate_random_graphs(rng, 3)))
    predictions = list(generate_random_graphs(rng, 250))
    batched_report = score_graphs(data, "test", predictions, task)
    assert any(metric.value for metric in batched_report.figures)
    monkeypatch.setattr("vrd.vision.evaluation.metrics.scoring.ROWS_PER_BATCH", 0)
    assert score_graphs(data, "test", predictions[::-1], task) == batched_report
