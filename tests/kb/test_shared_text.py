"""Text that books share counts once, and the rest of each book counts too."""

import random
from collections import Counter

from tests.kb.stores import COLOURS, read_counts, read_verified_counts
from vrd.kb.counts import read_sentence_rows
from vrd.kb.documents import remove_documents
from vrd.kb.ingest import ingest_documents
from vrd.kb.lookup import compute_corpus_sizes

SEATS = ["bench", "sofa", "chair", "stool", "bed", "floor"]
STORIES = {
    seat: [
        f"She sat on the {seat}.",
        *(f"She sat on the {seat}, and it was a long {colour} day." for colour in COLOURS),
        f"He sat on the {seat}.",
    ]
    for seat in SEATS
}


def count_seats(store):
    return {key[3]: count for key, count in read_counts(store).items()}


def test_each_story_counts_once_after_any_ingests_and_removals(store, write):
    generator, collections = random.Random(0), {}
    for _ in range(10):
        name = generator.choice("abcd") + ".txt"
        if name in collections and generator.random() < 0.5:
            remove_documents(store, [write(name, "")])
            del collections[name]
        else:
            collections[name] = generator.sample(SEATS, generator.randint(1, 4))
            ingest_documents(store, write(name, "\n\n".join(" ".join(STORIES[seat]) for seat in collections[name])))
        seats = set().union(*collections.values())
        assert count_seats(store) == {seat: len(STORIES[seat]) for seat in seats}
        sentences = [sentence for seat in seats for sentence in STORIES[seat]]
        assert Counter(row.text for row in read_sentence_rows(store)) == Counter(sentences)
        assert [(size.sentences, size.words) for size in compute_corpus_sizes(store)] == [
            (len(sentences), len(" ".join(sentences).split()))
        ] * bool(seats)
    assert read_verified_counts(store) == read_counts(store)


def test_a_respelled_sentence_is_shared_and_a_revised_one_is_not(store, write):
    text = " ".join(STORIES["bench"])
    revised = text.replace("grey", "gray").replace("bench, and it was a long white", "sofa, and it was a long white")
    ingest_documents(
        store, [write("long.txt", f"{text} It was the end."), write("revised.txt", revised.replace(",", ";"))]
    )
    assert count_seats(store) == {"bench": 12, "sofa": 1}


def test_a_book_that_adds_only_a_title_is_an_edition(store, write):
    text = " ".join(STORIES["bench"])
    ingest_documents(store, [write("long.txt", f"{text} Tom rode a horse."), write("titled.txt", f"THE END\n\n{text}")])
    assert [(size.documents, size.editions) for size in compute_corpus_sizes(store)] == [(1, 1)]


def test_an_isolated_shared_sentence_counts_in_both_books(store, write):
    first, second = STORIES["bench"], [*STORIES["sofa"][:5], STORIES["bench"][3], *STORIES["sofa"][5:]]
    ingest_documents(store, [write("first.txt", " ".join(first)), write("second.txt", " ".join(second))])
    assert count_seats(store) == {"bench": 13, "sofa": 12}
