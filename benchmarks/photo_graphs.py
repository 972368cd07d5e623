"""The accuracy and calibration of default `vrd predict` on the everyday and actions datasets, as Markdown.

    python -m benchmarks.photo_graphs DATA SCORER OUTPUT [--split test] [--model DIR] [--photos N]

SCORER is an independent Python script: `SCORER everyday|actions TRUTH.jsonl GRAPHS.jsonl` prints a JSON object of
percentages. The graphs and the scorer's full reports are kept in the directory OUTPUT.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.harness import BenchmarkContext
from vrd.cli.table_output import print_markdown
from vrd.io.scene_files import read_graphs, write_graphs
from vrd.vision.datasets import Dataset, read_dataset
from vrd.vision.evaluation.matching import RelationMatcher

BIN_COUNT = 10


def predict_and_score(dataset: Dataset, name: str, options: argparse.Namespace) -> dict[str, Any]:
    """The scorer's report on a prediction in an empty workspace, with the command's wall time."""
    annotations = dataset.split(options.split)[: options.photos]
    graphs_file = options.output / f"{name}-{options.split}.jsonl"
    arguments = [*map(dataset.find_photo, annotations), *(["--model", options.model] if options.model else [])]
    with TemporaryDirectory() as scratch:
        bench = BenchmarkContext(options.data, Path(scratch))
        timing = bench.run_vrd(bench.create_directory(), "predict", *arguments, "--format", "jsonl", output=graphs_file)
        truth_file = options.data / name / f"{options.split}.jsonl"
        if options.photos:
            write_graphs(annotations, truth_file := bench.scratch / truth_file.name)
        output = subprocess.check_output([sys.executable, options.scorer, name, truth_file, graphs_file])
    report = json.loads(output) | {"photos": len(annotations), "seconds": timing.seconds}
    graphs_file.with_suffix(".report.json").write_text(json.dumps(report, indent=2))
    return report


def compute_reliability(dataset: Dataset, split: str, graphs_file: Path) -> Iterator[list[str]]:
    """For each score bin: the number of judged relations, their mean score, and the share that is true."""
    matcher, scores, is_true = RelationMatcher(dataset, split), [], []
    annotations = {Path(graph.image).stem: graph for graph in dataset.split(split)}
    for graph in read_graphs(graphs_file):
        matches = matcher.match_relations(graph, annotations[Path(graph.image).stem])
        scores += graph.relation_scores[matches.is_judged].tolist()
        is_true += matches.is_true[matches.is_judged].tolist()
    bins = np.digitize(scores, np.arange(1, BIN_COUNT) / BIN_COUNT)
    for index in np.unique(bins):
        score, share = (100 * np.array(values)[bins == index].mean() for values in (scores, is_true))
        bounds = f"{index / BIN_COUNT:.1f} to {(index + 1) / BIN_COUNT:.1f}"
        yield [bounds, str((bins == index).sum()), f"{score:.1f}", f"{share:.1f}", f"{share - score:+.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "scorer", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", help="a model's directory, in place of the shipped model")
    parser.add_argument("--photos", type=int, metavar="N", help="use only the first N photos of each dataset")
    options = parser.parse_args()
    if not options.scorer.is_file():
        parser.error(f"the scorer {options.scorer} is not a file")
    options.output.mkdir(parents=True, exist_ok=True)
    datasets = {name: read_dataset(options.data / name) for name in ("everyday", "actions")}
    reports = {name: predict_and_score(dataset, name, options) for name, dataset in datasets.items()}
    everyday, actions = reports.values()
    figures = {
        "everyday: recall": everyday["recall"],
        "everyday: mean recall over predicate families": everyday["mean recall"],
        "everyday: object recall": everyday["object recall"],
        "everyday: photos with a relation": 100 - everyday["empty"],
        "everyday: relations per photo": everyday["relations a photo"],
        "actions: F1": actions["F1"],
        "actions: precision": actions["precision"],
        "actions: recall": actions["recall"],
        "actions: mean F1 over verbs": actions["mean F1"],
    } | {f"{name}: seconds for {report['photos']} photos": report["seconds"] for name, report in reports.items()}
    rows = [[name, f"{value:.1f}"] for name, value in figures.items()]
    print_markdown(["Measure", "Result"], rows, f"vrd predict on the {options.split} splits")
    rows = list(
        compute_reliability(datasets["actions"], options.split, options.output / f"actions-{options.split}.jsonl")
    )
    print()
    print_markdown(
        ["Score", "Relations", "Mean score", "True", "Difference"], rows, "Reliability on actions, in percent"
    )


if __name__ == "__main__":
    main()
