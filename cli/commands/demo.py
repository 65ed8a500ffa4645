import tempfile
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monolift.commands.shared import Model, with_progress

_PICTURES = 8


def demo(
    kitti: Annotated[
        Path | None, Argument(metavar="[KITTI_DIR]", help="Labelled frames to use.")
    ] = None,
    frames: Annotated[int, Option(min=1, help="The most frames to stream.")] = 200,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for pictures.")] = Path(
        "demo-output"
    ),
    model: Model = None,
) -> None:
    """Start Triton, stream frames to it, and show their score, latency and pictures."""
    from monolift.serving.triton_install import TritonInstall

    TritonInstall()
    import numpy as np
    from rich.console import Console

    from monolift.client import drawing
    from monolift.client.client import Client
    from monolift.client.metrics.kitti.ap import evaluate_kitti
    from monolift.client.metrics.kitti.files import scene_pairs
    from monolift.client.tables import ap_table
    from monolift.core.detecting import Request
    from monolift.core.generated.street import write_kitti
    from monolift.core.kitti.folder import list_frames, split_file
    from monolift.serving.launcher import serving

    with tempfile.TemporaryDirectory() as scratch:
        root = kitti or Path(scratch)
        if kitti is None:
            print(f"Generating {frames} street scenes. For real frames, give a KITTI folder.")
            write_kitti(root, {"val": range(frames)})
        chosen = list_frames(root, "val" if split_file(root, "val").is_file() else None)[:frames]
        cameras = [frame.calibration().camera for frame in chosen]
        scenes, seconds = [], []
        with serving(model) as server, Client(server.address) as client:
            print(f"Triton serves {server.model} at {server.address}.\n")
            for index in with_progress(range(len(chosen)), len(chosen), "Streaming"):
                started = time.perf_counter()
                scenes.append(client.detect(chosen[index].image, cameras[index], min_score=0))
                seconds.append(time.perf_counter() - started)
            shown = [frame.image for frame in chosen[:_PICTURES]]
            for image, camera, path in zip(
                shown, cameras, drawing.picture_paths(shown, out), strict=False
            ):
                scene = client.answer(Request.of(image, camera, None, masks=True))
                drawing.save(drawing.draw(image, camera, scene), path)
        scores = evaluate_kitti(scene_pairs(chosen, scenes))
        Console().print(ap_table(scores.to_dict(), scores.iou))

    median, slow = 1000 * np.percentile(seconds, [50, 95])
    source = (
        f"frames of {kitti}" if kitti else "generated scenes, which say little about real streets"
    )
    print(f"Scored on {len(chosen)} {source}.")
    print(f"Latency over gRPC, one request at a time: median {median:.1f} ms, p95 {slow:.1f} ms.")
    print(f"Pictures are in {out}.")
