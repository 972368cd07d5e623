"""Scene graphs into both stores, beside row-by-row writes. `queries` does the same as it fills its large store."""

from collections.abc import Generator, Iterator
from itertools import count

from benchmarks.harness import BenchmarkContext, Row, Timing, time_call
from benchmarks.row_by_row import write_row_by_row
from benchmarks.stores import OBJECTS_PER_PHOTO, RELATIONS_PER_PHOTO, Setup, generate_photos, iterate_setups
from vrd.io.scene_files import write_graphs
from vrd.store import Store
from vrd.store.scenes.writing import StoredPhoto, store_predictions

PHOTOS = 5_000
SAMPLE = 150

_seeds = count(1)


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    for setup in iterate_setups():
        baseline = _time_row_by_row(bench, setup)
        with (yield from fill_store(bench, setup, PHOTOS, baseline)):
            pass
        file = bench.create_directory() / "train.jsonl"
        write_graphs((photo.graph for photo in generate_photos(PHOTOS)), file)
        with setup.create_store(bench.create_directory()) as store:
            timing = bench.run_vrd(store.settings.home, "data", "add", file, variables=setup.variables)
        note = "`vrd data add`, with start-up and reading the file, which the baseline is spared"
        yield Row(f"Write-back ({setup.name})", "CLI", f"{PHOTOS:,} graphs", timing, baseline.scale(PHOTOS), note)


def fill_store(
    bench: BenchmarkContext, setup: Setup, size: int, baseline: Timing | None = None
) -> Generator[Row, None, Store]:
    """Time the filling of a new store, and return it."""
    baseline = baseline or _time_row_by_row(bench, setup)
    store = setup.create_store(bench.create_directory())
    empty_store_timing = _time_single_write(store)
    photos = generate_photos(size)
    yield Row(
        f"Write-back ({setup.name})",
        "Python",
        f"{size:,} generated graphs of {OBJECTS_PER_PHOTO} objects and {RELATIONS_PER_PHOTO} relations",
        time_call(lambda: _write_photos(store, photos)),
        baseline.scale(size),
        f"SQL and graph. Baseline: an INSERT and a MERGE a row, a transaction a photo; scaled from {SAMPLE} photos",
    )
    photos.clear()
    note = "Baseline: the same in an empty store, so the aim is 1"
    yield Row(
        f"One more photo ({setup.name})",
        "Python",
        f"after {size:,}",
        _time_single_write(store),
        empty_store_timing,
        note,
    )
    return store


def _write_photos(store: Store, photos: list[StoredPhoto]) -> None:
    store_predictions(store, "model", photos)
    store.update_graph()


def _time_single_write(store: Store) -> Timing:
    photos = [generate_photos(1, next(_seeds)) for _ in range(10)]
    return time_call(lambda: _write_photos(store, photos.pop()), repeats=len(photos))


def _time_row_by_row(bench: BenchmarkContext, setup: Setup) -> Timing:
    """Row by row, in a store that is nearly empty. The best of three rounds, since the engines need warming up."""
    samples = [generate_photos(SAMPLE, next(_seeds)) for _ in range(3)]
    ids = count(1)
    with setup.create_store(bench.create_directory()) as store:
        return time_call(lambda: write_row_by_row(store, samples.pop(), ids), repeats=len(samples)).scale(1 / SAMPLE)
