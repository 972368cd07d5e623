import random
from collections import Counter

import numpy as np
import pytest

from vrd.vision.model.counts import Counts
from vrd.vision.model.prior import Prior
from vrd.vision.pretrained.vectors import Vectors

TEXT = Counter(
    {
        ("man", "ride", "horse"): 600,
        ("man", "feed", "horse"): 200,
        ("girl", "feed", "horse"): 200,
        ("dog", "in front of", "house"): 300,
        ("cup", "on", "table"): 900,
    }
)
PREDICATES = ["ride", "feed", "in front of", "on"]


@pytest.fixture(scope="module")
def prior():
    return Prior(Counts.from_triplets(TEXT), Vectors("sentence-transformers/all-MiniLM-L6-v2"))


def compute_probabilities(prior: Prior, subject, target, predicates=PREDICATES):
    return prior.compute_probabilities([(subject, target)], predicates)[0].tolist()


def test_a_frequent_pair_gets_its_relative_frequencies(prior):
    assert compute_probabilities(prior, "man", "horse") == pytest.approx([0.75, 0.25, 0, 0], abs=0.005)


def test_a_label_matches_its_hyponyms_but_not_its_hypernyms(prior: Prior):
    assert compute_probabilities(prior, "person", "horse") == pytest.approx([0.6, 0.4, 0, 0], abs=0.005)
    assert prior.count_pair_mentions([("person", "horse"), ("girl", "horse"), ("horse", "man")])[:, 0].tolist() == [
        1000,
        200,
        0,
    ]


def test_dataset_spellings_match_normalized_text_names(prior):
    assert compute_probabilities(prior, "Dogs", "house", ["in the front of", "riding"]) == pytest.approx(
        [1, 0], abs=0.005
    )


def test_an_unmentioned_pair_backs_off_to_similar_pairs(prior: Prior):
    assert prior.count_pair_mentions([("mug", "desk")])[0, 0] == 0
    assert (
        compute_probabilities(prior, "mug", "desk")[3] > 0.8 and compute_probabilities(prior, "puppy", "home")[2] > 0.8
    )


def test_dataset_classes_are_not_merged():
    table = Prior(Counts.from_triplets({("tree", "wears", "hat"): 500, ("trees", "wearing", "hat"): 500}))
    assert compute_probabilities(table, "tree", "hat", ["wears", "wearing"]) == pytest.approx([1, 0], abs=0.005)
    assert compute_probabilities(table, "trees", "hat", ["wears", "wearing"]) == pytest.approx([0, 1], abs=0.005)


def test_counts_merge_and_round_trip_through_a_table():
    counts = Counts.from_triplets(TEXT)
    assert Counts(counts.to_table()).digest == counts.digest != (twice := Counts.merge_counts([counts, counts])).digest
    assert {tuple(row.values()) for row in twice.to_table().to_pylist()} == {(*key, 2 * n) for key, n in TEXT.items()}
    assert list(counts.predicates) == ["on", "ride", "feed", "in front of"]


@pytest.mark.parametrize("seed", range(5))
def test_probabilities_are_valid_and_independent_of_input_order(seed):
    rng = random.Random(seed)
    rows = [(rng.choice("abcde"), rng.choice("pqr"), rng.choice("abcde")) for _ in range(30)]
    pairs = [(s, o) for s in "abcz" for o in "adez"]
    first = Prior(Counts.from_triplets(Counter(rows))).compute_probabilities(pairs, ["p", "q", "r", "unknown"])
    second = Prior(Counts.from_triplets(Counter(rows[::-1]))).compute_probabilities(
        pairs[::-1], ["p", "q", "r", "unknown"]
    )
    assert (first > 0).all() and (first.sum(1) <= 1).all() and (first.sum(1) > 0.9).all()
    np.testing.assert_allclose(first, second[::-1], rtol=1e-5)
