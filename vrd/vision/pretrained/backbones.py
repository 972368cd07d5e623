"""Pretrained image networks behind one interface, which maps photos to feature maps."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from vrd.runtime.overrides import share_override
from vrd.vision.pretrained import dinov2
from vrd.vision.pretrained.backbone_files import find_backbone, get_torchvision_weights
from vrd.vision.pretrained.device import FrozenLinear, load_from_hub, read_weights
from vrd.vision.pretrained.digests import compute_tensors_digest
from vrd.vision.pretrained.loading_errors import wrap_loading_errors
from vrd.vision.pretrained.owl_vit import OWL_VIT, ImageTower
from vrd.vision.pretrained.sources import Pin
from vrd.vision.pretrained.thread_pool import limit_torch_threads

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
WEIGHTS_ONLY_VARIABLE = "TORCH_FORCE_WEIGHTS_ONLY_LOAD"


class Backbone(nn.Module):
    """A network truncated at its last feature map.

    `name` is `timm/MODEL`, `torchvision/MODEL`, or a transformers vision model's hub name or directory. `weights` is a
    file that replaces a timm or torchvision model's published weights. Weights that do not match `pin` are rejected.
    Only a `trainable` OWL-ViT has parameters; other backbones always do.
    """

    trunk: nn.Module
    region_layers: nn.Module | None
    """VGG's two fully connected layers, whose input is a 7 x 7 region."""

    def __init__(
        self, name: str, size: int, weights: str = "", pin: Pin | None = None, trainable: bool = False
    ) -> None:
        super().__init__()
        limit_torch_threads()
        self.size = size
        self.tower = ImageTower(size, pin) if name == OWL_VIT and not (trainable or weights) else None
        """Replaces `trunk` for a frozen OWL-ViT, so that training and prediction have identical features."""
        with wrap_loading_errors("backbone", name):
            if self.tower:
                self.name, self.pin = name, self.tower.pin
                parts: BackboneParts = nn.Identity(), None, IMAGENET
            else:
                path, self.pin = find_backbone(name, weights, pin)
                self.name = self.pin.name or name
                parts = _load_parts(self.name, path, weights, size)
            self.trunk, self.region_layers, (mean, std) = parts
            self.mean = nn.Buffer(torch.tensor(mean).view(3, 1, 1), persistent=False)
            self.std = nn.Buffer(torch.tensor(std).view(3, 1, 1), persistent=False)
            self.eval().requires_grad_(False)

    @cached_property
    def feature_map_shape(self) -> tuple[int, ...]:
        with wrap_loading_errors("backbone", self.name), torch.no_grad():
            return tuple(self([Image.new("RGB", (self.size, self.size))]).shape[1:])

    def forward(self, photos: Sequence[Image.Image]) -> Tensor:
        """(photos, channels, rows, columns). Photos are resized to a square without cropping."""
        if self.tower:
            return torch.from_numpy(self.tower(photos)).to(self.mean.device)
        squares = np.array([photo.resize((self.size, self.size), Image.Resampling.BICUBIC) for photo in photos])
        pixels = torch.from_numpy(squares).to(self.mean.device).permute(0, 3, 1, 2) / 255
        output = self.trunk((pixels - self.mean) / self.std)
        feature_map: Tensor = output if isinstance(output, Tensor) else next(iter(output.values()))
        if feature_map.ndim == 3:
            # A transformer's patch tokens follow its few class and register tokens.
            side = math.isqrt(feature_map.shape[1])
            feature_map = feature_map[:, -side * side :].unflatten(1, (side, side))
        channels_last = feature_map.shape[1] == feature_map.shape[2] != feature_map.shape[3]
        return feature_map.permute(0, 3, 1, 2) if channels_last else feature_map

    def unfreeze_layers(self, frozen_layers: int) -> None:
        """Enable gradients for every layer with parameters except the first `frozen_layers`."""
        layers = [module for module in self.modules() if list(module.parameters(recurse=False))]
        for layer in layers[frozen_layers:]:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(True)

    def compute_fingerprint(self) -> str:
        """A digest of the network's name, weights and input size: the key of the feature cache."""
        if self.tower:
            return compute_tensors_digest([], self.tower.fingerprint)[:16]
        source = self.name, self.size, self.pin.revision, self.pin.checksum
        return compute_tensors_digest([self.mean, self.std, *self.state_dict().values()], source)[:16]


BackboneParts = tuple[nn.Module, nn.Module | None, tuple[Sequence[float], Sequence[float]]]


