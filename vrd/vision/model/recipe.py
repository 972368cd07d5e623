"""A recipe: every setting of a training run. The built-in ones are the TOML files in `recipes/`."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator
from pydantic import ValidationError as InvalidSettings

from vrd.errors import VrdError
from vrd.io.files import read_text
from vrd.io.list_options import parse_list_option

BUILT_IN_DIRECTORY = Path(__file__).parent / "recipes"
PRETRAINED_SETTINGS = ("vectors", "backbone", "backbone_weights")
"""The settings that may be paths to files that a trained model needs."""


def _resolve_existing_path(name: str) -> str:
    # os.path accepts any string and does not resolve symbolic links, which could change the file extension.
    path = os.path.abspath(os.path.expanduser(name))  # noqa: PTH100, PTH111
    return path if name and os.path.exists(path) else name  # noqa: PTH110


def _parse_list(value: object) -> object:
    """Parse a list setting, so that `--set corpora=books,captions` needs no brackets or quotes."""
    if not isinstance(value, str | int):
        return value
    return parse_list_option([str(value).removeprefix("[").removesuffix("]")])


Proportion = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=100)]
Weight = Annotated[float, Field(ge=0, le=1000)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Names = Annotated[list[str], BeforeValidator(_parse_list)]
NameOrPath = Annotated[str, AfterValidator(_resolve_existing_path)]
"""A path is made absolute, so that it is valid from any working directory."""


class Recipe(BaseModel):
    """The settings that all networks share; docs/training.md describes each.

    A saved model lacks settings that were added later, so a new setting's default must select the old behavior.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    network: str
    prior_source: Literal["kb", "dataset", "none"] = "kb"
    corpora: Names = []
    seen_predicates: Count = 0
    seen_accuracy_kept: Proportion | Literal["auto"] = 1.0
    other_data: Names = []
    base: str = ""
    vectors: NameOrPath = "sentence-transformers/all-MiniLM-L6-v2"

    pixels: bool = True
    backbone: NameOrPath = "facebook/dinov2-small"
    backbone_weights: NameOrPath = ""
    image_size: Annotated[int, Field(ge=32, le=2048)] = 224
    union_margin: Proportion = 0.0
    finetune: bool = False
    frozen_layers: Count = 5
    backbone_learning_rate: Rate = 1e-5

    width: Annotated[int, Field(ge=8, le=2048)] = 256
    dropout: Annotated[float, Field(ge=0, lt=1)]
    unrelated_pairs: Count
    broader_labels: Proportion = 0.0
    flips: bool = False
    box_jitter: Proportion = 0.0
    epochs: Annotated[int, Field(ge=1, le=10_000)]
    photos_per_batch: Annotated[int, Field(ge=1, le=1024)]
    learning_rate: Rate
    weight_decay: Weight = 0.0
    schedule: Literal["cosine", "step"] = "cosine"
    nms_iou: Proportion = 0.5
    recall_weight: Rate = 0.6
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @field_validator("*", mode="before")
    @classmethod
    def _validate_raw_value(cls, value: object, field: ValidationInfo) -> object:
        if "://" in str(value):  # not included in the message, because it may contain a password
            raise VrdError(f"the setting '{field.field_name}' cannot be a URL; download the file, and give its path")
        annotation = cls.model_fields[str(field.field_name)].annotation
        # pydantic would coerce true to 1, and also 1.000, which may mean a thousand.
        if (isinstance(value, bool) and annotation is not bool) or (isinstance(value, float) and annotation is int):
            raise ValueError(
                "expected an integer, without a decimal point" if annotation is int else "it is not a boolean"
            )
        if value == "" and field.field_name in ("vectors", "backbone"):
            raise ValueError("expected a name or a path")
        return value

    def dump_portable_settings(self) -> dict[str, Any]:
        """The settings to save: paths that the model does not need become file names, and the home directory `~`."""
        settings = self.model_dump() | {"base": Path(self.base).name}
        settings["other_data"] = [Path(name).name for name in self.other_data]
        for key in PRETRAINED_SETTINGS:
            if (path := Path(settings[key])).is_absolute() and not (self.pixels or key == "vectors"):
                settings[key] = path.name
            elif path.is_relative_to(Path.home()):
                settings[key] = f"~/{path.relative_to(Path.home()).as_posix()}"
        return settings


