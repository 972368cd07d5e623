"""Adding and reading flickr-relations, and ten times as much: memory should stay level, and time grow in step."""

from collections.abc import Iterator

from benchmarks.harness import BenchmarkContext, Row
from benchmarks.large_datasets import write_repeated_dataset

IMAGES = 8090
# In a process of its own, which starts with nothing in memory.
EPOCH = """
import random
from vrd.services.datasets import open_dataset
from vrd.settings import Settings
from vrd.store import Store

with Store(Settings.from_environment()) as store:
    graphs = open_dataset(store, None).get_graphs()
assert sum(len(graphs[index].predicates) for index in random.sample(range(len(graphs)), len(graphs)))
"""
READ = "import sys, vrd.vision.datasets as datasets; datasets.read_dataset(sys.argv[1])"


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    for copy_count in (1,) if bench.small else (1, 10):
        data, home = (
            write_repeated_dataset(bench.data, bench.create_directory(), copy_count, distinct_photos=True),
            bench.create_directory(),
        )
        size = f"{IMAGES * copy_count:,} photos, COCO JSON"
        yield Row("Read a dataset's files", "Python", size, bench.run_python("-c", READ, data))
        added = bench.run_vrd(home, "data", "add", data)
        yield Row("`vrd data add`", "CLI", size, added, note="with hashing the photos, SQLite and Ladybug")
        epoch = bench.run_python("-c", EPOCH, variables={"VRD_HOME": str(home)})
        yield Row("Open it again, and visit every graph in random order", "Python", size, epoch)
