"""Recall@10 of `vrd search` on flickr-relations, against matching on object labels alone, as Markdown.

    python -m benchmarks.search_recall DATA [--features DIR] [--model DIR] [--split test] [--queries N]

The stored graphs are a model's predictions on the annotated boxes. Each query is a true triplet of the split, put in
words, and its relevant photos are those that are annotated with that very triplet.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory

import numpy as np
import torch

from vrd.cli.table_output import print_markdown
from vrd.errors import VrdError
from vrd.language.lexicon import load_word_list
from vrd.language.names import normalize_concept
from vrd.language.word_classes import PREPOSITIONS
from vrd.scene import SceneGraph
from vrd.search.ranking import search_by_phrase
from vrd.services.models import open_model
from vrd.services.relation_setup import create_relation_predictor
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.scenes.writing import StoredPhoto, store_predictions
from vrd.store.sql.bulk import split_batches
from vrd.vision.datasets import Dataset, read_dataset
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.pretrained.features import FeatureCache

TOP_K = 10

Triplet = tuple[str, str, str]


def predict_graphs(
    relater: RelationPredictor, dataset: Dataset, graphs: Sequence[SceneGraph], features: Path
) -> Iterator[SceneGraph]:
    photos = [dataset.find_photo(graph) for graph in graphs]
    cached = FeatureCache(features, relater.model.relation_model.feature_extractor)
    cached.add_photos(photos)
    for batch in split_batches(zip(graphs, photos, strict=True), 50):
        grids = torch.stack([cached.get_feature_map(photo) for _, photo in batch]).numpy()
        yield from relater([graph.without_relations() for graph, _ in batch], grids, given=True)


def group_photos_by_triplet(graphs: Sequence[SceneGraph]) -> dict[Triplet, set[str]]:
    found = defaultdict(set)
    for graph in graphs:
        for subject, predicate, target in graph.triplets():
            found[normalize_concept(subject), predicate, normalize_concept(target)].add(graph.image)
    return found


@cache
def get_participles() -> dict[str, str]:
    return {
        verb: form
        for form, verb in load_word_list("verbs").items()
        if form.endswith("ing") and verb not in PREPOSITIONS
    }


def format_phrase(triplet: Triplet) -> str:
    subject, predicate, target = triplet
    first, *rest = predicate.split()
    return " ".join([subject, get_participles().get(first, first), *rest, "a", target])


def count_photos_with_labels(concepts: dict[str, list[str]], triplet: Triplet) -> int:
    subject, _, target = triplet
    return sum(names.count(subject) > (subject == target) and target in names for names in concepts.values())


def search_photos(store: Store, triplet: Triplet) -> set[str]:
    try:
        return {hit.path for hit in search_by_phrase(store, format_phrase(triplet), limit=TOP_K).hits}
    except VrdError:  # a phrase that cannot be read finds nothing
        return set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--features", type=Path, default=Settings.from_environment().home / "features")
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--split", default="test")
    parser.add_argument("--queries", type=int, default=200, help="how many to draw of each kind")
    options = parser.parse_args()
    dataset = read_dataset(options.data / "flickr-relations")
    graphs = dataset.split(options.split)
    relevant = group_photos_by_triplet(graphs)
    concepts = {graph.image: list(map(normalize_concept, graph.labels)) for graph in graphs}
    candidates = {triplet: count_photos_with_labels(concepts, triplet) for triplet in sorted(relevant)}
    kinds = {
        f"more than {TOP_K} photos have both labels": [
            triplet for triplet, photos in candidates.items() if photos > TOP_K
        ],
        f"{TOP_K} or fewer have": [triplet for triplet, photos in candidates.items() if photos <= TOP_K],
    }
    rows, overall = [], np.zeros(2)
    with TemporaryDirectory() as home, Store(Settings(Path(home))) as store:
        model = open_model(store, options.model)
        stored = predict_graphs(create_relation_predictor(store, model), dataset, graphs, options.features)
        store_predictions(store, model.card.name, (StoredPhoto(graph.image, graph.image, graph) for graph in stored))
        for kind, triplets in kinds.items():
            search_recalls, labels = [], []
            for triplet in random.Random(0).sample(triplets, min(options.queries, len(triplets))):
                photos = relevant[triplet]
                search_recalls.append(100 * len(search_photos(store, triplet) & photos) / min(len(photos), TOP_K))
                # Labels cannot order the photos that have both, so this is the mean over all orders.
                labels.append(100 * len(photos) * min(1, TOP_K / candidates[triplet]) / min(len(photos), TOP_K))
            error = stdev(a - b for a, b in zip(search_recalls, labels, strict=True)) / len(search_recalls) ** 0.5
            gain = f"{mean(search_recalls) - mean(labels):+.1f} ± {error:.1f}"
            rows.append(
                [
                    kind,
                    f"{len(search_recalls)} of {len(triplets):,}",
                    f"{mean(search_recalls):.1f}",
                    f"{mean(labels):.1f}",
                    gain,
                ]
            )
            overall += np.array([mean(search_recalls), mean(labels)]) * len(triplets) / len(relevant)
    rows.append(["all, weighted", f"{len(relevant):,}", *(f"{x:.1f}" for x in overall), f"{overall @ [1, -1]:+.1f}"])
    caption = f"Recall@{TOP_K} in percent: {model.card.name} on {len(graphs):,} {options.split} photos"
    print_markdown(["Queries where", "Triplets", "Search", "Labels alone", "Difference"], rows, caption)


if __name__ == "__main__":
    main()
