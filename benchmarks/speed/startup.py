"""The quick commands from start to exit, beside Python importing only the libraries that each cannot do without."""

from collections.abc import Iterator

from benchmarks.harness import BenchmarkContext, Row
from benchmarks.stores import add_counts, generate_photos, iterate_setups
from vrd.store.scenes.writing import store_predictions

REPEATS = 5


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    # Both sides run from compiled bytecode, as after `pip install`.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bench.create_directory())}
    for setup in iterate_setups():
        with setup.create_store(bench.create_directory()) as store:
            store_predictions(store, "model", generate_photos(100))
            add_counts(store, 10_000, project=True)
        sql, graph = ("psycopg", "neo4j") if setup.variables else ("sqlite3", "ladybug")
        variables = setup.variables | compiled
        commands = {
            "--help": ([], []),
            "query": (["MATCH (i:Image) RETURN count(*)"], [sql, graph]),
            "sql": (["SELECT count(*) FROM images"], [sql]),
            "kb lookup": (["person", "car"], [sql]),
        }
        for name, (arguments, drivers) in commands.items():
            imports = f"import {', '.join(['typer', 'sqlalchemy', *drivers])}"
            timing, baseline = [], []
            for _ in range(REPEATS):
                timing.append(bench.run_vrd(store.settings.home, *name.split(), *arguments, variables=variables))
                baseline.append(bench.run_python("-c", imports, variables=compiled))
            note = f"Baseline: `{imports}`; the aim is 0.5 or more. Best of {REPEATS}"
            yield Row(f"`vrd {name}` ({setup.name})", "CLI", "a small store", min(timing), min(baseline), note)
