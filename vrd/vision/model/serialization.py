"""Saving and loading models as safetensors, ONNX, TOML, JSON and Parquet, none of which can execute code.

Every later release must load formats 1 and 2, which differ only in the fields of `ModelCard` and in the ONNX files.
"""

import hashlib
import json
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from safetensors.numpy import load_file, save

from vrd.errors import VrdError
from vrd.io.files import compute_file_digest, write_atomically
from vrd.language import names
from vrd.vision.model.card import ModelCard
from vrd.vision.model.counts import SCHEMA, Counts
from vrd.vision.model.recipe import PRETRAINED_SETTINGS, RECIPE_CLASSES
from vrd.vision.model.saved_model import SavedModel, build_priors
from vrd.vision.pretrained.backbone_files import find_backbone
from vrd.vision.pretrained.loading_errors import wrap_loading_errors
from vrd.vision.pretrained.vectors import VECTORS_ROLE, Vectors

FORMAT = 2
CARD_FILE, RECIPE_FILE, PRIOR_FILE = "model.json", "recipe.toml", "prior.parquet"
WEIGHTS_FILE, VECTORS_FILE, BACKBONE_FILE = "weights.safetensors", "vectors.safetensors", "backbone.safetensors"
PRIOR_SCHEMA = SCHEMA.append(pa.field("corpus", pa.string()))
LFS_POINTER = b"version https://git-lfs"


def save_model(model: SavedModel, directory: Path) -> None:
    """Write a model's files. The card is written last and atomically, so a directory with a card is complete."""
    phrases = sorted(model.vectors.known)
    contents = {
        RECIPE_FILE: tomli_w.dumps(model.recipe.dump_portable_settings()).encode(),
        WEIGHTS_FILE: save(model.weights),
        VECTORS_FILE: save({"vectors": model.vectors(phrases).astype("float16")}),
        PRIOR_FILE: _to_parquet({name: prior.counts for name, prior in model.priors.items()}),
        **model.exported,
    }
    if model.tuned_backbone:
        contents[BACKBONE_FILE] = save(model.tuned_backbone)
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        write_bytes_atomically(content, directory / name)
    files = {name: _compute_file_checksum(directory / name) for name in contents}
    card = {"format": FORMAT, "names_version": names.VERSION, "files": files, **model.card.model_dump()}
    card |= {"vectors": model.vectors.pin.model_dump(), "phrases": phrases}
    card["checksum"] = _compute_checksum(card)
    write_bytes_atomically(json.dumps(card, ensure_ascii=False).encode(), directory / CARD_FILE)


def load_model(directory: Path) -> SavedModel:
    """Load a model directory. The backbone and the text encoder are loaded on first use."""
    with wrap_loading_errors("model", str(directory)):
        record = read_verified_card(directory)
        settings = _read_recipe(directory / RECIPE_FILE)
        settings |= {key: _relocate_path(settings[key], directory) for key in PRETRAINED_SETTINGS}
        # Not merged with the built-in recipe, which changes between releases.
        recipe = RECIPE_CLASSES[settings["network"]].model_validate(settings)
        known = dict(zip(record["phrases"], load_file(directory / VECTORS_FILE)["vectors"], strict=True))
        with pq.ParquetFile(directory / PRIOR_FILE) as file:
            counts = Counts.split_by_corpus(file.read())
        vectors = Vectors(recipe.vectors, record["vectors"]["checksum"], known, record["vectors"]["revision"])
        card, files = ModelCard.model_validate(record), record["files"]
        priors, weights = build_priors(card, vectors, counts), load_file(directory / WEIGHTS_FILE)
        exported = {name: (directory / name).read_bytes() for name in files if name.endswith(".onnx")}
        tuned_backbone = load_file(directory / BACKBONE_FILE) if BACKBONE_FILE in files else {}
    return SavedModel(recipe, card, vectors, priors, weights, exported, tuned_backbone)


