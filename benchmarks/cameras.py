"""Car AP3D on val frames, re-rendered as other cameras in the same place would see them.

python -m benchmarks.cameras KITTI_DIR [STEP]

Each camera sees all of the frame, so that the labels stay as they are. The shorter lens keeps the
frame's size and so shows it smaller, with black around it. The longer one has more pixels.
A STEP of 3 takes every third frame.
"""

import io
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from monolift import Camera, Client, KittiObjects, evaluate_kitti
from monolift.core.detecting import in_order
from monolift.core.kitti.folder import KittiFrame, list_frames
from monolift.serving.launcher import serving


def zoomed(camera: Camera, factor: float) -> Camera:
    width, height = camera.image_size
    scaled = camera.resized((round(factor * width), round(factor * height)))
    if factor > 1:
        return scaled
    return scaled.cropped(
        round((factor - 1) * width / 2), round((factor - 1) * height / 2), (width, height)
    )


CAMERAS: dict[str, Callable[[Camera], Camera]] = {
    "As taken": lambda camera: camera,
    "0.7x focal length": lambda camera: zoomed(camera, 0.7),
    "1.5x focal length": lambda camera: zoomed(camera, 1.5),
    "Principal point 100 px right and 40 down": lambda camera: camera.cropped(
        -100, -40, np.add(camera.size, (100, 40))
    ),
    "Padded to 4:3": lambda camera: camera.cropped(
        0, -278, (camera.size[0], camera.size[0] * 3 // 4)
    ),
    "Pitched by 3°, with the pitch given": lambda camera: replace(
        camera.cropped(0, -38, camera.size), pitch=3
    ),
}


def matrix(camera: Camera) -> np.ndarray:
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])


def results(client: Client, frame: KittiFrame, change: Callable[[Camera], Camera]) -> KittiObjects:
    pixels, calibration = np.asarray(Image.open(frame.image)), frame.calibration()
    source = calibration.camera.for_image(pixels.shape[1::-1])
    other = change(source)
    back = matrix(source) @ other.levelling @ np.linalg.inv(matrix(other))
    pixels = cv2.warpPerspective(
        pixels, back, other.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "BMP")
    scene = client.detect(buffer.getvalue(), other, 0.01)
    ends = np.insert(scene.box2d.reshape(-1, 2), 2, 1, axis=1) @ back.T
    scene = replace(
        scene,
        box2d=(ends[:, :2] / ends[:, 2:]).clip(0, source.size).reshape(-1, 4),
        center=scene.center @ other.levelling.T,
        rotation=other.levelling @ scene.rotation,
    )
    return KittiObjects.from_scene(scene, calibration.label_origin)


def main(root: Path, step: int = 1) -> None:
    frames, first = list_frames(root, "val")[::step], None
    labels = [frame.labels() for frame in frames]
    print(f"| Camera | Car AP3D R40 moderate, {len(frames)} frames | Share |\n|---|---|---|")
    with serving() as server, Client(server.address) as client:
        for name, change in CAMERAS.items():
            found = in_order(lambda frame, change=change: results(client, frame, change), frames)
            ap = evaluate_kitti(zip(labels, found, strict=True), ["Car"]).r40("Car", "3d")[1]
            first = first or ap
            print(f"| {name} | {ap:.2f} | {ap / first:.0%} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
