"""Device and precision for pretrained PyTorch networks, and loading them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from vrd.runtime.overrides import share_override
from vrd.vision.pretrained.sources import (
    IMAGE_PROCESSOR_PATTERNS,
    TOKENIZER_PATTERNS,
    find_pretrained,
)
from vrd.vision.pretrained.thread_pool import limit_torch_threads

REQUIRED_PATTERNS = {"AutoTokenizer": TOKENIZER_PATTERNS, "AutoImageProcessor": IMAGE_PROCESSOR_PATTERNS}


def select_device() -> torch.device:
    """CUDA if it is available, otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """Autocast to bfloat16 if `device` supports it natively; emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


class FrozenLinear(nn.Linear):
    """Caches a bfloat16 copy of its frozen weight, which autocast would otherwise convert on every call."""

    _converted: tuple[tuple[int, int], Tensor] | None = None

    def forward(self, features: Tensor) -> Tensor:
        if self.weight.requires_grad or not torch.is_autocast_enabled(features.device.type):
            return super().forward(features)
        version = self.weight.data_ptr(), self.weight._version
        if not self._converted or self._converted[0] != version:
            self._converted = version, self.weight.bfloat16()
        return nn.functional.linear(features, self._converted[1], self.bias)


@share_override
def _silence_transformers() -> Iterator[None]:
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda factory, arguments, options: factory(*arguments, **options | {"disable": True}))
    yield
    logging.set_tqdm_hook(hook)
    logging.set_verbosity(verbosity)


def preserve_random_state() -> AbstractContextManager[None]:
    """Restore PyTorch's random generators, on the CPU and on every GPU, after a block that seeds them."""
    return torch.random.fork_rng(range(torch.cuda.device_count()))


def load_from_hub(class_name: str, name: str | Path, **options: Any) -> Any:
    """Load a hub model or a directory with the transformers class `class_name`, which gets no network access."""
    patterns = REQUIRED_PATTERNS.get(class_name, ("config.json",))
    directory = name if Path(name).is_dir() else find_pretrained(str(name), required_patterns=patterns).path
    import transformers

    limit_torch_threads()

    def load_pretrained(source: str | Path, **arguments: Any) -> Any:
        with _silence_transformers():
            return getattr(transformers, class_name).from_pretrained(source, **arguments)

    options |= {"local_files_only": True, "trust_remote_code": False}
    if not class_name.startswith("AutoModel"):
        return load_pretrained(directory, **options)
    # By default, transformers keeps a file's half precision, and randomly initializes missing weights.
    options |= {"use_safetensors": True, "dtype": torch.float32}
    model, loading_info = load_pretrained(directory, **options, output_loading_info=True)
    if missing := sorted(key for key in loading_info["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it lacks {len(missing)} of the weights of a {type(model).__name__}, such as {missing[0]}")
    return model


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file or a PyTorch checkpoint. No code in the file is executed."""
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    # torchvision's training scripts keep the weights under "model", beside the optimizer's state.
    return dict(checkpoint.get("model", checkpoint))