def check_model(directory: Path) -> list[str]:
    """The pretrained networks that the model needs and that are not available locally. Nothing is downloaded.

    Raises VrdError if `directory` or a local network is corrupt or does not match its checksum.
    """
    model = load_model(directory)
    recipe, missing = model.recipe, []
    dependencies: list[tuple[str, str, Callable[..., object]]] = [
        (VECTORS_ROLE, recipe.vectors, model.vectors.find_source)
    ]
    if recipe.pixels:
        find = partial(find_backbone, recipe.backbone, recipe.backbone_weights, model.card.backbone)
        dependencies.insert(0, ("backbone", recipe.backbone_weights or recipe.backbone, find))
    for role, name, find_files in dependencies:
        with wrap_loading_errors(role, name):
            try:
                find_files(allow_download=False)
            except FileNotFoundError:
                missing.append(name)
    return missing


def read_verified_card(directory: Path) -> dict[str, Any]:
    """Read the card, and verify its checksum and those of the files that it lists."""
    if not (directory / CARD_FILE).is_file():
        raise VrdError(f"{directory} is not a model directory: it has no {CARD_FILE}")
    try:
        record = dict(json.loads((directory / CARD_FILE).read_bytes()))
        for key, newest in (("format", FORMAT), ("names_version", names.VERSION)):
            if record[key] > newest:
                raise VrdError(f"{directory / CARD_FILE} is from a newer vrd (its {key} is {record[key]}); upgrade vrd")
        is_valid = record.pop("checksum") == _compute_checksum(record)
    except ValueError, KeyError, TypeError, RecursionError:
        is_valid = False
    if not is_valid:
        raise _build_error(directory / CARD_FILE)
    checksums = record["files"].items()
    if mismatched := [name for name, checksum in checksums if _compute_file_checksum(directory / name) != checksum]:
        raise _build_error(directory / mismatched[0], mismatched[1:])
    return record


def write_bytes_atomically(content: bytes, file: Path) -> None:
    with write_atomically(file) as temporary_file:
        temporary_file.write_bytes(content)


def _to_parquet(corpora: Mapping[str, Counts]) -> bytes:
    with pq.ParquetWriter(content := pa.BufferOutputStream(), PRIOR_SCHEMA, compression="zstd") as file:
        for name, counts in corpora.items():
            table = counts.to_table()
            file.write_table(table.append_column("corpus", pa.repeat(name, len(table))))
    return bytes(content.getvalue())


def _build_error(file: Path, others: list[str] | None = None) -> VrdError:
    if not file.is_file():
        return VrdError(f"{file} is missing; copy the model directory again")
    with file.open("rb") as content:
        if content.read(len(LFS_POINTER)) == LFS_POINTER:
            return VrdError(f"{file} is only a Git LFS pointer; fetch the file itself with `git lfs pull`")
    is_card = file.name == CARD_FILE
    cause = "is damaged or was edited" if is_card else f"is damaged, was edited or does not match its {CARD_FILE}"
    suffix = f" (likewise {', '.join(others)})" if others else ""
    return VrdError(f"{file} {cause}{suffix}; copy the model directory again")


def _compute_file_checksum(file: Path) -> str | None:
    try:
        return _compute_checksum(_read_recipe(file)) if file.name == RECIPE_FILE else compute_file_digest(file)
    except FileNotFoundError, ValueError, TypeError:
        return None


def _compute_checksum(values: Mapping[str, Any]) -> str:
    """A checksum of parsed content, so that it is independent of line endings and formatting."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _read_recipe(file: Path) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8-sig"))


def _relocate_path(name: str, directory: Path) -> str:
    """If the path `name` no longer exists, fall back to a file of the same name in the model `directory`."""
    path = PureWindowsPath(name)  # accepts both path separators
    is_missing = (path.root or name.startswith("~/")) and not Path(name).expanduser().exists()
    is_model_file = path.name in (WEIGHTS_FILE, VECTORS_FILE, BACKBONE_FILE)
    return str(directory / path.name) if is_missing and not is_model_file and (directory / path.name).exists() else name
