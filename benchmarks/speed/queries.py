"""The manual's Cypher and `vrd search` over 1M relations, beside the same queries on an open connection."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import neo4j

from benchmarks.harness import BenchmarkContext, Row, Timing, time_call
from benchmarks.speed.writeback import fill_store
from benchmarks.stores import RELATIONS_PER_PHOTO, Setup, add_counts, connect_to_graph, iterate_setups
from vrd.errors import VrdError
from vrd.search.ranking import search_by_phrase
from vrd.store import Store
from vrd.store.graph.engine import QueryRequest
from vrd.store.graph.ladybug_query import run_query

DOCS = Path(__file__).parents[2] / "docs"
PHRASES = ["man riding a horse", "dog near a car", "person on a bicycle with a backpack", "person without a helmet"]
MENTIONS_PER_CORPUS = 100_000
REPEATS = 3


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    photos = 2_000 if bench.small else 100_000
    for setup in iterate_setups():
        with (yield from fill_store(bench, setup, photos)) as store:
            for corpus in ("books", "captions"):
                add_counts(store, MENTIONS_PER_CORPUS, corpus, project=True)
            yield from _measure_store(bench, setup, store, f"{photos * RELATIONS_PER_PHOTO:,} relations")


def read_documented_queries() -> Iterator[tuple[str, str]]:
    """Each Cypher query of the manual, with the heading or sentence that leads to it."""
    for page in ("queries.md", "recipes.md"):
        title = ""
        text = (DOCS / page).read_text(encoding="utf-8")
        for heading, sentence, query in re.findall(r"^#+ ([^\n]+)|^([^\n]+):$|^```cypher\n(.*?)```", text, re.M | re.S):
            title = heading or sentence or title
            if query:
                yield title, query


def _measure_store(bench: BenchmarkContext, setup: Setup, store: Store, size: str) -> Iterator[Row]:
    note = "Baseline: an open connection, with translation on Ladybug"

    def measure_command(task: str, baseline: Timing, *arguments: str) -> Row:
        timing = bench.run_vrd(store.settings.home, *arguments, variables=setup.variables)
        return Row(f"{task} ({setup.name})", "CLI", size, timing, baseline, note)

    for index, (title, query) in enumerate(read_documented_queries()):
        baseline = _time_in_engine(store, [(query, {})])
        yield Row(
            f"{title} ({setup.name})",
            "Python",
            size,
            time_call(partial(store.run_cypher, query), REPEATS),
            baseline,
            note,
        )
        if not index:
            yield measure_command(title, baseline, "query", query)
    for index, phrase in enumerate(PHRASES):
        task = f'Search for "{phrase}"'
        try:
            found = search_by_phrase(store, phrase)
        except VrdError as error:
            yield Row(f"{task} ({setup.name})", "Python", size, Timing(float("nan")), None, f"Failed: {error}")
            continue
        timing, baseline = (
            time_call(partial(search_by_phrase, store, phrase), REPEATS),
            _time_in_engine(store, found.queries),
        )
        yield Row(f"{task} ({setup.name})", "Python", size, timing, baseline, f"{note}; {found.total:,} photos found")
        if not index:
            yield measure_command(task, baseline, "search", phrase)


def _time_in_engine(store: Store, queries: list[tuple[str, Mapping[str, object]]]) -> Timing:
    def time_query(query: str, parameters: Mapping[str, object]) -> float:
        # A new connection, since a translated query registers its functions on Ladybug's.
        with connect_to_graph(store) as session:
            if isinstance(session, neo4j.Session):
                session.run("RETURN 1").consume()  # a session connects on first use
                return time_call(lambda: list(session.run(query, parameters))).seconds
            return time_call(partial(run_query, session, QueryRequest(query, parameters))).seconds

    return Timing(sum(min(time_query(*query) for _ in range(REPEATS)) for query in queries))
