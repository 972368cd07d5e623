"""The output directory of `--draw`. A drawing overwrites only an earlier drawing of the same photo."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from PIL import Image

from vrd.errors import VrdError
from vrd.io.files import list_temporary_directories, write_atomically
from vrd.vision.images.photos import DECODE_ERRORS, DRAWING_SUFFIX, PhotoFile

MAX_STEM_BYTES = 220  # with the suffix, a file name must fit in 255 bytes
COMMENT_PREFIX = "vrd drawing"


class DrawingDirectory:
    def __init__(self, directory: Path) -> None:
        if directory.is_file():
            raise VrdError(f"{directory} is a file; specify a directory for the drawings")
        directory.mkdir(parents=True, exist_ok=True)
        self.path = directory.resolve()
        self._stale_directories = list_temporary_directories(directory)

    def build_comment(self, photo: PhotoFile) -> str:
        """The JPEG comment that identifies a drawing's `photo`, even after the photo is edited or moved."""
        return f"{COMMENT_PREFIX} {photo.id} {self._hash_photo_path(photo)}"

    def save_drawing(self, photo: PhotoFile, drawing: bytes) -> None:
        stem = os.fsencode(Path(photo.image).stem)[:MAX_STEM_BYTES].decode(errors="ignore")
        path_hash = self._hash_photo_path(photo)
        default_file, hashed_file = (self.path / (name + DRAWING_SUFFIX) for name in (stem, f"{stem}-{path_hash}"))
        # A photo that already has a drawing under the hashed name keeps that name.
        for file in (hashed_file,) if os.path.lexists(hashed_file) else (default_file, hashed_file):
            if not os.path.lexists(file) or {photo.id, path_hash} & _read_photo_keys(file):
                with write_atomically(file) as temporary_path:
                    temporary_path.write_bytes(drawing)
                return
        raise VrdError(f"{hashed_file} exists and is not a drawing of {photo.image}; move it")

    def remove_stale_files(self) -> None:
        """Delete the temporary directories that existed before this run: a killed process left them."""
        for temporary_path in self._stale_directories:
            if all(file.name.endswith(DRAWING_SUFFIX) for file in temporary_path.glob("*")):
                shutil.rmtree(temporary_path, ignore_errors=True)

    def _hash_photo_path(self, photo: PhotoFile) -> str:
        path = os.path.realpath(photo.image)
        with suppress(ValueError):  # on a different Windows drive
            path = os.path.relpath(path, self.path)
        return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]


def _read_photo_keys(file: Path) -> set[str]:
    with suppress(*DECODE_ERRORS), Image.open(file, formats=["JPEG"]) as drawing:
        return set(drawing.info["comment"].decode().partition(COMMENT_PREFIX)[2].split())
    return set()
