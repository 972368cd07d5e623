"""Training a model on a workspace's datasets and text."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from vrd.bridge.priors import log_prior_coverage, read_added_counts, read_text_counts, require_text
from vrd.bridge.provenance import read_vector_keys, validate_vectors
from vrd.errors import VrdError
from vrd.kb.captions import read_caption_keys, validate_caption_keys
from vrd.services.datasets import DatasetSource, open_dataset
from vrd.services.held_out import read_held_out_keys
from vrd.services.models import get_features_directory, open_model, open_model_for_dataset
from vrd.store import Store
from vrd.store.sql.catalog import register_model
from vrd.vision.datasets import Dataset
from vrd.vision.model.provenance import qualify_caption_keys
from vrd.vision.model.recipe import Recipe, load_recipe, parse_settings
from vrd.vision.pretrained.device import preserve_random_state
from vrd.vision.pretrained.vectors import Vectors
from vrd.vision.training.checkpoint import find_finished_model, lock_run_directory
from vrd.vision.training.distributed import ProcessGroup, join_process_group
from vrd.vision.training.fine_tuning import build_fine_tuning_recipe
from vrd.vision.training.trainer import fit_model
from vrd.vision.training.training_data import TrainingData

__all__ = ["parse_settings", "preserve_random_state"]

log = logging.getLogger(__name__)


def run_training(
    store: Store,
    data: DatasetSource,
    recipe_name: str | None,
    settings: Mapping[str, Any],
    *,
    base: str | None = None,
    photo_directories: Sequence[Path] = (),
    output_directory: Path | None = None,
) -> Path:
    """Train a model on `data`, or fine-tune the model `base`, and return its directory."""
    recipe = _resolve_recipe(store, recipe_name, settings, base)
    return train_model(store, open_dataset(store, data, photo_directories), recipe, output_directory)


def is_main_process() -> bool:
    """False in the processes of a `torchrun` job whose rank is not 0."""
    return ProcessGroup.from_environment().is_main


def _resolve_recipe(store: Store, name: str | None, settings: Mapping[str, Any], base: str | None) -> Recipe:
    """The recipe `name`, or the fine-tuning recipe of the model `base`, overridden by `settings`."""
    if not base:
        return load_recipe(name or "default", settings)
    if name:
        raise VrdError("--from uses the base model's own recipe; change settings with --set, not --recipe")
    recipe = build_fine_tuning_recipe(open_model(store, base).recipe, {**settings, "base": base})
    # Fine-tuning needs no knowledge base, unless the settings ask for one.
    if settings.get("prior_source") == "kb" or settings.get("corpora"):
        require_text(store, recipe.corpora)
    return recipe


def train_model(store: Store, dataset: Dataset, recipe: Recipe, output_directory: Path | None = None) -> Path:
    """Train a model or resume its training, register it as the workspace's latest, and return its directory."""
    if recipe.corpora and recipe.prior_source != "kb":
        raise VrdError("--corpus selects text from the knowledge base, so it needs --prior-source kb")
    data = _build_training_data(store, dataset, recipe)
    # The run id distinguishes the stored graphs of two models whose directories have the same name.
    name = f"{output_directory.resolve().name if output_directory else recipe.network}-{data.run_id}"
    directory = output_directory or store.settings.home / "models" / name
    with join_process_group() as group, lock_run_directory(data.run_id, directory) if group.is_main else nullcontext():
        if finished := find_finished_model(directory, data.run_id):
            name = finished
            log.info("%s already holds the model for these settings and data", directory)
        else:
            model = data.create_model(name)
            log_prior_coverage(model.priors, data.examples.iterate_graphs(0))
            fit_model(model, data, directory, get_features_directory(store), group)
        if group.is_main:
            register_model(store, name, directory, dataset.name)
    return directory


def _build_training_data(store: Store, dataset: Dataset, recipe: Recipe) -> TrainingData:
    base = open_model_for_dataset(store, recipe.base, dataset).relation_model if recipe.base else None
    other_datasets = [open_dataset(store, name) for name in recipe.other_data]
    text, captioned_images = {}, set()
    if recipe.prior_source == "kb":
        held_out_keys = read_held_out_keys(store, [dataset, *other_datasets])
        read_counts = read_added_counts if base else read_text_counts
        text = read_counts(store, recipe.corpora, held_out_keys)
        validate_caption_keys(store, text.keys())
        captioned_images = qualify_caption_keys(read_caption_keys(store, text.keys(), held_out_keys))
    if not base and Path(recipe.vectors).is_file():
        vectors = Vectors(recipe.vectors)
        validate_vectors(store, vectors, dataset)
        captioned_images |= read_vector_keys(store, vectors)
    return TrainingData(recipe, dataset, text, other_datasets, base, captioned_images)
