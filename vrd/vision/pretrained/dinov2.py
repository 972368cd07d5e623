"""DINOv2 (Oquab et al. 2023). Models with a fine-tuned DINOv2 store its weights under these attribute names."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vrd.vision.pretrained.device import FrozenLinear, read_weights

NAMES = tuple(f"facebook/dinov2-{size}" for size in ("small", "base", "large"))
KEY_REPLACEMENTS = {
    r"^(embeddings|encoder)\.": "",
    r"patch_embeddings\.": "",
    r"attention\.(attention\.)?": "",
    r"\.(dense|mlp)\.": ".",
}


class Dinov2(nn.Module):
    """Maps normalized pixels to a class token and patch tokens."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        config = json.loads((directory / "config.json").read_bytes())
        width, patch = config["hidden_size"], config["patch_size"]
        with torch.device("meta"):
            self.cls_token = nn.Parameter(torch.empty(1, 1, width))
            self.mask_token = nn.Parameter(torch.empty(1, width))
            self.position_embeddings = nn.Parameter(torch.empty(1, 1 + (config["image_size"] // patch) ** 2, width))
            self.projection = nn.Conv2d(3, width, patch, patch)
            self.layer = nn.ModuleList(_Block(config) for _ in range(config["num_hidden_layers"]))
            self.layernorm = nn.LayerNorm(width, config["layer_norm_eps"])
        weights = read_weights(directory / "model.safetensors")
        self.load_state_dict({_remap_key(key): tensor for key, tensor in weights.items()}, assign=True)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.projection(pixels)
        class_position, patch_positions = self.position_embeddings[:, :1], self.position_embeddings[:, 1:]
        side = math.isqrt(patch_positions.shape[1])
        grid = functional.interpolate(patch_positions.mT.unflatten(2, (side, side)), patches.shape[2:], mode="bicubic")
        class_tokens = (self.cls_token + class_position).expand(len(pixels), -1, -1)
        tokens = torch.cat([class_tokens, (patches + grid).flatten(2).mT], 1)
        for block in self.layer:
            tokens = block(tokens)
        normalized: Tensor = self.layernorm(tokens)
        return normalized


class _Block(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width, self.heads = config["hidden_size"], config["num_attention_heads"]
        hidden = width * config["mlp_ratio"]
        self.norm1 = nn.LayerNorm(width, config["layer_norm_eps"])
        self.query, self.key, self.value, self.output = (FrozenLinear(width, width) for _ in range(4))
        self.layer_scale1 = nn.ParameterDict({"lambda1": torch.empty(width)})
        self.norm2 = nn.LayerNorm(width, config["layer_norm_eps"])
        self.fc1, self.fc2 = FrozenLinear(width, hidden), FrozenLinear(hidden, width)
        self.layer_scale2 = nn.ParameterDict({"lambda1": torch.empty(width)})

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        projections = (
            projection(normed).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        attended = self.output(_compute_attention(*projections).transpose(1, 2).flatten(2))
        tokens = tokens.addcmul(attended, self.layer_scale1["lambda1"])
        return tokens.addcmul(self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))), self.layer_scale2["lambda1"])


def _compute_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.is_cuda:
        return functional.scaled_dot_product_attention(query, key, value)
    # On a CPU, attention is the only operation that is faster in float32.
    with torch.autocast("cpu", enabled=False):
        return functional.scaled_dot_product_attention(query.float(), key.float(), value.float())


def _remap_key(name: str) -> str:
    for pattern, replacement in KEY_REPLACEMENTS.items():
        name = re.sub(pattern, replacement, name)
    return name
