"""Sample texts, and helpers that read a store's knowledge base."""

import itertools
from collections import Counter

from vrd.kb.counts import read_count_table
from vrd.kb.lookup import compute_corpus_sizes

CAPTIONS = (
    "image,caption\n1.jpg,A man riding a horse.\n2.jpg,Two men are riding horses.\n3.jpg,A man feeding a horse.\n"
    "4.jpg,A dog on a sofa.\n"
)
COLOURS = ["red", "green", "blue", "white", "black", "grey", "brown", "yellow", "pink", "purple"]
STORY = [
    f"She sat on the {bench_colour} bench, and it was a long {day_colour} day."
    for bench_colour, day_colour in itertools.product(COLOURS, COLOURS)
]


def read_counts(store, *selection):
    return {(*key,): count for *key, count in map(dict.values, read_count_table(store, *selection).to_pylist())}


def read_verified_counts(store):
    """The counts, after asserting that they equal the sums of the mentions and the graph's edges."""
    table = read_counts(store)
    mention_totals = Counter()
    for *key, count in store.run_sql(
        "SELECT corpus, subject, predicate, object, count FROM mentions WHERE counted"
    ).rows:
        mention_totals[tuple(key)] += count
    edges = store.run_cypher(
        "MATCH (s:Concept)-[p:PREDICATE]->(o:Concept) RETURN p.corpus, s.name, p.name, o.name, p.count"
    )
    assert table == mention_totals == {tuple(row[:4]): row[4] for row in edges.rows}
    return table


def read_snapshot(store):
    """The stored state without document ids, which depend on the order of ingest."""
    documents = "SELECT corpus, path, title, method, sentences, words, triplets, counted FROM documents ORDER BY 1, 2"
    sizes = [next(iter(store.run_sql(f"SELECT count(*) FROM text_{name}").rows)) for name in ("sentences", "triplets")]
    return read_verified_counts(store), compute_corpus_sizes(store), list(store.run_sql(documents).rows), sizes
