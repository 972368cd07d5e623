"""OWL-ViT's towers, with the published weights."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.vision.hub import flip_bit
from vrd.errors import VrdError
from vrd.vision.images.photos import open_photo
from vrd.vision.pretrained import owl_vit
from vrd.vision.pretrained.backbones import Backbone
from vrd.vision.pretrained.device import load_from_hub
from vrd.vision.pretrained.features import FeatureCache, FeatureExtractor
from vrd.vision.pretrained.owl_vit import OWL_VIT, ImageTower, encode_classes

COFFEE_FILE = Path(str(files("skimage") / "data/coffee.png"))
COFFEE, SIZE = open_photo(COFFEE_FILE, reduced=True), 576


@pytest.fixture(autouse=True)
def use_cpu(monkeypatch):
    monkeypatch.setattr(owl_vit, "has_cuda", lambda: False)


@pytest.fixture(scope="module")
def published_model():
    return load_from_hub("AutoModelForZeroShotObjectDetection", OWL_VIT)


def compute_mean_cosine(first, second):
    return torch.cosine_similarity(torch.as_tensor(first).float(), torch.as_tensor(second).float()).mean()


def test_the_int8_tower_agrees_with_the_float_tower_that_a_gpu_runs(monkeypatch):
    int8_tower = ImageTower(SIZE)
    monkeypatch.setattr(owl_vit, "has_cuda", lambda: True)
    float_tower = ImageTower(SIZE)
    actual, expected = int8_tower([COFFEE]), float_tower([COFFEE])
    assert actual.shape == expected.shape == (1, 768, 18, 18) and actual.dtype == expected.dtype == np.float16
    assert compute_mean_cosine(actual, expected) > 0.99 and int8_tower.fingerprint != float_tower.fingerprint


def test_the_trainable_backbone_computes_the_input_of_the_published_heads(published_model):
    backbone = Backbone(OWL_VIT, 96, trainable=True)
    backbone.unfreeze_layers(5)
    pixels = torch.tensor(np.array(COFFEE.resize((96, 96), Image.Resampling.BICUBIC))).permute(2, 0, 1)[None] / 255
    expected = published_model.image_embedder((pixels - backbone.mean) / backbone.std, True)[0]
    actual = backbone([COFFEE])
    assert actual.requires_grad
    torch.testing.assert_close(actual.permute(0, 2, 3, 1), expected, atol=1e-3, rtol=1e-3)


def test_training_caches_the_features_that_prediction_computes(tmp_path, monkeypatch):
    tower = ImageTower(SIZE)
    monkeypatch.setattr(owl_vit, "find_pretrained", pytest.fail)  # A converted tower needs no published weights.
    cache = FeatureCache(tmp_path, FeatureExtractor(Backbone(OWL_VIT, SIZE)))
    cache.add_photos([COFFEE_FILE])
    np.testing.assert_array_equal(cache.get_feature_map(COFFEE_FILE), tower([COFFEE])[0])


def test_an_image_size_that_is_no_multiple_of_the_patch_side_is_rejected():
    with pytest.raises(VrdError, match="must be a multiple of 32, not 100"):
        ImageTower(100)


def test_class_vectors_are_the_published_embeddings_and_are_cached(published_model, tmp_path, monkeypatch):
    monkeypatch.setattr(owl_vit, "get_cache_directory", lambda: tmp_path)
    classes = [["forklift"], ["sofa", "couch"], ["settee"]]
    vectors = encode_classes(classes)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    tokens = load_from_hub("AutoTokenizer", OWL_VIT)(["a photo of a forklift"], return_tensors="pt")
    with torch.no_grad():
        expected = published_model.owlvit.text_projection(published_model.owlvit.text_model(**tokens).pooler_output)
    assert compute_mean_cosine(vectors[:1], expected) > 0.95
    assert vectors[1] @ vectors[2] > vectors[1] @ vectors[0]

    flip_bit(next(tmp_path.rglob("*.npy")))
    with pytest.raises(VrdError, match=r"the label 'very very .* is too long"):
        encode_classes([*classes, ["very " * 20]])
    monkeypatch.setattr(owl_vit, "_load_text_encoder", pytest.fail)
    np.testing.assert_array_equal(encode_classes(classes[::-1]), vectors[::-1])
    assert encode_classes([]).shape == (0, 512)