def _load_parts(name: str, path: Path, weights: str, size: int) -> BackboneParts:
    library, _, model = name.partition("/")
    if library == "timm":
        return _load_timm_backbone(model, path, published=not weights)
    if library == "torchvision":
        return _load_torchvision_backbone(model, weights, size)
    if name in dinov2.NAMES:
        return dinov2.Dinov2(path), None, IMAGENET
    return _load_transformers_backbone(name, path)


class _OwlVitTrunk(nn.Module):
    """The input of OWL-ViT's detection heads: each patch token times the class token."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        detector = load_from_hub("AutoModelForZeroShotObjectDetection", directory)
        self.vision_model, self.layer_norm = detector.owlvit.vision_model, detector.layer_norm

    def forward(self, pixels: Tensor) -> Any:
        output = self.vision_model(pixels, interpolate_pos_encoding=True)
        tokens = self.vision_model.post_layernorm(output.last_hidden_state)
        return self.layer_norm(tokens[:, 1:] * tokens[:, :1])


class _TimmTrunk(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Any:
        return self.model.forward_features(pixels)


def _load_timm_backbone(name: str, file: Path, published: bool) -> BackboneParts:
    import timm

    model: Any
    if published:  # timm may need to remap the keys of published weights
        model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"state_dict": read_weights(file)})
    else:
        model = timm.create_model(name)
        model.load_state_dict(read_weights(file))
    normalization = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    if name.startswith("vgg"):
        # As in Fast R-CNN, RoI pooling replaces the last max pooling layer.
        first, second = (_to_frozen_linear(layer) for layer in (model.pre_logits.fc1, model.pre_logits.fc2))
        return model.features[:-1], nn.Sequential(first, nn.ReLU(), second, nn.ReLU()), normalization
    return _TimmTrunk(model), None, normalization


def _to_frozen_linear(layer: nn.Conv2d | nn.Linear) -> FrozenLinear:
    weight = layer.weight.detach().flatten(1)
    linear = FrozenLinear(weight.shape[1], weight.shape[0], device="meta")
    linear.load_state_dict({"weight": weight, "bias": layer.bias}, assign=True)
    return linear


@share_override
def _forbid_unpickling() -> Iterator[None]:
    """Force weights-only loading; by default torchvision unpickles arbitrary objects from a downloaded file."""
    original, os.environ[WEIGHTS_ONLY_VARIABLE] = os.environ.get(WEIGHTS_ONLY_VARIABLE), "1"
    yield
    del os.environ[WEIGHTS_ONLY_VARIABLE]
    if original is not None:
        os.environ[WEIGHTS_ONLY_VARIABLE] = original


def _load_torchvision_backbone(name: str, weights: str, size: int) -> BackboneParts:
    from torchvision.models import get_model
    from torchvision.models.feature_extraction import create_feature_extractor, get_graph_node_names

    if weights:
        model = get_model(name).eval()
        model.load_state_dict(read_weights(Path(weights)))
    else:
        with _forbid_unpickling():
            model = get_model(name.partition(".")[0], weights=get_torchvision_weights(name)).eval()
    if name.startswith("vgg"):
        layers = (_to_frozen_linear(layer) if isinstance(layer, nn.Linear) else layer for layer in model.classifier[:5])
        return model.features[:-1], nn.Sequential(*layers), IMAGENET

    def truncate_model(nodes: list[str]) -> Any:
        return create_feature_extractor(model, train_return_nodes=nodes, eval_return_nodes=nodes).eval()

    training, inference = get_graph_node_names(model, suppress_diff_warning=True)
    with torch.no_grad():
        outputs = truncate_model([node for node in inference if node in training])(torch.zeros(1, 3, size, size))
    maps = [node for node, out in outputs.items() if isinstance(out, Tensor) and out.ndim > 2 and out.shape[-2] > 1]
    return truncate_model(maps[-1:]), None, IMAGENET


def _load_transformers_backbone(name: str, directory: Path) -> BackboneParts:
    from transformers.image_processing_base import ImageProcessingMixin

    if name == OWL_VIT:
        trunk: nn.Module = _OwlVitTrunk(directory)
    else:
        model = load_from_hub("AutoModel", directory)
        trunk = getattr(model, "vision_model", model)
    settings, _ = ImageProcessingMixin.get_image_processor_dict(directory, local_files_only=True)
    return trunk, None, (settings["image_mean"], settings["image_std"])
