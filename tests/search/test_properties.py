"""Property tests on seeded random phrases, both grammatical and malformed."""

import random

import pytest

from tests.search.scenes import build_photo
from tests.special_characters import SPECIAL_STRINGS
from tests.store.examples import EQUIVALENT_QUERIES, assert_graph_equals_sql, run_sql
from vrd.errors import VrdError
from vrd.search import ranking
from vrd.search.parsing import MAX_ENTITIES, parse_phrase
from vrd.search.ranking import search_by_phrase
from vrd.search.vocabulary import get_vocabulary
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.scenes.writing import open_scene_transaction, remove_scenes, store_predictions
from vrd.store.sql.schema import scenes

embedded = pytest.mark.parametrize("setup", ["embedded"], indirect=True)

LABELS = ["man", "woman", "person", "dog", "horse", "hat", "hot dog", "one", "back"]
PREDICATES = ["on", "riding", "near", "with", "wearing", "next to", "in front of", "has"]
FUNCTION_WORDS = (
    "* * , 's a the and and or no not without but that of is by ridden two black white photos find something it"
)
WORDS = [*LABELS * 3, *PREDICATES * 2, *FUNCTION_WORDS.split()]
MALFORMED_TOKENS = [*SPECIAL_STRINGS[:-2], "\0", "\udcff", "İ", "ß", "²", "-", "n't", "...", "1e999", "\u200b"]


def generate_phrase(rng):
    if rng.random() < 0.4:
        steps = [f"{rng.choice([*PREDICATES, '*', 'and', 'without'])} {rng.choice([*LABELS, '*'])}" for _ in "ab"]
        return " ".join([rng.choice(LABELS), *steps[: rng.randint(1, 2)]])
    return " ".join(rng.choice(MALFORMED_TOKENS if rng.random() < 0.1 else WORDS) for _ in range(rng.randint(0, 8)))


def populate_store(store):
    rng, object_names = random.Random(0), [f"{label}#{number}" for label in LABELS for number in range(2)]

    def generate_statements():
        sampled_names = rng.sample(object_names, 5)
        return [f"/{rng.choice(PREDICATES)}/".join(rng.sample(sampled_names, 2)) for _ in range(5)]

    store_predictions(
        store, "model", [build_photo(f"p{n}", *generate_statements(), score=rng.random()) for n in range(30)]
    )


def run_search(store, text):
    try:
        result = search_by_phrase(store, text)
    except VrdError as error:
        assert "Cypher" not in str(error) and "did not finish" not in str(error), text
        return str(error)
    return result.total, result.notes, [hit._replace(score=round(hit.score, 9)) for hit in result.hits]


def test_random_phrase_is_parsed_or_rejected():
    rng, parsed_count = random.Random(0), 0
    for text in (generate_phrase(rng) for _ in range(1500)):
        try:
            pattern = parse_phrase(text, LABELS)
        except VrdError:
            continue
        indices = [end for s, _, o in pattern.relations for end in (s, o)] + [a.subject or 0 for a in pattern.absences]
        assert max(indices, default=0) < len(pattern.entities) <= MAX_ENTITIES + 1 and str(pattern), text
        parsed_count += 1
    assert parsed_count > 1000


def test_backends_agree_and_search_writes_nothing(store, tmp_path):
    populate_store(store)
    rng = random.Random(1)
    texts = [generate_phrase(rng) for _ in range(16)]
    before = [sorted(run_sql(store, query)) for query in EQUIVALENT_QUERIES.values()]
    outcomes = [run_search(store, text) for text in texts]
    assert sum(isinstance(item, tuple) and item[0] > 0 for item in outcomes) > 6
    assert [sorted(run_sql(store, query)) for query in EQUIVALENT_QUERIES.values()] == before
    assert_graph_equals_sql(store)
    if store.settings.neo4j_url:
        with Store(Settings(tmp_path / "other")) as embedded_store:
            populate_store(embedded_store)
            assert [run_search(embedded_store, text) for text in texts] == outcomes


def test_combinatorial_phrase_times_out(store, monkeypatch):
    people = [f"person#{number}" for number in range(45)]
    store_predictions(
        store, "model", [build_photo("crowd", *(f"{a}/near/{b}" for a in people for b in people if a < b))]
    )
    monkeypatch.setattr(ranking, "DEFAULT_TIMEOUT_SECONDS", 0.5)
    with pytest.raises(VrdError, match=r"did not finish \(stopped .*\); name fewer"):
        search_by_phrase(store, " near ".join(["person"] * 5))
    assert search_by_phrase(store, "person near a person").total == 1


@embedded
def test_timeout_does_not_change_result(store, monkeypatch):
    populate_store(store)
    unlimited = search_by_phrase(store, "man near a dog")
    monkeypatch.setattr(ranking, "MAX_BINDINGS_WITHOUT_TIMEOUT", 0)
    assert unlimited.hits and search_by_phrase(store, "man near a dog", timeout=60) == unlimited


@embedded
def test_vocabulary_reflects_removal_before_graph_update(store):
    store_predictions(store, "model", [build_photo("a", "dog"), build_photo("b", "cat")])
    store.update_graph()
    assert "cat" in get_vocabulary(store, "model").concepts
    with open_scene_transaction(store) as connection:
        remove_scenes(connection, scenes.c.image_id == "b")
    assert "cat" not in get_vocabulary(store, "model").concepts
