"""Car's moderate AP3D|R40 on val for each exported file, on the CPU.

python -m benchmarks.precisions KITTI_DIR FILE...
"""

import sys
from pathlib import Path

from monolift.client.metrics.kitti.files import moderate_scores
from monolift.core.kitti.folder import list_frames
from monolift.export.literal import LiteralRuntime
from monolift.serving.pipeline import Pipeline
from monolift.serving.runtime import Runtime

if __name__ == "__main__":
    frames = list_frames(Path(sys.argv[1]), "val")
    for path in map(Path, sys.argv[2:]):
        runtime = LiteralRuntime(path) if "tensorrt" in path.name else Runtime(path, 0, True)
        requests = ((frame.image, frame.calibration().camera) for frame in frames)
        scenes = list(Pipeline(runtime).detect_many(requests, 0.01))
        print(path.name, moderate_scores(frames, scenes, ["Car"]), flush=True)
