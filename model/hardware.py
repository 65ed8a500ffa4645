"""The device that this process trains on, and its place among torchrun's processes."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    rank: int = 0
    world_size: int = 1

    @property
    def batch_size(self) -> int:
        """A GPU needs steps long enough to hide the time that Python takes to queue them."""
        if self.device.type == "cpu":
            return 16
        return min(256, 4 * (torch.cuda.get_device_properties(self.device).total_memory >> 30))

    def agreed(self, value: float) -> float:
        """The first process's value. Clocks differ, and all must stop on the same step."""
        if self.world_size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64)
        distributed.broadcast(shared, 0)
        return shared.item()


@contextmanager
def training_hardware() -> Iterator[Hardware]:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device, bfloat16 = torch.device("cpu"), torch.cpu._is_avx512_bf16_supported()
        _keep_freed_memory()
    if not distributed.is_torchelastic_launched():
        yield Hardware(device, bfloat16)
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield Hardware(device, bfloat16, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _keep_freed_memory() -> None:
    """By default glibc returns each large activation to the kernel, and faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
