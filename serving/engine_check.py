"""Compares engines, as they are served, with the ONNX model that they were built from."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.engines import variants
from monolift.core.generated.street import generate
from monolift.core.parity import agreement
from monolift.core.running import Runs
from monolift.core.view import USUAL_FOCAL
from monolift.serving.preprocess import prepare
from monolift.serving.runtime import Runtime

_FRAMES = 4


def check_engines(engines: Runs, model: Path) -> None:
    for variant in variants(engines.description):
        # A runtime for each, since one would keep every size that it has compiled.
        camera, reference = Camera.from_focal(USUAL_FOCAL, variant[:2]), Runtime(model)
        streets = (images.encoded(generate(seed, camera)[0]) for seed in range(_FRAMES))
        frames = [prepare(street, camera, (variant[:2],))[1] for street in streets]
        with ThreadPoolExecutor(_FRAMES) as pool:  # At once, so that they are batched.
            found = list(pool.map(engines, frames, repeat(variant.masks)))
        expected = [reference(frame, variant.masks) for frame in frames]
        agreement(expected, found, reference.description.min_score).check(
            "int8",
            f"The engine {variant.name} disagrees with the ONNX model",
            "Empty the engine cache, or use another --precision or --device",
        )
