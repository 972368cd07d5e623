"""`vrd kb ingest` beside textacy and SceneGraphParser, which store nothing and need the `bench` extra."""

import time
from collections.abc import Iterator

import loky

from benchmarks.harness import BenchmarkContext, Row, Timing, time_call
from benchmarks.text_speed import (
    SENTENCES_PER_TEXT,
    count_words,
    measure_baseline_speed,
    read_documents,
    time_scene_graph_parser,
    time_textacy,
)
from vrd.kb.ingest import ingest_documents
from vrd.kb.readers.sources import find_files
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.sql.bulk import split_batches

BASELINE_WORDS = 30_000


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    books = sorted(find_files([bench.data / "gutenberg"]), key=lambda book: book.stat().st_size)
    captions = min(find_files([bench.data / "captions"]), key=lambda file: abs(file.stat().st_size - 4e6))
    sampled_books = books[4 :: 35 if bench.small else 10]
    prose = {
        book: [" ".join(part) for text in read_documents(book) for part in split_batches(text, SENTENCES_PER_TEXT)]
        for book in sampled_books
    }
    texts = [text for book in sampled_books for text in prose[book]]
    textacy = measure_baseline_speed(time_textacy, texts, min(1, BASELINE_WORDS / count_words(texts)))
    scaled = f"on every core, loaded, scaled from {BASELINE_WORDS:,} words"

    size = count_words(prose[sampled_books[0]])
    single_book = bench.run_vrd(bench.create_directory(), "kb", "ingest", sampled_books[0])
    yield Row("Ingest", "CLI", f"1 book, {size:,} words", single_book, Timing(size / textacy), f"textacy {scaled}")

    input_description, baseline_result, home = (
        f"{len(sampled_books)} books, {count_words(texts):,} words",
        Timing(count_words(texts) / textacy),
        bench.create_directory(),
    )
    first = bench.run_vrd(home, "kb", "ingest", *sampled_books)
    yield Row("Ingest", "CLI", input_description, first, baseline_result, f"textacy {scaled}")
    yield Row(
        "Ingest again, all skipped",
        "CLI",
        input_description,
        bench.run_vrd(home, "kb", "ingest", *sampled_books),
        first,
        "the first run",
    )

    with Store(Settings(bench.create_directory())) as store:
        start = time.process_time()
        timing = time_call(lambda: ingest_documents(store, sampled_books, workers=max(2, loky.cpu_count())))
        driver = time.process_time() - start
    note = f"the driver alone, which reads and stores, does {count_words(texts) / driver:,.0f} words a processor-second"
    yield Row("Ingest", "Python", input_description, timing, baseline_result, note)

    if not bench.small:
        lines = [caption for file in read_documents(captions) for caption in file]
        baseline_result = Timing(
            count_words(lines)
            / measure_baseline_speed(time_scene_graph_parser, lines, min(1, BASELINE_WORDS / count_words(lines)))
        )
        timing = bench.run_vrd(bench.create_directory(), "kb", "ingest", captions)
        yield Row("Ingest", "CLI", f"{len(lines):,} captions", timing, baseline_result, f"SceneGraphParser {scaled}")
