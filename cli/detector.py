"""The model in the caller's own process."""

from os import PathLike
from pathlib import Path

from monolift.core.description import DEFAULT_MODEL
from monolift.core.errors import InputError
from monolift.serving.pipeline import Pipeline


class Detector(Pipeline):
    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        device: str = "cpu",
        cores: int = 0,
        for_throughput: bool = False,
    ) -> None:
        """
        Args:
            model: A file from `monolift export`. Without one, the shipped model is used.
            device: `cpu` runs it in OpenVINO, and `cuda` in PyTorch, in float16.
            cores: How many the network may use on a CPU. By default all.
            for_throughput: Give each core its own frame. Each takes longer, and a stream less.
        """
        path = Path(model or DEFAULT_MODEL)
        if device == "cpu":
            from monolift.serving.runtime import Runtime

            super().__init__(runtime := Runtime(path, cores, for_throughput))
            self.in_flight = max(self.in_flight, 2 * runtime.calls)
        elif device == "cuda":
            from monolift.export.recover import recover_network
            from monolift.model.graphed import GraphedRuntime

            super().__init__(GraphedRuntime(recover_network(path)))
        else:
            raise InputError(f"There is no device '{device}'. Give cpu or cuda.")
