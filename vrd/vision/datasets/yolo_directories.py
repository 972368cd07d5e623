"""Locating YOLO label files, their photos and their class names in the common directory layouts."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vrd.errors import VrdError
from vrd.io.files import list_visible_files, read_text
from vrd.io.path_matching import PathIndex
from vrd.io.read_errors import translate_parse_errors
from vrd.scene import validate_text
from vrd.vision.datasets.classes import YAML_SUFFIXES, read_yaml
from vrd.vision.datasets.dataset import SPLITS
from vrd.vision.datasets.source import Source
from vrd.vision.datasets.split_names import infer_directory_split, require_single_file
from vrd.vision.images.photos import DRAWING_SUFFIX, PHOTO_SUFFIXES

LABELS_DIRECTORY, IMAGES_DIRECTORY = "labels", "images"
CLASS_LIST_PATTERNS = ("classes.txt", "*.names", "labels.txt", "*.labels")
NON_LABEL_STEMS = re.compile(r"classes|labels|readme.*|licen[cs]e.*|(train|val|valid|test)(-dev)?\d*", re.IGNORECASE)
"""The stems of common text files that are not labels. A photo, and so its label file, may have the same stem."""
NUMERIC_ROW = re.compile(rb"\s*\d[\d.eE+-]*([ \t]+[\d.eE+-]+){2}[\s\d.eE+-]*")


class ImageEntry(NamedTuple):
    """One image, which has a photo or a label file or both."""

    name: str
    """The path relative to the directory from `find_base_directory`, with the photo's extension if there is a photo."""
    photo: Path | None
    label_file: Path | None
    split: str


def find_label_files(path: Path, _: Sequence[Path] = ()) -> list[Path]:
    """The label files for `path`: a data.yaml, a directory or one label file. Empty if `path` is not YOLO data."""
    if path.is_file() and path.suffix.lower() not in YAML_SUFFIXES:
        return [path] if path.suffix.lower() == ".txt" and _starts_with_numbers(path) else []
    root = _find_root(path)
    has_labels = LABELS_DIRECTORY in root.parts or _has_labels_directory(root)
    if not (has_labels or _find_class_files(path) or any(map(_starts_with_numbers, root.glob("*.txt")))):
        return []
    text_files = list_visible_files(root, {".txt"})
    files = [file for file in text_files if not NON_LABEL_STEMS.fullmatch(file.stem) or _starts_with_numbers(file)]
    return [file for file in files if LABELS_DIRECTORY in file.relative_to(root).parts] or files


def _has_labels_directory(directory: Path) -> bool:
    return any(directory.glob(f"{LABELS_DIRECTORY}/")) or any(directory.glob(f"*/{LABELS_DIRECTORY}/"))


def find_class_file(source: Source) -> Path:
    if not (candidates := [source.classes] if source.classes else _find_class_files(source.path)):
        raise VrdError(
            f"the classes of {source.path} have no names: put a data.yaml or classes.txt beside the labels, "
            "or pass --classes FILE, or --classes coco for COCO's 80"
        )
    return require_single_file(candidates)


def find_base_directory(source: Source) -> Path:
    """The directory that contains both the labels and the photos."""
    root = _find_root(source.path)
    return next((directory.parent for directory in (root, root.parent) if directory.name == LABELS_DIRECTORY), root)


def list_entries(source: Source) -> list[ImageEntry]:
    """Every label file with its photo, and every unlabelled photo in the dataset's directories, sorted by name."""
    base_directory, declared_splits = find_base_directory(source), _read_declared_splits(source.path)
    dataset_photos = _index_by_key(_list_dataset_photos(source), base_directory)
    external_photos = _index_external_photos(source)
    label_files = {_compute_key(file, base_directory): file for file in source.files}
    image_entries = []
    for key in sorted(dataset_photos.keys() | label_files.keys()):
        photo: Path | None
        if photo := dataset_photos.get(key):
            name = photo.relative_to(base_directory).as_posix()
        elif matches := [path for path, depth in external_photos.find_best_matches("/".join(key)) if depth <= len(key)]:
            photo = matches[0]
            root = next(root for root in photo.parents if _compute_key(photo, root) == key)
            name = photo.relative_to(root).as_posix()
        else:
            name = "/".join(key)
        paths = (dataset_photos[key], *dataset_photos[key].parents) if key in dataset_photos else ()
        splits = [*map(declared_splits.get, paths), *map(infer_directory_split, key[:-1]), "train"]
        image_entries.append(ImageEntry(name, photo, label_files.get(key), next(filter(None, splits))))
    return image_entries


def list_dependencies(source: Source) -> Iterator[Path]:
    """The files other than labels that the dataset depends on."""
    yield from (find_class_file(source), *_find_class_files(source.path), *find_base_directory(source).glob("*.txt"))
    yield from (declared_path for declared_path, _ in _list_declared_paths(source.path) if declared_path.is_file())
    yield from (entry.photo for entry in list_entries(source) if entry.photo)


