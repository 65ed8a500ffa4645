"""A scoring job's throughput, memory and start: python -m benchmarks.batch KITTI_DIR"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx
from PIL import Image

from benchmarks.processes import MONOLIFT, measured
from monolift import Client, Detector
from monolift.client.batch.inputs import open_input
from monolift.client.batch.job import Tally, Work, run_job
from monolift.client.sources import CameraSource
from monolift.core.description import DEFAULT_MODEL
from monolift.core.kitti.folder import list_frames
from monolift.core.masks.labels import LabelSet
from monolift.export.files import describe, load
from monolift.serving.launcher import serving
from monolift.serving.preprocess import prepare

_FRAMES, _ROUNDS = 200, 3
_LINKS_TO_A_FILE = 50_000


def throughput(root: Path, scratch: Path) -> None:
    frames, bare = list_frames(root, "val")[:_FRAMES], Detector()
    (split := scratch / "split.txt").write_text("\n".join(frame.name for frame in frames))
    sizes = bare.description.input_sizes
    inputs = [prepare(x.image.read_bytes(), x.calibration().camera, sizes)[1] for x in frames[:60]]

    def score(detector: Detector | Client, masks: bool = False) -> int:
        out, work = Path(tempfile.mkdtemp(dir=scratch)), Work(CameraSource(), 0.01, masks)
        job = (open_input(str(root), str(split)), out, work, bare.model_name())
        count = sum(1 for _ in run_job(*job, partial(work.rows, detector), Tally()))
        stored[masks] = sum(path.stat().st_size for path in out.iterdir()) // count
        return count

    stored: dict[bool, int] = {}
    local = Detector(for_throughput=True)
    local.warm_up()
    with serving() as server, Client(server.address, priority="batch") as client:
        contenders = {
            "The bare network": lambda: len([bare.runtime(each) for each in inputs]),
            "score": partial(score, local),
            "score --server": partial(score, client),
            "score --masks": partial(score, local, True),
        }
        bare.runtime(inputs[0])
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        for name, contender in [*contenders.items()] * _ROUNDS:
            started = time.perf_counter()
            rates[name].append(contender() / (time.perf_counter() - started))
    for name, each in rates.items():
        share = statistics.median(each) / statistics.median(rates["The bare network"])
        print(f"{name}: {statistics.median(each):.1f} frames a second, {share:.0%}")
    print(f"Bytes a frame: {stored[False]}, or {stored[True]} with masks")


def tiny_model(root: Path, path: Path) -> None:
    """It answers every image with the shipped model's boxes for one frame."""
    (model, description), frame = load(DEFAULT_MODEL), list_frames(root, "val")[5]
    inputs = prepare(frame.image.read_bytes(), frame.calibration().camera, ((1024, 320),))[1]
    outputs = Detector().runtime(inputs)
    outputs["box2d"] /= 8
    nodes = [
        onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(value))
        for name, value in outputs.items()
    ]
    kept = [output for output in model.graph.output if output.name in outputs]
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "tiny", model.graph.input, kept))
    describe(model, replace(description, input_sizes=((128, 64),), labels=LabelSet()))
    onnx.save(model, path)


def scale(root: Path, scratch: Path) -> None:
    tiny_model(root, model := scratch / "tiny.onnx")
    (folder := scratch / "images").mkdir()
    made = 0
    for count in (1000, 100_000, 1_000_000):
        for number in range(made, count):
            if number % _LINKS_TO_A_FILE == 0:
                Image.new("RGB", (128, 40)).save(original := scratch / f"{number}.jpg")
            os.link(original, f"{folder}/{number}.jpg")
        made, out = count, scratch / f"out-{count}"
        command = [*MONOLIFT, "score", folder, "--out", out, "--model", model, "--fov", "80"]
        started = time.perf_counter()
        with subprocess.Popen(
            [*command, "--out", first := f"{out}-first"], stdout=subprocess.DEVNULL
        ) as process:
            while not Path(first, "part-000000.parquet").exists():
                time.sleep(0.02)
            print(f"{count} files: the first part after {time.perf_counter() - started:.1f} s")
            process.kill()
        if count <= 100_000:
            print("  all after {:.0f} s, in {:.0f} MB".format(*measured(command)))
            print("  again, with nothing to do: {:.1f} s, in {:.0f} MB".format(*measured(command)))


if __name__ == "__main__":
    for benchmark in (throughput, scale):
        with tempfile.TemporaryDirectory() as temporary:
            benchmark(Path(sys.argv[1]), Path(temporary))
