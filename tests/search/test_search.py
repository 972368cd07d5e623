import json
import random
import shlex
import subprocess
import sys
from datetime import date
from itertools import product

import pytest

from tests.search.scenes import build_photo
from tests.store.examples import assert_graph_equals_sql
from vrd.errors import VrdError
from vrd.search.ranking import FALLBACK_MATCH_COUNT, search_by_phrase
from vrd.store.scenes.writing import store_annotations, store_predictions

embedded = pytest.mark.parametrize("setup", ["embedded"], indirect=True)


def search_ids(store, phrase, **options):
    """Return the ids of the hits, with objects-only hits in parentheses."""
    return " ".join(
        f"({hit.id})" if hit.objects_only else hit.id for hit in search_by_phrase(store, phrase, **options).hits
    )


@pytest.fixture
def rider_store(store):
    photos = [
        build_photo("exact", "man/ride/horse", taken="2024-05-31T23:59:00+02:00", metadata={"site": "north"}),
        build_photo("ride-on", "men/riding on/horses", taken="2024-06-01T00:00:00", metadata={"site": "south"}),
        build_photo("person", "person/ride/horse", score=0.9, metadata={"site": "north", "camera": 'it\'s "7"'}),
        build_photo("sit-on", "man/sit on/horse", taken="2023-12-31T12:00:00"),
        build_photo("feed", "man/feed/horse", metadata={"site": "north"}),
        build_photo("backwards", "horse/ride/person"),
        build_photo("woman", "woman/ride/horse"),
        build_photo("dog", "dog/next to/horse"),
    ]
    store_predictions(store, "model", photos)
    return store


def test_ranking_wildcards_and_filters(rider_store):
    result = search_by_phrase(rider_store, "man riding a horse")
    assert search_ids(rider_store, "man riding a horse") == "exact ride-on person sit-on (feed) (backwards)"
    assert (result.matches, result.total, result.source) == (4, 6, "model")
    assert result.hits[1].relations == [("man", "riding on", "horse", 0.5)]
    assert [hit.score for hit in result.hits] == sorted({hit.score for hit in result.hits}, reverse=True)
    assert search_ids(rider_store, "man riding a horse", min_score=result.hits[2].score) == "exact ride-on person"

    assert search_ids(rider_store, "dogs") == "dog"
    assert search_ids(rider_store, "animal beside an animal") == "dog"
    assert search_ids(rider_store, "* feeding *") == "feed"
    assert search_ids(rider_store, "woman * horse") == "woman person (backwards)"
    assert search_ids(rider_store, "dog or woman") == "dog woman backwards person"

    for filters, names in [
        ({"where": {"site": "north"}}, "exact person (feed)"),
        ({"where": {"site": "north", "camera": 'it\'s "7"'}}, "person"),
        ({"where": {"site": "east"}}, ""),
        ({"since": "2024"}, "exact ride-on"),
        ({"since": "2024-05-31 23:59", "until": date(2024, 5, 31)}, "exact"),
        ({"until": "2024-05"}, "exact sit-on"),
    ]:
        assert search_ids(rider_store, "man riding a horse", **filters) == names, filters


def test_scores_rank_matches_and_a_pair_may_have_several_predicates(store):
    photos = [
        build_photo("both", "person/hold/sandwich", "person/eat/sandwich", score=0.6),
        build_photo("doubtful", "person/hold/sandwich", score=0.35),
        build_photo("certain", "person/carry/sandwich", score=0.95),
        build_photo("two", "person/hold/sandwich", "person#2/eat/sandwich"),
    ]
    store_predictions(store, "model", photos)
    assert search_ids(store, "person holding a sandwich") == "certain both two doubtful"
    assert search_ids(store, "person holding and eating a sandwich") == "both (certain) (doubtful) (two)"
    assert search_ids(store, "person not eating a sandwich") == "certain doubtful two"
    assert_graph_equals_sql(store)


@embedded
def test_either_detector_is_searched_by_the_labels_of_the_other(store):
    store_predictions(store, "old", [build_photo("a", "sports ball/on/dining table")])
    store_predictions(store, "new", [build_photo("a", "ball/on/table")])
    for source, phrase in product(["old", "new"], ["sports ball on a dining table", "ball on a table", "dining table"]):
        assert search_ids(store, phrase, source=source) == "a", (source, phrase)


def test_relations_and_absences_bind_to_one_subject(store):
    photos = [
        build_photo("both", "person/ride/bicycle", "person/wear/backpack", "person/in/helmet"),
        build_photo("apart", "person/ride/bicycle", "person#2/wear/backpack", "person#2/wear/helmet"),
        build_photo("bare", "person/ride/bicycle", "person/near/dog"),
        build_photo("parked", "bicycle"),
    ]
    store_predictions(store, "model", photos)
    assert search_ids(store, "person on a bike with a backpack") == "both (apart)"
    assert search_ids(store, "person without a helmet") == "bare apart"
    assert search_ids(store, "person not riding a bike") == "apart"
    assert search_ids(store, "bike without people") == "parked"
    assert search_ids(store, "no people") == "parked"
    assert search_ids(store, "man and woman") == "apart"
    assert search_ids(store, "person on a bike but no dog") == "apart both"
    unknown = search_by_phrase(store, "person without a scarf")
    assert unknown.total == 3 and "every photo is without one" in unknown.notes[0]


