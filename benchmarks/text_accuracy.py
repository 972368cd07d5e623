"""How good each extractor's triplets are, as Markdown.

    python benchmarks/text_accuracy.py DATA [--share 0.1]

DATA holds `factual/dev.csv`, `flickr-relations/`, `gutenberg/` and `captions/`. Needs the `bench` extra. The priors and
the cost of skipping are measured on a random share of the books and captions, the same for both extractors.
"""

import argparse
import random
import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import simplemma
from text_speed import documents

from vrd.cli.table_output import print_markdown
from vrd.kb.extraction.extractors import extract_batch
from vrd.kb.extraction.neural.examples import read_factual
from vrd.kb.extraction.options import ExtractionMethod, Extractor, KeepMode
from vrd.kb.triplets import TextKind, Triplet
from vrd.language.names import get_hypernyms, normalize_concept, normalize_predicate
from vrd.store.sql.bulk import split_batches
from vrd.vision.datasets import read_dataset

# Plurals that the lemmatiser reads as verbs or leaves alone.
SINGULARS = {
    word: normalize_concept(word) for word in ["calves", "halves", "knives", "leaves", "people", "shelves", "skis"]
}

Extractions = list[tuple[str, Triplet]]


def extract_counted_triplets(texts: list[str], kind: TextKind, method: ExtractionMethod) -> Extractions:
    found = (
        (text, triplets)
        for batch in split_batches(texts)
        for text, triplets in zip(batch, extract_batch(batch, kind, method), strict=True)
    )
    return [(text, triplet) for text, triplets in found for triplet in triplets if not triplet.flags]


def normalize_relation(relation: tuple[str, str, str]) -> tuple[str, ...]:
    """Head nouns and predicate as lemmas, by a lemmatiser that is not ours."""
    tokenized = (re.sub(r":\d+", "", part).lower().split() for part in relation)
    subject, predicate, target = (
        [simplemma.lemmatize(SINGULARS.get(w, w), "en").lower() for w in p] for p in tokenized
    )
    return subject[-1], " ".join(word for word in predicate if word not in ("be", "the", "a")), target[-1]


def compute_factual_scores(file: Path, method: ExtractionMethod) -> list[float]:
    """Micro precision, recall and F1."""
    rows, found = read_factual(file), defaultdict(set)
    for caption, triplet in extract_counted_triplets([caption for caption, _ in rows], TextKind.CAPTIONS, method):
        found[caption].add(normalize_relation(triplet.to_plain_form()))
    pairs = [(found[caption], set(map(normalize_relation, relations))) for caption, relations in rows]
    correct_count, predicted_count, expected_count = (
        sum(sizes) for sizes in zip(*((len(f & g), len(f), len(g)) for f, g in pairs), strict=True)
    )
    return [
        correct_count / predicted_count,
        correct_count / expected_count,
        2 * correct_count / (predicted_count + expected_count),
    ]


def compute_prior_top_5(found: Extractions, truth: list[tuple[str, str, str]]) -> float:
    """How often a count table alone has the true predicate among its five: by the pair, then the object, then all."""

    def get_contexts(subject: str, target: str) -> list[tuple[str, ...]]:
        subject, target = (
            "person" if "person" in get_hypernyms(name) else name.split()[-1] for name in (subject, target)
        )
        return [(subject, target), (target,), ()]

    tables: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for _, triplet in found:
        for context in get_contexts(triplet.subject, triplet.object):
            tables[context][triplet.predicate] += 1

    def rank_predicates(subject: str, target: str) -> list[str]:
        ranked = (name for context in get_contexts(subject, target) for name, _ in tables[context].most_common(5))
        return list(dict.fromkeys(ranked))[:5]

    return fmean(
        normalize_predicate(p) in rank_predicates(normalize_concept(s), normalize_concept(o)) for s, p, o in truth
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--share", type=float, default=0.1)
    options = parser.parse_args()
    rng, texts = random.Random(1), {}
    for kind, directory in [(TextKind.CAPTIONS, "captions"), (TextKind.BOOKS, "gutenberg")]:
        all_texts = [text for document in documents(options.data / directory) for text in document]
        texts[kind] = rng.sample(all_texts, round(len(all_texts) * options.share))
    truth = [row for graph in read_dataset(options.data / "flickr-relations").splits["val"] for row in graph.triplets()]

    rows = []
    for extractor in Extractor:
        method = ExtractionMethod(extractor)
        found = {kind: extract_counted_triplets(sample, kind, method) for kind, sample in texts.items()}
        metrics = compute_factual_scores(options.data / "factual" / "dev.csv", method)
        metrics += [compute_prior_top_5(triplets, truth) for triplets in found.values()]
        rows.append([extractor, *(f"{100 * metric:.1f}" for metric in metrics), f"{len(found[TextKind.BOOKS]):,}"])
        if extractor is ExtractionMethod.extractor:
            books = found[TextKind.BOOKS]
    columns = ["precision", "recall", "F1", "captions' prior", "books' prior", "books' triplets"]
    print_markdown(["extractor", *columns], rows, "FACTUAL dev, and top-5 accuracy on flickr-relations val (%)")

    unskipped = extract_counted_triplets(texts[TextKind.BOOKS], TextKind.BOOKS, ExtractionMethod(keep=KeepMode.ALL))
    kept, every = (Counter((text, triplet[:3]) for text, triplet in found) for found in (books, unskipped))
    print(f"Skipping keeps {(kept & every).total():,} of the {every.total():,} counted triplets that --keep all finds.")


if __name__ == "__main__":
    main()
