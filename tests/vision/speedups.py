"""Patches that remove repeated or irrelevant work from tests of training and prediction."""

import hashlib
from functools import cache

import numpy as np
from PIL import Image

from vrd.vision.model.networks.multilabel import MultiLabelNetwork
from vrd.vision.pretrained import vectors
from vrd.vision.pretrained.owl_vit import ImageTower
from vrd.vision.training import trainer

# They do not affect a network's exported graphs, except through the shapes of its weights.
NON_GRAPH_SETTINGS = {
    *("seed", "epochs", "learning_rate", "weight_decay", "schedule", "flips", "text_targets"),
    *("vectors", "backbone", "backbone_weights", "finetune", "image_size"),
    *("base", "other_data", "prior_source", "corpora", "seen_predicates"),
}

_export_graphs, _exported_graphs = MultiLabelNetwork.export_graphs, {}
_load_cached_encoder = cache(vectors._load_sentence_encoder)
_run_image_tower, _feature_maps = ImageTower.__call__, {}


def share_sentence_encoders(monkeypatch):
    """Load each sentence encoder once per process. For tests that do not change an encoder's files."""
    monkeypatch.setattr(vectors, "_load_sentence_encoder", _load_cached_encoder)


def share_owl_vit_outputs(monkeypatch):
    """Run OWL-ViT's image tower once per process for each input. For tests that do not test the tower itself."""

    def get_cached_feature_maps(tower, photos):
        feature_maps = []
        for photo in photos:
            pixels = photo.resize((tower.image_size, tower.image_size), Image.Resampling.BICUBIC).tobytes()
            key = tower.fingerprint, hashlib.sha256(pixels).digest()
            if key not in _feature_maps:
                _feature_maps[key] = _run_image_tower(tower, [photo])[0]
            feature_maps.append(_feature_maps[key])
        return np.stack(feature_maps)

    monkeypatch.setattr(ImageTower, "__call__", get_cached_feature_maps)


def share_exported_graphs(monkeypatch):
    """Export each architecture to ONNX once per process. The graphs have no weights."""

    def get_cached_graphs(network):
        shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
        key = repr((shapes, network.recipe.model_dump(exclude=NON_GRAPH_SETTINGS)))
        if key not in _exported_graphs:
            _exported_graphs[key] = _export_graphs(network)
        return dict(_exported_graphs[key])

    monkeypatch.setattr(MultiLabelNetwork, "export_graphs", get_cached_graphs)


def disable_plots(monkeypatch):
    """Train without writing plots, which takes longer than an epoch on a small dataset."""
    for name in ("plot_curves", "plot_predicates"):
        monkeypatch.setattr(trainer, name, lambda *_: None)
