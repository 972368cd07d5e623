"""Compare vrd's Visual Genome metrics with SGBench's (Lorenz et al. 2024).

    pip install --no-deps sgbench    # it asks for NumPy 1, but runs on NumPy 2
    python -m benchmarks.sgbench_check DATA

DATA is a dataset, or a directory that holds one named `vg-5k`. Exits with 1 if the two disagree on images where their
definitions are the same.
"""

import argparse
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import sgbench
from sgbench.match import box_iou

from vrd.cli.output import Format, print_rows
from vrd.vision.datasets import GraphTable, read_dataset
from vrd.vision.evaluation.metrics import Task, score_graphs

RECALL_CUTOFFS = (20, 50, 100)
JITTERS = {Task.PREDCLS: 0, Task.SGDET: 0.25}


def predict_from_counts(dataset, jitter):
    """Every ordered pair's three likeliest predicates by their labels, on boxes moved by `jitter` of their size."""
    rng, counts = np.random.default_rng(0), defaultdict(Counter)
    for graph in dataset.splits["train"]:
        for subject, predicate, target in graph.triplets():
            counts[subject, target][predicate] += 1
    for graph in dataset.splits["test"]:
        pairs, predicates, scores = [], [], []
        for subject, target in permutations(range(len(graph.labels)), 2):
            table = counts[graph.labels[subject], graph.labels[target]]
            for predicate, count in table.most_common(3):
                pairs.append((subject, target))
                predicates.append(predicate)
                scores.append(count / (table.total() + 5))
        extents = np.tile(graph.boxes[:, 2:] - graph.boxes[:, :2], 2)
        boxes = graph.boxes + extents * rng.uniform(-jitter, jitter, extents.shape)
        yield replace(graph, boxes=boxes, pairs=pairs, predicates=predicates, relation_scores=scores)


def build_sgbench_inputs(dataset, cases):
    """SGBench takes numbers for names, and rankings that are already sorted and constrained."""
    labels, predicates = ({name: n for n, name in enumerate(names)} for names in (dataset.labels, dataset.predicates))

    def convert_to_arrays(graph):
        triplets = np.column_stack([graph.pairs, [predicates[name] for name in graph.predicates]]).astype(int)
        return graph.boxes, np.array([labels[label] for label in graph.labels]), triplets

    for truth, prediction in cases:
        boxes, names, triplets = convert_to_arrays(
            prediction.with_relations(np.argsort(-prediction.relation_scores, kind="stable"))
        )
        best = {}
        for row, pair in enumerate(triplets[:, :2].tolist()):
            best.setdefault(tuple(pair), row)
        yield convert_to_arrays(truth), (boxes, names, {"": triplets[list(best.values())], "ng-": triplets})


def compute_sgbench_metrics(inputs, predicates):
    results = defaultdict(list)
    for (true_boxes, true_labels, truth), (boxes, labels, rankings) in inputs:
        instances = sgbench.match_instances(true_boxes, true_labels, boxes, labels)
        for prefix, ranking in rankings.items():
            matched = sgbench.remap_triplets(instances, ranking)
            for cutoff in RECALL_CUTOFFS:
                results[f"{prefix}R@{cutoff}"].append(sgbench.recall(cutoff, False, truth, matched, predicates))
                results[f"{prefix}mR@{cutoff}"].append(sgbench.recall(cutoff, True, truth, matched, predicates))
    # Its mean recall is not a number once a predicate is absent; the field counts that predicate as 0.
    return {
        name: 100 * np.ma.masked_invalid(values).mean(axis=0, keepdims=True).filled(0).mean()
        for name, values in results.items()
    }


def is_unambiguous(truth, prediction):
    """No relation is annotated twice, and no predicted box fits two annotated ones."""
    rows = Counter(zip(map(tuple, truth.pairs.tolist()), truth.predicates, strict=True))
    matches = (box_iou(prediction.boxes, truth.boxes) >= 0.5) & (
        np.array(prediction.labels)[:, None] == np.array(truth.labels)
    )
    return max(rows.values()) == 1 and matches.sum(axis=1).max() <= 1


def build_cases(dataset, jitter):
    """Each test image that has relations, with its prediction."""
    predictions = predict_from_counts(dataset, jitter)
    return [case for case in zip(dataset.splits["test"], predictions, strict=True) if case[0].predicates]


def build_scorers(dataset, cases, task):
    """Two functions that return figures by name: vrd's, on a dataset as it is read, and SGBench's, on its arrays."""
    truths, predictions = zip(*cases, strict=True)
    subset = replace(dataset, splits={"train": dataset.splits["train"], "test": GraphTable.from_graphs(truths)})
    inputs = list(build_sgbench_inputs(dataset, cases))
    return partial(score_graphs, subset, "test", predictions, task), partial(
        compute_sgbench_metrics, inputs, len(dataset.predicates)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.data / "vg-5k" if (arguments.data / "vg-5k").exists() else arguments.data)
    rows, disagreements = [], 0
    for task, jitter in JITTERS.items():
        cases = build_cases(dataset, jitter)
        for images, chosen in (("unambiguous", [case for case in cases if is_unambiguous(*case)]), ("all", cases)):
            vrd_result, baseline_result = (scorer() for scorer in build_scorers(dataset, chosen, task))
            rows += [
                (task, images, len(chosen), name, vrd_result[name], round(value, 2))
                for name, value in baseline_result.items()
            ]
            if images == "unambiguous":
                disagreements += sum(abs(vrd_result[name] - value) > 0.0051 for name, value in baseline_result.items())
    print_rows(("task", "images", "count", "metric", "vrd", "sgbench"), rows, Format.TABLE)
    sys.exit(f"{disagreements} figures differ on unambiguous images" if disagreements else 0)


if __name__ == "__main__":
    main()
