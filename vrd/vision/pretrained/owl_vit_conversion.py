"""Building OWL-ViT's image tower as an int8 ONNX graph, directly from its published weights and without PyTorch."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors import safe_open

PATCH_SIDE, WIDTH, LAYER_COUNT, HEAD_COUNT = 32, 768, 12, 12
PIXEL_MEAN, PIXEL_STD = (122.771, 116.746, 104.094), (68.501, 66.632, 70.323)
# Weights have 7 bits: x86 without VNNI adds pairs of products in 16 bits, which 8-bit weights can overflow.
MAX_WEIGHT = 64
TOWER = "owlvit.vision_model"
RUNTIME_DOMAIN = "com.microsoft"


class _GraphBuilder:
    """Each `add_` method appends nodes, and returns the name of their output."""

    def __init__(self, weights: Any) -> None:
        self.get_weight = weights.get_tensor
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add_node(self, operator: str, *inputs: str | list[int] | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._add_constant(np.asarray(value)) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [name := f"node{len(self.nodes)}"], **attributes))
        return name

    def add_linear(self, features: str, weight: NDArray[np.float32], bias: NDArray[np.float32] | str = "") -> str:
        scales = np.abs(weight).max(1) / MAX_WEIGHT
        quantized = (weight.T / scales).round().astype(np.int8)
        return self.add_node("DynamicQuantizeMatMul", features, quantized, scales, "", bias, domain=RUNTIME_DOMAIN)

    def add_layer(self, features: str, *names: str) -> str:
        """The published linear layers `names`, with their outputs concatenated."""
        weight, bias = ([self.get_weight(f"{name}.{part}") for name in names] for part in ("weight", "bias"))
        return self.add_linear(features, np.concatenate(weight), np.concatenate(bias))

    def add_layer_norm(self, features: str, name: str) -> str:
        scale, shift = self.get_weight(f"{name}.weight"), self.get_weight(f"{name}.bias")
        return self.add_node("LayerNormalization", features, scale, shift)

    def add_embeddings(self, pixels: str, grid_side: int) -> str:
        """(1, 1 + patches, `WIDTH`): the class token and the patch tokens, with interpolated position embeddings."""
        row_length = 3 * PATCH_SIDE
        patches = self.add_node("Reshape", pixels, [grid_side, PATCH_SIDE, grid_side, row_length])
        patches = self.add_node("Transpose", patches, perm=[0, 2, 1, 3])
        patches = self.add_node("Reshape", patches, [1, -1, PATCH_SIDE * row_length])
        mean = np.tile(np.array(PIXEL_MEAN, np.float32), PATCH_SIDE**2)
        patches = self.add_node("Sub", self.add_node("Cast", patches, to=onnx.TensorProto.FLOAT), mean)
        kernel = self.get_weight(f"{TOWER}.embeddings.patch_embedding.weight").transpose(0, 2, 3, 1)
        tokens = self.add_linear(patches, (kernel / np.array(PIXEL_STD, np.float32)).reshape(WIDTH, -1))

        positions = self.get_weight(f"{TOWER}.embeddings.position_embedding.weight")
        published_grid = positions[1:].T.reshape(1, WIDTH, math.isqrt(len(positions)), -1)
        grid = self.add_node("Resize", published_grid, "", "", [1, WIDTH, grid_side, grid_side], mode="cubic")
        grid = self.add_node("Transpose", self.add_node("Reshape", grid, [1, WIDTH, -1]), perm=[0, 2, 1])
        class_token = self.get_weight(f"{TOWER}.embeddings.class_embedding") + positions[0]
        return self.add_node("Concat", class_token[None, None], self.add_node("Add", tokens, grid), axis=1)

    def add_block(self, tokens: str, name: str) -> str:
        normalized = self.add_layer_norm(tokens, f"{name}.layer_norm1")
        projected = self.add_layer(normalized, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        parts = [self.add_node("Slice", projected, [start], [start + WIDTH], [2]) for start in (0, WIDTH, 2 * WIDTH)]
        attended = self.add_node("MultiHeadAttention", *parts, num_heads=HEAD_COUNT, domain=RUNTIME_DOMAIN)
        tokens = self.add_node("Add", tokens, self.add_layer(attended, f"{name}.self_attn.out_proj"))
        hidden = self.add_layer(self.add_layer_norm(tokens, f"{name}.layer_norm2"), f"{name}.mlp.fc1")
        hidden = self.add_node("QuickGelu", hidden, domain=RUNTIME_DOMAIN)
        return self.add_node("Add", tokens, self.add_layer(hidden, f"{name}.mlp.fc2"))

    def _add_constant(self, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(value, name := f"constant{len(self.constants)}"))
        return name


def build_image_tower(weights_file: Path, image_size: int) -> bytes:
    """A graph from uint8 `pixels`, (`image_size`, `image_size`, 3), to the detection heads' input, (patches, 768)."""
    grid_side = image_size // PATCH_SIDE
    with safe_open(weights_file, "numpy") as weights:
        graph = _GraphBuilder(weights)
        tokens = graph.add_layer_norm(graph.add_embeddings("pixels", grid_side), f"{TOWER}.pre_layernorm")
        for index in range(LAYER_COUNT):
            tokens = graph.add_block(tokens, f"{TOWER}.encoder.layers.{index}")
        tokens = graph.add_node("Squeeze", graph.add_layer_norm(tokens, f"{TOWER}.post_layernorm"), [0])
        patch_tokens = graph.add_node("Slice", tokens, [1], [1 + grid_side**2])
        output = graph.add_layer_norm(
            graph.add_node("Mul", patch_tokens, graph.add_node("Gather", tokens, [0])), "layer_norm"
        )
    inputs = [helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, [image_size, image_size, 3])]
    outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [grid_side**2, WIDTH])]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "OWL-ViT", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(RUNTIME_DOMAIN, 1)],
        ir_version=10,
    )
    return bytes(model.SerializeToString())
