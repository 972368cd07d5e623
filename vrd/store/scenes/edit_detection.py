"""Deciding whether a file with new content is an edit of a stored photo or a different photo."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from vrd.io.thumbnails import compare_thumbnails, compute_hashes, is_blank
from vrd.store.sql.schema import image_contents, images

MIN_SIMILARITY = 0.6
MIN_UNRELATED_SIMILARITY = 0.75
"""The threshold for a file that has neither the name nor the EXIF time of the stored photo."""
MAX_HASH_DISTANCE = 14
MAX_CANDIDATE_COUNT = 8
TIME_LENGTH = len("2024-05-06T07:08:09")  # editors drop the UTC offset


class Edit(Enum):
    ALIGNED = auto()
    """Boxes of the old content fit the new, once scaled."""
    REFRAMED = auto()
    """Cropped, rotated or mirrored, or not comparable: boxes may not fit."""


@dataclass
class PhotoVersion:
    digest: str
    path: str
    size: tuple[int, int]
    taken: str | None
    thumbnail: bytes | None

    @property
    def capture_time(self) -> str:
        """Empty if unknown. Scanners and cameras without a clock write midnight."""
        time = (self.taken or "")[:TIME_LENGTH]
        return "" if time.endswith("T00:00:00") else time


class PhotoReader(NamedTuple):
    """The file access that photo identity needs. The caller supplies it, since the store decodes no images."""

    read_digest: Callable[[Path], str | None]
    """Returns None if the path is not a readable file."""
    read_version: Callable[[str], PhotoVersion | None]
    """Takes a stored path. Returns None if it is not a readable photo."""

    def has_content(self, stored_path: str, digest: str) -> bool:
        return self.read_digest(decode_path(stored_path)) == digest


def classify_edit(old: PhotoVersion, new: PhotoVersion, is_same_path: bool) -> Edit | None:
    """None if `new` and `old` are different photos."""
    has_times = bool(old.capture_time and new.capture_time)
    is_same_time = has_times and old.capture_time == new.capture_time
    old_stem, new_stem = PurePath(old.path).stem, PurePath(new.path).stem
    is_same_name = is_same_path or old_stem == new_stem
    if has_times and not is_same_time:
        # Frames of a fixed camera are similar, but only a corrected clock leaves the pixels identical.
        is_identical = old.thumbnail and old.thumbnail == new.thumbnail and not is_blank(old.thumbnail)
        return Edit.ALIGNED if is_same_path and is_identical else None
    if not is_same_name and re.sub(r"\d+", "0", old_stem) == re.sub(r"\d+", "0", new_stem):
        return None  # frames of one series
    if not (old.thumbnail and new.thumbnail):
        return Edit.REFRAMED if (is_same_name and is_same_time) or (is_same_path and old.size == new.size) else None
    if is_same_path and is_blank(old.thumbnail) and is_blank(new.thumbnail):
        return Edit.ALIGNED
    is_related = is_same_name or is_same_time
    similarity, is_aligned = compare_thumbnails(old.thumbnail, new.thumbnail, slight_crops_only=not is_related)
    if similarity >= (MIN_SIMILARITY if is_related else MIN_UNRELATED_SIMILARITY):
        return Edit.ALIGNED if is_aligned else Edit.REFRAMED
    return Edit.REFRAMED if is_same_name and is_same_time else None


class CandidateIndex:
    """An index of the stored photos by file name, EXIF time and perceptual hash."""

    def __init__(self, connection: Connection) -> None:
        query = select(images.c.id, images.c.path, images.c.taken, image_contents.c.perceptual_hash)
        comparable = images.c.taken.is_not(None) | image_contents.c.perceptual_hash.is_not(None)
        rows = connection.execute(query.join(image_contents).where(comparable).order_by(images.c.id)).all()
        self._ids = [row.id for row in rows]
        self._hashes = np.array([row.perceptual_hash or 0 for row in rows], np.int64)
        self._times = np.array([row.taken or "" for row in rows], f"S{TIME_LENGTH}")
        self._indices: dict[str, list[int]] = defaultdict(list)
        for index, row in enumerate(rows):
            self._indices[PurePath(row.path).stem].append(index)
            if row.taken:
                self._indices[row.taken[:TIME_LENGTH]].append(index)

    def find_candidates(self, new: PhotoVersion) -> list[str]:
        """The ids of the photos that `new` may be an edit of, the most probable first."""
        stem = PurePath(new.path).stem
        indices = np.array(self._indices.get(stem, []) + self._indices.get(new.capture_time, []), int)
        if new.thumbnail:
            distances = np.bitwise_count((compute_hashes(new.thumbnail)[:, None] ^ self._hashes).view(np.uint64)).min(0)
            groups = indices, np.flatnonzero(distances <= MAX_HASH_DISTANCE)
            indices = np.concatenate([group[distances[group].argsort(kind="stable")] for group in groups])
        if new.capture_time:
            indices = indices[np.isin(self._times[indices], [b"", new.capture_time.encode()])]
        return list(dict.fromkeys(self._ids[index] for index in indices[:MAX_CANDIDATE_COUNT]))


def decode_path(stored_path: str) -> Path:
    """The inverse of `normalize_photo_path`, which escapes bytes that are not Unicode."""
    return Path(re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), stored_path))
