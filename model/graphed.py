"""The network on a GPU without TensorRT: float16 convolutions, replayed as CUDA graphs."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.model.network import Network

Tensors = dict[str, Tensor]
_WARM_UP_RUNS = 3


def in_float16(network: Network) -> Network:
    """Changes `network`. As in the graphs for TensorRT, the heat map and the lifting stay exact."""
    network.fold_norms()
    for part in network.modules():
        if isinstance(part, nn.Conv2d) and part is not network.heat[1]:
            part.half()
    network.short_float = torch.float16
    name = f"{network.description.name}-float16"
    network.description = replace(network.description, name=name, precision="float16")
    return network.requires_grad_(False)


class GraphedRuntime:
    """A graph is captured for each input shape when it is first used. Calls take turns."""

    def __init__(self, network: Network) -> None:
        if not torch.cuda.is_available():
            raise InputError("PyTorch finds no CUDA GPU. Check the driver, or use the device cpu.")
        self._network = in_float16(network).to("cuda", memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.description = self._network.description
        self._graphs: dict[object, tuple[Tensors, Callable[[], None], Tensors]] = {}
        self._turn = threading.Lock()

    def __call__(self, inputs: Mapping[str, Array], masks: bool = False) -> dict[str, Array]:
        with self._turn:
            if (key := (inputs["image"].shape, masks)) not in self._graphs:
                self._graphs[key] = self._capture(inputs, masks)
            staged, replay, outputs = self._graphs[key]
            for name, value in inputs.items():
                staged[name].copy_(torch.from_numpy(value))
            replay()
            torch.cuda.current_stream().synchronize()
            return {name: value.numpy().copy() for name, value in outputs.items()}

    def _capture(
        self, inputs: Mapping[str, Array], masks: bool
    ) -> tuple[Tensors, Callable[[], None], Tensors]:
        """The copies from and to pinned memory are part of the graph."""
        staged = {name: torch.from_numpy(value).pin_memory() for name, value in inputs.items()}

        def run() -> Tensors:
            on_gpu = {name: value.cuda(non_blocking=True) for name, value in staged.items()}
            return self._network(**on_gpu, bfloat16=True, masks=masks)  # type: ignore[no-any-return]

        with (
            torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False),
            torch.cuda.stream(torch.cuda.Stream()),
        ):
            for _ in range(_WARM_UP_RUNS):
                first = run()
            outputs = {name: value.cpu().contiguous().pin_memory() for name, value in first.items()}
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                for name, value in run().items():
                    outputs[name].copy_(value.contiguous(), non_blocking=True)
        return staged, graph.replay, outputs
