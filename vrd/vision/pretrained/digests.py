"""Identifying networks by a digest of their weights."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor


def compute_tensors_digest(tensors: Iterable[Tensor | NDArray[Any]], extra: object = None) -> str:
    """The SHA-256 of `repr(extra)`, followed by the bytes of `tensors` in order."""
    digest = hashlib.sha256(b"" if extra is None else repr(extra).encode())
    for tensor in tensors:
        digest.update(np.ascontiguousarray(tensor if isinstance(tensor, np.ndarray) else tensor.cpu().numpy()).data)
    return digest.hexdigest()
