"""The embedded engine against real Neo4j. `--cypher-queries` and `--cypher-photos` make the sample larger."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest

from tests.store.graph.cypher.comparison import find_failures, open_comparator, read_queries
from tests.store.graph.cypher.generator import Query, QueryGenerator

ROOT = Path(__file__).parents[4]


@pytest.fixture(scope="module")
def comparator(servers, tmp_path_factory, pytestconfig):
    with open_comparator(
        servers, tmp_path_factory.mktemp("judge"), pytestconfig.getoption("--cypher-photos")
    ) as opened:
        yield opened


def test_dialect_edge_cases_give_neo4j_rows_on_servers(comparator, pytestconfig):
    queries = read_queries(Path(__file__).with_name("queries.cypher"))
    results = {query.text: comparator.compare_query(query) for query in queries}
    if path := pytestconfig.getoption("--cypher-file"):
        results |= {query.text: comparator.compare_query(query, sorts_lists=True) for query in read_queries(path)}
    assert len(results) > 80
    assert not find_failures(results, allowed={"equal"})


def test_documented_queries_give_neo4j_rows_on_servers(comparator):
    manual = "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/*.md")))
    examples = tomllib.loads((files("vrd.web") / "examples.toml").read_text(encoding="utf-8")).values()
    texts = [*re.findall(r"```cypher\n(.*?)```", manual, re.DOTALL), *examples]
    results = {text: comparator.compare_query(Query(text, is_ordered=True)) for text in texts}
    assert len(results) >= 17
    assert not find_failures(results, allowed={"equal"})


def test_generated_queries_give_neo4j_rows_on_servers(comparator, pytestconfig):
    queries = [QueryGenerator(seed).generate_query() for seed in range(pytestconfig.getoption("--cypher-queries"))]
    results = {query.text: comparator.compare_query(query, timeout=5) for query in queries}
    compared = [result for result in results.values() if result.outcome != "skipped"]
    equal = [result for result in compared if result.outcome == "equal"]
    print(f"{len(equal)} equal of the {len(compared)} that Neo4j answered")
    assert not find_failures(results, allowed={"equal", "refused", "skipped"})
    assert len(compared) >= 0.9 * len(queries)
    assert len(equal) >= 0.99 * len(compared), find_failures(results, allowed={"equal", "skipped"})
    assert sum(result.row_count > 0 for result in equal) >= 0.5 * len(equal)
