"""Writes a network's ONNX files. A file appears only after it has agreed with the network."""

import hashlib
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
from monolift.export.graph import describe, to_onnx
from monolift.export.parity import Agreement, Outputs, agreement
from monolift.model.examples import Example
from monolift.model.inference import network_inputs, run_network
from monolift.model.network import Network

Inputs = dict[str, Array]

_CHECK_FRAMES = 16


def export_network(
    network: Network,
    out: Path,
    open_runtime: Callable[[Path], Callable[[Inputs, bool], Outputs]],
    frames: Sequence[Example] = (),
    calibration_size: int = 128,
    measure: Callable[[Path], dict[str, float]] | None = None,
) -> Iterator[tuple[Path, Agreement]]:
    """Yields `float32.onnx`, then, given training frames to calibrate on, `int8.onnx`.

    Args:
        open_runtime: Loads a file into the runtime that will serve it.
        measure: Scores a file, for its description.
    """
    paths = {precision: out / f"{precision}.onnx" for precision in ("float32", "int8")}
    if taken := [path for path in paths.values() if path.exists()]:
        raise InputError(f"{taken[0]} exists. Remove it, or give another --out.")
    description = network.description
    chosen = [frames[index] for index in np.random.default_rng(0).permutation(len(frames))]
    # From opposite ends, so that frames which set the ranges do not also judge them.
    calibration = [network_inputs(frame, description)[1] for frame in chosen[:calibration_size]]
    checks = [network_inputs(frame, description)[1] for frame in chosen[-_CHECK_FRAMES:]]
    checks += _generated_inputs(description)
    reference = [run_network(network, inputs) for inputs in checks]

    model = to_onnx(network)
    for precision in ("float32", "int8") if frames else ("float32",):
        if precision == "int8":
            from monolift.export.quantise import quantise  # NNCF takes seconds to import.

            model = quantise(model, calibration)
        described = replace(
            description, name=_name(description, precision, model), precision=precision
        )
        with replacing(paths[precision]) as scratch:
            _save(model, replace(described, scores={}), scratch)
            run = open_runtime(scratch)
            found = agreement(
                reference, [run(inputs, True) for inputs in checks], description.min_score
            )
            found.check(precision)
            del run  # It maps the file that is about to be written again.
            if measure:
                _save(model, replace(described, scores=measure(scratch)), scratch)
        yield paths[precision], found


def _generated_inputs(description: Description) -> list[Inputs]:
    """A street for each input size, since a data set rarely exercises more than one."""
    with tempfile.TemporaryDirectory() as folder:
        for seed, size in enumerate(description.input_sizes):
            write_kitti(Path(folder), {"val": range(seed, seed + 1)}, Camera.from_focal(590, size))
        examples = (Example(frame.image, frame) for frame in list_frames(Path(folder)))
        return [network_inputs(example, description)[1] for example in examples]


def _name(description: Description, precision: str, model: onnx.ModelProto) -> str:
    """Ends in a digest of the graph, so that two models never share a name."""
    run = description.name.partition(f"-{description.precision}-")[0]
    return f"{run}-{precision}-{hashlib.sha256(model.graph.SerializeToString()).hexdigest()[:8]}"


def _save(model: onnx.ModelProto, description: Description, path: Path) -> None:
    describe(model, description)
    onnx.save(model, path)
