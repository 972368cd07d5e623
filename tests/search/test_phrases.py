import random

import pytest

from vrd.errors import VrdError
from vrd.language.names import normalize_concept
from vrd.language.synonyms import read_everyday_nouns
from vrd.search.parsing import parse_phrase
from vrd.search.similarity import compute_concept_similarity, compute_predicate_similarity

LABELS = {"dog", "hot dog", "dining table", "frisbee", "building", "cat", "shirt", "red", "man", "drinking water"}
EXPECTED_PATTERNS = {
    "Man Riding A Horse?": "man / ride / horse",
    "find photos of two men who ride horses": "man / ride / horse",
    "horse ridden by a man": "man / ride / horse",
    "dog chase cat": "dog / chase / cat",
    "the man is on a horse": "man / on / horse",
    "cat in front of a tv": "cat / in front of / tv",
    "a young man in a red shirt": "man / in / shirt",
    "a black and white dog jumping over a fence": "dog / jump over / fence",
    "woman\N{RIGHT SINGLE QUOTATION MARK}s hat": "woman / have / hat",
    "hot dog on a dining table": "hot dog / on / dining table",
    "man drinking water": "man / drink / water",
    "man holding and eating a hot dog": "man / hold / hot dog, man / eat / hot dog",
    "man looking at and throwing a frisbee": "man / look at / frisbee, man / throw / frisbee",
    "dog running and catching a frisbee": "dog / catch / frisbee",
    "sports ball": "sports ball",
    "dogs": "dog",
    "building": "building",
    "building having a door": "building / have / door",
    "man airborne above a dog": "man / above / dog",
    "dog and cat": "dog, cat",
    "dog frisbee": "dog, frisbee",
    "dog or cat on a sofa": "dog or cat / on / sofa",
    "* on a table": "* / on / table",
    "man * horse": "man / * / horse",
    "man holding something": "man / hold / *",
    "one holding a ball": "* / hold / ball",
    "wearing a hat": "* / wear / hat",
    "dog running": "dog / run / *",
    "running dog": "dog / run / *",
    "person on a bike with a backpack": "person / on / bike, person / with / backpack",
    "a man holding a dog wearing a hat": "man / hold / dog, dog / wear / hat",
    "man wearing a hat and a scarf": "man / wear / hat, man / wear / scarf",
    "person without a helmet": "person / not with / helmet",
    "man who isn't wearing a shirt": "man / not wear / shirt",
    "man riding a bike without a helmet": "man / ride / bike, man / not with / helmet",
    "person with no helmet or gloves on a bike": "person / on / bike, person / not with / helmet or glove",
    "beach without people": "beach, no person",
    "dog but no cat": "dog, no cat",
    "no people": "*, no person",
}


@pytest.mark.parametrize(("phrase", "pattern"), EXPECTED_PATTERNS.items())
def test_phrase_is_parsed_into_pattern(phrase, pattern):
    assert str(parse_phrase(phrase, LABELS)) == pattern


def test_modifiers_and_numbers_are_reported_as_ignored():
    assert parse_phrase("two small dogs on a red sofa", LABELS).ignored == ["small", "red", "two"]


@pytest.mark.parametrize(
    ("phrase", "expected_hint"),
    [
        *((phrase, "man riding a horse") for phrase in ["", " \n", "*", "?!", "the of", "not"]),
        ("no man wearing a hat", "put it last"),
        ("dog, cat, cow, pig, hen and horse", "at most 5 objects"),
        ("dog " * 100_000, "at most 200 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_phrase_raises_with_hint(phrase, expected_hint):
    with pytest.raises(VrdError, match=expected_hint):
        parse_phrase(phrase)


def test_random_words_give_valid_pattern_or_error():
    rng, parsed_count = random.Random(0), 0
    words = [word for phrase in EXPECTED_PATTERNS for word in phrase.split()] + [
        ",",
        "'s",
        "\0",
        "馬",
        "7",
        "\ud800",
        "that",
    ]
    for _ in range(1000):
        try:
            pattern = parse_phrase(" ".join(rng.choices(words, k=rng.randint(1, 8))), LABELS)
        except VrdError:
            continue
        parsed_count += 1
        indices = {end for s, _, o in pattern.relations for end in (s, o)} | {a.subject or 0 for a in pattern.absences}
        assert indices <= set(range(len(pattern.entities))) and all(s != o and p for s, p, o in pattern.relations)
    assert parsed_count > 700


@pytest.mark.parametrize(
    ("requested", "ranks", "unmatched_names"),
    [
        ("man", [["man", "guy"], ["person"]], ["woman", "dog"]),
        ("animal", [["animal"], ["dog", "puppy"]], ["man", "hot dog", "teddy bear"]),
        ("bike", [["bike", "bicycle"], ["mountain bike"], ["vehicle"]], ["motorcycle", "container"]),
        ("child", [["kid"], ["girl", "boy"], ["person"]], ["woman"]),
        ("table", [["table", "dining table"], ["coffee table"], ["furniture"]], ["chair"]),
        ("person", [["person"], ["man"]], ["hot dog", "toaster", "poster", "printer", "stroller", "trailer"]),
        ("lake", [["lake"], ["water"]], ["ocean"]),
        ("jeans", [["jeans"], ["pants"]], ["shirt"]),
    ],
)
def test_concepts_rank_by_similarity(requested, ranks, unmatched_names):
    assert_ranked(
        [{compute_concept_similarity(requested, name) for name in names} for names in [*ranks, unmatched_names]]
    )


@pytest.mark.parametrize(
    ("requested", "target", "ranks", "unmatched_names"),
    [
        ("ride", "horse", [["ride", "riding"], ["ride on"], ["on"], ["sit on"]], ["feed", "next to"]),
        ("wear", "hat", [["wear", "wears"], ["in", "dress in"], ["with"], ["hold"]], ["throw"]),
        ("wear", "*", [["wear"]], ["in", "with"]),
        ("hold", "*", [["hold"], ["carry"], ["with"]], ["wear", "sit with"]),
        ("in", "snow", [["in"], ["run in"], ["run through"]], ["near"]),
        ("on", "bench", [["on", "on top of"], ["sit on"]], ["under", "in"]),
        ("jump over", "fence", [["leap over"], ["jump"], ["over"]], ["sit on"]),
        ("jump into", "pool", [["jump in"], ["in"]], ["jump out of"]),
        ("with", "helmet", [["with"], ["wear", "in", "hold"], ["near"]], []),
    ],
)
def test_predicates_rank_by_similarity(requested, target, ranks, unmatched_names):
    assert_ranked(
        [
            {compute_predicate_similarity(requested, name, target) for name in names} or {0}
            for names in [*ranks, unmatched_names]
        ]
    )


def test_everyday_nouns_match_the_names_that_they_cover():
    for noun, names in read_everyday_nouns().items():
        for name in names:
            a, b = normalize_concept(noun), normalize_concept(name)
            assert compute_concept_similarity(a, b) and compute_concept_similarity(b, a), (noun, name)


def assert_ranked(groups):
    assert all(len(group) == 1 for group in groups), groups
    weights = [weight for (weight,) in groups]
    assert weights == sorted(set(weights), reverse=True) and (weights[0], weights[-1]) == (1, 0)
