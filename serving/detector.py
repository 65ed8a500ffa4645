"""The whole way from bytes to a `Scene`, in this process. The Triton model calls it too."""

from os import PathLike
from pathlib import Path

import numpy as np

from monolift.core.camera import Camera
from monolift.core.description import DEFAULT_MODEL
from monolift.core.detecting import Detecting
from monolift.core.scene import Scene
from monolift.serving.preprocess import prepare
from monolift.serving.runtime import Runtime


class Detector(Detecting):
    def __init__(self, model: str | PathLike[str] | None = None) -> None:
        """`model` is a file from `monolift export`. Without one, the shipped model is used."""
        self._runtime = Runtime(Path(model or DEFAULT_MODEL))
        self.description = self._runtime.description

    def warm_up(self) -> None:
        """Compile and run every input size now, so that no caller waits for it later."""
        for width, height in self.description.input_sizes:
            self.detect(
                np.zeros((height, width, 3), np.uint8), Camera.from_fov(60, (width, height))
            )

    def _detect(self, image: bytes, camera: Camera, min_score: float | None) -> Scene:
        description = self.description
        view, inputs = prepare(image, camera, description.input_sizes)
        outputs = {name: batch[0] for name, batch in self._runtime(inputs).items()}
        return view.scene(
            outputs, description, description.min_score if min_score is None else min_score
        )
