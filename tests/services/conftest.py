from functools import cache

import pytest
from pillow_heif import register_heif_opener

register_heif_opener()  # so that tests can save HEIC files


@pytest.fixture(scope="session")
def load_cached_model():
    """`load_model`, once for each directory. Tests must not modify the models."""
    from vrd.vision.model.serialization import load_model

    return cache(load_model)


@pytest.fixture
def cached_models(load_cached_model, monkeypatch):
    """Make commands share the loaded models."""
    monkeypatch.setattr("vrd.services.models.load_model", load_cached_model)
