"""The streaming pipeline: reads files in this process, and extracts their triplets in parallel workers."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from vrd.errors import VrdError
from vrd.kb.extraction.options import ExtractionMethod
from vrd.kb.extraction.workers import Task, choose_process_count, open_workers
from vrd.kb.readers.document import Document, NotEnglishTextError, Passage
from vrd.kb.readers.format_detection import open_document
from vrd.kb.readers.sources import Source, find_files, get_document_name, unpack_sources
from vrd.kb.triplets import Triplet
from vrd.runtime.parallel import batch_by_size, collect_in_order

log = logging.getLogger(__name__)

BATCH_CHARACTERS = 400_000
BATCHES_PER_WORKER = 3


class IncompleteDocumentError(Exception):
    """Reading a document failed after some of its passages had been yielded."""


@dataclass(eq=False)
class DocumentInfo:
    """The document that a batch belongs to. Compared by identity."""

    name: str
    digest: str
    document: Document


Batch = tuple[DocumentInfo, list[Passage] | None]
"""Consecutive passages of a document, or None if reading it failed."""
Paths = str | Path | Iterable[str | Path]


@dataclass
class Pipeline:
    """One run over a set of files. An error in one file is recorded, and the other files are still processed."""

    method: ExtractionMethod
    workers: int | None = None
    ray: str | None = None
    """The address of a Ray cluster to use instead of local `workers`."""
    skipped: list[str] = field(default_factory=list)
    """A message for each file in a directory or archive that is not English text."""
    failed: list[str] = field(default_factory=list)
    members_by_file: dict[str, set[str]] = field(default_factory=dict)
    """The document names in each completely read file: one name, unless the file has members."""
    _explicit_names: set[str] = field(default_factory=set)
    _has_multiple_documents: bool = False

    def extract_documents(
        self, paths: Paths, is_new: Callable[[str, str], bool] = lambda *_: True
    ) -> Iterator[tuple[DocumentInfo, Iterator[list[Passage]]]]:
        """Yield each document that `is_new(name, digest)` accepts, with an iterator over its passage batches.

        Consume that iterator before advancing to the next document.
        """
        files = self._find_files(paths)
        byte_count = sum(file.stat().st_size if file.is_file() else sys.maxsize for file in files)
        with tqdm(unit=" sentences", unit_scale=True, disable=None, leave=False) as progress:
            batches = self._read_files(_report_progress(files, progress), is_new)
            extracted = self._extract_batches(batches, self.workers or choose_process_count(byte_count))
            for document_info, group in groupby(extracted, key=lambda batch: batch[0]):
                yield document_info, _validate_batches(group, progress)

    def read_passages(self, paths: Paths) -> Iterator[Batch]:
        """Yield the passage batches of `paths` without extracting triplets."""
        return self._read_files(self._find_files(paths), lambda *_: True)

    def raise_for_errors(self, has_documents: bool) -> None:
        """Raise if a file failed, or if the run found no usable document (`has_documents` is false)."""
        if errors := self.failed or ([] if has_documents else self.skipped or ["the archive contains no text files"]):
            suffix = f" (and {len(errors) - 1} more)" if errors[1:] else ""
            raise VrdError(errors[0] + suffix)

    def _find_files(self, paths: Paths) -> list[Path]:
        expanded_paths = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | Path) else paths)]
        errors: list[OSError] = []
        files = find_files(expanded_paths, errors.append)
        self._explicit_names = set(map(get_document_name, expanded_paths))
        # With a single file, its error is raised at the end, so a warning would repeat it.
        self._has_multiple_documents = len(files) + len(errors) > 1
        for error in errors:
            self._record_error(str(error.filename), error)
        return files

    def _read_files(self, files: Iterable[Path], is_new: Callable[[str, str], bool]) -> Iterator[Batch]:
        for file in files:
            try:
                names, error_count = set(), len(self.failed) + len(self.skipped)
                for source in unpack_sources(file):
                    names.add(source.name)
                    self._has_multiple_documents |= source.is_member
                    mtime_ns, digest = source.read_version()
                    if is_new(source.name, digest):
                        yield from self._read_source(source, mtime_ns, digest)
                name = get_document_name(file) if file.is_file() else min(names, default="").partition("/")[0]
                # A rejected file keeps its previously stored members.
                is_rejected = names == {name} and len(self.failed) + len(self.skipped) > error_count
                if name and not is_rejected:
                    self.members_by_file[name] = names
            except (VrdError, OSError) as error:
                self._record_error(str(file), error)

    def _read_source(self, source: Source, mtime_ns: int, digest: str) -> Iterator[Batch]:
        document_info = None
        try:
            with open_document(source, self.method.column, self.method.kind) as document:
                document_info = DocumentInfo(source.name, digest, document)
                for batch in batch_by_size(document.passages, lambda passage: len(passage.text) + 20, BATCH_CHARACTERS):
                    yield document_info, batch
            if source.read_version() != (mtime_ns, digest):
                raise VrdError("it changed while it was read; try again")
        except (VrdError, OSError) as error:
            self._record_error(source.name, error)
            if document_info:
                yield document_info, None

    def _record_error(self, name: str, error: Exception) -> None:
        is_skippable = isinstance(error, NotEnglishTextError) and name not in self._explicit_names
        cause = getattr(error, "strerror", None) or error
        (self.skipped if is_skippable else self.failed).append(f"{name}: {cause}")
        if self._has_multiple_documents:
            log.warning("Skipped %s: %s", name, cause)

    def _extract_batches(self, batches: Iterator[Batch], process_count: int) -> Iterator[Batch]:
        """Yield `batches` in order with their triplets, prefetching BATCHES_PER_WORKER for each worker."""
        with open_workers(self.method, process_count, self.ray) as workers:
            submitted = ((batch, workers.submit(_build_task(*batch))) for batch in batches)
            prefetch_count = BATCHES_PER_WORKER * workers.size if self.ray or workers.size > 1 else 0
            for (document_info, passages), triplets in collect_in_order(submitted, prefetch_count):
                yield document_info, passages and _attach_triplets(passages, iter(triplets))


def _report_progress(files: list[Path], progress: tqdm) -> Iterator[Path]:  # type: ignore[type-arg]
    for number, file in enumerate(files, 1):
        progress.set_description(f"file {number} of {len(files)}", refresh=False)
        yield file


def _build_task(document_info: DocumentInfo, passages: list[Passage] | None) -> Task:
    return [passage.text for passage in passages or () if passage.triplets is None], document_info.document.kind


def _attach_triplets(passages: list[Passage], triplets: Iterator[list[Triplet]]) -> list[Passage]:
    return [passage._replace(triplets=next(triplets)) if passage.triplets is None else passage for passage in passages]


def _validate_batches(batches: Iterable[Batch], progress: tqdm) -> Iterator[list[Passage]]:  # type: ignore[type-arg]
    for _, passages in batches:
        if passages is None:
            raise IncompleteDocumentError
        progress.update(len(passages))
        yield passages
