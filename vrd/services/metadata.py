"""Reading a table of photo metadata, such as site and camera, and matching its rows to photo files."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, islice
from pathlib import Path

from vrd.errors import VrdError
from vrd.io.path_matching import PathIndex
from vrd.io.tables import Row, normalize_field_name, read_table
from vrd.store.scenes.writing import check_texts

PHOTO_COLUMN = re.compile(r"(photo|image|img|picture|file|path|name|source)(name|file|path|id)*")
MAX_LOGGED_ROWS = 5
MAX_CELLS = 10_000_000

log = logging.getLogger(__name__)


def read_metadata(file: Path, photos: Sequence[Path]) -> dict[Path, dict[str, str]]:
    """Each photo's cells by column name. Unmatched, ambiguous and conflicting rows are logged and skipped."""
    header, rows = _read_metadata_table(file)
    photo_index = _PhotoIndex(photos)
    column = _choose_photo_column(file, header, rows, photo_index)
    metadata: dict[Path, dict[str, str]] = {}
    unmatched, ambiguous, conflicting = [], [], {}
    for line, cells in rows:
        location, matches = f"line {line} '{cells[column]}'", photo_index.find_photos(cells[column])
        row = {name: cell for name, cell in zip(header, cells, strict=True) if name and name != header[column]}
        if not matches:
            unmatched.append(location)
        elif matches[1:]:
            ambiguous.append(location)
        elif metadata.setdefault(matches[0], row) != row:
            conflicting[matches[0]] = location
    check_texts("metadata", (f"{key}={value}" for row in metadata.values() for key, value in row.items()))
    _log_skipped_rows(file, unmatched, "match none of these photos")
    _log_skipped_rows(file, ambiguous, "match several photos, and were not used; add the directory or the extension")
    _log_skipped_rows(file, conflicting.values(), "contradict an earlier row for the same photo, so neither was used")
    return {photo: row for photo, row in metadata.items() if photo not in conflicting}


class _PhotoIndex:
    """Finds photos by path, with or without the extension. A match in case and extension takes precedence."""

    def __init__(self, photos: Sequence[Path]) -> None:
        entries = (
            (str(path), photo)
            for photo in photos
            for path in (photo.absolute(), photo.absolute().with_suffix(""), photo.resolve())
        )
        self._index = PathIndex(entries, ignore_case=True)

    def find_photos(self, name: str) -> list[Path]:
        matches = self._index.find_best_matches(name)
        return [photo for photo in matches if name.endswith(photo.name)] or matches


def _read_metadata_table(file: Path) -> tuple[list[str], list[Row]]:
    """The lower-case column names, and the data rows. Title rows above the header are skipped."""
    is_header = _is_photo_header if next(read_table(file, _is_photo_header), None) else _has_multiple_cells
    if any(cells > MAX_CELLS for cells in accumulate(len(cells) for _, cells in read_table(file, is_header))):
        raise VrdError(f"{file} is past the limit of {MAX_CELLS:,} cells; split it by directory")
    if not (header_row := next(rows := read_table(file, is_header), None)):
        raise VrdError(f"{file} needs a header, a column that names the photos, and at least one more column")
    header = [" ".join(_normalize_cell(cell).lower().split()) for cell in header_row[1]]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise VrdError(f"{file} has two columns called '{repeated[0]}'; rename one")
    body = [(line, list(map(_normalize_cell, cells))) for line, cells in rows]
    if not body:
        raise VrdError(f"{file} has no rows under its header")
    if any(cells[index] for index, name in enumerate(header) if not name for _, cells in body):
        log.warning("%s: a column without a name is not stored", file)
    return header, body


def _is_photo_header(cells: list[str]) -> bool:
    return _has_multiple_cells(cells) and any(map(_is_photo_column_name, cells))


def _has_multiple_cells(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


def _normalize_cell(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.replace("\0", ""))


def _is_photo_column_name(column: str) -> bool:
    return bool(PHOTO_COLUMN.fullmatch(normalize_field_name(column)))


def _choose_photo_column(file: Path, header: list[str], rows: list[Row], photo_index: _PhotoIndex) -> int:
    """The index of the column that matches the most photos. Columns that match `PHOTO_COLUMN` take precedence."""

    def count_matched_photos(column: int) -> int:
        return len({matches[0] for _, cells in rows if (matches := photo_index.find_photos(cells[column]))})

    candidates = {i: count_matched_photos(i) for i, name in enumerate(header) if _is_photo_column_name(name)}
    if any(candidates.values()):
        return max(candidates, key=lambda column: candidates[column])
    counts = [count_matched_photos(column) for column in range(len(header))]
    if any(
        photo_index.find_photos(name) and counts[index] == max(counts) and index not in candidates
        for index, name in enumerate(header)
    ):
        raise VrdError(f"{file} starts with a photo; add a header, such as: photo,site,camera")
    if candidates and not any(counts):
        return next(iter(candidates))
    if counts.count(max(counts)) > 1:
        raise VrdError(f"{file}: it is not clear which column names these photos; call it `photo`")
    return counts.index(max(counts))


def _log_skipped_rows(file: Path, locations: Collection[str], problem: str) -> None:
    if locations:
        examples = ", ".join(islice(locations, MAX_LOGGED_ROWS))
        more = f" and {len(locations) - MAX_LOGGED_ROWS:,} more" if len(locations) > MAX_LOGGED_ROWS else ""
        log.warning("%s: %d row(s) %s: %s%s", file, len(locations), problem, examples, more)
