"""Loading a model by its directory or by its name in the workspace."""

import logging
from pathlib import Path

from vrd.bridge.provenance import infer_captioned_images
from vrd.errors import VrdError
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.store import Store
from vrd.store.sql.catalog import ModelEntry, get_latest_model, get_model
from vrd.vision.datasets import Dataset
from vrd.vision.model.saved_model import SavedModel
from vrd.vision.model.serialization import load_model

log = logging.getLogger(__name__)


def get_features_directory(store: Store) -> Path:
    return store.settings.home / "features"


def open_model(store: Store, name_or_directory: str | None = None) -> SavedModel:
    """Load a model by directory or name. None selects the workspace's latest model, else the shipped one."""
    if name_or_directory is None:
        latest = get_latest_model(store)
        model = _load_registered_model(latest) if latest else load_model(SHIPPED_MODEL_DIRECTORY)
        origin = "the workspace's latest model (vrd's own is `--model shipped`)" if latest else "which ships with vrd"
        log.info("Using %s, %s", model.card.name, origin)
        return model
    if Path(name_or_directory).exists():
        return load_model(Path(name_or_directory))
    if name_or_directory == "shipped":
        return load_model(SHIPPED_MODEL_DIRECTORY)
    if entry := get_model(store, name_or_directory):
        return _load_registered_model(entry)
    raise VrdError(f"'{name_or_directory}' is neither a model directory, a model of the workspace, nor `shipped`")


def open_model_for_dataset(store: Store, name_or_directory: str | None, dataset: Dataset) -> SavedModel:
    """`open_model`, with a card that lists the val and test images of `dataset` whose captions it was trained on."""
    model = open_model(store, name_or_directory)
    if not model.card.captions_recorded:
        model.card.captioned_images = infer_captioned_images(store, model, dataset)
    return model


def _load_registered_model(entry: ModelEntry) -> SavedModel:
    if entry.directory.is_dir() and (model := load_model(entry.directory)).card.name == entry.name:
        return model
    raise VrdError(f"the workspace's model {entry.name} is no longer at {entry.directory}; name another with --model")
