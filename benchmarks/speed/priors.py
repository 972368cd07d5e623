"""Priors for every pair of 2,000 labels, beside one SQL query for each pair."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from sqlalchemy import bindparam, select

from benchmarks.harness import BenchmarkContext, Row, Timing, time_call
from benchmarks.stores import LABELS, PREDICATES, Setup, add_counts, iterate_setups, pad_names
from vrd.bridge.priors import read_text_counts
from vrd.kb.counts import read_count_table
from vrd.store import Store
from vrd.store.sql.text_tables import triplet_counts
from vrd.vision.model.prior import Prior

SAMPLE = 40_000
PAIRS_PER_CALL = 10_000


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    sizes = [(200, 100_000)] if bench.small else [(200, 100_000), (2_000, 10_000_000)]
    for setup in iterate_setups():
        for labels, mentions in sizes:
            with setup.create_store(bench.create_directory()) as store:
                yield from _measure_store(setup, store, pad_names(LABELS, "thing", labels), mentions)


def _measure_store(setup: Setup, store: Store, labels: Sequence[str], mentions: int) -> Iterator[Row]:
    size = f"{len(labels):,} labels, {mentions:,} generated mentions of {add_counts(store, mentions):,} triplets"
    all_pairs = list(product(labels, labels))
    pairs = [all_pairs[index] for index in np.random.default_rng(0).choice(len(all_pairs), SAMPLE, replace=False)]
    scale = len(all_pairs) / SAMPLE
    del all_pairs
    baseline = time_call(lambda: _query_each_pair(store, pairs)).scale(scale)
    note = f"Baseline: a look-up by key in the table of counts for each pair; scaled from {SAMPLE:,} pairs"
    yield Row(
        f"Counts of all pairs ({setup.name})",
        "Python",
        size,
        time_call(lambda: read_count_table(store)),
        baseline,
        note,
    )

    priors: list[Prior] = []
    built = time_call(lambda: priors.extend(map(Prior, read_text_counts(store).values())))
    note = "Ready to be asked for any pair, as training and prediction use it"
    yield Row(f"A prior from those counts ({setup.name})", "Python", size, built, baseline, note)

    def query_prior() -> None:
        for start in range(0, SAMPLE, PAIRS_PER_CALL):
            priors[0].compute_probabilities(pairs[start : start + PAIRS_PER_CALL], PREDICATES)

    priors[0].compute_probabilities(
        list(zip(labels, labels, strict=True)), PREDICATES
    )  # what it does once must not be scaled
    total = Timing(built.seconds + time_call(query_prior).scale(scale).seconds, built.peak_mb)
    note = f"With smoothing over {len(PREDICATES)} predicates, which the baseline lacks; scaled from the same pairs"
    yield Row(f"That prior, asked for every pair ({setup.name})", "Python", size, total, baseline, note)


def _query_each_pair(store: Store, pairs: Sequence[tuple[str, str]]) -> None:
    counts = triplet_counts.c
    query = select(counts.predicate, counts["count"])
    query = query.where(counts.subject == bindparam("subject"), counts.object == bindparam("object"))
    with store.read() as connection:
        for subject, target in pairs:
            connection.execute(query, {"subject": subject, "object": target}).all()
