from functools import cache

import pytest
import timm
import torch
from safetensors.torch import save_file

from tests.vision.speedups import share_exported_graphs
from tests.vision.synthetic_datasets import write_stacks, write_word_vectors
from vrd.vision.datasets import read_dataset
from vrd.vision.model.recipe import load_recipe
from vrd.vision.training.trainer import fit_model
from vrd.vision.training.training_data import TrainingData


@pytest.fixture(scope="session")
def stacks_directory(tmp_path_factory):
    return write_stacks(tmp_path_factory.mktemp("data") / "stacks")


@pytest.fixture(scope="session")
def tiny_settings(tmp_path_factory):
    """Recipe settings with a tiny backbone and a tiny vector file, for fast training."""
    directory = tmp_path_factory.mktemp("pretrained")
    torch.manual_seed(0)
    save_file(timm.create_model("test_convnext").state_dict(), directory / "backbone.safetensors")
    return {
        "backbone": "timm/test_convnext",
        "backbone_weights": str(directory / "backbone.safetensors"),
        "image_size": 128,
        "vectors": str(write_word_vectors(directory / "glove.txt")),
        "width": 32,
        "prior_source": "dataset",
    }


@pytest.fixture(scope="session")
def feature_cache(tmp_path_factory):
    """A feature cache directory for all tests. Its entries are keyed by content, so tests cannot affect each other."""
    return tmp_path_factory.mktemp("features")


@pytest.fixture(scope="session")
def train_into(stacks_directory, tiny_settings, feature_cache):
    """Train a model with `tiny_settings` into `directory`, and return it."""

    def train_in_directory(
        directory,
        network="default",
        text=None,
        data=stacks_directory,
        auxiliary_data=(),
        cache_directory=feature_cache,
        **settings,
    ):
        recipe, auxiliary_datasets = load_recipe(network, tiny_settings | settings), map(read_dataset, auxiliary_data)
        training_data = TrainingData(recipe, read_dataset(data), text or {}, list(auxiliary_datasets))
        model = training_data.create_model(directory.name)
        with pytest.MonkeyPatch.context() as patch:
            share_exported_graphs(patch)
            fit_model(model, training_data, directory, cache_directory)
        return model

    return train_in_directory


@pytest.fixture
def train_model(train_into, tmp_path):
    """`train_into` for the directory `tmp_path / out`."""
    return lambda network="default", out="model", **options: train_into(tmp_path / out, network, **options)


@pytest.fixture(scope="session")
def get_trained_model(train_into, tmp_path_factory):
    """A model trained for one epoch, once per session. Tests must not modify it."""
    return cache(
        lambda network, **settings: train_into(tmp_path_factory.mktemp(network), network, epochs=1, **settings)
    )
