"""The memory that In-Place ABN saves in a training step, and the time that it costs.

python -m benchmarks.abn
"""

import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from monolift.core.description import Description
from monolift.core.masks.vocabularies import CITYSCAPES
from monolift.model.network import Network
from monolift.model.norms import fold_batch_norms


def saved_bytes(forward: Callable[[], object]) -> int:
    """What autograd keeps for the backward pass, apart from weights."""
    sizes = {}

    def note(tensor: Tensor) -> Tensor:
        if tensor.grad_fn is not None:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach() if tensor.grad_fn is not None else tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        forward()
    return sum(sizes.values())


def main() -> None:
    inputs = (torch.rand(4, 256, 640, 3) * 255, torch.ones(4, 4))
    print("| Width | Norm | Kept for the backward pass | Seconds a step |\n|---|---|---|---|")
    for width in (128, 256):
        for inplace in (False, True):
            description = Description(("car",), (), CITYSCAPES, width=width, inplace_abn=inplace)
            network = Network(description).to(memory_format=torch.channels_last)
            fold_batch_norms(network.backbone)  # As a pretrained one is.
            kept = saved_bytes(partial(network, *inputs))
            for _ in range(2):
                started = time.perf_counter()
                network(*inputs)["semantic"].sum().backward()
            seconds, name = (
                time.perf_counter() - started,
                "In-Place ABN" if inplace else "Batch norm",
            )
            print(f"| {width} | {name} | {kept / 2**20:.0f} MiB | {seconds:.1f} |")


if __name__ == "__main__":
    main()
