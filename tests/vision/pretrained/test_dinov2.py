from importlib.resources import files

import torch

from vrd.vision.images.photos import open_photo
from vrd.vision.pretrained import dinov2
from vrd.vision.pretrained.backbones import Backbone
from vrd.vision.pretrained.features import FeatureExtractor

NAME = "facebook/dinov2-small"


def test_dinov2_equals_the_transformers_model_before_and_after_a_weight_update(monkeypatch):
    photos = [open_photo(files("skimage") / "data/coffee.png")]
    native = Backbone(NAME, 112)
    monkeypatch.setattr(dinov2, "NAMES", ())
    reference = Backbone(NAME, 112)
    assert (
        type(native.trunk) is not type(reference.trunk)
        and native.compute_fingerprint() == reference.compute_fingerprint()
    )
    for _ in range(2):
        expected = reference(photos)
        torch.testing.assert_close(native(photos), expected, atol=1e-3, rtol=1e-3)
        assert (FeatureExtractor(native).compute_feature_maps(photos) - expected).norm() < 0.05 * expected.norm()
        for backbone in (native, reference):
            list(backbone.parameters())[-5].mul_(-1)
