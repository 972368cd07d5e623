"""The names of the models that ship with vrd, now and in earlier releases."""

import json
from functools import cache

from vrd.settings import SHIPPED_MODEL_DIRECTORY

RELEASED_MODELS = {"default-3f47aa10": "0.1"}
"""The last release that shipped each model, oldest first."""


@cache
def read_shipped_model_name() -> str:
    return str(json.loads((SHIPPED_MODEL_DIRECTORY / "model.json").read_bytes())["name"])


def get_outdated_release(model: str) -> str | None:
    """The release that shipped `model`, if another model has replaced it."""
    return RELEASED_MODELS[model] if model in RELEASED_MODELS and model != read_shipped_model_name() else None
