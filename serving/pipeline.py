"""The whole way from bytes to a `Scene`, which `Detector` and the Triton model share."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.description import MIN_SCORE_2D
from monolift.core.detecting import Detecting, Request
from monolift.core.errors import InputError
from monolift.core.running import Runs
from monolift.core.scene import Scene
from monolift.core.view import usual_sizes
from monolift.serving.preprocess import prepare


class Pipeline(Detecting):
    def __init__(self, runtime: Runs) -> None:
        self.runtime, self.description = runtime, runtime.description

    def model_name(self) -> str:
        return self.description.name

    def warm_up(self) -> None:
        """Compile and run the usual input sizes now, so that no caller waits for it later."""
        description = self.description
        for width, height in usual_sizes(description.input_sizes):
            ramp = np.linspace(0, 255, width * height).astype(np.uint8).reshape(height, width)
            image, camera = images.encoded(ramp), Camera.from_fov(60, (width, height))
            inputs = prepare(image, camera, description.input_sizes)[1]
            for masks in {False, bool(description.labels)}:
                if not all(np.isfinite(x).all() for x in self.runtime(inputs, masks).values()):
                    raise InputError(f"The model {description.name} gives NaNs. Export it again.")
            self.answer(Request(image, camera, masks=True))

    def answer(self, request: Request) -> Scene:
        return self.kept(self.every_row(request), request.min_score)

    def every_row(
        self, request: Request, turn: AbstractContextManager[None] | None = None
    ) -> Scene:
        """`turn` is held while the network runs, so that a server can order its requests."""
        description = self.description
        masks = request.masks and bool(description.labels)
        view, inputs = prepare(request.image, request.camera, description.input_sizes)
        with turn or nullcontext():
            outputs = {name: batch[0] for name, batch in self.runtime(inputs, masks).items()}
        scene = view.scene(outputs, description, request.camera is not None)
        if masks:
            from monolift.serving import fusion  # Numba is slow to import.

            scene = fusion.with_masks(scene, fusion.fuse(view, outputs, description), description)
        return scene

    def kept(self, scene: Scene, min_score: float | None) -> Scene:
        if min_score is None:
            least = np.where(scene.has_3d, self.description.min_score, MIN_SCORE_2D)
            return scene.best(least, with_segmented=True)
        return scene.best(min_score)
