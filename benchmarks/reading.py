"""The default recipe's tables, as Markdown.

    python -m benchmarks.reading DATA [--table NAME]...

docs/results.md describes DATA. Text, features and models go to the workspace (`VRD_HOME`), so a second run does only
what is missing.
"""

import argparse
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from vrd import Workspace
from vrd.cli.table_output import print_markdown
from vrd.services.models import get_features_directory
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.vision.evaluation.evaluator import Evaluator
from vrd.vision.evaluation.metrics import Report
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.model.counts import Counts
from vrd.vision.model.prior import NEW_TEXT_SIMILARITY_SCALE, Prior
from vrd.vision.model.serialization import load_model
from vrd.vision.pretrained.features import FeatureCache

WITHOUT_PIXELS = Path(__file__).with_name("without-pixels.toml")
TOP_K_METRICS = ["all top-1", "all top-5"]
SMALL_DATASET = {"train": 200, "val": 50}
LEARNING_MIN_SCORE = 0.8  # The default of `vrd kb learn`.

Rows = Iterator[list[str]]


def format_metrics(report: Report, metrics: list[str]) -> list[str]:
    return [f"{report[metric]:.2f}" for metric in metrics]


def measure_unseen(workspace: Workspace, data: Path) -> Rows:
    metrics = ["seen top-5", "unseen top-5", "unseen top-10"]
    yield ["Text", *metrics]
    for name, settings in {
        "Captions and books": {},
        "Books": {"corpus": "books"},
        "None": {"prior_source": "none"},
    }.items():
        model = workspace.train(data / "flickr-relations", seen_predicates=50, **settings)
        yield [name, *format_metrics(workspace.evaluate(model, data / "flickr-relations", task="accuracy"), metrics)]


def train_vrd_model(workspace: Workspace, data: Path) -> Path:
    return workspace.train(data / "vrd", WITHOUT_PIXELS, other_data=[str(data / "vg-5k")])


def measure_vrd(workspace: Workspace, data: Path) -> Rows:
    metrics = ["k=1 R@50", "k=70 R@50", "k=70 R@100", "zero-shot k=1 R@50", "zero-shot k=70 R@50"]
    yield ["Task", *metrics]
    model, boxes = train_vrd_model(workspace, data), data / "vrd/detections_test.jsonl"
    yield ["Predicate", *format_metrics(workspace.evaluate(model, data / "vrd", task="predicate"), metrics)]
    yield [
        "Relationship",
        *format_metrics(workspace.evaluate(model, data / "vrd", task="relationship", boxes=boxes), metrics),
    ]


def measure_fine_tuning(workspace: Workspace, data: Path) -> Rows:
    """From the VRD model to a few photos of flickr-relations, which has other labels and predicates."""
    yield ["Model", *TOP_K_METRICS, "VRD k=1 R@50"]
    dataset, base = workspace.data.open(data / "flickr-relations"), train_vrd_model(workspace, data)
    subset = replace(
        dataset, splits={split: graphs[: SMALL_DATASET.get(split)] for split, graphs in dataset.splits.items()}
    )
    for name, model in {
        "The VRD model": base,
        "From scratch": workspace.train(subset, WITHOUT_PIXELS),
        "The VRD model, fine-tuned": workspace.train(subset, base=base),
    }.items():
        retained_recall = format_metrics(workspace.evaluate(model, data / "vrd", task="predicate"), ["k=1 R@50"])
        yield [
            name,
            *format_metrics(workspace.evaluate(model, dataset, task="accuracy"), TOP_K_METRICS),
            *retained_recall,
        ]


def measure_unlabelled(workspace: Workspace, data: Path) -> Rows:
    yield ["Model", *TOP_K_METRICS]
    directory = data / "flickr-relations"
    if "entities" not in set(workspace.data.list().name):
        workspace.data.add(directory / "entities-train.tar.gz", "entities", images=directory / "images")
    yield [
        "Trained on grounded captions alone",
        *format_metrics(workspace.evaluate(workspace.train("entities"), directory, task="accuracy"), TOP_K_METRICS),
    ]

    saved, dataset = load_model(SHIPPED_MODEL_DIRECTORY), workspace.data.open(directory)
    model, features = saved.relation_model, get_features_directory(workspace.store)
    yield [
        "The shipped model",
        *format_metrics(Evaluator(dataset).evaluate_model(model, features, baseline=False).model, TOP_K_METRICS),
    ]
    # What `vrd predict --boxes` and `vrd kb learn` do, on cached features.
    graphs, cache = dataset.split("val"), FeatureCache(features, model.feature_extractor)
    cache.add_photos(photos := [Path(str(dataset.find_photo(graph))) for graph in graphs])
    predictor, counts = RelationPredictor(saved, min_score=LEARNING_MIN_SCORE), Counter[tuple[str, str, str]]()
    for graph, photo in zip(graphs, photos, strict=True):
        (predicted,) = predictor([graph.without_relations()], cache.get_feature_map(photo).numpy()[None], given=True)
        counts.update(predicted.triplets())
    learned_prior = Prior(Counts.from_triplets(counts), model.vectors, NEW_TEXT_SIMILARITY_SCALE)
    model.network.set_priors(model.priors | {"predictions": learned_prior})
    name = f"The same, with its {counts.total():,} predictions on the {len(photos)} validation photos as a corpus"
    yield [
        name,
        *format_metrics(Evaluator(dataset).evaluate_model(model, features, baseline=False).model, TOP_K_METRICS),
    ]


TABLES = {
    "unseen": measure_unseen,
    "vrd": measure_vrd,
    "fine_tuning": measure_fine_tuning,
    "unlabelled": measure_unlabelled,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", action="append", choices=TABLES)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("vrd").setLevel(logging.INFO)
    with Workspace() as workspace:
        for corpus, directory in (("captions", "captions"), ("books", "gutenberg")):
            if corpus not in set(workspace.kb.stats().corpus):
                workspace.kb.ingest(options.data / directory, corpus)
        for name in options.table or TABLES:
            header, *rows = TABLES[name](workspace, options.data)
            print_markdown(header, rows, f"{name}: test split")
            print(flush=True)


if __name__ == "__main__":
    main()
