"""`vrd kb ingest` beside textacy and SceneGraphParser, and its memory as the text grows, as Markdown.

    CXXFLAGS="-include cstdint" pip install textacy    # its dependency floret does not compile without that header
    python benchmarks/text_speed.py DATA [--share 0.05]

DATA holds `gutenberg/` and `captions/`. Needs the `bench` extra, and Linux for the memory figures. vrd is timed as a
whole command on all of the text, into an empty workspace with embedded stores. The baselines are timed on a random
share of it, one process per core, from when their pipelines have loaded, and store nothing.
"""

import argparse
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import loky
import psutil

from vrd.cli.table_output import print_markdown
from vrd.kb.extraction.workers import SINGLE_THREAD_ENVIRONMENT
from vrd.kb.readers.format_detection import open_document
from vrd.kb.readers.sources import find_files, unpack_sources
from vrd.runtime import conda
from vrd.store.sql.bulk import split_batches

SENTENCES_PER_TEXT = 40


def read_documents(directory: Path) -> Iterator[list[str]]:
    for source in (source for file in find_files([directory]) for source in unpack_sources(file)):
        with open_document(source) as document:
            yield [passage.text for passage in document.passages]


def time_ingest(*paths: Path) -> tuple[float, float]:
    """The command's seconds, and the peak of its processes' summed PSS in MB."""
    with TemporaryDirectory() as home:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("VRD_")}
        command = [sys.executable, "-m", "vrd", "kb", "ingest", *paths]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, env=environment | {"VRD_HOME": home})
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(member.memory_full_info().pss for member in [process, *process.children(True)]))
            time.sleep(0.25)
        if process.returncode:
            sys.exit("vrd kb ingest failed")
        return time.perf_counter() - start, peak / 1e6


def time_textacy(pipeline: Path, texts: list[str]) -> float:
    import spacy
    from textacy.extract import subject_verb_object_triples

    language, start = spacy.load(pipeline), time.perf_counter()
    for doc in language.pipe(texts, batch_size=8):
        list(subject_verb_object_triples(doc))
    return time.perf_counter() - start


def time_scene_graph_parser(pipeline: Path, captions: list[str]) -> float:
    import sng_parser

    parser, start = sng_parser.Parser("spacy", model=pipeline), time.perf_counter()
    for caption in captions:
        parser.parse(caption)
    return time.perf_counter() - start


def measure_baseline_speed(time_baseline: Callable[[Path, list[str]], float], texts: list[str], share: float) -> float:
    """Words per second, summed over the cores."""
    packages = conda.install_packages("spacy-model-en_core_web_sm=3.8.0", dependencies=False) / "site-packages"
    pipeline, cores = packages / "en_core_web_sm" / "en_core_web_sm-3.8.0", loky.cpu_count()
    sample = random.Random(0).sample(texts, max(cores, round(len(texts) * share)))
    parts = [sample[core::cores] for core in range(cores)]
    with loky.ProcessPoolExecutor(cores, env=SINGLE_THREAD_ENVIRONMENT) as pool:
        times = pool.map(time_baseline, [pipeline] * cores, parts)
        return sum(count_words(part) / elapsed for part, elapsed in zip(parts, times, strict=True))


def count_words(texts: list[str]) -> int:
    return sum(len(text.split()) for text in texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--share", type=float, default=0.05, help="of the text that the baselines are timed on")
    options = parser.parse_args()
    books, captions = options.data / "gutenberg", options.data / "captions"
    prose = [" ".join(sample) for book in read_documents(books) for sample in split_batches(book, SENTENCES_PER_TEXT)]
    all_captions = [caption for file in read_documents(captions) for caption in file]

    speeds, memory = [], []
    for directory, texts, name, time_baseline in [
        (books, prose, "textacy", time_textacy),
        (captions, all_captions, "SceneGraphParser", time_scene_graph_parser),
    ]:
        baseline_result, (elapsed, peak) = (
            measure_baseline_speed(time_baseline, texts, options.share),
            time_ingest(directory),
        )
        vrd_speed = count_words(texts) / elapsed
        speeds.append(
            [
                directory.name,
                f"{elapsed:.1f}",
                f"{vrd_speed:,.0f}",
                name,
                f"{baseline_result:,.0f}",
                f"{vrd_speed / baseline_result:.1f}",
            ]
        )
        memory.append([directory.name, f"{count_words(texts):,}", f"{peak:.0f}"])
    print_markdown(["text", "vrd, seconds", "vrd, words/s", "baseline", "its words/s", "times"], speeds, "Speed")

    tenth = find_files([books])[::10]
    size = sum(count_words(*read_documents(book)) for book in tenth)
    memory.insert(0, ["every tenth book", f"{size:,}", f"{time_ingest(*tenth)[1]:.0f}"])
    with TemporaryDirectory() as directory:
        file, sample = Path(directory, "captions.jsonl"), all_captions[::10]
        file.write_text("".join(json.dumps({"caption": caption}) + "\n" for caption in sample))
        memory.insert(2, ["every tenth caption", f"{count_words(sample):,}", f"{time_ingest(file)[1]:.0f}"])
    print_markdown(["text", "words", "peak MB"], memory, "Memory")


if __name__ == "__main__":
    main()
