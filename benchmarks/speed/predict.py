"""`vrd predict` from photo file to stored graph, beside stock DETR-R50 alone, which relates and stores nothing."""

import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import BenchmarkContext, Row, time_call
from vrd.io.scene_files import read_graphs
from vrd.scene import SceneGraph
from vrd.services.photo_files import create_resolver
from vrd.services.prediction import PHOTOS_PER_COMMIT, Predictor
from vrd.settings import SHIPPED_MODEL_DIRECTORY, Settings
from vrd.store import Store
from vrd.store.scenes.reading import read_predicted_graphs
from vrd.store.scenes.writing import StoredPhoto, store_predictions
from vrd.store.sql.bulk import split_batches
from vrd.vision.datasets import read_dataset
from vrd.vision.evaluation.matching import match_objects
from vrd.vision.images.photos import find_photos, open_photo, read_photo
from vrd.vision.model.serialization import load_model

PHOTO_COUNT, SMALL_PHOTO_COUNT, GPU_PHOTO_COUNT, DRIVER_PHOTO_COUNT, SAMPLE_SIZE = 200, 10, 6_000, 1_920, 10


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    dataset = read_dataset(bench.data / "everyday")
    count = bench.photo_count or (SMALL_PHOTO_COUNT if bench.small else PHOTO_COUNT)
    photos = [dataset.find_photo(graph) for graph in dataset.split("val")[:count]]
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} cores"
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bench.create_directory())}
    graphs_file = bench.scratch / "graphs.jsonl"

    def compare_commands(paths: list[Path], home: Path) -> Row:
        baseline = bench.run_python("-m", "benchmarks.stock_detr", *paths, variables=compiled)
        timing = bench.run_vrd(home, "predict", *paths, "--format", "jsonl", variables=compiled, output=graphs_file)
        return Row("Predict and store", "CLI", f"{len(paths)} photo(s)", timing, baseline, f"whole commands; {device}")

    # The first run downloads and converts the models, and compiles Python's byte code as an installer would.
    compare_commands(photos[:1], bench.create_directory())
    yield compare_commands(photos[:1], bench.create_directory())
    yield (first_run := compare_commands(photos, home := bench.create_directory()))
    second_run = bench.run_vrd(home, "predict", *photos, variables=compiled)
    yield Row(
        "Predict again, all skipped", "CLI", first_run.input, second_run, first_run.timing, "baseline: the first run"
    )
    yield _measure_warm_prediction(bench, photos[:SAMPLE_SIZE])
    graphs = list(read_graphs(graphs_file))
    if torch.cuda.is_available():
        yield _compare_with_cpu(bench, photos, graphs, first_run)
    if bench.small:
        return
    yield _measure_driver(bench, _write_copies(photos, DRIVER_PHOTO_COUNT, bench.create_directory()), graphs)
    if torch.cuda.is_available():
        directory = _write_copies(photos, GPU_PHOTO_COUNT, bench.create_directory())
        timing = bench.run_vrd(bench.create_directory(), "predict", directory, variables=compiled)
        yield Row("Predict and store", "CLI", f"{GPU_PHOTO_COUNT:,} photos", timing, None, device)


def _measure_warm_prediction(bench: BenchmarkContext, photos: list[Path]) -> Row:
    images = list(map(open_photo, photos))
    with Store(Settings(bench.create_directory())) as store:
        predictor = Predictor(store, load_model(SHIPPED_MODEL_DIRECTORY))
        predictor.predict_graph(images[0])
        timing = time_call(lambda: list(map(predictor.predict_graph, images))).scale(1 / len(images))
    return Row("Predict", "Python", "1 photo in memory", timing, None, f"the mean of {len(images)}; models loaded")


def _write_copies(photos: list[Path], count: int, directory: Path) -> Path:
    """Write `count` copies of the photos, each with trailing bytes that give it a distinct digest."""
    for index, photo in enumerate(islice(cycle(photos), count)):
        (directory / f"{index}{photo.suffix}").write_bytes(photo.read_bytes() + str(index).encode())
    return directory


def _measure_driver(bench: BenchmarkContext, directory: Path, graphs: list[SceneGraph]) -> Row:
    """The serial part of prediction: reading, hashing and storing, with precomputed `graphs`."""

    def run_driver() -> None:
        for batch in split_batches(zip(map(read_photo, photos), cycle(graphs)), PHOTOS_PER_COMMIT):
            read_predicted_graphs(store, "model", "", [file.id for file, _ in batch])
            predictions = [StoredPhoto(file.id, file.image, graph) for file, graph in batch]
            store_predictions(store, "model", predictions, resolver=create_resolver())
        store.update_graph()

    photos, start = find_photos([directory]), time.process_time()
    with Store(Settings(bench.create_directory())) as store:
        timing = time_call(run_driver)
    note = f"{len(photos) / (time.process_time() - start):,.0f} photos a processor-second, without Ray's transfers"
    return Row("Only the driver's part", "Python", f"{len(photos):,} photos", timing, None, note)


def _compare_with_cpu(bench: BenchmarkContext, photos: list[Path], graphs: list[SceneGraph], gpu_run: Row) -> Row:
    file, arguments = bench.scratch / "cpu.jsonl", ["predict", *photos, "--format", "jsonl"]
    baseline = bench.run_vrd(bench.create_directory(), *arguments, variables={"CUDA_VISIBLE_DEVICES": ""}, output=file)
    pairs = list(zip(read_graphs(file), graphs, strict=True))
    objects = np.concatenate([match_objects(cpu, gpu) >= 0 for cpu, gpu in pairs]).mean()
    relations = np.mean([triplet in gpu.triplets() for cpu, gpu in pairs for triplet in cpu.triplets()])
    note = f"has {objects:.1%} of the CPU's objects and {relations:.1%} of its triplets; baseline: the CPU"
    return gpu_run._replace(task="Predict and store on the GPU", baseline=baseline, note=note)