def test_search_matches_brute_force_on_random_graphs(store):
    """Ladybug 0.21 and 0.22 fail this: they lose rows along a chain of edges."""
    rng, labels, predicates = random.Random(0), ["cup", "book", "lamp"], ["on", "under", "behind"]
    object_names = [f"{label}#{number}" for label in labels for number in range(2)]
    graphs = {
        f"p{number}": {(s, rng.choice(predicates), o) for s, o in (rng.sample(object_names, 2) for _ in range(7))}
        for number in range(400)
    }
    store_predictions(store, "model", [build_photo(name, *map("/".join, sorted(g))) for name, g in graphs.items()])

    def find_subjects(graph, subject, predicate, target):
        return {s for s, p, o in graph if s.startswith(subject) and p == predicate and o.startswith(target)}

    for _ in range(4):
        (a, b, c), (p, q) = rng.sample(labels, 3), rng.choices(predicates, k=2)
        for phrase, combine in [
            (f"{a} {p} a {b}", lambda first, _: first),
            (f"a {a} {p} a {b} and {q} a {c}", set.intersection),
            (f"a {a} {p} a {b} and not {q} a {c}", set.difference),
        ]:
            expected = {
                name for name, g in graphs.items() if combine(find_subjects(g, a, p, b), find_subjects(g, a, q, c))
            }
            hits = search_by_phrase(store, phrase, limit=400).hits
            assert expected and {hit.id for hit in hits if not hit.objects_only} == expected, phrase


@embedded
def test_pages_concatenate_to_full_result(rider_store):
    all_hits = search_by_phrase(rider_store, "man riding a horse").hits
    for size in (1, 3, 4):
        pages = [
            search_by_phrase(rider_store, "man riding a horse", limit=size, offset=start) for start in range(0, 9, size)
        ]
        assert [hit for page in pages for hit in page.hits] == all_hits
        assert {page.total for page in pages} == {6}
    store_predictions(
        rider_store, "model", [build_photo(f"more{number}", "man/ride/horse") for number in range(FALLBACK_MATCH_COUNT)]
    )
    last = search_by_phrase(rider_store, "man riding a horse", offset=FALLBACK_MATCH_COUNT + 3)
    assert (last.total, [hit.id for hit in last.hits]) == (FALLBACK_MATCH_COUNT + 4, ["sit-on"])


@embedded
def test_one_source_is_searched(rider_store):
    store_annotations(rider_store, "truth", [build_photo("dog", "man/ride/horse", "cat")])
    assert "dog" not in search_ids(rider_store, "man riding a horse")
    assert search_ids(rider_store, "horse and no cat").count("dog") == 1
    assert search_ids(rider_store, "man riding a horse", source="truth") == "dog"
    store_predictions(rider_store, "newer", [build_photo("feed", "man/ride/horse")])
    assert search_ids(rider_store, "man riding a horse") == "feed"


def test_printed_query_runs_and_contains_no_user_input(rider_store, vrd):
    special_text = "it's $x"
    store_predictions(
        rider_store, "model", [build_photo("odd", f"man/{special_text}/horse", metadata={special_text: special_text})]
    )
    options = ["man with a horse", "--where", f"{special_text}={special_text}"]
    (hit,) = json.loads(vrd("search", *options, "--format", "json").out)
    assert hit["relations"] == [{"subject": "man", "predicate": special_text, "object": "horse", "score": 0.5}]
    printed = vrd("search", *options, "--cypher").out.split("\nvrd ")[0]
    _, *command = shlex.split(printed.replace("\\\n", ""))
    assert not any(word in command[1] for word in ("man", "horse", special_text, "model"))
    (row,) = json.loads(vrd(*command, "--format", "json").out)
    assert (row["path"], row["score"]) == (hit["path"], hit["score"])


@embedded
def test_command_reports_pattern_notes_and_errors(rider_store, vrd):
    outcome = vrd("search", "tall", "man", "feeding", "a", "horse", "--limit", "2")
    assert "man / feed / horse: 1 matching" in outcome.err and "Not searched for: tall" in outcome.err
    assert [line.partition(".jpg")[2].strip() for line in outcome.out.splitlines()[2:]] == [
        "man / feed / horse",
        "objects only",
    ]
    assert "did you mean 'horse'?" in vrd("search", "man on a hosre").err
    for options, expected_message in [
        (["--since", "May"], "2024-05-31"),
        (["--until", "2024-02-30"], "not a time"),
        (["--since", "2024-05-31T10:00:00+02:00"], "time zone"),
        (["--where", "site"], "KEY=VALUE"),
        (["--where", "site=North"], "did you mean site=north"),
        (["--where", "place=north"], "camera, site"),
        (["--where", "site=\udcff"], "text"),
        (["--where", "site=north", "--where", "site=south"], "one value"),
        (["--source", "other"], "model"),
        (["--limit", 10**30], "limit"),
        ([", man, woman and child"], "at most 3"),
    ]:
        outcome = vrd("search", "person", *options)
        assert (outcome.status, outcome.out) == (1, "") and expected_message in outcome.err, options


@embedded
def test_empty_workspace_error_suggests_predict(store):
    with pytest.raises(VrdError, match="vrd predict"):
        search_by_phrase(store, "dog")


@embedded
def test_search_imports_neither_torch_nor_spacy(rider_store):
    command = [sys.executable, "-X", "importtime", "-m", "vrd", "search", "dog"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "/photos/dog.jpg" in process.stdout
    assert not {line.rpartition(" ")[2] for line in process.stderr.splitlines()} & {"torch", "spacy"}
