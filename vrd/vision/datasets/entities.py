"""Flickr30k Entities (Plummer et al. 2017): boxes in `Annotations/*.xml`, and captions that refer to them."""

import gzip
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import IO, cast
from xml.etree import ElementTree

from tqdm import tqdm

from vrd.errors import VrdError
from vrd.io.files import is_hidden
from vrd.io.name_lists import read_names
from vrd.io.read_errors import translate_parse_errors
from vrd.language.names import compute_image_key
from vrd.scene import parse_dimension
from vrd.vision.datasets.building import SkipInvalidRow, decode_utf8_lines, validate_box
from vrd.vision.datasets.dataset import SPLITS, Dataset
from vrd.vision.datasets.grouping import open_row_groups
from vrd.vision.datasets.source import GroundedPhoto, Phrase, Source, SplitGraphs

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
SUFFIX_BY_DIRECTORY = {"annotations": ".xml", "sentences": ".txt"}
PHOTO_DIRECTORIES = ("flickr30k-images", "flickr30k_images")
MAX_FILE_BYTES = 1_000_000
MAX_EXPANSION_RATIO, EXPANSION_CHECK_MIN_BYTES = 100, 100_000_000
PHRASE_MARKUP = re.compile(r"\[/EN#(\d+)\S* ([^\[\]]*)\]")


def find_files(path: Path, _: Sequence[Path] = ()) -> list[Path]:
    """`path` if it is an Entities archive, else the files in its `Annotations/` and `Sentences/` directories."""
    if path.is_file():
        members = _read_archive_members(path) if path.name.lower().endswith(ARCHIVE_SUFFIXES) else ()
        return [path] if any(_classify_file(name) == "sentences" for name, _ in members) else []
    directories = [child for child in path.glob("*/") if child.name.lower() in SUFFIX_BY_DIRECTORY]
    children = (file for directory in directories for file in directory.iterdir())
    files = sorted(file for file in children if _classify_file(f"{file.parent.name}/{file.name}"))
    return files if len({file.parent for file in files}) == len(SUFFIX_BY_DIRECTORY) else []


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    if not source.captions:
        raise VrdError(f"the relations of {source.path} have to be extracted from its captions; use `vrd data add`")
    root = source.path if source.path.is_dir() else source.path.parent
    dataset.photo_directories += [root / name for name in PHOTO_DIRECTORIES]
    split_files = {split: file for split in SPLITS if (file := root / f"{split}.txt").is_file()}
    splits = {compute_image_key(name): split for split, file in split_files.items() for name in read_names(file)}
    photos = tqdm(_read_photos(source, dataset), desc="Reading captions", unit=" images", disable=None, leave=False)
    for graph in source.captions.extract_graphs(photos):
        yield splits.get(compute_image_key(graph.image), "train"), graph


def _classify_file(name: str) -> str | None:
    path = PurePosixPath(name.lower())
    has_expected_suffix = SUFFIX_BY_DIRECTORY.get(path.parent.name) == path.suffix
    return path.parent.name if has_expected_suffix and not is_hidden(Path(name)) else None


def _read_archive_members(archive: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each annotation file in `archive`, read without extracting it to disk."""
    try:
        for name, file in (_open_zip_members if archive.suffix.lower() == ".zip" else _open_tar_members)(archive):
            yield name, _read_content(file, archive / name)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise VrdError(f"{archive} is not a valid archive: {error}") from None


def _open_zip_members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive) as zip_file:
        _check_expansion(archive, sum(member.file_size for member in zip_file.infolist()))
        for member in zip_file.infolist():
            # Windows PowerShell writes backslashes.
            if _classify_file(name := member.filename.replace("\\", "/")):
                yield name, zip_file.open(member)


def _open_tar_members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with archive.open("rb") as archive_file:
        content = gzip.GzipFile(fileobj=archive_file) if archive_file.peek().startswith(b"\x1f\x8b") else archive_file

        def read_with_limit(size: int) -> bytes:
            """Check the limit on every read, not per member, because a tar header can also be of any size."""
            _check_expansion(archive, content.tell())
            return content.read(size)

        with tarfile.open(fileobj=cast(IO[bytes], SimpleNamespace(read=read_with_limit)), mode="r|") as tar:
            for member in tar:
                if member.isfile() and _classify_file(member.name) and (file := tar.extractfile(member)):
                    yield member.name, file


def _check_expansion(archive: Path, size: int) -> None:
    if size > EXPANSION_CHECK_MIN_BYTES and size > MAX_EXPANSION_RATIO * archive.stat().st_size:
        raise VrdError(
            f"{archive} expands to more than {MAX_EXPANSION_RATIO} times its size; if intended, extract it first"
        )


def _read_content(file: IO[bytes], name: Path) -> bytes:
    with file:
        if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise VrdError(f"{name} exceeds the limit of {MAX_FILE_BYTES:,} bytes for one photo's annotations")
    return content


def _read_photos(source: Source, dataset: Dataset) -> Iterator[GroundedPhoto]:
    on_disk = ((f"{file.parent.name}/{file.name}", _read_content(file.open("rb"), file)) for file in source.files)
    with open_row_groups() as groups:
        members = on_disk if source.path.is_dir() else _read_archive_members(source.path)
        groups.add_rows(members, lambda member: PurePosixPath(member[0]).stem)
        for stem in sorted(groups.extents):
            files = {_classify_file(name): (source.path / name, content) for name, content in groups.pop_rows(stem)}
            if len(files) < len(SUFFIX_BY_DIRECTORY):
                dataset.problems["images that lack either their boxes or their captions (skipped)"] += 1
            else:
                yield _parse_annotation(*files["annotations"], _parse_captions(*files["sentences"]), dataset)


def _parse_annotation(
    path: Path, xml: bytes, captions: list[tuple[str, list[Phrase]]], dataset: Dataset
) -> GroundedPhoto:
    with translate_parse_errors(path, "a Flickr30k Entities annotation", ElementTree.ParseError):
        root = ElementTree.fromstring(xml)
        width, height = (parse_dimension(root.findtext(f"size/{side}")) for side in ("width", "height"))
    boxes: dict[str, list[float]] = {}
    for item in root.iterfind("object[bndbox]"):
        with SkipInvalidRow(dataset, "objects", path.name):
            corners = [item.findtext(f"bndbox/{name}", "") for name in ("xmin", "ymin", "xmax", "ymax")]
            left, top, right, bottom = validate_box(corners)  # 1-based and inclusive
            for entity in ((name.text or "").strip() for name in item.iterfind("name")):
                # As in the dataset's protocol, an entity with several boxes ("two men") gets their union.
                x1, y1, x2, y2 = boxes.get(entity, (left, top, right, bottom))
                boxes[entity] = [min(x1, left - 1), min(y1, top - 1), max(x2, right), max(y2, bottom)]
    image = (root.findtext("filename") or "").strip() or f"{path.stem}.jpg"
    return GroundedPhoto(image, width, height, boxes, captions)


def _parse_captions(path: Path, content: bytes) -> list[tuple[str, list[Phrase]]]:
    """Each caption's plain text and phrase spans, parsed from markup such as `[/EN#7/people A man] sits`."""
    captions = []
    for line in filter(str.strip, decode_utf8_lines(content, path)):
        text, *parts = PHRASE_MARKUP.split(" ".join(line.split()))
        phrases = []
        for entity, words, following_text in batched(parts, 3, strict=True):
            phrases.append(Phrase(len(text), len(text) + len(words), entity))
            text += words + following_text
        captions.append((text, phrases))
    return captions
