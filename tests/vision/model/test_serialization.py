"""Loading a model directory after corruption, edits or a move to another machine."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.vision.hub import flip_bit, write_backbone, write_encoder
from tests.vision.speedups import share_exported_graphs
from vrd.errors import VrdError
from vrd.settings import SHIPPED_MODEL_DIRECTORY
from vrd.vision.datasets import read_dataset
from vrd.vision.model import recipe
from vrd.vision.model.recipe import load_recipe
from vrd.vision.model.serialization import check_model, load_model, save_model
from vrd.vision.pretrained.sources import DEFAULT_PINS
from vrd.vision.training.training_data import TrainingData

FILES = ["model.json", "recipe.toml", "weights.safetensors", "vectors.safetensors", "prior.parquet"]
GRAPH_FILES = ["pairs.onnx", "predicates.onnx"]


@pytest.fixture
def save_untrained_model(stacks_directory, tiny_settings, tmp_path, monkeypatch):
    share_exported_graphs(monkeypatch)

    def save_to_directory(out="model", **settings):
        save_model(
            TrainingData(load_recipe("default", tiny_settings | settings), read_dataset(stacks_directory), {})
            .create_model(out)
            .to_saved_model(),
            tmp_path / out,
        )
        return tmp_path / out

    return save_to_directory


def test_loading_a_model_preserves_the_random_state():
    torch.rand(1)
    before = torch.get_rng_state()
    assert load_model(SHIPPED_MODEL_DIRECTORY).relation_model
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", [*FILES, *GRAPH_FILES, "backbone.safetensors"])
def test_a_corrupt_file_is_rejected_and_named(name, save_untrained_model):
    directory = save_untrained_model(finetune=True)
    file, original = directory / name, (directory / name).read_bytes()

    def assert_rejected(cause):
        for load in (load_model, check_model):
            with pytest.raises(VrdError, match=cause) as error:
                load(directory)
            assert name in str(error.value) and str(directory) in str(error.value)
        file.write_bytes(original)

    for offset in range(10, len(original), len(original) // 12):
        flip_bit(file, offset)
        assert_rejected("is damaged")
    for length in (0, len(original) // 2):
        file.write_bytes(original[:length])
        assert_rejected("is damaged")
    file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    assert_rejected("git lfs pull")
    file.unlink()
    assert_rejected("is missing|has no")
    assert check_model(directory) == []


@pytest.mark.parametrize("name", FILES[:3])
def test_files_mixed_from_two_models_are_rejected(name, save_untrained_model):
    directory = save_untrained_model()
    shutil.copy(save_untrained_model("other", seed=1) / name, directory)
    with pytest.raises(VrdError, match=r"does not match its model\.json") as error:
        load_model(directory)
    assert name in str(error.value)


@pytest.mark.parametrize(("network", "expected"), [("multilabel", GRAPH_FILES), ("dsr", [])])
def test_exported_graphs_are_saved_and_loaded(network, expected, save_untrained_model):
    directory = save_untrained_model(network=network, pixels=False)
    assert load_model(directory).exported == {name: (directory / name).read_bytes() for name in expected}


@pytest.mark.parametrize("key", ["format", "names_version"])
def test_a_newer_format_is_rejected(key, save_untrained_model):
    card = save_untrained_model() / "model.json"
    card.write_text(json.dumps(json.loads(card.read_bytes()) | {key: 99}))
    with pytest.raises(VrdError, match=rf"model\.json is from a newer vrd \(its {key} is 99\)"):
        load_model(card.parent)


def test_a_model_loads_with_crlf_and_bom_and_changed_built_in_recipes(save_untrained_model, tmp_path, monkeypatch):
    encoder = write_encoder(tmp_path / "encoder")
    directory = save_untrained_model(vectors=str(encoder), corpora=["Bücher"])
    before = load_model(directory)
    (directory / "model.json").write_text(json.dumps(json.loads((directory / "model.json").read_bytes()), indent=1))
    for file in (directory / "model.json", directory / "recipe.toml", *encoder.glob("*.json")):
        file.write_bytes(b"\xef\xbb\xbf" * (file.parent == directory) + file.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "multilabel.toml").write_text('network = "multilabel"\nmembers = 9\nadded_later = true\n')
    monkeypatch.setattr(recipe, "BUILT_IN_DIRECTORY", tmp_path)
    after = load_model(directory)
    assert (after.recipe, after.card) == (before.recipe, before.card) and check_model(directory) == []


@pytest.mark.parametrize(
    "changed", ["file", "backbone/model.safetensors", "encoder/model.safetensors", "encoder/tokenizer.json"]
)
def test_changed_pretrained_weights_are_rejected(changed, save_untrained_model, tiny_settings, tmp_path):
    settings = {"backbone_weights": str(shutil.copy(tiny_settings["backbone_weights"], tmp_path / "file.safetensors"))}
    if changed != "file":
        settings = {"backbone": str(write_backbone(tmp_path / "backbone")), "backbone_weights": "", "image_size": 32}
    directory = save_untrained_model(vectors=str(write_encoder(tmp_path / "encoder")), **settings)
    flip_bit(tmp_path / changed.replace("file", "file.safetensors"))
    model, cause = (
        load_model(directory),
        f"{tmp_path / changed.partition('/')[0]}.* is not what the model was trained with",
    )
    with pytest.raises(VrdError, match=cause):
        model.vectors(["quokka"]) if "encoder" in changed else model.backbone
    with pytest.raises(VrdError, match=cause):
        check_model(directory)


def test_a_missing_dependency_is_listed_and_is_found_in_the_model_directory(
    save_untrained_model, tiny_settings, tmp_path
):
    words = Path(shutil.copy(tiny_settings["vectors"], tmp_path))
    directory = save_untrained_model(vectors=str(words))
    words.rename(tmp_path / "away")
    assert check_model(directory) == [str(words)]
    with pytest.raises(VrdError, match="does not exist; put it there or in the model directory"):
        load_model(directory).vectors(["mug"])
    (tmp_path / "away").rename(directory / words.name)
    assert check_model(directory) == [] and load_model(directory).vectors(["mug"]).any()


def test_a_saved_model_contains_no_unneeded_absolute_path(
    save_untrained_model, tiny_settings, stacks_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(Path(tiny_settings["vectors"]).parent))
    directory = save_untrained_model(pixels=False, other_data=[str(stacks_directory)], base=str(tmp_path / "earlier"))
    assert not [file for file in directory.iterdir() if str(tmp_path.parent).encode() in file.read_bytes()]
    assert load_model(directory).recipe.vectors == tiny_settings["vectors"]


def test_the_shipped_model_is_valid_and_pinned_to_the_default_networks():
    model = load_model(SHIPPED_MODEL_DIRECTORY)
    pins = {pin.name: pin for pin in DEFAULT_PINS}
    assert model.card.backbone == pins[model.recipe.backbone]
    assert model.vectors.checksum == pins[model.recipe.vectors].checksum
    assert set(check_model(SHIPPED_MODEL_DIRECTORY)) <= pins.keys()
