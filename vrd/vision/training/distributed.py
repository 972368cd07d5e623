"""Data-parallel training under `torchrun`: each process takes a shard of every batch, and gradients are averaged."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import torch
from torch import distributed, nn
from torch.nn.utils import parameters_to_vector
from torch.optim import Optimizer

from vrd.vision.pretrained.device import select_device

# Must cover validation on rank 0, and feature caching on the slowest rank.
COLLECTIVE_TIMEOUT = timedelta(hours=6)


class ProcessGroup(NamedTuple):
    rank: int = 0
    size: int = 1

    @classmethod
    def from_environment(cls) -> ProcessGroup:
        if not distributed.is_available() or not distributed.is_torchelastic_launched():
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which validates and writes files."""
        return self.rank == 0

    def get_shard[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def wait_for_ranks(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def broadcast_weights(self, module: nn.Module) -> None:
        for tensor in module.state_dict().values() if self.size > 1 else ():
            distributed.broadcast(tensor, 0)

    def broadcast_int(self, value: int) -> int:
        """The `value` that rank 0 passed."""
        tensor = torch.tensor(value, device=select_device())
        if self.size > 1:
            distributed.broadcast(tensor, 0)
        return int(tensor)

    def average_gradients(self, optimizer: Optimizer) -> None:
        if self.size == 1:
            return
        parameters = [tensor for group in optimizer.param_groups for tensor in group["params"] if tensor.requires_grad]
        gradients = parameters_to_vector(
            torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in parameters
        )
        distributed.all_reduce(gradients)
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, gradient in zip(parameters, gradients.split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter) / self.size


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def join_process_group() -> Iterator[ProcessGroup]:
    """Join the process group for the duration of the block. Its size is 1 unless `torchrun` started this process."""
    if (process_group := ProcessGroup.from_environment()).size == 1:
        yield process_group
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=COLLECTIVE_TIMEOUT)
    try:
        yield process_group
    finally:
        distributed.destroy_process_group()
