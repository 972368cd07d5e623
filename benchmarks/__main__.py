"""Time vrd's features beside their baselines, and print the figures as Markdown.

    python -m benchmarks DATA [--only NAME...] [--small] [--photos N]

docs/results.md describes DATA. Needs the `dev` and `bench` extras. Run it on an idle machine.
"""

import argparse
import importlib
import multiprocessing
import pkgutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import speed
from benchmarks.harness import BenchmarkContext, Row, Timing
from vrd.cli.table_output import print_markdown

COLUMNS = ["Work", "Through", "Input", "Seconds", "Peak MB", "Baseline, seconds", "Times as fast", "Note"]


def format_cells(row: Row) -> list[str]:
    def format_seconds(timing: Timing) -> str:
        return f"{timing.seconds:,.0f}" if timing.seconds >= 100 else f"{timing.seconds:.3g}"

    peak = "" if row.timing.peak_mb is None else f"{row.timing.peak_mb:,.0f}"
    baseline_cells = (
        [format_seconds(row.baseline), f"{row.baseline.seconds / row.timing.seconds:,.1f}"]
        if row.baseline
        else ["", ""]
    )
    return [row.task, row.interface, row.input, format_seconds(row.timing), peak, *baseline_cells, row.note]


def run_benchmark(name: str, data: Path, small: bool, photo_count: int | None) -> None:
    with TemporaryDirectory() as scratch:
        rows = importlib.import_module(f"benchmarks.speed.{name}").run_benchmark(
            BenchmarkContext(data, Path(scratch), small, photo_count)
        )
        print_markdown(COLUMNS, [format_cells(row) for row in rows], name)


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(speed.__path__)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    parser.add_argument("--photos", type=int, metavar="N", help="the number of photos to time prediction on")
    options = parser.parse_args()
    failed = []
    for name in options.only:
        # Separate processes, so that one benchmark's imports and memory do not affect the next.
        process = multiprocessing.get_context("spawn").Process(
            target=importlib.import_module("benchmarks.__main__").run_benchmark,
            args=(name, options.data.resolve(), options.small, options.photos),
        )
        process.start()
        process.join()
        failed += [name] * bool(process.exitcode)
    sys.exit(f"failed: {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
