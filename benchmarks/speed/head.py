"""The relation network on 100 given boxes, beside the same network run on one pair of boxes at a time."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations, islice

import numpy as np

from benchmarks.harness import BenchmarkContext, Row, time_call
from vrd.scene import SceneGraph
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.model.serialization import load_model

SAMPLED_PAIRS, FEATURE_MAP_SIDE = 100, 18


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    model, rng = load_model(SHIPPED_MODEL_DIRECTORY), np.random.default_rng(0)
    predictor = RelationPredictor(model)
    map_shape = 1, model.card.object_features, FEATURE_MAP_SIDE, FEATURE_MAP_SIDE
    feature_maps = rng.normal(size=map_shape).astype(np.float16)

    def predict_each(graphs: list[SceneGraph]) -> None:
        for graph in graphs:
            predictor([graph], feature_maps, given=True)

    for count in (10, 100):
        starts = rng.uniform(0, 400, (count, 2))
        boxes = np.hstack([starts, starts + rng.uniform(20, 240, (count, 2))])
        graph = SceneGraph("a", 640, 640, rng.choice(model.card.labels, count).tolist(), boxes)
        # A pair has only its two boxes, which spares the baseline the other objects' context. One call scores both
        # directions.
        pairs = [graph.with_objects(np.array(pair)) for pair in islice(combinations(range(count), 2), SAMPLED_PAIRS)]
        predict_each([graph])  # Loads the network.
        timing = time_call(partial(predict_each, [graph]), repeats=3)
        baseline = time_call(partial(predict_each, pairs)).scale(math.comb(count, 2) / len(pairs))
        size = f"{count} boxes, {len(model.card.predicates)} predicates"
        yield Row("Relation head", "Python", size, timing, baseline, f"pair by pair, timed on {len(pairs)} pairs")
