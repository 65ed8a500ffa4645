"""Writes a network's ONNX files. A file appears only after it has agreed with the network."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.description import Description
from monolift.core.errors import InputError
from monolift.core.files import replacing
from monolift.core.generated.street import write_kitti
from monolift.core.kitti.folder import list_frames
from monolift.core.parity import Agreement, agreement
from monolift.core.running import Runs
from monolift.core.view import USUAL_FOCAL
from monolift.export.files import describe, named
from monolift.export.graph import to_onnx
from monolift.export.literal import LiteralRuntime
from monolift.export.precisions import FOR_TENSORRT
from monolift.model.examples import Example
from monolift.model.inference import network_inputs, run_network
from monolift.model.network import Network

Inputs = dict[str, Array]

_CHECK_FRAMES = 16
_FIXES = {
    "float32": "Check the weights",
    "fp16": "Its values may overflow. Export it with --no-tensorrt",
    "int8": "Calibrate on frames like its training data",
}


def export_network(
    network: Network,
    out: Path,
    open_runtime: Callable[[Path], Runs],
    frames: Sequence[Example] = (),
    calibration_size: int = 128,
    measure: Callable[[Runs], dict[str, float]] | None = None,
    for_tensorrt: bool = True,
) -> Iterator[tuple[Path, Agreement]]:
    """Yields `float32.onnx`, then, given training frames to calibrate on, `int8.onnx`.

    Args:
        open_runtime: Loads a file into the runtime that will serve it.
        measure: Scores a loaded file, for its description.
        for_tensorrt: Follow each with `tensorrt-fp16.onnx` or `tensorrt-int8.onnx`.
    """
    precisions = ["float32", "tensorrt-fp16", *(["int8", "tensorrt-int8"] if frames else [])]
    paths = {x: out / f"{x}.onnx" for x in precisions if for_tensorrt or x not in FOR_TENSORRT}
    if taken := [path for path in paths.values() if path.exists()]:
        raise InputError(f"{taken[0]} exists. Remove it, or give another --out.")
    description = network.description
    chosen = [frames[index] for index in np.random.default_rng(0).permutation(len(frames))]
    # From opposite ends, so that frames which set the ranges do not also judge them.
    calibration = [network_inputs(frame, description)[1] for frame in chosen[:calibration_size]]
    checks = [network_inputs(frame, description)[1] for frame in chosen[-_CHECK_FRAMES:]]
    checks += _generated_inputs(description)
    reference = [run_network(network, inputs) for inputs in checks]

    source = model = to_onnx(network)
    for precision, path in paths.items():
        if precision == "int8":
            from monolift.export.quantise import quantise  # NNCF takes seconds to import.

            source = model = quantise(source, calibration)
        elif precision in FOR_TENSORRT:
            model = FOR_TENSORRT[precision](source)
        described, kind = named(description, precision, model), precision.rpartition("-")[2]
        with replacing(path) as scratch:
            _save(model, described, scratch)
            run = LiteralRuntime(scratch) if precision in FOR_TENSORRT else open_runtime(scratch)
            found = agreement(reference, [run(x, True) for x in checks], description.min_score)
            found.check(kind, f"The {precision} graph disagrees with PyTorch", _FIXES[kind])
            scores = measure(run) if measure else {}
            del run  # It maps the file that is about to be written again.
            _save(model, replace(described, scores=scores), scratch)
        yield path, found


def _generated_inputs(description: Description) -> list[Inputs]:
    """A street for each input size, since a data set rarely exercises more than one."""
    with tempfile.TemporaryDirectory() as folder:
        for seed, size in enumerate(description.input_sizes):
            write_kitti(
                Path(folder), {"val": range(seed, seed + 1)}, Camera.from_focal(USUAL_FOCAL, size)
            )
        examples = (Example(frame.image, frame) for frame in list_frames(Path(folder)))
        return [network_inputs(example, description)[1] for example in examples]


def _save(model: onnx.ModelProto, description: Description, path: Path) -> None:
    describe(model, description)
    onnx.save(model, path)
