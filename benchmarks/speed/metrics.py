"""`vrd eval`'s metrics beside SGBench's, on the test images of vg-5k, repeated to the size of Visual Genome's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from benchmarks.harness import BenchmarkContext, Row, time_call
from benchmarks.sgbench_check import JITTERS, build_cases, build_scorers
from vrd.io.scene_files import write_graphs
from vrd.vision.datasets import export_dataset, read_dataset
from vrd.vision.evaluation.metrics import Task

LARGE = 26_000
NOTE = "SGBench is handed sorted arrays of numbers; vrd also sorts, matches names and gives zero-shot recall"


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    dataset = read_dataset(bench.data / "vg-5k")
    for task, jitter in JITTERS.items():
        cases = build_cases(dataset, jitter)
        for size in [len(cases)] if bench.small else [len(cases), LARGE]:
            repeated = enumerate(islice(cycle(cases), size))
            large_cases = [[replace(graph, image=f"copy-{index}.jpg") for graph in case] for index, case in repeated]
            timing, baseline_result = build_scorers(dataset, large_cases, task)
            input_description = (
                f"{size:,} images, {sum(len(prediction.predicates) for _, prediction in large_cases):,} predictions"
            )
            yield Row(
                f"Recall, {task}",
                "Python",
                input_description,
                time_call(timing, 2),
                time_call(baseline_result, 2),
                NOTE,
            )
            subset, split, predictions, _ = timing.args
            if task is Task.PREDCLS:
                accuracy = partial(timing.func, subset, split, predictions, Task.ACCURACY)
                yield Row(
                    "Top-k accuracy",
                    "Python",
                    input_description,
                    time_call(accuracy, 2),
                    note="SGBench has no such metric",
                )
            else:
                yield _measure_command(bench, subset, predictions, input_description)


def _measure_command(bench: BenchmarkContext, dataset, predictions, input_description: str) -> Row:
    data, file = bench.create_directory(), bench.create_directory() / "predictions.jsonl"
    export_dataset(dataset, data)
    write_graphs(predictions, file)
    timing = bench.run_vrd(
        bench.create_directory(), "eval", "--data", data, "--predictions", file, "--task", Task.SGDET
    )
    return Row(
        "Recall, sgdet",
        "CLI",
        input_description,
        timing,
        note=f"with parsing {file.stat().st_size / 1e6:,.0f} MB of JSON",
    )