class EnsembleRecipe(Recipe):
    """The `multilabel` network. In a saved model, `default` is the network of vrd 0.1's default recipe."""

    network: Literal["multilabel", "default"]
    members: Annotated[int, Field(ge=1, le=16)]
    label_dropout: Annotated[float, Field(ge=0, lt=1)]
    text_targets: Proportion
    reading_steps: Count


class RonnieRecipe(Recipe):
    network: Literal["ronnie"]
    object_attention: bool
    box_encoding: bool
    pair_geometry: bool
    subject_object_attention: bool
    top_m: Annotated[int, Field(ge=1, le=1000)]
    draw_k: Annotated[int, Field(ge=1, le=1000)]
    loss_weights: tuple[Weight, Weight, Weight]
    head: Literal["auto", "embedding"]


class DsrRecipe(Recipe):
    network: Literal["dsr"]
    appearance: Literal["V1", "V2"]
    location: Literal["S1", "S2", "none"]
    semantics: bool
    loss: Literal["ranking", "CE", "SM"]
    train_prior_weight: Proportion


RECIPE_CLASSES: dict[str, type[Recipe]] = {
    "multilabel": EnsembleRecipe,
    "default": EnsembleRecipe,
    "ronnie": RonnieRecipe,
    "dsr": DsrRecipe,
}
DEFAULT_NETWORK = "multilabel"


def load_recipe(name: str = "default", overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in recipe, or a TOML file whose settings replace those of the recipe that its `network` names."""
    if name not in RECIPE_CLASSES and not Path(name).is_file():
        raise VrdError(f"'{name}' is neither a recipe ({', '.join(RECIPE_CLASSES)}) nor a TOML file")
    settings = ({"network": name} if name in RECIPE_CLASSES else _read_toml(Path(name))) | dict(overrides or {})
    network = str(settings.get("network", "default"))
    if network not in RECIPE_CLASSES:
        raise VrdError(f"the setting 'network' must be one of {', '.join(RECIPE_CLASSES)}, not '{network}'")
    network = DEFAULT_NETWORK if network == "default" else network
    built_in = _read_toml(BUILT_IN_DIRECTORY / f"{network}.toml")
    if network == DEFAULT_NETWORK and settings.get("backbone", built_in["backbone"]) != built_in["backbone"]:
        del built_in["image_size"]  # That size is the default detector's; other backbones use the field's default.
    return validate_recipe(built_in | settings | {"network": network})


def validate_recipe(settings: Mapping[str, Any]) -> Recipe:
    """The recipe of complete `settings`, whose `network` is a key of `RECIPE_CLASSES`."""
    network = settings["network"]
    try:
        return RECIPE_CLASSES[network].model_validate(settings)
    except InvalidSettings as error:
        detail = error.errors()[0]
        key = detail["loc"][0]
        if detail["type"] == "extra_forbidden":
            known = ", ".join(RECIPE_CLASSES[network].model_fields)
            raise VrdError(f"the {network} recipe has no setting '{key}'; it has {known}") from None
        cause = detail["msg"].removeprefix("Value error, ")
        raise VrdError(f"the setting '{key}' cannot be {detail['input']!r:.80}: {cause}") from None


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings. A value is parsed as TOML if possible, and is otherwise a string."""
    settings = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise VrdError(f"a setting is written KEY=VALUE, not '{assignment}'")
        try:
            settings[key] = tomllib.loads(f"value = {value}")["value"]
        except ValueError, RecursionError:
            settings[key] = value
    return settings


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise VrdError(f"{path} is not valid TOML: {error}") from None
    if not settings:
        raise VrdError(f"{path} has no settings")
    return settings
