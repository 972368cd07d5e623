"""Exporting a PyTorch computation as an ONNX graph without weights, so that the weights are stored only once."""

import warnings
from collections.abc import Callable, Collection, Mapping
from io import BytesIO

import torch
from torch import Tensor, nn
from torch.onnx import register_custom_op_symbolic  # type: ignore[attr-defined]

from vrd.vision.pretrained.onnx_sessions import WEIGHT_PREFIX

register_custom_op_symbolic("aten::asinh", lambda graph, values: graph.op("Asinh", values), 9)


class _Wrapper(nn.Module):
    def __init__(self, module: nn.Module, function: Callable[..., tuple[Tensor, ...]], input_names: list[str]) -> None:
        super().__init__()
        self.add_module(WEIGHT_PREFIX.removesuffix("."), module)
        self.function, self.input_names = function, input_names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.function(**dict(zip(self.input_names, inputs, strict=True)))


def export_graph(
    module: nn.Module,
    function: Callable[..., tuple[Tensor, ...]],
    inputs: Mapping[str, Tensor],
    dynamic_inputs: Collection[str] = (),
) -> bytes:
    """Trace `function(**inputs)`. The weights of `module`, which must be in eval mode, become inputs of the graph.

    `inputs` are on the CPU. The first axis of each input is dynamic, and so are all axes of `dynamic_inputs`.
    """
    axes = {
        name: {axis: f"{name}_{axis}" for axis in range(value.ndim if name in dynamic_inputs else 1)}
        for name, value in inputs.items()
    }
    device = next(module.parameters()).device
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # dynamo=False: the dynamo exporter takes several times as long.
        torch.onnx.export(
            _Wrapper(module, function, list(inputs)).cpu().eval(),
            tuple(inputs.values()),
            content := BytesIO(),  # type: ignore[arg-type]
            export_params=False,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # Otherwise weights with equal values become one input.
            input_names=list(inputs),
            dynamic_axes=axes,
            dynamo=False,
        )
    module.to(device)
    return content.getvalue()