def _starts_with_numbers(file: Path) -> bool:
    """Whether `file` starts with a row of numbers. UTF-16 is accepted so that the reader can report the encoding."""
    with file.open("rb") as content:
        return bool(NUMERIC_ROW.fullmatch(content.read(200).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")))


def _find_class_files(path: Path) -> list[Path]:
    """The nearest data.yaml, else class list: in `path`, in its `labels/`, or above label and split directories."""
    if path.suffix.lower() in YAML_SUFFIXES and path.is_file():
        return [path]
    directories = [path if path.is_dir() else path.parent]
    while directories[-1].name in (LABELS_DIRECTORY, "obj_train_data") or infer_directory_split(directories[-1].name):
        directories.append(directories[-1].parent)
    directories += [directories[0] / LABELS_DIRECTORY, *sorted((directories[0] / LABELS_DIRECTORY).glob("*/"))]
    for directory in directories:
        yaml_files = [file for file in sorted(directory.glob("[!.]*.y*ml")) if "names" in read_yaml(file)]
        if yaml_files:
            return [file for file in yaml_files if file.stem == "data"] or yaml_files
    class_lists = (sorted(directory.glob(pattern)) for directory in directories for pattern in CLASS_LIST_PATTERNS)
    return next(filter(None, class_lists), [])


def _find_data_yaml(path: Path) -> Path | None:
    """The data.yaml that is `path` or is directly in it, if any."""
    yaml_files = [file for file in _find_class_files(path)[:1] if file.suffix.lower() in YAML_SUFFIXES]
    return next((file for file in yaml_files if path in (file, file.parent)), None)


def _find_root(path: Path) -> Path:
    if file := _find_data_yaml(path):
        # The `path` key often refers to another machine.
        declared_root = (file.parent / _parse_yaml_path(file, "path", read_yaml(file).get("path") or ".")).resolve()
        is_overridden = _has_labels_directory(file.parent) and not declared_root.is_relative_to(file.parent)
        return declared_root if declared_root.is_dir() and not is_overridden else file.parent
    return path if path.is_dir() else path.parent


def _parse_yaml_path(file: Path, key: str, value: object) -> str:
    with translate_parse_errors(file, "a data.yaml"):
        return validate_text(key, value).replace("\\", "/")


def _list_declared_paths(path: Path) -> Iterator[tuple[Path, str]]:
    """Each directory or photo list file that data.yaml declares, with its split."""
    if file := _find_data_yaml(path):
        root, content = _find_root(path), read_yaml(file)
        for split in SPLITS:
            value = content.get(split) or []
            for name in value if isinstance(value, list) else [value]:
                # Roboflow writes ../train/images for train/images.
                yield root / _parse_yaml_path(file, split, name).removeprefix("../"), split


def _read_declared_splits(path: Path) -> dict[Path, str]:
    """The split of each directory and photo that data.yaml declares, directly or in a list file."""
    root, declared_splits = _find_root(path), dict[Path, str]()
    for declared_path, split in _list_declared_paths(path):
        lines = read_text(declared_path).splitlines() if declared_path.is_file() else []
        for member in [root / line.strip().replace("\\", "/") for line in lines if line.strip()] or [declared_path]:
            declared_splits.setdefault(member, split)  # Small datasets often use one directory for every split.
    return declared_splits


def _list_dataset_photos(source: Source) -> list[Path]:
    root, base_directory = _find_root(source.path), find_base_directory(source)
    parts = (IMAGES_DIRECTORY if part == LABELS_DIRECTORY else part for part in root.relative_to(base_directory).parts)
    photos = list_photos([base_directory.joinpath(*parts), root])
    if source.files == [source.path]:
        return [photo for photo in photos if photo.stem == source.path.stem]
    # Exclude training plots and annotated predictions, which tools write beside labels/.
    label_directories = {file.parent for file in source.files}
    return [
        photo
        for photo in photos
        if photo.parent in label_directories or IMAGES_DIRECTORY in photo.relative_to(base_directory).parts
    ]


def _index_external_photos(source: Source) -> PathIndex[tuple[Path, int]]:
    """Each photo in `source.photo_directories` and its depth there, by the key of its absolute path."""
    return PathIndex(
        ("/".join(_compute_key(photo, Path(photo.anchor))), (photo, len(key)))
        for directory in source.photo_directories
        for key, photo in _index_by_key(list_photos([directory]), directory).items()
    )


def list_photos(directories: Sequence[Path]) -> list[Path]:
    files = (file for directory in dict.fromkeys(directories) for file in list_visible_files(directory, PHOTO_SUFFIXES))
    return [file for file in files if not file.name.endswith(DRAWING_SUFFIX)]


def _index_by_key(photos: Sequence[Path], base_directory: Path) -> dict[tuple[str, ...], Path]:
    photos_by_key: dict[tuple[str, ...], Path] = {}
    for photo in photos:
        if (other := photos_by_key.setdefault(_compute_key(photo, base_directory), photo)) != photo:
            raise VrdError(f"{other} and {photo} would share one label file; rename one")
    return photos_by_key


def _compute_key(file: Path, base_directory: Path) -> tuple[str, ...]:
    """The key that a label file and its photo share: the relative path without labels/, images/ and the suffix."""
    directories = remove_layout_directories(file.relative_to(base_directory).parts[:-1])
    return tuple(unicodedata.normalize("NFC", part) for part in (*directories, file.stem))


def remove_layout_directories(directories: Sequence[str]) -> list[str]:
    return [name for name in directories if name not in (LABELS_DIRECTORY, IMAGES_DIRECTORY)]
